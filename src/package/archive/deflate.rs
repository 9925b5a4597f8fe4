//! Compresses chunks independently, in such a way that together they are one deflate stream.

use std::collections::HashMap;
use std::ffi::c_int;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use libdeflater::{CompressionLvl, Compressor};
use libz_rs_sys::{Z_BLOCK, Z_OK, inflate, inflateEnd, inflateInit2_, z_stream, zlibVersion};

/// How many bytes are compressed at a time. Changing it changes the bytes of every archive.
pub const CHUNK_SIZE: usize = 1 << 20;

const STORING_LEVEL: u8 = 0;
const FAST_LEVEL: u8 = 1;
const USUAL_LEVEL: u8 = 6;
const SAMPLE_COUNT: usize = 4;
const SAMPLE_SIZE: usize = 8 << 10;
/// Sampling a chunk smaller than this would cost too large a share of compressing it.
const MIN_SAMPLED_SIZE: usize = 8 * SAMPLE_COUNT * SAMPLE_SIZE;
/// Data that the fast level leaves at this share of its size, or more, is mostly compressed
/// already.
const MOSTLY_COMPRESSED_PERCENT: usize = 70;
/// Data that the fast level leaves at this share of its size, or more, is stored as it is.
const INCOMPRESSIBLE_PERCENT: usize = 99;
/// The fast level is good enough if its output is within this share of the usual level's.
const GOOD_ENOUGH_PERCENT: usize = 102;

/// One thread's compressors and buffers.
#[derive(Default)]
pub struct Deflater {
    /// The compressors that have been needed so far, by level.
    compressors: HashMap<u8, Compressor>,
    scratch: Vec<u8>,
}

impl Deflater {
    /// Deflates one chunk of a stream. Without a `level`, samples of the chunk choose one. The
    /// result depends on the arguments alone.
    pub fn compress(&mut self, chunk: &[u8], level: Option<u8>, is_last: bool) -> Result<Vec<u8>> {
        let level = match level {
            Some(level) => level,
            None => self.choose_level(chunk)?,
        };
        let mut stream = self.deflate(chunk, level)?.to_vec();
        if !is_last {
            self.reopen(&mut stream)?;
        }
        Ok(stream)
    }

    /// The fastest level that loses next to nothing. Data that is mostly compressed already, such
    /// as GPU code, gains little from the usual level.
    fn choose_level(&mut self, chunk: &[u8]) -> Result<u8> {
        if chunk.len() < MIN_SAMPLED_SIZE {
            return Ok(USUAL_LEVEL);
        }
        let mut sample = Vec::with_capacity(SAMPLE_COUNT * SAMPLE_SIZE);
        for part in chunk.chunks_exact(chunk.len() / SAMPLE_COUNT) {
            sample.extend(&part[..SAMPLE_SIZE]);
        }

        let fast_size = self.deflate(&sample, FAST_LEVEL)?.len();
        let stays_above = |percent| fast_size * 100 >= sample.len() * percent;
        if stays_above(INCOMPRESSIBLE_PERCENT) && self.is_incompressible(chunk)? {
            return Ok(STORING_LEVEL);
        }
        if stays_above(MOSTLY_COMPRESSED_PERCENT) {
            return Ok(FAST_LEVEL);
        }
        let usual_size = self.deflate(&sample, USUAL_LEVEL)?.len();
        if fast_size * 100 <= usual_size * GOOD_ENOUGH_PERCENT {
            return Ok(FAST_LEVEL);
        }
        Ok(USUAL_LEVEL)
    }

    /// Whether a wider sample fails to compress too: a little of every page, and one run that is
    /// longer than deflate's window.
    fn is_incompressible(&mut self, chunk: &[u8]) -> Result<bool> {
        let (run, rest) = chunk.split_at(6 * SAMPLE_SIZE);
        let mut sample = Vec::new();
        for page in rest.chunks_exact(4096) {
            sample.extend(&page[..128]);
        }
        sample.extend(run);
        let fast_size = self.deflate(&sample, FAST_LEVEL)?.len();
        Ok(fast_size * 100 >= sample.len() * INCOMPRESSIBLE_PERCENT)
    }

