//! Which torch a variant is built against, and which toolkit goes with it.
//!
//! That is the one of `--torch`, else the user's own under pip, else the Python's. `wheel` holds the
//! finished binaries against what the wheel promises of torch, and `python_free` advises on that key.
//! `python_free_trial` finds the sources that `init` lists in it.

mod python_free;
mod python_free_trial;
mod wheel;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

pub(super) use self::wheel::torch_record;
use super::Request;
use super::axes::GpuChoice;
use super::configure::BUILD_DIR;
use super::project::{ManifestFile, read_manifest};
use crate::detect::{CudaRequest, Python, TorchRequest};
use crate::fetch::{Toolbox, TorchUse, torch_version_in};
use crate::manifest::{Manifest, SourceKind};
use crate::package::project_files;
use crate::sys::error::{failure, usage};
use crate::target::Gpu;

/// What a torch and the flags make of a cell's GPU.
pub enum Pairing {
    Built(GpuChoice),
    /// The two do not go together, for this reason.
    LeftOut(String),
}

/// The site directory to put first for a cell of `--torch`. `None` if the Python has that torch.
pub fn site_for(
    toolbox: &Toolbox,
    request: &Request,
    manifest: &Manifest,
    python: &Python,
    torch: &TorchRequest,
) -> Result<Option<PathBuf>> {
    let has_backend = manifest.own_backend().is_some();
    if !has_backend && !manifest.outside_uses().iter().any(|name| name == "torch") {
        return Err(usage(
            "--torch was given, and nothing in the manifest uses torch",
            "add `uses = [\"torch\"]` to the extension",
        ));
    }
    // A CMakeLists finds torch by importing it.
    let imports = has_backend || manifest.has_table("cmake") || request.test;
    let purpose = if imports {
        TorchUse::Imports
    } else {
        TorchUse::ReadsFiles
    };
    let site = toolbox.torch_site(python, torch, purpose)?;

    let version = match &site {
        Some(site) => torch_version_in(site),
        None => python.site_dirs.installed_version("torch"),
    };
    match version.and_then(|it| objection_to(&it, manifest)) {
        Some(objection) => Err(usage(
            format!("--torch {torch}: {objection}"),
            "leave that release out, or widen the requirement",
        )),
        None => Ok(site),
    }
}

/// `python` with the torch of the environment that pip installs into, if the project can use that.
pub fn with_users_torch(
    toolbox: &Toolbox,
    request: &Request,
    manifest: &Manifest,
    python: Arc<Python>,
) -> Result<Arc<Python>> {
    let uses_torch = manifest.outside_uses().iter().any(|name| name == "torch");
    let Some((site, version)) = users_torch(&request.user_sites).filter(|_| uses_torch) else {
        return Ok(python);
    };
    match objection_to(&version, manifest) {
        None => toolbox.with_torch_of(&python, site),
        Some(objection) => {
            toolbox.detector().warn(format!(
                "the torch in {} is not built against: {objection}",
                site.display()
            ));
            Ok(python)
        }
    }
}

/// What a frontend has to install for the build to have a torch. Nothing if it has one at hand.
pub fn missing_requirements(
    project: &Path,
    file: &ManifestFile,
    user_sites: &[PathBuf],
    python: &Python,
) -> Result<Vec<String>> {
    let manifest = read_manifest(project, file)?;
    let of_user =
        users_torch(user_sites).filter(|(_, version)| objection_to(version, &manifest).is_none());
    if !manifest.always_uses_torch()
        || of_user.is_some()
        || python.site_dirs.find("torch").is_some()
    {
        return Ok(Vec::new());
    }
    let stated = manifest
        .torch_requirements()
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>();
    Ok(if stated.is_empty() {
        vec!["torch".to_owned()]
    } else {
        stated
    })
}

fn users_torch(sites: &[PathBuf]) -> Option<(&Path, String)> {
    let site = sites
        .iter()
        .find(|site| site.join("torch/version.py").is_file())?;
    Some((site, torch_version_in(site)?))
}

fn objection_to(version: &str, manifest: &Manifest) -> Option<String> {
    let unmet = manifest
        .torch_requirements()
        .into_iter()
        .find(|it| !it.accepts(version))?;
    Some(format!(
        "the project requires `{unmet}`, and that is {version}"
    ))
}

/// Fails if the project needs a torch, and a frontend's isolation hides any that the user has.
pub fn require_visible(manifest: &Manifest, python: &Python) -> Result<()> {
    let is_isolated = python.site_dirs.iter().any(|site| site.is_temporary);
    if !is_isolated || !manifest.always_uses_torch() || python.site_dirs.find("torch").is_some() {
        return Ok(());
    }
    Err(failure(
        "the project is built against torch, and this installer hides yours from the build",
        "pass --no-build-isolation, give torch `match-runtime` in uv, \
         or choose a release with -C torch=VERSION -C fetch=true",
    ))
}

/// Says so if the torch is a frontend's temporary one, which need not be the one that the user runs.
pub fn warn_if_temporary(toolbox: &Toolbox, python: &Python) {
    let site = python
        .site_dirs
        .iter()
        .find(|site| site.path.join("torch").is_dir());
    if let Some(version) = site
        .filter(|it| it.is_temporary)
        .and_then(|it| torch_version_in(&it.path))
    {
        toolbox.detector().warn(format!(
            "building against torch {version} from the installer's temporary environment; \
             if you run another, pass --no-build-isolation, or for uv set `match-runtime`"
        ));
    }
}

/// Pairs a cell's choice with a torch that was built for `of_torch`.
pub fn pair(
    choice: &GpuChoice,
    torch: &TorchRequest,
    of_torch: Option<Gpu>,
    has_cuda_parts: impl FnOnce() -> bool,
) -> Pairing {
    let cuda = |major, minor| Pairing::Built(GpuChoice::Cuda(CudaRequest::Version(major, minor)));
    match (choice, of_torch) {
        (GpuChoice::Unspecified, Some(Gpu::Cuda(major, minor))) if has_cuda_parts() => {
            cuda(major, Some(minor))
        }
        (GpuChoice::Unspecified | GpuChoice::Off, _) => Pairing::Built(GpuChoice::Off),
        (GpuChoice::Cuda(_), None) => {
            Pairing::LeftOut(format!("torch {torch} was built without CUDA"))
        }
        (GpuChoice::Cuda(CudaRequest::Any), Some(Gpu::Cuda(major, _))) => cuda(major, None),
        (GpuChoice::Cuda(request), Some(Gpu::Cuda(major, minor))) => match request.version() {
            Some((wanted, _)) if wanted != major => {
                Pairing::LeftOut(format!("torch {torch} was built with CUDA {major}.{minor}"))
            }
            _ => Pairing::Built(choice.clone()),
        },
    }
}

/// Whether there is anything for a toolkit to do in the project.
pub fn has_cuda_parts(manifest: &Manifest) -> bool {
    let has_source = || {
        let files = project_files(manifest.root(), &[manifest.root().join(BUILD_DIR)])
            .unwrap_or_default()
            .files;
        files
            .iter()
            .any(|file| SourceKind::of(file) == Some(SourceKind::Cuda))
    };
    manifest.mentions_cuda() || has_source()
}
