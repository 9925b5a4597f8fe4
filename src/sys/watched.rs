//! Caches an answer for as long as the files that it was read from stay the same.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cache::Cache;
use super::digest::Digest;
use super::fingerprints::Signature;

/// Watched paths as they were when an answer was cached. A path that did not exist has `None`.
type Snapshot = Vec<(PathBuf, Option<Signature>)>;

/// The paths that a probe's answer depends on. A change to any of them makes the probe run again.
#[derive(Default)]
pub struct Watched {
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

impl Cache {
    /// Calls `probe` unless there is an answer under `key` whose watched paths are unchanged.
    pub fn get_or_probe<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        key: Digest,
        probe: impl FnOnce(&mut Watched) -> Result<T>,
    ) -> Result<T> {
        if let Some((snapshot, answer)) = self.get::<(Snapshot, T)>(kind, key)
            && is_unchanged(&snapshot)
        {
            return Ok(answer);
        }

        let started = SystemTime::now();
        let mut watched = Watched::default();
        let answer = probe(&mut watched)?;
        if let Some(snapshot) = watched.into_snapshot(started) {
            self.put(kind, key, &(snapshot, &answer));
        }
        Ok(answer)
    }
}
