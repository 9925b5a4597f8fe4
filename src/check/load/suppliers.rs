//! Finds what may put a missing symbol into the process before the module that wants it is imported.
//!
//! That decides between an error and a warning. So unlike `diagnosis`, it looks into every symbol.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::Evidence;
use super::cause::Cause;
use super::locate::FileId;
use super::process::{Process, RootKind};
use super::symbols::{Lack, Unresolved};
use crate::loader::{Binary, file_name};

/// How the symbols of the sanitizers' runtimes begin. Clang leaves those to the process.
const SANITIZER_PREFIXES: [&str; 9] = [
    "__asan_",
    "__hwasan_",
    "__lsan_",
    "__msan_",
    "__tsan_",
    "__ubsan_",
    "__sanitizer_",
    "__sancov_",
    "__interceptor_",
];
/// How the libraries begin that `import torch` loads without sharing their symbols.
const PRIVATE_TO_TORCH: [&str; 2] = ["libtorch", "libc10"];

#[derive(Default)]
pub struct Suppliers {
    /// The modules that call `dlopen`, perhaps with `RTLD_GLOBAL`.
    openers: Vec<FileId>,
    /// For each missing symbol, the path of a member that has it.
    in_wheel: HashMap<String, String>,
    /// For each missing symbol, the real path of a required distribution's library that has it.
    in_distributions: HashMap<String, String>,
}

impl Suppliers {
    pub fn new<'a>(
        evidence: &Evidence,
        imports: impl Iterator<Item = &'a Unresolved<'a>>,
    ) -> Result<Self> {
        let missing = imports.filter(|it| is_missing_under_module(it));
        let missing: HashSet<_> = missing.map(|it| it.symbol).collect();
        let mut suppliers = Self::default();
        if missing.is_empty() {
            return Ok(suppliers);
        }
        let offers_of = |binary: &Binary| -> Result<Vec<_>> {
            let symbols = binary.with_elf(|elf| elf.exports(|it| missing.contains(it)))?;
            Ok(symbols
                .into_iter()
                .map(|it| (it, binary.path.clone()))
                .collect())
        };

        let process = evidence.process;
        suppliers.openers = modules_that_call_dlopen(process)?;
        if !suppliers.openers.is_empty() {
            for id in process.files().members() {
                suppliers.in_wheel.extend(offers_of(process.binary(id))?);
            }
        }

        // A file that cannot be read supplies nothing.
        let libraries = process.locator.distributions.required_libraries();
        let libraries = libraries.iter().flat_map(|it| it.canonicalize());
        for library in libraries.filter_map(|it| Binary::of_file(&it).ok()?) {
            let name = file_name(&library.path);
            if !PRIVATE_TO_TORCH.iter().any(|it| name.starts_with(it)) {
                suppliers
                    .in_distributions
                    .extend(offers_of(&library).unwrap_or_default());
            }
        }
        Ok(suppliers)
    }

    /// What may supply `import`, as the cause of its finding.
    pub fn of(&self, process: &Process, import: &Unresolved) -> Option<Cause> {
        let Unresolved { symbol, load, .. } = *import;
        if !is_missing_under_module(import) {
            return None;
        }
        if SANITIZER_PREFIXES.iter().any(|it| symbol.starts_with(it)) {
            return Some(Cause::InSanitizerRuntime);
        }

        // A library that is loaded already has the symbol under another version.
        let is_apart = |path: &&String| {
            load.scope
                .iter()
                .all(|id| process.binary(*id).path != **path)
        };
        if let Some(library) = self.in_distributions.get(symbol).filter(is_apart) {
            return Some(Cause::InRequiredDistribution {
                library: library.clone(),
            });
        }
        let library = self.in_wheel.get(symbol).filter(is_apart)?;
        let opener = self.openers.iter().find(|id| **id != load.root)?;
        Some(Cause::MayBeOpened {
            library: library.clone(),
            opener: process.binary(*opener).path.clone(),
        })
    }
}

fn is_missing_under_module(import: &Unresolved) -> bool {
    import.lack == Lack::Undefined && import.load.kind == RootKind::Module
}

fn modules_that_call_dlopen(process: &Process) -> Result<Vec<FileId>> {
    let mut modules = Vec::new();
    for load in process
        .loads
        .iter()
        .filter(|it| it.kind == RootKind::Module)
    {
        let imports = process.binary(load.root).with_elf(|elf| elf.imports())?;
        if imports.iter().any(|it| it.name == "dlopen") {
            modules.push(load.root);
        }
    }
    Ok(modules)
}
