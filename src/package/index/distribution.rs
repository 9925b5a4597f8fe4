//! What an index says of one wheel or sdist.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::package::limits;
use crate::package::wheel::WheelFile;
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::spec::version::{Version, parse_version};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::target::Gpu;

const WHEEL_SUFFIX: &str = ".whl";
const SDIST_SUFFIX: &str = ".tar.gz";

/// A wheel or an sdist on disk.
#[derive(Clone)]
pub struct DistributionFile {
    pub path: PathBuf,
    pub file_name: String,
    /// The name of the project.
    pub name: Name,
    pub version: Version,
    /// The text of METADATA or PKG-INFO.
    pub metadata: String,
    /// A wheel's `xbuild.json`, which says how it was built.
    pub record: Option<Value>,
    /// The SHA-256 of the whole file.
    pub digest: Digest,
    pub size: u64,
}

/// Whether `path` is named like a wheel or an sdist.
pub fn is_distribution(path: &Path) -> bool {
    let path = path.to_string_lossy();
    path.ends_with(WHEEL_SUFFIX) || path.ends_with(SDIST_SUFFIX)
}

impl DistributionFile {
    pub fn read(path: &Path) -> Result<Self> {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut record = None;
        let (name, version, metadata) = if file_name.ends_with(WHEEL_SUFFIX) {
            let wheel = WheelFile::open(path)?;
            let text = wheel.read_dist_info("xbuild.json").ok();
            record = text.and_then(|text| serde_json::from_str(&text).ok());
            (wheel.name.name, wheel.name.version, wheel.metadata)
        } else {
            read_sdist(path, &file_name).map_err(|error| {
                let message = format!("{} is not a valid sdist: {error:#}", path.display());
                failure(message, "move it elsewhere")
            })?
        };
        Ok(Self {
            path: path.to_owned(),
            file_name: file_name.into_owned(),
            name,
            version,
            metadata,
            record,
            digest: Digest::of_file(path)?,
            size: fs_err::metadata(path)?.len(),
        })
    }

    pub fn is_wheel(&self) -> bool {
        self.file_name.ends_with(WHEEL_SUFFIX)
    }

    /// The values of `Requires-Dist`.
    pub fn requirements(&self) -> Vec<String> {
        Headers::parse(&self.metadata).get_all("Requires-Dist")
    }

    /// The version without the label of its variant. A commit stays in it.
    pub fn release_version(&self) -> Version {
        let mut commit = self.version.local().to_vec();
        commit.retain(|segment| names_a_commit(&segment.to_string()));
        self.version.clone().with_local(commit)
    }

    /// The label of the index that lists this file. It is the local version without the segments
    /// that name a commit, so that nightly builds share the index of their variant.
    pub fn index_label(&self) -> String {
        let segments = self.version.local().iter().map(ToString::to_string);
        let kept: Vec<_> = segments.filter(|it| !names_a_commit(it)).collect();
        if kept.is_empty() {
            Gpu::NONE_LABEL.to_owned()
        } else {
            kept.join(".")
        }
    }

    /// Where the file goes, relative to the site.
    pub fn path_in_site(&self) -> PathBuf {
        Path::new(&self.index_label())
            .join(self.name.normalized())
            .join(&self.file_name)
    }
}

/// Whether a segment of a local version is like git's `g1a2b3c4d` or `dirty`, or like
/// setuptools-scm's `d20240131`.
fn names_a_commit(segment: &str) -> bool {
    let is_hex = |digits: &str| digits.len() >= 7 && digits.chars().all(|c| c.is_ascii_hexdigit());
    segment == "dirty" || segment.strip_prefix(['g', 'd']).is_some_and(is_hex)
}

/// The name and version in an sdist's file name, and the text of its PKG-INFO, which must agree.
fn read_sdist(path: &Path, file_name: &str) -> Result<(Name, Version, String)> {
    let (name, version) = file_name
        .trim_end_matches(SDIST_SUFFIX)
        .rsplit_once('-')
        .context("its name has no version")?;
    let name = Name::parse(name)?;
    let version = parse_version(version)?;

    let pkg_info = read_pkg_info(path)?;
    let stated = Headers::parse(&pkg_info)
        .get("Version")
        .context("PKG-INFO has no Version")?;
    ensure!(
        parse_version(&stated)? == version,
        "its file name says {version}, but PKG-INFO says {stated}"
    );
    Ok((name, version, pkg_info))
}

fn read_pkg_info(sdist: &Path) -> Result<String> {
    let tar = GzDecoder::new(fs_err::File::open(sdist)?).take(limits::MAX_UNPACKED_SIZE);
    let mut archive = tar::Archive::new(tar);
    // Without `raw`, a record that extends a header would be read into memory whatever its size.
    for entry in archive.entries()?.raw(true) {
        let entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.iter().skip(1).eq(["PKG-INFO"]) {
            limits::check_fits_in_memory("PKG-INFO", entry.size())?;
            return Ok(io::read_to_string(entry)?);
        }
    }
    bail!("it has no PKG-INFO")
}
