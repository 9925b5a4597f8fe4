//! Which of a binary's definitions win over others of the same name.
//!
//! Weak symbols never do. They are hooks that are meant to be overridden, or C++'s inline
//! functions, templates and type information, of which a program must see one.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::Part;
use crate::binary::elf::{Patch, SymbolKind};

/// Memory that one file allocates is freed by another, so all must agree on these functions.
const ALLOCATORS: [&str; 15] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "free",
    "cfree",
    "free_sized",
    "free_aligned_sized",
    "aligned_alloc",
    "memalign",
    "posix_memalign",
    "valloc",
    "pvalloc",
    "malloc_usable_size",
    "malloc_size",
];

/// The starts of names whose first definition must serve the whole process: `operator new` and
/// `operator delete`, the unwinder and what else is the toolchain's, and Python's own, of which a
/// module that links `libpython.a` has an uninitialised copy.
const PROCESS_WIDE: [&str; 8] = [
    "_Znw", "_Zna", "_Zdl", "_Zda", "_Unwind_", "__", "Py", "_Py",
];

/// A binary that exports this holds a copy of the C++ runtime.
const OF_CXX_RUNTIME: &str = "__cxa_throw";

/// What the wheel's binaries define.
pub struct Definitions<'p> {
    /// How many of them define each symbol.
    counts: HashMap<&'p str, usize>,
    of_libraries: HashSet<&'p str>,
}

impl<'p> Definitions<'p> {
    pub fn of(parts: &'p [Part]) -> Self {
        let mut counts = HashMap::new();
        for name in parts.iter().flat_map(|part| &part.exports) {
            *counts.entry(name.as_str()).or_default() += 1;
        }
        let libraries = parts.iter().filter(|part| part.is_library());
        let exports = libraries.flat_map(|part| &part.exports);
        Self {
            counts,
            of_libraries: exports.map(String::as_str).collect(),
        }
    }

    /// The patch that binds the uses in `part` to its own definitions.
    pub fn protect(&self, part: &Part) -> Result<Option<Patch>> {
        let is_module = part.is_module();
        // Such a copy shares data with the process's runtime, so it must share the code too.
        let has_cxx_runtime = part.exports.iter().any(|name| name == OF_CXX_RUNTIME);

        let wins = |name: &str, kind| {
            let is_cxx = name.starts_with("_Z");
            if is_process_wide(name) || (is_cxx && has_cxx_runtime) {
                return false;
            }
            let is_only_definition = self.counts.get(name) == Some(&1);
            if is_module {
                // Modules that load with RTLD_GLOBAL may count on sharing one C++ object. A library
                // that the package loads so beforehand must share its state with the module.
                is_only_definition || !(is_cxx || self.of_libraries.contains(name))
            } else {
                // A library's users may override its functions, and a program that is linked with
                // it later moves its variables into itself.
                is_only_definition && kind == SymbolKind::Function
            }
        };
        part.binary.with_elf(|elf| elf.protect_symbols(wins))
    }
}

fn is_process_wide(name: &str) -> bool {
    ALLOCATORS.contains(&name) || PROCESS_WIDE.iter().any(|start| name.starts_with(start))
}
