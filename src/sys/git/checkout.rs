//! The git client: what a checkout says about its commit, its tags and its tracked files.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{GitDescription, GitTag, GitTags};
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::sys::process::stdout_of;

/// The directory that holds `.git`: `dir` or the closest one above it.
pub fn repository_of(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|above| above.join(".git").exists())
}

/// A directory inside a git repository.
pub struct Checkout<'a> {
    dir: &'a Path,
    /// The directory that holds `.git`: `dir` or one above it.
    repository: &'a Path,
    env: &'a Env,
}

impl<'a> Checkout<'a> {
    /// The checkout that `dir` is part of. `None` if it is in no repository.
    pub fn at(dir: &'a Path, env: &'a Env) -> Option<Self> {
        let repository = repository_of(dir)?;
        Some(Self {
            dir,
            repository,
            env,
        })
    }

    /// Whether the directory is the repository's top, or holds a file that it tracks.
    pub(super) fn tracks_directory(&self) -> Result<bool> {
        Ok(self.dir == self.repository || !stdout_of(self.git()?.arg("ls-files"))?.is_empty())
    }

    /// The commit that is checked out. `None` before the first commit.
    pub(super) fn hash(&self) -> Result<Option<String>> {
        // Unlike `rev-parse HEAD`, this succeeds before the first commit.
        let args = ["rev-list", "--ignore-missing", "-1", "HEAD", "--"];
        let listed = stdout_of(self.git()?.args(args))?;
        Ok(Some(listed.trim().to_owned()).filter(|hash| !hash.is_empty()))
    }

    pub(super) fn tags(&self) -> Result<GitTags> {
        // `%(*objectname)` is what an annotated tag points to, and is empty for a plain one.
        let format = "--format=%(refname:strip=2) %(objectname) %(*objectname) %(tag)";
        let args = ["for-each-ref", "--merged=HEAD", format, "refs/tags"];
        let mut tags = Vec::new();
        for line in stdout_of(self.git()?.args(args))?.lines() {
            let fields: Vec<&str> = line.split(' ').collect();
            if let [name, commit, "", original_name] | [name, _, commit, original_name] = fields[..]
            {
                tags.push(GitTag {
                    name: name.to_owned(),
                    commit: commit.to_owned(),
                    original_name: original_name.to_owned(),
                });
            }
        }
        Ok(GitTags {
            tags,
            is_complete: true,
            project_dir: self.dir.strip_prefix(self.repository)?.to_owned(),
        })
    }

    pub(super) fn describe(&self, names: &[String]) -> Result<GitDescription> {
        // A tag's name cannot hold a wildcard, so each pattern matches just itself.
        let described = stdout_of(
            self.git()?
                .args(["describe", "--tags", "--long", "--abbrev=40", "--dirty"])
                .args(names.iter().map(|name| format!("--match={name}"))),
        )?;
        Ok(GitDescription::parse(described.trim()))
    }

    /// The files that match `.gitignore` but were added by force, relative to the directory.
    /// Without git, there are none.
    pub fn tracked_though_ignored(&self) -> Result<Vec<PathBuf>> {
        if self.env.which("git").is_none() {
            return Ok(Vec::new());
        }
        let options = ["-z", "--cached", "--ignored", "--exclude-standard"];
        let listed = stdout_of(self.git()?.arg("ls-files").args(options))?;
        Ok(listed
            .split('\0')
            .map(PathBuf::from)
            .filter(|file| self.dir.join(file).is_file())
            .collect())
    }

    /// The files in the index and in those of its submodules, relative to the directory.
    pub fn tracked_files(&self) -> Result<Vec<PathBuf>> {
        let listed = stdout_of(self.git()?.args(["ls-files", "-z", "--recurse-submodules"]))?;
        Ok(listed.split_terminator('\0').map(PathBuf::from).collect())
    }

    /// A git command that runs in the directory, and still lacks its subcommand.
    fn git(&self) -> Result<Command> {
        let Some(program) = self.env.which("git") else {
            return Err(failure(
                "git is not on PATH",
                "install git: the manifest reads the version or `project.git_hash` from it",
            ));
        };
        // In a container the checkout belongs to another user, which git takes for unsafe.
        // Building a project already runs its code, so trusting it adds no risk.
        let mut command = self.env.command(program);
        command
            .current_dir(self.dir)
            .env("LC_ALL", "C")
            // A hook of git, or a packager's tool, sets these for a repository of its own.
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env_remove("GIT_INDEX_FILE")
            .args(["--no-optional-locks", "-c"])
            .arg(format!("safe.directory={}", self.repository.display()));
        Ok(command)
    }
}
