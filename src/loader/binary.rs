//! ELF libraries and executables, with the facts that every step needs.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::blob::{Blob, Spool};
use super::file_name;
use crate::binary::elf::{Elf, Linking};
use crate::binary::{Format, SNIFF_LENGTH, sniff};
use crate::package::Member;
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::target::{Arch, Libc};

/// The facts of every binary stay in memory. The largest real wheels hold about a thousand.
const MAX_BINARIES: usize = 20_000;
const MAX_NAMES: usize = 1 << 18;
const MAX_TEXT: usize = 16 << 20;
/// How many binaries are read in parallel between two checks of the limits.
const BATCH: usize = 16;

/// An ELF file that can be loaded.
#[derive(Clone)]
pub struct Binary {
    /// Its path in the wheel, or its real path on this machine.
    pub path: String,
    pub blob: Blob,
    /// `None` for a processor or system that no wheel tag covers.
    pub arch: Option<Arch>,
    pub linking: Linking,
    pub is_dynamic: bool,
}

/// A member of a wheel or an installed package that is a binary.
pub struct MemberBinary<'a> {
    pub member: &'a Member,
    pub binary: Binary,
}

impl Binary {
    /// `None` for an ELF file that is never loaded, such as an object.
    fn read(path: &str, blob: Blob) -> Result<Option<Self>> {
        with_elf(path, &blob, |elf| {
            let linking = elf.linking()?;
            Ok(elf.is_loadable().then(|| Self {
                path: path.to_owned(),
                blob: blob.clone(),
                arch: elf.target.architecture().and_then(Arch::parse),
                linking,
                is_dynamic: elf.is_dynamic(),
            }))
        })
    }

    /// `None` for an ELF file that is never loaded.
    pub fn of_file(path: &Path) -> Result<Option<Self>> {
        Self::read(&path.to_string_lossy(), Blob::of_file(path)?)
    }

    /// Whether there is a file at `path` that starts like an ELF file.
    pub fn is_elf_file(path: &Path) -> bool {
        let mut start = Vec::new();
        let read = |file: std::fs::File| file.take(SNIFF_LENGTH as u64).read_to_end(&mut start);
        let is_readable = path.is_file() && std::fs::File::open(path).and_then(read).is_ok();
        is_readable && sniff(&start) == Some(Format::Elf)
    }

    /// Reads more of the file. An error names the file.
    pub fn with_elf<T>(&self, read: impl FnOnce(&Elf) -> Result<T>) -> Result<T> {
        with_elf(&self.path, &self.blob, read)
    }

    pub fn is_executable(&self) -> bool {
        // A few libraries, such as libcap, can also be run.
        self.linking.interpreter.is_some() && self.linking.soname.is_none()
    }

    /// The name that other files need this one by: its SONAME, or else its file name.
    pub fn library_name(&self) -> &str {
        let soname = self.linking.soname.as_deref();
        soname.unwrap_or(file_name(&self.path))
    }

    /// The C library that the file is linked with. A small module may need none.
    pub fn needed_libc(&self) -> Option<Libc> {
        let mut names = self.linking.interpreter.iter().chain(&self.linking.needed);
        names.find_map(|name| Libc::of_library(name))
    }
}

fn with_elf<T>(path: &str, blob: &Blob, read: impl FnOnce(&Elf) -> Result<T>) -> Result<T> {
    let source = blob.open()?;
    let result = Elf::parse(&source).and_then(|elf| read(&elf));
    result.map_err(|error| {
        if error.is::<std::io::Error>() {
            return error.context(format!("cannot read {path}"));
        }
        failure(
            format!("{path} is a malformed ELF file: {error:#}"),
            "build it again; if it is a member that is only data, name its path with --exclude",
        )
    })
}

/// The ELF files among some members.
#[derive(Default)]
pub struct ElfMembers<'a> {
    pub binaries: Vec<MemberBinary<'a>>,
    /// The malformed files that the caller accepted as data: each one's path, and what is wrong.
    pub malformed: Vec<(&'a str, anyhow::Error)>,
}

/// Reads the members that are libraries or executables, whatever their names. A malformed one is
/// an error, unless `is_data` accepts its path.
pub fn read_binaries<'a>(
    members: impl Iterator<Item = &'a Member>,
    env: &Env,
    is_data: impl Fn(&str) -> bool + Sync,
) -> Result<ElfMembers<'a>> {
    let candidates = starting_like_elf(members)?;
    let spool = Spool::new(env);
    let read = |member: &&Member| {
        let blob = Blob::of_content(&member.content, &spool)?;
        match Binary::read(&member.path, blob) {
            Ok(Some(binary)) => Ok(ElfKind::Loadable(Box::new(binary))),
            Ok(None) => Ok(ElfKind::NeverLoaded),
            Err(error) if is_data(&member.path) => Ok(ElfKind::MalformedData(error)),
            Err(error) => Err(error),
        }
    };

    let mut found = ElfMembers::default();
    let mut budget = NameBudget::default();
    for batch in candidates.chunks(BATCH) {
        // Collected first, so that the same input always gives the same error.
        let kinds: Vec<_> = batch.par_iter().map(read).collect();
        for (&member, kind) in batch.iter().zip(kinds) {
            match kind? {
                ElfKind::Loadable(binary) => {
                    budget.count(&binary.linking);
                    let binary = *binary;
                    found.binaries.push(MemberBinary { member, binary });
                }
                ElfKind::NeverLoaded => {}
                ElfKind::MalformedData(error) => found.malformed.push((&member.path, error)),
            }
        }
        budget.check()?;
    }
    Ok(found)
}

/// What a member that starts like an ELF file turns out to be.
enum ElfKind {
    Loadable(Box<Binary>),
    NeverLoaded,
    MalformedData(anyhow::Error),
}

fn starting_like_elf<'a>(members: impl Iterator<Item = &'a Member>) -> Result<Vec<&'a Member>> {
    let mut candidates = Vec::new();
    for member in members {
        if sniff(&member.content.magic()?) == Some(Format::Elf) {
            candidates.push(member);
        }
    }
    if candidates.len() > MAX_BINARIES {
        return Err(too_much(format!(
            "there are {} ELF files, and the limit is {MAX_BINARIES}",
            candidates.len()
        )));
    }
    Ok(candidates)
}

/// How much the dynamic sections that have been read hold between them.
#[derive(Default)]
struct NameBudget {
    names: usize,
    bytes: usize,
}

impl NameBudget {
    fn count(&mut self, linking: &Linking) {
        for name in linking.names() {
            self.names += 1;
            self.bytes += name.len();
        }
    }

    fn check(&self) -> Result<()> {
        if self.names > MAX_NAMES || self.bytes > MAX_TEXT {
            return Err(too_much(format!(
                "the ELF files name over {MAX_NAMES} libraries, versions and directories, \
                 or over {} MiB of them",
                MAX_TEXT >> 20
            )));
        }
        Ok(())
    }
}

fn too_much(message: String) -> anyhow::Error {
    failure(message, "split the project into several wheels")
}
