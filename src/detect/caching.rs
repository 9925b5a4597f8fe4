//! Caches answers at two levels: in memory for this run, and on disk for as long as the files that
//! an answer was read from stay the same.

use std::any::type_name;
use std::hash::Hash;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Detector, locked};
use crate::sys::digest::Digest;
use crate::sys::watched::Watched;

/// The section of the cache that holds the answers.
const CACHE_KIND: &str = "detection";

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
        self.cache.get_or_probe(CACHE_KIND, key, probe)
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
