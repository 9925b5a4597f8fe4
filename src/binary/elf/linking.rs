//! What a file asks of the dynamic loader: libraries, symbol versions and search paths.

use anyhow::{Context, Result, ensure};
use object::elf::{
    DF_1_NODEFLIB, DT_FLAGS_1, DT_NEEDED, DT_RELR, DT_RPATH, DT_RUNPATH, DT_SONAME, DT_STRSZ,
    DT_STRTAB, DT_VERNEED, DynamicFlags1, DynamicTag, EM_386, EM_X86_64, PF_X, PT_GNU_STACK,
    PT_INTERP, VER_NEED_CURRENT,
};

use super::file::Elf;
use super::string_table::StringTable;
use super::structs::{Vernaux, Verneed};

const MAX_VERSION_NEEDS: usize = 1 << 15;
/// The most bytes that all the names in one `Linking` may add up to.
const MAX_LINKING_TEXT: u64 = 2 << 20;
const MAX_INTERPRETER_LENGTH: u64 = 4096;
const VERNEED_TABLE: &str = "version-needs table";

/// What a file asks of the dynamic loader.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Linking {
    /// The path of the loader itself. Executables have one.
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    /// The `DT_NEEDED` libraries, in order.
    pub needed: Vec<String>,
    /// `DT_RPATH`: directories joined by `:`.
    pub rpath: Option<String>,
    /// `DT_RUNPATH`: directories joined by `:`.
    pub runpath: Option<String>,
    /// The file was linked with `-z nodefaultlib`.
    pub skips_default_dirs: bool,
    /// The file has `DT_RELR` relocations, which older loaders leave unapplied.
    pub has_packed_relocations: bool,
    pub version_needs: Vec<VersionNeed>,
}

/// A symbol version, such as `GLIBC_2.28`, that a needed library must define.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VersionNeed {
    pub library: String,
    pub version: String,
    /// The number by which `Import::version_index` refers to this version.
    pub index: u16,
}

/// One library's row in the version-needs table, as the file stores it.
pub(super) struct VerneedRow {
    /// Where `verneed` is in the file.
    pub offset: u64,
    pub verneed: Verneed,
    pub versions: Vec<Vernaux>,
}

impl Linking {
    /// Every library, version and directory that the file names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let libraries = self.soname.iter().chain(&self.needed);
        let versions = self
            .version_needs
            .iter()
            .flat_map(|need| [&need.library, &need.version]);
        let search_paths = self.rpath.iter().chain(&self.runpath);
        let directories = search_paths.flat_map(|path| path.split(':'));
        libraries
            .chain(versions)
            .map(String::as_str)
            .chain(directories)
    }

    /// The directories that the loader searches. It ignores an RPATH beside a RUNPATH, and a path
    /// that is empty.
    pub fn search_path(&self) -> Vec<&str> {
        match self.runpath.as_deref().or(self.rpath.as_deref()) {
            None | Some("") => Vec::new(),
            Some(path) => path.split(':').collect(),
        }
    }
}

