//! Caches answers at two levels: in memory for this run, and on disk for as long as the files that
//! an answer was read from stay the same.

use std::any::type_name;
use std::hash::Hash;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Detector, locked};
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Signature;

/// The section of the cache that holds the answers.
const CACHE_KIND: &str = "detection";

/// Watched paths as they were when an answer was cached. A path that did not exist has `None`.
type Snapshot = Vec<(PathBuf, Option<Signature>)>;

/// The paths that a probe's answer depends on. A change to any of them makes the probe run again.
#[derive(Default)]
pub(super) struct Watched {
    paths: Vec<PathBuf>,
    is_uncacheable: bool,
}

impl Watched {
    /// Watches a file, a directory's list of entries, or the absence of either.
    pub fn watch(&mut self, path: impl Into<PathBuf>) {
        self.paths.push(path.into());
    }

    pub fn watch_all<P: Into<PathBuf>>(&mut self, paths: impl IntoIterator<Item = P>) {
        self.paths.extend(paths.into_iter().map(Into::into));
    }

    /// Watches a program that was run. A script may run anything, so its answer is never cached.
    pub fn watch_program(&mut self, path: &Path) {
        if is_script(path) {
            self.do_not_cache();
        }
        self.watch(path);
    }

    /// Keeps the answer out of the cache, because it depends on something that cannot be watched.
    pub fn do_not_cache(&mut self) {
        self.is_uncacheable = true;
    }

    /// The state of the watched paths, if an answer may be cached under it. A file that changed
    /// around the time that the probe `started` may have been read in either state.
    fn into_snapshot(mut self, started: SystemTime) -> Option<Snapshot> {
        if self.is_uncacheable {
            return None;
        }
        self.paths.sort();
        self.paths.dedup();

        let mut snapshot = Snapshot::new();
        for path in self.paths {
            let signature = Signature::of(&path).ok();
            if signature.iter().any(|it| !it.is_reliable_at(started)) {
                return None;
            }
            snapshot.push((path, signature));
        }
        Some(snapshot)
    }
}

fn is_unchanged(snapshot: &Snapshot) -> bool {
    snapshot
        .iter()
        .all(|(path, signature)| Signature::of(path).ok() == *signature)
}

/// Whether a file starts with `#!`.
pub fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == *b"#!"
}

impl Detector {
    /// Calls `find` unless it has already answered `question` in this run. A failure is not cached,
    /// since a fetch may mend it.
    pub fn cached_for_run<T: Send + Sync + 'static>(
        &self,
        question: impl Hash,
        find: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = Digest::of_value(&(type_name::<T>(), self.platform, question));
        let cached = locked(&self.answers).get(&key).cloned();
        if let Some(answer) = cached.and_then(|answer| answer.downcast().ok()) {
            return Ok(answer);
        }

        let answer = Arc::new(find()?);
        locked(&self.answers).insert(key, answer.clone());
        Ok(answer)
    }

    /// Calls `probe` unless the cache has an answer to `question` whose watched paths are unchanged.
    /// The variables whose names start with one of `variable_prefixes` are part of the key.
    pub(super) fn cached_on_disk<T: Serialize + DeserializeOwned>(
        &self,
        question: impl Hash,
        variable_prefixes: &[&str],
        probe: impl FnOnce(&mut Watched) -> Result<T>,
    ) -> Result<T> {
        let key = self.disk_key::<T>(question, variable_prefixes);
        if let Some((snapshot, answer)) = self.cache.get::<(Snapshot, T)>(CACHE_KIND, key)
            && is_unchanged(&snapshot)
        {
            return Ok(answer);
        }

        let started = SystemTime::now();
        let mut watched = Watched::default();
        let answer = probe(&mut watched)?;
        if let Some(snapshot) = watched.into_snapshot(started) {
            self.cache.put(CACHE_KIND, key, &(snapshot, &answer));
        }
        Ok(answer)
    }

    fn disk_key<T>(&self, question: impl Hash, variable_prefixes: &[&str]) -> Digest {
        let matters = |name: &str| {
            name == "LD_LIBRARY_PATH" || variable_prefixes.iter().any(|it| name.starts_with(it))
        };
        let variables: Vec<_> = self.env.iter().filter(|(name, _)| matters(name)).collect();

        // A relative path in a variable means something else in another directory.
        let has_relative_path = variables.iter().any(|(name, value)| {
            name.ends_with("PATH") && value.split(':').any(|entry| !entry.starts_with('/'))
        });
        let cwd = has_relative_path.then_some(self.env.cwd());

        let release = env!("CARGO_PKG_VERSION");
        Digest::of_value(&(release, type_name::<T>(), question, variables, cwd))
    }
}
