//! The records of a ZIP file, with ZIP64 where it is needed and no data descriptors.
//!
//! The `zip` crate takes compressed data only with its length in hand, which would put each large
//! member in a temporary file first. Here an entry's header is completed after its data.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use super::FileSlice;
use crate::package::Member;

const LOCAL_HEADER_SIGNATURE: u32 = 0x0403_4b50;
const CENTRAL_HEADER_SIGNATURE: u32 = 0x0201_4b50;
const ZIP64_END_SIGNATURE: u32 = 0x0606_4b50;
const ZIP64_LOCATOR_SIGNATURE: u32 = 0x0706_4b50;
const END_SIGNATURE: u32 = 0x0605_4b50;
const ZIP64_EXTRA_FIELD_ID: u16 = 1;
/// The versions of the format that a reader needs: 2.0 for deflate, and 4.5 for ZIP64.
const PLAIN_VERSION: u16 = 20;
const ZIP64_VERSION: u16 = 45;
const MADE_ON_UNIX: u16 = 3 << 8;
const FLAG_UTF8_NAME: u16 = 1 << 11;
const METHOD_DEFLATE: u16 = 8;
const MODE_REGULAR_FILE: u32 = 0o100_000;
/// The value of a 32-bit field whose real value is in a ZIP64 record.
const SEE_ZIP64: u32 = u32::MAX;
/// The size from which a member gets ZIP64 sizes. It is below 4 GiB, because a header's length is
/// fixed before the compressed size is known, and that can be a little more than the size.
const MIN_ZIP64_SIZE: u64 = 0xF000_0000;
/// The first and the last time that ZIP can express, in 1980 and 2107, as seconds since 1970.
const EARLIEST_TIME: u64 = 315_532_800;
const LATEST_TIME: u64 = 4_354_819_199;

/// Joins numbers of any width into little-endian bytes.
macro_rules! le_bytes {
    ($($field:expr),* $(,)?) => { [$(&$field.to_le_bytes()[..]),*].concat() };
}

/// A ZIP file that is written from start to end: each entry is begun, given its deflated data, and
/// ended.
pub(super) struct ZipOutput {
    file: BufWriter<File>,
    /// How many bytes have been written.
    position: u64,
    /// The modification time of every entry.
    dos_time: u32,
    /// The central header of each ended entry, which `finish` writes.
    central_directory: Vec<u8>,
    entry_count: u64,
}

/// An entry whose data is being written.
pub(super) struct OpenEntry<'a> {
    member: &'a Member,
    /// The CRC that the local header states so far.
    crc: u32,
    /// The compressed size that the local header states so far.
    compressed_size: u64,
    has_zip64_sizes: bool,
    header_offset: u64,
    data_offset: u64,
}

impl ZipOutput {
    pub fn new(file: File, timestamp: u64) -> Self {
        Self {
            file: BufWriter::with_capacity(256 << 10, file),
            position: 0,
            dos_time: dos_time(timestamp),
            central_directory: Vec::new(),
            entry_count: 0,
        }
    }

    /// Writes a local header. `crc` and `compressed_size` may be guesses; right ones spare a seek.
    pub fn begin_entry<'a>(
        &mut self,
        member: &'a Member,
        crc: u32,
        compressed_size: u64,
    ) -> io::Result<OpenEntry<'a>> {
        let mut entry = OpenEntry {
            member,
            crc,
            compressed_size,
            has_zip64_sizes: member.content.size().max(compressed_size) >= MIN_ZIP64_SIZE,
            header_offset: self.position,
            data_offset: 0,
        };
        self.write(&entry.local_header(self.dos_time))?;
        entry.data_offset = self.position;
        Ok(entry)
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.file.write_all(bytes)
    }

    /// Writes bytes that lie in another file.
    pub fn copy(&mut self, mut data: FileSlice) -> io::Result<()> {
        let length = data.length;
        let copied = if length < self.file.capacity() as u64 {
            io::copy(&mut data, &mut self.file)?
        } else {
            // Between plain files the kernel does the copying. Seeking is safe, since the file's
            // other readers do not use its position.
            let mut source = &*data.file;
            source.seek(SeekFrom::Start(data.start))?;
            io::copy(&mut source.take(length), &mut self.file)?
        };
        self.position += copied;
        if copied != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    /// The data that has been written for `entry` so far.
    pub fn data_of(&mut self, entry: &OpenEntry) -> io::Result<FileSlice> {
        self.file.flush()?;
        Ok(FileSlice {
            file: self.file.get_ref().try_clone()?.into(),
            start: entry.data_offset,
            length: self.position - entry.data_offset,
        })
    }

    /// Ends an entry, and corrects its local header if that holds wrong guesses.
    pub fn end_entry(&mut self, mut entry: OpenEntry, crc: u32) -> io::Result<()> {
        let compressed_size = self.position - entry.data_offset;
        if entry.crc != crc || entry.compressed_size != compressed_size {
            entry.crc = crc;
            entry.compressed_size = compressed_size;
            self.file.seek(SeekFrom::Start(entry.header_offset))?;
            self.file.write_all(&entry.local_header(self.dos_time))?;
            self.file.seek(SeekFrom::Start(self.position))?;
        }
        let central_header = entry.central_header(self.dos_time);
        self.central_directory.extend(central_header);
        self.entry_count += 1;
        Ok(())
    }

    /// Writes the central directory, and returns the whole archive.
    pub fn finish(mut self) -> io::Result<FileSlice> {
        let directory_size = self.central_directory.len() as u64;
        let end = end_records(self.position, directory_size, self.entry_count);
        self.file.write_all(&self.central_directory)?;
        self.file.write_all(&end)?;
        FileSlice::whole(self.file.into_inner()?)
    }
}

