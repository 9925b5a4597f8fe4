//! Versions as tools print them, which follow no one standard.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Dotted numbers, perhaps followed by other text, as in `4.1.4rc1`. It has no local label.
/// Unlike a Python distribution's version, it is never invalid.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LooseVersion(String);

impl LooseVersion {
    pub fn new(text: &str) -> Self {
        Self(text.trim().split('+').next().unwrap_or_default().to_owned())
    }

    /// The first dotted number in a program's output.
    pub fn find(text: &str) -> Option<Self> {
        let is_version =
            |word: &&str| word.contains('.') && word.starts_with(|c: char| c.is_ascii_digit());
        let words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
        words
            .map(|word| word.trim_matches('.'))
            .find(is_version)
            .map(Self::new)
    }

    /// Whether no version is known.
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The leading numbers, which order versions.
    pub fn numbers(&self) -> Vec<u32> {
        let end = self
            .0
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(self.0.len());
        self.0[..end]
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect()
    }

    pub fn major(&self) -> u32 {
        self.pair().0
    }

    pub fn minor(&self) -> u32 {
        self.pair().1
    }

    /// The major and minor numbers.
    pub fn pair(&self) -> (u32, u32) {
        let mut numbers = self.numbers().into_iter();
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }
}

impl fmt::Display for LooseVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
