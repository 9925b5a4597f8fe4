//! Gets the results out of the build tree and into the staging directory.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::file_api::Model;
use super::files_below;
use super::install::Installation;
use super::invoke::CmakeRunner;
use crate::binary::{Format, SNIFF_LENGTH, sniff};
use crate::plan::cmake_job::{CmakeJob, Harvest};
use crate::sys::env::Env;
use crate::sys::error::{failure, usage};
use crate::sys::glob::{self, Glob, Wildcards};
use crate::sys::process::output_of;

/// Refuses install rules that would write into a Python environment or the system.
pub fn check_destinations(job: &CmakeJob, model: &Model) -> Result<()> {
    match job.harvest {
        Harvest::Install => Installation::new(job).check_rules(model),
        Harvest::Collect(_) => Ok(()),
    }
}

/// Runs the project's install rules, or copies what `collect` names.
pub fn fill_staging(
    job: &CmakeJob,
    model: &Model,
    cmake: &mut CmakeRunner,
    env: &Env,
) -> Result<()> {
    let misplaced = misplaced_output(job, model);
    if let Some(advice) = &misplaced {
        cmake.warn(advice);
    }
    if let Harvest::Collect(patterns) = &job.harvest {
        cmake.warn_of_caught_files(&cmake.caught_files());
        return collect(job, patterns, misplaced.as_deref(), env);
    }

    Installation::new(job).run(cmake)?;
    if files_below(&job.staging).next().is_none() {
        let remedy =
            "add install() rules to it, or take the files from the build tree with `collect`";
        return Err(failure(
            format!("the CMake project `{}` installs nothing", job.name),
            with_advice(remedy, misplaced.as_deref()),
        ));
    }
    Ok(())
}

/// What to do if a CMake target is written outside the build directory, where variants overwrite
/// each other's files and `collect` does not look.
fn misplaced_output(job: &CmakeJob, model: &Model) -> Option<String> {
    let (kind, path) = model
        .outputs
        .iter()
        .find(|(_, path)| !path.starts_with(&job.build_dir) && path.exists())?;
    // The property for one profile outranks the general one, which is what projects set.
    Some(format!(
        "`{}` writes {} outside the build directory; to keep it there, define \
         CMAKE_{kind}_OUTPUT_DIRECTORY_{} as \"{{{{ dirs.cmake }}}}/out\"",
        job.name,
        path.display(),
        job.profile.to_uppercase()
    ))
}

fn with_advice(remedy: &str, advice: Option<&str>) -> String {
    match advice {
        Some(advice) => format!("{remedy}. {advice}"),
        None => remedy.to_owned(),
    }
}

/// `patterns` are globs over the build tree, each with the directory that gets its files.
fn collect(
    job: &CmakeJob,
    patterns: &[(String, PathBuf)],
    advice: Option<&str>,
    env: &Env,
) -> Result<()> {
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
        let files = matching(pattern, &built, job, advice)?;
        let dir = job.staging.join(dir);
        fs_err::create_dir_all(&dir)?;
        for file in files {
            collector.stage(&tree.join(file), &dir)?;
        }
    }
    Ok(())
}

/// The files among `built` that `pattern` matches. It is an error if there are none.
fn matching<'a>(
    pattern: &str,
    built: &'a [PathBuf],
    job: &CmakeJob,
    advice: Option<&str>,
) -> Result<Vec<&'a PathBuf>> {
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
        let remedy = format!(
            "patterns start at {}; begin one with `**/` to match at any depth",
            job.build_tree().display()
        );
        return Err(failure(
            format!(
                "`{pattern}` in `collect` matches nothing that the CMake project `{}` built",
                job.name
            ),
            with_advice(&remedy, advice),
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
