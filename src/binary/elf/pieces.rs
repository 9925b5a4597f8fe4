//! A patched file, described as pieces of the original and new bytes, so that it can be streamed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;

use anyhow::{Result, ensure};

use crate::binary::ReadAt;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Piece {
    Original(Range<u64>),
    New(Vec<u8>),
    Zeros(u64),
}

impl Piece {
    fn size(&self) -> u64 {
        match self {
            Self::Original(range) => range.end - range.start,
            Self::New(bytes) => bytes.len() as u64,
            Self::Zeros(count) => *count,
        }
    }
}

/// With the digest of the original, its hash identifies the patched file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Patch {
    /// Each piece with the offset at which it ends.
    pieces: Vec<(u64, Piece)>,
}

impl Patch {
    /// One that changes nothing.
    pub fn whole(size: u64) -> Self {
        Self {
            pieces: vec![(size, Piece::Original(0..size))],
        }
    }

    pub fn size(&self) -> u64 {
        self.pieces.last().map_or(0, |(end, _)| *end)
    }

    /// The patched file, for reading at any offset or as a stream.
    pub fn over<S: ReadAt>(self, original: S) -> Patched<S> {
        Patched {
            patch: self,
            original,
            position: 0,
        }
    }

    pub(super) fn extend(&mut self, pieces: impl IntoIterator<Item = Piece>) {
        for piece in pieces.into_iter().filter(|piece| piece.size() > 0) {
            self.pieces.push((self.size() + piece.size(), piece));
        }
    }

    pub(super) fn append(&mut self, other: Patch) {
        self.extend(other.pieces.into_iter().map(|(_, piece)| piece));
    }

    pub(super) fn pad_to(&mut self, offset: u64) {
        self.extend([Piece::Zeros(offset.saturating_sub(self.size()))]);
    }
}

pub struct Patched<S> {
    patch: Patch,
    original: S,
    position: u64,
}

impl<S: ReadAt> ReadAt for Patched<S> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.patch.size())
    }

    fn fill(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let first = self.patch.pieces.partition_point(|(end, _)| *end <= offset);
        let mut pieces = self.patch.pieces[first..].iter();
        while !buffer.is_empty() {
            let (end, piece) = pieces.next().ok_or(io::ErrorKind::UnexpectedEof)?;
            let skip = piece.size() - (end - offset);
            let (part, rest) =
                buffer.split_at_mut((end - offset).min(buffer.len() as u64) as usize);
            match piece {
                Piece::Original(range) => self.original.fill(range.start + skip, part)?,
                Piece::New(bytes) => part.copy_from_slice(&bytes[skip as usize..][..part.len()]),
                Piece::Zeros(_) => part.fill(0),
            }
            (offset, buffer) = (*end, rest);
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

/// Bytes that replace some of the original's, by offset.
#[derive(Default)]
pub struct Overwrites(BTreeMap<u64, Vec<u8>>);

impl Overwrites {
    pub fn add(&mut self, offset: u64, bytes: Vec<u8>) -> Result<()> {
        let before_end = self.0.range(..offset + bytes.len() as u64).next_back();
        ensure!(
            before_end.is_none_or(|(start, other)| start + other.len() as u64 <= offset),
            "its tables overlap"
        );
        self.0.insert(offset, bytes);
        Ok(())
    }

    /// Forgets those within a part of the file that has been given up.
    pub fn discard(&mut self, range: &Range<u64>) {
        self.0.retain(|start, _| !range.contains(start));
    }

    /// A part of the file as it reads after the overwrites.
    pub fn view(&self, range: Range<u64>) -> Vec<Piece> {
        let (mut pieces, mut at) = (Vec::new(), range.start);
        for (&offset, bytes) in self.0.range(..range.end) {
            let (start, end) = (offset.max(at), range.end.min(offset + bytes.len() as u64));
            if start < end {
                pieces.push(Piece::Original(at..start));
                pieces.push(Piece::New(
                    bytes[(start - offset) as usize..(end - offset) as usize].to_vec(),
                ));
                at = end;
            }
        }
        pieces.push(Piece::Original(at..range.end));
        pieces
    }
}
