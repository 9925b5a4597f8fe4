//! Lists the entries of a ZIP file, and checks their data.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::read::DeflateDecoder;
use libdeflater::Decompressor;
use rayon::iter::{ParallelBridge, ParallelIterator};
use zip::unstable::read::ZipIterable;
use zip::{CompressionMethod, ZipArchive};

use super::{ChecksumHasher, Checksums, DeflatedData, FileSlice};
use crate::binary::SNIFF_LENGTH;
use crate::package::members::check_member_path;
use crate::package::{Member, MemberContent, limits};
use crate::sys::digest::Digest;
use crate::sys::in_order::MOST_THREADS;

/// The memory that all threads share for libdeflate. It inflates faster than a stream does, but
/// needs a whole member in memory, both packed and unpacked.
const LIBDEFLATE_MEMORY: u64 = 64 << 20;
const STREAM_BUFFER_SIZE: u64 = 256 << 10;

/// A file in an archive, as the central directory describes it.
#[derive(Debug, Clone)]
pub struct ZipEntry {
    pub path: String,
    /// The size of the file once it is unpacked.
    pub size: u64,
    executable: bool,
    crc: u32,
    /// Whether `data` is deflated, as opposed to stored.
    is_deflated: bool,
    data: FileSlice,
    /// The path of the archive, for messages.
    archive: Arc<Path>,
}

/// An entry whose data has been read once and found intact, with what that reading showed.
#[derive(Debug, Clone)]
pub struct VerifiedEntry {
    entry: Arc<ZipEntry>,
    digest: Digest,
    magic: [u8; SNIFF_LENGTH],
}

/// The files of the archive at `path`, in its order. Their paths are safe and distinct, and their
/// data does not overlap.
pub fn list_entries(file: File, path: &Path) -> Result<Vec<ZipEntry>> {
    check_entry_names(&file)?;

    let file = Arc::new(file);
    let archive_path = Arc::<Path>::from(path);
    let mut archive = ZipArchive::new(header_reader(&file))?;
    archive.validate_header_consistency()?;
    let mut entries = Vec::with_capacity(archive.len());
    for index in 0..archive.len() {
        let header = archive.by_index_raw(index)?;
        let path = header.name()?.into_owned();
        if path.ends_with('/') {
            continue;
        }
        ensure!(!header.encrypted(), "{path} is encrypted");
        let is_deflated = match header.compression() {
            CompressionMethod::Deflated => true,
            CompressionMethod::Stored => false,
            _ => bail!("{path} is compressed by another method than deflate"),
        };
        let start = header.data_start();
        let data = FileSlice {
            file: file.clone(),
            start: start.with_context(|| format!("{path} has no data"))?,
            length: header.compressed_size(),
        };
        entries.push(ZipEntry {
            path,
            size: header.size(),
            executable: header.unix_mode().is_some_and(|mode| mode & 0o111 != 0),
            crc: header.crc32(),
            is_deflated,
            data,
            archive: archive_path.clone(),
        });
    }
    limits::check_unpacked_size(entries.iter().map(|entry| entry.size))?;
    Ok(entries)
}

/// Checks that the names are not too many, and are safe and distinct. This needs a pass of its own,
/// since `ZipArchive` loads all names at once and hides any that repeat.
fn check_entry_names(file: &File) -> Result<()> {
    let mut directory = ZipIterable::try_new(header_reader(file), Default::default())
        .map_err(|error| anyhow!("it is truncated, or is not a ZIP archive ({error})"))?;
    limits::check_member_count(directory.len())?;

    let mut names = HashSet::new();
    for entry in directory.files()? {
        let name = entry?.name()?.into_owned();
        check_member_path(name.strip_suffix('/').unwrap_or(&name))?;
        ensure!(!names.contains(&name), "it holds {name} twice");
        names.insert(name);
    }
    Ok(())
}

/// A reader with a small buffer, since most reads are of one header after a seek.
fn header_reader(file: &File) -> BufReader<&File> {
    BufReader::with_capacity(512, file)
}

/// Verifies entries in parallel. The results come in no particular order.
pub fn verify_entries(mut entries: Vec<ZipEntry>, threads: usize) -> Result<Vec<VerifiedEntry>> {
    // The largest start first, so that the threads finish together.
    entries.sort_by_key(|entry| Reverse(entry.size));
    let threads = threads.clamp(1, MOST_THREADS);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()?;
    let new_verifier = || EntryVerifier {
        max_libdeflate_size: LIBDEFLATE_MEMORY / 2 / threads as u64,
        ..EntryVerifier::default()
    };
    pool.install(|| {
        entries
            .into_iter()
            .par_bridge()
            .map_init(new_verifier, EntryVerifier::verify)
            .collect()
    })
}

