//! Observes a step, and works out from what it touched what its result rests on.
//!
//! A path that the step only read must be as it was then. One that it wrote must be as the step left
//! it, unless it is a new file in the build directory: that is a *side output*, and is cached with
//! the result. Nothing is ever restored outside the build directory, where it could replace an edit.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::copied::CopiedFiles;
use super::irrelevant::{BYTECODE_DIR, Irrelevant};
use super::observed::{Expected, ObservedPaths, content_of, digest_of_listing};
use crate::plan::Roots;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::observe::{self, Entry, FileState, Recorder, Touch, Touches, Unobserved, list_dir};

/// What observing one run of a step has shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Observation {
    pub paths: ObservedPaths,
    /// By portable path. That of a directory ends in a slash, and stands for none of its entries.
    pub side_outputs: Vec<String>,
    /// A file that the step read, and that something else changed before the step had ended.
    pub changed_meanwhile: Option<PathBuf>,
}

/// Observes work for one wheel's build.
pub struct Observer<'a> {
    pub env: &'a Env,
    pub roots: &'a Roots,
    pub fingerprints: &'a Fingerprints,
    /// The work's own files and directories, which it starts without.
    pub own_paths: Vec<PathBuf>,
    /// Programs that `stat` a file only to learn whether it is there.
    pub looking_up_by_stat: Vec<PathBuf>,
    /// The files that the work has a copy of, if it does not use the user's own.
    pub copied: Option<&'a CopiedFiles>,
}

