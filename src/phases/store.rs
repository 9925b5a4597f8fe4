//! The results of phases in the user's cache.

use std::io::Read;

use serde::{Deserialize, Serialize};

use super::PhaseOutput;
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;

const SECTION: &str = "phases";

/// What a phase that succeeded has printed and written.
pub struct PhaseResult {
    pub output: PhaseOutput,
    /// The content of each file, in an order that the phase chooses.
    pub files: Vec<Vec<u8>>,
}

/// The same, with each file as a blob of the cache.
#[derive(Serialize, Deserialize)]
struct Entry {
    output: PhaseOutput,
    files: Vec<Digest>,
}

impl PhaseResult {
    pub fn load(cache: &Cache, key: Digest) -> Option<Self> {
        let Entry { output, files } = cache.get(SECTION, key)?;
        let read = |digest: Digest| {
            let mut content = Vec::new();
            cache.open_blob(digest)?.read_to_end(&mut content).ok()?;
            Some(content)
        };
        let files = files.into_iter().map(read).collect::<Option<_>>()?;
        Some(Self { output, files })
    }

    /// Under `--no-cache`, this drops what the cache holds for the keys instead.
    pub fn store(&self, cache: &Cache, keys: &[Digest]) {
        if !cache.keeps_results() {
            keys.iter().for_each(|key| cache.remove(SECTION, *key));
            return;
        }
        let entry = Entry {
            output: self.output.clone(),
            files: self.files.iter().map(Digest::of).collect(),
        };
        for (digest, content) in entry.files.iter().zip(&self.files) {
            cache.put_blob(*digest, &content[..]);
        }
        for key in keys {
            cache.put(SECTION, *key, &entry);
        }
    }
}
