//! ZIP archives, read with the `zip` crate and written on all cores.
//!
//! `reader` lists an archive's entries and checks their data. `writer` cuts members into `chunks`,
//! has `deflate` compress those in parallel, and hands them in order to `zip_output`, which knows
//! the file format. A member that is deflated already, in another archive or in the `cache`, is
//! copied as a `FileSlice` instead. `gzip` puts the same parallel deflate to use for sdists.

mod cache;
mod chunks;
mod deflate;
mod file_slice;
mod gzip;
mod reader;
mod writer;
mod zip_output;

use serde::{Deserialize, Serialize};

pub use cache::ArchiveCache;
pub use deflate::{CHUNK_SIZE, Deflater};
use file_slice::FileSlice;
pub use gzip::write_gzip;
pub use reader::{VerifiedEntry, ZipEntry, list_entries, verify_entries};
pub use writer::{ArchiveWriter, WriteOptions, write_zip};

use crate::sys::digest::{Digest, Hasher};

/// The checksums of a member's uncompressed bytes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Checksums {
    /// The CRC-32 that ZIP stores.
    crc: u32,
    /// The SHA-256 that RECORD stores.
    digest: Digest,
}

/// Computes both `Checksums` in one pass.
#[derive(Default, Clone)]
struct ChecksumHasher {
    crc: crc32fast::Hasher,
    digest: Hasher,
}

impl ChecksumHasher {
    fn update(&mut self, bytes: &[u8]) {
        self.crc.update(bytes);
        self.digest.update(bytes);
    }

    fn finish(self) -> Checksums {
        Checksums {
            crc: self.crc.finalize(),
            digest: self.digest.finish(),
        }
    }
}

/// A member's whole deflate stream, as it lies in some file.
struct DeflatedData {
    slice: FileSlice,
    checksums: Checksums,
}
