use std::io::Read;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::records::*;
use super::sample::{CODE, EXPORT, Sample, name, sample};
use super::*;
use crate::binary::{Format, exported_symbols, sniff};

fn bytes_of(patch: Patch, original: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    patch.over(original).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Each needed library is kept, renamed or removed by its place in the list.
fn edits() -> impl Strategy<Value = (Option<String>, Vec<u8>, Option<SearchPath>)> {
    let entries = || prop::collection::vec(name().prop_map(|name| format!("$ORIGIN/{name}")), 0..3);
    let search_path = prop_oneof![
        entries().prop_map(SearchPath::Rpath),
        entries().prop_map(SearchPath::Runpath)
    ];
    (
        prop::option::of(name()),
        prop::collection::vec(0..3u8, 5),
        prop::option::of(search_path),
    )
}

fn edits_for(
    linking: &Linking,
    (soname, fates, search_path): (Option<String>, Vec<u8>, Option<SearchPath>),
) -> Edits {
    let with = |wanted| {
        linking
            .needed
            .iter()
            .zip(&fates)
            .filter(move |(_, fate)| **fate == wanted)
            .map(|(name, _)| name)
    };
    let rename = with(1)
        .map(|name| (name.clone(), format!("new-{name}")))
        .collect();
    Edits {
        soname,
        rename,
        remove: with(2).cloned().collect(),
        search_path,
    }
}

/// What the loader and the kernel insist on.
fn check_loadable(elf: &Elf) {
    let loads: Vec<_> = elf.loads().collect();
    assert!(
        loads
            .iter()
            .all(|load| load.address % load.align == load.offset % load.align)
    );
    for pair in loads.windows(2) {
        assert!(
            (pair[0].address + pair[0].memory_size).div_ceil(pair[1].align)
                <= pair[1].address / pair[1].align
        );
    }
    for segment in elf
        .segments
        .iter()
        .filter(|segment| segment.kind != PT_LOAD)
    {
        assert_eq!(
            elf.offset_of(segment.address, segment.file_size, "segment")
                .unwrap(),
            segment.offset
        );
    }
    let table = elf.segment(PT_PHDR).unwrap();
    assert_eq!(table.in_file(), elf.segment_table());
    assert!(elf.segment(PT_INTERP).is_none() || table.address - table.offset == loads[0].address);
    let sections: Vec<_> = elf
        .sections
        .iter()
        .filter(|section| section.flags & SHF_ALLOC != 0)
        .collect();
    for (index, section) in sections.iter().enumerate() {
        assert_eq!(
            elf.offset_of(section.address, section.size, "section")
                .unwrap(),
            section.offset
        );
        assert!(!overlap(&section.in_file(), &elf.segment_table()));
        assert!(
            sections[..index]
                .iter()
                .all(|other| !overlap(&other.in_file(), &section.in_file()))
        );
    }
}

/// Each import with the library and version that it is bound to.
fn bindings(elf: &Elf) -> Vec<(String, Option<(String, String)>)> {
    let needs = elf.linking().unwrap().version_needs;
    let need = |index| needs.iter().find(|need| need.index == index).unwrap();
    let bound = |import: Import| {
        (
            import.name,
            import
                .version_index
                .map(need)
                .map(|it| (it.library.clone(), it.version.clone())),
        )
    };
    elf.imports().unwrap().into_iter().map(bound).collect()
}

/// Everything that reads a file. Any of it may fail.
fn exercise(bytes: &[u8]) {
    let Ok(elf) = Elf::parse(&bytes) else { return };
    let _ = (
        elf.imports(),
        elf.exports(|_| true),
        elf.isa_level(),
        elf.gpu_code(),
        elf.is_loadable(),
    );
    let Ok(linking) = elf.linking() else { return };
    let edits = edits_for(
        &linking,
        (
            Some("libnew.so".into()),
            vec![2, 1, 0],
            Some(SearchPath::Rpath(vec!["/".into()])),
        ),
    );
    for patch in [elf.patch(&edits), elf.strip()]
        .into_iter()
        .flatten()
        .flatten()
    {
        let mut reader = patch.over(bytes).take(1 << 20);
        std::io::copy(&mut reader, &mut std::io::sink()).unwrap();
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_file_reads_as_it_was_described(sample in sample()) {
        let bytes = sample.bytes();
        let elf = Elf::parse(&bytes).unwrap();
        let Sample { needed, soname, search_path, is_executable, .. } = sample;
        let linking = elf.linking().unwrap();
        prop_assert!(linking.needed.iter().eq(needed.iter().map(|(name, _)| name)));
        prop_assert_eq!(linking.search_path(), Vec::from_iter(search_path.as_ref().map(|(_, path)| path.as_str())));
        prop_assert_eq!((linking.soname, linking.interpreter.is_some()), (soname, is_executable));
        prop_assert_eq!(elf.exports(|_| true).unwrap(), [EXPORT]);
        prop_assert_eq!(bindings(&elf).len() as u64, needed.iter().map(|(_, count)| count).sum::<u64>());
        for (name, (library, version)) in bindings(&elf).into_iter().map(|(name, need)| (name, need.unwrap())) {
            prop_assert_eq!(name, format!("{library} {version}"));
        }
    }

    #[test]
    fn patches_pile_up_and_change_only_what_is_asked(sample in sample(), rounds in prop::collection::vec((edits(), any::<bool>()), 1..4)) {
        let mut bytes = sample.bytes();
        let code_at = memchr::memmem::find(&bytes, CODE).unwrap();
        for (choices, strips) in rounds {
            if let Some(patch) = Elf::parse(&bytes).unwrap().strip().unwrap().filter(|_| strips) {
                bytes = bytes_of(patch, &bytes);
                prop_assert!(memchr::memmem::find(&bytes, b"a symbol's name").is_none());
                prop_assert!(Elf::parse(&bytes).unwrap().strip().unwrap().is_none());
            }
            let before = Elf::parse(&bytes).unwrap();
            let edits = edits_for(&before.linking().unwrap(), choices);
            let Some(patch) = before.patch(&edits).unwrap() else { continue };
            let patched = bytes_of(patch, &bytes);
            let after = Elf::parse(&patched).unwrap();
            check_loadable(&after);
            prop_assert_eq!(after.linking().unwrap(), edits.applied_to(&before.linking().unwrap()));
            prop_assert_eq!(after.exports(|_| true).unwrap(), [EXPORT]);
            prop_assert_eq!(&patched[code_at..][..CODE.len()], CODE);
            let follow = |(name, need): (String, Option<(String, String)>)| {
                let need = need.filter(|(library, _)| !edits.remove.contains(library));
                (name, need.map(|(library, version)| (edits.rename.get(&library).unwrap_or(&library).clone(), version)))
            };
            prop_assert_eq!(bindings(&after), bindings(&before).into_iter().map(follow).collect::<Vec<_>>());
            prop_assert!(after.patch(&edits).unwrap().is_none());
            bytes = patched;
        }
    }

    #[test]
    fn damage_never_panics(sample in sample(), blows in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>(), 1..9usize), 1..6)) {
        let mut bytes = sample.bytes();
        exercise(&bytes[..blows[0].0.index(bytes.len())]);
        for (place, value, length) in blows {
            let start = place.index(bytes.len());
            bytes.iter_mut().skip(start).take(length).for_each(|byte| *byte = value);
            exercise(&bytes);
        }
    }
}

