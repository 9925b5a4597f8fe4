//! Files that are damaged, oddly laid out, or past the limits.

use std::io::{self, Read};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::sample::{SampleElf, any_sample, write_at};
use super::{EditChoices, LibraryEdit, patched_bytes, proptest_config};
use crate::binary::elf::structs::{FileHeader, IDENT_SIZE, SectionHeader, Verneed};
use crate::binary::elf::{Elf, SearchPath};

proptest! {
    #![proptest_config(proptest_config())]

    #[test]
    fn damage_never_panics(
        sample in any_sample(),
        overwrites in vec((any::<Index>(), any::<u8>(), 1..9usize), 1..6),
    ) {
        let mut bytes = sample.bytes();
        let truncated_length = overwrites[0].0.index(bytes.len());
        read_and_patch(&bytes[..truncated_length]);
        for (position, value, length) in overwrites {
            let start = position.index(bytes.len());
            let end = bytes.len().min(start + length);
            bytes[start..end].fill(value);
            read_and_patch(&bytes);
        }
    }
}

/// Calls everything that reads a file. Any call may fail, but a patch that is made must be
/// readable.
fn read_and_patch(bytes: &[u8]) {
    let Ok(elf) = Elf::parse(&bytes) else { return };
    let _ = elf.imports();
    let _ = elf.exports(|_| true);
    let _ = elf.isa_level();
    let _ = elf.gpu_code();
    let _ = elf.is_loadable();
    let Ok(linking) = elf.linking() else { return };

    let choices = EditChoices {
        soname: Some("libnew.so".into()),
        libraries: vec![LibraryEdit::Remove, LibraryEdit::Rename, LibraryEdit::Keep],
        search_path: Some(SearchPath::Rpath(vec!["/".into()])),
    };
    for outcome in [elf.patch(&choices.edits_for(&linking)), elf.strip()] {
        if let Ok(Some(patch)) = outcome {
            io::copy(&mut patch.over(bytes).take(1 << 20), &mut io::sink()).unwrap();
        }
    }
}

/// The plain sample, after `edit` has changed its headers.
fn with_edited_headers(edit: impl FnOnce(&mut FileHeader, &mut [SectionHeader])) -> Vec<u8> {
    let original = SampleElf::plain().bytes();
    let elf = Elf::parse(&original).unwrap();
    let mut header = elf.header;
    let mut sections = elf.sections.clone();
    edit(&mut header, &mut sections);

    let mut bytes = original.clone();
    write_at(&mut bytes, IDENT_SIZE, &elf.encoding().encode(&[header]));
    let offset = elf.header.section_headers_offset;
    write_at(&mut bytes, offset, &elf.encoding().encode(&sections));
    bytes
}

#[test]
fn counts_past_the_limits_are_refused_before_any_is_read() {
    fn error_after(edit: impl FnOnce(&mut FileHeader, &mut [SectionHeader])) -> String {
        let bytes = with_edited_headers(edit);
        let imports = Elf::parse(&bytes).and_then(|elf| elf.imports());
        imports.unwrap_err().to_string()
    }

    let many_segments = error_after(|header, _| header.program_header_count = 0xffff);
    assert!(many_segments.contains("limit"));

    let many_sections = error_after(|header, sections| {
        header.section_header_count = 0;
        sections[0].size = 1 << 40;
    });
    assert!(many_sections.contains("limit"));

    let many_symbols = error_after(|_, sections| sections[2].size = u64::MAX);
    assert!(many_symbols.contains("limit"));

    let past_the_end = error_after(|header, _| header.section_headers_offset = u64::MAX);
    assert!(past_the_end.contains("truncated"));
}

#[test]
fn tables_past_the_limits_are_refused() {
    for (name_length, versions_each, library_count, expected) in [
        (1, 0, 16385, "limit of 16384 entries"),
        (1, 3, 11000, "32768"),
        (1 << 20, 0, 1, "longer than the limit"),
        (1 << 16, 0, 40, "add up to more than the limit"),
    ] {
        let sample = SampleElf {
            needed: vec![("a".repeat(name_length), versions_each); library_count],
            ..SampleElf::plain()
        };
        let bytes = sample.bytes();
        let linking = Elf::parse(&bytes).and_then(|elf| elf.linking());
        let message = linking.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn stripping_keeps_a_header_that_understates_its_size_and_is_not_loaded() {
    let bytes = with_edited_headers(|header, _| {
        header.size = 0;
        header.program_header_count = 0;
    });
    let patch = Elf::parse(&bytes).unwrap().strip().unwrap().unwrap();
    let stripped = patched_bytes(patch, &bytes);
    assert!(Elf::parse(&stripped).unwrap().strip().unwrap().is_none());
}

#[test]
fn stripping_refuses_to_lose_a_table_that_lies_outside_the_segments() {
    let sample = SampleElf::plain();
    let mut bytes = sample.bytes();
    let rows = Elf::parse(&bytes).unwrap().verneed_rows().unwrap();
    let row = &rows[0];
    let points_past_the_end = Verneed {
        first_version: bytes.len() as u64 - row.offset,
        ..row.verneed
    };
    let verneed = sample.encoding.encode(&[points_past_the_end]);
    write_at(&mut bytes, row.offset, &verneed);
    bytes.extend(sample.encoding.encode(&row.versions));

    let elf = Elf::parse(&bytes).unwrap();
    assert_eq!(elf.linking().unwrap().version_needs.len(), 1);
    let message = elf.strip().unwrap_err().to_string();
    assert!(message.contains("cannot be patched"), "{message}");
}
