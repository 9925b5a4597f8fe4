//! The kind of GPU that a wheel is for.

use serde::Serialize;

/// A GPU vendor's toolkit, with the major and minor version that the wheel is built with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Gpu {
    Cuda(u32, u32),
}
