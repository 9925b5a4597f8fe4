//! Writes members to a ZIP file. The bytes depend on neither the number of threads nor the cache.

use std::io;
use std::iter::once;
use std::path::Path;

use anyhow::Result;

use super::cache::{ArchiveCache, member_key};
use super::chunks::{ChunkReader, MemberChunk};
use super::zip_output::{OpenEntry, ZipOutput};
use super::{CHUNK_SIZE, DeflatedData, Deflater, FileSlice};
use crate::package::{Member, MemberContent, Members};
use crate::sys::atomic::AtomicFile;
use crate::sys::digest::{Digest, Hasher};
use crate::sys::in_order::map_in_order;

/// Compressing a member up to this size takes no longer than fetching it from the cache.
const MAX_UNCACHED_SIZE: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct WriteOptions<'a> {
    pub threads: usize,
    /// The modification time of every member, in seconds since 1970.
    pub timestamp: u64,
    /// The compression level of every member, from 0 to 12. Without one the level suits the data,
    /// and members of another archive are copied as they are.
    pub level: Option<u8>,
    /// Where the work of earlier runs is found, and that of this run is kept.
    pub reuse: Option<ArchiveCache<'a>>,
}

/// A ZIP file that is being written, and that gets its name only from `commit`.
pub struct ArchiveWriter<'a> {
    options: WriteOptions<'a>,
    output: ZipOutput,
    pending: AtomicFile,
}

/// What a compressing thread takes from the queue.
enum CompressTask<'m> {
    /// A small member. The thread reads it, so that the queue's lock is not held meanwhile.
    SmallMember(&'m Member),
    /// A chunk of a large member, not yet compressed.
    Chunk(MemberChunk<'m>),
    /// A member that is compressed already, and only has to keep its place in the order.
    Copy(&'m Member, DeflatedData),
}

type CompressTasks<'m> = Box<dyn Iterator<Item = Result<CompressTask<'m>>> + Send + 'm>;

/// The result of a `CompressTask`.
enum CompressedPart<'m> {
    /// A chunk whose bytes are now deflated.
    Chunk(MemberChunk<'m>),
    Copy(&'m Member, DeflatedData),
}

/// A member of which some chunks have been written, but not the last.
struct UnfinishedMember<'m> {
    entry: OpenEntry<'m>,
    /// Hashes the deflate stream, if the member is to go into the cache.
    blob_hasher: Hasher,
}

impl<'a> ArchiveWriter<'a> {
    pub fn create(path: &Path, options: WriteOptions<'a>) -> Result<Self> {
        let mut pending = AtomicFile::create(path)?;
        let file = pending.file().file().try_clone()?;
        Ok(Self {
            options,
            output: ZipOutput::new(file, options.timestamp),
            pending,
        })
    }

    /// Appends members, and returns the SHA-256 of each.
    pub fn add<'m>(&mut self, members: &[&'m Member]) -> Result<Vec<Digest>> {
        let options = self.options;
        let most_tasks: usize = members
            .iter()
            .map(|member| member.content.size() as usize / CHUNK_SIZE + 1)
            .sum();
        let tasks = members.iter().flat_map(|member| {
            tasks_for(member, &options).unwrap_or_else(|error| Box::new(once(Err(error))))
        });
        let compress = |deflater: &mut Deflater, task: Result<CompressTask<'m>>| {
            task?.run(deflater, options.level)
        };

        let mut digests = Vec::new();
        let mut unfinished = None;
        map_in_order(options.threads.min(most_tasks), tasks, compress, |part| {
            match part {
                CompressedPart::Copy(member, data) => {
                    digests.push(data.checksums.digest);
                    self.copy_member(member, data)?;
                }
                CompressedPart::Chunk(chunk) => {
                    if let Some(checksums) = chunk.checksums {
                        digests.push(checksums.digest);
                    }
                    self.write_chunk(chunk, &mut unfinished)?;
                }
            }
            Ok(())
        })?;
        Ok(digests)
    }

    /// Gives the file its name, and returns a handle to its bytes.
    pub fn commit(self) -> Result<FileSlice> {
        let archive = self.output.finish()?;
        self.pending.commit()?;
        // The lock on the pending file would last as long as this handle does.
        archive.file.unlock()?;
        Ok(archive)
    }

    fn copy_member(&mut self, member: &Member, data: DeflatedData) -> io::Result<()> {
        let crc = data.checksums.crc;
        let entry = self.output.begin_entry(member, crc, data.slice.length)?;
        self.output.copy(data.slice)?;
        self.output.end_entry(entry, crc)
    }

    /// Writes a deflated chunk. `unfinished` carries a member from one of its chunks to the next.
    fn write_chunk<'m>(
        &mut self,
        chunk: MemberChunk<'m>,
        unfinished: &mut Option<UnfinishedMember<'m>>,
    ) -> io::Result<()> {
        let mut current = match unfinished.take() {
            Some(current) => current,
            None => self.begin_member(&chunk)?,
        };
        self.output.write(&chunk.bytes)?;
        if chunk.identity.is_some() {
            current.blob_hasher.update(&chunk.bytes);
        }
        let Some(checksums) = chunk.checksums else {
            *unfinished = Some(current);
            return Ok(());
        };

        if let Some(cache) = self.options.reuse
            && let Some(identity) = chunk.identity
        {
            let key = member_key(identity, chunk.member.content.size(), self.options.level);
            let slice = self.output.data_of(&current.entry)?;
            let data = DeflatedData { slice, checksums };
            cache.put_member(key, data, current.blob_hasher.finish());
        }
        self.output.end_entry(current.entry, checksums.crc)
    }

    fn begin_member<'m>(&mut self, first: &MemberChunk<'m>) -> io::Result<UnfinishedMember<'m>> {
        // These guesses are right for a member of one chunk.
        let crc = first.checksums.map_or(0, |checksums| checksums.crc);
        let size = first.bytes.len() as u64;
        Ok(UnfinishedMember {
            entry: self.output.begin_entry(first.member, crc, size)?,
            blob_hasher: Hasher::default(),
        })
    }
}

