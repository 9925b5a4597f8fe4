//! An installed distribution, as its `.dist-info` or `.egg-info` describes it.

use std::path::{Path, PathBuf};

use super::SiteDirs;
use super::site_dirs::is_same_name;
use crate::detect::LooseVersion;
use crate::detect::prefix::{entries, file_name, text_of};

#[derive(Debug, Clone, PartialEq)]
pub struct Distribution {
    pub name: String,
    pub version: LooseVersion,
    /// The `.dist-info` or `.egg-info` directory.
    pub metadata_dir: PathBuf,
}

impl Distribution {
    fn at(metadata_dir: PathBuf) -> Option<Self> {
        let name = file_name(&metadata_dir);
        let stem = name
            .strip_suffix(".dist-info")
            .or(name.strip_suffix(".egg-info"))?;
        let mut parts = stem.split('-');
        Some(Self {
            name: parts.next()?.to_owned(),
            version: LooseVersion::new(parts.next()?),
            metadata_dir,
        })
    }

    /// The site directory that it is installed in.
    pub fn site_dir(&self) -> &Path {
        self.metadata_dir.parent().unwrap_or(&self.metadata_dir)
    }

    /// The files that its RECORD lists inside the site directory, relative to that.
    pub fn files(&self) -> Vec<PathBuf> {
        let record = text_of(&self.metadata_dir.join("RECORD"));
        csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(record.as_bytes())
            .records()
            .filter_map(|row| Some(PathBuf::from(row.ok()?.get(0)?)))
            .filter(|path| path.is_relative() && path.iter().all(|part| part != ".."))
            .collect()
    }

    /// Whether its wheel was for any platform.
    pub fn is_pure(&self) -> bool {
        let wheel = text_of(&self.metadata_dir.join("WHEEL"));
        wheel
            .lines()
            .any(|line| line.starts_with("Tag:") && line.trim_end().ends_with("-any"))
    }
}

impl SiteDirs {
    pub fn distribution(&self, name: &str) -> Option<Distribution> {
        self.distributions()
            .find(|found| is_same_name(&found.name, name))
    }

    /// The distribution that installed a top-level package. Most have the package's name.
    pub fn distribution_of_package(&self, package: &str) -> Option<Distribution> {
        self.find(package)?;
        let has_package =
            |found: &Distribution| found.files().iter().any(|file| file.starts_with(package));
        self.distribution(package)
            .or_else(|| self.distributions().find(has_package))
    }

    fn distributions(&self) -> impl Iterator<Item = Distribution> {
        self.paths().flat_map(entries).filter_map(Distribution::at)
    }
}
