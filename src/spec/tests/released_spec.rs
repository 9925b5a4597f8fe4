//! The released interface of `xbuild::spec`.

use std::collections::BTreeSet;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{assert_fields, assert_traits};
pub use crate::spec::cuda_archs::{Arch, ArchError, ArchList, Code, Spelling, Support};
pub use crate::spec::entry_points::{
    CONSOLE_SCRIPTS, EntryPoints, GUI_SCRIPTS, is_dotted_identifier,
};
pub use crate::spec::headers::Headers;
pub use crate::spec::launcher::launcher_script;
pub use crate::spec::metadata::{License, Metadata, Person, Readme};
pub use crate::spec::name::Name;
pub use crate::spec::nvidia::{COMPONENTS, CUDA_MAJORS, Component};
pub use crate::spec::record::{Digest, RecordRow, format_hash, parse_record, render_record};
pub use crate::spec::requirement::Requirement;
pub use crate::spec::tags::Tags;
pub use crate::spec::version::{
    Label, Version, VersionSpecifiers, parse_specifiers, parse_version,
};
pub use crate::spec::wheel_name::{BuildTag, WheelName, release_stem};

// cuda_archs
type GpuQuery = fn() -> Vec<u32>;
type ParsedList = Result<ArchList, ArchError>;
assert_fields!(Arch { number: u32, variant: Option<char> });
assert_traits!(Arch: Debug, Display, Copy, Ord, Hash);
const _: fn(Arch) -> String = Arch::nvcc_name;
assert_fields!(Code {
    machine: bool,
    ptx: bool
});
assert_traits!(Code: Debug, Copy, Default, Eq, Hash);
const _: fn(Spelling) = |spelling| match spelling {
    Spelling::Torch | Spelling::CMake => {}
};
assert_traits!(Spelling: Debug, Copy, Eq);
assert_fields!(Support {
    cuda: (u32, u32),
    numbers: &[u32]
});
assert_traits!(Support: Debug, Copy);
const _: fn(&Support<'static>, Arch) -> bool = Support::has;
const _: fn(ArchError) -> Option<String> = |error| match error {
    ArchError::Empty | ArchError::NoGpu => None,
    ArchError::Unknown { entry, suggestion } => suggestion.or(Some(entry)),
    ArchError::Unsupported { entry } => Some(entry),
};
assert_traits!(ArchError: Debug, Clone, Eq);
assert_traits!(ArchList: Debug, Display, Clone, Eq, Hash, Serialize);
const _: fn(Support) -> ParsedList = ArchList::default_for;
const _: fn(&str, Spelling, Support, GpuQuery) -> ParsedList = ArchList::parse;
const _: fn(&ArchList) -> Option<(Arch, Code)> = |list| list.iter().next();
const _: fn(&ArchList) -> usize = |list| list.iter().len();
const _: fn(&ArchList) -> Vec<String> = ArchList::gencode_flags;
const _: fn(&ArchList) -> String = ArchList::cmake;

// entry_points
const _: [&str; 2] = [CONSOLE_SCRIPTS, GUI_SCRIPTS];
assert_traits!(EntryPoints: Debug, Clone, Default, Eq);
const _: fn(&mut EntryPoints, &str, &str, &str) -> Result<()> = EntryPoints::insert;
const _: fn(&EntryPoints) -> bool = EntryPoints::is_empty;
const _: fn(&EntryPoints) -> String = EntryPoints::render;
const _: fn(&str) -> bool = is_dotted_identifier;

// headers
assert_traits!(Headers: Debug, Display, Clone, Default);
const _: fn(&str) -> Headers = Headers::parse;
const _: fn(&Headers, &str) -> Option<String> = Headers::get;
const _: fn(&Headers, &str) -> Vec<String> = Headers::get_all;
const _: fn(&mut Headers, &str, &str) = Headers::add;
const _: fn(&mut Headers, &str, &str) = Headers::set;
const _: fn(&mut Headers, &str, Vec<String>) = Headers::set_all::<String>;
const _: fn(&mut Headers, &str) = Headers::set_body;

// launcher
const _: fn(&str) -> String = launcher_script;

// metadata
type Extra = (Name, Vec<Requirement>);
const _: fn(Metadata) = |metadata| {
    let Metadata {
        name,
        version,
        summary,
        readme,
        keywords,
        authors,
        maintainers,
        license,
        license_files,
        classifiers,
        requires_python,
        dependencies,
        optional_dependencies,
        urls,
        import_names,
        import_namespaces,
        dynamic,
    } = metadata;
    let _: Name = name;
    let _: Version = version;
    let _: [Option<String>; 2] = [summary, requires_python];
    let _: Option<Readme> = readme;
    let _: [Vec<String>; 3] = [keywords, license_files, classifiers];
    let _: [Vec<Person>; 2] = [authors, maintainers];
    let _: Option<License> = license;
    let _: Vec<Requirement> = dependencies;
    let _: Vec<Extra> = optional_dependencies;
    let _: Vec<(String, String)> = urls;
    let _: Option<Vec<String>> = import_names;
    let _: [Vec<String>; 2] = [import_namespaces, dynamic];
};
assert_traits!(Metadata: Debug, Clone);
const _: fn(Name, Version) -> Metadata = Metadata::new;
const _: fn(&Metadata) -> String = Metadata::render;
const _: fn(&Metadata) -> String = Metadata::render_for_sdist;
assert_fields!(Readme {
    text: String,
    content_type: String
});
assert_traits!(Readme: Debug, Clone);
assert_fields!(Person { name: Option<String>, email: Option<String> });
assert_traits!(Person: Debug, Clone, Default);
const _: fn(License) -> String = |license| match license {
    License::Expression(text) | License::Text(text) => text,
};
assert_traits!(License: Debug, Clone);

// name
assert_traits!(Name: Debug, Display, Clone, Eq);
const _: fn(&str) -> Result<Name> = Name::parse;
const _: fn(&Name) -> &str = Name::as_str;
const _: fn(&Name) -> String = Name::normalized;
const _: fn(&Name) -> String = Name::escaped;

// nvidia
const _: [u32; 3] = CUDA_MAJORS;
const _: fn() -> &'static [Component; 16] = || &COMPONENTS;
assert_fields!(Component {
    name: &'static str,
    header: &'static str,
    links: &'static [&'static str],
    version_macros: Option<(&'static str, [&'static str; 3])>,
    needs: &'static [&'static str],
    is_separate: bool,
    ..
});
assert_traits!(Component: Debug, Eq);
const _: fn(&str) -> Option<&'static Component> = Component::named;
const _: fn(&str) -> Option<&'static Component> = Component::of_library;
const _: fn(&Component, u32) -> Option<&'static str> = Component::soname_version;
const _: fn(&Component, &str) -> Vec<u32> = Component::cuda_majors_of;
const _: fn(&Component, u32) -> String = Component::distribution;
const _: fn(&Component, u32) -> String = Component::wheel_dir;

