//! The per-user cache: bounded in size, checked on every read, and safe to share between runs.
//!
//! An entry is a file named by its kind and its key. A damaged entry reads as a miss, and a failed
//! write gives one warning. Neither fails a build.

use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use super::atomic::AtomicFile;
use super::digest::Digest;
use super::env::Env;
use super::error::usage;
use super::sealed;

/// Raise this when the meaning of anything in the cache or the build directory changes.
pub const FORMAT_VERSION: u32 = 3;
const DEFAULT_LIMIT: u64 = 10 << 30;
/// The kind of the entries that are raw content, keyed by its own digest.
const BLOBS: &str = "blobs";
/// The file, beside the kinds, with the size of all entries. It spares most writes a walk over them.
const TOTAL_FILE: &str = "size";
/// An entry's time of last use is updated at most this often, which spares most of the writes.
const LAST_USE_RESOLUTION: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Cache {
    root: PathBuf,
    /// The directory of this format version's results. `None` when they are not read or written.
    store: Option<PathBuf>,
    limit: u64,
    write_error: OnceLock<String>,
}

/// An entry on disk that eviction may remove.
struct StoredFile {
    path: PathBuf,
    size: u64,
    last_used: Option<SystemTime>,
}

impl Cache {
    /// The user's cache, placed and bounded as the environment says.
    pub fn open(env: &Env) -> Result<Self> {
        let Some(root) = root_from(env) else {
            return Err(usage(
                "HOME is not set and the user has no home directory, so the cache has no place",
                "set XBUILD_CACHE_DIR",
            ));
        };
        let limit = match env.get("XBUILD_CACHE_SIZE") {
            Some(size) => parse_size(size)?,
            None => DEFAULT_LIMIT,
        };
        Ok(Self {
            limit,
            ..Self::at(&root)
        })
    }

    /// The cache in the directory `root`, with the default limit.
    pub fn at(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            store: Some(root.join("store").join(format!("v{FORMAT_VERSION}"))),
            limit: DEFAULT_LIMIT,
            write_error: OnceLock::new(),
        }
    }

    /// A cache that still holds fetched tools, but neither reads nor writes results.
    pub fn without_results(self) -> Self {
        Self {
            store: None,
            ..self
        }
    }

    pub fn keeps_results(&self) -> bool {
        self.store.is_some()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The directory of the results of every format version, which is what the limit bounds.
    pub fn results_dir(&self) -> PathBuf {
        self.root.join("store")
    }

    /// The directory that `--fetch` installs into. Nothing in it is evicted.
    pub fn tools_dir(&self) -> PathBuf {
        self.root.join("tools")
    }

    /// The most bytes of results to keep.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The first failure to write, if there was one.
    pub fn write_error(&self) -> Option<&str> {
        self.write_error.get().map(String::as_str)
    }

    /// The value stored under `key`. `kind` names a subdirectory, one for each type of value.
    pub fn get<T: DeserializeOwned>(&self, kind: &str, key: Digest) -> Option<T> {
        let mut bytes = Vec::new();
        self.open_entry(kind, key)?.read_to_end(&mut bytes).ok()?;
        sealed::decode(&bytes)
    }

    pub fn put<T: Serialize>(&self, kind: &str, key: Digest, value: &T) {
        self.write_entry(kind, key, |file| file.write_all(&sealed::encode(value)?));
    }

    /// Removes an entry, even where results are otherwise neither read nor written.
    pub fn remove(&self, kind: &str, key: Digest) {
        if let Some(path) = Self::at(&self.root).entry_path(kind, key) {
            // There may be no such entry.
            let _ = std::fs::remove_file(path);
        }
    }

    /// Stores content whose digest the caller knows. `open_blob` checks that digest.
    pub fn put_blob(&self, digest: Digest, mut content: impl Read) {
        self.write_entry(BLOBS, digest, |file| {
            io::copy(&mut content, file)?;
            Ok(())
        });
    }

    /// Opens a blob, at its start, after checking that it is intact.
    pub fn open_blob(&self, digest: Digest) -> Option<std::fs::File> {
        let mut file = self.open_entry(BLOBS, digest)?;
        if Digest::of_reader(&file).ok()? != digest {
            return None;
        }
        file.rewind().ok()?;
        Some(file)
    }

    fn entry_path(&self, kind: &str, key: Digest) -> Option<PathBuf> {
        let name = key.to_string();
        Some(self.store.as_ref()?.join(kind).join(&name[..1]).join(name))
    }

    /// Opens an entry, and records the use in its modification time, which eviction goes by.
    fn open_entry(&self, kind: &str, key: Digest) -> Option<std::fs::File> {
        let file = std::fs::File::open(self.entry_path(kind, key)?).ok()?;
        let last_used = file.metadata().ok()?.modified().ok()?;
        if last_used
            .elapsed()
            .is_ok_and(|age| age > LAST_USE_RESOLUTION)
        {
            let _ = file.set_modified(SystemTime::now());
        }
        Some(file)
    }

    fn write_entry(
        &self,
        kind: &str,
        key: Digest,
        fill: impl FnOnce(&mut fs_err::File) -> io::Result<()>,
    ) {
        let (Some(store), Some(path)) = (&self.store, self.entry_path(kind, key)) else {
            return;
        };
        let result = AtomicFile::create(&path).and_then(|mut pending| {
            fill(pending.file())?;
            self.make_room(store, pending.file().metadata()?.len())?;
            pending.commit()
        });
        // Eviction, or `xbuild cache clean`, may take the file or its directory away at any time.
        let was_removed = |error: &io::Error| {
            let kinds = [io::ErrorKind::NotFound, io::ErrorKind::AlreadyExists];
            kinds.contains(&error.kind()) && self.results_dir().is_dir()
        };
        if let Some(error) = result.err().filter(|error| !was_removed(error)) {
            self.write_error.get_or_init(|| error.to_string());
        }
    }

    /// Adds a pending entry to the running total, and evicts if that passes the limit. Each entry is
    /// counted before it appears, so the limit holds however a run ends.
    fn make_room(&self, store: &Path, size: u64) -> io::Result<()> {
        let mut file = fs_err::OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(store.join(TOTAL_FILE))?;
        file.file().lock()?;

        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        let earlier = String::from_utf8_lossy(&text).parse::<u64>();
        let total = match earlier.map(|it| it.saturating_add(size)) {
            Ok(total) if total <= self.limit => total,
            _ => self.evict(store),
        };
        // With a fixed width, one write replaces the old total.
        let digits = format!("{total:020}");
        if text.len() > digits.len() {
            file.set_len(0)?;
        }
        file.file().write_all_at(digits.as_bytes(), 0)
    }

    /// Measures the results and, if they exceed the limit, removes the oldest until a fifth of it
    /// is free. Returns the size of what is left.
    fn evict(&self, store: &Path) -> u64 {
        let mut files = self.stored_files(store);
        let mut total: u64 = files.iter().map(|file| file.size).sum();
        if total <= self.limit {
            return total;
        }

        let goal = self.limit / 10 * 8;
        files.sort_by_key(|file| file.last_used);
        for file in files {
            if total > goal && std::fs::remove_file(&file.path).is_ok() {
                total -= file.size;
            }
        }
        total
    }

    /// The entries of every format version. The file directly in `store` is the running total.
    fn stored_files(&self, store: &Path) -> Vec<StoredFile> {
        let mut files = Vec::new();
        for entry in WalkDir::new(self.results_dir()).into_iter().flatten() {
            if entry.file_type().is_file()
                && entry.path().parent() != Some(store)
                && let Ok(metadata) = entry.metadata()
            {
                files.push(StoredFile {
                    path: entry.into_path(),
                    size: metadata.len(),
                    last_used: metadata.modified().ok(),
                });
            }
        }
        files
    }
}

