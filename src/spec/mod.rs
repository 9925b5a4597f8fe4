//! Names, versions, tags and the text formats of Python packaging. Touches nothing.

pub mod entry_points;
pub mod headers;
pub mod launcher;
pub mod metadata;
pub mod name;
pub mod record;
pub mod requirement;
pub mod tags;
pub mod version;
pub mod wheel_name;

pub mod cuda_archs;
pub mod nvidia;
