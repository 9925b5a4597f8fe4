//! Reads the files that say how a project is built.

use std::path::Path;

use anyhow::Result;

use super::sdist::nested_project;
use crate::detect::{entries, file_name};
use crate::manifest::{BuildFiles, Manifest};
use crate::sys::error::usage;
use crate::sys::text::read_text;

pub(super) const MANIFEST_FILE: &str = "pyproject.toml";
pub(super) const SETUP_SCRIPT: &str = "setup.py";

pub fn is_project(dir: &Path) -> bool {
    [MANIFEST_FILE, SETUP_SCRIPT]
        .iter()
        .any(|name| dir.join(name).is_file())
}

/// The project's manifest. Its root is a real path, as compilers will report it. In an unpacked
/// sdist, that may be a directory below `project`.
pub fn read_manifest(project: &Path) -> Result<Manifest> {
    let text = manifest_text(project)?;
    parse(project, &text).or_else(|error| {
        let nested = project.join(nested_project(&text).ok_or(error)?);
        parse(&nested, &manifest_text(&nested)?)
    })
}

/// The text of `pyproject.toml`, which a project with a `setup.py` may lack.
fn manifest_text(project: &Path) -> Result<String> {
    if !is_project(project) {
        return Err(usage(
            format!(
                "there is no pyproject.toml or setup.py in {}",
                project.display()
            ),
            "give the project's directory, or write a manifest with `xbuild init`",
        ));
    }
    let path = fs_err::canonicalize(project)?.join(MANIFEST_FILE);
    if path.to_str().is_none() {
        return Err(usage(
            format!("the path {} is not UTF-8", path.display()),
            "rename the directory",
        ));
    }
    if path.is_file() {
        read_text(&path)
    } else {
        Ok(String::new())
    }
}

fn parse(project: &Path, text: &str) -> Result<Manifest> {
    let root = fs_err::canonicalize(project)?;
    Manifest::parse_beside(&root.join(MANIFEST_FILE), text, &build_files(&root))
}

/// The project in `root` as its own backend builds it, also if it is one that xbuild could build.
pub(super) fn read_for_own_backend(root: &Path) -> Result<Manifest> {
    let path = root.join(MANIFEST_FILE);
    let text = if path.is_file() {
        read_text(&path)?
    } else {
        String::new()
    };
    let files = BuildFiles {
        prefers_own_backend: true,
        ..build_files(root)
    };
    Manifest::parse_beside(&path, &text, &files)
}

fn build_files(root: &Path) -> BuildFiles {
    BuildFiles {
        names: entries(root)
            .iter()
            .map(|it| file_name(it).to_string())
            .collect(),
        setup_script: setup_script(root),
        prefers_own_backend: false,
    }
}

/// The text of `setup.py`. It is only searched for ASCII words, so its encoding does not matter.
pub fn setup_script(root: &Path) -> Option<String> {
    let bytes = std::fs::read(root.join(SETUP_SCRIPT)).ok()?;
    Some(
        String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .to_owned(),
    )
}

/// Refuses `-C` for a project that has no backend of its own to read it.
pub fn check_config_settings(manifest: &Manifest, settings: &[(String, String)]) -> Result<()> {
    match settings.first() {
        Some((key, _)) if manifest.own_backend().is_none() => Err(usage(
            format!("-C {key} is for a project's own backend, and xbuild builds this one itself"),
            "use the flag of that name, or a key of [tool.xbuild]",
        )),
        _ => Ok(()),
    }
}
