//! Bytes that can be read at any offset.

use std::io;
use std::os::unix::fs::FileExt;

/// A file, or bytes in memory, that is read by offset and so has no position to share.
pub trait ReadAt {
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Fills the whole of `buffer` with the bytes from `offset` on, or fails.
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl ReadAt for &[u8] {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let rest = usize::try_from(offset)
            .ok()
            .and_then(|offset| self.get(offset..));
        io::Read::read_exact(&mut rest.unwrap_or_default(), buffer)
    }
}

impl ReadAt for Vec<u8> {
    fn size(&self) -> io::Result<u64> {
        self.as_slice().size()
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.as_slice().fill(offset, buffer)
    }
}

impl ReadAt for fs_err::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file().read_exact_at(buffer, offset)
    }
}

impl ReadAt for &dyn ReadAt {
    fn size(&self) -> io::Result<u64> {
        (**self).size()
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        (**self).fill(offset, buffer)
    }
}

impl ReadAt for Box<dyn ReadAt + Send> {
    fn size(&self) -> io::Result<u64> {
        (**self).size()
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        (**self).fill(offset, buffer)
    }
}
