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

use super::section::Section;
use super::{Summer, Sums};
use crate::binary::SNIFF_LENGTH;
use crate::package::limits;
use crate::package::members::check_path;
use crate::sys::digest::Digest;
use crate::sys::in_order::MOST_THREADS;

/// libdeflate is the faster, but needs a whole member in memory, packed and unpacked. The threads share this.
const INFLATE_AT_ONCE_MEMORY: u64 = 64 << 20;

/// A file in an archive, as its directory describes it.
#[derive(Debug, Clone)]
pub struct Entry {
    pub path: String,
    pub executable: bool,
    pub size: u64,
    crc: u32,
    is_deflated: bool,
    data: Section,
    archive: Arc<Path>,
}

/// An entry whose data has been read once and found intact.
#[derive(Debug, Clone)]
pub struct Archived {
    entry: Arc<Entry>,
    digest: Digest,
    magic: [u8; SNIFF_LENGTH],
}

/// The files of an archive, in its order. Their paths are safe and distinct, and their data does not overlap.
pub fn list(file: File, path: &Path) -> Result<Vec<Entry>> {
    let (file, archive_path) = (Arc::new(file), Arc::<Path>::from(path));
    // Most reads are of one header, after a seek.
    let reader = || BufReader::with_capacity(512, &*file);
    let mut directory = ZipIterable::try_new(reader(), Default::default())
        .map_err(|error| anyhow!("it is truncated, or is not a ZIP archive ({error})"))?;
    limits::check_member_count(directory.len())?;
    let mut names = HashSet::new();
    for entry in directory.files()? {
        let name = entry?.name()?.into_owned();
        check_path(name.strip_suffix('/').unwrap_or(&name))?;
        ensure!(!names.contains(&name), "it holds {name} twice");
        names.insert(name);
    }
    drop(names);

    let mut archive = ZipArchive::new(reader())?;
    archive.validate_header_consistency()?;
    let mut entries = Vec::with_capacity(archive.len());
    for index in 0..archive.len() {
        let found = archive.by_index_raw(index)?;
        let path = found.name()?.into_owned();
        let is_deflated = match found.compression() {
            _ if path.ends_with('/') => continue,
            _ if found.encrypted() => bail!("{path} is encrypted"),
            CompressionMethod::Deflated => true,
            CompressionMethod::Stored => false,
            _ => bail!("{path} is compressed by another method than deflate"),
        };
        let start = found
            .data_start()
            .with_context(|| format!("{path} has no data"))?;
        entries.push(Entry {
            path,
            executable: found.unix_mode().is_some_and(|mode| mode & 0o111 != 0),
            size: found.size(),
            crc: found.crc32(),
            is_deflated,
            data: Section {
                file: file.clone(),
                start,
                length: found.compressed_size(),
            },
            archive: archive_path.clone(),
        });
    }
    limits::check_unpacked_size(entries.iter().map(|entry| entry.size))?;
    Ok(entries)
}

/// Verifies entries in parallel. The results come in no particular order.
pub fn verify_all(mut entries: Vec<Entry>, threads: usize) -> Result<Vec<Archived>> {
    entries.sort_by_key(|entry| Reverse(entry.size));
    let threads = threads.clamp(1, MOST_THREADS);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()?;
    let buffers = || Buffers {
        most_at_once: INFLATE_AT_ONCE_MEMORY / 2 / threads as u64,
        ..Buffers::default()
    };
    pool.install(|| {
        entries
            .into_iter()
            .par_bridge()
            .map_init(buffers, Buffers::verify)
            .collect()
    })
}

impl Entry {
    pub fn verify(self) -> Result<Archived> {
        Buffers::default().verify(self)
    }

    fn open(&self) -> Box<dyn Read + Send> {
        if self.is_deflated {
            Box::new(DeflateDecoder::new(self.data.clone()))
        } else {
            Box::new(self.data.clone())
        }
    }
}

#[derive(Default)]
struct Buffers {
    most_at_once: u64,
    decompressor: Decompressor,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Buffers {
    fn verify(&mut self, entry: Entry) -> Result<Archived> {
        let (mut summer, mut size, mut magic) = (Summer::default(), 0, [0; SNIFF_LENGTH]);
        let inflated = self.inflate(&entry, |bytes| {
            magic
                .iter_mut()
                .skip(size as usize)
                .zip(bytes)
                .for_each(|(slot, byte)| *slot = *byte);
            summer.update(bytes);
            size += bytes.len() as u64;
        });
        inflated.with_context(|| format!("{} is damaged", entry.path))?;
        let sums = summer.finish();
        ensure!(
            (size, sums.crc) == (entry.size, entry.crc),
            "{} is damaged: its size or CRC is wrong",
            entry.path
        );
        Ok(Archived {
            entry: entry.into(),
            digest: sums.digest,
            magic,
        })
    }

    fn inflate(&mut self, entry: &Entry, mut receive: impl FnMut(&[u8])) -> Result<()> {
        if entry.is_deflated && entry.size.max(entry.data.length) <= self.most_at_once {
            let (input, output) = (
                room(&mut self.input, entry.data.length),
                room(&mut self.output, entry.size),
            );
            entry.data.clone().read_exact(input)?;
            let length = self.decompressor.deflate_decompress(input, output)?;
            receive(&output[..length]);
            return Ok(());
        }
        // Data that inflates past its stated size is not followed to its end.
        let (mut reader, output) = (
            entry.open().take(entry.size + 1),
            room(&mut self.output, 256 << 10),
        );
        loop {
            match reader.read(output)? {
                0 => return Ok(()),
                length => receive(&output[..length]),
            }
        }
    }
}

fn room(buffer: &mut Vec<u8>, length: u64) -> &mut [u8] {
    buffer.resize(buffer.len().max(length as usize), 0);
    &mut buffer[..length as usize]
}

impl Archived {
    pub fn size(&self) -> u64 {
        self.entry.size
    }

    pub fn compressed_size(&self) -> u64 {
        self.entry.data.length
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub(in crate::package) fn entry(&self) -> &Entry {
        &self.entry
    }

    pub(in crate::package) fn magic(&self) -> [u8; SNIFF_LENGTH] {
        self.magic
    }

    pub(in crate::package) fn open(&self) -> Box<dyn Read + Send> {
        self.entry.open()
    }

    pub(super) fn deflated(&self) -> Option<(Section, Sums)> {
        self.entry.is_deflated.then(|| {
            (
                self.entry.data.clone(),
                Sums {
                    crc: self.entry.crc,
                    digest: self.digest,
                },
            )
        })
    }
}

impl fmt::Display for Archived {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.entry.path, self.entry.archive.display())
    }
}
