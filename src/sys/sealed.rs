//! State on disk, behind its own digest so that damage is noticed. Missing and damaged both read as `None`.

use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::atomic;
use super::digest::Digest;

pub fn seal(content: &[u8]) -> Vec<u8> {
    [&Digest::of(content).0, content].concat()
}

pub fn unseal(bytes: &[u8]) -> Option<&[u8]> {
    let (digest, content) = bytes.split_first_chunk()?;
    (Digest::of(content).0 == *digest).then_some(content)
}

/// The encoding is quick and names no fields, so it suits only what `FORMAT_VERSION` guards.
pub fn encode<T: Serialize>(value: &T) -> io::Result<Vec<u8>> {
    Ok(seal(&postcard::to_stdvec(value).map_err(io::Error::other)?))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let value = postcard::from_bytes(unseal(bytes)?);
    // Such a type would make a miss of every read, and nothing else would show it.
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
