//! Compresses chunks apart from each other, in such a way that together they are one deflate stream.

use std::collections::HashMap;
use std::ffi::c_int;

use anyhow::{Result, anyhow, ensure};
use libdeflater::{CompressionLvl, Compressor};
use libz_rs_sys::{Z_BLOCK, Z_OK, inflate, inflateEnd, inflateInit2_, z_stream, zlibVersion};

pub const CHUNK_SIZE: usize = 1 << 20;

const STORING_LEVEL: u8 = 0;
const FAST_LEVEL: u8 = 1;
const USUAL_LEVEL: u8 = 6;
const SAMPLE_COUNT: usize = 4;
const SAMPLE_SIZE: usize = 8 << 10;

/// One thread's compressors and buffers.
#[derive(Default)]
pub struct Deflater {
    compressors: HashMap<u8, Compressor>,
    scratch: Vec<u8>,
}

impl Deflater {
    /// Without a `level`, samples of the chunk choose one. The result depends on the arguments alone.
    pub fn compress(&mut self, chunk: &[u8], level: Option<u8>, is_last: bool) -> Result<Vec<u8>> {
        let level = level.map_or_else(|| self.choose_level(chunk), Ok)?;
        let mut stream = self.deflate(chunk, level)?.to_vec();
        if !is_last {
            self.keep_open(&mut stream)?;
        }
        Ok(stream)
    }

    /// Data that is mostly compressed already, such as GPU code, gains next to nothing from the slower level.
    fn choose_level(&mut self, chunk: &[u8]) -> Result<u8> {
        if chunk.len() < 8 * SAMPLE_COUNT * SAMPLE_SIZE {
            return Ok(USUAL_LEVEL);
        }
        let parts = chunk.chunks_exact(chunk.len() / SAMPLE_COUNT);
        let sample = parts
            .map(|part| &part[..SAMPLE_SIZE])
            .collect::<Vec<_>>()
            .concat();
        let fast = self.deflate(&sample, FAST_LEVEL)?.len();
        if fast * 100 >= sample.len() * 70 {
            let is_incompressible =
                fast * 100 >= sample.len() * 99 && self.is_incompressible(chunk)?;
            return Ok(if is_incompressible {
                STORING_LEVEL
            } else {
                FAST_LEVEL
            });
        }
        let usual = self.deflate(&sample, USUAL_LEVEL)?.len();
        Ok(if fast * 100 <= usual * 102 {
            FAST_LEVEL
        } else {
            USUAL_LEVEL
        })
    }

    /// A closer look: at a run longer than deflate's window, and at a little of every page.
    fn is_incompressible(&mut self, chunk: &[u8]) -> Result<bool> {
        let (run, rest) = chunk.split_at(6 * SAMPLE_SIZE);
        let sample = rest
            .chunks_exact(4096)
            .map(|page| &page[..128])
            .chain([run])
            .collect::<Vec<_>>()
            .concat();
        Ok(self.deflate(&sample, FAST_LEVEL)?.len() * 100 >= sample.len() * 99)
    }

    fn deflate(&mut self, bytes: &[u8], level: u8) -> Result<&[u8]> {
        let valid = CompressionLvl::new(level.into())
            .map_err(|_| anyhow!("there is no compression level {level}"))?;
        let compressor = self
            .compressors
            .entry(level)
            .or_insert_with(|| Compressor::new(valid));
        let bound = compressor.deflate_compress_bound(bytes.len());
        self.scratch.resize(bound.max(self.scratch.len()), 0);
        let length = compressor.deflate_compress(bytes, &mut self.scratch)?;
        Ok(&self.scratch[..length])
    }

    /// libdeflate ends every stream. This unmarks the last block, and adds an empty stored one, which ends on a
    /// whole byte so that the next chunk can follow.
    fn keep_open(&mut self, stream: &mut Vec<u8>) -> Result<()> {
        let (start, end) = last_block(stream, &mut self.scratch)?;
        stream[start / 8] &= !(1 << (start % 8));
        // A stored block begins with three zero bits, and libdeflate has padded with zeros.
        stream.resize((end + 3).div_ceil(8), 0);
        stream.extend([0, 0, 0xff, 0xff]);
        Ok(())
    }
}

/// The bit offsets at which the last block begins and ends. Blocks have no index, so this inflates the stream,
/// through zlib's C interface, since no other tells the position of a bit.
fn last_block(stream: &[u8], discarded: &mut [u8]) -> Result<(usize, usize)> {
    const RAW_DEFLATE: c_int = -15;
    const UNUSED_BITS: c_int = 63;
    const IN_LAST_BLOCK: c_int = 64;
    const BETWEEN_BLOCKS: c_int = 128;

    let mut state = z_stream {
        next_in: stream.as_ptr(),
        avail_in: stream.len().try_into()?,
        ..z_stream::default()
    };
    let room = discarded.len().try_into()?;
    // SAFETY: `state` is a default stream whose input is `stream`, and it stays in place until `inflateEnd`.
    let status = unsafe {
        inflateInit2_(
            &mut state,
            RAW_DEFLATE,
            zlibVersion(),
            size_of::<z_stream>() as c_int,
        )
    };
    ensure!(status == Z_OK, "cannot start to inflate");
    let mut start = 0;
    let block = loop {
        (state.next_out, state.avail_out) = (discarded.as_mut_ptr(), room);
        // SAFETY: `state` is initialised, and its input and output lie within live slices.
        if unsafe { inflate(&mut state, Z_BLOCK) } != Z_OK {
            break Err(anyhow!("the compressor's output does not inflate"));
        }
        if state.data_type & BETWEEN_BLOCKS != 0 {
            let position = (stream.len() - state.avail_in as usize) * 8
                - (state.data_type & UNUSED_BITS) as usize;
            if state.data_type & IN_LAST_BLOCK != 0 {
                break Ok((start, position));
            }
            start = position;
        }
    };
    // SAFETY: `state` is initialised, and is not used again.
    unsafe { inflateEnd(&mut state) };
    block
}
