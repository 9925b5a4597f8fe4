//! Gets the results out of the build tree and into the staging directory.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::file_api::Model;
use super::files_below;
use super::invoke::CmakeRunner;
use crate::binary::{Format, SNIFF_LENGTH, sniff};
use crate::plan::cmake_job::{CmakeJob, Harvest, PACKAGES_DIR};
use crate::sys::env::Env;
use crate::sys::error::{failure, usage};
use crate::sys::glob::{self, Glob, Wildcards};
use crate::sys::paths::normalize;
use crate::sys::process::output_of;

/// Refuses install rules that would write into the source tree, a Python environment or the system.
pub fn check_destinations(job: &CmakeJob, model: &Model) -> Result<()> {
    if job.harvest != Harvest::Install {
        return Ok(());
    }
    let mut allowed = vec![job.staging.as_path()];
    // scikit-build-core's projects send here what they do not want in the wheel.
    if let Some((_, dir)) = job.defines.iter().find(|it| it.0 == "SKBUILD_NULL_DIR") {
        allowed.push(Path::new(dir));
    }

    for destination in &model.destinations {
        let path = normalize(&job.install_prefix.join(destination));
        if !allowed.iter().any(|dir| path.starts_with(dir)) {
            return Err(failure(
                format!(
                    "the CMake project `{}` installs into {}, which is outside the wheel",
                    job.name,
                    destination.display()
                ),
                "give install() a relative DESTINATION, \
                 or take the files from the build tree with `collect`",
            ));
        }
    }
    Ok(())
}

/// Runs the project's install rules, or copies what `collect` names.
pub fn fill_staging(job: &CmakeJob, cmake: &mut CmakeRunner, env: &Env) -> Result<()> {
    if let Harvest::Collect(patterns) = &job.harvest {
        return collect(job, patterns, env);
    }
    cmake.install()?;
    if files_below(&job.staging).next().is_none() {
        return Err(failure(
            format!("the CMake project `{}` installs nothing", job.name),
            "add install() rules to it, or take the files from the build tree with `collect`",
        ));
    }
    Ok(())
}

/// `patterns` are globs over the build tree, each with the directory that gets its files.
fn collect(job: &CmakeJob, patterns: &[(String, PathBuf)], env: &Env) -> Result<()> {
    let tree = job.build_tree();
    let built: Vec<_> = files_below(&tree)
        .filter_map(|path| Some(path.strip_prefix(&tree).ok()?.to_owned()))
        .filter(|path| !path.iter().any(|it| it == "CMakeFiles" || it == ".cmake"))
        .collect();

    let mut collector = Collector {
        job,
        env,
        sources: HashMap::new(),
    };
    for (pattern, dir) in patterns {
        let files = matching(pattern, &built, job)?;
        let dir = job.staging.join(PACKAGES_DIR).join(dir);
        fs_err::create_dir_all(&dir)?;
        for file in files {
            collector.stage(&tree.join(file), &dir)?;
        }
    }
    Ok(())
}

/// The files among `built` that `pattern` matches. It is an error if there are none.
fn matching<'a>(pattern: &str, built: &'a [PathBuf], job: &CmakeJob) -> Result<Vec<&'a PathBuf>> {
    let glob = Glob::new(pattern).map_err(|error| {
        usage(
            format!("`{pattern}` in `collect` is not a glob: {error}"),
            "correct the pattern",
        )
    })?;
    let files: Vec<_> = built
        .iter()
        .filter(|path| glob::matches(&glob, path, Wildcards::WithinName))
        .collect();
    if files.is_empty() {
        return Err(failure(
            format!(
                "`{pattern}` in `collect` matches nothing that the CMake project `{}` built",
                job.name
            ),
            format!(
                "patterns start at {}; begin one with `**/` to match at any depth",
                job.build_tree().display()
            ),
        ));
    }
    Ok(files)
}

/// Copies files from the build tree into the staging directory.
struct Collector<'a> {
    job: &'a CmakeJob,
    env: &'a Env,
    /// The real file that each staged path came from.
    sources: HashMap<PathBuf, PathBuf>,
}

impl Collector<'_> {
    /// Stages `file` in `dir`. A link comes with the file that it leads to, so that a library's
    /// chain of names stays one file.
    fn stage(&mut self, file: &Path, dir: &Path) -> Result<()> {
        let real = fs_err::canonicalize(file)?;
        let real_name = real.file_name().unwrap_or_default();
        let copy = dir.join(real_name);
        if !self.is_staged(&copy, &real)? {
            self.copy_stripped(&real, &copy)?;
            self.sources.insert(copy, real.clone());
        }

        let link = dir.join(file.file_name().unwrap_or_default());
        if !self.is_staged(&link, &real)? {
            fs_err::os::unix::fs::symlink(real_name, &link)?;
            self.sources.insert(link, real);
        }
        Ok(())
    }

    /// Whether `path` has the content of `source` already. Any other content there is an error.
    fn is_staged(&self, path: &Path, source: &Path) -> Result<bool> {
        let Some(earlier) = self.sources.get(path) else {
            return Ok(false);
        };
        if earlier != source && fs_err::read(earlier)? != fs_err::read(source)? {
            return Err(usage(
                format!(
                    "`collect` puts both {} and {} at one path",
                    earlier.display(),
                    source.display()
                ),
                "narrow the pattern, or give each a directory of its own",
            ));
        }
        Ok(true)
    }

    fn copy_stripped(&self, from: &Path, to: &Path) -> Result<()> {
        fs_err::copy(from, to)?;
        let is_binary = matches!(format_of(to)?, Some(Format::Elf | Format::MachO));
        // An object is linked or loaded by its symbols.
        let is_object = to.extension().is_some_and(|it| it == "o" || it == "cubin");
        if is_binary
            && !is_object
            && let [program, flags @ ..] = self.job.strip.as_slice()
        {
            output_of(self.env.command(program).args(flags).arg(to))?;
        }
        Ok(())
    }
}

/// The binary format that a file starts like, if any.
pub fn format_of(path: &Path) -> Result<Option<Format>> {
    let mut start = Vec::new();
    fs_err::File::open(path)?
        .take(SNIFF_LENGTH as u64)
        .read_to_end(&mut start)?;
    Ok(sniff(&start))
}
