//! What libFuzzer feeds to xbuild's own parsers, and what must hold of their answers. `run.py`
//! builds and runs this.

#![no_main]
// Only a part of each module is called from here.
#![allow(dead_code, unused_imports)]

#[path = "../../src/binary/mod.rs"]
mod binary;
#[path = "../../src/spec/cuda_archs.rs"]
mod cuda_archs;
#[path = "../../src/exec/deps/depfile.rs"]
mod depfile;
#[path = "../../src/plan/link/trace.rs"]
mod linker_trace;

use std::io::Read;
use std::sync::LazyLock;

use binary::elf::{Edits, Elf, Linking, Patch, SearchPath};
use cuda_archs::{ArchList, Spelling, Support};

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
        Ok("read") => read_binary,
        Ok("patch") => patch_elf,
        Ok("fatbin") => read_fatbin,
        Ok("depfile") => parse_depfile,
        Ok("archs") => parse_architectures,
        other => panic!("FUZZ_TARGET names no target: {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

/// Reads every fact of a binary. Any call may fail, but none may panic.
fn read_binary(bytes: &[u8]) {
    let _ = binary::exported_symbols(&bytes, |_| true);
    let _ = binary::macho::oldest_macos(&bytes);
    let Ok(elf) = Elf::parse(&bytes) else { return };
    let _ = elf.linking();
    let _ = elf.imports();
    let _ = elf.gpu_code();
    let _ = elf.isa_level();
    let _ = elf.target.architecture();
}

/// Patches and strips an ELF file. Its last byte chooses the edits, so that any file is a seed.
fn patch_elf(bytes: &[u8]) {
    let Ok(elf) = Elf::parse(&bytes) else { return };
    let Ok(linking) = elf.linking() else { return };
    let edits = choose_edits(&linking, bytes[bytes.len() - 1]);
    if let Ok(Some(patch)) = elf.patch(&edits) {
        check_patch(patch, bytes, &elf, &edits.applied_to(&linking));
    }
    if let Ok(Some(patch)) = elf.strip() {
        check_patch(patch, bytes, &elf, &linking);
    }
}

/// Checks that `patch` turns `bytes`, which parse as `elf`, into a file that links as `expected`.
fn check_patch(patch: Patch, bytes: &[u8], elf: &Elf, expected: &Linking) {
    let size = patch.size();
    if size >= 1 << 20 {
        return;
    }
    let mut patched = Vec::new();
    patch.over(bytes).read_to_end(&mut patched).unwrap();
    assert_eq!(patched.len() as u64, size);

    let after = Elf::parse(&patched).unwrap();
    assert_eq!(after.linking().unwrap(), *expected);
    assert_eq!(after.target, elf.target);
}

/// Turns the bits of `choices` into edits. The lowest two decide for the needed libraries at even
/// places in the list, and the next two for those at odd places.
fn choose_edits(linking: &Linking, choices: u8) -> Edits {
    const KEEP_SONAME: u8 = 1 << 4;
    const KEEP_SEARCH_PATH: u8 = 1 << 5;
    const USE_RUNPATH: u8 = 1 << 6;
    const EMPTY_SEARCH_PATH: u8 = 1 << 7;
    let is_chosen = |bit: u8| choices & bit != 0;

    let mut edits = Edits::default();
    for (index, name) in linking.needed.iter().enumerate() {
        let choice = (choices >> (index % 2 * 2)) & 3;
        if choice == 0 {
            edits.rename.insert(name.clone(), format!("new-{name}"));
        } else if choice == 1 {
            edits.remove.insert(name.clone());
        }
    }
    if !is_chosen(KEEP_SONAME) {
        edits.soname = Some("libnew.so".to_owned());
    }
    if !is_chosen(KEEP_SEARCH_PATH) {
        let mut directories = Vec::new();
        if !is_chosen(EMPTY_SEARCH_PATH) {
            directories.push("$ORIGIN/../demo.libs".to_owned());
        }
        edits.search_path = Some(if is_chosen(USE_RUNPATH) {
            SearchPath::Runpath(directories)
        } else {
            SearchPath::Rpath(directories)
        });
    }
    edits
}

/// Reads the bytes as the `.nv_fatbin` section of a library.
fn read_fatbin(bytes: &[u8]) {
    let library = library_with_fatbin(bytes);
    if let Ok(found) = Elf::parse(&library).unwrap().gpu_code() {
        assert!(found.iter().map(|code| code.size).sum::<u64>() <= bytes.len() as u64);
    }
}

/// A 64-bit library with three sections: the null one, the section names, and `fatbin`.
fn library_with_fatbin(fatbin: &[u8]) -> Vec<u8> {
    const NAMES: &[u8] = b"\0.nv_fatbin\0";
    // The ELF header and each section header have the same size.
    const HEADER_SIZE: usize = 64;
    let mut headers = vec![0; 4 * HEADER_SIZE];
    let names_offset = headers.len();
    let mut put = |offset: usize, bytes: &[u8]| {
        headers[offset..][..bytes.len()].copy_from_slice(bytes);
    };

    put(0, b"\x7fELF\x02\x01\x01");
    put(16, &[3]); // e_type: ET_DYN
    put(40, &[HEADER_SIZE as u8]); // e_shoff
    put(58, &[HEADER_SIZE as u8]); // e_shentsize
    put(60, &[3]); // e_shnum
    put(62, &[1]); // e_shstrndx
    for (index, name, offset, size) in [
        (1, 0, names_offset, NAMES.len()),
        (2, 1, names_offset + NAMES.len(), fatbin.len()),
    ] {
        let header = HEADER_SIZE * (1 + index);
        put(header, &[name]); // sh_name
        put(header + 4, &[1]); // sh_type: SHT_PROGBITS
        put(header + 24, &(offset as u64).to_le_bytes()); // sh_offset
        put(header + 32, &(size as u64).to_le_bytes()); // sh_size
    }
    [&headers, NAMES, fatbin].concat()
}

/// Reads the bytes as a compiler's depfile, and as a linker's trace.
fn parse_depfile(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for name in depfile::prerequisites(&text) {
        assert!(!name.is_empty());
    }
    for line in text.lines() {
        for path in linker_trace::traced_paths(line) {
            assert!(line.contains(path));
        }
    }

    // Each line is also taken for a file name, and written as gcc would write it. Make cannot
    // express some names.
    let is_expressible =
        |name: &&str| !(name.is_empty() || name.ends_with('\\') || name.contains("\\:"));
    let names: Vec<_> = text.split(['\n', '\r']).filter(is_expressible).collect();
    let escaped: Vec<_> = names.iter().map(|name| escape(name)).collect();
    assert_eq!(
        depfile::prerequisites(&format!("a.o: {}\n", escaped.join(" \\\n "))),
        names
    );
}

/// A file name as gcc writes it in a depfile.
fn escape(name: &str) -> String {
    let mut escaped = String::new();
    let mut backslashes = 0;
    for next in name.chars() {
        match next {
            ' ' | '\t' => escaped += &"\\".repeat(backslashes + 1),
            '#' => escaped.push('\\'),
            '$' => escaped.push('$'),
            _ => {}
        }
        backslashes = if next == '\\' { backslashes + 1 } else { 0 };
        escaped.push(next);
    }
    escaped
}

/// Any list that parses is supported, and reads back the same from either spelling.
fn parse_architectures(bytes: &[u8]) {
    let support = Support {
        cuda: (12, 9),
        numbers: &[50, 52, 60, 70, 75, 80, 86, 89, 90, 100, 101, 103, 120, 121],
    };
    let parse = |text: &str, spelling| ArchList::parse(text, spelling, support, || vec![86, 130]);
    for spelling in [Spelling::Torch, Spelling::CMake] {
        let Ok(list) = parse(&String::from_utf8_lossy(bytes), spelling) else {
            continue;
        };
        assert!(
            list.iter()
                .all(|(arch, code)| support.has(arch) && (code.machine || code.ptx))
        );
        assert_eq!(parse(&list.cmake(), Spelling::CMake).as_ref(), Ok(&list));
        assert_eq!(
            parse(&list.to_string(), Spelling::Torch)
                .unwrap()
                .to_string(),
            list.to_string()
        );
    }
}
