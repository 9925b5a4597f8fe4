//! The email-like format of METADATA, PKG-INFO and WHEEL. What is not edited keeps its bytes.

use std::fmt;

#[derive(Debug, Clone, Default)]
pub struct Headers {
    /// Each field's whole text: name, continuation lines and line ends.
    fields: Vec<String>,
    /// All that follows the fields, from the blank line on.
    rest: String,
}

impl Headers {
    pub fn parse(text: &str) -> Self {
        let (mut fields, mut length) = (Vec::<String>::new(), 0);
        for line in text.split_inclusive('\n') {
            match fields.last_mut() {
                Some(field) if line.starts_with([' ', '\t']) => field.push_str(line),
                _ if line.contains(':') => fields.push(line.to_owned()),
                _ => break,
            }
            length += line.len();
        }
        Self {
            fields,
            rest: text[length..].to_owned(),
        }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.get_all(name).into_iter().next()
    }

    /// The values of every field of that name, each on one line.
    pub fn get_all(&self, name: &str) -> Vec<String> {
        let unfold = |value: &str| {
            value
                .trim()
                .lines()
                .map(str::trim)
                .collect::<Vec<_>>()
                .join(" ")
        };
        self.fields
            .iter()
            .filter_map(|field| value_of(field, name))
            .map(unfold)
            .collect()
    }

    /// Adds a field after the last of that name, or else after all others.
    pub fn add(&mut self, name: &str, value: &str) {
        let last = self
            .fields
            .iter()
            .rposition(|field| value_of(field, name).is_some());
        self.insert(last.map_or(self.fields.len(), |last| last + 1), name, value);
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.set_all(name, [value]);
    }

    /// Replaces all fields of that name, where the first of them stood.
    pub fn set_all<S: AsRef<str>>(&mut self, name: &str, values: impl IntoIterator<Item = S>) {
        let first = self
            .fields
            .iter()
            .position(|field| value_of(field, name).is_some());
        self.fields.retain(|field| value_of(field, name).is_none());
        for (index, value) in (first.unwrap_or(self.fields.len())..).zip(values) {
            self.insert(index, name, value.as_ref());
        }
    }

    pub fn set_body(&mut self, body: &str) {
        self.rest = format!("{}{body}", self.line_end());
    }

    fn insert(&mut self, index: usize, name: &str, value: &str) {
        let line_end = self.line_end();
        if let Some(last) = self.fields.last_mut().filter(|last| !last.ends_with('\n')) {
            last.push_str(line_end);
        }
        // Indenting the later lines of a value keeps them from reading as fields of their own.
        let lines: Vec<_> = value
            .trim_end()
            .lines()
            .flat_map(|line| line.split('\r'))
            .collect();
        self.fields.insert(
            index,
            format!(
                "{name}: {}{line_end}",
                lines.join(&format!("{line_end}        "))
            ),
        );
    }

    fn line_end(&self) -> &'static str {
        if self
            .fields
            .first()
            .is_some_and(|field| field.ends_with("\r\n"))
        {
            "\r\n"
        } else {
            "\n"
        }
    }
}

fn value_of<'a>(field: &'a str, name: &str) -> Option<&'a str> {
    field
        .split_once(':')
        .filter(|(found, _)| found.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
}

impl fmt::Display for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fields
            .iter()
            .chain([&self.rest])
            .try_for_each(|text| f.write_str(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_leave_all_else_as_it_was() {
        let text = "Name: a\r\nversion:  1\r\nRequires-Dist: b\r\nLicense: x\r\n \r\n Version: y\r\n\r\nVersion: z\n";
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
