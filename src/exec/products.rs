//! The files that a step leaves: listing them, and putting them back.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::plan::{Roots, Step};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::fingerprints::{Fingerprints, Signature};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Content {
    File {
        digest: Digest,
        executable: bool,
    },
    Link(PathBuf),
    /// Never leaves the build directory, and is too large to be worth reading.
    Unread(Signature),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Product {
    /// Which of the step's outputs this is, or is inside of.
    output: usize,
    inside: PathBuf,
    content: Content,
}

impl Product {
    pub fn path(&self, step: &Step) -> Option<PathBuf> {
        Some(
            step.all_outputs()
                .nth(self.output)?
                .components()
                .chain(self.inside.components())
                .collect(),
        )
    }

    pub fn digest(&self) -> Option<Digest> {
        match self.content {
            Content::File { digest, .. } => Some(digest),
            Content::Link(_) | Content::Unread(_) => None,
        }
    }
}

/// The step's outputs as they are on disk.
pub fn list(step: &Step, roots: &Roots, fingerprints: &Fingerprints) -> Result<Vec<Product>> {
    let mut products = Vec::new();
    for (output, top) in step.all_outputs().enumerate() {
        if !top.exists() {
            let message = format!("{} did not write {}", step.description, roots.spell(top));
            return Err(failure(
                message,
                "make the command write it, or correct the name of the output",
            ));
        }
        for entry in WalkDir::new(top).sort_by_file_name() {
            let entry = entry?;
            let content = match entry.file_type() {
                kind if kind.is_dir() => continue,
                kind if kind.is_symlink() => Content::Link(fs_err::read_link(entry.path())?),
                _ if step.optional.is_some() => Content::Unread(Signature::of(entry.path())?),
                _ => Content::File {
                    digest: fingerprints.digest(entry.path())?,
                    executable: fs_err::metadata(entry.path())?.permissions().mode() & 0o100 != 0,
                },
            };
            products.push(Product {
                output,
                inside: entry.path().strip_prefix(top)?.to_owned(),
                content,
            });
        }
    }
    Ok(products)
}

/// Removes earlier outputs, so that none can pass for new, and makes room for the next.
pub fn clear(step: &Step) -> io::Result<()> {
    for path in step.all_outputs() {
        remove(path)?;
        path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    }
    step.trees.iter().try_for_each(fs_err::create_dir_all)
}

pub fn remove(path: &Path) -> io::Result<()> {
    match std::fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs_err::remove_dir_all(path),
        Ok(_) => fs_err::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Writes the products from wherever `open` finds their content. `false` if some of it is not to be had.
pub fn restore(
    step: &Step,
    products: &[Product],
    open: impl Fn(Digest) -> Option<std::fs::File>,
) -> io::Result<bool> {
    clear(step)?;
    for product in products {
        let Some(path) = product.path(step) else {
            return Ok(false);
        };
        path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        match &product.content {
            Content::Link(target) => fs_err::os::unix::fs::symlink(target, &path)?,
            Content::Unread(_) => return Ok(false),
            Content::File { digest, executable } => {
                let Some(mut content) = open(*digest) else {
                    return Ok(false);
                };
                let mut file = fs_err::File::create(&path)?;
                io::copy(&mut content, &mut file)?;
                file.set_permissions(PermissionsExt::from_mode(if *executable {
                    0o755
                } else {
                    0o644
                }))?;
            }
        }
    }
    Ok(true)
}

/// The roots whose real path is written in any of the products.
pub fn roots_named(
    step: &Step,
    products: &[Product],
    roots: &Roots,
) -> io::Result<Vec<(String, PathBuf)>> {
    let mut unseen: Vec<_> = roots.iter().collect();
    let mut named = Vec::new();
    let mut look_in = |bytes: &[u8]| {
        let is_in = |root: &Path| {
            memchr::memmem::find(bytes, root.as_os_str().as_encoded_bytes()).is_some()
        };
        named.extend(
            unseen
                .extract_if(.., |(_, root)| is_in(root))
                .map(|(name, root)| (name.into(), root.into())),
        );
    };
    for product in products {
        match (&product.content, product.path(step)) {
            (Content::Link(target), _) => look_in(target.as_os_str().as_encoded_bytes()),
            (_, Some(path)) => {
                let (mut file, mut window) = (fs_err::File::open(path)?, Vec::new());
                while (&mut file).take(1 << 20).read_to_end(&mut window)? > 0 {
                    look_in(&window);
                    window.drain(..window.len().saturating_sub(libc::PATH_MAX as usize));
                }
            }
            _ => {}
        }
    }
    Ok(named)
}
