//! Python packages whose C++ ABI an extension is tied to.

use serde::Serialize;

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
