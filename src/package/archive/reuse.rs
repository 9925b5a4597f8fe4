//! Compressed members that earlier runs left in the cache.

use std::io;

use serde::{Deserialize, Serialize};

use super::Sums;
use super::section::Section;
use crate::package::member::Content;
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;

const MEMBERS: &str = "members";

/// What a writer needs in order not to do the same work twice.
#[derive(Clone, Copy)]
pub struct Reuse<'a> {
    pub cache: &'a Cache,
    pub fingerprints: &'a Fingerprints,
}

#[derive(Serialize, Deserialize)]
struct Compressed {
    sums: Sums,
    blob: Digest,
}

impl Reuse<'_> {
    /// A digest that changes whenever the bytes do.
    pub(in crate::package) fn identity(&self, content: &Content) -> io::Result<Digest> {
        match content {
            Content::File { path, .. } => self.fingerprints.digest(path),
            Content::Stream(source) => Ok(source.identity()),
            Content::Bytes(_) | Content::Archived(_) => content.digest(),
        }
    }

    pub(super) fn find(&self, key: Digest) -> Option<(Section, Sums)> {
        let Compressed { sums, blob } = self.cache.get(MEMBERS, key)?;
        let file = self.cache.open_blob(blob)?;
        Some((
            Section {
                start: 0,
                length: file.metadata().ok()?.len(),
                file: file.into(),
            },
            sums,
        ))
    }

    pub(super) fn keep(&self, key: Digest, sums: Sums, blob: Digest, data: Section) {
        self.cache
            .put_blob(blob, io::BufReader::with_capacity(256 << 10, data));
        self.cache.put(MEMBERS, key, &Compressed { sums, blob });
    }
}

/// Another release of xbuild may compress differently, and the bytes of a wheel must not depend on the cache.
pub(super) fn member_key(identity: Digest, size: u64, level: Option<u8>) -> Digest {
    Digest::of_value(&(env!("CARGO_PKG_VERSION"), identity, size, level))
}
