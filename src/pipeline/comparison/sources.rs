//! Compares the text that two compiles of a source have read: the source, and its headers.

use std::collections::HashSet;

use super::builds::Built;
use super::report::{Comparison, first_change};
use crate::init::Severity;
use crate::plan::without_comments;
use crate::recording::{SourceText, generator_of};

/// Where the headers lie that take the place of torch's under `python-free`.
const PYTHON_FREE_HEADERS: &str = "<build>/python-free/";

/// How the lines start that do not count as code. By the last, Cython names C's lines in tracebacks,
/// for which only some of its build commands ask.
const SAY_NOTHING: [&str; 3] = [
    "#line ",
    "#pragma once",
    "#define CYTHON_CLINE_IN_TRACEBACK_RUNTIME ",
];

pub struct SourceComparer<'a> {
    pub builds: [&'a Built; 2],
    pub comparison: &'a mut Comparison,
}

impl SourceComparer<'_> {
    /// Adds a difference unless the two files have the same code.
    pub fn compare_files(&mut self, [old, new]: [&SourceText; 2]) {
        if old.digest == new.digest {
            return;
        }
        let [Some(old_text), Some(new_text)] = self.texts([old, new]) else {
            let [old_dir, new_dir] = [old, new].map(directory);
            let text =
                format!("the old build reads from {old_dir} what the new reads from {new_dir}");
            return self.comparison.add(Severity::Wrong, text, old.file_name());
        };
        let Some(change) = first_change(&code_lines(&old_text), &code_lines(&new_text)) else {
            return;
        };

        let with_change = format!("{} ({change})", old.name());
        let (severity, text, subject) = match [&old_text, &new_text].map(|it| generator_of(it)) {
            [Some(old_tool), Some(new_tool)] if old_tool != new_tool => {
                let text = format!(
                    "the old build compiles what {old_tool} wrote, and the new what {new_tool} writes"
                );
                (Severity::Check, text, old.name().to_owned())
            }
            [Some(tool), Some(_)] => {
                let text = format!("{tool} writes other code, so its flags or inputs differ");
                (Severity::Wrong, text, with_change)
            }
            _ if old.name() != new.name() && new.path_in_project().is_some() => {
                let subject = format!("{} in place of {}", new.name(), old.name());
                (
                    Severity::Wrong,
                    "the new build reads another file".to_owned(),
                    subject,
                )
            }
            _ => (
                Severity::Wrong,
                "the compiler reads other text".to_owned(),
                with_change,
            ),
        };
        self.comparison.add(severity, text, &subject);
    }

    /// Compares the headers of `subject`. Where `macros_differ`, so may the lists, for no other reason.
    pub fn compare_headers(
        &mut self,
        lists: [&[SourceText]; 2],
        macros_differ: bool,
        subject: &str,
    ) {
        let is_python_free = (lists[1].iter()).any(|it| it.path.starts_with(PYTHON_FREE_HEADERS));
        let digests = lists.map(|list| HashSet::<_>::from_iter(list.iter().map(|it| it.digest)));
        let [old, mut new] = [0, 1].map(|side| {
            let headers = lists[side].iter();
            let mut own =
                Vec::from_iter(headers.filter(|it| !digests[1 - side].contains(&it.digest)));
            // That replaces Python's and pybind11's headers on purpose.
            own.retain(|it| {
                let is_in_copy = || self.builds[side].recording.text(it).is_some();
                !is_python_free || (!it.path.starts_with(PYTHON_FREE_HEADERS) && is_in_copy())
            });
            own
        });

        let mut unpaired = Vec::new();
        for header in old {
            match new
                .iter()
                .position(|it| it.file_name() == header.file_name())
            {
                Some(index) => self.compare_files([header, new.remove(index)]),
                None => unpaired.push(("old", header)),
            }
        }
        unpaired.extend(new.into_iter().map(|header| ("new", header)));
        // The first leads to the others.
        if let Some((side, header)) = unpaired.first().filter(|_| !macros_differ) {
            let text = format!("only the {side} build includes {}", header.name());
            self.comparison.add(Severity::Wrong, text, subject);
        }
    }

    fn texts(&self, files: [&SourceText; 2]) -> [Option<Vec<u8>>; 2] {
        [0, 1].map(|side| self.builds[side].recording.text(files[side]))
    }
}

fn directory(file: &SourceText) -> &str {
    match file.path.rsplit_once('/') {
        Some((dir, _)) if dir != "<source>" => dir.trim_start_matches("<source>/"),
        _ => ".",
    }
}

/// The lines of a C or C++ file that say something, without what two generators may write
/// differently: comments, blanks, line markers and an include guard.
fn code_lines(text: &[u8]) -> Vec<String> {
    let code = without_comments(&String::from_utf8_lossy(text));
    let mut lines = Vec::new();
    for line in code.lines().map(str::trim) {
        if !line.is_empty() && !SAY_NOTHING.iter().any(|it| line.starts_with(it)) {
            lines.push(line.to_owned());
        }
    }
    if let [first, second, body @ .., last] = &lines[..]
        && let Some(guard) = first.strip_prefix("#ifndef ")
        && second.trim_end_matches(" 1").strip_prefix("#define ") == Some(guard)
        && last == "#endif"
        && is_balanced(body)
    {
        return body.to_vec();
    }
    lines
}

/// Whether no `#endif` or `#else` among `lines` belongs to a condition before them.
fn is_balanced(lines: &[String]) -> bool {
    let mut depth = 0;
    lines.iter().all(|line| {
        let directive = line.strip_prefix('#').unwrap_or_default().trim_start();
        depth += i32::from(directive.starts_with("if")) - i32::from(directive.starts_with("endif"));
        depth >= i32::from(directive.starts_with("el"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_counts() {
        let guarded = "/* a */\r\n#ifndef A_H\n#define A_H\n#define  URL\t\"a//b  c\" // d\n#endif";
        assert_eq!(code_lines(guarded.as_bytes()), ["#define URL \"a//b  c\""]);
        let no_guard = "#ifndef A\n#define A 1\n#endif\n#ifndef B\n#define B\n#endif";
        assert_eq!(code_lines(no_guard.as_bytes()).len(), 6);
        let raw = code_lines(b"auto s = R\"x(\nhttp://a\n)x\"; // b");
        assert_eq!(raw, ["auto s = R\"x(", "http://a", ")x\";"]);
        for unclosed in ["/*", "\"a\\", "'", "//"] {
            assert!(code_lines(unclosed.as_bytes()).len() <= 1);
        }
    }
}
