//! Answers that are kept for this run, and answers that are kept for as long as their evidence holds.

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

const KIND: &str = "detection";

/// The files that an answer rests on.
#[derive(Default)]
pub(super) struct Watched {
    paths: Vec<PathBuf>,
    is_incomplete: bool,
}

impl Watched {
    /// A file, a directory's list of entries, or the absence of either.
    pub fn watch(&mut self, path: impl Into<PathBuf>) {
        self.paths.push(path.into());
    }

    pub fn watch_all<P: Into<PathBuf>>(&mut self, paths: impl IntoIterator<Item = P>) {
        self.paths.extend(paths.into_iter().map(Into::into));
    }

    /// A program that was run. A script may run anything, so what it says is never kept.
    pub fn watch_program(&mut self, path: &Path) {
        self.is_incomplete |= is_script(path);
        self.watch(path);
    }

    /// The answer depends on something that cannot be watched.
    pub fn give_up(&mut self) {
        self.is_incomplete = true;
    }
}

pub(super) fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    std::fs::File::open(path)
        .and_then(|mut file| file.read_exact(&mut start))
        .is_ok()
        && start == *b"#!"
}

impl Detector {
    /// Keeps a successful answer for this run. A failure is tried again, since a fetch may have mended it.
    pub fn once<T: Send + Sync + 'static>(
        &self,
        question: impl Hash,
        find: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = Digest::of_value(&(type_name::<T>(), self.platform, question));
        if let Some(known) = locked(&self.answers)
            .get(&key)
            .and_then(|answer| answer.clone().downcast().ok())
        {
            return Ok(known);
        }
        let answer = Arc::new(find()?);
        locked(&self.answers).insert(key, answer.clone());
        Ok(answer)
    }

    /// Keeps an answer in the cache. `variables` are the starts of the names of those that may change it.
    pub(super) fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        question: impl Hash,
        variables: &[&str],
        probe: impl FnOnce(&mut Watched) -> Result<T>,
    ) -> Result<T> {
        let matters = |name: &str| {
            name == "LD_LIBRARY_PATH" || variables.iter().any(|start| name.starts_with(start))
        };
        let variables: Vec<_> = self.env.iter().filter(|(name, _)| matters(name)).collect();
        // A relative path in a variable means something else in another directory.
        let is_relative = |value: &str| value.split(':').any(|entry| !entry.starts_with('/'));
        let cwd = variables
            .iter()
            .any(|(name, value)| name.ends_with("PATH") && is_relative(value));
        let cwd = cwd.then(|| self.env.cwd());
        let key = Digest::of_value(&(
            env!("CARGO_PKG_VERSION"),
            type_name::<T>(),
            question,
            variables,
            cwd,
        ));

        if let Some((seen, answer)) = self
            .cache
            .get::<(Vec<(PathBuf, Option<Signature>)>, T)>(KIND, key)
            && seen
                .iter()
                .all(|(path, signature)| Signature::of(path).ok() == *signature)
        {
            return Ok(answer);
        }
        let (started, mut watched) = (SystemTime::now(), Watched::default());
        let answer = probe(&mut watched)?;
        watched.paths.sort();
        watched.paths.dedup();
        let seen: Vec<_> = watched
            .paths
            .iter()
            .map(|path| (path, Signature::of(path).ok()))
            .collect();
        let is_settled = seen
            .iter()
            .flat_map(|(_, signature)| signature)
            .all(|found| found.settled_before(started));
        if is_settled && !watched.is_incomplete {
            self.cache.put(KIND, key, &(seen, &answer));
        }
        Ok(answer)
    }
}
