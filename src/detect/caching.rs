//! Caches answers at two levels: in memory for this run, and on disk for as long as the files that
//! an answer was read from stay the same.

use std::any::type_name;
use std::hash::Hash;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Detector, locked};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::observe::{Entry, Recorder, is_of_the_system, observe};
use crate::sys::process::stdout_of;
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

    /// Like `cached_on_disk`, for a probe that runs other people's logic. That may read any variable,
    /// and the paths to watch are those that it is seen to touch.
    pub(super) fn cached_by_observing<T: Serialize + DeserializeOwned>(
        &self,
        question: impl Hash,
        probe: impl FnOnce(&mut ObservedProbe) -> Result<T>,
    ) -> Result<T> {
        let variables = Vec::from_iter(self.env.significant());
        self.cached_on_disk((question, variables), &[], |watched| {
            let scratch = tempfile::tempdir()?;
            probe(&mut ObservedProbe {
                env: &self.env,
                dir: &fs_err::canonicalize(scratch.path())?,
                watched,
            })
        })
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

/// Runs the commands of a probe in an empty directory, and watches what they touch outside it.
pub(super) struct ObservedProbe<'a> {
    env: &'a Env,
    dir: &'a Path,
    watched: &'a mut Watched,
}

impl ObservedProbe<'_> {
    pub fn dir(&self) -> &Path {
        self.dir
    }

    pub fn stdout_of(&mut self, command: &mut Command) -> Result<String> {
        let dir = self.dir;
        command.current_dir(dir).env("PWD", dir).env("TMPDIR", dir);
        let is_ignored = |path: &Path| path.starts_with(dir) || is_of_the_system(path);
        let recorder = Recorder::new(&is_ignored, &[], &[]);
        let (printed, touches) = observe(self.env, recorder, || stdout_of(command));

        let Ok(touches) = touches else {
            self.watched.do_not_cache();
            return printed;
        };
        for (path, touch) in touches {
            // A directory's signature changes with its entries, which count only if they were listed.
            let is_passed_through = touch.before.entry == Entry::Dir && touch.listing.is_none();
            if !is_passed_through && !touch.was_written && !touch.was_appended_to {
                self.watched.watch(path);
            }
        }
        printed
    }
}
