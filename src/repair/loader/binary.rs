//! Libraries and executables, with the facts that every step needs.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::blob::{Blob, Spool};
use crate::binary::elf::{Elf, ElfPlatform, Linking};
use crate::binary::{Format, sniff};
use crate::package::Member;
use crate::sys::env::Env;
use crate::sys::error::failure;

/// The facts of every binary stay in memory. The largest real wheels hold about a thousand.
const MAX_BINARIES: usize = 20_000;
const MAX_NAMES: usize = 1 << 18;
const MAX_TEXT: usize = 16 << 20;

#[derive(Clone)]
pub struct Binary {
    /// Its path in the wheel or on this machine, for messages.
    pub label: String,
    pub blob: Blob,
    pub target: ElfPlatform,
    pub linking: Linking,
    pub is_dynamic: bool,
}

impl Binary {
    /// `None` for an ELF file that is never loaded, such as an object.
    fn read(label: String, blob: Blob) -> Result<Option<Self>> {
        let facts = |elf: &Elf| {
            Ok(elf
                .is_loadable()
                .then_some((elf.target, elf.linking()?, elf.is_dynamic())))
        };
        let facts = with_elf(&label, &blob, facts)?;
        Ok(facts.map(|(target, linking, is_dynamic)| Self {
            label,
            blob,
            target,
            linking,
            is_dynamic,
        }))
    }

    pub fn of_file(path: &Path) -> Result<Option<Self>> {
        Self::read(path.display().to_string(), Blob::of_file(path)?)
    }

    /// Reads more of the file. An error names it.
    pub fn with_elf<T>(&self, read: impl FnOnce(&Elf) -> Result<T>) -> Result<T> {
        with_elf(&self.label, &self.blob, read)
    }

    pub fn is_executable(&self) -> bool {
        // A few libraries, such as libcap, can also be run.
        self.linking.interpreter.is_some() && self.linking.soname.is_none()
    }
}

fn with_elf<T>(label: &str, blob: &Blob, read: impl FnOnce(&Elf) -> Result<T>) -> Result<T> {
    let source = blob.open()?;
    Elf::parse(&source)
        .and_then(|elf| read(&elf))
        .map_err(|error| match error.is::<std::io::Error>() {
            true => error.context(format!("cannot read {label}")),
            false => failure(
                format!("{label} is a malformed ELF file: {error:#}"),
                "build it again; if it is a member that is only data, name its path with --exclude",
            ),
        })
}

/// The members that are libraries or executables, whatever their names. One that is malformed is an error,
/// unless `is_data` accepts its path.
pub fn binaries_among<'a>(
    members: impl Iterator<Item = &'a Member>,
    env: &Env,
    is_data: &(dyn Fn(&str) -> bool + Sync),
) -> Result<Vec<(&'a Member, Binary)>> {
    let mut candidates = Vec::new();
    for member in members {
        if sniff(&member.content.magic()?) == Some(Format::Elf) {
            candidates.push(member);
        }
    }
    let too_much = |what: String| failure(what, "split the project into several wheels");
    if candidates.len() > MAX_BINARIES {
        return Err(too_much(format!(
            "there are {} ELF files, and the limit is {MAX_BINARIES}",
            candidates.len()
        )));
    }
    let spool = Spool::new(env);
    let read = |member: &&'a Member| match Binary::read(
        member.path.clone(),
        Blob::of_content(&member.content, &spool)?,
    ) {
        Err(_) if is_data(&member.path) => Ok(None),
        binary => Ok(binary?.map(|binary| (*member, binary))),
    };
    let (mut binaries, mut names, mut text) = (Vec::new(), 0, 0);
    for batch in candidates.chunks(16) {
        // Collected first, so that the same input always gives the same error.
        for found in batch.par_iter().map(read).collect::<Vec<Result<_>>>() {
            let Some((member, binary)) = found? else {
                continue;
            };
            for name in binary.linking.names() {
                (names, text) = (names + 1, text + name.len());
            }
            binaries.push((member, binary));
        }
        if names > MAX_NAMES || text > MAX_TEXT {
            return Err(too_much(format!(
                "the ELF files name over {MAX_NAMES} libraries, versions and directories, or over {} MiB of them",
                MAX_TEXT >> 20
            )));
        }
    }
    Ok(binaries)
}
