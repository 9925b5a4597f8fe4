//! The records of a ZIP file, with ZIP64 where it is needed and no data descriptors.
//!
//! The `zip` crate takes compressed data only with its length in hand, which would put each large member in a
//! temporary file first. Here the header is completed after the data.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use super::section::Section;
use crate::package::member::Member;

const LOCAL_HEADER: u32 = 0x0403_4b50;
const CENTRAL_HEADER: u32 = 0x0201_4b50;
const ZIP64_END: u32 = 0x0606_4b50;
const ZIP64_LOCATOR: u32 = 0x0706_4b50;
const END: u32 = 0x0605_4b50;
const ZIP64_FIELD: u16 = 1;
const PLAIN_VERSION: u16 = 20;
const ZIP64_VERSION: u16 = 45;
const MADE_ON_UNIX: u16 = 3 << 8;
const UTF8_NAME: u16 = 1 << 11;
const DEFLATE: u16 = 8;
const REGULAR_FILE: u32 = 0o100_000;
/// A header's length is fixed before the compressed size is known, and that can be a little more than the size.
const ZIP64_FROM_SIZE: u64 = 0xF000_0000;

/// Joins little-endian numbers.
macro_rules! record {
    ($($field:expr),* $(,)?) => { [$(&$field.to_le_bytes()[..]),*].concat() };
}

pub struct Container {
    output: BufWriter<File>,
    position: u64,
    dos_time: u32,
    directory: Vec<u8>,
    count: u64,
}

/// A member whose data is being written.
pub struct Header<'a> {
    member: &'a Member,
    crc: u32,
    compressed_size: u64,
    is_zip64: bool,
    start: u64,
    data_start: u64,
}

impl Container {
    pub fn new(file: File, timestamp: u64) -> Self {
        let output = BufWriter::with_capacity(256 << 10, file);
        Self {
            output,
            position: 0,
            dos_time: dos_time(timestamp),
            directory: Vec::new(),
            count: 0,
        }
    }

