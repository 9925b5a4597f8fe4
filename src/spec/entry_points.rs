//! `entry_points.txt`: the scripts and plug-ins that a project declares.

use std::collections::BTreeMap;

use anyhow::Result;

use super::name::{Name, is_name_char};
use crate::sys::error::usage;
use crate::sys::text::breaks_lines;

/// The group whose entry points an installer turns into commands.
pub const CONSOLE_SCRIPTS: &str = "console_scripts";
/// The like of `CONSOLE_SCRIPTS` for commands that need no console.
pub const GUI_SCRIPTS: &str = "gui_scripts";

/// Object references, such as `package.module:function`, by group and name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EntryPoints(BTreeMap<String, BTreeMap<String, String>>);

impl EntryPoints {
    /// Adds an entry point, or replaces the one of that group and name.
    pub fn insert(&mut self, group: &str, name: &str, reference: &str) -> Result<()> {
        const NAME_HINT: &str = "use letters, digits, `_`, `-` and `.`";
        if !is_group_name(group) {
            let message = format!("`{group}` is not a valid entry point group");
            return Err(usage(message, NAME_HINT));
        }
        let is_script = [CONSOLE_SCRIPTS, GUI_SCRIPTS].contains(&group);
        if !is_ini_key(name) || (is_script && !is_file_name(name)) {
            let message = format!("`{}` is not a valid entry point name", name.escape_debug());
            return Err(usage(message, NAME_HINT));
        }
        let names_a_function = reference.contains(':');
        if !is_object_reference(reference) || (is_script && !names_a_function) {
            let message =
                format!("`{reference}` is not a valid target for the entry point `{name}`");
            return Err(usage(message, "write it as package.module:function"));
        }

        let references = self.0.entry(group.to_owned()).or_default();
        references.insert(name.to_owned(), reference.trim().to_owned());
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text of `entry_points.txt`.
    pub fn render(&self) -> String {
        let mut sections = Vec::new();
        for (group, references) in &self.0 {
            let mut section = format!("[{group}]\n");
            for (name, reference) in references {
                section += &format!("{name} = {reference}\n");
            }
            sections.push(section);
        }
        sections.join("\n")
    }
}

/// A command that an installer makes of an entry point.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Script<'a> {
    pub name: &'a str,
    pub module: &'a str,
    /// The function's name in the module, which may be dotted.
    pub function: &'a str,
}

/// The name and the object reference of each command in the text of an `entry_points.txt`.
pub(crate) fn script_entries(text: &str) -> Vec<(&str, &str)> {
    let mut group = "";
    let mut entries = Vec::new();
    for line in text.lines().map(str::trim) {
        if let Some(header) = line.strip_prefix('[') {
            group = header.trim_end_matches(']').trim();
        } else if [CONSOLE_SCRIPTS, GUI_SCRIPTS].contains(&group)
            && !line.starts_with(['#', ';'])
            && let Some((name, reference)) = line.split_once('=')
        {
            entries.push((name.trim(), reference.trim()));
        }
    }
    entries
}

/// Those of the [`script_entries`] that an installer can make a command of.
pub(crate) fn scripts_in(text: &str) -> Vec<Script<'_>> {
    let entries = script_entries(text).into_iter();
    entries
        .filter(|(name, reference)| is_file_name(name) && is_object_reference(reference))
        .filter_map(|(name, reference)| {
            let (module, function) = reference.split_once(':')?;
            Some(Script {
                name,
                module: module.trim(),
                function: function.split('[').next()?.trim(),
            })
        })
        .collect()
}

fn is_group_name(text: &str) -> bool {
    text.chars().all(is_name_char) && !text.split('.').any(str::is_empty)
}

/// Whether `text` reads back as itself when it is a key in an INI file.
fn is_ini_key(text: &str) -> bool {
    !text.is_empty()
        && text == text.trim()
        && !text.starts_with(['[', '#', ';'])
        && !text.contains(|c: char| c == '=' || c == '\t' || breaks_lines(c))
}

/// Whether a script called `text` would land in the directory of scripts.
fn is_file_name(text: &str) -> bool {
    !text.contains(['/', '\\']) && !text.chars().all(|c| c == '.')
}

/// Whether `text` is `module` or `module:attribute`, either with optional `[extras]`.
fn is_object_reference(text: &str) -> bool {
    if text.contains(|c| c == '\t' || breaks_lines(c)) {
        return false;
    }
    let mut object = text;
    if let Some(unclosed) = text.trim_end().strip_suffix(']')
        && let Some((before, extras)) = unclosed.split_once('[')
    {
        if extras
            .split(',')
            .any(|extra| Name::parse(extra.trim()).is_err())
        {
            return false;
        }
        object = before;
    }
    let mut module_and_attribute = object.splitn(2, ':');
    module_and_attribute.all(|part| is_dotted_identifier(part.trim()))
}

/// Whether `text` is Python identifiers joined by dots, as a module's full name is.
pub fn is_dotted_identifier(text: &str) -> bool {
    text.split('.').all(is_identifier)
}

fn is_identifier(word: &str) -> bool {
    word.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && word.chars().all(|c| c.is_alphanumeric() || c == '_')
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
        let expected = "[console_scripts]\ndemo-run = demo.cli:App.main [gpu]\n\n\
                        [demo.plugins]\na b = demo.a\n";
        assert_eq!(points.render(), expected);
        let script = Script {
            name: "demo-run",
            module: "demo.cli",
            function: "App.main",
        };
        assert_eq!(scripts_in(expected), [script]);
    }

    #[test]
    fn what_would_break_the_file_or_the_script_is_refused() {
        for (group, name, reference) in [
            ("a]\n[b", "x", "m"),
            ("a..b", "x", "m"),
            ("g", "x=y", "m"),
            ("g", "x\u{2028}y", "m"),
            ("g", "x", "m\u{2029}:f"),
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
