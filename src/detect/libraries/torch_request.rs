//! What `--torch` was given.

use std::fmt;

use anyhow::Result;

use crate::spec::requirement::Requirement;
use crate::spec::version::{Version, parse_version};
use crate::sys::error::usage;
use crate::target::MinorRelease;

/// `2.11` for any of its patch releases, `2.11.0` for one, and `2.11.0+cu126` for one build of that.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TorchRequest {
    version: Version,
    pub release: MinorRelease,
}

impl TorchRequest {
    pub fn parse(text: &str) -> Result<Self> {
        let read = || {
            let version = parse_version(text).ok()?;
            let release = MinorRelease::of(&version.to_string())?;
            let is_whole = version.release().len() > 2;
            (is_whole || version.to_string() == release.to_string())
                .then_some(Self { version, release })
        };
        read().ok_or_else(|| {
            usage(
                format!("`{text}` is not a release of torch"),
                "write it like 2.11 or 2.11.0",
            )
        })
    }

    pub fn accepts(&self, installed: &str) -> bool {
        match parse_version(installed) {
            _ if self.is_open() => MinorRelease::of(installed) == Some(self.release),
            Ok(version) if self.version.is_local() => version == self.version,
            Ok(version) => version.without_local() == self.version,
            Err(_) => false,
        }
    }

    /// Whether it has a label, such as `+cpu`.
    pub fn names_build(&self) -> bool {
        self.version.is_local()
    }

    /// Whether some release that it accepts may meet `requirement`.
    pub fn may_meet(&self, requirement: &Requirement) -> bool {
        let patches = if self.is_open() { 0..100 } else { 0..0 };
        let mut versions = patches
            .map(|patch| format!("{self}.{patch}"))
            .chain([self.to_string()]);
        versions.any(|it| requirement.accepts(&it))
    }

    /// What to ask an installer for.
    pub fn requirement(&self) -> String {
        format!("torch=={self}{}", if self.is_open() { ".*" } else { "" })
    }

    fn is_open(&self) -> bool {
        self.version.release().len() == 2
    }
}

impl fmt::Display for TorchRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.version.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_as_exact_as_it_is_written() {
        let accepted = |request: &str| {
            let request = TorchRequest::parse(request).unwrap();
            ["2.1.0", "2.10.0", "2.1.2+cpu", "2.1.2+cu121"].map(|it| request.accepts(it))
        };
        assert_eq!(accepted("2.1"), [true, false, true, true]);
        assert_eq!(accepted("2.1.2"), [false, false, true, true]);
        assert_eq!(accepted("2.1.2+cpu"), [false, false, true, false]);
        for text in ["2", "latest", "2.1+cpu", "2.*", ""] {
            assert!(TorchRequest::parse(text).is_err(), "{text}");
        }
    }
}
