//! Reads the strings of a string table without holding the whole table in memory.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::file::Elf;

const MAX_STRING_LENGTH: u64 = 1 << 20;
/// How much is read at first for one string. The window doubles until the string ends in it.
const FIRST_WINDOW_SIZE: u64 = 4096;
/// The largest table that `preloaded` reads at once.
const MAX_PRELOAD_SIZE: u64 = 4 << 20;

/// A table of null-terminated strings, each known by its offset in the table.
pub(super) struct StringTable<'a> {
    elf: &'a Elf<'a>,
    /// Where the table is in the file.
    offset: u64,
    size: u64,
    /// The part of the table that was read last, and its offset in the table.
    window: Vec<u8>,
    window_start: u64,
    /// How many more bytes of text `get` may return. Strings may share bytes, so a small file could
    /// otherwise name an endless amount of text.
    text_allowed: u64,
}

impl<'a> StringTable<'a> {
    pub fn new(elf: &'a Elf<'a>, offset: u64, size: u64) -> Result<Self> {
        elf.check_range(offset, size, "string table")?;
        Ok(Self {
            elf,
            offset,
            size,
            window: Vec::new(),
            window_start: 0,
            text_allowed: size.saturating_mul(8).saturating_add(MAX_STRING_LENGTH),
        })
    }

    /// Bounds the text that is read from here on, for a caller that keeps it all.
    pub fn with_text_limit(mut self, bytes: u64) -> Self {
        self.text_allowed = self.text_allowed.min(bytes);
        self
    }

    /// Reads a small table at once, for a caller that wants many of its strings.
    pub fn preloaded(mut self) -> Result<Self> {
        if self.size <= MAX_PRELOAD_SIZE {
            self.move_window(0, self.size)?;
        }
        Ok(self)
    }

    /// Whether `text` occurs anywhere in the table. Much faster than reading each string.
    pub fn holds(&mut self, text: &str) -> Result<bool> {
        let finder = memchr::memmem::Finder::new(text);
        for start in (0..self.size).step_by(MAX_PRELOAD_SIZE as usize) {
            // Windows overlap, so that a match across two is seen.
            let length = (MAX_PRELOAD_SIZE + text.len() as u64).min(self.size - start);
            self.move_window(start, length)?;
            if finder.find(&self.window).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The bytes of the file that the table takes up.
    pub fn file_range(&self) -> Range<u64> {
        self.offset..self.offset + self.size
    }

    /// The string at offset `start` of the table.
    pub fn get(&mut self, start: u64) -> Result<Cow<'_, str>> {
        ensure!(start < self.size, "a name lies outside its string table");
        let range = self.bring_into_window(start)?;
        self.text_allowed = self
            .text_allowed
            .checked_sub(range.len() as u64)
            .context("its names add up to more than the limit")?;
        Ok(String::from_utf8_lossy(&self.window[range]))
    }

    /// Reads until the window holds the whole string at `start`, and returns its place there.
    fn bring_into_window(&mut self, start: u64) -> Result<Range<usize>> {
        let mut window_size = FIRST_WINDOW_SIZE;
        loop {
            if let Some(range) = self.find_in_window(start) {
                return Ok(range);
            }
            let window_end = self.window_start + self.window.len() as u64;
            let has_seen_the_end = self.window_start <= start && window_end == self.size;
            ensure!(
                !has_seen_the_end,
                "a name runs past the end of its string table"
            );
            ensure!(
                window_size <= MAX_STRING_LENGTH,
                "a name is longer than the limit of {MAX_STRING_LENGTH} bytes"
            );
            self.move_window(start, window_size.min(self.size - start))?;
            window_size *= 2;
        }
    }

    fn find_in_window(&self, start: u64) -> Option<Range<usize>> {
        let start = usize::try_from(start.checked_sub(self.window_start)?).ok()?;
        let length = memchr::memchr(0, self.window.get(start..)?)?;
        Some(start..start + length)
    }

    fn move_window(&mut self, start: u64, length: u64) -> Result<()> {
        let offset = self.offset + start;
        self.window = self.elf.read_bytes(offset, length, "string table")?;
        self.window_start = start;
        Ok(())
    }
}
