//! The environment, read once and passed down.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::error::usage;

/// The earliest time that ZIP can hold, in seconds since 1970.
pub const YEAR_1980: u64 = 315_532_800;

/// The variables that a shell, a terminal or a login keeps for itself, and those that say only how
/// many jobs to run and where temporary files go. A `*` stands for any ending.
const OF_THE_SESSION: &str = "_ PWD OLDPWD SHLVL PS1 COLUMNS LINES TERM TERM_* COLORTERM NO_COLOR TMUX \
    TMUX_PANE STY WINDOW WINDOWID DISPLAY SSH_AUTH_SOCK SSH_AGENT_PID SSH_CLIENT SSH_CONNECTION \
    SSH_TTY GPG_TTY XDG_SESSION_* DBUS_SESSION_BUS_ADDRESS VSCODE_* TMPDIR MAKEFLAGS MFLAGS \
    MAKELEVEL MAKE_TERMOUT MAKE_TERMERR MAX_JOBS CMAKE_BUILD_PARALLEL_LEVEL XBUILD_STEP_JOBS \
    XBUILD_CACHE_DIR XBUILD_CACHE_SIZE XBUILD_CC_* PIP_BUILD_TRACKER";

/// A process's environment variables and current directory.
#[derive(Debug, Clone, Default)]
pub struct Env {
    vars: BTreeMap<OsString, OsString>,
    cwd: PathBuf,
}

impl Env {
    /// The environment of this process.
    pub fn capture() -> Result<Self> {
        let cwd = std::env::current_dir().context("cannot read the current directory")?;
        Ok(Self {
            vars: std::env::vars_os().collect(),
            cwd,
        })
    }

    /// This environment with one variable set.
    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.set(name, value);
        self
    }

    /// This environment with one variable unset.
    pub fn without(mut self, name: &str) -> Self {
        self.unset(name);
        self
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.vars.insert(name.into(), value.as_ref().into());
    }

    pub fn unset(&mut self, name: &str) {
        self.vars.remove(OsStr::new(name));
    }

    /// A variable's value. One that is empty or is not UTF-8 counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_os(name)?.to_str()
    }

    fn get_os(&self, name: &str) -> Option<&OsStr> {
        self.vars
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    /// Every variable that is UTF-8, empty ones too.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.vars
            .iter()
            .filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)))
    }

    /// The variables that may decide what an arbitrary command does: all but [`OF_THE_SESSION`].
    pub fn significant(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        let is_of_session = |name: &str| {
            OF_THE_SESSION
                .split(' ')
                .any(|pattern| match pattern.strip_suffix('*') {
                    Some(prefix) => name.starts_with(prefix),
                    None => name == pattern,
                })
        };
        let all = self
            .vars
            .iter()
            .map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()));
        all.filter(move |(name, _)| !is_of_session(name))
    }

    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// `path` as seen from the current directory.
    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        super::paths::normalize(&self.cwd.join(path))
    }

    /// A variable that holds one path, made absolute.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get_os(name).map(|value| self.absolute(value))
    }

    /// The user's home directory: `HOME`, else the one in the system's list of users.
    pub fn home(&self) -> Option<PathBuf> {
        self.path("HOME")
            .or_else(std::env::home_dir)
            .filter(|home| home.is_absolute())
    }

    /// The directory for temporary files.
    pub fn temp_dir(&self) -> PathBuf {
        self.path("TMPDIR").unwrap_or("/tmp".into())
    }

    /// The entries of a `:`-separated variable, made absolute.
    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        std::env::split_paths(self.get_os(name).unwrap_or_default())
            .filter(|path| !path.as_os_str().is_empty())
            .map(|path| self.absolute(path))
            .collect()
    }

    /// A variable such as `CFLAGS`, split as a shell would.
    pub fn words(&self, name: &str) -> Result<Vec<String>> {
        let value = self.get(name).unwrap_or_default();
        shlex::split(value).ok_or_else(|| {
            usage(
                format!("{name} has an unclosed quote: {value}"),
                "close or escape the quote",
            )
        })
    }

    /// The time to record in outputs: `SOURCE_DATE_EPOCH`, else the earliest that ZIP can hold.
    pub fn source_date_epoch(&self) -> Result<u64> {
        let Some(value) = self.get("SOURCE_DATE_EPOCH") else {
            return Ok(YEAR_1980);
        };
        value.trim().parse().map_err(|_| {
            usage(
                format!("SOURCE_DATE_EPOCH is `{value}`"),
                "set it to a whole number of seconds since 1970",
            )
        })
    }

    /// The executable that `program` names: a bare name on `PATH`, or a path.
    pub fn which(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        which::which_in(program, self.get_os("PATH"), &self.cwd).ok()
    }

    /// A command that sees exactly this environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.vars);
        command
    }
}
