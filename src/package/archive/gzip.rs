//! Writes a gzip stream on all cores. The bytes do not depend on the number of threads.

use std::io::{self, Read, Write};

use anyhow::Result;

use super::{CHUNK_SIZE, Deflater};
use crate::sys::in_order::map_in_order;

/// A gzip header with no file name, no time and no word of the system that wrote it.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

pub fn write_gzip(input: impl Read + Send, output: &mut impl Write, threads: usize) -> Result<()> {
    let mut chunks = GzipInput {
        input,
        crc: crc32fast::Hasher::new(),
        size: 0,
        has_ended: false,
    };
    let compress = |deflater: &mut Deflater, chunk: io::Result<Vec<u8>>| {
        let chunk = chunk?;
        deflater.compress(&chunk, None, is_last(&chunk))
    };

    output.write_all(&HEADER)?;
    map_in_order(threads, &mut chunks, compress, |deflated| {
        Ok(output.write_all(&deflated)?)
    })?;
    output.write_all(&chunks.crc.finalize().to_le_bytes())?;
    output.write_all(&chunks.size.to_le_bytes())?;
    Ok(())
}

/// The last chunk is the first that is not full, and may be empty.
fn is_last(chunk: &[u8]) -> bool {
    chunk.len() < CHUNK_SIZE
}

/// Cuts a stream into chunks, and keeps the sums that gzip's trailer states.
struct GzipInput<R> {
    input: R,
    crc: crc32fast::Hasher,
    /// The number of bytes so far, modulo 2^32.
    size: u32,
    has_ended: bool,
}

impl<R: Read> Iterator for GzipInput<R> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let mut chunk = Vec::with_capacity(CHUNK_SIZE);
        let mut reader = (&mut self.input).take(CHUNK_SIZE as u64);
        let outcome = reader.read_to_end(&mut chunk);
        self.crc.update(&chunk);
        self.size = self.size.wrapping_add(chunk.len() as u32);
        self.has_ended = is_last(&chunk);
        Some(outcome.map(|_| chunk))
    }
}
