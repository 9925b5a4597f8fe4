//! From a project to its source distribution. Unless the project's own backend does the work, this
//! needs no Python, compiler or toolkit.
//!
//! A `selection` starts with the project's files that git does not ignore. `build_inputs` then adds
//! all that some variant's build reads, wherever it lies, or fails: what the manifest names, and
//! what the `references` in those files lead to. `layout` gives each file its path in the archive.

mod build_inputs;
mod layout;
pub(super) mod references;
mod selection;

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

pub(super) use self::layout::nested_project;
use self::selection::FileSelection;
use super::configure::{BUILD_DIR, OUT_DIR};
use super::prebuilt::add_digests;
use super::project::{ManifestFile, check_config_settings, read_manifest};
use super::project_files::DiskFiles;
use crate::detect::TorchRequest;
use crate::fetch::{Toolbox, TorchUse};
use crate::own_backend::{SdistJob, build_sdist};
use crate::package::{repack_sdist, write_sdist};
use crate::sys::env::Env;

/// An sdist that has been written, as `xbuild sdist --json` reports it.
#[derive(Debug, Serialize)]
pub struct Sdist {
    pub path: PathBuf,
    /// The files that were packed, relative to the sdist's top directory.
    pub files: Vec<String>,
    pub warnings: Vec<String>,
}

/// What `xbuild sdist` asks for. Paths are absolute.
pub struct SdistRequest {
    pub project: PathBuf,
    pub manifest: ManifestFile,
    /// `None` is the project's `dist`.
    pub out: Option<PathBuf>,
    /// A package index that the same command writes, and that is no part of the project.
    pub site: Option<PathBuf>,
    pub threads: usize,
    /// This and the rest are for a project's own backend, whose script may import torch.
    pub python: Option<String>,
    pub torch: Option<TorchRequest>,
    pub config_settings: Vec<(String, String)>,
}

/// Writes the sdist. `toolbox` is called only if that takes the project's own backend.
pub fn make_sdist<'a>(
    request: &SdistRequest,
    env: &Env,
    toolbox: impl FnOnce() -> Result<Toolbox<'a>>,
) -> Result<Sdist> {
    let SdistRequest {
        project, threads, ..
    } = request;
    let manifest = read_manifest(project, &request.manifest)?;
    check_config_settings(&manifest, &request.config_settings)?;
    let root = manifest.root();
    let default_out = fs_err::canonicalize(project)?.join(OUT_DIR);
    let out = request.out.clone().unwrap_or_else(|| default_out.clone());
    let mut own_dirs = vec![
        root.join(BUILD_DIR),
        root.join(OUT_DIR),
        root.join("wheelhouse"),
        default_out,
        out.clone(),
    ];
    own_dirs.extend(request.site.clone());
    let timestamp = env.source_date_epoch()?;
    if let Some(backend) = manifest.own_backend() {
        let toolbox = toolbox()?;
        let python = toolbox.pythons(request.python.as_slice())?.remove(0);
        let torch_site = request
            .torch
            .as_ref()
            .map(|it| toolbox.torch_site(&python, it, TorchUse::Imports));
        let job = SdistJob {
            torch_site: torch_site.transpose()?.flatten(),
            backend,
            config_settings: &request.config_settings,
            project: root,
            python,
            build_dir: root.join(BUILD_DIR).join("sdist"),
            own_dirs: &own_dirs,
        };
        let mut warnings = Vec::new();
        let (path, files) = build_sdist(job, env, &toolbox, |built, written| {
            warnings.extend(written.iter().map(|it| {
                format!(
                    "the backend wrote outside its copy of the checkout: {}",
                    it.display()
                )
            }));
            repack_sdist(built, &out, timestamp, *threads)
        })?;
        warnings.extend(toolbox.detector().take_warnings());
        return Ok(Sdist {
            path,
            files,
            warnings,
        });
    }

    let disk = DiskFiles::new(root, env, own_dirs.clone());
    let settings = manifest.resolve_sdist(env, &disk)?;

    let mut selection =
        FileSelection::of_project(root, &request.manifest, &own_dirs, &settings, env)?;
    build_inputs::add_to(&mut selection)?;

    let mut members = layout::members(&selection)?;
    if manifest.prebuilt(env, &disk)?.is_some() {
        add_digests(&mut members)?;
    }
    let files = members.iter().map(|member| member.path.clone()).collect();
    let path = write_sdist(&settings.metadata, members, &out, timestamp, *threads)?;
    Ok(Sdist {
        path,
        files,
        warnings: selection.into_warnings(),
    })
}
