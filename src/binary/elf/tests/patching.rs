//! Patching and stripping a well-formed file, any number of times.

use memchr::memmem;
use object::elf::{PT_INTERP, PT_PHDR};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::sample::{CODE, EXPORT, STATIC_SYMBOL, any_library_name, any_sample};
use super::{Binding, EditChoices, LibraryEdit, bindings, patched_bytes, proptest_config};
use crate::binary::elf::structs::overlap;
use crate::binary::elf::{Edits, Elf, SearchPath};

fn any_search_path() -> impl Strategy<Value = SearchPath> {
    let directory = || any_library_name().prop_map(|name| format!("$ORIGIN/{name}"));
    prop_oneof![
        vec(directory(), 0..3).prop_map(SearchPath::Rpath),
        vec(directory(), 0..3).prop_map(SearchPath::Runpath),
    ]
}

fn any_library_edit() -> impl Strategy<Value = LibraryEdit> {
    use LibraryEdit::{Keep, Remove, Rename};
    prop::sample::select(vec![Keep, Rename, Remove])
}

prop_compose! {
    fn any_edit_choices()(
        soname in option::of(any_library_name()),
        libraries in vec(any_library_edit(), 5),
        search_path in option::of(any_search_path()),
    ) -> EditChoices {
        EditChoices { soname, libraries, search_path }
    }
}

proptest! {
    #![proptest_config(proptest_config())]

    #[test]
    fn patches_pile_up_and_change_only_what_is_asked(
        sample in any_sample(),
        rounds in vec((any_edit_choices(), any::<bool>()), 1..4),
    ) {
        let mut bytes = sample.bytes();
        let code_offset = memmem::find(&bytes, CODE).unwrap();
        for (choices, strips) in rounds {
            let stripped = strip_and_check(&bytes);
            if strips {
                bytes = stripped;
            }
            bytes = patch_and_check(&bytes, choices);
            prop_assert_eq!(&bytes[code_offset..][..CODE.len()], CODE);
        }
    }
}

fn strip_and_check(bytes: &[u8]) -> Vec<u8> {
    let Some(patch) = Elf::parse(&bytes).unwrap().strip().unwrap() else {
        return bytes.to_vec();
    };
    let stripped = patched_bytes(patch, bytes);
    assert!(memmem::find(&stripped, STATIC_SYMBOL.as_bytes()).is_none());
    assert!(Elf::parse(&stripped).unwrap().strip().unwrap().is_none());
    stripped
}

fn patch_and_check(bytes: &[u8], choices: EditChoices) -> Vec<u8> {
    let before = Elf::parse(&bytes).unwrap();
    let linking = before.linking().unwrap();
    let edits = choices.edits_for(&linking);
    let Some(patch) = before.patch(&edits).unwrap() else {
        return bytes.to_vec();
    };

    let patched = patched_bytes(patch, bytes);
    let after = Elf::parse(&patched).unwrap();
    check_segments_can_be_loaded(&after);
    check_sections_agree_with_segments(&after);
    assert_eq!(after.linking().unwrap(), edits.applied_to(&linking));
    assert_eq!(after.exports(|_| true).unwrap(), [EXPORT]);
    assert_eq!(bindings(&after), bindings_after(&edits, &before));
    assert!(after.patch(&edits).unwrap().is_none());
    patched
}

/// What the imports of `elf` should be bound to after `edits`.
fn bindings_after(edits: &Edits, elf: &Elf) -> Vec<Binding> {
    let mut bindings = bindings(elf);
    for binding in &mut bindings {
        let bound_to = &mut binding.library_and_version;
        if let Some((library, _)) = bound_to {
            if edits.remove.contains(library) {
                *bound_to = None;
            } else if let Some(new_name) = edits.rename.get(library) {
                library.clone_from(new_name);
            }
        }
    }
    bindings
}

/// Checks what the loader and the kernel insist on.
fn check_segments_can_be_loaded(elf: &Elf) {
    let loads: Vec<_> = elf.load_segments().collect();
    for load in &loads {
        assert_eq!(load.address % load.align, load.offset % load.align);
    }
    for (load, next) in loads.iter().zip(&loads[1..]) {
        let first_free_page = (load.address + load.memory_size).div_ceil(next.align);
        assert!(first_free_page <= next.address / next.align);
    }
    for segment in elf.segments.iter().filter(|segment| !segment.is_load()) {
        let offset = elf.offset_of(segment.address, segment.file_size, "segment");
        assert_eq!(offset.unwrap(), segment.offset);
    }

    let table = elf.segment(PT_PHDR).unwrap();
    assert_eq!(table.file_range(), elf.program_headers_range());
    if elf.segment(PT_INTERP).is_some() {
        assert_eq!(table.address - table.offset, loads[0].address);
    }
}

/// Checks that each allocated section is loaded at its address, and has its bytes to itself.
fn check_sections_agree_with_segments(elf: &Elf) {
    let mut taken = vec![elf.program_headers_range()];
    for section in elf.sections.iter().filter(|section| section.is_allocated()) {
        let offset = elf.offset_of(section.address, section.size, "section");
        assert_eq!(offset.unwrap(), section.offset);

        let range = section.file_range();
        assert!(taken.iter().all(|other| !overlap(other, &range)));
        taken.push(range);
    }
}
