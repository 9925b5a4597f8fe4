//! Finds pragmas that are still in effect at the end of some preprocessed headers. gcc does not
//! save their effect in a precompiled header.
//!
//! Pragmas are compared by their starts, without `#pragma` and without any blanks.

use crate::plan::starts_with_any;

/// A setting of the compiler that pragmas can save, change and restore.
struct PragmaStack {
    push: &'static str,
    pop: &'static str,
    changes: &'static [&'static str],
}

const WARNINGS: PragmaStack = PragmaStack {
    push: "GCCdiagnosticpush",
    pop: "GCCdiagnosticpop",
    changes: &["GCCdiagnostic"],
};

/// The settings that change the generated code.
const CODE_SETTINGS: [PragmaStack; 3] = [
    PragmaStack {
        push: "pack(push",
        pop: "pack(pop",
        changes: &["pack"],
    },
    PragmaStack {
        push: "GCCvisibilitypush",
        pop: "GCCvisibilitypop",
        changes: &[],
    },
    PragmaStack {
        push: "GCCpush_options",
        pop: "GCCpop_options",
        changes: &["GCCtarget", "GCCoptimize", "GCCreset_options"],
    },
];

/// The pragmas that change the generated code, and that no pop undoes.
const PERMANENT: [&str; 8] = [
    "STDC",
    "ms_struct",
    "weak",
    "redefine_extname",
    "ompbegin",
    "ompdeclaretarget",
    "omprequires",
    "ompassumes",
];

/// The line of a pragma that would change the code generated for whatever follows `preprocessed`.
pub fn lasting_code_pragma(preprocessed: &str) -> Option<&str> {
    for (line, pragma) in pragmas(preprocessed) {
        if starts_with_any(&pragma, &PERMANENT) {
            return Some(line);
        }
    }
    CODE_SETTINGS
        .iter()
        .find_map(|setting| setting.unrestored(preprocessed))
}

/// Whether a pragma would change the warnings for whatever follows `preprocessed`.
pub fn leaves_warnings_changed(preprocessed: &str) -> bool {
    WARNINGS.unrestored(preprocessed).is_some()
}

impl PragmaStack {
    /// The line of a change that no push precedes, or else of a push that no pop follows.
    fn unrestored<'t>(&self, preprocessed: &'t str) -> Option<&'t str> {
        let mut pushes = Vec::new();
        for (line, pragma) in pragmas(preprocessed) {
            if pragma.starts_with(self.push) {
                pushes.push(line);
            } else if pragma.starts_with(self.pop) {
                pushes.pop();
            } else if pushes.is_empty() && starts_with_any(&pragma, self.changes) {
                return Some(line);
            }
        }
        pushes.pop()
    }
}

/// Each pragma in `preprocessed`: its line, and the form in which it is compared.
fn pragmas(preprocessed: &str) -> impl Iterator<Item = (&str, String)> {
    preprocessed.lines().map(str::trim).filter_map(|line| {
        let pragma = line.strip_prefix("#pragma")?.split_whitespace().collect();
        Some((line, pragma))
    })
}
