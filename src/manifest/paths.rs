//! Relative paths: those that must not lead out of their directory, such as paths in the wheel, and
//! those that messages show.

use std::path::{Component, Path};

use anyhow::Result;

use super::place::Located;
use crate::sys::paths::normalize;

/// `written` in normal form, checked to stay below the directory that messages call `root_name`.
/// That directory itself is `""`.
pub fn confined(written: &Located, root_name: &str) -> Result<Located> {
    let path = normalize(Path::new(written.as_str()));
    let is_name = |component| matches!(component, Component::Normal(_));
    if !path.components().all(is_name) {
        return Err(written.error(
            format!("`{written}` leads outside {root_name}"),
            "give a relative path without `..`",
        ));
    }
    if written.contains(|c: char| c.is_control() || c == '\\') {
        return Err(written.error(
            format!("{written:?} holds a backslash or a control character"),
            "separate directories with `/`",
        ));
    }
    Ok(written.place.holding(path.to_string_lossy().into_owned()))
}

/// Like [`confined`], for the path of a file.
pub fn confined_file(written: &Located, root_name: &str) -> Result<Located> {
    let path = confined(written, root_name)?;
    if path.is_empty() || written.ends_with('/') {
        return Err(written.error(
            format!("`{written}` is a directory"),
            "give the file's whole path",
        ));
    }
    Ok(path)
}

/// Like [`confined`], for a directory in the wheel.
pub fn wheel_dir(written: &Located) -> Result<Located> {
    confined(written, "the wheel")
}

/// `path` as a pattern in the manifest of the project at `root` would spell it.
pub fn shown(path: &Path, root: &Path) -> String {
    let from_project = path.strip_prefix(root).unwrap_or(path);
    from_project.display().to_string()
}
