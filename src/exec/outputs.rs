//! The files that a step writes: listing them, removing them, and putting them back.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use super::deps::DiscoveredDeps;
use crate::plan::{Roots, Step};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::fingerprints::{Fingerprints, Signature};

/// How much of an output is read at a time, to search it for paths.
const CHUNK_BYTES: u64 = 1 << 20;

/// One file that a step wrote, described so that it can be put into any build directory.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct OutputFile {
    /// The index in `Step::all_outputs` of the file, or of the directory that holds it.
    output: usize,
    /// The path below that directory. It is empty for an output that is itself the file.
    inside: PathBuf,
    content: OutputContent,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum OutputContent {
    File {
        digest: Digest,
        executable: bool,
    },
    Link(PathBuf),
    /// An optional step's file, which never leaves the build directory and is not worth hashing.
    Unhashed(Signature),
}

impl OutputFile {
    /// Where the file belongs in this build, or `None` if the step has no such output.
    fn path(&self, step: &Step) -> Option<PathBuf> {
        let output = step.all_outputs().nth(self.output)?;
        // `join` would add a slash for an empty `inside`.
        Some(
            output
                .components()
                .chain(self.inside.components())
                .collect(),
        )
    }
}

/// The digest and the path of each regular file among `files`.
pub fn hashed_files(step: &Step, files: &[OutputFile]) -> impl Iterator<Item = (Digest, PathBuf)> {
    files.iter().filter_map(|file| match file.content {
        OutputContent::File { digest, .. } => Some((digest, file.path(step)?)),
        OutputContent::Link(_) | OutputContent::Unhashed(_) => None,
    })
}

/// The step's outputs as they are on disk. It is an error if one is missing.
pub fn list(step: &Step, roots: &Roots, fingerprints: &Fingerprints) -> Result<Vec<OutputFile>> {
    let mut files = Vec::new();
    for (output, top) in step.all_outputs().enumerate() {
        if !top.exists() {
            return Err(failure(
                format!("{} did not write {}", step.description, roots.spell(top)),
                "make the command write it, or correct the name of the output",
            ));
        }
        for entry in WalkDir::new(top).sort_by_file_name() {
            let entry = entry?;
            if !entry.file_type().is_dir() {
                files.push(OutputFile {
                    output,
                    inside: entry.path().strip_prefix(top)?.to_owned(),
                    content: content_of(&entry, step, fingerprints)?,
                });
            }
        }
    }
    Ok(files)
}

fn content_of(
    entry: &DirEntry,
    step: &Step,
    fingerprints: &Fingerprints,
) -> io::Result<OutputContent> {
    let path = entry.path();
    Ok(if entry.file_type().is_symlink() {
        OutputContent::Link(fs_err::read_link(path)?)
    } else if step.optional.is_some() {
        OutputContent::Unhashed(Signature::of(path)?)
    } else {
        OutputContent::File {
            digest: fingerprints.digest(path)?,
            executable: fs_err::metadata(path)?.permissions().mode() & 0o100 != 0,
        }
    })
}

/// Removes the step's outputs, so that none can pass for new, and makes the directories for them.
pub fn clear(step: &Step) -> io::Result<()> {
    for path in step.all_outputs() {
        make_room_for(path)?;
    }
    for dir in &step.trees {
        fs_err::create_dir_all(dir)?;
    }
    Ok(())
}

/// Removes whatever is at `path`, and makes sure that the directory above it exists.
pub fn make_room_for(path: &Path) -> io::Result<()> {
    remove(path)?;
    create_parent(path)
}

/// Removes a file, a link or a whole directory, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    match std::fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs_err::remove_dir_all(path),
        Ok(_) => fs_err::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs_err::create_dir_all)
}

/// How far [`restore`] got.
#[must_use]
pub enum Restore {
    Complete,
    /// Some file is not to be had, as after an eviction. The outputs are left incomplete.
    ContentMissing,
}

/// Replaces the step's outputs with `files`. `open` finds the content that has a given digest.
pub fn restore(
    step: &Step,
    files: &[OutputFile],
    open: impl Fn(Digest) -> Option<File>,
) -> io::Result<Restore> {
    clear(step)?;
    for file in files {
        let Some(path) = file.path(step) else {
            return Ok(Restore::ContentMissing);
        };
        create_parent(&path)?;
        match &file.content {
            OutputContent::Link(target) => fs_err::os::unix::fs::symlink(target, &path)?,
            OutputContent::Unhashed(_) => return Ok(Restore::ContentMissing),
            OutputContent::File { digest, executable } => {
                let Some(mut content) = open(*digest) else {
                    return Ok(Restore::ContentMissing);
                };
                let mode = if *executable { 0o755 } else { 0o644 };
                let mut written = fs_err::File::create(&path)?;
                io::copy(&mut content, &mut written)?;
                written.set_permissions(PermissionsExt::from_mode(mode))?;
            }
        }
    }
    Ok(Restore::Complete)
}

/// The name and the real path of each root whose real path is written in any of `files`, or may be.
pub fn embedded_roots(
    step: &Step,
    files: &[OutputFile],
    deps: &DiscoveredDeps,
    roots: &Roots,
) -> io::Result<Vec<(String, PathBuf)>> {
    let mut unseen: Vec<_> = roots.iter().collect();
    let mut embedded = Vec::new();
    let mut search = |bytes: &[u8]| {
        for (name, root) in unseen.extract_if(.., |(_, root)| contains_path(bytes, root)) {
            embedded.push((name.to_owned(), root.to_owned()));
        }
    };

    if step.hides_paths_in_outputs {
        let read = deps
            .files
            .iter()
            .filter_map(|(file, _)| roots.resolve(file));
        for path in read.chain(step.inputs.iter().cloned()) {
            search(path.as_os_str().as_encoded_bytes());
        }
    }
    for file in files {
        if let OutputContent::Link(target) = &file.content {
            search(target.as_os_str().as_encoded_bytes());
        } else if let Some(path) = file.path(step) {
            read_in_overlapping_chunks(&path, &mut search)?;
        }
    }
    Ok(embedded)
}

fn contains_path(bytes: &[u8], path: &Path) -> bool {
    memchr::memmem::find(bytes, path.as_os_str().as_encoded_bytes()).is_some()
}

/// The chunks overlap by enough that any path in the file lies whole within one of them.
fn read_in_overlapping_chunks(path: &Path, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    let mut file = fs_err::File::open(path)?;
    let mut chunk = Vec::new();
    while (&mut file).take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        visit(&chunk);
        chunk.drain(..chunk.len().saturating_sub(libc::PATH_MAX as usize));
    }
    Ok(())
}
