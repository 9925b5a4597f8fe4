//! Work that runs in a copy of the user's files depends on the originals.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::sys::observe::{Entry, FileState, Touch, Touches, list_dir};

/// How the user's files were when they were copied. All paths but those of `places` are theirs.
#[derive(Default)]
pub struct CopiedFiles {
    /// Each directory of the copy, with the one that it stands for. The last that matches counts.
    pub places: Vec<(PathBuf, PathBuf)>,
    pub states: HashMap<PathBuf, FileState>,
    /// The entries of each directory that the copy has one of its own for, and no link.
    pub listings: HashMap<PathBuf, Vec<(OsString, bool)>>,
    /// What the copy lacks on purpose, and would lack whatever it held.
    pub left_out: HashSet<PathBuf>,
}

impl CopiedFiles {
    /// `touches`, with what the work did in the copy told as what it learned of the originals.
    pub(super) fn with_originals(&self, touches: Touches) -> Touches {
        let mut translated = Touches::new();
        let mut of_copies = Vec::new();
        for (path, touch) in touches {
            match self.original_of(&path) {
                Some((original, place)) if self.is_left_out(&original, place) => {}
                Some((original, _)) => of_copies.push((path, original, touch)),
                None => drop(translated.insert(path, touch)),
            }
        }

        let mut moved_dirs = HashSet::new();
        for (copy, original, touch) in of_copies {
            let is_changed = touch.was_written || touch.was_appended_to;
            if is_changed && self.has_reached_original(&copy, &original) {
                translated.insert(original, touch);
                continue;
            }
            if touch.was_written && self.listings.contains_key(&original) && !copy.exists() {
                moved_dirs.insert(original.clone());
            }
            // A file that is written may be renamed, or keep part of what it held.
            let used_content = touch.used_content || is_changed;
            self.add_reading(
                &mut translated,
                original,
                used_content,
                touch.listing.is_some(),
            );
        }
        // What a directory held may have been read under its new name.
        for path in self.states.keys().filter(|_| !moved_dirs.is_empty()) {
            if path.ancestors().any(|it| moved_dirs.contains(it)) {
                self.add_reading(&mut translated, path.clone(), true, true);
            }
        }
        translated
    }

    /// The original of a path in the copy, and that of the place that holds it.
    fn original_of(&self, path: &Path) -> Option<(PathBuf, &Path)> {
        self.places.iter().rev().find_map(|(copy, original)| {
            let below = path.strip_prefix(copy).ok()?;
            Some((original.iter().chain(below).collect(), original.as_path()))
        })
    }

    /// A place may stand for a directory inside one that is left out elsewhere.
    fn is_left_out(&self, original: &Path, place: &Path) -> bool {
        let mut within = original.ancestors().take_while(|it| *it != place);
        within.any(|it| self.left_out.contains(it))
    }

    /// Whether writing `copy` went through a link, to a file outside the copy.
    fn has_reached_original(&self, copy: &Path, original: &Path) -> bool {
        let is_same = |copy: &Path, original: &Path| {
            let real = copy.canonicalize().ok();
            real.is_some() && real == original.canonicalize().ok()
        };
        let parents = copy.parent().zip(original.parent());
        parents.is_some_and(|(copy, original)| is_same(copy, original))
            || (is_same(copy, original) && FileState::of(original) != self.state_of(original))
    }

    /// What was at a path when the copy was made. Behind a link, that is what is there now.
    fn state_of(&self, path: &Path) -> FileState {
        if let Some(state) = self.states.get(path) {
            return state.clone();
        }
        let closest = path.ancestors().find(|it| self.states.contains_key(*it));
        if closest.is_some_and(|dir| self.listings.contains_key(dir)) {
            return FileState {
                link: None,
                entry: Entry::Absent,
            };
        }
        FileState::of(path)
    }

    fn add_reading(
        &self,
        touches: &mut Touches,
        path: PathBuf,
        used_content: bool,
        was_listed: bool,
    ) {
        let before = self.state_of(&path);
        let listing = (was_listed && before.entry == Entry::Dir).then(|| {
            let known = self.listings.get(&path).cloned();
            known.unwrap_or_else(|| list_dir(&path))
        });
        let touch = touches.entry(path).or_insert_with(|| Touch::new(before));
        touch.used_content |= used_content && matches!(touch.before.entry, Entry::File { .. });
        touch.listing = touch.listing.take().or(listing);
    }
}
