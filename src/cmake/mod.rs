//! Builds one CMake project.
//!
//! This runs in a child process, `xbuild __cmake`, because the `cmake` crate prints to standard
//! output, reads the environment and reports failure by panicking.
//!
//! [`run`] is given a job by the planner, to which `entry_points` adds search paths. `reuse`
//! compares the present state with the `record` of the previous run, and `build_tree` removes what
//! cannot be trusted. `invoke` then configures and builds, with the output going to a `log` from
//! which `transcript` picks what the user sees. `file_api` asks CMake about the project, and
//! `reads` lists the files that the build read, both for the scheduler and for the next record.
//! `cross` checks those of a cross build.
//! Last, `harvest` fills the staging directory and `relink` sets its binaries' search paths.
//! `install` decides where install rules lead, and `destdir` keeps them from the user's files.

mod build_tree;
mod cross;
mod destdir;
mod entry_points;
mod file_api;
mod harvest;
mod install;
mod invoke;
mod log;
mod reads;
mod record;
mod relink;
mod reuse;
mod transcript;

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;

use self::build_tree::files_below;
use self::file_api::Model;
use self::invoke::CmakeRunner;
use self::reads::FilesRead;
use self::record::RunRecord;
use self::reuse::Reuse;
use crate::exec::remove;
use crate::plan::cmake_job::CmakeJob;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;

/// Configures, builds and fills the staging directory. Returns the warnings that the tools printed.
pub fn run(mut job: CmakeJob, env: &Env, fingerprints: &Fingerprints) -> Result<String> {
    make_paths_absolute(&mut job, env);
    let entry_point_files = entry_points::add_search_paths(&mut job);

    let mut record = RunRecord::before_build(&job, env, fingerprints);
    let previous = RunRecord::take(&job);
    let reuse = match &previous {
        Some(previous) => reuse::decide(previous, &record, fingerprints),
        None => Reuse::Nothing,
    };
    // A record must not outlive the tree that it describes.
    let previous = previous.filter(|_| reuse != Reuse::Nothing);

    remove(&job.staging)?;
    fs_err::create_dir_all(&job.install_prefix)?;

    let mut cmake = CmakeRunner::new(&job, env)?;
    record.outputs = Some(configure(&job, &mut cmake, reuse, previous.as_ref())?);
    let model = Model::read(&job.build_tree())?;
    harvest::check_destinations(&job, &model)?;

    // A failed build is recorded too, so that the next run keeps the objects that did compile.
    let started = SystemTime::now();
    let build_result = cmake.build();
    let reads = FilesRead::collect(&job, &model, env)?;
    write_deps_file(&job, &reads, &entry_point_files)?;
    let headers_result = cross::check_headers(&job, &reads);
    record.finish_build(reads, started, fingerprints);
    record.save(&job)?;
    build_result?;
    headers_result?;

    harvest::fill_staging(&job, &model, &mut cmake, env)?;
    relink::record_library_dirs(&job, &model)?;
    Ok(cmake.warnings())
}

fn make_paths_absolute(job: &mut CmakeJob, env: &Env) {
    let paths = [
        &mut job.source,
        &mut job.work_dir,
        &mut job.staging,
        &mut job.install_prefix,
        &mut job.deps_file,
    ];
    for path in paths.into_iter().chain(&mut job.inputs) {
        *path = env.absolute(&*path);
    }
}

/// Configures the project, and returns the digest of the names of the files that it can build.
fn configure(
    job: &CmakeJob,
    cmake: &mut CmakeRunner,
    reuse: Reuse,
    previous: Option<&RunRecord>,
) -> Result<Digest> {
    let outputs = clear_and_configure(job, cmake, reuse, previous)?;
    let has_same_outputs = previous.is_some_and(|previous| previous.outputs == Some(outputs));
    if reuse == Reuse::Everything && !has_same_outputs {
        // What is no longer built would stay behind, such as the library of an earlier version.
        return clear_and_configure(job, cmake, Reuse::Objects, previous);
    }
    Ok(outputs)
}

/// One attempt of [`configure`], in a tree that holds only what `reuse` allows.
fn clear_and_configure(
    job: &CmakeJob,
    cmake: &mut CmakeRunner,
    reuse: Reuse,
    previous: Option<&RunRecord>,
) -> Result<Digest> {
    let tree = job.build_tree();
    build_tree::clear(&tree, reuse)?;
    file_api::request(&tree)?;

    if let Err(error) = cmake.configure() {
        // Nothing was compiled, so the previous record still describes the objects.
        if let Some(previous) = previous {
            previous.save_as_unconfigured(job)?;
        }
        return Err(error);
    }
    build_tree::digest_of_output_names(&tree)
}

/// Tells the scheduler which files this step depends on.
fn write_deps_file(job: &CmakeJob, reads: &FilesRead, entry_point_files: &[PathBuf]) -> Result<()> {
    let files: Vec<_> = reads.all().chain(entry_point_files).collect();
    fs_err::write(&job.deps_file, serde_json::to_vec(&files)?)?;
    Ok(())
}
