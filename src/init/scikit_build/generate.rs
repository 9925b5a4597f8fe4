//! `[[tool.scikit-build.generate]]`, whose entries become `template` tables.

use std::path::Path;

use anyhow::Result;
use regex_lite::Regex;
use serde_json::{Value, json};

use super::condition::Condition;
use super::{Conversion, set};
use crate::init::Severity;
use crate::init::proposed_table::literal;
use crate::sys::text::read_text;

impl Conversion<'_> {
    pub(super) fn generate(&mut self, entry: &Value, condition: &Condition) -> Result<()> {
        let path = entry["path"].as_str().unwrap_or_default();
        let text = match entry["template-path"].as_str() {
            Some(file) => read_text(&self.root.join(file))?,
            None => entry["template"].as_str().unwrap_or_default().to_owned(),
        };
        let template = self.translate_template(&text, path);
        match entry["location"].as_str().unwrap_or("install") {
            "build" => {
                self.add_template(template, "path", path, condition);
                set(&mut self.cmake, condition, "generated", vec![literal(path)]);
            }
            "source" => self.generate_in_sources(template, path, condition),
            _ => self.add_template(template, "output", path, condition),
        }
        Ok(())
    }

    /// xbuild writes nothing among the sources. For a Python module that is no loss: the wheel has it.
    pub(super) fn generate_in_sources(
        &mut self,
        template: String,
        path: &str,
        condition: &Condition,
    ) {
        let in_wheel = self.path_in_wheel(path);
        if in_wheel.is_none() || !path.ends_with(".py") {
            let name = file_name(path);
            self.add_template(template.clone(), "path", &name, condition);
            set(
                &mut self.cmake,
                condition,
                "generated",
                vec![literal(&name)],
            );
            let text = format!(
                "{path} is no longer written among the sources; \
                 have CMakeLists.txt take ${{CMAKE_BINARY_DIR}}/{name} instead"
            );
            self.note(Severity::Wrong, text);
        }
        if let Some(output) = in_wheel {
            self.add_template(template, "output", &output, condition);
        }
    }

    /// Adds a file with the text `template`, and a table whose `key` sends the result to `path`.
    fn add_template(&mut self, template: String, key: &str, path: &str, condition: &Condition) {
        let name = file_name(path);
        let files = &self.proposal.new_files;
        let is_usable = |input: &String| {
            !self.root.join(input).exists() && files.get(input).is_none_or(|it| *it == template)
        };
        let numbered = (2..).map(|number| format!("{name}.{number}.in"));
        let mut names = [format!("{name}.in")].into_iter().chain(numbered);
        let input = names.find(is_usable).expect("the numbers do not end");

        let table = json!({"input": literal(&input), key: literal(path)});
        self.add_table("template", table, condition);
        self.proposal.new_files.insert(input, template);
    }

    /// Turns the text of a `string.Template`, whose names are the project's metadata, into Jinja.
    fn translate_template(&mut self, text: &str, path: &str) -> String {
        let placeholder = Regex::new(r"\$(?:\$|(\w+)|\{(\w+)\})").expect("the pattern is valid");
        substitute(text, &placeholder, |groups| {
            let Some(name) = groups.get(1).or(groups.get(2)).map(|it| it.as_str()) else {
                return "$".to_owned();
            };
            if ["name", "version"].contains(&name) {
                return format!("{{{{ project.{name} }}}}");
            }
            let value = self.document["project"][name.replace('_', "-")].as_str();
            let (severity, result) = match value {
                Some(_) => (Severity::Stale, "is fixed at today's value"),
                None => (Severity::Wrong, "is left as it is"),
            };
            self.note(
                severity,
                format!("`${name}` in the template of {path} {result}"),
            );
            literal(value.unwrap_or(&groups[0]))
        })
    }
}

/// `text` as Jinja, with each match of `placeholder` replaced by the Jinja that `replace` gives.
pub fn substitute(
    text: &str,
    placeholder: &Regex,
    mut replace: impl FnMut(&regex_lite::Captures) -> String,
) -> String {
    let mut pieces = Vec::new();
    let mut end = 0;
    for groups in placeholder.captures_iter(text) {
        let whole = groups.get(0).expect("a match has its whole text");
        pieces.extend([literal(&text[end..whole.start()]), replace(&groups)]);
        end = whole.end();
    }
    pieces.push(literal(&text[end..]));

    let mut jinja = String::new();
    for piece in pieces {
        // A brace that ends one piece must not start Jinja together with the next.
        if jinja.ends_with('{') && piece.starts_with(['{', '%', '#']) {
            jinja.replace_range(jinja.len() - 1.., "{{ '{' }}");
        }
        jinja += &piece;
    }
    jinja
}

fn file_name(path: &str) -> String {
    let name = Path::new(path).file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}
