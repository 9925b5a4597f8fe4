//! Cuts a member into chunks, and makes sure that it is still what was listed.

use std::io::Read;

use anyhow::{Context, Result};

use super::{CHUNK_SIZE, ChecksumHasher, Checksums};
use crate::package::{Member, MemberContent};
use crate::sys::digest::Digest;

/// One of a member's chunks.
pub(super) struct MemberChunk<'m> {
    pub member: &'m Member,
    pub bytes: Vec<u8>,
    /// The checksums of the whole member. Only its last chunk has them.
    pub checksums: Option<Checksums>,
    /// The member's `ArchiveCache::identity`, if the member is to go into the cache.
    pub identity: Option<Digest>,
}

impl MemberChunk<'_> {
    pub fn is_last(&self) -> bool {
        self.checksums.is_some()
    }
}

/// Reads a member from start to end, `CHUNK_SIZE` bytes at a time.
pub(super) struct ChunkReader<'m> {
    member: &'m Member,
    identity: Option<Digest>,
    reader: Box<dyn Read + Send + 'm>,
    /// How many of the member's listed bytes are still to be read.
    remaining: u64,
    hasher: ChecksumHasher,
}

impl<'m> ChunkReader<'m> {
    pub fn open(member: &'m Member, identity: Option<Digest>) -> Result<Self> {
        Ok(Self {
            member,
            identity,
            reader: member.content.open()?,
            remaining: member.content.size(),
            hasher: ChecksumHasher::default(),
        })
    }

    /// Reads the next chunk, and fails if the content turns out to have changed.
    pub fn next_chunk(&mut self) -> Result<MemberChunk<'m>> {
        let content = &self.member.content;
        let expected = self.remaining.min(CHUNK_SIZE as u64);
        self.remaining -= expected;
        let is_last = self.remaining == 0;

        // Asking for a byte more at the end shows whether the content has grown.
        let limit = expected + u64::from(is_last);
        let mut bytes = Vec::with_capacity(limit as usize);
        (&mut self.reader)
            .take(limit)
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {content}"))?;
        if bytes.len() as u64 != expected {
            return Err(content.changed_error());
        }

        self.hasher.update(&bytes);
        let checksums = if is_last { Some(self.finish()?) } else { None };
        Ok(MemberChunk {
            member: self.member,
            bytes,
            checksums,
            identity: self.identity,
        })
    }

    /// The checksums of all that was read. A file's identity is its digest, so the two must agree.
    fn finish(&self) -> Result<Checksums> {
        let checksums = self.hasher.clone().finish();
        let content = &self.member.content;
        if let MemberContent::File { .. } = content
            && self
                .identity
                .is_some_and(|digest| digest != checksums.digest)
        {
            return Err(content.changed_error());
        }
        Ok(checksums)
    }
}
