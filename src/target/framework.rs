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
    /// The framework that a name in `uses` stands for, if any.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "torch" => Some(Self::Torch),
            "tensorflow" => Some(Self::Tensorflow),
            _ => None,
        }
    }
}