impl Observer<'_> {
    pub fn observe<T: Send>(
        &self,
        work: impl FnOnce() -> T + Send,
    ) -> (T, Result<Observation, Unobserved>) {
        let irrelevant = Irrelevant::new(self.env, self.roots, &self.own_paths);
        let is_ignored = |path: &Path| irrelevant.covers(path);
        let dirs = [self.roots.build.as_path(), &self.roots.source];
        let recorder = Recorder::new(&is_ignored, &self.looking_up_by_stat, &dirs);
        let started = SystemTime::now();
        let (result, touches) = observe::observe(self.env, recorder, work);
        let touches = touches.map(|touches| match self.copied {
            Some(copied) => copied.with_originals(touches),
            None => touches,
        });
        (
            result,
            touches.and_then(|it| self.conclude(&it, &irrelevant, started)),
        )
    }

    /// Whether the work would find all as it did, and has left nothing that would have to be redone.
    pub fn still_holds(&self, observation: &Observation) -> bool {
        observation.changed_meanwhile.is_none()
            && observation.side_outputs.is_empty()
            && observation
                .paths
                .first_change(self.roots, self.fingerprints)
                .is_none()
    }

    /// Whether the work used the content of the file at `path`.
    pub fn has_read(&self, observation: &Observation, path: &Path) -> bool {
        let portable = self.roots.portable(path);
        observation.paths.files_read().any(|it| it == portable)
    }

    /// One observation for several stages of a step, without what is now among `own_paths`.
    pub fn combine(&self, stages: Vec<Observation>) -> Observation {
        let mut whole = self.empty_observation();
        for stage in stages {
            whole.paths.paths.extend(stage.paths.paths);
            let written = &mut whole.paths.written_outside;
            written.retain(|(path, _)| stage.paths.written_outside.iter().all(|it| it.0 != *path));
            written.extend(stage.paths.written_outside);
            whole.side_outputs.extend(stage.side_outputs);
            whole.changed_meanwhile = whole.changed_meanwhile.or(stage.changed_meanwhile);
        }
        let is_kept = |portable: &str| {
            self.roots
                .resolve(portable)
                .is_some_and(|it| !self.is_own(&it))
        };
        whole.paths.paths.retain(|(path, _)| is_kept(path));
        whole.paths.paths.sort();
        whole.paths.paths.dedup();
        whole
            .paths
            .written_outside
            .retain(|(path, _)| is_kept(path));
        whole
            .side_outputs
            .retain(|path| is_kept(path) && self.roots.resolve(path).is_some_and(|it| it.exists()));
        whole
    }

    fn is_own(&self, path: &Path) -> bool {
        self.own_paths.iter().any(|own| path.starts_with(own))
    }

    fn empty_observation(&self) -> Observation {
        let paths = ObservedPaths {
            paths: Vec::new(),
            written_outside: Vec::new(),
            project_dir: self.roots.source.clone(),
            home: self.env.home(),
        };
        Observation {
            paths,
            side_outputs: Vec::new(),
            changed_meanwhile: None,
        }
    }

    fn conclude(
        &self,
        touches: &Touches,
        irrelevant: &Irrelevant,
        started: SystemTime,
    ) -> Result<Observation, Unobserved> {
        let written = WrittenPaths::among(touches);
        let mut observation = self.empty_observation();

        for (path, touch) in touches {
            let mut expected = Vec::new();
            if touch.was_written
                || touch.was_appended_to
                || written.lead_to(path, touch, irrelevant)
            {
                if self.is_side_output(path, touch, touches) {
                    observation
                        .side_outputs
                        .extend(self.side_outputs_at(path, touch));
                } else if !irrelevant.is_a_tools_cache(path) {
                    expected = self.after_writing(path, touch);
                    if touch.was_written && !path.starts_with(&self.roots.build) && path.is_file() {
                        let left = (
                            self.roots.portable(path),
                            content_of(path, self.fingerprints),
                        );
                        observation.paths.written_outside.push(left);
                    }
                }
            } else if !self.is_on_the_way(path, touch) {
                expected.push(self.as_found(path, touch, touches));
                if self.has_changed(path, touch, started) {
                    observation
                        .changed_meanwhile
                        .get_or_insert_with(|| path.clone());
                }
            }
            if !expected.is_empty() && path.to_str().is_none() {
                return Err(Unobserved(format!(
                    "the path {} is not UTF-8",
                    path.display()
                )));
            }
            let portable = expected
                .into_iter()
                .map(|it| (self.roots.portable(path), it));
            observation.paths.paths.extend(portable);
        }
        observation.side_outputs.sort();
        observation.side_outputs.dedup();
        Ok(observation)
    }

    fn is_side_output(&self, path: &Path, touch: &Touch, touches: &Touches) -> bool {
        let is_new = |it: &Touch| it.before.entry == Entry::Absent && it.before.link.is_none();
        let came_with_its_directory = || {
            let mut above = path.ancestors().filter_map(|it| touches.get(it));
            above.any(|it| it.was_moved_here && is_new(it))
        };
        path.starts_with(&self.roots.build) && (is_new(touch) || came_with_its_directory())
    }

    /// Other steps may write into a directory that this one made, so its entries count only if they
    /// came with it, or are bytecode, which is not recorded. A path that was only looked for is none.
    fn side_outputs_at(&self, path: &Path, touch: &Touch) -> Vec<String> {
        if !touch.was_written && !touch.was_appended_to {
            return Vec::new();
        }
        let walk = |top: &Path| walkdir::WalkDir::new(top).follow_root_links(false);
        let mut trees =
            vec![walk(path).max_depth(if touch.was_moved_here { usize::MAX } else { 0 })];
        if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            trees.push(walk(&path.join(BYTECODE_DIR)));
        }
        let entries = trees.into_iter().flatten().flatten();
        let name = |entry: walkdir::DirEntry| {
            let ending = if entry.file_type().is_dir() { "/" } else { "" };
            self.roots.portable(entry.path()) + ending
        };
        entries
            .filter(|it| !self.is_own(it.path()))
            .map(name)
            .collect()
    }

    /// Whether `path` is a directory above a root or above the work's own files. Resolving those
    /// passes through it, which says nothing of the result.
    fn is_on_the_way(&self, path: &Path, touch: &Touch) -> bool {
        let is_plain_dir = touch.before.entry == Entry::Dir && touch.before.link.is_none();
        let roots = self.roots.iter().map(|(_, root)| root);
        let mut goals = roots.chain(self.own_paths.iter().map(PathBuf::as_path));
        is_plain_dir && touch.listing.is_none() && goals.any(|it| it.starts_with(path))
    }

    fn as_found(&self, path: &Path, touch: &Touch, touches: &Touches) -> Expected {
        let content = || {
            touch
                .used_content
                .then(|| content_of(path, self.fingerprints))
        };
        let listing = || {
            let entries = self.with_own_entries_as_left(path, touch.listing.as_ref()?, touches);
            Some(digest_of_listing(path, &entries, self.roots))
        };
        Expected::new(&touch.before, content, listing, self.roots)
    }

    /// The entries that the step `found` in `dir`, with its outputs and temporary files as they are
    /// now. Every run starts without those, so they would never be as they were found.
    fn with_own_entries_as_left(
        &self,
        dir: &Path,
        found: &[(OsString, bool)],
        touches: &Touches,
    ) -> Vec<(OsString, bool)> {
        let is_own = |(name, _): &(OsString, bool)| {
            let path = dir.join(name);
            let is_made = touches.get(&path).is_some_and(|it| {
                it.before.entry == Entry::Absent && (it.was_written || it.was_appended_to)
            });
            self.is_own(&path)
                || (is_made && (dir.starts_with(&self.roots.build) || !path.exists()))
        };
        let others = found.iter().filter(|it| !is_own(it)).cloned();
        let mut entries = Vec::from_iter(others.chain(list_dir(dir).into_iter().filter(is_own)));
        entries.sort();
        entries
    }

    /// What must hold of a path that the step wrote, and that is no output.
    fn after_writing(&self, path: &Path, touch: &Touch) -> Vec<Expected> {
        let now = FileState::of(path);
        let is_temporary = now.entry == Entry::Absent && touch.before.entry == Entry::Absent;
        // In the project, even a file that is only added to may be shipped or compiled.
        let is_log = !touch.was_written
            && touch.was_appended_to
            && !touch.used_content
            && !path.starts_with(&self.roots.source);
        if is_temporary || is_log {
            return Vec::new();
        }
        let content = || Some(content_of(path, self.fingerprints));
        let listing = || {
            touch
                .listing
                .as_ref()
                .map(|_| digest_of_listing(path, &list_dir(path), self.roots))
        };
        let mut expected = vec![Expected::new(&now, content, listing, self.roots)];
        if touch.content_before_write.is_some() {
            expected.push(Expected::new(
                &touch.before,
                || touch.content_before_write,
                || None,
                self.roots,
            ));
        }
        expected.dedup();
        expected
    }

    /// Whether the digest of a file, taken after the step, may not be of what the step read.
    fn has_changed(&self, path: &Path, touch: &Touch, started: SystemTime) -> bool {
        let Entry::File { signature, .. } = touch.before.entry else {
            return false;
        };
        // Files of the build directory are often that recent, but the steps that wrote them are done.
        let is_recent =
            signature.may_have_changed_since(started) && !path.starts_with(&self.roots.build);
        touch.used_content && (is_recent || FileState::of(path).entry != touch.before.entry)
    }
}

