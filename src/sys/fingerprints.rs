//! Digests of files, without reading again those that cannot have changed.
//!
//! As in git's index, a digest is kept under the file's `stat` data, here its [`Signature`].

use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::cache::Cache;
use super::digest::Digest;
use super::sealed;

/// The digests of files this large, such as compilers, go in the user's cache for every project.
const SHARED_FROM_SIZE: u64 = 1 << 20;
/// The kind of those entries in the cache.
const CACHE_KIND: &str = "digests";

/// The longest tick of the clock that Linux stamps files with, doubled.
pub const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The tick of file systems that keep only whole seconds, doubled.
const WHOLE_SECOND_TICK: Duration = Duration::from_secs(2);
/// How far ahead of the clock a file's change time may settle. File systems that count whole
/// seconds need two. A time beyond this comes from another machine's clock, and says nothing.
pub const LONGEST_SETTLING: Duration = Duration::from_secs(3);
const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// A file's `stat` data. No write leaves it the same, because the change time cannot be set.
///
/// Stored records hold the fields by position, so their order is part of the cache's format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    device: u64,
    inode: u64,
    size: u64,
    /// The modification time (mtime), in nanoseconds since 1970.
    modified: i64,
    /// The change time (ctime), in nanoseconds since 1970.
    changed: i64,
}

impl From<&Metadata> for Signature {
    fn from(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified: to_nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: to_nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl Signature {
    /// The signature of the file at `path`, following links.
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self::from(&fs_err::metadata(path)?))
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The time after which any write is sure to change the signature. File clocks tick coarsely,
    /// so a second write in the tick of the first would leave the signature as it is.
    pub fn reliable_after(&self) -> SystemTime {
        let tick = if self.changed % NANOS_PER_SECOND == 0 {
            WHOLE_SECOND_TICK
        } else {
            CLOCK_TICK
        };
        UNIX_EPOCH + Duration::from_nanos(self.changed.max(0) as u64) + tick
    }

    /// Whether the file may have been written at or after `time`.
    pub fn may_have_changed_since(&self, time: SystemTime) -> bool {
        (time..SystemTime::now() + LONGEST_SETTLING).contains(&self.reliable_after())
    }

    /// Whether any write at `time` or later is sure to change the signature.
    pub fn is_reliable_at(&self, time: SystemTime) -> bool {
        self.reliable_after() < time
    }
}

/// A reading of the clock that files are stamped with, which lags behind the real one.
#[derive(Clone, Copy)]
pub struct FileClock {
    nanos: i64,
}

impl FileClock {
    /// Waits until that clock has passed `time`, which takes one of its ticks at most. Files that
    /// were written before `time` can then be told from those that are written from now on.
    pub fn after(time: SystemTime) -> Self {
        let since_1970 = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let give_up = std::time::Instant::now() + CLOCK_TICK;
        loop {
            let clock = Self::now();
            if clock.nanos > since_1970.as_nanos() as i64 || std::time::Instant::now() > give_up {
                return clock;
            }
            std::thread::sleep(Duration::from_micros(250));
        }
    }

    fn now() -> Self {
        #[cfg(target_os = "linux")]
        let clock = libc::CLOCK_REALTIME_COARSE;
        #[cfg(not(target_os = "linux"))]
        let clock = libc::CLOCK_REALTIME;
        // SAFETY: `timespec` is plain data, and the pointer outlives the call.
        let mut time: libc::timespec = unsafe { std::mem::zeroed() };
        unsafe { libc::clock_gettime(clock, &mut time) };
        Self {
            nanos: to_nanos(time.tv_sec, time.tv_nsec),
        }
    }

