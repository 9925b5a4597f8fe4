//! Which file provides each library that a file needs. `resolve` builds this graph.

use std::path::PathBuf;

use crate::loader::outside::OutsideReason;
use crate::loader::{Binary, ExternalLibrary, file_name};

/// The binaries of the repaired wheel. They refer to each other by their index in `files`.
#[derive(Default)]
pub struct LinkGraph {
    /// The members, in the order that they were given, and then the libraries to copy.
    pub files: Vec<LinkedFile>,
    /// The files that `--include` names.
    pub included: Vec<usize>,
}

pub struct LinkedFile {
    pub binary: Binary,
    pub source: FileSource,
    /// One for each `DT_NEEDED` entry.
    pub needed: Vec<NeededLibrary>,
    /// The file opens libraries at run time that must lie beside it.
    pub dlopens_neighbours: bool,
}

/// How a file comes to be in the repaired wheel.
pub enum FileSource {
    /// It was there before, at the binary's `path`.
    Member {
        /// Its mode has the executable bit.
        is_executable: bool,
    },
    Copy(LibraryCopy),
}

/// A library of this machine that is to be copied into the wheel.
pub struct LibraryCopy {
    pub real_path: PathBuf,
    /// The name that something opens it by, which rules out a hashed one.
    pub fixed_name: Option<String>,
    /// The reason in the report, such as "needed by pkg/_core.so".
    pub why: String,
}

pub struct NeededLibrary {
    /// The name in the dynamic section, which may be a path.
    pub name: String,
    pub provider: Provider,
}

/// What the loader will open for a needed name, once the wheel is repaired.
#[derive(Clone)]
pub enum Provider {
    /// A file of the graph.
    File(usize),
    /// A library that stays outside, with its place on this machine if that is known.
    Outside(OutsideReason, Option<ExternalLibrary>),
}

/// One file's need of a library that stays outside.
pub struct OutsideNeed<'a> {
    pub needed_by: &'a Binary,
    /// The needed name without any directory.
    pub name: &'a str,
    pub reason: OutsideReason,
    pub found: Option<&'a ExternalLibrary>,
}

impl LinkGraph {
    pub fn outside(&self) -> impl Iterator<Item = OutsideNeed<'_>> {
        self.files.iter().flat_map(LinkedFile::outside)
    }
}

impl LinkedFile {
    pub fn new(binary: Binary, source: FileSource) -> Self {
        Self {
            binary,
            source,
            needed: Vec::new(),
            dlopens_neighbours: false,
        }
    }

    /// `None` for a member.
    pub fn as_copy(&self) -> Option<&LibraryCopy> {
        match &self.source {
            FileSource::Copy(copy) => Some(copy),
            FileSource::Member { .. } => None,
        }
    }

    /// The file's name in a report: a member's path, or a copy's library name.
    pub fn short_name(&self) -> &str {
        match self.source {
            FileSource::Member { .. } => &self.binary.path,
            FileSource::Copy(_) => self.binary.library_name(),
        }
    }

    pub fn outside(&self) -> impl Iterator<Item = OutsideNeed<'_>> {
        self.needed.iter().filter_map(|it| match &it.provider {
            Provider::Outside(reason, found) => Some(OutsideNeed {
                needed_by: &self.binary,
                name: file_name(&it.name),
                reason: *reason,
                found: found.as_ref(),
            }),
            Provider::File(_) => None,
        })
    }
}

impl Provider {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Outside(OutsideReason::NotFound, _))
    }
}
