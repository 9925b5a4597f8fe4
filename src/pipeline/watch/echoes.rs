//! Tells a build's own writes from the saves that came while it ran.
//!
//! A step that fails leaves no account of what it wrote, and the system does not say who changed a
//! file. So the build's own writes show only by coming back each time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;
use std::path::PathBuf;

use super::list::WatchList;

/// A file that changes during this many builds in a row is taken to be written by them.
const MOST_FOR_A_FILE: usize = 3;
/// The same for whatever changes. It ends the builds that write a declared source, or a new file each.
const MOST_FOR_ANY_FILES: usize = 10;

#[derive(Default)]
pub struct Echoes {
    /// For each file that the last build may have written, during how many in a row it has changed.
    of_file: HashMap<PathBuf, usize>,
    /// How many builds in a row have ended with only such changes.
    of_any_files: usize,
    /// The files that builds are taken to write.
    own_files: HashSet<PathBuf>,
}

impl Echoes {
    /// Drops the build's own writes from what `changed` during it, and returns the files that are
    /// newly taken for such. Those stay in `changed` this once, in case they were saves after all.
    pub fn sift(&mut self, changed: &mut BTreeSet<PathBuf>, list: &WatchList) -> Vec<PathBuf> {
        let has_given_up = self.of_any_files >= MOST_FOR_ANY_FILES;
        if has_given_up {
            self.of_any_files = 0;
        }
        // A build that writes a new file each time never comes back to one of `own_files`.
        let is_own =
            |path: &PathBuf| self.own_files.contains(path) || (has_given_up && list.is_stray(path));
        changed.retain(|path| !(list.may_be_written(path) && is_own(path)));

        let earlier = mem::take(&mut self.of_file);
        for path in changed.iter().filter(|path| list.may_be_written(path)) {
            let count = earlier.get(path).map_or(1, |it| it + 1);
            self.of_file.insert(path.clone(), count);
        }
        let has_save = self.of_file.len() < changed.len();
        self.of_any_files = if has_save { 0 } else { self.of_any_files + 1 };

        let is_blamed = |path: &&PathBuf| {
            let recurs = self.of_file.get(*path) >= Some(&MOST_FOR_A_FILE);
            self.of_any_files >= MOST_FOR_ANY_FILES || (recurs && !list.is_declared(path))
        };
        let blamed = Vec::from_iter(changed.iter().filter(is_blamed).cloned());
        self.own_files.extend(blamed.iter().cloned());
        blamed
    }

    /// These have `changed` while no build was running, so someone else writes them.
    pub fn start_over(&mut self, changed: &BTreeSet<PathBuf>) {
        self.of_file.clear();
        self.of_any_files = 0;
        self.own_files.retain(|path| !changed.contains(path));
    }
}
