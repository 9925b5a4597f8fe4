//! Bytes that can be read at any offset.

use std::io;
use std::os::unix::fs::FileExt;

pub trait Source {
    fn size(&self) -> io::Result<u64>;

    /// Fills the whole of `buffer`, or fails.
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl Source for &[u8] {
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

impl Source for Vec<u8> {
    fn size(&self) -> io::Result<u64> {
        self.as_slice().size()
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.as_slice().fill(offset, buffer)
    }
}

impl Source for fs_err::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file().read_exact_at(buffer, offset)
    }
}

impl Source for &dyn Source {
    fn size(&self) -> io::Result<u64> {
        (**self).size()
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        (**self).fill(offset, buffer)
    }
}

impl Source for Box<dyn Source + Send> {
    fn size(&self) -> io::Result<u64> {
        (**self).size()
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        (**self).fill(offset, buffer)
    }
}
