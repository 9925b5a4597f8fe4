//! ZIP archives, read with the `zip` crate and written on all cores.

mod container;
mod deflate;
mod reader;
mod reuse;
mod section;
mod writer;

use serde::{Deserialize, Serialize};

pub(super) use deflate::{CHUNK_SIZE, Deflater};
pub use reader::Archived;
pub(super) use reader::{Entry, list, verify_all};
pub use reuse::Reuse;
pub(super) use writer::ArchiveWriter;
pub use writer::WriteOptions;

use crate::sys::digest::Digest;

/// What ZIP and RECORD note of a member's uncompressed bytes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Sums {
    crc: u32,
    digest: Digest,
}

#[derive(Default, Clone)]
struct Summer(crc32fast::Hasher, crate::sys::digest::Hasher);

impl Summer {
    fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
        self.1.update(bytes);
    }

    fn finish(self) -> Sums {
        Sums {
            crc: self.0.finalize(),
            digest: self.1.finish(),
        }
    }
}
