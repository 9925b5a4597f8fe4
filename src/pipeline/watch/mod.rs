//! Tells `xbuild build --watch` when to build again.
//!
//! As a build goes, its stages note their `inputs`: what the plan read, and what the steps declare
//! and have discovered. `list` turns those into directories to watch, and says which changes in them
//! count. `events` has the system report changes. Directories are watched in place of files, because
//! many editors save by putting a new file where the old one was.
//!
//! A change only starts a build, which decides by content what is out of date. So a change too many
//! costs a build with nothing to do, and doubts are settled that way.

mod events;
mod inputs;
mod list;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::events::{Change, Events};
pub use self::inputs::{BuildInputs, InputLog};
use self::list::WatchList;
use crate::sys::digest::Digest;
use crate::sys::lists::abbreviate;

/// A save is often several calls, and "save all" several files. This much silence ends one.
const QUIET: Duration = Duration::from_millis(50);
/// A build starts after this long even if files go on changing.
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// After this many builds in a row that may each have caused the next, they are taken to have.
const MOST_ECHOES: usize = 3;
/// How many changed files a message names.
pub const MOST_NAMED: usize = 3;

/// Waits between builds. What changes during one is kept until the next call of `wait`.
#[derive(Default)]
pub struct Watcher {
    events: Events,
    list: WatchList,
    /// How many builds in a row have ended with only such changes as they may have made themselves.
    echoes: usize,
    /// The files that builds have been found to write.
    own_files: HashSet<PathBuf>,
    /// The content of the files that changed during the build before the last.
    earlier_content: HashMap<PathBuf, Option<Digest>>,
}

impl Watcher {
    /// Starts to watch what a build that has just ended depends on.
    pub fn watch(&mut self, inputs: BuildInputs) -> Result<()> {
        self.list = WatchList::new(inputs);
        self.events.watch(self.list.dirs())
    }

    /// Waits until a build is due, and returns the paths that have changed.
    pub fn wait(&mut self, warn: &dyn Fn(String)) -> Result<BTreeSet<PathBuf>> {
        let mut changed = self.changes_during_build(warn)?;
        if !changed.is_empty() {
            return Ok(changed);
        }

        self.echoes = 0;
        while changed.is_empty() {
            let change = self.events.next()?;
            changed.extend(self.relevant(change));
        }
        changed.extend(self.changes_until_quiet()?);
        // No build was running, so someone else writes these.
        self.own_files.retain(|path| !changed.contains(path));
        Ok(changed)
    }

    /// The changes that the last build may have missed, unless it keeps making them itself.
    ///
    /// A step that fails leaves no account of what it wrote, and the system does not say who changed
    /// a file. So the build's own writes show only by coming back each time.
    fn changes_during_build(&mut self, warn: &dyn Fn(String)) -> Result<BTreeSet<PathBuf>> {
        let mut changed = self.changes_until_quiet()?;
        self.events.stop_earlier_watches();
        // Directories that are new to the list had no watch during the build.
        changed.extend(self.list.changed_since_build_began());

        let edits = self.users_edits(&changed);
        changed.retain(|path| edits.contains(path) || !self.own_files.contains(path));
        self.echoes = if edits.is_empty() { self.echoes + 1 } else { 0 };
        if changed.is_empty() || self.echoes < MOST_ECHOES {
            return Ok(changed);
        }

        let names = Vec::from_iter(changed.iter().map(|path| path.display().to_string()));
        warn(format!(
            "the build seems to write {}; only a change there between builds will start another",
            abbreviate(&names, MOST_NAMED, ", ")
        ));
        self.own_files.extend(changed);
        self.echoes = 0;
        // The warning itself may have gone to one of those files.
        let mut changed = self.changes_until_quiet()?;
        changed.retain(|path| !self.own_files.contains(path));
        Ok(changed)
    }

    /// Those of `changed` that are the user's work: sources whose content is new. However many builds
    /// in a row they interrupt, another follows.
    fn users_edits(&mut self, changed: &BTreeSet<PathBuf>) -> HashSet<PathBuf> {
        let sources = changed.iter().filter(|path| self.list.is_source(path));
        let content = sources.map(|path| (path.clone(), Digest::of_file(path).ok()));
        let earlier = std::mem::replace(&mut self.earlier_content, content.collect());
        let now = self.earlier_content.iter();
        now.filter(|(path, content)| earlier.get(*path) != Some(content))
            .map(|(path, _)| path.clone())
            .collect()
    }

    fn changes_until_quiet(&mut self) -> Result<BTreeSet<PathBuf>> {
        let mut changed = BTreeSet::new();
        let latest = Instant::now() + LONGEST_DELAY;
        let mut deadline = Instant::now() + QUIET;
        while let Some(change) = self.events.next_before(deadline)? {
            if let Some(path) = self.relevant(change) {
                changed.insert(path);
                deadline = latest.min(Instant::now() + QUIET);
            }
        }
        Ok(changed)
    }

    fn relevant(&self, change: Change) -> Option<PathBuf> {
        match change {
            Change::Entry(path) => self.list.counts(&path, true).then_some(path),
            Change::Content(path) => self.list.counts(&path, false).then_some(path),
            Change::Unknown => Some(self.list.project().to_owned()),
        }
    }
}
