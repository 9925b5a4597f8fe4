//! Writes members to a ZIP file. The bytes depend on neither the number of threads nor the cache.

use std::io::{self, Read};
use std::iter::once;
use std::path::Path;

use anyhow::{Context, Result};

use super::container::{Container, Header};
use super::deflate::{CHUNK_SIZE, Deflater};
use super::reuse::{Reuse, member_key};
use super::section::Section;
use super::{Summer, Sums};
use crate::package::member::{Content, Member};
use crate::sys::atomic::AtomicFile;
use crate::sys::digest::{Digest, Hasher};
use crate::sys::in_order::map_in_order;

/// Compressing a member up to this size takes no longer than fetching it from the cache.
const SMALL_SIZE: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct WriteOptions<'a> {
    pub threads: usize,
    /// Seconds since 1970, for every member.
    pub timestamp: u64,
    /// From 0 to 12, for every member. Without it the level suits the data, and archived members are copied.
    pub level: Option<u8>,
    pub reuse: Option<Reuse<'a>>,
}

pub struct ArchiveWriter<'a> {
    options: WriteOptions<'a>,
    container: Container,
    pending: AtomicFile,
}

enum Job<'m> {
    /// A small member, which is read outside the queue's lock.
    Small(&'m Member),
    Piece(Piece<'m>),
}

/// All or part of a member's data.
struct Piece<'m> {
    member: &'m Member,
    data: Data,
    /// Set on the last piece.
    sums: Option<Sums>,
    /// Set if the member is to go into the cache.
    identity: Option<Digest>,
}

enum Data {
    Plain(Vec<u8>),
    Deflated(Vec<u8>),
    DeflatedIn(Section),
}

type Jobs<'m> = Box<dyn Iterator<Item = Result<Job<'m>>> + Send + 'm>;

impl<'a> ArchiveWriter<'a> {
    pub fn create(path: &Path, options: WriteOptions<'a>) -> Result<Self> {
        let mut pending = AtomicFile::create(path)?;
        let container = Container::new(pending.file().file().try_clone()?, options.timestamp);
        Ok(Self {
            options,
            container,
            pending,
        })
    }

    /// Appends members, and returns the SHA-256 of each.
    pub fn add<'m>(&mut self, members: &[&'m Member]) -> Result<Vec<Digest>> {
        let options = self.options;
        let chunks = members
            .iter()
            .map(|member| member.content.size() as usize / CHUNK_SIZE + 1)
            .sum();
        let jobs = members.iter().flat_map(|member| {
            jobs_of(member, &options).unwrap_or_else(|e| Box::new(once(Err(e))))
        });
        let work =
            |deflater: &mut Deflater, job: Result<Job<'m>>| job?.compress(deflater, options.level);
        let (mut digests, mut begun) = (Vec::new(), None);
        map_in_order(options.threads.min(chunks), jobs, work, |piece| {
            digests.extend(piece.sums.map(|sums| sums.digest));
            Ok(self.append(piece, &mut begun)?)
        })?;
        Ok(digests)
    }

    /// Gives the file its name, and returns its bytes.
    pub fn commit(self) -> Result<Section> {
        let whole = self.container.finish()?;
        // The lock on the pending file lasts as long as any handle does.
        self.pending.commit()?;
        whole.file.unlock()?;
        Ok(whole)
    }

    fn append<'m>(
        &mut self,
        piece: Piece<'m>,
        begun: &mut Option<(Header<'m>, Hasher)>,
    ) -> io::Result<()> {
        let (header, mut blob) = match begun.take() {
            Some(begun) => begun,
            None => {
                let crc = piece.sums.map_or(0, |sums| sums.crc);
                (
                    self.container
                        .begin(piece.member, crc, piece.data.length())?,
                    Hasher::default(),
                )
            }
        };
        match piece.data {
            Data::Plain(_) => unreachable!("every job compresses its piece"),
            Data::DeflatedIn(section) => self.container.copy(section)?,
            Data::Deflated(bytes) => {
                self.container.write(&bytes)?;
                piece.identity.inspect(|_| blob.update(&bytes));
            }
        }
        let Some(sums) = piece.sums else {
            *begun = Some((header, blob));
            return Ok(());
        };
        if let Some((reuse, identity)) = self.options.reuse.zip(piece.identity) {
            let key = member_key(identity, piece.member.content.size(), self.options.level);
            reuse.keep(key, sums, blob.finish(), self.container.data_of(&header)?);
        }
        self.container.end(header, sums.crc)
    }
}

