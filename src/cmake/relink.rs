//! Notes in each staged binary where the libraries that it was linked with are.
//!
//! CMake removes the search path of what it installs, so that knowledge would be lost. Packing then turns these
//! entries into ones that hold once the wheel is installed, or repair follows them to copy the libraries.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexSet;

use super::file_api::Model;
use super::files_below;
use super::harvest::format_of;
use crate::binary::Format;
use crate::binary::elf::{Edits, Elf, Linking, SearchPath};
use crate::plan::cmake_job::{CmakeJob, Harvest, PACKAGES_DIR};
use crate::sys::atomic::AtomicFile;
use crate::sys::paths::from_origin;

struct Places<'a> {
    job: &'a CmakeJob,
    model: &'a Model,
    staged: HashSet<OsString>,
    /// The directory of each file of the build tree, by its name.
    built: HashMap<OsString, PathBuf>,
}

pub fn record_library_dirs(job: &CmakeJob, model: &Model) -> Result<()> {
    let split = |file: PathBuf| Some((file.file_name()?.to_owned(), file.parent()?.to_owned()));
    let staged = files_below(&job.staging)
        .filter_map(split)
        .map(|(name, _)| name)
        .collect();
    let places = Places {
        job,
        model,
        staged,
        built: files_below(&job.build_tree()).filter_map(split).collect(),
    };
    for path in files_below(&job.staging)
        .filter(|path| !path.is_symlink())
        .collect::<Vec<_>>()
    {
        if format_of(&path)? == Some(Format::Elf) {
            places
                .record_in(&path)
                .with_context(|| format!("cannot set the search path of {}", path.display()))?;
        }
    }
    Ok(())
}

impl Places<'_> {
    fn record_in(&self, path: &Path) -> Result<()> {
        let file = fs_err::File::open(path)?;
        // What cannot be loaded is the project's data.
        let Some(elf) = Elf::parse(&file)
            .ok()
            .filter(|elf| elf.is_loadable() && elf.is_dynamic())
        else {
            return Ok(());
        };
        let linking = elf.linking()?;
        let entries = self.search_path(path.parent().unwrap_or(path), &linking);
        let is_rpath = linking.rpath.is_some() && linking.runpath.is_none();
        let search_path = if is_rpath {
            SearchPath::Rpath(entries)
        } else {
            SearchPath::Runpath(entries)
        };
        if let Some(patch) = elf.patch(&Edits {
            search_path: Some(search_path),
            ..Edits::default()
        })? {
            let mut patched = AtomicFile::create(path)?;
            patched
                .file()
                .set_permissions(file.metadata()?.permissions())?;
            std::io::copy(&mut patch.over(file), patched.file())?;
            patched.commit()?;
        }
        Ok(())
    }

    fn search_path(&self, here: &Path, linking: &Linking) -> Vec<String> {
        // In a collected file, these lead to other parts of the build tree.
        let is_left_over =
            |entry: &str| self.job.harvest != Harvest::Install && entry.starts_with("$ORIGIN/");
        let kept = linking
            .search_path()
            .into_iter()
            .filter(|entry| !is_left_over(entry))
            .map(String::from);
        let outside = linking
            .needed
            .iter()
            .filter(|name| !self.staged.contains(OsStr::new(name)));
        let added = outside
            .filter_map(|name| self.dir_of(name))
            .map(|dir| self.spell(here, dir));
        kept.chain(added)
            .collect::<IndexSet<_>>()
            .into_iter()
            .collect()
    }

    fn dir_of(&self, library: &str) -> Option<&PathBuf> {
        let linked = self
            .model
            .library_dirs
            .iter()
            .find(|dir| dir.join(library).exists());
        self.built
            .get(OsStr::new(library))
            .or(linked)
            .filter(|dir| !self.model.standard_dirs.contains(dir))
    }

    /// Naming the build's own environment would tie the cached result to it.
    fn spell(&self, here: &Path, dir: &Path) -> String {
        let packages = self.job.staging.join(PACKAGES_DIR);
        match self
            .job
            .site_dirs
            .iter()
            .find_map(|site| dir.strip_prefix(site).ok())
        {
            Some(inside) if here.starts_with(&packages) => {
                from_origin("$ORIGIN", here, &packages.join(inside))
            }
            _ => dir.display().to_string(),
        }
    }
}
