//! The released interface of `xbuild::elf`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{self, Read};

use anyhow::Result;
use serde::Serialize;

use super::{assert_fields, assert_traits};
pub use crate::elf::{
    Edits, Elf, Encoding, Format, GpuCode, GpuCodeKind, Import, Linking, Patch, Patched,
    SNIFF_LENGTH, SearchPath, Source, Target, VersionNeed, exported_symbols, oldest_macos, sniff,
};

type NameFilter = fn(&str) -> bool;
type MajorAndMinor = (u32, u32);
type StaticElf = Elf<'static>;

const _: usize = SNIFF_LENGTH;
const _: fn(&[u8]) -> Option<Format> = sniff;
const _: fn(&dyn Source, NameFilter) -> Result<Vec<String>> = exported_symbols;
const _: fn(&dyn Source) -> Result<Option<MajorAndMinor>> = oldest_macos;
const _: fn(Format) = |format| match format {
    Format::Elf | Format::MachO | Format::Universal | Format::Archive => {}
};
assert_traits!(Format: Debug, Copy, Eq);

assert_traits!(&[u8]: Source);
assert_traits!(Vec<u8>: Source);
assert_traits!(fs_err::File: Source);
assert_traits!(&dyn Source: Source);
assert_traits!(Box<dyn Source + Send>: Source);

assert_fields!(Elf { target: Target, .. });
const _: fn(&'static dyn Source) -> Result<StaticElf> = Elf::parse;
const _: fn(&StaticElf) -> bool = Elf::is_loadable;
const _: fn(&StaticElf) -> bool = Elf::is_dynamic;
const _: fn(&StaticElf) -> Result<Linking> = Elf::linking;
const _: fn(&StaticElf) -> Result<Vec<Import>> = Elf::imports;
const _: fn(&StaticElf, NameFilter) -> Result<Vec<String>> = Elf::exports;
const _: fn(&StaticElf) -> Result<u8> = Elf::isa_level;
const _: fn(&StaticElf) -> Result<Vec<GpuCode>> = Elf::gpu_code;
const _: fn(&StaticElf, &Edits) -> Result<Option<Patch>> = Elf::patch;
const _: fn(&StaticElf) -> Result<Option<Patch>> = Elf::strip;

assert_fields!(Encoding {
    is_64_bit: bool,
    is_big_endian: bool
});
assert_traits!(Encoding: Debug, Copy, Eq, Hash);

assert_fields!(Target {
    encoding: Encoding,
    machine: u16,
    os_abi: u8,
    flags: u32
});
assert_traits!(Target: Debug, Copy, Eq, Hash);
const _: fn(&Target) -> Option<&'static str> = Target::architecture;

assert_fields!(Linking {
    interpreter: Option<String>,
    soname: Option<String>,
    needed: Vec<String>,
    rpath: Option<String>,
    runpath: Option<String>,
    skips_default_dirs: bool,
    has_packed_relocations: bool,
    version_needs: Vec<VersionNeed>,
});
assert_traits!(Linking: Debug, Clone, Default, Eq);
const _: fn(&Linking) -> Option<&str> = |linking| linking.names().next();
const _: fn(&Linking) -> Vec<&str> = Linking::search_path;

assert_fields!(VersionNeed {
    library: String,
    version: String,
    index: u16
});
assert_traits!(VersionNeed: Debug, Clone, Eq);

assert_fields!(Import { name: String, version_index: Option<u16>, is_weak: bool });
assert_traits!(Import: Debug, Clone, Eq);

assert_fields!(GpuCode {
    kind: GpuCodeKind,
    architecture: u32,
    variant: Option<char>,
    entries: u64,
    size: u64,
});
assert_traits!(GpuCode: Debug, Display, Clone, Eq, Serialize);
const _: fn(GpuCodeKind) = |kind| match kind {
    GpuCodeKind::Cubin | GpuCodeKind::Ptx | GpuCodeKind::Lto => {}
};
assert_traits!(GpuCodeKind: Debug, Copy, Ord, Serialize);

assert_fields!(Edits {
    soname: Option<String>,
    rename: BTreeMap<String, String>,
    remove: BTreeSet<String>,
    search_path: Option<SearchPath>,
});
assert_traits!(Edits: Debug, Clone, Default, Eq, Hash);
const _: fn(&Edits, &Linking) -> Linking = Edits::applied_to;
const _: fn(SearchPath) -> Vec<String> = |path| match path {
    SearchPath::Rpath(directories) | SearchPath::Runpath(directories) => directories,
};
assert_traits!(SearchPath: Debug, Clone, Eq, Hash);

assert_traits!(Patch: Debug, Clone, Default, Eq, Hash);
const _: fn(u64) -> Patch = Patch::whole;
const _: fn(&Patch) -> u64 = Patch::size;
const _: fn(Patch, Vec<u8>) -> Patched<Vec<u8>> = Patch::over;
assert_traits!(Patched<Vec<u8>>: Source, Read);

/// A user's own source, which has to implement these two methods and no others.
struct UserSource(fs_err::File);

impl Source for UserSource {
    fn size(&self) -> io::Result<u64> {
        Source::size(&self.0)
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        Source::fill(&self.0, offset, buffer)
    }
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn this_executable_is_read_and_patched_through_the_released_interface() {
    let source = UserSource(fs_err::File::open(std::env::current_exe().unwrap()).unwrap());
    let mut start = [0; SNIFF_LENGTH];
    source.fill(0, &mut start).unwrap();
    assert_eq!(sniff(&start), Some(Format::Elf));

    let elf = Elf::parse(&source).unwrap();
    assert!(elf.is_loadable() && elf.is_dynamic());
    assert_eq!(elf.target.encoding.is_64_bit, usize::BITS == 64);
    assert!(elf.linking().unwrap().needed.contains(&"libc.so.6".into()));
    assert!(elf.imports().unwrap().iter().any(|it| it.name == "malloc"));
    assert_eq!(elf.gpu_code().unwrap(), []);

    let edits = Edits {
        search_path: Some(SearchPath::Runpath(vec!["$ORIGIN/lib".into()])),
        ..Edits::default()
    };
    let patched = elf.patch(&edits).unwrap().unwrap().over(source);
    let linking = Elf::parse(&patched).unwrap().linking().unwrap();
    assert_eq!(linking.search_path(), ["$ORIGIN/lib"]);
}
