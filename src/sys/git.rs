//! The git client: what a checkout says about its commit, its tags and its tracked files.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::env::Env;
use super::error::failure;
use super::process::stdout_of;

/// Tags that may be versions: `1.2`, `v1.2`, `demo-1.2`, `release/v1.2`.
const VERSION_TAGS: [&str; 4] = [
    "[0-9]*",
    "[vV][0-9]*",
    "*[-_/][0-9]*.[0-9]*",
    "*[-_/]v[0-9]*",
];

/// Where a checkout stands among its version tags, as `git describe` tells.
#[derive(Debug, Clone, Default)]
pub struct GitDescription {
    /// The nearest tag that looks like a version.
    pub tag: Option<String>,
    /// The number of commits since that tag.
    pub distance: u64,
    /// The commit that is checked out, in full.
    pub hash: String,
    /// A tracked file differs from that commit.
    pub is_dirty: bool,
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
        let repository = dir.ancestors().find(|above| above.join(".git").exists())?;
        Some(Self {
            dir,
            repository,
            env,
        })
    }

    /// The commit that is checked out. `None` before the first commit.
    pub fn hash(&self) -> Result<Option<String>> {
        // Unlike `rev-parse HEAD`, this succeeds before the first commit.
        let args = ["rev-list", "--ignore-missing", "-1", "HEAD", "--"];
        let listed = stdout_of(self.git()?.args(args))?;
        Ok(Some(listed.trim().to_owned()).filter(|hash| !hash.is_empty()))
    }

    /// Describes the checkout, whose commit is `hash`.
    pub fn describe(&self, hash: String) -> Result<GitDescription> {
        let described = stdout_of(
            self.git()?
                .args(["describe", "--tags", "--long", "--always", "--dirty"])
                .args(VERSION_TAGS.map(|glob| format!("--match={glob}"))),
        )?;
        // git prints `<tag>-<distance>-g<hash>[-dirty]`, or with no tag `<hash>[-dirty]`.
        let clean = described.trim().trim_end_matches("-dirty");
        let tagged = clean
            .rsplit_once("-g")
            .and_then(|(rest, _)| rest.rsplit_once('-'));
        Ok(GitDescription {
            tag: tagged.map(|(tag, _)| tag.to_owned()),
            distance: tagged.map_or(Ok(0), |(_, distance)| distance.parse())?,
            hash,
            is_dirty: clean != described.trim(),
        })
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
            .args(["--no-optional-locks", "-c"])
            .arg(format!("safe.directory={}", self.repository.display()));
        Ok(command)
    }
}
