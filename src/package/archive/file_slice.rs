//! A range of an open file, which any number of threads can read at once.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// A range of an open file. Reading shortens it from the front, and leaves the file's position
/// alone.
#[derive(Debug, Clone)]
pub struct FileSlice {
    pub file: Arc<File>,
    pub start: u64,
    pub length: u64,
}

impl FileSlice {
    pub fn whole(file: File) -> io::Result<Self> {
        Ok(Self {
            start: 0,
            length: file.metadata()?.len(),
            file: file.into(),
        })
    }
}

impl Read for FileSlice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.length.min(buffer.len() as u64);
        let buffer = &mut buffer[..count as usize];
        self.file.read_exact_at(buffer, self.start)?;
        self.start += count;
        self.length -= count;
        Ok(buffer.len())
    }
}
