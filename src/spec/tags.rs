//! Compatibility tags: which interpreters, ABIs and platforms a wheel serves.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;

use crate::sys::error::failure;

/// The tags of a wheel: every combination of three sets. They print as in a file name, such as
/// `py2.py3-none-any`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Tags {
    pub pythons: BTreeSet<String>,
    pub abis: BTreeSet<String>,
    pub platforms: BTreeSet<String>,
}

impl Tags {
    /// A single tag. In each part, `-`, `.` and spaces become `_`.
    pub fn new(python: &str, abi: &str, platform: &str) -> Self {
        let set = |tag: &str| BTreeSet::from([tag.replace(['-', '.', ' '], "_")]);
        Self {
            pythons: set(python),
            abis: set(abi),
            platforms: set(platform),
        }
    }

    /// The tags of a wheel with no native code.
    pub fn pure() -> Self {
        Self::new("py3", "none", "any")
    }

    /// Parses the three parts that end a wheel's file name, such as `py2.py3-none-any`.
    pub fn parse(text: &str) -> Result<Self> {
        let parts: Vec<_> = text.split('-').collect();
        if let [pythons, abis, platforms] = parts[..]
            && text.split(['-', '.']).all(is_tag)
        {
            let set = |part: &str| part.split('.').map(str::to_owned).collect();
            return Ok(Self {
                pythons: set(pythons),
                abis: set(abis),
                platforms: set(platforms),
            });
        }
        Err(failure(
            format!("`{text}` is not a valid tag"),
            "a tag looks like cp312-cp312-linux_x86_64",
        ))
    }

    /// The same Pythons and ABIs, on `platforms` instead.
    pub fn with_platforms<S: Into<String>>(self, platforms: impl IntoIterator<Item = S>) -> Self {
        Self {
            platforms: platforms.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Whether the wheel serves every platform.
    pub fn is_pure(&self) -> bool {
        self.platforms.iter().all(|platform| platform == "any")
    }

    /// One `python-abi-platform` for each combination, as the WHEEL file lists them.
    pub fn expand(&self) -> Vec<String> {
        let mut tags = Vec::new();
        for python in &self.pythons {
            for abi in &self.abis {
                for platform in &self.platforms {
                    tags.push(format!("{python}-{abi}-{platform}"));
                }
            }
        }
        tags
    }
}

fn is_tag(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl fmt::Display for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pythons = join_with_dots(&self.pythons);
        let abis = join_with_dots(&self.abis);
        let platforms = join_with_dots(&self.platforms);
        write!(f, "{pythons}-{abis}-{platforms}")
    }
}

fn join_with_dots(tags: &BTreeSet<String>) -> String {
    let tags: Vec<_> = tags.iter().map(String::as_str).collect();
    tags.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compressed_sets_sort_and_expand() {
        let tags = Tags::parse("py3.py2-none-b.a").unwrap();
        assert_eq!(tags.to_string(), "py2.py3-none-a.b");
        assert_eq!(
            tags.expand(),
            ["py2-none-a", "py2-none-b", "py3-none-a", "py3-none-b"]
        );
        assert_eq!(
            Tags::new("py3", "none", "macosx-11.0-arm64").to_string(),
            "py3-none-macosx_11_0_arm64"
        );
    }

    #[test]
    fn malformed_tags_are_refused() {
        for text in [
            "py3-none",
            "py3--any",
            "py3-none-any-x",
            "py3-none-a/b",
            "py3.-none-any",
        ] {
            assert!(Tags::parse(text).is_err(), "{text}");
        }
    }
}