impl OpenEntry<'_> {
    fn local_header(&self, dos_time: u32) -> Vec<u8> {
        let extra = zip64_extra_field(&self.zip64_sizes());
        let mut header = le_bytes![LOCAL_HEADER_SIGNATURE];
        header.extend(self.fields_of_both_headers(dos_time, &extra));
        header.extend(self.member.path.as_bytes());
        header.extend(extra);
        header
    }

    fn central_header(&self, dos_time: u32) -> Vec<u8> {
        let mut zip64_values = self.zip64_sizes();
        if self.has_zip64_offset() {
            zip64_values.push(self.header_offset);
        }
        let extra = zip64_extra_field(&zip64_values);
        let version_made_by = MADE_ON_UNIX | self.version_needed();
        let external_attributes = (MODE_REGULAR_FILE | self.member.mode()) << 16;

        let mut header = le_bytes![CENTRAL_HEADER_SIGNATURE, version_made_by];
        header.extend(self.fields_of_both_headers(dos_time, &extra));
        header.extend(le_bytes![
            0u16, // the length of the comment
            0u16, // the disk on which the entry starts
            0u16, // internal attributes
            external_attributes,
            field_32(self.header_offset),
        ]);
        header.extend(self.member.path.as_bytes());
        header.extend(extra);
        header
    }

    /// The run of fields that the local and the central header share.
    fn fields_of_both_headers(&self, dos_time: u32, extra: &[u8]) -> Vec<u8> {
        let path = &self.member.path;
        let flags = if path.is_ascii() { 0 } else { FLAG_UTF8_NAME };
        let [compressed_size, size] = if self.has_zip64_sizes {
            [SEE_ZIP64; 2]
        } else {
            [self.compressed_size, self.member.content.size()].map(field_32)
        };
        le_bytes![
            self.version_needed(),
            flags,
            METHOD_DEFLATE,
            dos_time,
            self.crc,
            compressed_size,
            size,
            path.len() as u16,
            extra.len() as u16,
        ]
    }

    fn version_needed(&self) -> u16 {
        if self.has_zip64_sizes || self.has_zip64_offset() {
            ZIP64_VERSION
        } else {
            PLAIN_VERSION
        }
    }

    fn has_zip64_offset(&self) -> bool {
        field_32(self.header_offset) == SEE_ZIP64
    }

    /// The sizes for the ZIP64 extra field: both, or none.
    fn zip64_sizes(&self) -> Vec<u64> {
        if self.has_zip64_sizes {
            vec![self.member.content.size(), self.compressed_size]
        } else {
            Vec::new()
        }
    }
}

/// The records that follow the central directory, and say where it is.
fn end_records(directory_offset: u64, directory_size: u64, entry_count: u64) -> Vec<u8> {
    let offset_32 = field_32(directory_offset);
    let size_32 = field_32(directory_size);
    let count_16 = u16::try_from(entry_count).unwrap_or(u16::MAX);

    let mut records = Vec::new();
    if offset_32 == SEE_ZIP64 || size_32 == SEE_ZIP64 || count_16 == u16::MAX {
        records.extend(le_bytes![
            ZIP64_END_SIGNATURE,
            44u64, // the size of the rest of this record
            MADE_ON_UNIX | ZIP64_VERSION,
            ZIP64_VERSION,
            0u32,        // this disk
            0u32,        // the disk of the central directory
            entry_count, // on this disk
            entry_count, // on all disks
            directory_size,
            directory_offset,
        ]);
        records.extend(le_bytes![
            ZIP64_LOCATOR_SIGNATURE,
            0u32,                              // the disk of the record above
            directory_offset + directory_size, // its offset
            1u32,                              // the number of disks
        ]);
    }
    records.extend(le_bytes![
        END_SIGNATURE,
        0u16,     // this disk
        0u16,     // the disk of the central directory
        count_16, // on this disk
        count_16, // on all disks
        size_32,
        offset_32,
        0u16, // the length of the comment
    ]);
    records
}

/// What a 32-bit field holds for `value`.
fn field_32(value: u64) -> u32 {
    value.try_into().unwrap_or(SEE_ZIP64)
}

/// The extra field that holds `values`, or nothing if there are none.
fn zip64_extra_field(values: &[u64]) -> Vec<u8> {
    if values.is_empty() {
        return Vec::new();
    }
    let mut field = le_bytes![ZIP64_EXTRA_FIELD_ID, size_of_val(values) as u16];
    for value in values {
        field.extend(value.to_le_bytes());
    }
    field
}

/// The MS-DOS date and time of `timestamp` in UTC, held to the range that ZIP can express.
fn dos_time(timestamp: u64) -> u32 {
    let seconds = timestamp.clamp(EARLIEST_TIME, LATEST_TIME) as _;
    // SAFETY: all zeros is a valid `tm`, and `gmtime_r` writes to nothing else.
    let utc = unsafe {
        let mut utc = std::mem::zeroed();
        libc::gmtime_r(&seconds, &mut utc);
        utc
    };
    let date = (utc.tm_year - 80) << 9 | (utc.tm_mon + 1) << 5 | utc.tm_mday;
    let time = utc.tm_hour << 11 | utc.tm_min << 5 | (utc.tm_sec / 2);
    (date as u32) << 16 | time as u32
}
