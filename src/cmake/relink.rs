//! Notes in each staged binary where the libraries that it was linked with are.
//!
//! CMake removes the run path of what it installs, so that knowledge would be lost. Relocation then
//! turns these entries into ones that hold once the wheel is installed, or repair follows them to
//! copy the libraries.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::file_api::Model;
use super::files_below;
use super::harvest::format_of;
use crate::binary::Format;
use crate::binary::elf::{Edits, Elf, Linking};
use crate::plan::cmake_job::{CmakeJob, Harvest, PACKAGES_DIR};
use crate::run_path::{self, LibraryDir, Patching, RunPath, RunPathRules};
use crate::sys::atomic::AtomicFile;
use crate::target::Os;

/// Patches every ELF file in the job's staging directory.
pub fn record_library_dirs(job: &CmakeJob, model: &Model) -> Result<()> {
    let staged: Vec<_> = files_below(&job.staging).collect();
    let relinker = Relinker::new(job, model, &staged);
    for path in &staged {
        if !path.is_symlink() && format_of(path)? == Some(Format::Elf) {
            relinker
                .patch(path)
                .with_context(|| format!("cannot set the search path of {}", path.display()))?;
        }
    }
    Ok(())
}

struct Relinker<'a> {
    job: &'a CmakeJob,
    model: &'a Model,
    rules: RunPathRules,
    staged_names: HashSet<&'a OsStr>,
    /// The directory of each file of the build tree, by the file's name.
    built_in: HashMap<OsString, PathBuf>,
}

impl<'a> Relinker<'a> {
    fn new(job: &'a CmakeJob, model: &'a Model, staged: &'a [PathBuf]) -> Self {
        let name_and_dir =
            |file: PathBuf| Some((file.file_name()?.to_owned(), file.parent()?.to_owned()));
        Self {
            job,
            model,
            rules: RunPathRules {
                system_dirs: model.standard_dirs.clone(),
                is_staging: true,
                ..RunPathRules::default()
            },
            staged_names: staged.iter().filter_map(|file| file.file_name()).collect(),
            built_in: files_below(&job.build_tree())
                .filter_map(name_and_dir)
                .collect(),
        }
    }

    fn patch(&self, path: &Path) -> Result<()> {
        let file = fs_err::File::open(path)?;
        let elf = match Elf::parse(&file) {
            Ok(elf) if elf.is_loadable() && elf.is_dynamic() => elf,
            // What cannot be loaded is the project's data.
            _ => return Ok(()),
        };

        let linking = elf.linking()?;
        let origin = path.parent().unwrap_or(path);
        let entries = self.run_path(origin, &linking).spell(Os::Linux, origin);
        let edits = Edits {
            search_path: run_path::edit(&linking, entries, Patching::Staging),
            ..Edits::default()
        };
        let Some(patch) = elf.patch(&edits)? else {
            return Ok(());
        };

        let permissions = file.metadata()?.permissions();
        let mut patched = AtomicFile::create(path)?;
        patched.file().set_permissions(permissions)?;
        std::io::copy(&mut patch.over(file), patched.file())?;
        patched.commit()?;
        Ok(())
    }

    /// The file's own entries, and then the directories of its libraries that were not staged.
    fn run_path(&self, origin: &Path, linking: &Linking) -> RunPath {
        let mut run_path = RunPath::default();
        let is_collected = self.job.harvest != Harvest::Install;
        for entry in linking.search_path() {
            let leads_into_build_tree = is_collected && entry.starts_with("$ORIGIN/");
            if !leads_into_build_tree {
                run_path.add_literal(entry);
            }
        }

        for library in &linking.needed {
            if !self.staged_names.contains(OsStr::new(library))
                && let Some(dir) = self.dir_of(library)
            {
                let dir = LibraryDir::new(dir, self.beside_packages(dir, origin));
                run_path.add_route(self.rules.route(dir));
            }
        }
        run_path
    }

    /// The directory that the linker took a library from.
    fn dir_of(&self, library: &str) -> Option<&PathBuf> {
        self.built_in.get(OsStr::new(library)).or_else(|| {
            let mut linked = self.model.library_dirs.iter();
            linked.find(|dir| dir.join(library).exists())
        })
    }

    /// Where a directory of site-packages would lie among the staged packages, if `origin` is among
    /// them. Naming the build's own environment would tie the cached result to it.
    fn beside_packages(&self, dir: &Path, origin: &Path) -> Option<PathBuf> {
        let packages = self.job.staging.join(PACKAGES_DIR);
        let mut sites = self.job.site_dirs.iter();
        let inside = sites.find_map(|site| dir.strip_prefix(site).ok())?;
        origin.starts_with(&packages).then(|| packages.join(inside))
    }
}