// record, with the `Digest` that its signatures name
const _: fn([u8; 32]) -> Digest = Digest;
assert_traits!(Digest: Debug, Display, Copy, Ord, Hash, Serialize, DeserializeOwned);
const _: fn(Vec<u8>) -> Digest = Digest::of;
const _: fn(io::Empty) -> io::Result<Digest> = Digest::of_reader;
const _: fn(&Path) -> io::Result<Digest> = Digest::of_file;
const _: fn(&str) -> Digest = Digest::of_value;
assert_fields!(RecordRow { path: String, hash: Option<String>, size: Option<u64> });
assert_traits!(RecordRow: Debug, Clone, Eq);
const _: fn(&str, Digest, u64) -> RecordRow = RecordRow::new;
const _: fn(&str) -> RecordRow = RecordRow::unhashed;
const _: fn(&str, &[u8]) -> String = format_hash;
const _: fn(Vec<RecordRow>) -> Result<Vec<u8>> = render_record;
const _: fn(&[u8]) -> Result<Vec<RecordRow>> = parse_record;

// requirement
assert_fields!(Requirement {
    name: Name,
    specifiers: VersionSpecifiers,
    url: Option<String>,
    marker: Option<String>,
    ..
});
assert_traits!(Requirement: Debug, Display, Clone, Eq);
const _: fn(&str) -> Result<Requirement> = Requirement::parse;
const _: fn(&Requirement, &Name) -> String = Requirement::for_extra;

// tags
assert_fields!(Tags {
    pythons: BTreeSet<String>,
    abis: BTreeSet<String>,
    platforms: BTreeSet<String>,
});
assert_traits!(Tags: Debug, Display, Clone, Eq, Hash);
const _: fn(&str, &str, &str) -> Tags = Tags::new;
const _: fn() -> Tags = Tags::pure;
const _: fn(&str) -> Result<Tags> = Tags::parse;
const _: fn(Tags, Vec<String>) -> Tags = Tags::with_platforms::<String>;
const _: fn(&Tags) -> bool = Tags::is_pure;
const _: fn(&Tags) -> Vec<String> = Tags::expand;

// version
const _: fn(&str) -> Result<pep440_rs::Version> = parse_version;
const _: fn(&str) -> Result<pep440_rs::VersionSpecifiers> = parse_specifiers;
assert_traits!(Label: Debug, Display, Clone, Eq, Hash);
const _: fn(&str) -> Result<Label> = Label::parse;
const _: fn(&Version) -> Option<Label> = Label::of;
const _: fn(&Label, &Version) -> Version = Label::join_to;

// wheel_name
assert_fields!(WheelName { name: Name, version: Version, build: Option<BuildTag>, tags: Tags });
assert_traits!(WheelName: Debug, Display, Clone, Eq);
const _: fn(&str) -> Result<WheelName> = WheelName::parse;
const _: fn(&WheelName) -> String = WheelName::dist_info_dir;
const _: fn(&WheelName) -> String = WheelName::data_dir;
const _: fn(&WheelName) -> String = WheelName::wheel_file;
const _: fn(&WheelName, &mut Headers) = WheelName::write_tags;
const _: fn(&Name, &Version) -> String = release_stem;
assert_traits!(BuildTag: Debug, Display, Clone, Eq, Hash);
const _: fn(&str) -> Result<BuildTag> = BuildTag::parse;

#[test]
fn a_wheel_is_relabelled_through_the_released_interface() {
    let mut wheel = WheelName::parse("My.Demo-1.0-py3-none-any.whl").unwrap();
    wheel.version = Label::parse("cu130").unwrap().join_to(&wheel.version);
    assert_eq!(wheel.to_string(), "my_demo-1.0+cu130-py3-none-any.whl");

    let mut metadata = Metadata::new(wheel.name, wheel.version);
    let cublas = Component::named("cublas").unwrap().distribution(13);
    metadata.dependencies = vec![Requirement::parse(&cublas).unwrap()];
    let headers = Headers::parse(&metadata.render());
    assert_eq!(headers.get_all("Version"), ["1.0+cu130"]);
    assert_eq!(headers.get_all("Requires-Dist"), ["nvidia-cublas"]);
}
