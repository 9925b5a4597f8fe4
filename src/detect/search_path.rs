//! Commands on `PATH` and in variables, seen through pyenv's shims.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Detector;
use super::prefix::entries;
use crate::sys::error::failure;

pub(super) fn is_executable(path: &Path) -> bool {
    std::fs::metadata(path)
        .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

impl Detector {
    /// Every program of this name on `PATH`, in order. A shim stands for the program that it would run.
    pub(super) fn all_on_path<'a>(&'a self, name: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
        let found = self
            .env
            .paths("PATH")
            .into_iter()
            .map(move |dir| dir.join(name));
        found
            .filter(|path| is_executable(path))
            .filter_map(|path| self.through_shim(path))
    }

    /// A path, or a command on `PATH`.
    pub fn locate(&self, command: &str) -> Option<PathBuf> {
        match command.contains('/') {
            true => self
                .through_shim(Some(self.env.absolute(command)).filter(|path| is_executable(path))?),
            false => self.all_on_path(command).next(),
        }
    }

    /// The words of a variable such as `CC`. A value that names a file is one word, whatever spaces it holds.
    pub(super) fn command_words(&self, variable: &str) -> Result<Vec<String>> {
        match self.env.get(variable) {
            Some(value) if value.contains('/') && self.env.absolute(value).is_file() => {
                Ok(vec![value.to_owned()])
            }
            _ => self.env.words(variable),
        }
    }

    /// The program and leading arguments that a variable names, if it is set.
    pub(super) fn command_in(&self, variable: &str) -> Result<Option<(PathBuf, Vec<String>)>> {
        let words = self.command_words(variable)?;
        let Some((command, args)) = words.split_first() else {
            return Ok(None);
        };
        Ok(Some((self.locate_for(variable, command)?, args.to_vec())))
    }

    pub(super) fn locate_for(&self, variable: &str, command: &str) -> Result<PathBuf> {
        self.locate(command).ok_or_else(|| {
            failure(
                format!("{variable} names `{command}`, which is not a program that can be run"),
                format!("correct {variable}, or unset it"),
            )
        })
    }

    /// A shim takes a tenth of a second to choose, so its choice is remembered. `None` means that it passes.
    fn through_shim(&self, path: PathBuf) -> Option<PathBuf> {
        let Some(root) = pyenv_root_of(&path) else {
            return Some(path);
        };
        let start = self
            .env
            .path("PYENV_DIR")
            .unwrap_or_else(|| self.env.cwd().to_owned());
        let nearest = |start: &Path| {
            start
                .ancestors()
                .map(|dir| dir.join(".python-version"))
                .find(|file| file.is_file())
        };
        let choosers = [
            nearest(&start),
            nearest(self.env.cwd()),
            Some(root.join("version")),
        ];
        let chosen = self.remembered(("pyenv", &path, &choosers), &["PYENV_VERSION"], |watched| {
            let versions = root.join("versions");
            watched.watch_all(choosers.iter().flatten().chain([&versions]));
            watched.watch_all(entries(&versions).iter().map(|version| version.join("bin")));
            let mut which = self.env.command(root.join("libexec/pyenv"));
            which
                .env("PYENV_ROOT", root)
                .arg("which")
                .args(path.file_name());
            let output = which.output()?;
            // 127 is its way to say that no version has the command. Any other failure may pass.
            if !matches!(output.status.code(), Some(0 | 127)) {
                watched.give_up();
            }
            let chosen = PathBuf::from(String::from_utf8_lossy(&output.stdout).trim_end());
            Ok(chosen.starts_with(&versions).then_some(chosen))
        });
        chosen.ok()?
    }
}

pub(super) fn pyenv_root_of(program: &Path) -> Option<&Path> {
    let root = program
        .parent()
        .filter(|dir| dir.ends_with("shims"))?
        .parent()?;
    root.join("libexec/pyenv").is_file().then_some(root)
}
