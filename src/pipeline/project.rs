//! Reads the files that say how a project is built.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::sdist::nested_project;
use crate::detect::{entries, file_name};
use crate::manifest::{BuildFiles, Manifest};
use crate::sys::error::usage;
use crate::sys::text::read_text;

pub(super) const MANIFEST_FILE: &str = "pyproject.toml";
pub(super) const SETUP_SCRIPT: &str = "setup.py";

/// Which file of a project's directory is read: `pyproject.toml`, or a second manifest beside it.
#[derive(Debug, Clone, Default)]
pub struct ManifestFile(Option<String>);

impl ManifestFile {
    /// The file that `--manifest` names.
    pub fn named(written: &str) -> Result<Self> {
        let name = written.strip_prefix("./").unwrap_or(written);
        if name.contains('/') || matches!(name, "" | "." | "..") {
            return Err(usage(
                format!("--manifest takes a file name, and `{written}` is a path"),
                "give the file's directory as the project, and then its name alone",
            ));
        }
        Ok(Self((name != MANIFEST_FILE).then(|| name.to_owned())))
    }

    pub fn name(&self) -> &str {
        self.second().unwrap_or(MANIFEST_FILE)
    }

    /// The file's name, unless it is `pyproject.toml`.
    pub fn second(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// Whether `dir` is a project for this choice.
    pub fn is_in(&self, dir: &Path) -> bool {
        is_project(dir) || dir.join(self.name()).is_file()
    }
}

fn is_project(dir: &Path) -> bool {
    [MANIFEST_FILE, SETUP_SCRIPT]
        .iter()
        .any(|name| dir.join(name).is_file())
}

/// The project's manifest. Its root is a real path, as compilers will report it. In an unpacked
/// sdist, that may be a directory below `project`.
pub fn read_manifest(project: &Path, file: &ManifestFile) -> Result<Manifest> {
    if let Some(name) = file.second() {
        return read_second_manifest(project, name);
    }
    let text = manifest_text(project)?;
    parse(project, &text).or_else(|error| {
        let nested = project.join(nested_project(&text).ok_or(error)?);
        parse(&nested, &manifest_text(&nested)?)
    })
}

/// A `setup.py` and the like belong to the first project, so they have no say here.
fn read_second_manifest(project: &Path, name: &str) -> Result<Manifest> {
    let first = read_text(&project.join(MANIFEST_FILE)).ok();
    let nested = first.and_then(|text| nested_project(&text));
    let dir = project.join(nested.unwrap_or_default());
    if !dir.join(name).is_file() {
        return Err(usage(
            format!("there is no {name} in {}", project.display()),
            "--manifest names a file in the project's directory",
        ));
    }
    let path = utf8_path(&dir, name)?;
    let manifest = Manifest::parse(&path, &read_text(&path)?)?;
    match manifest.own_backend() {
        None => Ok(manifest),
        Some(backend) => Err(usage(
            format!(
                "{name} is for {}, which reads only {MANIFEST_FILE}",
                backend.package()
            ),
            "describe the build in its [tool.xbuild], or give that project a directory of its own",
        )),
    }
}

/// The real path of the file `name` in `dir`, which commands and expressions will hold as text.
fn utf8_path(dir: &Path, name: &str) -> Result<PathBuf> {
    let path = fs_err::canonicalize(dir)?.join(name);
    if path.to_str().is_none() {
        return Err(usage(
            format!("the path {} is not UTF-8", path.display()),
            "rename the directory",
        ));
    }
    Ok(path)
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
    text_if_present(&utf8_path(project, MANIFEST_FILE)?)
}

fn text_if_present(path: &Path) -> Result<String> {
    if path.is_file() {
        read_text(path)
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
    let text = text_if_present(&path)?;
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
