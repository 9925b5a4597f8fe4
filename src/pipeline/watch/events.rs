//! The system's reports of changes in directories.

use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Instant;

use anyhow::Result;
use notify::event::ModifyKind;
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
};

use crate::sys::error::failure;

pub enum Change {
    /// Something came to this path, or left it.
    Entry(PathBuf),
    /// What is at this path was written, or got other permissions or times.
    Content(PathBuf),
    /// Reports were lost, so anything may have changed.
    Unknown,
}

pub struct Events {
    sender: Sender<Change>,
    changes: Receiver<Change>,
    /// The newest is last. Each has the directories of one build.
    watchers: Vec<RecommendedWatcher>,
}

impl Default for Events {
    fn default() -> Self {
        let (sender, changes) = channel();
        Self {
            sender,
            changes,
            watchers: Vec::new(),
        }
    }
}

impl Events {
    /// Watches the entries of each of `dirs`. It starts afresh, since a directory that was watched
    /// before may have been replaced, but lets the earlier watches go on, so that there is no gap.
    pub fn watch<'d>(&mut self, dirs: impl Iterator<Item = &'d Path>) -> Result<()> {
        let sender = self.sender.clone();
        let forward = move |event| {
            for change in changes_in(event) {
                // This fails only when nothing waits for changes any more.
                let _ = sender.send(change);
            }
        };
        // By default every read of a file would be reported too.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(forward, config).map_err(cannot_watch)?;
        for dir in dirs {
            match watcher.watch(dir, RecursiveMode::NonRecursive) {
                Err(error) if !is_out_of_reach(&error) => return Err(cannot_watch(error)),
                _ => {}
            }
        }
        self.watchers.push(watcher);
        Ok(())
    }

    pub fn stop_earlier_watches(&mut self) {
        self.watchers.drain(..self.watchers.len().saturating_sub(1));
    }

    pub fn next(&self) -> Result<Change> {
        Ok(self.changes.recv()?)
    }

    /// The next change, or `None` if there is none by `deadline`.
    pub fn next_before(&self, deadline: Instant) -> Result<Option<Change>> {
        let patience = deadline.saturating_duration_since(Instant::now());
        match self.changes.recv_timeout(patience) {
            Err(RecvTimeoutError::Timeout) => Ok(None),
            received => Ok(Some(received?)),
        }
    }
}

fn changes_in(event: notify::Result<Event>) -> Vec<Change> {
    let Some(event) = event.ok().filter(|it| !it.need_rescan()) else {
        return vec![Change::Unknown];
    };
    let change = match event.kind {
        EventKind::Access(_) => return Vec::new(),
        EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => Change::Content,
        _ => Change::Entry,
    };
    event.paths.into_iter().map(change).collect()
}

/// Whether the directory has just gone, which its parent reports, or may only be passed through.
fn is_out_of_reach(error: &notify::Error) -> bool {
    match &error.kind {
        ErrorKind::Io(error) => matches!(error.kind(), NotFound | NotADirectory | PermissionDenied),
        kind => matches!(kind, ErrorKind::PathNotFound),
    }
}

fn cannot_watch(error: notify::Error) -> anyhow::Error {
    failure(
        format!("cannot watch for changes: {error}"),
        "if a limit is reached, raise fs.inotify.max_user_watches or fs.inotify.max_user_instances \
         with sysctl, or end other programs that watch files",
    )
}