    /// `bytes` as a whole deflate stream, in the scratch buffer.
    fn deflate(&mut self, bytes: &[u8], level: u8) -> Result<&[u8]> {
        let checked_level = CompressionLvl::new(level.into())
            .map_err(|_| anyhow!("there is no compression level {level}"))?;
        let compressor = self
            .compressors
            .entry(level)
            .or_insert_with(|| Compressor::new(checked_level));
        let bound = compressor.deflate_compress_bound(bytes.len());
        self.scratch.resize(bound.max(self.scratch.len()), 0);
        let length = compressor.deflate_compress(bytes, &mut self.scratch)?;
        Ok(&self.scratch[..length])
    }

    /// Lets another chunk follow `stream`, which libdeflate has ended. This clears the "final" bit
    /// of the last block, and adds an empty stored block, which ends on a whole byte.
    fn reopen(&mut self, stream: &mut Vec<u8>) -> Result<()> {
        const STORED_BLOCK_HEADER_BITS: usize = 3;
        /// A length of zero, and its complement.
        const EMPTY_STORED_BLOCK: [u8; 4] = [0, 0, 0xff, 0xff];

        let block = last_block_bits(stream, &mut self.scratch)?;
        stream[block.start / 8] &= !(1 << (block.start % 8));
        // The header of a stored block is all zeros, as is libdeflate's padding.
        stream.resize((block.end + STORED_BLOCK_HEADER_BITS).div_ceil(8), 0);
        stream.extend(EMPTY_STORED_BLOCK);
        Ok(())
    }
}

/// The bits of `stream` that its last block takes up.
///
/// Blocks have no index, so this inflates the stream into `scratch`, over and over. It uses zlib's
/// C interface, since no other tells the position of a bit.
fn last_block_bits(stream: &[u8], scratch: &mut [u8]) -> Result<Range<usize>> {
    /// The window size that stands for a stream with no header.
    const RAW_DEFLATE: c_int = -15;
    // The parts of `z_stream::data_type`.
    const UNUSED_BITS: c_int = 63;
    const IN_LAST_BLOCK: c_int = 64;
    const BETWEEN_BLOCKS: c_int = 128;

    let mut state = z_stream {
        next_in: stream.as_ptr(),
        avail_in: stream.len().try_into()?,
        ..z_stream::default()
    };
    let scratch_size = scratch.len().try_into()?;
    let state_size = size_of::<z_stream>() as c_int;
    // SAFETY: `state` is a default stream whose input is `stream`, and it stays in place until
    // `inflateEnd`.
    let status = unsafe { inflateInit2_(&mut state, RAW_DEFLATE, zlibVersion(), state_size) };
    ensure!(status == Z_OK, "cannot start to inflate");

    let mut block_start = 0;
    let last_block = loop {
        state.next_out = scratch.as_mut_ptr();
        state.avail_out = scratch_size;
        // SAFETY: `state` is initialised, and its input and output lie within live slices.
        if unsafe { inflate(&mut state, Z_BLOCK) } != Z_OK {
            break Err(anyhow!("the compressor's output does not inflate"));
        }
        if state.data_type & BETWEEN_BLOCKS != 0 {
            let bytes_read = stream.len() - state.avail_in as usize;
            let block_end = bytes_read * 8 - (state.data_type & UNUSED_BITS) as usize;
            if state.data_type & IN_LAST_BLOCK != 0 {
                break Ok(block_start..block_end);
            }
            block_start = block_end;
        }
    };
    // SAFETY: `state` is initialised, and is not used again.
    unsafe { inflateEnd(&mut state) };
    last_block
}