/// The real paths that a step wrote, by which it is told what it read under another name.
struct WrittenPaths(HashSet<PathBuf>);

impl WrittenPaths {
    fn among(touches: &Touches) -> Self {
        let written = touches.iter().filter(|(_, touch)| touch.was_written);
        Self(written.map(|(path, _)| real_path(path)).collect())
    }

    /// Whether what the step found at `path` was its own work: reached through a link, or inside a
    /// directory that it made or renamed.
    fn lead_to(&self, path: &Path, touch: &Touch, irrelevant: &Irrelevant) -> bool {
        let is_in_written = |path: &Path| path.ancestors().any(|it| self.0.contains(it));
        if self.0.is_empty() {
            return false;
        }
        if is_in_written(path) {
            return true;
        }
        // Resolving every path would take long, and one that is as it was found needs none.
        let is_as_found = FileState::of(path) == touch.before;
        (!is_as_found || touch.used_content) && {
            let real = real_path(path);
            is_in_written(&real) || (!is_as_found && irrelevant.covers(&real))
        }
    }
}

/// `path` with the links resolved in as much of it as exists.
fn real_path(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(
            existing
                .canonicalize()
                .ok()?
                .components()
                .chain(rest.components())
                .collect(),
        )
    });
    resolved.unwrap_or_else(|| path.to_owned())
}
