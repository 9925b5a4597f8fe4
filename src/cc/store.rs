//! The results of foreign compiles in the user's cache, and the files through which concurrent
//! processes take turns.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::depfile::Depfile;
use super::evidence::Evidence;
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::process::keep_across_exec;
use crate::sys::sealed;

/// The section of the cache that maps a key to the digests of its results, newest first.
const INDEX: &str = "cc-index";
/// The section of the cache that holds each result under its digest.
const RESULTS: &str = "cc-results";
/// One key has a result for each state of the headers, and for each place that an object names.
const RESULTS_PER_KEY: usize = 32;

/// How long a process waits for another with the same key, which may have been suspended.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// The age at which a running compile's file is taken for that of a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
const WAIT_STEP: Duration = Duration::from_millis(10);

/// What one compile made, and what that depends on.
#[derive(Serialize, Deserialize)]
pub struct CompileResult {
    pub evidence: Evidence,
    /// The digest of the object, which is a blob of the cache.
    pub object: Digest,
    pub depfile: Option<Depfile>,
    pub diagnostics: Option<Diagnostics>,
}

/// What a compiler printed on standard error.
#[derive(Serialize, Deserialize)]
pub struct Diagnostics {
    pub text: Vec<u8>,
    /// A hash of what decided their colour, width and language.
    pub presentation: Digest,
}

/// The results of one cache key.
pub struct Results<'a> {
    pub cache: &'a Cache,
    pub key: Digest,
}

impl Results<'_> {
    /// The digests of the results, newest first.
    pub fn ids(&self) -> Vec<Digest> {
        self.cache.get(INDEX, self.key).unwrap_or_default()
    }

    pub fn get(&self, id: Digest) -> Option<CompileResult> {
        self.cache.get(RESULTS, id)
    }

    pub fn add(&self, result: &CompileResult, object: &[u8]) -> io::Result<()> {
        let id = Digest::of(sealed::encode(result)?);
        self.cache.put_blob(result.object, object);
        self.cache.put(RESULTS, id, result);

        let mut ids = self.ids();
        ids.retain(|other| *other != id);
        ids.insert(0, id);
        ids.truncate(RESULTS_PER_KEY);
        self.cache.put(INDEX, self.key, &ids);
        Ok(())
    }

    pub fn drop_all(&self) {
        self.cache.remove(INDEX, self.key);
    }

    /// Says that this process is compiling the key. If another has said so, as in the builds for
    /// two Pythons, this waits for that one instead and gives `None`: its result is likely to serve.
    pub fn claim_or_wait(&self) -> io::Result<Option<Claim>> {
        let path = running_dir(self.cache)?.join(format!("key-{}", self.key));
        let file = File::create(&path)?;
        if file.try_lock().is_ok() {
            return Ok(Some(Claim { path, _lock: file }));
        }
        let began = Instant::now();
        let is_held = || {
            matches!(
                file.try_lock_shared(),
                Err(std::fs::TryLockError::WouldBlock)
            )
        };
        while is_held() && began.elapsed() < LONGEST_WAIT {
            std::thread::sleep(WAIT_STEP);
        }
        Ok(None)
    }
}

/// Makes other processes wait for this one, until it is dropped.
pub struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Claim {
    /// Waits until no other compile is making `object`. Programs that this process starts hold the
    /// claim too, since they would go on writing if it were killed.
    pub fn of_object(object: &Path, cache: &Cache) -> io::Result<Self> {
        let dir = object.parent().and_then(|it| it.canonicalize().ok());
        let name = Digest::of_value(&(dir, object.file_name()));
        let path = running_dir(cache)?.join(format!("object-{name}"));
        loop {
            let file = File::create(&path)?;
            file.lock()?;
            // The last holder has removed the file that this process waited at.
            if file.metadata()?.nlink() > 0 {
                keep_across_exec(&file);
                return Ok(Self { path, _lock: file });
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// The directory for the files of compiles that are running. It is in the cache, where a build step
/// that is observed may write, and outside the part that `xbuild cache clean` removes.
pub fn running_dir(cache: &Cache) -> io::Result<PathBuf> {
    let dir = cache.results_dir().join("running");
    fs_err::create_dir_all(&dir)?;
    Ok(dir)
}

/// A new directory for temporary files. This also removes what killed processes have left.
pub fn scratch_dir(cache: &Cache) -> io::Result<TempDir> {
    let dir = running_dir(cache)?;
    for entry in fs_err::read_dir(&dir)?.flatten() {
        let age = entry
            .metadata()
            .ok()
            .and_then(|it| it.modified().ok()?.elapsed().ok());
        if age > Some(ABANDONED_AFTER) {
            let _ = crate::exec::remove(&entry.path());
        }
    }
    tempfile::tempdir_in(dir)
}
