//! One file of an archive, and where its bytes come from.

use std::fmt;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::archive::Archived;
use super::limits;
use crate::binary::SNIFF_LENGTH;
use crate::sys::digest::Digest;
use crate::sys::error::failure;

#[derive(Clone)]
pub struct Member {
    /// From the archive's root, with `/`.
    pub path: String,
    /// Mode 755 rather than 644. The other bits depend on the builder's umask, so they are not kept.
    pub executable: bool,
    pub content: Content,
}

/// Cheap to clone. It prints as its origin, for messages.
#[derive(Clone)]
pub enum Content {
    File {
        path: PathBuf,
        size: u64,
    },
    Bytes(Arc<[u8]>),
    /// A member of another archive, which is copied without compressing it again.
    Archived(Archived),
    Stream(Arc<dyn Source>),
}

/// Bytes that are made as they are read, such as a library with its edits applied. It prints as its origin.
pub trait Source: fmt::Display + Send + Sync {
    fn size(&self) -> u64;
    /// A digest of all that decides the bytes. With one that the cache knows, the source is never opened.
    fn identity(&self) -> Digest;
    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>>;
}

impl Member {
    /// The file at `source`, after following links.
    pub fn file(path: impl Into<String>, source: &Path) -> Result<Self> {
        let found = fs_err::metadata(source)?;
        if !found.is_file() {
            return Err(failure(
                format!("{} is not a regular file", source.display()),
                "remove or exclude it",
            ));
        }
        let content = Content::File {
            path: source.to_owned(),
            size: found.len(),
        };
        Ok(Self {
            path: path.into(),
            executable: found.permissions().mode() & 0o100 != 0,
            content,
        })
    }

    pub fn bytes(path: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            path: path.into(),
            executable: false,
            content: Content::Bytes(bytes.into().into()),
        }
    }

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

impl Content {
    pub fn size(&self) -> u64 {
        match self {
            Self::File { size, .. } => *size,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Archived(archived) => archived.size(),
            Self::Stream(source) => source.size(),
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(match self {
            Self::File { path, .. } => Box::new(fs_err::File::open(path)?),
            Self::Bytes(bytes) => Box::new(&bytes[..]),
            Self::Archived(archived) => archived.open(),
            Self::Stream(source) => source.open()?,
        })
    }

    /// The first bytes, from which `elf::sniff` tells the kind of a binary. A shorter content is padded with zeros.
    pub fn magic(&self) -> io::Result<[u8; SNIFF_LENGTH]> {
        if let Self::Archived(archived) = self {
            return Ok(archived.magic());
        }
        let mut magic = [0; SNIFF_LENGTH];
        self.open()?
            .read_exact(&mut magic[..self.size().min(SNIFF_LENGTH as u64) as usize])?;
        Ok(magic)
    }

    /// The SHA-256 of the bytes. Only that of an archived member is known without reading them.
    pub fn digest(&self) -> io::Result<Digest> {
        match self {
            Self::Archived(archived) => Ok(archived.digest()),
            _ => Digest::of_reader(self.open()?),
        }
    }

    pub(super) fn changed(&self) -> anyhow::Error {
        failure(
            format!("{self} changed while it was being packed"),
            "run the command again",
        )
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, .. } => path.display().fmt(f),
            Self::Bytes(_) => f.write_str("a generated file"),
            Self::Archived(archived) => archived.fmt(f),
            Self::Stream(source) => source.fmt(f),
        }
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ({:o}, from {})",
            self.path,
            self.mode(),
            self.content
        )
    }
}
