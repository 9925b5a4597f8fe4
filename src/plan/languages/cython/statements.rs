//! The statements with which one Cython file names others.

use std::mem;

/// What a file refers to.
#[derive(Debug, Default, PartialEq)]
pub struct References {
    /// The dotted names that it may `cimport`. In `from a cimport b`, both `a` and `a.b` can be
    /// modules. A relative name starts with dots.
    pub cimports: Vec<String>,
    /// The files of its `include` statements.
    pub includes: Vec<String>,
    /// The headers of its `cdef extern from` blocks.
    pub headers: Vec<String>,
}

/// The package through which Python's own syntax can `cimport`.
const CIMPORTS_PACKAGE: &str = "cython.cimports.";

impl References {
    pub fn parse(text: &str) -> Self {
        let mut found = Self::default();
        for line in logical_lines(text) {
            let code = line.code.replace(['(', ')'], " ").replace(',', " , ");
            let words: Vec<_> = code.split_whitespace().collect();
            match words.as_slice() {
                ["include", "\""] => found.includes.extend(line.first_string),
                ["cdef", "extern", "from", "\"", ..] => found.headers.extend(line.first_string),
                [verb @ ("cimport" | "import"), list @ ..] => {
                    let modules = names_in(list).filter_map(|name| cimported(verb, name));
                    found.cimports.extend(modules.map(String::from));
                }
                ["from", module, verb @ ("cimport" | "import"), list @ ..] => {
                    if let Some(module) = cimported(verb, module) {
                        found.add_from(module, list);
                    }
                }
                _ => {}
            }
        }
        found
    }

    fn add_from(&mut self, module: &str, list: &[&str]) {
        self.cimports.push(module.to_owned());
        let dot = if module.ends_with('.') { "" } else { "." };
        let members = names_in(list).map(|name| format!("{module}{dot}{name}"));
        self.cimports.extend(members);
    }
}

/// The module whose declarations `<verb> <name>` reads. `None` for an import of Python's.
fn cimported<'n>(verb: &str, name: &'n str) -> Option<&'n str> {
    name.strip_prefix(CIMPORTS_PACKAGE)
        .or((verb == "cimport").then_some(name))
}

/// The `a` and `c` among the words of `a as b , c`.
fn names_in<'w>(words: &'w [&str]) -> impl Iterator<Item = &'w str> {
    let items = words.split(|word| *word == ",");
    items.filter_map(|item| item.first().copied())
}

/// One statement, which brackets or backslashes may have spread over several lines.
#[derive(Default)]
struct LogicalLine {
    /// The text without comments, and with the word `"` in place of each string.
    code: String,
    first_string: Option<String>,
}

fn logical_lines(mut text: &str) -> Vec<LogicalLine> {
    let mut lines = Vec::new();
    let mut line = LogicalLine::default();
    let mut open_brackets = 0_usize;
    while let Some(character) = text.chars().next() {
        let mut rest = &text[character.len_utf8()..];
        match character {
            '#' => rest = &rest[rest.find('\n').unwrap_or(rest.len())..],
            '"' | '\'' => {
                let content;
                (content, rest) = split_string(text);
                line.first_string.get_or_insert_with(|| content.to_owned());
                line.code.push_str(" \" ");
            }
            '\\' => {
                rest = rest.trim_start();
                line.code.push(' ');
            }
            '\n' | ';' if open_brackets == 0 => lines.push(mem::take(&mut line)),
            _ => line.code.push(character),
        }
        match character {
            '(' | '[' | '{' => open_brackets += 1,
            ')' | ']' | '}' => open_brackets = open_brackets.saturating_sub(1),
            _ => {}
        }
        text = rest;
    }
    lines.push(line);
    lines
}

/// The content of the string literal that `text` starts with, and what follows the literal.
fn split_string(text: &str) -> (&str, &str) {
    let is_triple = text.starts_with("\"\"\"") || text.starts_with("'''");
    let (quote, inside) = text.split_at(if is_triple { 3 } else { 1 });
    let mut characters = inside.char_indices();
    while let Some((index, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if let Some(rest) = inside[index..].strip_prefix(quote) {
            return (&inside[..index], rest);
        }
    }
    (inside, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_are_found_outside_comments_and_strings() {
        let found = References::parse(
            "'''\ncimport in_string\n'''\n# cimport in_comment\nimport os\n\
             cimport a as b, \\\n c.d\nfrom . cimport (e, # it's\n f as g)\n\
             from cython.cimports.h import i\ninclude 'j k.pxi'\n\
             cdef extern from \"l.h\" namespace \"m\":\n  pass\ncdef extern from *:\n  'é",
        );
        assert_eq!(found.cimports, ["a", "c.d", ".", ".e", ".f", "h", "h.i"]);
        assert_eq!(found.includes, ["j k.pxi"]);
        assert_eq!(found.headers, ["l.h"]);
    }
}
