//! What a file asks of the loader.

use anyhow::{Context, Result, ensure};

use super::file::Elf;
use super::records::*;
use super::strings::Strings;

const MAX_VERSION_NEEDS: usize = 1 << 15;
const MAX_LINKING_TEXT: u64 = 2 << 20;
const MAX_INTERPRETER: u64 = 4096;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Linking {
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    /// Linked with `-z nodefaultlib`.
    pub skips_default_dirs: bool,
    /// Has `DT_RELR` relocations, which older loaders leave unapplied.
    pub has_packed_relocations: bool,
    pub version_needs: Vec<VersionNeed>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VersionNeed {
    pub library: String,
    pub version: String,
    /// What `Import::version_index` refers to.
    pub index: u16,
}

/// One library's row in the version-needs table.
pub struct NeedsRow {
    pub offset: u64,
    pub file: NeededFile,
    pub versions: Vec<NeededVersion>,
}

impl Linking {
    /// Every library, version and directory that is named.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let versions = self
            .version_needs
            .iter()
            .flat_map(|need| [&need.library, &need.version]);
        let paths = self
            .rpath
            .iter()
            .chain(&self.runpath)
            .flat_map(|path| path.split(':'));
        self.soname
            .iter()
            .chain(&self.needed)
            .chain(versions)
            .map(String::as_str)
            .chain(paths)
    }

    /// The entries that the loader uses: it ignores an RPATH beside a RUNPATH, and a path that is empty.
    pub fn search_path(&self) -> Vec<&str> {
        let path = self
            .runpath
            .as_deref()
            .or(self.rpath.as_deref())
            .filter(|path| !path.is_empty());
        path.into_iter().flat_map(|path| path.split(':')).collect()
    }
}

impl Elf<'_> {
    pub fn linking(&self) -> Result<Linking> {
        if !self.is_dynamic() {
            return Ok(Linking::default());
        }
        let mut strings = self.dynamic_strings()?.at_most(MAX_LINKING_TEXT);
        let mut text = |at| strings.get(at).map(String::from);
        let mut version_needs = Vec::new();
        for row in self.needs_rows()? {
            for version in &row.versions {
                let (library, index) = (text(row.file.name)?, version.index as u16);
                version_needs.push(VersionNeed {
                    library,
                    version: text(version.name)?,
                    index,
                });
            }
        }
        let needed = self.dynamic.iter().filter(|entry| entry.tag == DT_NEEDED);
        Ok(Linking {
            interpreter: self.interpreter()?,
            needed: needed
                .map(|entry| text(entry.value))
                .collect::<Result<_>>()?,
            soname: self.value(DT_SONAME).map(&mut text).transpose()?,
            rpath: self.value(DT_RPATH).map(&mut text).transpose()?,
            runpath: self.value(DT_RUNPATH).map(&mut text).transpose()?,
            skips_default_dirs: self
                .value(DT_FLAGS_1)
                .is_some_and(|flags| flags & DF_1_NODEFLIB != 0),
            has_packed_relocations: self.value(DT_RELR).is_some(),
            version_needs,
        })
    }

    fn interpreter(&self) -> Result<Option<String>> {
        let Some(segment) = self.segment(PT_INTERP) else {
            return Ok(None);
        };
        let bytes = self.bytes(
            segment.offset,
            segment.file_size.min(MAX_INTERPRETER),
            "interpreter's name",
        )?;
        Ok(bytes
            .split(|byte| *byte == 0)
            .next()
            .map(|name| String::from_utf8_lossy(name).into_owned()))
    }

    pub(super) fn dynamic_strings(&self) -> Result<Strings<'_>> {
        let table = self.value(DT_STRTAB).zip(self.value(DT_STRSZ));
        let (address, size) = table.context("its dynamic section names no string table")?;
        Strings::new(self, self.offset_of(address, size, "string table")?, size)
    }

    /// Follows the links between rows, as the loader does, and not the stated counts.
    pub(super) fn needs_rows(&self) -> Result<Vec<NeedsRow>> {
        const WHAT: &str = "version-needs table";
        let Some(address) = self.value(DT_VERNEED) else {
            return Ok(Vec::new());
        };
        let mut offset = self.offset_of(address, self.encoding().size_of::<NeededFile>(), WHAT)?;
        let (mut rows, mut total) = (Vec::new(), 0);
        loop {
            let file: NeededFile = self.record(offset, WHAT)?;
            ensure!(
                file.revision == 1,
                "its {WHAT} has the unknown revision {}",
                file.revision
            );
            let (mut versions, mut at) = (Vec::new(), offset + file.first_version);
            loop {
                total += 1;
                ensure!(
                    total <= MAX_VERSION_NEEDS,
                    "its {WHAT} passes the limit of {MAX_VERSION_NEEDS} entries"
                );
                let version: NeededVersion = self.record(at, WHAT)?;
                versions.push(version);
                at += version.next;
                if version.next == 0 {
                    break;
                }
            }
            rows.push(NeedsRow {
                offset,
                file,
                versions,
            });
            offset += file.next;
            if file.next == 0 {
                return Ok(rows);
            }
        }
    }
}