    /// Whether the file with this signature may have been written since the reading.
    pub fn may_precede_change_of(self, signature: Signature) -> bool {
        let counts_whole_seconds = signature.changed % NANOS_PER_SECOND == 0;
        let slack = if counts_whole_seconds {
            WHOLE_SECOND_TICK
        } else {
            Duration::ZERO
        };
        signature.changed.saturating_add(slack.as_nanos() as i64) >= self.nanos
    }
}

fn to_nanos(seconds: i64, nanos: i64) -> i64 {
    seconds
        .saturating_mul(NANOS_PER_SECOND)
        .saturating_add(nanos)
}

/// Hashes files, each at most once for as long as its signature stays the same.
pub struct Fingerprints {
    cache: Arc<Cache>,
    table: Mutex<DigestTable>,
}

#[derive(Default)]
struct DigestTable {
    digests: HashMap<Signature, KnownDigest>,
    /// This run has added a digest, so the table is worth saving.
    has_additions: bool,
}

struct KnownDigest {
    digest: Digest,
    /// This run has asked for the digest. The others are not saved, which bounds the table.
    is_used: bool,
}

impl Fingerprints {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self {
            cache,
            table: Mutex::default(),
        }
    }

    /// Adds the digests that an earlier run saved at `path`.
    pub fn load(&self, path: &Path) {
        let saved: Vec<(Signature, Digest)> = sealed::read(path).unwrap_or_default();
        let digests = &mut self.table().digests;
        digests.reserve(saved.len());
        for (signature, digest) in saved {
            digests.entry(signature).or_insert(KnownDigest {
                digest,
                is_used: false,
            });
        }
    }

    /// Saves the digests that this run used, if any of them is new.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let table = self.table();
        if !table.has_additions {
            return Ok(());
        }
        let used: Vec<(&Signature, Digest)> = table
            .digests
            .iter()
            .filter(|(_, known)| known.is_used)
            .map(|(signature, known)| (signature, known.digest))
            .collect();
        sealed::write(path, &used)
    }

    /// The digest of the file as it is now.
    pub fn digest(&self, path: &Path) -> io::Result<Digest> {
        let (_, digest) = self.observe(path)?;
        Ok(digest)
    }

    /// The signature that the file had just before it was read, and its digest.
    pub fn observe(&self, path: &Path) -> io::Result<(Signature, Digest)> {
        let started = SystemTime::now();
        let signature = Signature::of(path)?;
        if let Some(digest) = self.look_up(signature) {
            return Ok((signature, digest));
        }

        let cache_key = cache_key(path, signature);
        let cached = cache_key.and_then(|key| self.cache.get(CACHE_KIND, key));
        let digest = match cached {
            Some(digest) => digest,
            None => Digest::of_file(path)?,
        };

        // A digest is kept only if no write, during the read or after it, can hide from the
        // signature.
        if signature.is_reliable_at(started) && Signature::of(path)? == signature {
            if let Some(key) = cache_key
                && cached.is_none()
            {
                self.cache.put(CACHE_KIND, key, &digest);
            }
            self.insert(signature, digest);
        }
        Ok((signature, digest))
    }

    /// The digest kept under `signature`, which now counts as used.
    fn look_up(&self, signature: Signature) -> Option<Digest> {
        let mut table = self.table();
        let known = table.digests.get_mut(&signature)?;
        known.is_used = true;
        Some(known.digest)
    }

    fn insert(&self, signature: Signature, digest: Digest) {
        let mut table = self.table();
        table.digests.insert(
            signature,
            KnownDigest {
                digest,
                is_used: true,
            },
        );
        table.has_additions = true;
    }

    fn table(&self) -> MutexGuard<'_, DigestTable> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The key of a file's digest in the user's cache. `None` for a file too small to be kept there.
fn cache_key(path: &Path, signature: Signature) -> Option<Digest> {
    if signature.size() < SHARED_FROM_SIZE {
        return None;
    }
    Some(Digest::of_value(&(OsString::from(path), signature)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_is_stored_and_hashed_as_its_five_numbers() {
        let signature = Signature {
            device: 1,
            inode: 2,
            size: 3,
            modified: 4,
            changed: 5,
        };
        let numbers = (1u64, 2u64, 3u64, 4i64, 5i64);
        assert_eq!(
            sealed::encode(&signature).unwrap(),
            sealed::encode(&numbers).unwrap()
        );
        assert_eq!(Digest::of_value(&signature), Digest::of_value(&numbers));
    }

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
