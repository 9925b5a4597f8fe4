//! Tells `xbuild build --watch` when to build again.
//!
//! As a build goes, its stages note their `inputs`: what the plan read, and what the steps declare
//! and have discovered. `list` turns those into directories to watch, and says which changes in them
//! count. `events` has the system report changes. Directories are watched in place of files, because
//! many editors save by putting a new file where the old one was. `echoes` keeps a build's own writes
//! from starting builds for ever.
//!
//! A change only starts a build, which decides by content what is out of date. So a change too many
//! costs a build with nothing to do, and doubts are settled that way.

mod echoes;
mod events;
mod inputs;
mod list;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::echoes::Echoes;
use self::events::{Change, Events};
pub use self::inputs::{BuildInputs, InputLog};
use self::list::WatchList;
use crate::sys::lists::abbreviate;

/// A save is often several calls, and "save all" several files. This much silence ends one.
const QUIET: Duration = Duration::from_millis(50);
/// A build starts after this long even if files go on changing.
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// How many changed files a message names.
pub const MOST_NAMED: usize = 3;

/// Waits between builds. What changes during one is kept until the next call of `wait`.
#[derive(Default)]
pub struct Watcher {
    events: Events,
    list: WatchList,
    echoes: Echoes,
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

        while changed.is_empty() {
            let change = self.events.next()?;
            changed.extend(self.relevant(change));
        }
        changed.extend(self.changes_until_quiet()?);
        self.echoes.start_over(&changed);
        Ok(changed)
    }

    /// The changes that the last build may have missed, unless it keeps making them itself.
    fn changes_during_build(&mut self, warn: &dyn Fn(String)) -> Result<BTreeSet<PathBuf>> {
        let mut changed = self.changes_until_quiet()?;
        self.events.stop_earlier_watches();
        // Directories that are new to the list had no watch during the build.
        changed.extend(self.list.changed_since_build_began());

        let blamed = self.echoes.sift(&mut changed, &self.list);
        if !blamed.is_empty() {
            let names = Vec::from_iter(blamed.iter().map(|path| path.display().to_string()));
            warn(format!(
                "the build seems to write {}; one more build follows, and then only a change there \
                 between builds will start another",
                abbreviate(&names, MOST_NAMED, ", ")
            ));
        }
        Ok(changed)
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