    /// `crc` and `compressed_size` may be guesses. Right ones spare a seek.
    pub fn begin<'a>(
        &mut self,
        member: &'a Member,
        crc: u32,
        compressed_size: u64,
    ) -> io::Result<Header<'a>> {
        let is_zip64 = member.content.size().max(compressed_size) >= ZIP64_FROM_SIZE;
        let header = Header {
            member,
            crc,
            compressed_size,
            is_zip64,
            start: self.position,
            data_start: 0,
        };
        self.write(&self.local_header(&header))?;
        Ok(Header {
            data_start: self.position,
            ..header
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.output.write_all(bytes)
    }

    pub fn copy(&mut self, mut data: Section) -> io::Result<()> {
        let length = data.length;
        let copied = if length < self.output.capacity() as u64 {
            io::copy(&mut data, &mut self.output)?
        } else {
            // Between plain files the kernel does the copying. Other readers of the file do not use its position.
            (&*data.file).seek(SeekFrom::Start(data.start))?;
            io::copy(&mut (&*data.file).take(length), &mut self.output)?
        };
        self.position += copied;
        if copied == length {
            Ok(())
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    /// The data written so far for a member.
    pub fn data_of(&mut self, header: &Header) -> io::Result<Section> {
        self.output.flush()?;
        let file = self.output.get_ref().try_clone()?.into();
        Ok(Section {
            file,
            start: header.data_start,
            length: self.position - header.data_start,
        })
    }

    pub fn end(&mut self, begun: Header, crc: u32) -> io::Result<()> {
        let header = Header {
            crc,
            compressed_size: self.position - begun.data_start,
            ..begun
        };
        if (header.crc, header.compressed_size) != (begun.crc, begun.compressed_size) {
            self.output.seek(SeekFrom::Start(header.start))?;
            self.output.write_all(&self.local_header(&header))?;
            self.output.seek(SeekFrom::Start(self.position))?;
        }
        self.directory.extend(self.central_header(&header));
        self.count += 1;
        Ok(())
    }

    /// Returns the whole archive.
    pub fn finish(mut self) -> io::Result<Section> {
        let (start, size, count) = (self.position, self.directory.len() as u64, self.count);
        let (start32, size32, count16) = (
            narrow(start),
            narrow(size),
            u16::try_from(count).unwrap_or(u16::MAX),
        );
        self.output.write_all(&self.directory)?;
        if start32 == u32::MAX || size32 == u32::MAX || count16 == u16::MAX {
            let made_by = MADE_ON_UNIX | ZIP64_VERSION;
            let end = record![
                ZIP64_END,
                44u64,
                made_by,
                ZIP64_VERSION,
                0u32,
                0u32,
                count,
                count,
                size,
                start
            ];
            self.output.write_all(&end)?;
            self.output
                .write_all(&record![ZIP64_LOCATOR, 0u32, start + size, 1u32])?;
        }
        self.output.write_all(&record![
            END, 0u16, 0u16, count16, count16, size32, start32, 0u16
        ])?;
        let file = self.output.into_inner()?;
        Ok(Section {
            start: 0,
            length: file.metadata()?.len(),
            file: file.into(),
        })
    }

    fn local_header(&self, header: &Header) -> Vec<u8> {
        let extra = zip64_field(header.wide_sizes());
        [
            record![LOCAL_HEADER],
            self.shared_fields(header, &extra),
            header.member.path.clone().into(),
            extra,
        ]
        .concat()
    }

    fn central_header(&self, header: &Header) -> Vec<u8> {
        let wide_start = Some(header.start).filter(|start| narrow(*start) == u32::MAX);
        let extra = zip64_field(header.wide_sizes().chain(wide_start));
        let attributes = (REGULAR_FILE | header.member.mode()) << 16;
        [
            record![CENTRAL_HEADER, MADE_ON_UNIX | header.version()],
            self.shared_fields(header, &extra),
            record![0u16, 0u16, 0u16, attributes, narrow(header.start)],
            header.member.path.clone().into(),
            extra,
        ]
        .concat()
    }

    fn shared_fields(&self, header: &Header, extra: &[u8]) -> Vec<u8> {
        let (path, size) = (&header.member.path, header.member.content.size());
        let [compressed, size] = if header.is_zip64 {
            [u32::MAX; 2]
        } else {
            [header.compressed_size, size].map(narrow)
        };
        let flags = if path.is_ascii() { 0 } else { UTF8_NAME };
        let (path_length, extra_length) = (path.len() as u16, extra.len() as u16);
        record![
            header.version(),
            flags,
            DEFLATE,
            self.dos_time,
            header.crc,
            compressed,
            size,
            path_length,
            extra_length
        ]
    }
}

impl Header<'_> {
    fn version(&self) -> u16 {
        if self.is_zip64 || narrow(self.start) == u32::MAX {
            ZIP64_VERSION
        } else {
            PLAIN_VERSION
        }
    }

    fn wide_sizes(&self) -> impl Iterator<Item = u64> {
        self.is_zip64
            .then_some([self.member.content.size(), self.compressed_size])
            .into_iter()
            .flatten()
    }
}

/// The largest value tells a reader to look in the ZIP64 field.
fn narrow(value: u64) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}

fn zip64_field(values: impl Iterator<Item = u64>) -> Vec<u8> {
    let data: Vec<u8> = values.flat_map(u64::to_le_bytes).collect();
    if data.is_empty() {
        data
    } else {
        [record![ZIP64_FIELD, data.len() as u16], data].concat()
    }
}

/// The date and time in UTC, held to the years 1980 to 2107 that ZIP can express.
fn dos_time(timestamp: u64) -> u32 {
    let seconds = timestamp.clamp(315_532_800, 4_354_819_199) as _;
    // SAFETY: all zeros is a valid `tm`, and `gmtime_r` writes to nothing else.
    let time = unsafe {
        let mut time = std::mem::zeroed();
        libc::gmtime_r(&seconds, &mut time);
        time
    };
    let date = (time.tm_year - 80) << 9 | (time.tm_mon + 1) << 5 | time.tm_mday;
    (date as u32) << 16 | (time.tm_hour << 11 | time.tm_min << 5 | (time.tm_sec / 2)) as u32
}
