//! The names and text formats of Python packaging, as plain values. Nothing here touches the disk.
//!
//! `name`, `version`, `tags`, `requirement` and `license` are the basic values, each checked when it
//! is parsed. `wheel_name` joins the first three into a wheel's file name. `metadata`, `entry_points`,
//! `record` and `launcher` render the files that a wheel holds, and `headers` is the format that
//! METADATA and WHEEL share. `cuda_archs` and `nvidia` hold the like for CUDA: lists of GPU
//! architectures, and the names of NVIDIA's libraries on PyPI. `arch_filter` narrows such a list, and
//! `library_request` asks for such a library in certain versions.
//!
//! This module is part of the library's interface, so no public item may be removed or changed.

pub(crate) mod arch_filter;
pub mod cuda_archs;
pub mod entry_points;
pub mod headers;
pub mod launcher;
pub(crate) mod library_request;
pub(crate) mod license;
pub(crate) mod marker;
pub mod metadata;
pub mod name;
pub mod nvidia;
pub mod record;
pub mod requirement;
pub mod tags;
#[cfg(test)]
mod tests;
pub mod version;
pub mod wheel_name;
