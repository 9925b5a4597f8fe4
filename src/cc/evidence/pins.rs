//! Decides which anchors have to stay where they are, because the object may depend on their paths.

use std::path::Path;

use super::Anchor;
use super::mentions::contains;
use crate::binary::elf::Elf;
use crate::cc::command::CommandLine;

/// How LLVM's bitcode starts, bare and in Apple's wrapper. It holds the source's path, unmapped.
const BITCODE_MAGIC: [&[u8]; 2] = [b"BC\xc0\xde", b"\xde\xc0\x17\x0b"];

/// The anchors of one compile, and its working directory. All start out free to move.
pub struct Pins<'a> {
    pub anchors: Vec<Anchor>,
    /// The working directory, as the system and as `PWD` spell it.
    cwd_spellings: [&'a str; 2],
    pub is_cwd_pinned: bool,
}

impl<'a> Pins<'a> {
    /// A relative prefix is pinned at once: it is the same text in every checkout.
    pub fn new(prefixes: &[&str], cwd_spellings: [&'a str; 2]) -> Self {
        let anchor = |prefix: &&str| Anchor {
            prefix: (*prefix).to_owned(),
            is_pinned: !prefix.starts_with('/'),
        };
        Self {
            anchors: prefixes.iter().map(anchor).collect(),
            cwd_spellings,
            is_cwd_pinned: false,
        }
    }

    pub fn pin(&mut self, anchors: impl IntoIterator<Item = usize>) {
        for anchor in anchors {
            self.anchors[anchor].is_pinned = true;
        }
    }

    pub fn pin_everything(&mut self) {
        self.pin(0..self.anchors.len());
        self.is_cwd_pinned = true;
    }

    /// Pins the anchors whose path is in `text`.
    pub fn pin_named_in(&mut self, text: &[u8]) {
        for anchor in self.anchors.iter_mut().filter(|it| !it.is_pinned) {
            anchor.is_pinned = contains(text, anchor.prefix.trim_end_matches('/'));
        }
    }

    /// Pins what the object of gcc or clang names.
    pub fn pin_named_in_object(&mut self, object: &[u8]) {
        self.pin_named_in(object);
        self.is_cwd_pinned |= self.cwd_spellings.iter().any(|cwd| contains(object, cwd));
        if BITCODE_MAGIC.iter().any(|magic| object.starts_with(magic)) {
            self.pin([0]);
        }
    }

    /// Pins what the object of nvcc names, in its host code or in its compressed GPU code.
    pub fn pin_named_in_cuda_object(&mut self, object: &[u8], line: &CommandLine) {
        let mut holds_module_id = false;
        let mut search = |bytes: &[u8]| {
            self.pin_named_in_object(bytes);
            holds_module_id |= may_hold_module_id(bytes, &line.source);
        };
        search(object);
        let unpacked =
            Elf::parse(&object).and_then(|elf| elf.visit_compressed_gpu_code(&mut search));
        if unpacked.is_err() {
            self.pin_everything();
        }

        let renames_source = |front_end: &str| {
            let mut flags = line.key.iter();
            flags.any(|it| it.starts_with(front_end) && it.contains("--orig_src_path_name="))
        };
        if holds_module_id && !["-Xcudafe", "-Xcicc"].into_iter().all(renames_source) {
            self.pin([0]);
            self.is_cwd_pinned |= !line.source.starts_with('/');
        }
    }
}

/// Whether `bytes` may have nvcc's module id, which is in the names of internal symbols. It is a
/// hash of the source's absolute path, and then the file's name with its length: `6b15fd25_4_k_cu`.
fn may_hold_module_id(bytes: &[u8], source: &str) -> bool {
    let name = Path::new(source)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let symbol = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    !name.is_ascii() || contains(bytes, &format!("_{}_{symbol}", name.len()))
}
