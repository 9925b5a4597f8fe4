//! The parts of `[tool.xbuild.prebuilt]` that need the manifest or a wheel's format. The build
//! backend does the rest: it chooses a published wheel and downloads it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::project::{ManifestFile, read_manifest};
use super::project_files::DiskFiles;
use crate::manifest::PrebuiltSettings;
use crate::package::{Member, Members, Wheel, WriteOptions};
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::spec::version::{Version, parse_version};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::text::read_text;

const PKG_INFO: &str = "PKG-INFO";
/// The file at the top of an sdist that has the SHA-256 of each other file. A published wheel must
/// not stand in for sources that someone has patched.
const DIGESTS_FILE: &str = ".xbuild-digests.json";

/// An unpacked sdist whose wheels are published.
#[derive(Serialize)]
pub struct PublishedSdist {
    /// The project's normalised name.
    name: String,
    version: Version,
    /// The `Requires-Dist` of PKG-INFO.
    requires: Vec<String>,
    /// A file that is no longer as the sdist had it.
    changed_file: Option<String>,
    #[serde(flatten)]
    settings: PrebuiltSettings,
}

/// `None` if `top` is not the top of an unpacked sdist, or if its manifest names no index.
pub fn published_sdist(top: &Path, env: &Env) -> Result<Option<PublishedSdist>> {
    if !top.join(PKG_INFO).is_file() || top.join(".git").exists() {
        return Ok(None);
    }
    let manifest = read_manifest(top, &ManifestFile::default())?;
    let files = DiskFiles::new(manifest.root(), env, Vec::new());
    let Some(settings) = manifest.prebuilt(env, &files)? else {
        return Ok(None);
    };
    let name = Name::parse(manifest.name())?;
    let headers = Headers::parse(&read_text(&top.join(PKG_INFO))?);
    let stated_name = headers.get("Name").and_then(|it| Name::parse(&it).ok());
    let Some(version) = headers
        .get("Version")
        .filter(|_| stated_name == Some(name.clone()))
    else {
        return Ok(None);
    };
    Ok(Some(PublishedSdist {
        name: name.normalized(),
        version: parse_version(&version).context("cannot use PKG-INFO")?,
        requires: headers.get_all("Requires-Dist"),
        changed_file: first_changed_file(top)?,
        settings,
    }))
}

/// Adds the file by which `published_sdist` tells whether the others have changed.
pub(super) fn add_digests(members: &mut Members) -> Result<()> {
    let digests = members
        .iter()
        .filter(|member| ![PKG_INFO, DIGESTS_FILE].contains(&member.path.as_str()))
        .map(|member| Ok((&member.path, member.content.digest()?)))
        .collect::<Result<BTreeMap<_, _>>>()?;
    let text = serde_json::to_string_pretty(&digests)? + "\n";
    members.replace(Member::bytes(DIGESTS_FILE, text))
}

fn first_changed_file(top: &Path) -> Result<Option<String>> {
    let path = top.join(DIGESTS_FILE);
    // An sdist has none if the index was named only later, as by a variable.
    if !path.exists() {
        return Ok(None);
    }
    let Ok(digests) = serde_json::from_str::<BTreeMap<String, Digest>>(&read_text(&path)?) else {
        return Ok(Some(DIGESTS_FILE.to_owned()));
    };
    let changed = digests
        .into_iter()
        .find(|(file, digest)| Digest::of_file(&top.join(file)).ok() != Some(*digest));
    Ok(changed.map(|(file, _)| file))
}

/// Writes `wheel` into `out` under another version, and returns the path.
pub fn write_with_version(
    wheel: &Path,
    version: Version,
    out: &Path,
    options: WriteOptions,
) -> Result<PathBuf> {
    let mut wheel = Wheel::read(wheel, options.threads)?;
    wheel.set_version(version)?;
    Ok(wheel.write(out, options)?.path)
}
