//! `entry_points.txt`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::name::{Name, is_name_char};
use crate::sys::error::usage;

pub const CONSOLE_SCRIPTS: &str = "console_scripts";
pub const GUI_SCRIPTS: &str = "gui_scripts";

/// Object references by group and name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EntryPoints(BTreeMap<String, BTreeMap<String, String>>);

impl EntryPoints {
    /// Adds an entry point, or replaces the one of that group and name.
    pub fn insert(&mut self, group: &str, name: &str, reference: &str) -> Result<()> {
        if group.split('.').any(str::is_empty) || !group.chars().all(is_name_char) {
            let message = format!("`{group}` is not a valid entry point group");
            return Err(usage(message, "use letters, digits, `_`, `-` and `.`"));
        }
        let is_script = [CONSOLE_SCRIPTS, GUI_SCRIPTS].contains(&group);
        let breaks_the_file = name.is_empty()
            || name != name.trim()
            || name.starts_with(['[', '#', ';'])
            || name.contains(|c: char| c == '=' || c.is_control());
        if breaks_the_file
            || (is_script && (name.contains(['/', '\\']) || name.chars().all(|c| c == '.')))
        {
            let message = format!("`{name}` is not a valid entry point name");
            return Err(usage(message, "use letters, digits, `_`, `-` and `.`"));
        }
        if !is_object_reference(reference) || (is_script && !reference.contains(':')) {
            let message =
                format!("`{reference}` is not a valid target for the entry point `{name}`");
            return Err(usage(message, "write it as package.module:function"));
        }
        self.0
            .entry(group.to_owned())
            .or_default()
            .insert(name.to_owned(), reference.trim().to_owned());
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn render(&self) -> String {
        let section = |(group, entries): (&String, &BTreeMap<String, String>)| {
            let lines: String = entries
                .iter()
                .map(|(name, reference)| format!("{name} = {reference}\n"))
                .collect();
            format!("[{group}]\n{lines}")
        };
        self.0.iter().map(section).collect::<Vec<_>>().join("\n")
    }
}

/// `module`, or `module:attribute`, either with optional `[extras]`.
fn is_object_reference(text: &str) -> bool {
    let (object, extras) = match text
        .trim_end()
        .strip_suffix(']')
        .and_then(|text| text.split_once('['))
    {
        Some((object, extras)) => (object, Some(extras)),
        None => (text, None),
    };
    !text.contains(char::is_control)
        && object
            .splitn(2, ':')
            .all(|part| is_dotted_identifier(part.trim()))
        && extras.is_none_or(|extras| {
            extras
                .split(',')
                .all(|extra| Name::parse(extra.trim()).is_ok())
        })
}

/// Python identifiers joined by dots, as in a module's full name.
pub fn is_dotted_identifier(text: &str) -> bool {
    let is_identifier = |word: &str| {
        word.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && word.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    text.split('.').all(is_identifier)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_become_sections() {
        let mut points = EntryPoints::default();
        points.insert("demo.plugins", "a b", "demo.a").unwrap();
        points
            .insert(CONSOLE_SCRIPTS, "demo-run", "demo.cli:App.main [gpu]")
            .unwrap();
        let expected = "[console_scripts]\ndemo-run = demo.cli:App.main [gpu]\n\n[demo.plugins]\na b = demo.a\n";
        assert_eq!(points.render(), expected);
    }

    #[test]
    fn what_would_break_the_file_or_the_script_is_refused() {
        for (group, name, reference) in [
            ("a]\n[b", "x", "m"),
            ("a..b", "x", "m"),
            ("g", "x=y", "m"),
            ("g", "x", "m:f\ny = n:g"),
            ("g", "x", "my-module:f"),
            (CONSOLE_SCRIPTS, "x", "module"),
            (CONSOLE_SCRIPTS, "../x", "m:f"),
        ] {
            assert!(
                EntryPoints::default()
                    .insert(group, name, reference)
                    .is_err(),
                "{group} {name} {reference}"
            );
        }
    }
}
