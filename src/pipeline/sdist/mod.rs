//! From a project to its source distribution. This needs no Python, compiler or toolkit.
//!
//! A `selection` starts with the project's files that git does not ignore. `build_inputs` then adds
//! all that some variant's build reads, wherever it lies, or fails: what the manifest names, and
//! what the `references` in those files lead to. `layout` gives each file its path in the archive.

mod build_inputs;
mod layout;
mod references;
mod selection;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

pub(super) use self::layout::nested_project;
use self::selection::FileSelection;
use super::configure::{BUILD_DIR, OUT_DIR, read_manifest};
use super::project_files::DiskFiles;
use crate::package::write_sdist;
use crate::sys::env::Env;

/// An sdist that has been written, as `xbuild sdist --json` reports it.
#[derive(Debug, Serialize)]
pub struct Sdist {
    pub path: PathBuf,
    /// The files that were packed, relative to the sdist's top directory.
    pub files: Vec<String>,
    pub warnings: Vec<String>,
}

/// Writes the sdist of `project` into `out`, or else its `dist`. Both paths are absolute.
pub fn make_sdist(
    project: &Path,
    out: Option<PathBuf>,
    threads: usize,
    env: &Env,
) -> Result<Sdist> {
    let manifest = read_manifest(project)?;
    let root = manifest.root();
    let default_out = fs_err::canonicalize(project)?.join(OUT_DIR);
    let out = out.unwrap_or_else(|| default_out.clone());
    let own_dirs = vec![
        root.join(BUILD_DIR),
        root.join(OUT_DIR),
        root.join("wheelhouse"),
        default_out,
        out.clone(),
    ];
    let settings = manifest.resolve_sdist(env, &DiskFiles::new(root, env, own_dirs.clone()))?;

    let mut selection = FileSelection::of_project(root, &own_dirs, &settings, env)?;
    build_inputs::add_to(&mut selection)?;

    let members = layout::members(&selection)?;
    let files = members.iter().map(|member| member.path.clone()).collect();
    let timestamp = env.source_date_epoch()?;
    let path = write_sdist(&settings.metadata, members, &out, timestamp, threads)?;
    Ok(Sdist {
        path,
        files,
        warnings: selection.into_warnings(),
    })
}
