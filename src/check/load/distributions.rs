//! The libraries of the other distributions that a wheel will be installed beside.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::members::is_named_like_library;
use crate::detect::{Distribution, SiteDirs};
use crate::loader::outside::FRAMEWORK_DIRS;
use crate::package::Wheel;
use crate::spec::name::Name;
use crate::spec::requirement::Requirement;
use crate::spec::version::{VersionSpecifiers, parse_version};

pub struct Distributions<'a> {
    site_dirs: &'a SiteDirs,
    real_site_dirs: Vec<PathBuf>,
    /// The libraries that installing the wheel would replace, by their real paths: those of its own
    /// earlier copy, and of versions that its requirements rule out.
    pub replaced: HashSet<PathBuf>,
    /// The normalised names of the distributions that the wheel requires.
    required: HashSet<String>,
    /// Every library that a RECORD lists, by its file name.
    recorded: OnceCell<HashMap<String, Vec<PathBuf>>>,
}

impl<'a> Distributions<'a> {
    pub fn new(wheel: &Wheel, site_dirs: &'a SiteDirs) -> Result<Self> {
        let mut requirements = HashMap::<String, Vec<_>>::new();
        for text in wheel.headers("METADATA")?.get_all("Requires-Dist") {
            if let Ok(requirement) = Requirement::parse(&text) {
                let same_name = requirements
                    .entry(requirement.name.normalized())
                    .or_default();
                same_name.push(requirement.specifiers);
            }
        }
        let is_replaced = |installed: &Distribution| {
            let (Ok(name), Ok(version)) = (
                Name::parse(&installed.name),
                parse_version(&installed.version.to_string()),
            ) else {
                return false;
            };
            let rules_out =
                |all: &Vec<VersionSpecifiers>| !all.iter().any(|it| it.contains(&version));
            name == wheel.name().name || requirements.get(&name.normalized()).is_some_and(rules_out)
        };
        let replaced = site_dirs.distributions().filter(is_replaced);
        let replaced = replaced.flat_map(|it| libraries_of(&it));
        Ok(Self {
            site_dirs,
            real_site_dirs: site_dirs.paths().flat_map(Path::canonicalize).collect(),
            replaced: replaced.flat_map(|it| it.canonicalize()).collect(),
            recorded: OnceCell::new(),
            required: requirements.into_keys().collect(),
        })
    }

    /// Whether the file at `real_path` is installed in a site directory.
    pub fn hold(&self, real_path: &Path) -> bool {
        self.real_site_dirs
            .iter()
            .any(|it| real_path.starts_with(it))
    }

    /// The libraries of the distributions that the wheel requires.
    pub fn required_libraries(&self) -> Vec<PathBuf> {
        let is_required = |it: &Distribution| {
            Name::parse(&it.name).is_ok_and(|name| self.required.contains(&name.normalized()))
        };
        let required = self.site_dirs.distributions().filter(is_required);
        required.flat_map(|it| libraries_of(&it)).collect()
    }

    /// Where torch and TensorFlow keep the libraries that importing them loads.
    pub fn framework_dirs(&self) -> Vec<PathBuf> {
        let of_site = |site: &Path| FRAMEWORK_DIRS.map(|dir| site.join(dir));
        self.site_dirs.paths().flat_map(of_site).collect()
    }

    /// The directories in which any distribution has a library of this name.
    pub fn dirs_with(&self, name: &str) -> &[PathBuf] {
        let recorded = self.recorded.get_or_init(|| {
            let mut dirs = HashMap::<_, Vec<_>>::new();
            for mut path in self
                .site_dirs
                .distributions()
                .flat_map(|it| libraries_of(&it))
            {
                let name = crate::detect::file_name(&path).to_string();
                path.pop();
                dirs.entry(name).or_default().push(path);
            }
            dirs
        });
        recorded.get(name).map_or(&[], Vec::as_slice)
    }
}

fn libraries_of(distribution: &Distribution) -> Vec<PathBuf> {
    let files = distribution.files().into_iter();
    files
        .filter(|file| file.to_str().is_some_and(is_named_like_library))
        .map(|file| distribution.site_dir().join(file))
        .collect()
}
