//! The per-user cache: bounded in size, checked on every read, and safe to share between runs.
//!
//! A damaged entry reads as a miss, and a failed write is remembered for one warning. Neither fails a build.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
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
pub const FORMAT_VERSION: u32 = 2;
const DEFAULT_LIMIT: u64 = 10 << 30;
const BLOBS: &str = "blobs";

#[derive(Debug)]
pub struct Cache {
    root: PathBuf,
    /// `None` when results are neither read nor written.
    store: Option<PathBuf>,
    limit: u64,
    written: AtomicU64,
    write_error: OnceLock<String>,
}

impl Cache {
    pub fn open(env: &Env) -> Result<Self> {
        let base = || {
            env.path("XDG_CACHE_HOME")
                .or_else(|| Some(env.path("HOME")?.join(".cache")))
        };
        let root = env
            .path("XBUILD_CACHE_DIR")
            .or_else(|| Some(base()?.join("xbuild")));
        let root = root.ok_or_else(|| {
            usage(
                "HOME is not set, so the cache has no place",
                "set XBUILD_CACHE_DIR",
            )
        })?;
        let limit = env
            .get("XBUILD_CACHE_SIZE")
            .map_or(Ok(DEFAULT_LIMIT), parse_size)?;
        Ok(Self {
            limit,
            ..Self::at(&root)
        })
    }

    pub fn at(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            store: Some(root.join("store").join(format!("v{FORMAT_VERSION}"))),
            limit: DEFAULT_LIMIT,
            written: AtomicU64::new(0),
            write_error: OnceLock::new(),
        }
    }

    /// Keeps the place for fetched tools, but neither reads nor writes results.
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

    /// Results of every format version. This is the part that the limit bounds.
    pub fn results_dir(&self) -> PathBuf {
        self.root.join("store")
    }

    /// Where `--fetch` installs. Nothing here is evicted.
    pub fn tools_dir(&self) -> PathBuf {
        self.root.join("tools")
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The first failure to write, if there was one.
    pub fn write_error(&self) -> Option<&str> {
        self.write_error.get().map(String::as_str)
    }

    pub fn get<T: DeserializeOwned>(&self, kind: &str, key: Digest) -> Option<T> {
        let mut bytes = Vec::new();
        self.open_entry(kind, key)?.read_to_end(&mut bytes).ok()?;
        sealed::decode(&bytes)
    }

    pub fn put<T: Serialize>(&self, kind: &str, key: Digest, value: &T) {
        self.write_entry(kind, key, |file| file.write_all(&sealed::encode(value)?));
    }

    /// Stores content whose digest the caller knows. Readers check it.
    pub fn put_blob(&self, digest: Digest, mut content: impl Read) {
        self.write_entry(BLOBS, digest, |file| io::copy(&mut content, file).map(drop));
    }

    /// Opens a blob, at its start, after checking that it is intact.
    pub fn open_blob(&self, digest: Digest) -> Option<std::fs::File> {
        let mut file = self.open_entry(BLOBS, digest)?;
        let is_intact = Digest::of_reader(&file).ok()? == digest;
        (is_intact && io::Seek::rewind(&mut file).is_ok()).then_some(file)
    }

    fn entry_path(&self, kind: &str, key: Digest) -> Option<PathBuf> {
        let name = key.to_string();
        Some(self.store.as_ref()?.join(kind).join(&name[..1]).join(name))
    }

    fn open_entry(&self, kind: &str, key: Digest) -> Option<std::fs::File> {
        let file = std::fs::File::open(self.entry_path(kind, key)?).ok()?;
        // Eviction goes by modification time. Marking use once a minute spares most of the writes.
        if file
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .is_ok_and(|age| age > Duration::from_secs(60))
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
        let Some(path) = self.entry_path(kind, key) else {
            return;
        };
        let result = AtomicFile::create(&path).and_then(|mut pending| {
            fill(pending.file())?;
            self.written
                .fetch_add(pending.file().metadata()?.len(), Ordering::Relaxed);
            pending.commit()
        });
        if let Err(error) = result {
            self.write_error.get_or_init(|| error.to_string());
        }
    }

    /// Evicts the entries used longest ago once the limit is passed. A running total spares most runs the walk.
    pub fn trim(&self) {
        let written = self.written.swap(0, Ordering::Relaxed);
        let Some(tally) = self
            .store
            .as_ref()
            .filter(|_| written > 0)
            .map(|store| store.join("size"))
        else {
            return;
        };
        let Ok(mut pending) = AtomicFile::create(&tally) else {
            return;
        };
        let known = std::fs::read_to_string(&tally)
            .ok()
            .and_then(|text| text.parse::<u64>().ok());
        let total = known
            .map(|size| size.saturating_add(written))
            .filter(|total| *total <= self.limit);
        let total = total.unwrap_or_else(|| self.evict(&tally));
        let _ = write!(pending.file(), "{total}").and_then(|()| pending.commit());
    }

    fn evict(&self, tally: &Path) -> u64 {
        let mut entries: Vec<_> = WalkDir::new(self.results_dir())
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file() && entry.path().parent() != tally.parent())
            .filter_map(|entry| {
                entry
                    .metadata()
                    .ok()
                    .map(|found| (found.modified().ok(), found.len(), entry))
            })
            .collect();
        let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
        let goal = if total > self.limit {
            self.limit / 10 * 8
        } else {
            total
        };
        entries.sort_by_key(|(used, ..)| *used);
        for (_, size, entry) in entries {
            if total > goal && std::fs::remove_file(entry.path()).is_ok() {
                total -= size;
            }
        }
        total
    }
}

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
        let (cache, key) = (Cache::at(dir.path()), Digest::of("content"));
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
    fn trimming_evicts_the_oldest_first() {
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
        cache.trim();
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
