//! Decides whether to precompile some headers, by what the preprocessor makes of them.
//!
//! A source still includes its headers itself, after the precompiled ones. So the precheck
//! preprocesses a file that includes them twice, and the second inclusion has to add nothing. The
//! first must not leave a pragma in effect, since gcc does not save those.

use std::collections::HashMap;

use memchr::memmem;

use super::pragmas;
use crate::plan::{OptionalStep, Roots};

/// The name of the file that includes the headers twice.
pub const FILE_NAME: &str = "xbuild-twice.h";

/// The word that separates the two inclusions, in that file and in the preprocessor's output.
const SEPARATOR: &str = "xbuild_includes_them_again";

/// The most lines of code that are precompiled without `precompile = true`. All of the standard
/// library or of pybind11 comes to 110,000, and takes seconds. PyTorch has 300,000.
const MOST_LINES_BY_DEFAULT: usize = 150_000;

/// Gives the content of a file that the preprocessor named.
type ReadFile<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// The text of [`FILE_NAME`], for the `#include` lines in `includes`.
pub fn file_text(includes: &str) -> String {
    format!("{includes}{SEPARATOR}\n{includes}")
}

/// Decides, just before the headers would be precompiled, whether they should be.
pub struct Precheck {
    /// The command that preprocesses [`FILE_NAME`] with `-E -dD`.
    pub command: Vec<String>,
    /// Whether the build target has `precompile = true`, which accepts mere drawbacks.
    pub is_requested: bool,
    /// Whether the sources are compiled with flags that turn warnings on.
    pub has_warning_flags: bool,
}

impl OptionalStep for Precheck {
    fn precheck(&self) -> &[String] {
        &self.command
    }

    fn reason_to_skip(&self, preprocessed: &str, roots: &Roots) -> Option<String> {
        let read = |name: &str| fs_err::read(roots.source.join(name)).ok();
        let reason = self.reason_against(preprocessed, &read)?;
        Some(remark(&reason))
    }

    fn remark_on_failure(&self, printed: &str, error: &str) -> String {
        let diagnostic = printed.lines().find(|line| line.contains("error"));
        let cause = diagnostic.or(error.lines().next()).unwrap_or_default();
        remark(&format!("precompiling them failed: {cause}"))
    }
}

fn remark(reason: &str) -> String {
    format!("each source reads these headers itself, since {reason}")
}

impl Precheck {
    /// Why the headers should not be precompiled, going by the command's output.
    fn reason_against(&self, preprocessed: &str, read: ReadFile) -> Option<String> {
        let Some((first, second)) = preprocessed.split_once(SEPARATOR) else {
            return Some("the preprocessor's output is incomplete".to_owned());
        };
        if let Some(reason) = change_of_meaning(first, second) {
            return Some(reason);
        }
        if let Some(name) = file_with_macro_stack(second, read) {
            return Some(format!("{name} may push or pop a macro again"));
        }
        if self.is_requested {
            return None;
        }
        let drawback = self.drawback(first)?;
        Some(format!(
            "{drawback}; set `precompile` to true or false to settle it"
        ))
    }

    /// What precompiling would cost without changing the objects, given the first inclusion.
    fn drawback(&self, first: &str) -> Option<&'static str> {
        if code_lines(first).count() > MOST_LINES_BY_DEFAULT {
            return Some("they are so large that waiting for them may cost more than it saves");
        }
        let changes_warnings = pragmas::leaves_warnings_changed(first)
            || (self.has_warning_flags && silences_own_warnings(first));
        changes_warnings.then_some("gcc would forget which warnings they turn on or off")
    }
}

/// Why a source would mean something else with the headers precompiled. `first` and `second` are
/// the preprocessor's output for the two inclusions.
fn change_of_meaning(first: &str, second: &str) -> Option<String> {
    if let Some(line) = added_line(second) {
        return Some(format!("including them again adds `{line:.60}`"));
    }
    if let Some(name) = changed_macro(first, second) {
        return Some(format!("including them again changes the macro {name}"));
    }
    if code_lines(first).any(|line| line.contains(FILE_NAME)) {
        return Some("one uses __BASE_FILE__".to_owned());
    }
    let pragma = pragmas::lasting_code_pragma(first)?;
    Some(format!("one has `{pragma}` with no pop to end it"))
}

/// The first line of the second inclusion that does more than define or undefine a macro.
fn added_line(second: &str) -> Option<&str> {
    second.lines().map(str::trim).find(|line| {
        let is_line_marker = line.starts_with("# ");
        !line.is_empty() && !is_line_marker && macro_change(line).is_none()
    })
}

/// A macro that the second inclusion leaves other than the first did: the first such by name.
fn changed_macro<'t>(first: &str, second: &'t str) -> Option<&'t str> {
    let after_second: HashMap<_, _> = second.lines().filter_map(macro_change).collect();
    let after_first: HashMap<_, _> = first
        .lines()
        .filter_map(macro_change)
        .filter(|(name, _)| after_second.contains_key(name))
        .collect();
    after_second
        .into_iter()
        .filter(|(name, definition)| after_first.get(name).copied().flatten() != *definition)
        .map(|(name, _)| name)
        .min()
}

