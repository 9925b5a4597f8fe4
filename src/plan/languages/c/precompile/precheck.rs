//! Whether to precompile some headers, going by what the preprocessor makes of them.
//!
//! A source still includes them itself, so that has to add nothing. And gcc does not save what some pragmas have set.

use std::collections::HashMap;

use crate::plan::{OptionalStep, Roots};

/// Gives the content of a file that the preprocessor named.
type ReadFile<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

const SECOND_TIME: &str = "xbuild_includes_them_again";

/// Pragmas without their blanks: the one that saves a setting, the one that restores it, and those that change it.
type Setting = (&'static str, &'static str, &'static [&'static str]);
const OF_WARNINGS: Setting = ("GCCdiagnosticpush", "GCCdiagnosticpop", &["GCCdiagnostic"]);
const OF_CODE: [Setting; 3] = [
    ("pack(push", "pack(pop", &["pack"]),
    ("GCCvisibilitypush", "GCCvisibilitypop", &[]),
    (
        "GCCpush_options",
        "GCCpop_options",
        &["GCCtarget", "GCCoptimize", "GCCreset_options"],
    ),
];
/// Those that nothing restores.
const LASTING: [&str; 8] = [
    "STDC",
    "ms_struct",
    "weak",
    "redefine_extname",
    "ompbegin",
    "ompdeclaretarget",
    "omprequires",
    "ompassumes",
];

/// All of the standard library or of pybind11 comes to 110,000, and takes seconds. PyTorch has 300,000.
const MOST_LINES_UNASKED: usize = 150_000;

pub fn text(includes: &str) -> String {
    format!("{includes}{SECOND_TIME}\n{includes}")
}

/// Decides, just before the headers would be precompiled, whether they should be.
pub struct Precheck {
    /// Preprocesses `text` with `-E -dD`.
    pub command: Vec<String>,
    pub terms: Terms,
}

impl OptionalStep for Precheck {
    fn precheck(&self) -> &[String] {
        &self.command
    }

