//! Which of a binary's definitions win over others of the same name.
//!
//! Weak symbols never do. They are hooks that are meant to be overridden, or C++'s inline
//! functions, templates and type information, of which a program must see one.

use std::collections::HashMap;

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

/// How many of the wheel's binaries define each symbol.
pub struct Definitions<'p>(HashMap<&'p str, usize>);

impl<'p> Definitions<'p> {
    pub fn of(parts: &'p [Part]) -> Self {
        let mut counts = HashMap::new();
        for name in parts.iter().flat_map(|part| &part.exports) {
            *counts.entry(name.as_str()).or_default() += 1;
        }
        Self(counts)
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
            let is_only_definition = self.0.get(name) == Some(&1);
            if is_module {
                // Modules that load with RTLD_GLOBAL may count on sharing one C++ object.
                is_only_definition || !is_cxx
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
