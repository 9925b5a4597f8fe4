//! Builds one CMake project.
//!
//! This runs in a child process, `xbuild __cmake`, because the `cmake` crate prints to standard
//! output, reads the environment and reports failure by panicking.
//!
//! [`run`] is given a job by the planner, to which `entry_points` adds search paths and `launcher`
//! the compiler cache. `invoke` configures and builds, with the output going to a `log` from which
//! `transcript` picks what the user sees. Both stages are observed, and the scheduler is told what
//! they touched. By the same evidence `build_tree` keeps the configured tree for the next run.
//! `file_api` asks CMake about the project, and `cross` checks which headers a cross build took.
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
mod launcher;
mod log;
mod relink;

mod transcript;

use anyhow::Result;

use self::build_tree::{ConfiguredTree, files_below};

use self::file_api::Model;
use self::invoke::{CmakeRunner, not_installed};
use crate::exec::{Observation, Observer, remove};
use crate::plan::cmake_job::CmakeJob;
use crate::plan::compiler_cache::RECORDING_VARIABLE;
use crate::sys::atomic;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::observe::Unobserved;
use crate::sys::sealed;

/// Configures, builds and fills the staging directory. Returns the warnings that the tools printed.
pub fn run(mut job: CmakeJob, env: &Env, fingerprints: &Fingerprints) -> Result<String> {
    make_paths_absolute(&mut job, env);
    remove(&job.staging)?;
    fs_err::create_dir_all(&job.install_prefix)?;

    let roots = job.roots.clone();
    let mut observer = Observer {
        env,
        roots: &roots,
        fingerprints,
        own_paths: vec![job.work_dir.clone(), job.discarded.clone()],
        // CMake asks after every source when it configures, and reads none.
        looking_up_by_stat: vec![job.cmake.clone()],
        copied: None,
    };
    let ((), searching) = observer.observe(|| entry_points::add_search_paths(&mut job));
    match env.path(RECORDING_VARIABLE) {
        Some(recording) => launcher::add_recorder(&mut job, &recording)?,
        None => launcher::add_compiler_cache(&mut job)?,
    }
    let mut cmake = CmakeRunner::new(&job, env)?;
    let configuring = configure(&job, &mut cmake, &observer)?;
    let model = Model::read(&job.build_tree())?;
    harvest::check_destinations(&job, &model)?;

    observer.own_paths.push(job.staging.clone());
    let mut caught = Vec::new();
    let (built, building) = observer.observe(|| {
        cmake.build()?;
        caught = cmake.caught_content();
        cross::check_headers(&job)?;
        harvest::fill_staging(&job, &model, &mut cmake, env)
    });
    // A file that was kept from its place leaves the old one there, for the build to use.
    let used = caught.iter().find(|(file, digest)| {
        Digest::of_file(&file.destination).is_ok_and(|old| Some(old) != *digest)
            && building
                .iter()
                .all(|it| observer.has_read(it, &file.destination))
    });
    let whole = [searching, configuring, building]
        .into_iter()
        .collect::<Result<Vec<_>, _>>();
    sealed::write(
        &job.report_file,
        &whole.map(|stages| observer.combine(stages)),
    )?;
    built?;
    if let Some((file, _)) = used {
        let message = format!(
            "CMake built `{}` with an old copy of {}",
            job.name,
            file.destination.display()
        );
        return Err(failure(message, not_installed(file)));
    }

    relink::record_library_dirs(&job, &model)?;
    Ok(cmake.warnings())
}

fn make_paths_absolute(job: &mut CmakeJob, env: &Env) {
    let paths = [
        &mut job.source,
        &mut job.work_dir,
        &mut job.staging,
        &mut job.install_prefix,
        &mut job.report_file,
    ];
    for path in paths {
        *path = env.absolute(&*path);
    }
}

/// Leaves a tree that is configured and holds nothing built, and says what that rests on.
fn configure(
    job: &CmakeJob,
    cmake: &mut CmakeRunner,
    observer: &Observer,
) -> Result<Result<Observation, Unobserved>> {
    if let Some(kept) = ConfiguredTree::restore(job, observer)? {
        cmake.printed = kept.printed;
        return Ok(Ok(kept.observation));
    }
    file_api::request(&job.build_tree())?;
    for (path, text) in &job.generated {
        atomic::write(&job.build_tree().join(path), text)?;
    }
    let (configured, observed) = observer.observe(|| cmake.configure());
    configured?;
    if let Ok(observation) = &observed {
        ConfiguredTree::save(job, observer, observation, &cmake.printed)?;
    }
    Ok(observed)
}
