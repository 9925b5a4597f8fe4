//! An edited file, described as ranges of the original and new bytes, so that it can be streamed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;

use anyhow::{Result, ensure};

use crate::binary::ReadAt;

/// A run of bytes in an edited file, and where they come from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Extent {
    /// A range of the original file.
    Original(Range<u64>),
    New(Vec<u8>),
    /// A number of zero bytes.
    Zeros(u64),
}

impl Extent {
    fn size(&self) -> u64 {
        match self {
            Self::Original(range) => range.end - range.start,
            Self::New(bytes) => bytes.len() as u64,
            Self::Zeros(count) => *count,
        }
    }
}

/// How to make an edited file from its original. The hash of a patch and the digest of the original
/// together identify the result.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Patch {
    /// The extents of the result in order, each with the offset at which it ends.
    extents: Vec<(u64, Extent)>,
}

impl Patch {
    /// The patch that leaves a file of `size` bytes as it is.
    pub fn whole(size: u64) -> Self {
        Self {
            extents: vec![(size, Extent::Original(0..size))],
        }
    }

    /// The size of the edited file.
    pub fn size(&self) -> u64 {
        self.extents.last().map_or(0, |(end, _)| *end)
    }

    /// The edited file, for reading at any offset or as a stream.
    pub fn over<S: ReadAt>(self, original: S) -> Patched<S> {
        Patched {
            patch: self,
            original,
            position: 0,
        }
    }

    pub(super) fn push(&mut self, extent: Extent) {
        if extent.size() > 0 {
            self.extents.push((self.size() + extent.size(), extent));
        }
    }

    pub(super) fn append(&mut self, other: Patch) {
        for (_, extent) in other.extents {
            self.push(extent);
        }
    }

    /// Appends zeros until the result is at least `size` bytes long.
    pub(super) fn pad_to(&mut self, size: u64) {
        self.push(Extent::Zeros(size.saturating_sub(self.size())));
    }
}

/// An edited file, whose bytes are put together from a patch and the original as they are read.
pub struct Patched<S> {
    patch: Patch,
    original: S,
    /// How far `Read` has come.
    position: u64,
}

impl<S: ReadAt> ReadAt for Patched<S> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.patch.size())
    }

    fn fill(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let extents = &self.patch.extents;
        let first = extents.partition_point(|(end, _)| *end <= offset);
        let mut extents = extents[first..].iter();
        while !buffer.is_empty() {
            let (end, extent) = extents.next().ok_or(io::ErrorKind::UnexpectedEof)?;
            let available = end - offset;
            let skip = extent.size() - available;
            let (part, rest) = buffer.split_at_mut(available.min(buffer.len() as u64) as usize);
            match extent {
                Extent::Original(range) => self.original.fill(range.start + skip, part)?,
                Extent::New(bytes) => part.copy_from_slice(&bytes[skip as usize..][..part.len()]),
                Extent::Zeros(_) => part.fill(0),
            }
            offset = *end;
            buffer = rest;
        }
        Ok(())
    }
}

impl<S: ReadAt> Read for Patched<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.patch.size() - self.position).min(buffer.len() as u64);
        self.fill(self.position, &mut buffer[..count as usize])?;
        self.position += count;
        Ok(count as usize)
    }
}

/// New bytes that replace some of the original's in place, by offset. No two overlap.
#[derive(Default)]
pub(super) struct Overwrites(BTreeMap<u64, Vec<u8>>);

impl Overwrites {
    pub fn add(&mut self, offset: u64, bytes: Vec<u8>) -> Result<()> {
        let end = offset + bytes.len() as u64;
        if let Some((start, earlier)) = self.0.range(..end).next_back() {
            ensure!(start + earlier.len() as u64 <= offset, "its tables overlap");
        }
        self.0.insert(offset, bytes);
        Ok(())
    }

    /// Forgets the overwrites that start in `range`, so that its bytes can be put to another use.
    pub fn discard(&mut self, range: &Range<u64>) {
        self.0.retain(|start, _| !range.contains(start));
    }

    /// The bytes in `range` of the original, with the overwrites applied.
    pub fn apply_to(&self, range: Range<u64>) -> Patch {
        let mut patch = Patch::default();
        let mut position = range.start;
        for (&offset, bytes) in self.0.range(..range.end) {
            let start = offset.max(position);
            let end = range.end.min(offset + bytes.len() as u64);
            if start < end {
                let in_range = &bytes[(start - offset) as usize..(end - offset) as usize];
                patch.push(Extent::Original(position..start));
                patch.push(Extent::New(in_range.to_vec()));
                position = end;
            }
        }
        patch.push(Extent::Original(position..range.end));
        patch
    }
}
