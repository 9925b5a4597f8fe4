//! Compressed members that earlier runs left in the cache.

use std::io;

use serde::{Deserialize, Serialize};

use super::{Checksums, DeflatedData, FileSlice};
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;

/// The kind of cache entry that leads from a `member_key` to a `CachedMember`.
const CACHE_KIND: &str = "members";

/// What a writer needs in order not to hash or compress the same bytes twice.
#[derive(Clone, Copy)]
pub struct ArchiveCache<'a> {
    pub cache: &'a Cache,
    pub fingerprints: &'a Fingerprints,
}

#[derive(Serialize, Deserialize)]
struct CachedMember {
    checksums: Checksums,
    /// The digest of the deflate stream, under which the cache stores it.
    blob: Digest,
}

impl ArchiveCache<'_> {
    pub(super) fn get_member(&self, key: Digest) -> Option<DeflatedData> {
        let CachedMember { checksums, blob } = self.cache.get(CACHE_KIND, key)?;
        let slice = FileSlice::whole(self.cache.open_blob(blob)?).ok()?;
        Some(DeflatedData { slice, checksums })
    }

    /// Stores a member. `blob` is the digest of its deflate stream.
    pub(super) fn put_member(&self, key: Digest, data: DeflatedData, blob: Digest) {
        let DeflatedData { slice, checksums } = data;
        let reader = io::BufReader::with_capacity(256 << 10, slice);
        self.cache.put_blob(blob, reader);
        let member = CachedMember { checksums, blob };
        self.cache.put(CACHE_KIND, key, &member);
    }
}

/// The cache key of a compressed member. It holds xbuild's version, since another release may
/// compress differently, and the bytes of a wheel must not depend on the cache.
pub(super) fn member_key(identity: Digest, size: u64, level: Option<u8>) -> Digest {
    Digest::of_value(&(env!("CARGO_PKG_VERSION"), identity, size, level))
}
