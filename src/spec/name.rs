//! Names of distributions and of their extras.

use std::fmt;

use anyhow::Result;

use crate::sys::error::usage;

/// A valid name of a project or an extra. It prints as typed, and compares as normalised.
#[derive(Debug, Clone)]
pub struct Name(String);

impl Name {
    pub fn parse(text: &str) -> Result<Self> {
        let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
        if text.starts_with(is_alphanumeric)
            && text.ends_with(is_alphanumeric)
            && text.chars().all(is_name_char)
        {
            return Ok(Self(text.to_owned()));
        }
        Err(usage(
            format!("`{text}` is not a valid name"),
            "use ASCII letters, digits, `-`, `_` and `.`, \
             and begin and end with a letter or digit",
        ))
    }

    /// The name as it was typed.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name as index URLs and extras spell it: `my-pkg`.
    pub fn normalized(&self) -> String {
        self.words_joined_by("-")
    }

    /// The name as file names and `.dist-info` spell it: `my_pkg`.
    pub fn escaped(&self) -> String {
        self.words_joined_by("_")
    }

    fn words_joined_by(&self, separator: &str) -> String {
        let words: Vec<_> = self
            .0
            .split(['-', '_', '.'])
            .filter(|word| !word.is_empty())
            .collect();
        words.join(separator).to_ascii_lowercase()
    }
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.normalized() == other.normalized()
    }
}

impl Eq for Name {}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_separators_collapse() {
        let name = Name::parse("My._-Pkg.2").unwrap();
        assert_eq!(name.normalized(), "my-pkg-2");
        assert_eq!(name.escaped(), "my_pkg_2");
        assert_eq!(name, Name::parse("my-pkg-2").unwrap());
        assert_eq!(name.to_string(), "My._-Pkg.2");
    }

    #[test]
    fn invalid_names_are_refused() {
        for text in ["", "-a", "a.", "a b", "é", "a/b", "a\n"] {
            assert!(Name::parse(text).is_err(), "{text:?}");
        }
    }
}
