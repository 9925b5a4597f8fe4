//! What the last run saw, and so how much of its build tree can be trusted.
//!
//! ninja and make go by modification times and by what a project declares. CMake never forgets a cached variable or
//! removes an old output. Whatever they could miss is thrown away before they run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::files_below;
use super::reads::Reads;
use crate::plan::COMPILER_VARIABLES;
use crate::plan::cmake_job::{CmakeJob, is_cmake_variable};
use crate::sys::digest::{Digest, Hasher};
use crate::sys::env::Env;
use crate::sys::fingerprints::{Fingerprints, Signature};
use crate::sys::sealed;

const MORE_COMPILER_VARIABLES: [&str; 3] = [
    "NVCC_APPEND_FLAGS",
    "NVCC_PREPEND_FLAGS",
    "SOURCE_DATE_EPOCH",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reuse {
    Nothing,
    /// Configure from scratch, generate and link again, and keep the objects whose command and headers are the same.
    Objects,
    Everything,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Seen {
    signature: Signature,
    digest: Digest,
    modified: SystemTime,
}

#[derive(Serialize, Deserialize)]
pub struct Memory {
    /// Of the places, programs and variables that objects depend on unknown to the build tool.
    tools: Digest,
    settings: Digest,
    /// Of the names of all that can be built. `None` until configuring has succeeded.
    outputs: Option<Digest>,
    uses_ninja: bool,
    /// The project's files and those that were read. `None` for one that changed while it was in use.
    files: BTreeMap<PathBuf, Option<Seen>>,
    inputs: BTreeSet<PathBuf>,
    reads: Reads,
    finished: SystemTime,
}

impl Memory {
    pub fn before_build(job: &CmakeJob, env: &Env, fingerprints: &Fingerprints) -> Result<Self> {
        let compilers = job
            .defines
            .iter()
            .filter(|(name, _)| name.ends_with("_COMPILER"))
            .map(|(_, path)| path);
        let programs = compilers
            .map(Path::new)
            .chain(job.tools.iter().chain([&job.cmake]).map(PathBuf::as_path));
        let programs: Vec<_> = programs
            .map(|path| fingerprints.digest(path).ok())
            .collect();
        let variables = COMPILER_VARIABLES
            .iter()
            .chain(&MORE_COMPILER_VARIABLES)
            .map(|name| env.get(name));
        let variables: Vec<_> = variables.collect();
        let settings: Vec<_> = env
            .iter()
            .filter(|(name, _)| *name == "PATH" || is_cmake_variable(name))
            .collect();
        Ok(Self {
            tools: Digest::of_value(&(
                &job.source,
                &job.work_dir,
                job.ninja.is_some(),
                programs,
                variables,
                &job.env,
            )),
            settings: Digest::of_value(&(
                CmakeJob {
                    inputs: Vec::new(),
                    ..job.clone()
                },
                settings,
            )),
            outputs: None,
            uses_ninja: job.ninja.is_some(),
            files: job
                .inputs
                .iter()
                .map(|path| (path.clone(), see(path, fingerprints)))
                .collect(),
            inputs: job.inputs.iter().cloned().collect(),
            reads: Reads::default(),
            finished: SystemTime::now(),
        })
    }

    pub fn after_build(
        mut self,
        reads: Reads,
        started: SystemTime,
        fingerprints: &Fingerprints,
    ) -> Self {
        for (path, seen) in &mut self.files {
            // Configuring may have written the same text again.
            let is_rewritten = |old: &Seen, new: &Seen| {
                old.digest == new.digest && new.signature.settled_before(started)
            };
            let is_good = |(old, new): &(Seen, Seen)| {
                old.signature == new.signature || is_rewritten(old, new)
            };
            *seen = seen
                .zip(see(path, fingerprints))
                .filter(is_good)
                .map(|(_, new)| new);
        }
        for path in reads.all() {
            let held_still = |seen: &Seen| seen.signature.settled_before(started);
            self.files
                .entry(path.clone())
                .or_insert_with(|| see(path, fingerprints).filter(held_still));
        }
        Self {
            reads,
            finished: SystemTime::now(),
            ..self
        }
    }

    /// Reads the memory of the last run, and removes it.
    pub fn take(job: &CmakeJob) -> Option<Self> {
        let memory = sealed::read(&path_of(job));
        std::fs::remove_file(path_of(job))
            .ok()
            .and(memory)
            .filter(|_| job.build_tree().is_dir())
    }

    pub fn save(&self, job: &CmakeJob) -> Result<()> {
        Ok(sealed::write(&path_of(job), self)?)
    }

    /// Notes which files the rules that CMake has just written can make.
    pub fn note_outputs(&mut self, tree: &Path) -> Result<()> {
        let mut hasher = Hasher::default();
        for file in files_below(tree)
            .filter(|path| *path == tree.join("build.ninja") || path.ends_with("build.make"))
        {
            let text = fs_err::read(file)?;
            let text = String::from_utf8_lossy(&text);
            let rules = text
                .lines()
                .filter(|line| !line.starts_with([' ', '\t', '#']) && !line.ends_with(": phony"));
            rules
                .filter_map(|rule| rule.split_once(": "))
                .for_each(|(made, _)| hasher.update(made.as_bytes()));
        }
        self.outputs = Some(hasher.finish());
        Ok(())
    }

    pub fn has_outputs_of(&self, other: &Self) -> bool {
        self.outputs == other.outputs
    }

    pub fn unconfigured(self) -> Self {
        Self {
            outputs: None,
            ..self
        }
    }

    pub fn reuse_of(&self, earlier: &Self, fingerprints: &Fingerprints) -> Reuse {
        if self.tools != earlier.tools || earlier.reads.confuse_ninja {
            return Reuse::Nothing;
        }
        let is_configured = self.settings == earlier.settings && earlier.outputs.is_some();
        let mut reuse = if is_configured {
            Reuse::Everything
        } else {
            Reuse::Objects
        };
        for (path, before) in &earlier.files {
            let now = self
                .files
                .get(path)
                .copied()
                .unwrap_or_else(|| see(path, fingerprints));
            reuse = reuse.min(earlier.after_change(path, *before, now));
        }
        let added: Vec<_> = self
            .inputs
            .iter()
            .filter(|path| !earlier.files.contains_key(*path))
            .collect();
        match reuse.min(earlier.after_adding(&added)) {
            Reuse::Objects if !self.uses_ninja => Reuse::Nothing,
            reuse => reuse,
        }
    }

    fn after_change(&self, path: &Path, before: Option<Seen>, now: Option<Seen>) -> Reuse {
        let is_same = before
            .zip(now)
            .is_some_and(|(old, new)| old.digest == new.digest && old.modified <= new.modified);
        match now {
            _ if is_same => Reuse::Everything,
            // `file(COPY)` leaves its copy of a file that is gone.
            None => Reuse::Objects,
            // The build tool takes it for unchanged, and so too a copy that CMake makes with the same time.
            Some(now) if now.modified <= self.finished => Reuse::Nothing,
            Some(_) if self.reads.compiled.contains(path) => Reuse::Everything,
            Some(_) if is_inert(path) && !self.reads.other.contains(path) => Reuse::Everything,
            Some(_) => Reuse::Objects,
        }
    }

    fn after_adding(&self, added: &[&PathBuf]) -> Reuse {
        let names: HashSet<_> = self
            .reads
            .compiled
            .iter()
            .filter_map(|path| path.file_name())
            .collect();
        let could_shadow =
            |path: &&PathBuf| path.file_name().is_some_and(|name| names.contains(name));
        // A header that `__has_include` did not find is in no dependency list.
        let probes = |path: &PathBuf| {
            std::fs::read(path)
                .is_ok_and(|text| memchr::memmem::find(&text, b"__has_include").is_some())
        };
        if added.iter().any(could_shadow) {
            Reuse::Nothing
        } else if added.iter().all(|path| is_inert(path)) {
            Reuse::Everything
        } else if self.reads.compiled.intersection(&self.inputs).any(probes) {
            Reuse::Nothing
        } else {
            Reuse::Objects
        }
    }
}

fn path_of(job: &CmakeJob) -> PathBuf {
    job.work_dir.join("memory")
}

fn see(path: &Path, fingerprints: &Fingerprints) -> Option<Seen> {
    let (signature, digest) = fingerprints.observe(path).ok()?;
    Some(Seen {
        signature,
        digest,
        modified: std::fs::metadata(path).ok()?.modified().ok()?,
    })
}

/// Prose and the modules of Python packages, which a custom command is trusted to declare if it reads them.
fn is_inert(path: &Path) -> bool {
    match path.extension().and_then(|end| end.to_str()) {
        Some("md" | "rst") => true,
        Some("py" | "pyi") => path.with_file_name("__init__.py").exists(),
        _ => false,
    }
}
