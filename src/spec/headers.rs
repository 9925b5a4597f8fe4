//! The email-like format of METADATA, PKG-INFO and WHEEL.

use std::fmt;

/// What begins the later lines of a value, so that they do not read as fields of their own.
const CONTINUATION_INDENT: &str = "        ";

/// A file of `Name: value` fields and a body. Names are matched without regard to case. What is not
/// edited prints with the bytes that it was read with.
#[derive(Debug, Clone, Default)]
pub struct Headers {
    /// Each field's whole text: name, continuation lines and line ends.
    fields: Vec<String>,
    /// All that follows the fields, from the blank line on.
    rest: String,
}

impl Headers {
    /// Reads fields up to the first line that is not part of one.
    pub fn parse(text: &str) -> Self {
        let mut fields: Vec<String> = Vec::new();
        let mut fields_length = 0;
        for line in text.split_inclusive('\n') {
            match fields.last_mut() {
                Some(field) if line.starts_with([' ', '\t']) => field.push_str(line),
                _ if line.contains(':') => fields.push(line.to_owned()),
                _ => break,
            }
            fields_length += line.len();
        }
        Self {
            fields,
            rest: text[fields_length..].to_owned(),
        }
    }

    /// The value of the first field called `name`, on one line.
    pub fn get(&self, name: &str) -> Option<String> {
        self.get_all(name).into_iter().next()
    }

    /// The value of every field called `name`, each on one line.
    pub fn get_all(&self, name: &str) -> Vec<String> {
        let values = self
            .fields
            .iter()
            .filter_map(|field| value_if_named(field, name));
        values.map(unfold).collect()
    }

    /// Adds a field after the last one called `name`, or else after all others.
    pub fn add(&mut self, name: &str, value: &str) {
        let last = self.fields.iter().rposition(|field| is_named(field, name));
        let index = last.map_or(self.fields.len(), |last| last + 1);
        self.insert(index, name, value);
    }

    /// Replaces all fields called `name` with one.
    pub fn set(&mut self, name: &str, value: &str) {
        self.set_all(name, [value]);
    }

    /// Replaces all fields called `name` with one for each of `values`, where the first one stood.
    pub fn set_all<S: AsRef<str>>(&mut self, name: &str, values: impl IntoIterator<Item = S>) {
        let first = self.fields.iter().position(|field| is_named(field, name));
        self.fields.retain(|field| !is_named(field, name));
        let start = first.unwrap_or(self.fields.len());
        for (index, value) in (start..).zip(values) {
            self.insert(index, name, value.as_ref());
        }
    }

    /// The text after the fields, with the blank line before it.
    pub(crate) fn body(&self) -> &str {
        &self.rest
    }

    /// Replaces the text after the fields, which in METADATA is the readme.
    pub fn set_body(&mut self, body: &str) {
        self.rest = format!("{}{body}", self.line_end());
    }

    fn insert(&mut self, index: usize, name: &str, value: &str) {
        let line_end = self.line_end();
        if let Some(last) = self.fields.last_mut()
            && !last.ends_with('\n')
        {
            last.push_str(line_end);
        }

        // Readers take a lone `\r` for a line end too.
        let lines = value.trim_end().lines().flat_map(|line| line.split('\r'));
        let lines: Vec<_> = lines.collect();
        let folded = lines.join(&format!("{line_end}{CONTINUATION_INDENT}"));
        let field = format!("{name}: {folded}{line_end}");
        self.fields.insert(index, field);
    }

    /// The line end that the first field has, which new fields follow.
    fn line_end(&self) -> &'static str {
        match self.fields.first() {
            Some(field) if field.ends_with("\r\n") => "\r\n",
            _ => "\n",
        }
    }
}

fn is_named(field: &str, name: &str) -> bool {
    value_if_named(field, name).is_some()
}

fn value_if_named<'a>(field: &'a str, name: &str) -> Option<&'a str> {
    let (field_name, value) = field.split_once(':')?;
    field_name.eq_ignore_ascii_case(name).then_some(value)
}

/// Joins the lines of a value with single spaces.
fn unfold(value: &str) -> String {
    let lines: Vec<_> = value.trim().lines().map(str::trim).collect();
    lines.join(" ")
}

impl fmt::Display for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for field in &self.fields {
            f.write_str(field)?;
        }
        f.write_str(&self.rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_leave_all_else_as_it_was() {
        let text = "Name: a\r\nversion:  1\r\nRequires-Dist: b\r\n\
                    License: x\r\n \r\n Version: y\r\n\r\nVersion: z\n";
        let mut headers = Headers::parse(text);
        assert_eq!(headers.to_string(), text);
        assert_eq!(headers.get_all("Version"), ["1"]);
        headers.set("Version", "1+cu130");
        headers.add("Requires-Dist", "c");
        let edited = text
            .replace("version:  1", "Version: 1+cu130")
            .replace("b\r\n", "b\r\nRequires-Dist: c\r\n");
        assert_eq!(headers.to_string(), edited);
    }

    #[test]
    fn a_missing_last_line_end_is_supplied() {
        let mut headers = Headers::parse("Name: a");
        headers.add("Tag", "b");
        assert_eq!(headers.to_string(), "Name: a\nTag: b\n");
    }

    #[test]
    fn a_value_cannot_add_fields() {
        let mut headers = Headers::default();
        headers.add("License", "one\n\nRequires-Dist: two\rRequires-Dist: three");
        headers.add("Name", "a");
        let read = Headers::parse(&headers.to_string());
        assert!(read.get("Requires-Dist").is_none() && read.get("Name").is_some());
    }
}
