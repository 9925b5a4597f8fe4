//! Compatibility tags: which interpreters, ABIs and platforms a wheel serves.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;

use crate::sys::error::failure;

/// Every combination of its three sets. It prints as in a file name: `py2.py3-none-any`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Tags {
    pub pythons: BTreeSet<String>,
    pub abis: BTreeSet<String>,
    pub platforms: BTreeSet<String>,
}

impl Tags {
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

    pub fn parse(text: &str) -> Result<Self> {
        let is_tag = |tag: &str| {
            !tag.is_empty() && tag.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let set = |part: &str| {
            part.split('.')
                .map(|tag| is_tag(tag).then(|| tag.to_owned()))
                .collect()
        };
        let sets: Option<Vec<BTreeSet<String>>> = text.split('-').map(set).collect();
        match sets.and_then(|sets| <[_; 3]>::try_from(sets).ok()) {
            Some([pythons, abis, platforms]) => Ok(Self {
                pythons,
                abis,
                platforms,
            }),
            None => Err(failure(
                format!("`{text}` is not a valid tag"),
                "a tag looks like cp312-cp312-linux_x86_64",
            )),
        }
    }

    pub fn with_platforms<S: Into<String>>(self, platforms: impl IntoIterator<Item = S>) -> Self {
        Self {
            platforms: platforms.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    pub fn is_pure(&self) -> bool {
        self.platforms.iter().all(|platform| platform == "any")
    }

    /// One `python-abi-platform` for each combination, as the WHEEL file lists them.
    pub fn expand(&self) -> Vec<String> {
        let pairs = self
            .pythons
            .iter()
            .flat_map(|python| self.abis.iter().map(move |abi| (python, abi)));
        pairs
            .flat_map(|(python, abi)| {
                self.platforms
                    .iter()
                    .map(move |os| format!("{python}-{abi}-{os}"))
            })
            .collect()
    }
}

impl fmt::Display for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dotted =
            |set: &BTreeSet<String>| set.iter().map(String::as_str).collect::<Vec<_>>().join(".");
        write!(
            f,
            "{}-{}-{}",
            dotted(&self.pythons),
            dotted(&self.abis),
            dotted(&self.platforms)
        )
    }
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
