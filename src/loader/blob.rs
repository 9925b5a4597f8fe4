//! The bytes of a binary, wherever they are, readable at any offset and with patches over them.

use std::fmt;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};

use crate::binary::ReadAt;
use crate::binary::elf::{Patch, Patched};
use crate::package::{self, MemberContent};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::fingerprints::{Fingerprints, Signature};

/// Where the bytes under the patches are.
#[derive(Clone)]
enum Storage {
    /// A file, with its signature when it was first read.
    File(PathBuf, Signature),
    Bytes(Arc<[u8]>),
    /// A [`Spool`]'s file, and the offset in it.
    Spooled(Arc<std::fs::File>, u64),
    Stream(Arc<dyn package::ContentStream>),
}

/// A file's bytes and the patches that are to be laid over them, in order. Cheap to clone.
#[derive(Clone)]
pub struct Blob {
    original: MemberContent,
    storage: Storage,
    patches: Vec<Patch>,
}

/// One unnamed temporary file, for the members that can otherwise only be read from their start.
pub struct Spool {
    directory: PathBuf,
    file: OnceLock<Arc<std::fs::File>>,
    end: AtomicU64,
}

impl Spool {
    pub fn new(env: &Env) -> Self {
        Self {
            directory: env.temp_dir(),
            file: OnceLock::new(),
            end: AtomicU64::new(0),
        }
    }

    /// Unpacks `content` into a range of its own. Several threads may do so at once.
    fn add(&self, content: &MemberContent) -> io::Result<Storage> {
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                let created = tempfile::tempfile_in(&self.directory)?;
                self.file.get_or_init(|| created.into())
            }
        };
        let start = self.end.fetch_add(content.size(), Ordering::Relaxed);
        let mut reader = content.open()?;
        let mut buffer = vec![0; content.size().clamp(1, 256 << 10) as usize];
        for done in (0..content.size()).step_by(buffer.len()) {
            let length = (content.size() - done).min(buffer.len() as u64) as usize;
            reader.read_exact(&mut buffer[..length])?;
            file.write_all_at(&buffer[..length], start + done)?;
        }
        Ok(Storage::Spooled(file.clone(), start))
    }
}

impl Blob {
    pub fn of_file(path: &Path) -> Result<Self> {
        let signature = Signature::of(path)?;
        let original = MemberContent::File {
            path: path.to_owned(),
            size: signature.size(),
        };
        Ok(Self {
            original,
            storage: Storage::File(path.to_owned(), signature),
            patches: Vec::new(),
        })
    }

    pub fn of_content(content: &MemberContent, spool: &Spool) -> Result<Self> {
        let storage = match content {
            MemberContent::File { path, .. } => return Self::of_file(path),
            MemberContent::Bytes(bytes) => Storage::Bytes(bytes.clone()),
            MemberContent::Stream(stream) => Storage::Stream(stream.clone()),
            MemberContent::Archived(_) => spool.add(content).with_context(|| {
                format!(
                    "cannot unpack {content} into {} (set TMPDIR to choose another)",
                    spool.directory.display()
                )
            })?,
        };
        Ok(Self {
            original: content.clone(),
            storage,
            patches: Vec::new(),
        })
    }

    pub fn size(&self) -> u64 {
        self.patches
            .last()
            .map_or(self.original.size(), Patch::size)
    }

    pub fn is_patched(&self) -> bool {
        !self.patches.is_empty()
    }

    /// Adds the patch that an edit came to, if it came to one.
    pub fn apply(&mut self, patch: Option<Patch>) {
        self.patches.extend(patch);
    }

    pub fn open(&self) -> io::Result<Box<dyn ReadAt + Send>> {
        let bytes: Box<dyn ReadAt + Send> = match &self.storage {
            Storage::File(path, _) => Box::new(fs_err::File::open(path)?),
            Storage::Bytes(bytes) => Box::new(InMemory(bytes.clone())),
            Storage::Stream(stream) => stream.open_at()?,
            Storage::Spooled(file, start) => Box::new(SpoolRange {
                file: file.clone(),
                start: *start,
                size: self.original.size(),
            }),
        };
        Ok(self
            .patches
            .iter()
            .fold(bytes, |below, patch| Box::new(patch.clone().over(below))))
    }

    /// A digest that changes whenever the bytes under the patches do. For a file, their SHA-256.
    pub fn original_digest(&self, fingerprints: &Fingerprints) -> io::Result<Digest> {
        let digest = self.original.identity(fingerprints)?;
        self.check_unchanged()?;
        Ok(digest)
    }

    /// The patched bytes as a member's content. They are made only when that is read.
    pub fn into_content(self, original_digest: Digest) -> MemberContent {
        if !self.is_patched() {
            return self.original;
        }
        MemberContent::Stream(Arc::new(PatchedBlob {
            identity: Digest::of_value(&(original_digest, &self.patches)),
            blob: self,
        }))
    }

    /// Fails if the file has changed since it was read. A patch fits only the bytes that it was
    /// made for.
    fn check_unchanged(&self) -> io::Result<()> {
        match &self.storage {
            Storage::File(path, signature) if Signature::of(path)? != *signature => {
                Err(io::Error::other(format!(
                    "{} changed while it was being read",
                    path.display()
                )))
            }
            _ => Ok(()),
        }
    }
}

struct InMemory(Arc<[u8]>);

impl ReadAt for InMemory {
    fn size(&self) -> io::Result<u64> {
        (&*self.0).size()
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        ReadAt::fill(&&*self.0, offset, buffer)
    }
}

struct SpoolRange {
    file: Arc<std::fs::File>,
    start: u64,
    size: u64,
}

impl ReadAt for SpoolRange {
    fn size(&self) -> io::Result<u64> {
        Ok(self.size)
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.file.read_exact_at(buffer, self.start + offset)
    }
}

/// A patched blob as the content of a member.
struct PatchedBlob {
    identity: Digest,
    blob: Blob,
}

impl package::ContentStream for PatchedBlob {
    fn size(&self) -> u64 {
        self.blob.size()
    }

    fn identity(&self) -> Digest {
        self.identity
    }

    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(CheckedReader {
            blob: &self.blob,
            bytes: Patch::whole(self.blob.size()).over(self.blob.open()?),
            left: self.blob.size(),
        }))
    }

    fn open_at(&self) -> io::Result<Box<dyn ReadAt + Send>> {
        self.blob.open()
    }
}

impl fmt::Display for PatchedBlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.blob.original.fmt(f)
    }
}

/// Reads a patched blob, and fails at the end if its file changed meanwhile.
struct CheckedReader<'a> {
    blob: &'a Blob,
    bytes: Patched<Box<dyn ReadAt + Send>>,
    left: u64,
}

impl Read for CheckedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.left -= count as u64;
        if self.left == 0 {
            self.blob.check_unchanged()?;
        }
        Ok(count)
    }
}
