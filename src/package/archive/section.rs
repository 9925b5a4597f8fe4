//! A range of a file, which any number of threads can read at once.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub struct Section {
    pub file: Arc<File>,
    pub start: u64,
    pub length: u64,
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.length.min(buffer.len() as u64);
        self.file
            .read_exact_at(&mut buffer[..count as usize], self.start)?;
        self.start += count;
        self.length -= count;
        Ok(count as usize)
    }
}
