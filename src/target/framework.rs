//! Python packages whose C++ ABI an extension is tied to.

use std::fmt;

use serde::{Serialize, Serializer};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameworkKind {
    Torch,
    Tensorflow,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Framework {
    pub name: FrameworkKind,
    /// The release, without any local label.
    pub version: String,
    /// The oldest release that the wheel serves, if it uses only the stable ABI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_abi: Option<MinorRelease>,
    /// Whether a flag chose the release, so that the label names it.
    #[serde(skip)]
    pub is_chosen: bool,
}

/// The first two numbers of a version, such as 2.11. torch's C++ ABI changes with each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MinorRelease(pub u32, pub u32);

impl MinorRelease {
    /// Reads the start of a version: `2.11`, `2.11.0+cpu` or `2.12.0a0`.
    pub fn of(version: &str) -> Option<Self> {
        let mut numbers = version.split(['.', '+']).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

impl fmt::Display for MinorRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl Serialize for MinorRelease {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FrameworkKind {
    /// Its name in `uses`, which is also that of its package.
    pub fn package(self) -> &'static str {
        match self {
            Self::Torch => "torch",
            Self::Tensorflow => "tensorflow",
        }
    }

    /// The framework that a name in `uses` stands for, if any.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Torch, Self::Tensorflow]
            .into_iter()
            .find(|kind| kind.package() == name)
    }
}
