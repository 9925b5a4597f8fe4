//! Unpacks the compressed entries of a fatbin.

use anyhow::{Context, Result, bail, ensure};

use super::fatbin::{entry, field};
use super::file::Elf;

/// The most bytes that one entry may unpack to.
const MAX_UNPACKED_SIZE: u64 = 1 << 30;

impl Elf<'_> {
    /// Calls `visit` with the content of each entry of GPU code that is stored compressed. It is an
    /// error if some entry's content cannot be shown, as for intermediate code.
    pub(crate) fn visit_compressed_gpu_code(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        for range in self.fatbin_entries()? {
            let bytes = self.read_bytes(range.start, range.end - range.start, "GPU code")?;
            let kind = field(&bytes, entry::KIND);
            ensure!(
                [entry::KIND_PTX, entry::KIND_CUBIN].contains(&kind),
                "its GPU code is opaque"
            );

            let (header, payload) = bytes.split_at(field(&bytes, entry::HEADER_SIZE) as usize);
            let packed_size = field(header, entry::PACKED_SIZE) as usize;
            if packed_size > 0 {
                let packed = payload
                    .get(..packed_size)
                    .context("its GPU code is cut short")?;
                visit(&unpack(header, packed)?);
            }
        }
        Ok(())
    }
}

fn unpack(header: &[u8], packed: &[u8]) -> Result<Vec<u8>> {
    ensure!(
        header.len() >= entry::UNPACKED_SIZE.end,
        "its GPU code is cut short"
    );
    let size = field(header, entry::UNPACKED_SIZE);
    ensure!(size <= MAX_UNPACKED_SIZE, "its GPU code is too large");

    let mut unpacked = vec![0; size as usize];
    let flags = field(header, entry::FLAGS);
    let length = if flags & entry::FLAG_ZSTD != 0 {
        ruzstd::decoding::FrameDecoder::new().decode_all(packed, &mut unpacked)?
    } else if flags & entry::FLAG_LZ4 != 0 {
        lz4_flex::block::decompress_into(packed, &mut unpacked)?
    } else {
        bail!("its GPU code is compressed in an unknown way");
    };
    unpacked.truncate(length);
    Ok(unpacked)
}
