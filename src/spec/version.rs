//! PEP 440 versions and their local labels.

use std::fmt;

use anyhow::Result;
use pep440_rs::LocalSegment;
pub use pep440_rs::{Version, VersionSpecifiers};

use crate::sys::error::usage;

/// Parses a version, which then prints in normal form.
pub fn parse_version(text: &str) -> Result<Version> {
    text.trim().parse().map_err(|error| {
        usage(
            format!("`{text}` is not a valid version: {error}"),
            "write it like 1.2.3, 1.2rc1 or 1.2.dev4+label",
        )
    })
}

/// Parses a version range, such as `>=1.2,<2`. Like pip, this allows a comma at the end.
pub fn parse_specifiers(text: &str) -> Result<VersionSpecifiers> {
    let clauses = text.trim();
    let clauses = clauses.strip_suffix(',').unwrap_or(clauses);
    clauses.parse().map_err(|_| {
        usage(
            format!("`{text}` is not a valid version range"),
            "write it like >=1.2 or >=1.2,<2",
        )
    })
}

/// A local version label: the part of a version after its `+`, in normal form.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Label(Vec<LocalSegment>);

impl Label {
    /// Parses a label, with or without its `+`.
    pub fn parse(text: &str) -> Result<Self> {
        let label = text.strip_prefix('+').unwrap_or(text);
        let labelled_version = format!("0+{label}").parse::<Version>().ok();
        labelled_version.as_ref().and_then(Self::of).ok_or_else(|| {
            usage(
                format!("`{text}` is not a valid local version label"),
                "use ASCII letters and digits, with single dots between them, \
                 as in cu130 or cu130.torch2",
            )
        })
    }

    /// The label of `version`, if it has one.
    pub fn of(version: &Version) -> Option<Self> {
        version.is_local().then(|| Self(version.local().to_vec()))
    }

    /// `version` with this label after any that it has. A version that already ends in this label
    /// stays as it is.
    pub fn join_to(&self, version: &Version) -> Version {
        if version.local().ends_with(&self.0) {
            return version.clone();
        }
        let segments = [version.local(), &self.0].concat();
        version.clone().with_local(segments)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let segments: Vec<_> = self.0.iter().map(LocalSegment::to_string).collect();
        f.write_str(&segments.join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labelled(version: &str, label: &str) -> String {
        Label::parse(label)
            .unwrap()
            .join_to(&parse_version(version).unwrap())
            .to_string()
    }

    #[test]
    fn a_label_is_normalised_and_joins_with_a_dot() {
        assert_eq!(
            labelled("v1.0-RC1", "CU130_Torch-2"),
            "1.0rc1+cu130.torch.2"
        );
        assert_eq!(labelled("1.0.dev3+gabc", "+cu130"), "1.0.dev3+gabc.cu130");
        assert_eq!(labelled("1.0+cu130", "cu130"), "1.0+cu130");
    }

    #[test]
    fn invalid_labels_and_versions_are_refused() {
        for label in ["", "a..b", "a b", "a+b", "é", "a/b"] {
            assert!(Label::parse(label).is_err(), "{label:?}");
        }
        for version in ["", "latest", "1.0+", "1.*", "99999999999999999999999"] {
            assert!(parse_version(version).is_err(), "{version:?}");
        }
    }
}
