//! Commands on `PATH` and in variables, seen through pyenv's shims.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::prefix::entries;
use super::{Detector, Tool};
use crate::sys::error::failure;
use crate::sys::watched::Watched;

/// The status with which `pyenv which` says that no version has a command.
const PYENV_NO_COMMAND: i32 = 127;

pub(super) fn is_executable(path: &Path) -> bool {
    std::fs::metadata(path)
        .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

impl Detector {
    /// Every program called `name` on `PATH`, in order. A shim stands for what it would run.
    pub(super) fn all_on_path<'a>(&'a self, name: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
        self.env
            .paths("PATH")
            .into_iter()
            .filter_map(move |dir| self.program_at(dir.join(name)))
    }

    /// The program that `command` runs, which is a path or a name to look up on `PATH`.
    pub fn locate(&self, command: &str) -> Option<PathBuf> {
        if command.contains('/') {
            self.program_at(self.env.absolute(command))
        } else {
            self.all_on_path(command).next()
        }
    }

    /// The words of a variable such as `CC`. A value that names a file is one word, whatever spaces
    /// it holds.
    pub(super) fn command_words(&self, variable: &str) -> Result<Vec<String>> {
        match self.env.get(variable) {
            Some(value) if value.contains('/') && self.env.absolute(value).is_file() => {
                Ok(vec![value.to_owned()])
            }
            _ => self.env.words(variable),
        }
    }

    /// The program and leading arguments that a variable names, if it is set.
    pub(super) fn command_in(&self, variable: &str) -> Result<Option<Tool>> {
        let words = self.command_words(variable)?;
        let Some((command, args)) = words.split_first() else {
            return Ok(None);
        };
        let path = self.locate_for(variable, command)?;
        Ok(Some(Tool {
            args: args.to_vec(),
            ..Tool::at(path)
        }))
    }

    /// As `locate`, but a missing program is an error that blames `variable`.
    pub(super) fn locate_for(&self, variable: &str, command: &str) -> Result<PathBuf> {
        self.locate(command).ok_or_else(|| {
            failure(
                format!("{variable} names `{command}`, which is not a program that can be run"),
                format!("correct {variable}, or unset it"),
            )
        })
    }

    /// `path` if it can be run, or the program behind it if it is a shim.
    fn program_at(&self, path: PathBuf) -> Option<PathBuf> {
        if !is_executable(&path) {
            return None;
        }
        match pyenv_root_of(&path) {
            Some(root) => self.program_behind_shim(&path, root),
            None => Some(path),
        }
    }

    /// The program of pyenv's that a shim runs. `None` if the shim leaves the command to the rest
    /// of `PATH`. pyenv takes a tenth of a second to choose, so its choice is cached.
    fn program_behind_shim(&self, shim: &Path, root: &Path) -> Option<PathBuf> {
        let cwd = self.env.cwd();
        let pyenv_dir = self.env.path("PYENV_DIR");
        let version_files = [
            nearest_version_file(pyenv_dir.as_deref().unwrap_or(cwd)),
            nearest_version_file(cwd),
            Some(root.join("version")),
        ];
        let question = ("pyenv", shim, &version_files);
        let program = self.cached_on_disk(question, &["PYENV_VERSION"], |watched| {
            watched.watch_all(version_files.iter().flatten());
            self.pyenv_which(shim, root, watched)
        });
        program.ok().flatten()
    }

    fn pyenv_which(
        &self,
        shim: &Path,
        root: &Path,
        watched: &mut Watched,
    ) -> Result<Option<PathBuf>> {
        let versions = root.join("versions");
        watched.watch(&versions);
        watched.watch_all(entries(&versions).iter().map(|version| version.join("bin")));

        let mut which = self.env.command(root.join("libexec/pyenv"));
        which
            .env("PYENV_ROOT", root)
            .arg("which")
            .args(shim.file_name());
        let output = which.output()?;
        // Any other failure may be temporary.
        if !matches!(output.status.code(), Some(0 | PYENV_NO_COMMAND)) {
            watched.do_not_cache();
        }

        let program = PathBuf::from(String::from_utf8_lossy(&output.stdout).trim_end());
        Ok(program.starts_with(&versions).then_some(program))
    }
}

fn nearest_version_file(start: &Path) -> Option<PathBuf> {
    start
        .ancestors()
        .map(|dir| dir.join(".python-version"))
        .find(|file| file.is_file())
}

/// The root of pyenv, if `program` is one of its shims.
pub(super) fn pyenv_root_of(program: &Path) -> Option<&Path> {
    let root = program
        .parent()
        .filter(|dir| dir.ends_with("shims"))?
        .parent()?;
    root.join("libexec/pyenv").is_file().then_some(root)
}