impl ZipEntry {
    /// Reads the entry's data, and checks its size and CRC.
    pub fn verify(self) -> Result<VerifiedEntry> {
        EntryVerifier::default().verify(self)
    }

    fn open(&self) -> Box<dyn Read + Send> {
        if self.is_deflated {
            Box::new(DeflateDecoder::new(self.data.clone()))
        } else {
            Box::new(self.data.clone())
        }
    }
}

/// One thread's decompressor and buffers.
#[derive(Default)]
struct EntryVerifier {
    /// The largest entry that is inflated in memory. Larger ones are streamed.
    max_libdeflate_size: u64,
    decompressor: Decompressor,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl EntryVerifier {
    fn verify(&mut self, entry: ZipEntry) -> Result<VerifiedEntry> {
        let mut hasher = ChecksumHasher::default();
        let mut size = 0;
        let mut magic = [0; SNIFF_LENGTH];
        self.unpack(&entry, |bytes| {
            for (slot, byte) in magic.iter_mut().skip(size as usize).zip(bytes) {
                *slot = *byte;
            }
            hasher.update(bytes);
            size += bytes.len() as u64;
        })
        .with_context(|| format!("{} is damaged", entry.path))?;

        let Checksums { crc, digest } = hasher.finish();
        ensure!(
            size == entry.size && crc == entry.crc,
            "{} is damaged: its size or CRC is wrong",
            entry.path
        );
        Ok(VerifiedEntry {
            entry: entry.into(),
            digest,
            magic,
        })
    }

    /// Hands the unpacked bytes of `entry` to `receive`, in one or more parts.
    fn unpack(&mut self, entry: &ZipEntry, mut receive: impl FnMut(&[u8])) -> Result<()> {
        if entry.is_deflated && entry.size.max(entry.data.length) <= self.max_libdeflate_size {
            let input = buffer_of_length(&mut self.input, entry.data.length);
            let output = buffer_of_length(&mut self.output, entry.size);
            entry.data.clone().read_exact(input)?;
            let length = self.decompressor.deflate_decompress(input, output)?;
            receive(&output[..length]);
            return Ok(());
        }

        // Data that inflates past its stated size is not followed to its end.
        let mut reader = entry.open().take(entry.size + 1);
        let output = buffer_of_length(&mut self.output, STREAM_BUFFER_SIZE);
        loop {
            match reader.read(output)? {
                0 => return Ok(()),
                length => receive(&output[..length]),
            }
        }
    }
}

/// The first `length` bytes of `buffer`, which grows if it must and never shrinks.
fn buffer_of_length(buffer: &mut Vec<u8>, length: u64) -> &mut [u8] {
    buffer.resize(buffer.len().max(length as usize), 0);
    &mut buffer[..length as usize]
}

impl VerifiedEntry {
    pub fn path(&self) -> &str {
        &self.entry.path
    }

    /// The size of the file once it is unpacked.
    pub fn size(&self) -> u64 {
        self.entry.size
    }

    pub fn compressed_size(&self) -> u64 {
        self.entry.data.length
    }

    /// The SHA-256 of the unpacked bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The first unpacked bytes, padded with zeros.
    pub fn magic(&self) -> [u8; SNIFF_LENGTH] {
        self.magic
    }

    /// Reads the unpacked bytes again.
    pub fn open(&self) -> Box<dyn Read + Send> {
        self.entry.open()
    }

    pub fn into_member(self) -> Member {
        Member {
            path: self.entry.path.clone(),
            executable: self.entry.executable,
            content: MemberContent::Archived(self),
        }
    }

    /// The entry's deflate stream, unless the entry is stored without one.
    pub(super) fn deflated_data(&self) -> Option<DeflatedData> {
        if !self.entry.is_deflated {
            return None;
        }
        Some(DeflatedData {
            slice: self.entry.data.clone(),
            checksums: Checksums {
                crc: self.entry.crc,
                digest: self.digest,
            },
        })
    }
}

impl fmt::Display for VerifiedEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.entry.path, self.entry.archive.display())
    }
}
