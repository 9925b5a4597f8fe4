//! The record that a run leaves beside its build tree: the tools, settings and files that it used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::reads::FilesRead;
use crate::plan::COMPILER_VARIABLES;
use crate::plan::cmake_job::{CmakeJob, is_cmake_variable};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::fingerprints::{Fingerprints, Signature};
use crate::sys::sealed;

/// The record's name in the job's `work_dir`.
const RECORD_FILE: &str = "memory";

/// Variables that change an object but not its command, beyond `COMPILER_VARIABLES`.
const MORE_COMPILER_VARIABLES: [&str; 3] = [
    "NVCC_APPEND_FLAGS",
    "NVCC_PREPEND_FLAGS",
    "SOURCE_DATE_EPOCH",
];

/// What one run used. The next run compares its own with it, to decide what to reuse.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunRecord {
    /// The digest of the directories, programs and variables that objects depend on without the
    /// build tool knowing.
    pub tools: Digest,
    /// The digest of the job and the variables that configuring depends on.
    pub settings: Digest,
    /// The digest of the names of all that can be built. `None` until configuring has succeeded.
    pub outputs: Option<Digest>,
    pub uses_ninja: bool,
    /// The state of each file in `inputs` and `reads`. `None` for a file that could not be read, or
    /// that changed while it was in use.
    pub files: BTreeMap<PathBuf, Option<FileSnapshot>>,
    /// The job's inputs, whether or not the build read them.
    pub inputs: BTreeSet<PathBuf>,
    pub reads: FilesRead,
    /// When the build ended. No output is newer.
    pub finished: SystemTime,
}

/// The state of a file at one moment.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FileSnapshot {
    signature: Signature,
    pub digest: Digest,
    /// The modification time, which is all that ninja and make look at.
    pub modified: SystemTime,
}

impl FileSnapshot {
    /// The present state of the file at `path`, or `None` if it cannot be read.
    pub fn of(path: &Path, fingerprints: &Fingerprints) -> Option<Self> {
        let (signature, digest) = fingerprints.observe(path).ok()?;
        Some(Self {
            signature,
            digest,
            modified: std::fs::metadata(path).ok()?.modified().ok()?,
        })
    }

    /// Whether a build that began at `started` can have seen only the content of `earlier`.
    fn is_unchanged_since(&self, earlier: &Self, started: SystemTime) -> bool {
        // Configuring may have written the same text again.
        let was_only_rewritten =
            self.digest == earlier.digest && self.signature.is_reliable_at(started);
        self.signature == earlier.signature || was_only_rewritten
    }
}

impl RunRecord {
    /// Starts the record of this run, with what is known before CMake is called.
    pub fn before_build(job: &CmakeJob, env: &Env, fingerprints: &Fingerprints) -> Self {
        let snapshots = job
            .inputs
            .iter()
            .map(|path| (path.clone(), FileSnapshot::of(path, fingerprints)));
        Self {
            tools: digest_of_tools(job, env, fingerprints),
            settings: digest_of_settings(job, env),
            outputs: None,
            uses_ninja: job.ninja.is_some(),
            files: snapshots.collect(),
            inputs: job.inputs.iter().cloned().collect(),
            reads: FilesRead::default(),
            finished: SystemTime::now(),
        }
    }

    /// Completes the record with the files that the build, which began at `started`, has read.
    pub fn finish_build(
        &mut self,
        reads: FilesRead,
        started: SystemTime,
        fingerprints: &Fingerprints,
    ) {
        for (path, snapshot) in &mut self.files {
            *snapshot = match (*snapshot, FileSnapshot::of(path, fingerprints)) {
                (Some(before), Some(now)) if now.is_unchanged_since(&before, started) => Some(now),
                _ => None,
            };
        }

        // A file that is no input has no earlier snapshot, so it must be older than the build.
        for path in reads.all() {
            self.files.entry(path.clone()).or_insert_with(|| {
                FileSnapshot::of(path, fingerprints)
                    .filter(|now| now.signature.is_reliable_at(started))
            });
        }

        self.reads = reads;
        self.finished = SystemTime::now();
    }

    /// Reads the record of the previous run and removes it, so that if this run is killed, the next
    /// one starts afresh. `None` if there is no sound record, or no build tree for it to describe.
    pub fn take(job: &CmakeJob) -> Option<Self> {
        let path = record_path(job);
        let record = sealed::read(&path);
        std::fs::remove_file(&path).ok()?;
        record.filter(|_| job.build_tree().is_dir())
    }

    pub fn save(&self, job: &CmakeJob) -> Result<()> {
        Ok(sealed::write(&record_path(job), self)?)
    }

    /// Saves the record in a form that makes the next run configure from scratch.
    pub fn save_as_unconfigured(&self, job: &CmakeJob) -> Result<()> {
        let unconfigured = Self {
            outputs: None,
            ..self.clone()
        };
        unconfigured.save(job)
    }
}

fn record_path(job: &CmakeJob) -> PathBuf {
    job.work_dir.join(RECORD_FILE)
}

fn digest_of_tools(job: &CmakeJob, env: &Env, fingerprints: &Fingerprints) -> Digest {
    let compilers = job
        .defines
        .iter()
        .filter(|(name, _)| name.ends_with("_COMPILER"))
        .map(|(_, path)| Path::new(path));
    let other_tools = job.tools.iter().chain([&job.cmake]).map(PathBuf::as_path);
    let programs: Vec<_> = compilers
        .chain(other_tools)
        .map(|path| fingerprints.digest(path).ok())
        .collect();

    let variables: Vec<_> = COMPILER_VARIABLES
        .iter()
        .chain(&MORE_COMPILER_VARIABLES)
        .map(|name| env.get(name))
        .collect();

    Digest::of_value(&(
        &job.source,
        &job.work_dir,
        job.ninja.is_some(),
        programs,
        variables,
        &job.env,
    ))
}

fn digest_of_settings(job: &CmakeJob, env: &Env) -> Digest {
    // The inputs are compared one by one.
    let job = CmakeJob {
        inputs: Vec::new(),
        ..job.clone()
    };
    let variables: Vec<_> = env
        .iter()
        .filter(|(name, _)| *name == "PATH" || is_cmake_variable(name))
        .collect();
    Digest::of_value(&(job, variables))
}