impl Elf<'_> {
    /// What the file asks of the loader: nothing, unless it is dynamically linked.
    pub fn linking(&self) -> Result<Linking> {
        if !self.is_dynamic() {
            return Ok(Linking::default());
        }
        let mut strings = self.dynamic_strings()?.with_text_limit(MAX_LINKING_TEXT);
        let flags = DynamicFlags1(self.dynamic_value(DT_FLAGS_1).unwrap_or(0));
        Ok(Linking {
            version_needs: self.version_needs(&mut strings)?,
            interpreter: self.interpreter()?,
            needed: self.needed(&mut strings)?,
            soname: self.dynamic_text(DT_SONAME, &mut strings)?,
            rpath: self.dynamic_text(DT_RPATH, &mut strings)?,
            runpath: self.dynamic_text(DT_RUNPATH, &mut strings)?,
            skips_default_dirs: flags.contains(DF_1_NODEFLIB),
            has_packed_relocations: self.dynamic_value(DT_RELR).is_some(),
        })
    }

    /// Whether a segment lies at another place within its page in the file than in memory, so that it
    /// cannot be mapped. An old `strip` leaves that in a file that patchelf has edited.
    pub(crate) fn has_misaligned_segment(&self) -> bool {
        const SMALLEST_PAGE: u64 = 4096;
        let mut loads = self.load_segments();
        loads.any(|load| load.address % SMALLEST_PAGE != load.offset % SMALLEST_PAGE)
    }

    /// Whether loading the file makes the stack executable. Only on x86 does a file that says
    /// nothing of the stack ask for that.
    pub(crate) fn wants_executable_stack(&self) -> bool {
        match self.segment(PT_GNU_STACK) {
            Some(stack) => stack.flags.contains(PF_X),
            None => [EM_386.0, EM_X86_64.0].contains(&self.target.machine),
        }
    }

    fn interpreter(&self) -> Result<Option<String>> {
        let Some(segment) = self.segment(PT_INTERP) else {
            return Ok(None);
        };
        let length = segment.file_size.min(MAX_INTERPRETER_LENGTH);
        let bytes = self.read_bytes(segment.offset, length, "interpreter's name")?;
        let name = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
        Ok(Some(String::from_utf8_lossy(name).into_owned()))
    }

    fn needed(&self, strings: &mut StringTable) -> Result<Vec<String>> {
        self.dynamic
            .iter()
            .filter(|entry| entry.tag == DT_NEEDED)
            .map(|entry| Ok(strings.get(entry.value)?.into_owned()))
            .collect()
    }

    /// The string that the dynamic entry with `tag` points at.
    fn dynamic_text(&self, tag: DynamicTag, strings: &mut StringTable) -> Result<Option<String>> {
        match self.dynamic_value(tag) {
            Some(offset) => Ok(Some(strings.get(offset)?.into_owned())),
            None => Ok(None),
        }
    }

    fn version_needs(&self, strings: &mut StringTable) -> Result<Vec<VersionNeed>> {
        let mut needs = Vec::new();
        for row in self.verneed_rows()? {
            for version in &row.versions {
                needs.push(VersionNeed {
                    library: strings.get(row.verneed.name)?.into_owned(),
                    version: strings.get(version.name)?.into_owned(),
                    index: version.index.0,
                });
            }
        }
        Ok(needs)
    }

    /// The string table that the dynamic section and the dynamic symbols refer to.
    pub(super) fn dynamic_strings(&self) -> Result<StringTable<'_>> {
        let (address, size) = self
            .dynamic_value(DT_STRTAB)
            .zip(self.dynamic_value(DT_STRSZ))
            .context("its dynamic section names no string table")?;
        StringTable::new(self, self.offset_of(address, size, "string table")?, size)
    }

    /// Reads the version-needs table as the loader does: by its links, and not its stated counts.
    pub(super) fn verneed_rows(&self) -> Result<Vec<VerneedRow>> {
        let Some(address) = self.dynamic_value(DT_VERNEED) else {
            return Ok(Vec::new());
        };
        let row_size = self.encoding().size_of::<Verneed>();
        let mut offset = self.offset_of(address, row_size, VERNEED_TABLE)?;
        let mut rows = Vec::new();
        let mut versions_allowed = MAX_VERSION_NEEDS;
        loop {
            let verneed: Verneed = self.read_struct(offset, VERNEED_TABLE)?;
            ensure!(
                verneed.revision == VER_NEED_CURRENT,
                "its {VERNEED_TABLE} has the unknown revision {}",
                verneed.revision
            );
            let versions = self.vernaux_chain(offset + verneed.first_version, versions_allowed)?;
            versions_allowed -= versions.len();
            rows.push(VerneedRow {
                offset,
                verneed,
                versions,
            });
            if verneed.next == 0 {
                return Ok(rows);
            }
            offset += verneed.next;
        }
    }

    /// Reads one library's chain of versions, and fails if it has more than `allowed`.
    fn vernaux_chain(&self, mut offset: u64, allowed: usize) -> Result<Vec<Vernaux>> {
        let mut versions = Vec::new();
        loop {
            ensure!(
                versions.len() < allowed,
                "its {VERNEED_TABLE} passes the limit of {MAX_VERSION_NEEDS} entries"
            );
            let version: Vernaux = self.read_struct(offset, VERNEED_TABLE)?;
            versions.push(version);
            if version.next == 0 {
                return Ok(versions);
            }
            offset += version.next;
        }
    }
}
