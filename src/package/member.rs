//! One file of an archive, and where its bytes come from.

use std::fmt;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::archive::VerifiedEntry;
use super::limits;
use crate::binary::{self, Format, ReadAt, SNIFF_LENGTH};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::fingerprints::Fingerprints;

/// One file of a wheel or an sdist.
#[derive(Clone)]
pub struct Member {
    /// The path from the archive's root, with `/` between its parts.
    pub path: String,
    /// Whether the mode is 755 rather than 644. The other bits depend on the builder's umask, so
    /// they are not kept.
    pub executable: bool,
    pub content: MemberContent,
}

/// Where a member's bytes come from. Cloning is cheap, and `Display` names the origin for messages.
#[derive(Clone)]
pub enum MemberContent {
    /// A file on disk, with the size that it had when it was listed.
    File {
        path: PathBuf,
        size: u64,
    },
    Bytes(Arc<[u8]>),
    /// A member of another archive, which can be copied without compressing it again.
    Archived(VerifiedEntry),
    Stream(Arc<dyn ContentStream>),
}

/// Bytes that are made as they are read, such as a library with its edits applied. `Display` names
/// their origin for messages.
pub trait ContentStream: fmt::Display + Send + Sync {
    fn size(&self) -> u64;

    /// A digest of all that decides the bytes. If the cache knows it, the stream is never opened.
    fn identity(&self) -> Digest;

    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>>;

    /// The same bytes, for a reader that wants only some of them.
    fn open_at(&self) -> io::Result<Box<dyn ReadAt + Send>>;
}

impl Member {
    /// A member whose bytes and mode are those of the file `source`, after following links.
    pub fn file(path: impl Into<String>, source: &Path) -> Result<Self> {
        let metadata = fs_err::metadata(source)?;
        if !metadata.is_file() {
            return Err(failure(
                format!("{} is not a regular file", source.display()),
                "remove or exclude it",
            ));
        }
        Ok(Self {
            path: path.into(),
            executable: metadata.permissions().mode() & 0o100 != 0,
            content: MemberContent::File {
                path: source.to_owned(),
                size: metadata.len(),
            },
        })
    }

    /// A generated member that is not executable.
    pub fn bytes(path: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            path: path.into(),
            executable: false,
            content: MemberContent::Bytes(bytes.into().into()),
        }
    }

    /// The permission bits that the member has in an archive.
    pub fn mode(&self) -> u32 {
        if self.executable { 0o755 } else { 0o644 }
    }

    /// The whole of a small text file, such as METADATA.
    pub fn read_text(&self) -> Result<String> {
        limits::check_fits_in_memory(&self.path, self.content.size())?;
        io::read_to_string(self.content.open()?)
            .with_context(|| format!("cannot read {}", self.path))
    }
}

impl MemberContent {
    pub fn size(&self) -> u64 {
        match self {
            Self::File { size, .. } => *size,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Archived(entry) => entry.size(),
            Self::Stream(stream) => stream.size(),
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(match self {
            Self::File { path, .. } => Box::new(fs_err::File::open(path)?),
            Self::Bytes(bytes) => Box::new(&bytes[..]),
            Self::Archived(entry) => entry.open(),
            Self::Stream(stream) => stream.open()?,
        })
    }

    /// The first bytes, from which `binary::sniff` tells the format. Shorter content is padded with
    /// zeros.
    pub fn magic(&self) -> io::Result<[u8; SNIFF_LENGTH]> {
        if let Self::Archived(entry) = self {
            return Ok(entry.magic());
        }
        let mut magic = [0; SNIFF_LENGTH];
        let length = self.size().min(SNIFF_LENGTH as u64) as usize;
        self.open()?.read_exact(&mut magic[..length])?;
        Ok(magic)
    }

    /// The format of the native code that the bytes hold, if they hold any.
    pub fn binary_format(&self) -> io::Result<Option<Format>> {
        Ok(binary::sniff(&self.magic()?))
    }

    /// The SHA-256 of the bytes. Only that of an archived member is known without reading them.
    pub fn digest(&self) -> io::Result<Digest> {
        match self {
            Self::Archived(entry) => Ok(entry.digest()),
            _ => Digest::of_reader(self.open()?),
        }
    }

    /// A digest that changes whenever the bytes do, and costs little. Except for a stream, it is
    /// their SHA-256.
    pub fn identity(&self, fingerprints: &Fingerprints) -> io::Result<Digest> {
        match self {
            Self::File { path, .. } => fingerprints.digest(path),
            Self::Stream(stream) => Ok(stream.identity()),
            Self::Bytes(_) | Self::Archived(_) => self.digest(),
        }
    }

    /// The error for content that is no longer what it was when it was listed.
    pub(super) fn changed_error(&self) -> anyhow::Error {
        failure(
            format!("{self} changed while it was being packed"),
            "run the command again",
        )
    }
}

impl fmt::Display for MemberContent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, .. } => path.display().fmt(f),
            Self::Bytes(_) => f.write_str("a generated file"),
            Self::Archived(entry) => entry.fmt(f),
            Self::Stream(stream) => stream.fmt(f),
        }
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, content, .. } = self;
        write!(f, "{path} ({:o}, from {content})", self.mode())
    }
}
