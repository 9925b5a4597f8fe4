//! An installed distribution, as its `.dist-info` or `.egg-info` describes it.

use std::path::{Path, PathBuf};

use super::SiteDirs;
use super::site_dirs::is_same_name;
use crate::detect::LooseVersion;
use crate::detect::prefix::{entries, file_name, text_of};
use crate::spec::name::Name;
use crate::target::Arch;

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

    /// The distributions that are installed in one site directory.
    pub fn all_in(site: &Path) -> impl Iterator<Item = Self> + use<> {
        entries(site).into_iter().filter_map(Self::at)
    }

    /// The name in the form in which names are compared.
    pub fn normalized_name(&self) -> String {
        Name::parse(&self.name).map_or_else(|_| self.name.clone(), |name| name.normalized())
    }

    /// The site directory that it is installed in.
    pub fn site_dir(&self) -> &Path {
        self.metadata_dir.parent().unwrap_or(&self.metadata_dir)
    }

    /// The files that its RECORD lists inside the site directory, relative to that.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = self.recorded_paths();
        files.retain(|path| path.is_relative() && path.iter().all(|part| part != ".."));
        files
    }

    /// The commands that it has installed.
    pub fn scripts(&self) -> Vec<PathBuf> {
        let site = self.site_dir();
        let is_in_bin = |path: &PathBuf| path.parent().is_some_and(|dir| dir.ends_with("bin"));
        // After `pip install --target`, they are in the site directory's `bin`. pip records where
        // they were before it moved them, and uv where they are.
        let locate = |path: PathBuf| {
            let moved = site.join("bin").join(file_name(&path));
            if path.starts_with("..") && !moved.exists() {
                Some(site.join(path))
            } else {
                (path.starts_with("..") || path.starts_with("bin")).then_some(moved)
            }
        };
        let paths = self.recorded_paths().into_iter();
        paths.filter(is_in_bin).filter_map(locate).collect()
    }

    /// The text of its `entry_points.txt`, which is empty if it has none.
    pub fn entry_points(&self) -> String {
        text_of(&self.metadata_dir.join("entry_points.txt"))
    }

    fn recorded_paths(&self) -> Vec<PathBuf> {
        let record = text_of(&self.metadata_dir.join("RECORD"));
        csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(record.as_bytes())
            .records()
            .filter_map(|row| Some(PathBuf::from(row.ok()?.get(0)?)))
            .collect()
    }

    /// Whether its wheel was for any platform.
    pub fn is_pure(&self) -> bool {
        self.has_tag_ending_in("-any")
    }

    /// Whether its wheel was for this processor in particular.
    pub fn is_for(&self, arch: Arch) -> bool {
        self.has_tag_ending_in(&format!("_{arch}"))
    }

    fn has_tag_ending_in(&self, end: &str) -> bool {
        let wheel = text_of(&self.metadata_dir.join("WHEEL"));
        wheel
            .lines()
            .any(|line| line.starts_with("Tag:") && line.trim_end().ends_with(end))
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

    pub fn distributions(&self) -> impl Iterator<Item = Distribution> {
        self.paths().flat_map(Distribution::all_in)
    }
}
