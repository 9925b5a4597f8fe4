//! Tests of whole wheels. The `zip` crate judges what is written, and writes what is read.

mod caching;
mod reading;
mod writing;

use std::path::Path;
use std::sync::Arc;

use super::{ArchiveCache, Member, Members, Wheel, WriteOptions};
use crate::spec::metadata::Metadata;
use crate::spec::name::Name;
use crate::spec::tags::Tags;
use crate::spec::version::parse_version;
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;

const UNCACHED: WriteOptions = WriteOptions {
    threads: 2,
    timestamp: 1_700_000_000,
    level: None,
    reuse: None,
};

fn wheel_of(files: impl IntoIterator<Item = Member>) -> Wheel {
    let metadata = Metadata::new(Name::parse("demo").unwrap(), parse_version("1.0").unwrap());
    let mut members = Members::default();
    members.extend(files).unwrap();
    Wheel::new(
        &metadata,
        &Default::default(),
        Path::new(""),
        None,
        Tags::pure(),
        members,
    )
    .unwrap()
}

fn bytes_of(wheel: &Wheel, options: WriteOptions) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::read(wheel.write(dir.path(), options).unwrap().path).unwrap()
}

/// Calls `test` with options that have an empty cache, and with a directory that holds the cache.
fn with_cache(test: impl FnOnce(WriteOptions, &Path)) {
    let dir = tempfile::tempdir().unwrap();
    let cache = Arc::new(Cache::at(&dir.path().join("cache")));
    let fingerprints = Fingerprints::new(cache.clone());
    let reuse = Some(ArchiveCache {
        cache: &cache,
        fingerprints: &fingerprints,
    });
    test(WriteOptions { reuse, ..UNCACHED }, dir.path());
}

/// Runs of noise, of zeros and of text, so that all three kinds of deflate block occur.
fn varied_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut round = 0u64;
    while bytes.len() < length {
        let noise = Digest::of_value(&(seed, round)).0;
        match (seed + round / 4096) % 3 {
            0 => bytes.extend(noise),
            1 => bytes.extend(vec![0; usize::from(noise[0])]),
            _ => {
                let text = format!("def step_{}(x):\n    return x * {}\n", noise[0], noise[1]);
                bytes.extend(text.repeat(3).bytes());
            }
        }
        round += 1;
    }
    bytes.truncate(length);
    bytes
}
