//! What an index says of one wheel or sdist.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;

use crate::package::{WheelFile, limits};
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::spec::version::{Version, parse_version};
use crate::sys::digest::Digest;
use crate::sys::error::failure;

/// The index of files with no label.
pub const UNLABELLED: &str = "cpu";

pub struct Distribution {
    pub path: PathBuf,
    pub file_name: String,
    pub name: Name,
    pub version: Version,
    /// The text of METADATA or PKG-INFO.
    pub metadata: String,
    pub digest: Digest,
    pub size: u64,
}

pub fn is_distribution(path: &Path) -> bool {
    [".whl", ".tar.gz"]
        .iter()
        .any(|ending| path.to_string_lossy().ends_with(ending))
}

impl Distribution {
    pub fn read(path: &Path) -> Result<Self> {
        let file_name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let (name, version, metadata) = if file_name.ends_with(".whl") {
            let wheel = WheelFile::open(path)?;
            (wheel.name.name, wheel.name.version, wheel.metadata)
        } else {
            read_sdist(path, &file_name).map_err(|error| {
                failure(
                    format!("{} is not a valid sdist: {error:#}", path.display()),
                    "move it elsewhere",
                )
            })?
        };
        let (digest, size) = (Digest::of_file(path)?, fs_err::metadata(path)?.len());
        Ok(Self {
            path: path.to_owned(),
            file_name,
            name,
            version,
            metadata,
            digest,
            size,
        })
    }

    pub fn is_wheel(&self) -> bool {
        self.file_name.ends_with(".whl")
    }

    /// The local version without what names a commit, so that nightly builds share the index of their variant.
    pub fn label(&self) -> String {
        let segments = self.version.local().iter().map(ToString::to_string);
        let variant: Vec<_> = segments
            .filter(|segment| !names_a_commit(segment))
            .collect();
        if variant.is_empty() {
            UNLABELLED.to_owned()
        } else {
            variant.join(".")
        }
    }

    pub fn path_in_site(&self) -> PathBuf {
        [&self.label(), &self.name.normalized(), &self.file_name]
            .into_iter()
            .collect()
    }
}

/// `g1a2b3c4d` and `dirty`, as versions from git have them, and setuptools-scm's `d20240131`.
fn names_a_commit(segment: &str) -> bool {
    let is_hex = |digits: &str| digits.len() >= 7 && digits.chars().all(|c| c.is_ascii_hexdigit());
    segment == "dirty" || segment.strip_prefix(['g', 'd']).is_some_and(is_hex)
}

fn read_sdist(path: &Path, file_name: &str) -> Result<(Name, Version, String)> {
    let (name, version) = file_name
        .trim_end_matches(".tar.gz")
        .rsplit_once('-')
        .context("its name has no version")?;
    let (name, version) = (Name::parse(name)?, parse_version(version)?);
    let mut archive =
        tar::Archive::new(GzDecoder::new(fs_err::File::open(path)?).take(limits::UNPACKED_SIZE));
    // Raw, since a record that extends a header would be read into memory whatever its size.
    for entry in archive.entries()?.raw(true) {
        let entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.iter().skip(1).eq(["PKG-INFO"]) {
            limits::check_fits_in_memory("PKG-INFO", entry.size())?;
            let metadata = io::read_to_string(entry)?;
            let stated = Headers::parse(&metadata)
                .get("Version")
                .context("PKG-INFO has no Version")?;
            ensure!(
                parse_version(&stated)? == version,
                "its file name says {version}, but PKG-INFO says {stated}"
            );
            return Ok((name, version, metadata));
        }
    }
    bail!("it has no PKG-INFO")
}
