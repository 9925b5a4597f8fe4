//! Tests on small ELF files that `sample` makes in every encoding and layout.

mod malformed;
mod patching;
mod reading;
pub(super) mod sample;

use std::io::Read;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Edits, Elf, Linking, Patch, SearchPath};

fn proptest_config() -> ProptestConfig {
    ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn patched_bytes(patch: Patch, original: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    patch.over(original).read_to_end(&mut bytes).unwrap();
    bytes
}

/// What to do with a needed library.
#[derive(Debug, Clone, Copy)]
enum LibraryEdit {
    Keep,
    Rename,
    Remove,
}

/// Edits that fit any file, since they know its needed libraries only by their order.
#[derive(Debug, Clone)]
struct EditChoices {
    soname: Option<String>,
    libraries: Vec<LibraryEdit>,
    search_path: Option<SearchPath>,
}

impl EditChoices {
    fn edits_for(self, linking: &Linking) -> Edits {
        let mut edits = Edits {
            soname: self.soname,
            search_path: self.search_path,
            ..Edits::default()
        };
        for (name, edit) in linking.needed.iter().zip(self.libraries) {
            match edit {
                LibraryEdit::Keep => {}
                LibraryEdit::Rename => {
                    edits.rename.insert(name.clone(), format!("new-{name}"));
                }
                LibraryEdit::Remove => {
                    edits.remove.insert(name.clone());
                }
            }
        }
        edits
    }
}

/// An imported symbol, and what it is bound to.
#[derive(Debug, PartialEq)]
struct Binding {
    symbol: String,
    library_and_version: Option<(String, String)>,
}

fn bindings(elf: &Elf) -> Vec<Binding> {
    let needs = elf.linking().unwrap().version_needs;
    let library_and_version = |index| {
        let need = needs.iter().find(|need| need.index == index).unwrap();
        (need.library.clone(), need.version.clone())
    };
    let imports = elf.imports().unwrap().into_iter();
    imports
        .map(|import| Binding {
            symbol: import.name,
            library_and_version: import.version_index.map(library_and_version),
        })
        .collect()
}
