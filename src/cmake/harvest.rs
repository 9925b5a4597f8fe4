//! Gets the results out of the build tree and into the staging directory.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::file_api::Model;
use super::files_below;
use super::invoke::Cmake;
use crate::binary::{Format, SNIFF_LENGTH, sniff};
use crate::plan::cmake_job::{CmakeJob, Harvest, PACKAGES_DIR};
use crate::sys::env::Env;
use crate::sys::error::{failure, usage};
use crate::sys::glob::{self, Glob, Wildcards};
use crate::sys::paths::normalize;
use crate::sys::process::output_of;

/// Refuses install rules that would write into the source tree, a Python environment or the system.
pub fn check_destinations(job: &CmakeJob, model: &Model) -> Result<()> {
    let discarded = job
        .defines
        .iter()
        .find(|(name, _)| name == "SKBUILD_NULL_DIR")
        .map(|(_, dir)| Path::new(dir));
    let allowed = || discarded.into_iter().chain([job.staging.as_path()]);
    let escapes = |dest: &&PathBuf| {
        !allowed().any(|dir| normalize(&job.install_prefix.join(dest)).starts_with(dir))
    };
    match model.destinations.iter().find(escapes) {
        Some(dest) if job.harvest == Harvest::Install => Err(failure(
            format!(
                "the CMake project `{}` installs into {}, which is outside the wheel",
                job.name,
                dest.display()
            ),
            "give install() a relative DESTINATION, or take the files from the build tree with `collect`",
        )),
        _ => Ok(()),
    }
}

pub fn fill_staging(job: &CmakeJob, cmake: &mut Cmake, env: &Env) -> Result<()> {
    match &job.harvest {
        Harvest::Collect(patterns) => collect(job, patterns, env),
        Harvest::Install => {
            cmake.install()?;
            files_below(&job.staging).next().map(drop).ok_or_else(|| {
                failure(
                    format!("the CMake project `{}` installs nothing", job.name),
                    "add install() rules to it, or take the files from the build tree with `collect`",
                )
            })
        }
    }
}

fn collect(job: &CmakeJob, patterns: &[(String, PathBuf)], env: &Env) -> Result<()> {
    let tree = job.build_tree();
    let is_cmakes_own = |path: &Path| {
        path.iter()
            .any(|part| part == "CMakeFiles" || part == ".cmake")
    };
    let built =
        files_below(&tree).filter_map(|path| Some(path.strip_prefix(&tree).ok()?.to_owned()));
    let built: Vec<_> = built.filter(|path| !is_cmakes_own(path)).collect();
    let mut origins = HashMap::new();
    for (glob, dir) in patterns {
        let pattern = Glob::new(glob).map_err(|error| {
            usage(
                format!("`{glob}` in `collect` is not a glob: {error}"),
                "correct the pattern",
            )
        })?;
        let matches: Vec<_> = built
            .iter()
            .filter(|path| glob::matches(&pattern, path, Wildcards::WithinName))
            .collect();
        if matches.is_empty() {
            return Err(failure(
                format!(
                    "`{glob}` in `collect` matches nothing that the CMake project `{}` built",
                    job.name
                ),
                format!(
                    "patterns start at {}; begin one with `**/` to match at any depth",
                    tree.display()
                ),
            ));
        }
        let dir = job.staging.join(PACKAGES_DIR).join(dir);
        fs_err::create_dir_all(&dir)?;
        for found in matches {
            // A link comes with the file that it leads to, so that a library's chain of names stays one file.
            let real = fs_err::canonicalize(tree.join(found))?;
            let (name, real_name) = (
                found.file_name().unwrap_or_default(),
                real.file_name().unwrap_or_default(),
            );
            if claim(&mut origins, dir.join(real_name), &real)? {
                copy_stripped(&real, &dir.join(real_name), &job.strip, env)?;
            }
            if claim(&mut origins, dir.join(name), &real)? {
                fs_err::os::unix::fs::symlink(real_name, dir.join(name))?;
            }
        }
    }
    Ok(())
}

/// Whether `place` is still to be written. Two different files cannot share it.
fn claim(origins: &mut HashMap<PathBuf, PathBuf>, place: PathBuf, file: &Path) -> Result<bool> {
    match origins.insert(place, file.to_owned()) {
        Some(other) if other != file && fs_err::read(&other)? != fs_err::read(file)? => Err(usage(
            format!(
                "`collect` puts both {} and {} at one path",
                other.display(),
                file.display()
            ),
            "narrow the pattern, or give each a directory of its own",
        )),
        earlier => Ok(earlier.is_none()),
    }
}

fn copy_stripped(from: &Path, to: &Path, strip: &[String], env: &Env) -> Result<()> {
    fs_err::copy(from, to)?;
    let is_object = to
        .extension()
        .is_some_and(|end| end == "o" || end == "cubin");
    if let ([program, flags @ ..], Some(Format::Elf | Format::MachO), false) =
        (strip, format_of(to)?, is_object)
    {
        output_of(env.command(program).args(flags).arg(to))?;
    }
    Ok(())
}

pub fn format_of(path: &Path) -> Result<Option<Format>> {
    let mut start = Vec::new();
    fs_err::File::open(path)?
        .take(SNIFF_LENGTH as u64)
        .read_to_end(&mut start)?;
    Ok(sniff(&start))
}
