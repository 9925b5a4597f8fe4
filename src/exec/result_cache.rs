//! Results by cache key, from beyond a step's own build directory.
//!
//! There are two levels. Memory holds what this run has made or found clean, which the wheels of a
//! grid share even under `--no-cache`. The user's cache holds what any earlier run has made.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::Session;
use super::db::StepResult;
use super::outputs;
use crate::plan::Step;
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::sealed;

/// The section of the user's cache that maps a key to the digests of its results, newest first.
const INDEX: &str = "recipes";
/// The section of the user's cache that holds each result under its digest.
const RESULTS: &str = "results";
/// One key has a result for each set of discovered dependencies, such as each Python's headers.
const RESULTS_PER_KEY: usize = 32;

pub struct ResultCache<'a> {
    cache: &'a Cache,
    fingerprints: &'a Fingerprints,
    has_several_wheels: bool,
    in_memory: Mutex<InMemory>,
}

#[derive(Default)]
struct InMemory {
    results: HashMap<Digest, Vec<Arc<StepResult>>>,
    /// For the digest of an output, a file in some build directory that had that content.
    files: HashMap<Digest, PathBuf>,
}

impl<'a> ResultCache<'a> {
    pub fn new(session: Session<'a>) -> Self {
        Self {
            cache: session.cache,
            fingerprints: session.fingerprints,
            has_several_wheels: session.locks.len() > 1,
            in_memory: Mutex::default(),
        }
    }

    /// The results for `key`: this run's, and then the stored ones, each read only when asked for.
    pub fn results(&self, key: Digest) -> impl Iterator<Item = Arc<StepResult>> {
        let in_memory = self.in_memory().results.get(&key).cloned();
        let stored = self
            .index(key)
            .into_iter()
            .filter_map(|id| self.cache.get(RESULTS, id));
        in_memory.into_iter().flatten().chain(stored)
    }

    /// Opens a file with this content, after checking that it has it.
    pub fn open(&self, digest: Digest) -> Option<File> {
        let built_in_this_run = self.in_memory().files.get(&digest).cloned();
        if let Some(path) = built_in_this_run
            && self
                .fingerprints
                .digest(&path)
                .is_ok_and(|found| found == digest)
            && let Ok(file) = File::open(path)
        {
            return Some(file);
        }
        self.cache.open_blob(digest)
    }

    /// Offers a result, whose files are at the step's outputs, to the rest of this run.
    pub fn share(&self, key: Digest, step: &Step, result: &Arc<StepResult>) {
        let mut in_memory = self.in_memory();
        in_memory
            .files
            .extend(outputs::hashed_files(step, &result.outputs));
        // With one wheel nothing would ask for the result, and memory would grow with the project.
        if self.has_several_wheels {
            in_memory
                .results
                .entry(key)
                .or_default()
                .push(result.clone());
        }
    }

    /// Copies a result, whose files are at the step's outputs, into the user's cache.
    pub fn store(&self, key: Digest, step: &Step, result: &StepResult) -> Result<()> {
        if !self.cache.keeps_results() {
            // Whoever passes `--no-cache` may distrust an earlier result, which must not come back.
            self.cache.remove(INDEX, key);
            return Ok(());
        }
        for (digest, path) in outputs::hashed_files(step, &result.outputs) {
            self.cache.put_blob(digest, fs_err::File::open(path)?);
        }

        let id = Digest::of(sealed::encode(result)?);
        self.cache.put(RESULTS, id, result);

        let mut index = self.index(key);
        index.retain(|other| *other != id);
        index.insert(0, id);
        index.truncate(RESULTS_PER_KEY);
        self.cache.put(INDEX, key, &index);
        Ok(())
    }

    fn index(&self, key: Digest) -> Vec<Digest> {
        self.cache.get(INDEX, key).unwrap_or_default()
    }

    fn in_memory(&self) -> MutexGuard<'_, InMemory> {
        self.in_memory
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
