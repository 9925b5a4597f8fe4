//! An sdist has no git repository, so it records the version and the commit in files. This reads
//! them back when the project is an unpacked sdist.

use anyhow::{Context, Result};
use pep440_rs::Version;

use crate::manifest::Manifest;
use crate::manifest::inputs::ProjectFiles;
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::spec::version::parse_version;

/// The file in which an sdist keeps `project.git_hash`.
pub const GIT_HASH_FILE: &str = ".git-commit";

/// The version of the sdist that the project was unpacked from. `None` if it has no `PKG-INFO`, or
/// one for another project.
pub fn sdist_version(manifest: &Manifest, files: &dyn ProjectFiles) -> Result<Option<Version>> {
    let Some(text) = read_if_present("PKG-INFO", manifest, files)? else {
        return Ok(None);
    };
    let headers = Headers::parse(&text);
    let name = headers.get("Name").and_then(|name| Name::parse(&name).ok());
    match headers.get("Version") {
        Some(version) if name.as_ref() == Some(&manifest.name) => Ok(Some(
            parse_version(&version).context("cannot use PKG-INFO")?,
        )),
        _ => Ok(None),
    }
}

/// The project's commit, if it is known. An unpacked sdist never takes the commit of a repository
/// that merely surrounds it.
pub fn git_hash(manifest: &Manifest, files: &dyn ProjectFiles) -> Result<Option<String>> {
    if has_own_repository(manifest, files) {
        return files.git_hash();
    }
    match read_if_present(GIT_HASH_FILE, manifest, files)? {
        Some(text) => Ok(Some(text.trim().to_owned())),
        None if sdist_version(manifest, files)?.is_some() => Ok(None),
        None => files.git_hash(),
    }
}

/// Whether the project's directory is the top of a git repository.
pub fn has_own_repository(manifest: &Manifest, files: &dyn ProjectFiles) -> bool {
    files.kind(&manifest.root().join(".git")).is_some()
}

/// The text of the file `name` in the project's directory, if there is one.
fn read_if_present(
    name: &str,
    manifest: &Manifest,
    files: &dyn ProjectFiles,
) -> Result<Option<String>> {
    let path = manifest.root().join(name);
    if files.kind(&path).is_none() {
        return Ok(None);
    }
    files.read_text(&path).map(Some)
}
