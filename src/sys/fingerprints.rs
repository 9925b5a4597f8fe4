//! Digests of files, without reading again those that cannot have changed.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::cache::Cache;
use super::digest::Digest;
use super::sealed;

/// Files this large, such as compilers, are remembered for every project.
const SHARED_FROM_SIZE: u64 = 1 << 20;

/// The longest tick of the clock that Linux stamps files with, doubled.
pub const CLOCK_TICK: Duration = Duration::from_millis(20);

/// What the kernel says of a file. No write leaves it the same, because the change time cannot be set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature(u64, u64, u64, i64, i64);

impl Signature {
    pub fn of(path: &Path) -> io::Result<Self> {
        let found = fs_err::metadata(path)?;
        let nanos =
            |seconds: i64, nanos: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
        let (modified, changed) = (
            nanos(found.mtime(), found.mtime_nsec()),
            nanos(found.ctime(), found.ctime_nsec()),
        );
        Ok(Self(
            found.dev(),
            found.ino(),
            found.len(),
            modified,
            changed,
        ))
    }

    pub fn size(&self) -> u64 {
        self.2
    }

    pub fn settled_before(&self, time: SystemTime) -> bool {
        self.settles_at() < time
    }

    /// The time from which the last change lies safely in the past. File clocks tick coarsely, so a second write
    /// in the same tick would leave the signature as it is.
    pub fn settles_at(&self) -> SystemTime {
        let counts_whole_seconds = self.4 % 1_000_000_000 == 0;
        let tick = if counts_whole_seconds {
            Duration::from_secs(2)
        } else {
            CLOCK_TICK
        };
        UNIX_EPOCH + Duration::from_nanos(self.4.max(0) as u64) + tick
    }
}

#[derive(Default)]
struct Known {
    /// Each with whether this run has used it.
    digests: HashMap<Signature, (Digest, bool)>,
    has_news: bool,
}

pub struct Fingerprints {
    cache: Arc<Cache>,
    known: Mutex<Known>,
}

impl Fingerprints {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self {
            cache,
            known: Mutex::default(),
        }
    }

    /// Adds what an earlier run saved.
    pub fn load(&self, path: &Path) {
        let saved: Vec<(Signature, Digest)> = sealed::read(path).unwrap_or_default();
        let digests = &mut self.known().digests;
        digests.reserve(saved.len());
        for (signature, digest) in saved {
            digests.entry(signature).or_insert((digest, false));
        }
    }

    /// Saves what this run used, if any of it is new.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let known = self.known();
        let used = known
            .digests
            .iter()
            .filter_map(|(signature, (digest, is_used))| is_used.then_some((signature, digest)));
        if known.has_news {
            sealed::write(path, &used.collect::<Vec<_>>())
        } else {
            Ok(())
        }
    }

    /// The digest of the file as it is now.
    pub fn digest(&self, path: &Path) -> io::Result<Digest> {
        Ok(self.observe(path)?.1)
    }

    /// The digest, and the signature that the file had just before it was read.
    pub fn observe(&self, path: &Path) -> io::Result<(Signature, Digest)> {
        let started = SystemTime::now();
        let signature = Signature::of(path)?;
        if let Some(digest) = self.recall(signature) {
            return Ok((signature, digest));
        }
        let shared_key = (signature.size() >= SHARED_FROM_SIZE)
            .then(|| Digest::of_value(&(OsString::from(path), signature)));
        let shared = shared_key.and_then(|key| self.cache.get("digests", key));
        let digest = shared.map_or_else(|| Digest::of_file(path), Ok)?;
        if signature.settled_before(started) && Signature::of(path)? == signature {
            if let (Some(key), None) = (shared_key, shared) {
                self.cache.put("digests", key, &digest);
            }
            let mut known = self.known();
            known.digests.insert(signature, (digest, true));
            known.has_news = true;
        }
        Ok((signature, digest))
    }

    fn recall(&self, signature: Signature) -> Option<Digest> {
        let mut known = self.known();
        let (digest, is_used) = known.digests.get_mut(&signature)?;
        *is_used = true;
        Some(*digest)
    }

    fn known(&self) -> std::sync::MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_that_keeps_size_and_time_is_seen() {
        let dir = tempfile::tempdir().unwrap();
        let fingerprints = Fingerprints::new(Arc::new(Cache::at(dir.path())));
        let path = dir.path().join("a.h");
        for text in ["one", "two"] {
            std::fs::write(&path, text).unwrap();
            std::fs::File::open(&path)
                .unwrap()
                .set_modified(UNIX_EPOCH)
                .unwrap();
            std::thread::sleep(std::time::Duration::from_millis(30));
            assert_eq!(fingerprints.digest(&path).unwrap(), Digest::of(text));
        }
    }
}
