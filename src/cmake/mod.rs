//! Builds one CMake project. This runs in a child process, `xbuild __cmake`, because the `cmake` crate prints to
//! standard output, reads the environment and reports failure by panicking.

mod entry_points;
mod file_api;
mod harvest;
mod invoke;
mod memory;
mod reads;
mod relink;
mod transcript;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use walkdir::WalkDir;

use self::invoke::Cmake;
use self::memory::{Memory, Reuse};
use crate::exec::remove;
use crate::plan::cmake_job::CmakeJob;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;

/// Configures, builds and fills the staging directory. Returns the warnings that the tools printed.
pub fn run(job: CmakeJob, env: &Env, fingerprints: &Fingerprints) -> Result<String> {
    let mut job = made_absolute(job, env);
    let offers = entry_points::add_search_paths(&mut job);
    let tree = job.build_tree();
    let mut now = Memory::before_build(&job, env, fingerprints)?;
    // With no memory on disk, a run that is killed from here on makes the next one start afresh.
    let earlier = Memory::take(&job);
    let mut reuse = earlier.as_ref().map_or(Reuse::Nothing, |earlier| {
        now.reuse_of(earlier, fingerprints)
    });
    let earlier = earlier.filter(|_| reuse != Reuse::Nothing);
    remove(&job.staging)?;
    fs_err::create_dir_all(&job.install_prefix)?;

    let mut cmake = Cmake::new(&job, env)?;
    loop {
        clear(&tree, reuse)?;
        file_api::request(&tree)?;
        if let Err(error) = cmake.configure() {
            // Nothing was compiled, so the objects are still what the earlier run left.
            earlier.map_or(Ok(()), |earlier| earlier.unconfigured().save(&job))?;
            return Err(error);
        }
        now.note_outputs(&tree)?;
        // What is no longer built would stay behind, such as the library of an earlier version.
        if reuse != Reuse::Everything
            || earlier
                .as_ref()
                .is_some_and(|earlier| now.has_outputs_of(earlier))
        {
            break;
        }
        reuse = Reuse::Objects;
    }
    let model = file_api::Model::read(&tree)?;
    harvest::check_destinations(&job, &model)?;

    let started = SystemTime::now();
    let built = cmake.build();
    let reads = reads::Reads::of(&job, &model, env)?;
    fs_err::write(
        &job.deps_file,
        serde_json::to_vec(&reads.all().chain(&offers).collect::<Vec<_>>())?,
    )?;
    now.after_build(reads, started, fingerprints).save(&job)?;
    built?;

    harvest::fill_staging(&job, &mut cmake, env)?;
    relink::record_library_dirs(&job, &model)?;
    Ok(cmake.warnings())
}

fn made_absolute(mut job: CmakeJob, env: &Env) -> CmakeJob {
    let paths = [
        &mut job.source,
        &mut job.work_dir,
        &mut job.staging,
        &mut job.install_prefix,
        &mut job.deps_file,
    ];
    paths
        .into_iter()
        .chain(&mut job.inputs)
        .for_each(|path| *path = env.absolute(&*path));
    job
}

/// Removes from the build tree what may not be reused.
fn clear(tree: &Path, reuse: Reuse) -> Result<()> {
    match reuse {
        Reuse::Everything => {}
        Reuse::Nothing => remove(tree)?,
        Reuse::Objects => {
            // ninja compares each object's command and headers with those in its logs.
            let is_log = |path: &Path| {
                [".ninja_log", ".ninja_deps"]
                    .iter()
                    .any(|name| path == tree.join(name))
            };
            let is_object = |path: &Path| {
                let is_compiled =
                    path.extension().is_some_and(|end| end == "o") || is_depfile(path);
                is_compiled && path.iter().any(|part| part == "CMakeFiles")
            };
            for entry in WalkDir::new(tree).min_depth(1).contents_first(true) {
                let entry = entry?;
                if entry.file_type().is_dir() {
                    // Fails, rightly, where objects are left.
                    let _ = std::fs::remove_dir(entry.path());
                } else if !is_log(entry.path()) && !is_object(entry.path()) {
                    fs_err::remove_file(entry.path())?;
                }
            }
        }
    }
    Ok(())
}

/// Whether this is a compiler's list of the headers of one object.
fn is_depfile(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".o.d")
}

/// The files and symbolic links below a directory, in a fixed order.
fn files_below(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .map(walkdir::DirEntry::into_path)
}
