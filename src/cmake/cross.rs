//! Refuses a cross build that compiled against this machine's copy of a native Python package.
//!
//! A project may ask the interpreter where numpy's or torch's headers are. The interpreter is this
//! machine's, and such headers can hold the sizes of its processor's types.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files_below;
use crate::detect::{SiteDir, SiteDirs};
use crate::exec::{locate, prerequisites};
use crate::plan::cmake_job::CmakeJob;
use crate::sys::error::failure;

pub fn check_headers(job: &CmakeJob) -> Result<()> {
    if job.interpreter_site_dirs.is_empty() {
        return Ok(());
    }
    let interpreter_dirs = site_dirs(&job.interpreter_site_dirs);
    let target_dirs = site_dirs(&job.site_dirs);
    for header in &compiled_files(&job.build_tree())? {
        let Some(relative) = interpreter_dirs.relative(header) else {
            continue;
        };
        // NVIDIA's headers are the same for every processor.
        if relative.starts_with("nvidia") {
            continue;
        }
        let is_harmless = match target_dirs.find(&relative) {
            Some(counterpart) => fs_err::read(counterpart)? == fs_err::read(header)?,
            None => is_in_pure_distribution(&interpreter_dirs, &relative),
        };
        if !is_harmless {
            return Err(failure(
                format!(
                    "the CMake project `{}` compiled against {}, which is for this machine and \
                     not for the wheel's processor",
                    job.name,
                    header.display()
                ),
                "list its package in [build-system].requires, and take its headers from \
                 find_package (Python::NumPy, for numpy) instead of asking the interpreter",
            ));
        }
    }
    Ok(())
}

/// The sources and headers that the depfiles in the build tree name.
fn compiled_files(tree: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut names = BTreeSet::new();
    for file in files_below(tree) {
        if file.to_string_lossy().ends_with(".o.d") || file.ends_with("depend.make") {
            names.extend(prerequisites(&String::from_utf8_lossy(&fs_err::read(
                file,
            )?)));
        }
    }
    Ok(names
        .iter()
        .filter_map(|name| locate(&tree.join(name)))
        .collect())
}

fn site_dirs(paths: &[PathBuf]) -> SiteDirs {
    let site_dir = |path: &PathBuf| SiteDir {
        path: path.clone(),
        is_temporary: false,
    };
    paths.iter().map(site_dir).collect()
}

fn is_in_pure_distribution(site_dirs: &SiteDirs, relative: &Path) -> bool {
    let package = relative.iter().next().and_then(|name| name.to_str());
    package
        .and_then(|package| site_dirs.distribution_of_package(package))
        .is_some_and(|distribution| distribution.is_pure())
}
