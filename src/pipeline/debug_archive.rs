//! `--debug-info split`: strips a wheel's binaries, and keeps the whole ones in an archive beside it.
//!
//! The archive is laid out as gdb's `debug-file-directory`, which holds files by their build ids.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Grid, Packed, Variant};
use crate::loader::{MemberBinary, read_binaries};
use crate::package::{Member, Members, Wheel, WriteOptions, write_zip};
use crate::plan::DebugInfo;
use crate::repair::BuiltMembers;

/// What the archive's name has in place of the wheel's `.whl`.
pub const SUFFIX: &str = ".debug.zip";

/// The binaries of one wheel as they were linked.
pub struct DebugArchive(Members);

impl Grid<'_> {
    /// Strips the binaries that were built, if that is asked for, and returns their archive. An
    /// editable install stays beside its build, so it keeps them whole.
    pub(super) fn split_debug_info(
        &self,
        variant: &Variant,
        wheel: &mut Wheel,
        built: &BuiltMembers,
    ) -> Result<Option<DebugArchive>> {
        if variant.debug_info != Some(DebugInfo::Split) || self.request.editable {
            return Ok(None);
        }
        let members = wheel
            .members
            .iter()
            .filter(|it| built.all.contains(&it.path));
        let binaries = read_binaries(members, self.context.env, |_| true)?.binaries;

        let mut archive = Members::default();
        let mut stripped = Vec::new();
        for MemberBinary { member, mut binary } in binaries {
            let Some(patch) = binary.with_elf(|elf| elf.strip())? else {
                continue;
            };
            let Some(id) = binary.with_elf(|elf| elf.build_id())? else {
                self.context.progress.warn(&format!(
                    "{} keeps its debug information, because it was linked without --build-id",
                    member.path
                ));
                continue;
            };
            let (directory, name) = id.split_at(2);
            archive.replace(Member {
                path: format!(".build-id/{directory}/{name}.debug"),
                executable: false,
                content: member.content.clone(),
            })?;

            let digest = binary.blob.original_digest(&self.context.fingerprints)?;
            binary.blob.apply(Some(patch));
            stripped.push(Member {
                content: binary.blob.into_content(digest),
                ..member.clone()
            });
        }

        if stripped.is_empty() {
            return Ok(None);
        }
        for member in stripped {
            wheel.members.replace(member)?;
        }
        Ok(Some(DebugArchive(archive)))
    }

    /// Says where the archives of `wheels` are. Standard output lists only the wheels.
    pub fn note_debug_archives(&self, wheels: &[Packed]) {
        for path in wheels.iter().filter_map(|it| it.debug_archive.as_ref()) {
            let message = format!("The debug information is in {}", path.display());
            self.context.progress.note(&message);
        }
    }
}

impl DebugArchive {
    /// Writes the archive of `wheel` into `directory`, and returns its path.
    pub fn write(&self, wheel: &Wheel, directory: &Path, options: WriteOptions) -> Result<PathBuf> {
        let name = wheel.name().to_string();
        let path = directory.join(format!("{}{SUFFIX}", name.trim_end_matches(".whl")));
        write_zip(&path, &self.0, options)?;
        Ok(path)
    }
}
