//! State on disk with a checksum. Sealed bytes are the SHA-256 digest of some content, then the
//! content. What is missing or damaged reads as `None`.

use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::atomic;
use super::digest::Digest;

/// `content` behind its digest.
pub fn seal(content: &[u8]) -> Vec<u8> {
    [&Digest::of(content).0, content].concat()
}

/// The content of sealed bytes, if it still has its digest.
pub fn unseal(bytes: &[u8]) -> Option<&[u8]> {
    let (digest, content) = bytes.split_first_chunk()?;
    (Digest::of(content).0 == *digest).then_some(content)
}

/// `value` in postcard's encoding, sealed. That encoding is quick and names no fields, so it suits
/// only what the cache's `FORMAT_VERSION` guards.
pub fn encode<T: Serialize>(value: &T) -> io::Result<Vec<u8>> {
    Ok(seal(&postcard::to_stdvec(value).map_err(io::Error::other)?))
}

/// The value that [`encode`] made these bytes from.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let value = postcard::from_bytes(unseal(bytes)?);
    // A type that postcard cannot read would make a miss of every read, and nothing else would
    // show it.
    debug_assert!(
        !matches!(value, Err(postcard::Error::WontImplement)),
        "{}",
        std::any::type_name::<T>()
    );
    value.ok()
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    decode(&std::fs::read(path).ok()?)
}

pub fn write<T: Serialize>(path: &Path, value: &T) -> io::Result<()> {
    atomic::write(path, encode(value)?)
}
