//! What git knows about a project: its commit, its tags, its tracked files and its submodules.
//!
//! A `checkout` is asked through the git client. An `archive` is a tree that `git archive` wrote,
//! which keeps a little of the same in a file. `submodules` needs neither.

mod archive;
mod checkout;
mod submodules;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::archive::Archive;
pub use self::checkout::{Checkout, repository_of};
pub use self::submodules::empty_submodules;
use super::env::Env;

/// The tags that lead up to the project's commit.
#[derive(Debug, Clone, Default)]
pub struct GitTags {
    pub tags: Vec<GitTag>,
    /// No such tag is left out. An archive knows only the nearest.
    pub is_complete: bool,
    /// The project's directory, from the top of the repository. It is empty at the top.
    pub project_dir: PathBuf,
}

#[derive(Debug, Clone, Default)]
pub struct GitTag {
    pub name: String,
    /// Identifies the commit that has the tag, among those of the other tags.
    pub commit: String,
    /// The name that an annotated tag was made with, which `git describe` prints.
    pub original_name: String,
}

/// Where the project's commit stands among some tags, as `git describe` tells.
#[derive(Debug, Clone, Default)]
pub struct GitDescription {
    /// The nearest of those tags.
    pub tag: String,
    /// The number of commits since that tag.
    pub distance: u64,
    /// A tracked file differs from the project's commit.
    pub is_dirty: bool,
}

impl GitDescription {
    /// Parses `<tag>[-<distance>-g<hash>][-dirty]`.
    fn parse(described: &str) -> Self {
        let clean = described.trim_end_matches("-dirty");
        let after_tag = clean.rsplit_once("-g").and_then(|(rest, hash)| {
            let (tag, distance) = rest.rsplit_once('-')?;
            is_hash(hash).then_some((tag, distance.parse().ok()?))
        });
        let (tag, distance) = after_tag.unwrap_or((clean, 0));
        Self {
            tag: tag.to_owned(),
            distance,
            is_dirty: clean != described,
        }
    }
}

fn is_hash(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit())
}

/// The source of a project's history.
pub enum History<'a> {
    Checkout(Checkout<'a>),
    Archive(Archive),
}

impl<'a> History<'a> {
    /// The history of the project in `dir`, from the closest checkout or archive around it. `None`
    /// if there is neither, or if the project merely lies in a checkout that tracks none of it.
    pub fn of(dir: &'a Path, env: &'a Env) -> Result<Option<Self>> {
        let repository = repository_of(dir);
        for top in dir.ancestors().take_while(|top| Some(*top) != repository) {
            if let Some(archive) = Archive::read(top, dir)? {
                return Ok(Some(Self::Archive(archive)));
            }
        }
        match Checkout::at(dir, env) {
            Some(checkout) if checkout.tracks_directory()? => Ok(Some(Self::Checkout(checkout))),
            _ => Ok(None),
        }
    }

    /// The project's commit, in full. `None` before the first commit.
    pub fn hash(&self) -> Result<Option<String>> {
        match self {
            Self::Checkout(checkout) => checkout.hash(),
            Self::Archive(archive) => Ok(Some(archive.hash.clone())),
        }
    }

    /// The tags of the project's commit and of its ancestors. There must be a commit.
    pub fn tags(&self) -> Result<GitTags> {
        match self {
            Self::Checkout(checkout) => checkout.tags(),
            Self::Archive(archive) => Ok(archive.tags.clone()),
        }
    }

    /// Describes the project's commit by the nearest of `names`, which are some of [`Self::tags`].
    pub fn describe(&self, names: &[String]) -> Result<GitDescription> {
        match self {
            Self::Checkout(checkout) => checkout.describe(names),
            Self::Archive(archive) => Ok(archive.describe(names)),
        }
    }
}