/// Writes a plain ZIP file of `members`, whole or not at all.
pub fn write_zip(path: &Path, members: &Members, mut options: WriteOptions) -> Result<()> {
    options.reuse = options.reuse.filter(|reuse| reuse.cache.keeps_results());
    let mut writer = ArchiveWriter::create(path, options)?;
    writer.add(&members.iter().collect::<Vec<_>>())?;
    writer.commit().map(drop)
}

/// The tasks that together give a member's data. A large member is read as they are taken.
fn tasks_for<'m>(member: &'m Member, options: &WriteOptions) -> Result<CompressTasks<'m>> {
    let single = |task| -> CompressTasks<'m> { Box::new(once(Ok(task))) };
    let size = member.content.size();

    if options.level.is_none()
        && let MemberContent::Archived(entry) = &member.content
        && let Some(data) = entry.deflated_data()
    {
        return Ok(single(CompressTask::Copy(member, data)));
    }
    if size <= MAX_UNCACHED_SIZE {
        return Ok(single(CompressTask::SmallMember(member)));
    }

    let mut reader = match options.reuse {
        Some(cache) => {
            let identity = member.content.identity(cache.fingerprints)?;
            if let Some(data) = cache.get_member(member_key(identity, size, options.level)) {
                return Ok(single(CompressTask::Copy(member, data)));
            }
            ChunkReader::open(member, Some(identity))?
        }
        None => ChunkReader::open(member, None)?,
    };
    let chunk_count = size.div_ceil(CHUNK_SIZE as u64);
    let tasks = (0..chunk_count).map(move |_| reader.next_chunk().map(CompressTask::Chunk));
    Ok(Box::new(tasks))
}

impl<'m> CompressTask<'m> {
    fn run(self, deflater: &mut Deflater, level: Option<u8>) -> Result<CompressedPart<'m>> {
        let mut chunk = match self {
            Self::Copy(member, data) => return Ok(CompressedPart::Copy(member, data)),
            Self::SmallMember(member) => ChunkReader::open(member, None)?.next_chunk()?,
            Self::Chunk(chunk) => chunk,
        };
        chunk.bytes = deflater.compress(&chunk.bytes, level, chunk.is_last())?;
        Ok(CompressedPart::Chunk(chunk))
    }
}
