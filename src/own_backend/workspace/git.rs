//! Gives a workspace a repository of its own, which borrows the objects of the user's.
//!
//! Even `git describe` writes to the index, and that must not be the user's.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Copier, is_real_dir};
use crate::sys::atomic;
use crate::sys::env::Env;
use crate::sys::git::repository_of;
use crate::sys::paths::normalize;
use crate::sys::text::read_text;

/// What is in a repository and tells nothing of its commit, its tags or its index.
const NOT_COPIED: [&str; 5] = ["hooks", "lfs", "logs", "rr-cache", "worktrees"];

/// The copies have other inodes and change times, for which git would take every file for edited.
const SETTINGS: &str = "'core.checkStat=minimal' 'core.trustCtime=false' 'core.fsmonitor=false'";

/// The directory that is copied whole: the top of the project's repository, or else its own.
pub fn top_of_checkout<'a>(project: &'a Path, env: &Env) -> &'a Path {
    // An unpacked sdist is no part of a repository around it, nor is all that lies below one that
    // tracks a home directory's settings.
    let is_sdist = project.join("PKG-INFO").exists();
    let is_checkout =
        |top: &&Path| !is_sdist && top.parent().is_some() && env.home().as_deref() != Some(top);
    repository_of(project)
        .filter(is_checkout)
        .unwrap_or(project)
}

/// `env` for a git that is to find the repository in `tree`, and none above it.
pub fn with_variables(env: Env, tree: &Path) -> Env {
    let settings = match env.get("GIT_CONFIG_PARAMETERS") {
        Some(users) => format!("{users} {SETTINGS}"),
        None => SETTINGS.to_owned(),
    };
    env.with("GIT_CONFIG_PARAMETERS", settings)
        .with("GIT_CEILING_DIRECTORIES", tree)
        .without("GIT_DIR")
        .without("GIT_WORK_TREE")
        .without("GIT_INDEX_FILE")
}

impl Copier<'_> {
    /// Copies a `.git`. In a linked worktree or a submodule, that is a file which names the repository.
    pub(super) fn copy_repository(&mut self, dot_git: &Path, copy: &Path) -> Result<()> {
        if is_real_dir(dot_git) {
            return self.copy_git_dir(dot_git, copy);
        }
        let checkout = dot_git.parent().unwrap_or(dot_git);
        let git_dir = match pointer(dot_git, "gitdir:") {
            Some(named) => normalize(&checkout.join(named)),
            None => dot_git.canonicalize().unwrap_or_default(),
        };
        if !git_dir.is_dir() {
            return self.copy_entry(dot_git, copy.to_owned());
        }

        let private = self
            .dir
            .join(format!("git{}", self.workspace.copied.places.len()));
        self.workspace
            .copied
            .places
            .push((private.clone(), git_dir.clone()));
        self.note(dot_git);
        atomic::write(copy, format!("gitdir: {}\n", private.display()))?;
        self.copy_git_dir(&git_dir, &private)?;

        // The files that lead back to the user's directories are written anew.
        let mut replace = |name: &str, text: String| {
            self.files.retain(|(_, to)| *to != private.join(name));
            atomic::write(&private.join(name), text)
        };
        if let Some(common) = pointer(&git_dir.join("commondir"), "") {
            replace(
                "commondir",
                format!("{}\n", normalize(&git_dir.join(common)).display()),
            )?;
        } else {
            replace(
                "config",
                read_text(&git_dir.join("config")).unwrap_or_default(),
            )?;
            let worktree = serde_json::to_string(copy.parent().unwrap_or(copy))?;
            let mut config = fs_err::OpenOptions::new()
                .append(true)
                .open(private.join("config"))?;
            config.write_all(format!("\n[core]\n\tworktree = {worktree}\n").as_bytes())?;
        }
        Ok(())
    }

    fn copy_git_dir(&mut self, dir: &Path, copy: &Path) -> Result<()> {
        let is_top = dir.join("HEAD").is_file() && !dir.iter().any(|part| part == "remotes");
        for path in self.begin_dir(dir, copy)? {
            let name = path.file_name().unwrap_or_default();
            let to = copy.join(name);
            // A submodule's repository is copied when its checkout is.
            if is_top && (name == "modules" || NOT_COPIED.iter().any(|it| name == *it)) {
                self.leave_out(&path);
            } else if is_top && name == "objects" {
                self.leave_out(&path);
                fs_err::create_dir_all(to.join("pack"))?;
                atomic::write(&to.join("info/alternates"), format!("{}\n", path.display()))?;
            } else if is_real_dir(&path) {
                self.copy_git_dir(&path, &to)?;
            } else if path.extension().is_some_and(|end| end == "lock") {
                self.leave_out(&path);
            } else {
                self.copy_entry(&path, to)?;
            }
        }
        Ok(())
    }
}

/// The path that follows `prefix` in one of git's files of a single line.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    Some(read_text(file).ok()?.strip_prefix(prefix)?.trim().into())
}