fn plain() -> Sample {
    Sample {
        encoding: Encoding {
            is_64_bit: true,
            is_big_endian: false,
        },
        needed: vec![("libc.so.6".into(), 1)],
        soname: None,
        search_path: None,
        is_executable: false,
        note_size: None,
        has_sections: true,
        spare_entries: 0,
        first_table: 0,
        page: 4096,
    }
}

#[test]
fn counts_past_the_limits_are_refused_before_any_is_read() {
    let error = |edit: &dyn Fn(&mut Header, &mut Vec<Section>)| {
        let mut bytes = plain().bytes();
        let elf = Elf::parse(&bytes).unwrap();
        let (encoding, table, mut header, mut sections) = (
            elf.encoding(),
            elf.section_table(),
            elf.header,
            elf.sections,
        );
        edit(&mut header, &mut sections);
        bytes.splice(
            table.start as usize..table.end as usize,
            encoding.encode(&sections),
        );
        bytes.splice(16..64, encoding.encode(&[header]));
        Elf::parse(&bytes)
            .and_then(|elf| elf.imports())
            .unwrap_err()
            .to_string()
    };
    assert!(error(&|header, _| header.segment_count = 0xffff).contains("limit"));
    assert!(
        error(&|header, sections| (header.section_count, sections[0].size) = (0, 1 << 40))
            .contains("limit")
    );
    assert!(error(&|_, sections| sections[2].size = u64::MAX).contains("limit"));
    assert!(error(&|header, _| header.sections_at = u64::MAX).contains("truncated"));
}