/// The cache's directory: `XBUILD_CACHE_DIR`, else `xbuild` in the user's XDG cache directory.
fn root_from(env: &Env) -> Option<PathBuf> {
    if let Some(root) = env.path("XBUILD_CACHE_DIR") {
        return Some(root);
    }
    let caches = match env.path("XDG_CACHE_HOME") {
        Some(caches) => caches,
        None => env.home()?.join(".cache"),
    };
    Some(caches.join("xbuild"))
}

/// Reads a size such as `500M` or `1.5 GiB` as bytes. Every unit is a power of 1024.
fn parse_size(text: &str) -> Result<u64> {
    let upper = text.trim().to_ascii_uppercase();
    let number = upper.trim_end_matches('B').trim_end_matches('I');
    let (number, unit) = match number.chars().last().and_then(|last| "KMGT".find(last)) {
        Some(power) => (&number[..number.len() - 1], 1024u64 << (10 * power)),
        None => (number, 1),
    };
    match number.trim().parse::<f64>() {
        Ok(count) if count >= 0.0 => Ok((count * unit as f64) as u64),
        _ => Err(usage(
            format!("XBUILD_CACHE_SIZE is `{text}`"),
            "give a size such as 500M or 20G",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_entries_read_as_misses() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::at(dir.path());
        let key = Digest::of("content");
        cache.put("numbers", key, &123);
        cache.put_blob(key, &b"content"[..]);
        assert_eq!(cache.get("numbers", key), Some(123));
        assert!(cache.open_blob(key).is_some());
        for kind in ["numbers", BLOBS] {
            let path = cache.entry_path(kind, key).unwrap();
            let mut bytes = std::fs::read(&path).unwrap();
            *bytes.last_mut().unwrap() ^= 1;
            std::fs::write(path, bytes).unwrap();
        }
        assert_eq!(cache.get::<u32>("numbers", key), None);
        assert!(cache.open_blob(key).is_none());
    }

    #[test]
    fn a_write_past_the_limit_evicts_the_oldest_first() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache {
            limit: 2500,
            ..Cache::at(dir.path())
        };
        let blobs = [[1u8; 1000], [2; 1000], [3; 1000]];
        for (age, blob) in [300, 200, 100].into_iter().zip(&blobs) {
            cache.put_blob(Digest::of(blob), &blob[..]);
            let file =
                std::fs::File::open(cache.entry_path(BLOBS, Digest::of(blob)).unwrap()).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age))
                .unwrap();
        }
        assert_eq!(
            blobs.map(|blob| cache.open_blob(Digest::of(blob)).is_some()),
            [false, true, true]
        );
    }

    #[test]
    fn sizes_take_units() {
        assert_eq!(parse_size("1.5 GiB").unwrap(), 3 << 29);
        assert_eq!(parse_size("500m").unwrap(), 500 << 20);
        assert!(parse_size("lots").is_err());
    }
}
