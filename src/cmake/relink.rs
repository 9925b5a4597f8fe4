//! Makes staged binaries find their libraries from where they will be installed.
//!
//! CMake leaves a binary either the paths of its build tree or, once installed, none at all.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::file_api::Model;
use super::files_below;
use super::harvest::format_of;
use crate::elf::{Edits, Elf, Format, Linking, SearchPath};
use crate::plan::cmake_job::{Harvest, Job, PACKAGES_DIR};
use crate::sys::atomic::AtomicFile;
use crate::sys::paths::{from_origin, normalize};

const ORIGIN: &str = "$ORIGIN";

struct Places<'a> {
    job: &'a Job,
    model: &'a Model,
    project: &'a Path,
    /// Each staged file's name, and the directories below `staging` that hold one.
    staged: HashMap<String, Vec<PathBuf>>,
}

/// Returns a warning for each library that was built and is needed, but was left behind.
pub fn mend_search_paths(job: &Job, model: &Model, project: &Path) -> Result<Vec<String>> {
    let in_wheel = |file: &Path| Some(file.strip_prefix(&job.staging).ok()?.parent()?.to_owned());
    let files: Vec<_> = files_below(&job.staging).filter_map(|file| Some((in_wheel(&file)?, file))).collect();
    let mut places = Places { job, model, project, staged: HashMap::new() };
    for (dir, file) in &files {
        places.staged.entry(name_of(file)).or_default().push(dir.clone());
    }
    let built: Vec<_> = files_below(&job.build_tree()).map(|file| name_of(&file)).collect();
    let mut warnings = Vec::new();
    for (dir, path) in files.iter().filter(|(_, path)| !path.is_symlink()) {
        if format_of(path)? != Some(Format::Elf) {
            continue;
        }
        let file = fs_err::File::open(path)?;
        let Ok(elf) = Elf::parse(&file) else { continue };
        if !elf.is_loadable() || !elf.is_dynamic() {
            continue;
        }
        let linking = elf.linking().with_context(|| format!("cannot read {}", path.display()))?;
        for name in linking.needed.iter().filter(|name| built.contains(name) && !places.staged.contains_key(*name)) {
            let user = name_of(path);
            warnings
                .push(format!("warning: {user} needs {name}, which was built but is neither installed nor collected"));
        }
        let entries = places.search_path(dir, &linking);
        let search_path = match (&linking.rpath, &linking.runpath) {
            (Some(_), None) => SearchPath::Rpath(entries),
            _ => SearchPath::Runpath(entries),
        };
        let edits = Edits { search_path: Some(search_path), ..Edits::default() };
        if let Some(patch) = elf.patch(&edits).with_context(|| format!("cannot edit {}", path.display()))? {
            let mut patched = AtomicFile::create(path)?;
            patched.file().set_permissions(file.metadata()?.permissions())?;
            std::io::copy(&mut patch.over(file), patched.file())?;
            patched.commit()?;
        }
    }
    Ok(warnings)
}

impl Places<'_> {
    /// For a binary in the directory `here` below `staging`.
    fn search_path(&self, here: &Path, linking: &Linking) -> Vec<String> {
        let declared = linking.search_path();
        let absolute = || declared.iter().map(|entry| normalize(Path::new(entry))).filter(|dir| dir.is_absolute());
        // In a collected file, other relative entries lead to parts of the build tree.
        let is_meant = |entry: &str| entry == ORIGIN || entry.starts_with('$') && self.job.harvest == Harvest::Install;
        let mut entries: Vec<_> = declared.iter().filter(|entry| is_meant(entry)).map(ToString::to_string).collect();
        for name in &linking.needed {
            entries.extend(match self.staged.get(name) {
                Some(dirs) => way_to(here, dirs.iter().find(|dir| *dir == here).unwrap_or(&dirs[0])),
                None => {
                    let mut dirs = absolute().chain(self.model.library_dirs.iter().cloned());
                    dirs.find(|dir| dir.join(name).exists()).and_then(|dir| self.way_outside(here, &dir))
                }
            });
        }
        entries.extend(absolute().filter_map(|dir| self.way_outside(here, &dir)));
        indexmap::IndexSet::<String>::from_iter(entries).into_iter().collect()
    }

    fn way_outside(&self, here: &Path, dir: &Path) -> Option<String> {
        if let Ok(staged) = dir.strip_prefix(&self.job.staging) {
            return way_to(here, staged);
        }
        if let Some(inside) = self.job.site_dirs.iter().find_map(|site| dir.strip_prefix(site).ok()) {
            return way_to(here, &Path::new(PACKAGES_DIR).join(inside));
        }
        let is_passing = dir.starts_with(self.project) || dir.starts_with(&self.job.work_dir) || dir.ends_with("stubs");
        (!is_passing && !self.model.standard_dirs.iter().any(|standard| standard == dir))
            .then(|| dir.display().to_string())
    }
}

/// Installers decide where scripts and data land, so no relative path leads to them or from them.
fn way_to(here: &Path, there: &Path) -> Option<String> {
    (here.iter().next() == there.iter().next()).then(|| from_origin(ORIGIN, here, there))
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