fn jobs_of<'m>(member: &'m Member, options: &WriteOptions) -> Result<Jobs<'m>> {
    let only = |job| -> Result<Jobs<'m>> { Ok(Box::new(once(Ok(job)))) };
    let copy = |(section, sums)| {
        Job::Piece(Piece {
            member,
            data: Data::DeflatedIn(section),
            sums: Some(sums),
            identity: None,
        })
    };
    if let (Content::Archived(archived), None) = (&member.content, options.level)
        && let Some(deflated) = archived.deflated()
    {
        return only(copy(deflated));
    }
    let size = member.content.size();
    if size <= SMALL_SIZE {
        return only(Job::Small(member));
    }
    let identity = options
        .reuse
        .map(|reuse| reuse.identity(&member.content))
        .transpose()?;
    let cached = options
        .reuse
        .zip(identity)
        .and_then(|(reuse, id)| reuse.find(member_key(id, size, options.level)));
    if let Some(deflated) = cached {
        return only(copy(deflated));
    }
    let mut chunks = Chunks::open(member, identity)?;
    Ok(Box::new(
        (0..size.div_ceil(CHUNK_SIZE as u64)).map(move |_| chunks.read().map(Job::Piece)),
    ))
}

impl<'m> Job<'m> {
    fn compress(self, deflater: &mut Deflater, level: Option<u8>) -> Result<Piece<'m>> {
        let mut piece = match self {
            Self::Small(member) => Chunks::open(member, None)?.read()?,
            Self::Piece(piece) => piece,
        };
        if let Data::Plain(chunk) = &piece.data {
            piece.data = Data::Deflated(deflater.compress(chunk, level, piece.sums.is_some())?);
        }
        Ok(piece)
    }
}

impl Data {
    fn length(&self) -> u64 {
        match self {
            Self::Plain(bytes) | Self::Deflated(bytes) => bytes.len() as u64,
            Self::DeflatedIn(section) => section.length,
        }
    }
}

/// Reads a member from start to end, and makes sure that it is still what was listed.
struct Chunks<'m> {
    member: &'m Member,
    identity: Option<Digest>,
    reader: Box<dyn Read + Send + 'm>,
    remaining: u64,
    summer: Summer,
}

impl<'m> Chunks<'m> {
    fn open(member: &'m Member, identity: Option<Digest>) -> Result<Self> {
        let (reader, remaining) = (member.content.open()?, member.content.size());
        Ok(Self {
            member,
            identity,
            reader,
            remaining,
            summer: Summer::default(),
        })
    }

    fn read(&mut self) -> Result<Piece<'m>> {
        let content = &self.member.content;
        let expected = self.remaining.min(CHUNK_SIZE as u64);
        self.remaining -= expected;
        // Asking for a byte more at the end shows whether the content has grown.
        let limit = expected + u64::from(self.remaining == 0);
        let mut chunk = Vec::with_capacity(limit as usize);
        (&mut self.reader)
            .take(limit)
            .read_to_end(&mut chunk)
            .with_context(|| format!("cannot read {content}"))?;
        self.summer.update(&chunk);
        let sums = (self.remaining == 0).then(|| self.summer.clone().finish());
        let differs = sums
            .zip(self.identity)
            .is_some_and(|(sums, identity)| sums.digest != identity);
        if chunk.len() as u64 != expected || (differs && matches!(content, Content::File { .. })) {
            return Err(content.changed());
        }
        Ok(Piece {
            member: self.member,
            data: Data::Plain(chunk),
            sums,
            identity: self.identity,
        })
    }
}
