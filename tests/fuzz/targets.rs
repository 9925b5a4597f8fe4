//! What libFuzzer feeds to xbuild's own parsers, and what must hold of their answers. `run.py` builds and runs this.

#![no_main]
// Only a part of each module is called from here.
#![allow(dead_code, unused_imports)]

#[path = "../../src/spec/cuda_archs.rs"]
mod cuda_archs;
#[path = "../../src/exec/depfile.rs"]
mod depfile;
#[path = "../../src/binary/mod.rs"]
mod binary;

use std::io::Read;
use std::sync::LazyLock;

use cuda_archs::{ArchList, Spelling, Support};
use binary::elf::{Edits, Elf, Linking, SearchPath};

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
        Ok("read") => read,
        Ok("patch") => patch,
        Ok("fatbin") => fatbin,
        Ok("depfile") => dependencies,
        Ok("archs") => architectures,
        other => panic!("FUZZ_TARGET names no target: {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

fn read(bytes: &[u8]) {
    let _ = (
        binary::exported_symbols(&bytes, |_| true),
        binary::macho::oldest_macos(&bytes),
    );
    let Ok(elf) = Elf::parse(&bytes) else { return };
    let _ = (
        elf.linking(),
        elf.imports(),
        elf.gpu_code(),
        elf.isa_level(),
        elf.target.architecture(),
    );
}

/// The last byte chooses the edits, so that any ELF file is a seed.
fn patch(bytes: &[u8]) {
    let Some((elf, before)) = Elf::parse(&bytes)
        .and_then(|elf| elf.linking().map(|linking| (elf, linking)))
        .ok()
    else {
        return;
    };
    let edits = edits_for(&before, bytes[bytes.len() - 1]);
    for (patch, expected) in [
        (elf.patch(&edits), edits.applied_to(&before)),
        (elf.strip(), before),
    ] {
        let Some(patch) = patch.ok().flatten().filter(|patch| patch.size() < 1 << 20) else {
            continue;
        };
        let (size, mut result) = (patch.size(), Vec::new());
        patch.over(bytes).read_to_end(&mut result).unwrap();
        assert_eq!(result.len() as u64, size);
        let after = Elf::parse(&result).unwrap();
        assert_eq!(
            (after.linking().unwrap(), after.target),
            (expected, elf.target)
        );
    }
}

fn edits_for(linking: &Linking, choices: u8) -> Edits {
    let needed = |fate: u8| {
        (0..)
            .zip(&linking.needed)
            .filter(move |(place, _)| (choices >> (place % 2 * 2)) & 3 == fate)
    };
    let entries = vec!["$ORIGIN/../demo.libs".to_owned(); usize::from(choices >> 7 == 0)];
    Edits {
        rename: needed(0)
            .map(|(_, name)| (name.clone(), format!("new-{name}")))
            .collect(),
        remove: needed(1).map(|(_, name)| name.clone()).collect(),
        soname: (choices & 16 == 0).then(|| "libnew.so".to_owned()),
        search_path: (choices & 32 == 0).then(|| {
            if choices & 64 == 0 {
                SearchPath::Rpath(entries)
            } else {
                SearchPath::Runpath(entries)
            }
        }),
    }
}

/// Reads the bytes as the `.nv_fatbin` section of an otherwise empty library.
fn fatbin(bytes: &[u8]) {
    const NAMES: &[u8] = b"\0.nv_fatbin\0";
    let mut file = vec![0; 4 * 64];
    let mut put = |at: usize, value: &[u8]| file[at..][..value.len()].copy_from_slice(value);
    put(0, b"\x7fELF\x02\x01\x01");
    // ET_DYN, with three section headers from byte 64 on, of which the second is that of the names.
    [(16, 3), (40, 64), (58, 64), (60, 3), (62, 1)]
        .into_iter()
        .for_each(|(at, value)| put(at, &[value]));
    for (at, name, offset, size) in [
        (128, 0, 256, NAMES.len()),
        (192, 1, 256 + NAMES.len(), bytes.len()),
    ] {
        put(at, &[name, 0, 0, 0, 1]);
        put(
            at + 24,
            &[offset, size]
                .map(|value| (value as u64).to_le_bytes())
                .concat(),
        );
    }
    let file = [&file, NAMES, bytes].concat();
    if let Ok(found) = Elf::parse(&file).unwrap().gpu_code() {
        assert!(found.iter().map(|code| code.size).sum::<u64>() <= bytes.len() as u64);
    }
}

fn dependencies(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(
        depfile::prerequisites(&text)
            .iter()
            .all(|name| !name.is_empty())
    );
    assert!(
        text.lines()
            .all(|line| depfile::traced_paths(line).all(|path| line.contains(path)))
    );
    // Each line is also taken for a file's name, and written as gcc would. Make's syntax cannot express some.
    let is_expressible =
        |name: &&str| !(name.is_empty() || name.ends_with('\\') || name.contains("\\:"));
    let names: Vec<_> = text.split(['\n', '\r']).filter(is_expressible).collect();
    let escaped: Vec<_> = names.iter().map(|name| escape(name)).collect();
    assert_eq!(
        depfile::prerequisites(&format!("a.o: {}\n", escaped.join(" \\\n "))),
        names
    );
}

fn escape(name: &str) -> String {
    let (mut escaped, mut backslashes) = (String::new(), 0);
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

fn architectures(bytes: &[u8]) {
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