/// The macro that `line` defines or undefines, with its definition afterwards.
fn macro_change(line: &str) -> Option<(&str, Option<&str>)> {
    match line.trim().split_once(' ')? {
        ("#define", definition) => Some((definition.split([' ', '(']).next()?, Some(definition))),
        ("#undef", name) => Some((name, None)),
        _ => None,
    }
}

/// A file that the second inclusion entered, and that may use `#pragma push_macro` or `pop_macro`.
/// The preprocessor does not show those pragmas, so the files themselves are searched.
fn file_with_macro_stack<'t>(second: &'t str, read: ReadFile) -> Option<&'t str> {
    let uses_stack = |text: Vec<u8>| {
        memmem::find(&text, b"push_macro").is_some() || memmem::find(&text, b"pop_macro").is_some()
    };
    second
        .lines()
        .filter_map(LineMarker::parse)
        .filter(LineMarker::enters_file)
        .map(|marker| marker.file)
        .find(|file| read(file).is_none_or(uses_stack))
}

/// Whether a header turns a warning off for its own code. A system header's code is silent anyway.
fn silences_own_warnings(preprocessed: &str) -> bool {
    let mut is_in_system_header = false;
    for line in preprocessed.lines() {
        if let Some(marker) = LineMarker::parse(line) {
            is_in_system_header = marker.is_in_system_header();
        } else if !is_in_system_header && line.starts_with("#pragma GCC diagnostic ignored") {
            return true;
        }
    }
    false
}

/// The lines of the preprocessor's output that are neither blank nor directives.
fn code_lines(preprocessed: &str) -> impl Iterator<Item = &str> {
    preprocessed
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A line such as `# 1 "a.h" 1 3`, by which the preprocessor says where the next lines come from.
struct LineMarker<'t> {
    file: &'t str,
    /// The numbers after the file's name, each after a blank.
    flags: &'t str,
}

impl<'t> LineMarker<'t> {
    fn parse(line: &'t str) -> Option<Self> {
        let (_, after_number) = line.strip_prefix("# ")?.split_once('"')?;
        let (file, flags) = after_number.rsplit_once('"')?;
        Some(Self { file, flags })
    }

    fn enters_file(&self) -> bool {
        self.flags.starts_with(" 1")
    }

    fn is_in_system_header(&self) -> bool {
        self.flags.contains('3')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reason(first: &str, second: &str) -> String {
        change_of_meaning(first, second).unwrap_or_default()
    }

    #[test]
    fn large_headers_and_silenced_warnings_need_asking_for() {
        let is_skipped = |first: &str, is_requested, has_warning_flags| {
            let precheck = Precheck {
                command: Vec::new(),
                is_requested,
                has_warning_flags,
            };
            let preprocessed = format!("{first}{SEPARATOR}\n# 2 \"a.h\"\n");
            precheck.reason_against(&preprocessed, &|_| None).is_some()
        };
        let large = "int a;\n".repeat(MOST_LINES_BY_DEFAULT + 1);
        assert!(is_skipped(&large, false, false) && !is_skipped(&large, true, false));
        let silencing = |flags| {
            let pragmas = ["push", "ignored \"-Wall\"", "pop"]
                .map(|it| format!("#pragma GCC diagnostic {it}\n"));
            format!("# 1 \"3.h\" {flags}\n{}", pragmas.concat())
        };
        assert!(is_skipped(&silencing("1"), false, true));
        assert!(
            !is_skipped(&silencing("1"), true, true) && !is_skipped(&silencing("1"), false, false)
        );
        assert!(!is_skipped(&silencing("1 3"), false, true));
        let lasting = "#pragma GCC diagnostic error \"-Wswitch\"\n";
        assert!(is_skipped(lasting, false, false) && !is_skipped(lasting, true, false));
    }

    #[test]
    fn a_second_time_may_only_set_macros_to_what_they_are() {
        let first = "#define assert(x) check(x)\n#define GONE 1\n#undef GONE\nint a;";
        assert_eq!(
            reason(
                first,
                "\n#undef assert\n#define assert(x) check(x)\n#undef GONE\n#undef NEVER"
            ),
            ""
        );
        assert!(reason(first, "#define assert(x) 0").contains("the macro assert"));
        assert!(reason(first, "#define GONE 1").contains("the macro GONE"));
        assert!(reason(first, "int a;").contains("`int a;`"));
    }

    #[test]
    fn pragmas_must_restore_what_they_set() {
        let closed = "#pragma pack (push, 1)\n#pragma pack(2)\n#pragma pack(pop)\n\
            #pragma GCC unroll 2\n\
            #pragma GCC push_options\n#pragma GCC target(\"avx\")\n#pragma GCC pop_options";
        assert_eq!(reason(closed, ""), "");
        for open in [
            "pack(1)",
            "pack(push)",
            "GCC visibility push(hidden)",
            "GCC optimize(\"O0\")",
            "weak name",
        ] {
            assert!(
                reason(&format!("{closed}\n#pragma {open}"), "").contains(open),
                "{open}"
            );
        }
    }
}
