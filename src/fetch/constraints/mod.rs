//! The user's constraints on what is installed from PyPI.
//!
//! `settings` gathers them from wherever pip and uv would, and `file` reads their files. Whichever
//! installer runs gets them all in one file. A directory records what it was filled under, and
//! serves again only while the constraints on the distributions in it stay the same. So a new line
//! about something else fetches nothing anew.

mod file;
mod settings;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use self::file::{Line, Subject};
use self::settings::Purpose;
use super::store::{self, LockedDir};
use crate::detect::{Distribution, Interpreter, file_name};
use crate::sys::digest::Digest;
use crate::sys::env::Env;

/// The name of the file that holds a directory's [`Record`]. Without one, there were no constraints.
const RECORD: &str = ".constraints.json";
/// The key of a record for the lines that may be about any distribution.
const ANY: &str = "*";

/// For each distribution, a digest of the lines about it. The lines themselves may hold passwords.
type Record = BTreeMap<String, Digest>;

pub(super) struct Constraints {
    users: Vec<Line>,
    /// Lines that xbuild adds. They are part of the directory's name, and so need no record.
    own: String,
}

impl Constraints {
    /// For what a build runs with. A build constraint replaces the others on its distribution.
    pub fn for_building(env: &Env, project_dir: &Path, interpreter: &Interpreter) -> Self {
        let of_builds = settings::lines(Purpose::Building, env, project_dir, interpreter);
        let is_replaced = |line: &Line| {
            matches!(line.subject, Subject::Distribution(_))
                && of_builds.iter().any(|it| it.subject == line.subject)
        };
        let mut constraints = Self::for_running(env, project_dir, interpreter);
        constraints.users.retain(|line| !is_replaced(line));
        constraints.users.extend(of_builds);
        constraints
    }

    /// For what is installed beside a wheel.
    pub fn for_running(env: &Env, project_dir: &Path, interpreter: &Interpreter) -> Self {
        Self {
            users: settings::lines(Purpose::Running, env, project_dir, interpreter),
            own: String::new(),
        }
    }

    /// These, and the lines of `own`.
    pub fn and_own(self, own: String) -> Self {
        Self { own, ..self }
    }

    /// A digest of the user's constraints on the distribution with this normalised name, if any.
    pub fn on(&self, distribution: &str) -> Option<Digest> {
        self.record().remove(distribution)
    }

    /// The directory for what would go into `unconstrained`: one that can be reused, or a new one.
    pub fn dir_for(&self, unconstrained: &Path) -> PathBuf {
        let record = self.record();
        let prefix = format!("{}-under-", file_name(unconstrained));
        let mut earlier = store::finished_in(unconstrained.parent().unwrap_or(unconstrained));
        earlier.retain(|dir| dir == unconstrained || file_name(dir).starts_with(&prefix));
        if let Some(dir) = earlier.into_iter().find(|dir| self.allow_reuse_of(dir)) {
            return dir;
        }
        if record.is_empty() {
            return unconstrained.to_owned();
        }
        let digest = Digest::of_value(&record).to_string();
        unconstrained.with_file_name(format!("{prefix}{digest:.12}"))
    }

    /// Whether `dir` was filled under the same constraints, as far as they concern what it holds.
    pub fn allow_reuse_of(&self, dir: &Path) -> bool {
        let bytes = std::fs::read(dir.join(RECORD)).unwrap_or_default();
        let then: Record = serde_json::from_slice(&bytes).unwrap_or_default();
        let now = self.record();
        let is_same = |name: &str| then.get(name) == now.get(name);
        then == now
            || Distribution::all_in(dir).all(|it| is_same(ANY) && is_same(&it.normalized_name()))
    }

    /// Runs `installer`, a command of pip or uv, under these constraints, and records them.
    pub fn install(&self, locked: &LockedDir, installer: &mut Command) -> Result<()> {
        let mut merged = tempfile::Builder::new()
            .prefix("constraints-")
            .suffix(".txt")
            .tempfile()?;
        for line in &self.users {
            writeln!(merged, "{}", line.text)?;
        }
        merged.write_all(self.own.as_bytes())?;
        // A variable replaces pip.conf's setting, where a flag would add to it. Both installers split
        // it at blanks, which an address does not have.
        let address = file::address_of(merged.path());
        // pip sets this while it installs build requirements, and xbuild may be building one of them.
        installer.env_remove("_PIP_IN_BUILD_IGNORE_CONSTRAINTS");
        locked.run(
            installer
                .env("PIP_CONSTRAINT", &address)
                .env("UV_CONSTRAINT", &address),
        )?;

        fs_err::create_dir_all(locked.dir)?;
        Ok(fs_err::write(
            locked.dir.join(RECORD),
            serde_json::to_vec(&self.record())?,
        )?)
    }

    fn record(&self) -> Record {
        let mut lines = BTreeMap::<&str, Vec<&str>>::new();
        for line in &self.users {
            let key = match &line.subject {
                Subject::Distribution(name) => name,
                Subject::Unknown => ANY,
                Subject::Installer => continue,
            };
            lines.entry(key).or_default().push(&line.meaning);
        }
        let digest = |mut texts: Vec<&str>| {
            texts.sort_unstable();
            texts.dedup();
            Digest::of_value(&texts)
        };
        lines
            .into_iter()
            .map(|(key, texts)| (key.to_owned(), digest(texts)))
            .collect()
    }
}
