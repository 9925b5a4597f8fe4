//! String tables, read through a window.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};

use super::file::Elf;

const MAX_STRING: u64 = 1 << 20;
const WINDOW: u64 = 512;
/// A table up to this size is read at once when many of its strings are wanted.
const READ_WHOLE: u64 = 4 << 20;

pub struct Strings<'a> {
    elf: &'a Elf<'a>,
    pub offset: u64,
    pub size: u64,
    window_start: u64,
    window: Vec<u8>,
    /// Strings may share bytes, so a small file could otherwise name an endless amount of text.
    budget: u64,
}

impl<'a> Strings<'a> {
    pub fn new(elf: &'a Elf<'a>, offset: u64, size: u64) -> Result<Self> {
        elf.check_range(offset, size, "string table")?;
        let budget = size.saturating_mul(8).saturating_add(MAX_STRING);
        Ok(Self {
            elf,
            offset,
            size,
            window_start: 0,
            window: Vec::new(),
            budget,
        })
    }

    /// Bounds the text read from here on, for a caller that keeps it all.
    pub fn at_most(mut self, bytes: u64) -> Self {
        self.budget = self.budget.min(bytes);
        self
    }

    pub fn expect_many(mut self) -> Result<Self> {
        if self.size <= READ_WHOLE {
            self.load(0, self.size)?;
        }
        Ok(self)
    }

    pub fn get(&mut self, at: u64) -> Result<Cow<'_, str>> {
        ensure!(at < self.size, "a name lies outside its string table");
        let mut wanted = WINDOW;
        let range = loop {
            let start = at
                .checked_sub(self.window_start)
                .and_then(|start| usize::try_from(start).ok());
            if let Some(range) =
                start.and_then(|at| Some(at..at + memchr::memchr(0, self.window.get(at..)?)?))
            {
                break range;
            }
            let has_read_all = self.window_start <= at
                && self.window_start + self.window.len() as u64 == self.size;
            ensure!(
                !has_read_all,
                "a name runs past the end of its string table"
            );
            ensure!(
                wanted <= MAX_STRING,
                "a name is longer than the limit of {MAX_STRING} bytes"
            );
            self.load(at, wanted.min(self.size - at))?;
            wanted *= 2;
        };
        self.budget = self
            .budget
            .checked_sub(range.len() as u64)
            .context("its names add up to more than the limit")?;
        Ok(String::from_utf8_lossy(&self.window[range]))
    }

    fn load(&mut self, at: u64, length: u64) -> Result<()> {
        (self.window_start, self.window) = (
            at,
            self.elf.bytes(self.offset + at, length, "string table")?,
        );
        Ok(())
    }
}