    fn reason_to_skip(&self, preprocessed: &str, roots: &Roots) -> Option<String> {
        let read = |name: &str| fs_err::read(roots.source.join(name)).ok();
        let reason = self.terms.reason_against(preprocessed, &read)?;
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

/// What the target's settings make acceptable.
#[derive(Clone, Copy)]
pub struct Terms {
    pub is_asked_for: bool,
    pub has_warning_flags: bool,
}

impl Terms {
    /// Takes what `-E -dD` makes of `text`.
    fn reason_against(self, preprocessed: &str, read: ReadFile) -> Option<String> {
        let Some((first, second)) = preprocessed.split_once(SECOND_TIME) else {
            return Some("the preprocessor's output is incomplete".to_owned());
        };
        let drawback = || {
            let drawback = if code(first).count() > MOST_LINES_UNASKED {
                "they are so large that waiting for them may cost more than it saves"
            } else if open_pragma(first, OF_WARNINGS).is_some()
                || self.has_warning_flags && silences_warnings(first)
            {
                "gcc would forget which warnings they turn on or off"
            } else {
                return None;
            };
            Some(format!(
                "{drawback}; set `precompile` to true or false to settle it"
            ))
        };
        change_of_meaning(first, second)
            .or_else(|| stacked_macros(second, read))
            .or_else(|| drawback().filter(|_| !self.is_asked_for))
    }
}

fn code(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// For their own code. A system header's is silent anyway.
fn silences_warnings(text: &str) -> bool {
    let mut is_system_header = false;
    text.lines().any(|line| {
        if let Some((_, flags)) = line
            .strip_prefix("# ")
            .and_then(|marker| marker.rsplit_once('"'))
        {
            is_system_header = flags.contains('3');
        }
        !is_system_header && line.starts_with("#pragma GCC diagnostic ignored")
    })
}

fn change_of_meaning(first: &str, second: &str) -> Option<String> {
    let mut added = second
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("# "));
    if let Some(line) = added.find(|line| macro_change(line).is_none()) {
        return Some(format!("including them again adds `{line:.60}`"));
    }
    let mut afterwards: HashMap<_, _> = second.lines().filter_map(macro_change).collect();
    let is_set_again = |(name, _): &(&str, _)| afterwards.contains_key(name);
    let before: HashMap<_, _> = first
        .lines()
        .filter_map(macro_change)
        .filter(is_set_again)
        .collect();
    afterwards.retain(|name, definition| before.get(name).copied().flatten() != *definition);
    if let Some(name) = afterwards.into_keys().min() {
        return Some(format!("including them again changes the macro {name}"));
    }
    if code(first).any(|line| line.contains("xbuild-twice.h")) {
        return Some("one uses __BASE_FILE__".to_owned());
    }
    let lasting =
        pragmas(first).find(|(_, pragma)| LASTING.iter().any(|start| pragma.starts_with(start)));
    let open = lasting
        .map(|(line, _)| line)
        .or_else(|| OF_CODE.into_iter().find_map(|it| open_pragma(first, it)));
    open.map(|pragma| format!("one has `{pragma}` with no pop to end it"))
}

/// The preprocessor does not show these pragmas, so look in the files that it entered a second time.
fn stacked_macros(second: &str, read: ReadFile) -> Option<String> {
    let markers = second
        .lines()
        .filter_map(|line| line.strip_prefix("# ")?.split_once('"')?.1.rsplit_once('"'));
    let mut entered = markers
        .filter(|(_, flags)| flags.starts_with(" 1"))
        .map(|(name, _)| name);
    let stacks = |text: Vec<u8>| {
        ["push_macro", "pop_macro"]
            .iter()
            .any(|it| memchr::memmem::find(&text, it.as_bytes()).is_some())
    };
    entered
        .find(|name| read(name).is_none_or(stacks))
        .map(|name| format!("{name} may push or pop a macro again"))
}

/// The macro that a line defines or undefines, and what it is then.
fn macro_change(line: &str) -> Option<(&str, Option<&str>)> {
    match line.trim().split_once(' ')? {
        ("#define", definition) => Some((definition.split([' ', '(']).next()?, Some(definition))),
        ("#undef", name) => Some((name, None)),
        _ => None,
    }
}

/// Each as its line, and without `#pragma` and blanks.
fn pragmas(text: &str) -> impl Iterator<Item = (&str, String)> {
    text.lines().map(str::trim).filter_map(|line| {
        Some((
            line,
            line.strip_prefix("#pragma")?.split_whitespace().collect(),
        ))
    })
}

fn open_pragma(text: &str, (save, restore, changes): Setting) -> Option<&str> {
    let mut saved = Vec::new();
    for (line, pragma) in pragmas(text) {
        if pragma.starts_with(save) {
            saved.push(line);
        } else if pragma.starts_with(restore) {
            saved.pop();
        } else if saved.is_empty() && changes.iter().any(|change| pragma.starts_with(change)) {
            return Some(line);
        }
    }
    saved.pop()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(first: &str, second: &str) -> String {
        change_of_meaning(first, second).unwrap_or_default()
    }

    #[test]
    fn large_headers_and_silenced_warnings_need_asking_for() {
        let objects = |first: &str, is_asked_for, has_warning_flags| {
            Terms {
                is_asked_for,
                has_warning_flags,
            }
            .reason_against(&format!("{first}{SECOND_TIME}\n# 2 \"a.h\"\n"), &|_| None)
            .is_some()
        };
        let large = "int a;\n".repeat(MOST_LINES_UNASKED + 1);
        assert!(objects(&large, false, false) && !objects(&large, true, false));
        let silencing = |flags| {
            let pragmas = ["push", "ignored \"-Wall\"", "pop"]
                .map(|it| format!("#pragma GCC diagnostic {it}\n"));
            format!("# 1 \"3.h\" {flags}\n{}", pragmas.concat())
        };
        assert!(objects(&silencing("1"), false, true));
        assert!(!objects(&silencing("1"), true, true) && !objects(&silencing("1"), false, false));
        assert!(!objects(&silencing("1 3"), false, true));
        let lasting = "#pragma GCC diagnostic error \"-Wswitch\"\n";
        assert!(objects(lasting, false, false) && !objects(lasting, true, false));
    }

    #[test]
    fn a_second_time_may_only_set_macros_to_what_they_are() {
        let first = "#define assert(x) check(x)\n#define GONE 1\n#undef GONE\nint a;";
        assert_eq!(
            judge(
                first,
                "\n#undef assert\n#define assert(x) check(x)\n#undef GONE\n#undef NEVER"
            ),
            ""
        );
        assert!(judge(first, "#define assert(x) 0").contains("the macro assert"));
        assert!(judge(first, "#define GONE 1").contains("the macro GONE"));
        assert!(judge(first, "int a;").contains("`int a;`"));
    }

    #[test]
    fn pragmas_must_restore_what_they_set() {
        let closed = "#pragma pack (push, 1)\n#pragma pack(2)\n#pragma pack(pop)\n#pragma GCC unroll 2\n\
            #pragma GCC push_options\n#pragma GCC target(\"avx\")\n#pragma GCC pop_options";
        assert_eq!(judge(closed, ""), "");
        for open in [
            "pack(1)",
            "pack(push)",
            "GCC visibility push(hidden)",
            "GCC optimize(\"O0\")",
            "weak name",
        ] {
            assert!(
                judge(&format!("{closed}\n#pragma {open}"), "").contains(open),
                "{open}"
            );
        }
    }
}