#[test]
fn tables_past_the_limits_are_refused() {
    let error = |needed: Vec<(String, u64)>| {
        let bytes = Sample { needed, ..plain() }.bytes();
        Elf::parse(&bytes)
            .and_then(|elf| elf.linking())
            .unwrap_err()
            .to_string()
    };
    assert!(error(vec![("a".into(), 0); 16385]).contains("limit of 16384 entries"));
    assert!(error(vec![("a".into(), 3); 11000]).contains("32768"));
    assert!(error(vec![("a".repeat(1 << 20), 0)]).contains("longer than the limit"));
    assert!(error(vec![("a".repeat(1 << 16), 0); 40]).contains("add up to more than the limit"));
}

#[test]
fn a_heap_of_sections_behind_the_program_headers_is_not_moved_one_by_one() {
    let bytes = plain().bytes();
    let mut elf = Elf::parse(&bytes).unwrap();
    assert!(matches!(elf.find_room(), room::Room::Grow { .. }));
    elf.sections.extend([elf.sections[1]; 100]);
    assert_eq!(elf.find_room(), room::Room::Move);
}

#[test]
fn stripping_keeps_a_header_that_understates_its_size_and_is_not_loaded() {
    let mut bytes = plain().bytes();
    let header = Header {
        size: 0,
        segment_count: 0,
        ..Elf::parse(&bytes).unwrap().header
    };
    bytes.splice(16..64, plain().encoding.encode(&[header]));
    let stripped = bytes_of(
        Elf::parse(&bytes).unwrap().strip().unwrap().unwrap(),
        &bytes,
    );
    assert!(Elf::parse(&stripped).unwrap().strip().unwrap().is_none());
}

#[test]
fn stripping_refuses_to_lose_a_table_that_lies_outside_the_segments() {
    let mut bytes = plain().bytes();
    let elf = Elf::parse(&bytes).unwrap();
    let (row, end) = (elf.needs_rows().unwrap().remove(0), elf.size);
    let file = plain().encoding.encode(&[NeededFile {
        first_version: end - row.offset,
        ..row.file
    }]);
    bytes[row.offset as usize..][..file.len()].copy_from_slice(&file);
    bytes.extend(plain().encoding.encode(&row.versions));
    let elf = Elf::parse(&bytes).unwrap();
    assert_eq!(elf.linking().unwrap().version_needs.len(), 1);
    assert!(
        elf.strip()
            .unwrap_err()
            .to_string()
            .contains("cannot be patched")
    );
}

#[test]
fn a_java_class_is_not_native_code() {
    assert_eq!(sniff(b"\xca\xfe\xba\xbe\0\0\0\x34"), None);
    assert_eq!(
        sniff(b"\xca\xfe\xba\xbe\0\0\0\x02"),
        Some(Format::Universal)
    );
    assert_eq!(sniff(&plain().bytes()), Some(Format::Elf));
}

#[test]
fn a_mach_o_library_lists_its_exports_by_their_c_names() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(
        dir.path().join("a.s"),
        ".globl _PyInit_a, _other\n_PyInit_a: ret\n_other: ret\n_local: ret\n",
    )
    .unwrap();
    for line in [
        "llvm-mc -triple arm64-apple-macos11 -filetype obj a.s -o a.o",
        "lld -flavor darwin -arch arm64 -platform_version macos 11 11 -dylib a.o -o a.so",
    ] {
        let words: Vec<_> = line.split(' ').collect();
        assert!(
            std::process::Command::new(words[0])
                .args(&words[1..])
                .current_dir(&dir)
                .status()
                .unwrap()
                .success()
        );
    }
    let library = std::fs::read(dir.path().join("a.so")).unwrap();
    assert_eq!(
        exported_symbols(&library, |name| name != "other").unwrap(),
        ["PyInit_a"]
    );
}
