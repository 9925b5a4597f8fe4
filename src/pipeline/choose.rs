//! From a cell of the grid to its target: first the platform, then the Python and its torch, then
//! the GPU.
//!
//! The GPU comes last because the manifest's features may decide it, and those can read the rest.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::axes::{Cell, GpuChoice};
use super::project_files::DiskFiles;
use super::torch::{self, Pairing};
use super::variant_tools::VariantTools;
use super::{Context, Request};
use crate::detect::{CompilerKind, CudaRequest, Python, is_foreign};
use crate::fetch::Toolbox;
use crate::manifest::{FeatureFlags, Features, Manifest};
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::lists::unique;
use crate::target::{
    Arch, Framework, FrameworkKind, Gpu, Libc, MinimumOs, MinorRelease, Os, Platform, Target,
    VariantParts,
};

/// A target, with the tools that were found for it and the features that are on.
#[derive(Clone)]
pub struct ChosenTarget<'a> {
    pub target: Target,
    /// The name of its variant, such as `cp312-cu130`.
    pub name: String,
    pub tools: VariantTools<'a>,
    pub features: Features,
    /// The directory that gives the Python the torch of `--torch`.
    pub torch_site: Option<PathBuf>,
}

pub enum CellOutcome<'a> {
    Target(Box<ChosenTarget<'a>>),
    /// The cell's values do not go together, for this reason. That is no failure.
    LeftOut(String),
}

pub fn choose_target<'a>(
    context: &Context<'a>,
    request: &'a Request,
    manifest: &Manifest,
    files: &DiskFiles,
    cell: &Cell,
) -> Result<CellOutcome<'a>> {
    let toolbox = platform_toolbox(&context.toolbox, cell)?;
    let (python, torch_site) = platform_python(&toolbox, request, cell, Some(manifest))?;
    torch::require_visible(manifest, &python)?;
    let torch_gpu = toolbox
        .detector()
        .torch_cuda_version(&python)
        .map(|it| Gpu::Cuda(it.major(), it.minor()));
    let pair = |choice: &GpuChoice| match &cell.choices.torch {
        Some(torch) => torch::pair(choice, torch, torch_gpu, || torch::has_cuda_parts(manifest)),
        None => Pairing::Built(choice.clone()),
    };
    let (cuda_flag, cuda_request) = match pair(&cell.choices.gpu) {
        Pairing::LeftOut(reason) => return Ok(CellOutcome::LeftOut(reason)),
        Pairing::Built(GpuChoice::Unspecified) => (None, Some(CudaRequest::Any)),
        Pairing::Built(GpuChoice::Off) => (Some(false), None),
        Pairing::Built(GpuChoice::Cuda(request)) => (Some(true), Some(request)),
    };
    let mut tools = VariantTools::new(toolbox, python, cuda_request, request.cuda_archs.as_deref());
    tools.declare_libraries(manifest, files, request.editable)?;

    let flags = FeatureFlags {
        cuda: cuda_flag,
        ..request.features.clone()
    };
    let features = tools.with_facts(files, request.editable, |facts| {
        manifest.features(facts, &flags)
    })?;
    if features.cuda {
        tools.choose_toolkit(features.needs_nvcc)?;
    }

    let gpu = tools.toolkit.as_ref().map(|toolkit| toolkit.gpu());
    // Only now is the version known of a toolkit that was given by its path.
    if let Some(Gpu::Cuda(major, minor)) = gpu
        && let Pairing::LeftOut(reason) =
            pair(&GpuChoice::Cuda(CudaRequest::Version(major, Some(minor))))
    {
        return Ok(CellOutcome::LeftOut(reason));
    }

    let mut frameworks = frameworks(manifest, cell, &tools.python);
    if let Some(torch) = frameworks
        .iter_mut()
        .find(|it| it.name == FrameworkKind::Torch)
    {
        torch::warn_if_temporary(&tools.toolbox, &tools.python);
        let wanted = tools.with_facts(files, request.editable, |facts| {
            manifest.torch_stable_abi(facts, features.cuda)
        })?;
        torch.stable_abi =
            wanted.filter(|oldest| MinorRelease::of(&torch.version) >= Some(*oldest));
        tools.torch_stable_abi = torch.stable_abi;
        if let Some(oldest) = wanted.filter(|_| torch.stable_abi.is_none()) {
            context.progress.note(&format!(
                "torch {} is older than stable-abi = \"{oldest}\", so it gets an ordinary wheel of its own",
                torch.version
            ));
        }
    }

    let target = Target {
        platform: tools.toolbox.platform(),
        minimum_os: minimum_os(&tools.toolbox, &tools.python, context.env)?,
        python: tools.python.abi.clone(),
        gpu,
        frameworks,
    };
    let name = target.variant_name(VariantParts {
        debug: features.debug,
        editable: request.editable,
        ..cell.choices.name_parts()
    });
    Ok(CellOutcome::Target(Box::new(ChosenTarget {
        target,
        name,
        tools,
        features,
        torch_site,
    })))
}

/// The toolbox for a cell's platform, which `--arch` chooses, or else the compiler or the Python.
pub fn platform_toolbox<'a>(toolbox: &Toolbox<'a>, cell: &Cell) -> Result<Toolbox<'a>> {
    let implied = implied_platform(toolbox, cell);
    let Some(arch) = cell.choices.arch else {
        return Ok(toolbox.for_platform(implied, cell.choices.manylinux));
    };
    if arch != implied.arch && implied.os != Os::Linux {
        return Err(usage(
            format!(
                "--arch {arch} cross-compiles only for Linux, and the tools here are for {implied}"
            ),
            "leave out --arch, and name compilers for that processor in CC and CXX",
        ));
    }
    let platform = if arch == implied.arch {
        implied
    } else {
        Platform::linux(arch, Libc::Glibc)
    };
    Ok(toolbox.for_requested_platform(platform, cell.choices.manylinux))
}

/// The platform without `--arch`: that of a cross compiler in `CC`, or else the Python's.
fn implied_platform(toolbox: &Toolbox, cell: &Cell) -> Platform {
    let of_python = cell.python.platform;
    if cell.choices.manylinux.is_some() {
        return Platform::linux(of_python.arch, Libc::Glibc);
    }
    match toolbox.detector().users_compiler(CompilerKind::C) {
        Ok(compiler) if is_foreign(compiler.platform) => compiler.platform,
        // A compiler that is missing or unusable is an error only once the plan asks for it.
        _ => of_python,
    }
}

/// The Python to build against on the toolbox's platform, with the project's build requirements and the
/// cell's torch. The path is that of the site directory that had to be added for that torch.
pub fn platform_python(
    toolbox: &Toolbox,
    request: &Request,
    cell: &Cell,
    manifest: Option<&Manifest>,
) -> Result<(Arc<Python>, Option<PathBuf>)> {
    let mut python = cell.python.clone();
    let mut torch_site = None;
    if let Some(manifest) = manifest {
        if let Some(torch) = &cell.choices.torch {
            torch_site = torch::site_for(toolbox, request, manifest, &python, torch)?;
        } else {
            python = torch::with_users_torch(toolbox, request, manifest, python)?;
        }
        python =
            toolbox.with_torch_before(&python, torch_site.as_deref(), |python| {
                match manifest.own_backend() {
                    Some(_) => {
                        toolbox.with_all_build_requirements(python, manifest.build_requires())
                    }
                    None => toolbox.with_build_requirements(python, manifest.build_requires()),
                }
            })?;
    }
    Ok((on_platform(toolbox, python, cell, manifest)?, torch_site))
}

fn on_platform(
    toolbox: &Toolbox,
    python: Arc<Python>,
    cell: &Cell,
    manifest: Option<&Manifest>,
) -> Result<Arc<Python>> {
    let platform = toolbox.platform();
    if python.platform == platform {
        return Ok(python);
    }
    // conda-forge has Pythons for glibc and none for musl, and macOS has its own ways.
    let is_fetchable = platform.libc == Some(Libc::Glibc) && platform.arch != python.platform.arch;
    if cell.choices.arch.is_none() || !is_fetchable {
        return Ok(Arc::new(python.standing_in_for(platform)));
    }
    let requires = manifest.map_or(&[][..], Manifest::build_requires);
    let uses = manifest.map(|it| uses_of(it, cell)).unwrap_or_default();
    Ok(Arc::new(toolbox.foreign_python(&python, requires, &uses)?))
}

fn minimum_os(toolbox: &Toolbox, python: &Python, env: &Env) -> Result<Option<MinimumOs>> {
    let platform = toolbox.platform();
    if platform.os == Os::Linux {
        return Ok(toolbox.manylinux().map(MinimumOs::Manylinux));
    }
    /// The first macOS for Arm, and the default for a Python that names none.
    const BIG_SUR: (u32, u32) = (11, 0);
    let wanted = match env.get("MACOSX_DEPLOYMENT_TARGET") {
        Some(text) => parse_pair(text, '.').ok_or_else(|| {
            usage(
                format!("MACOSX_DEPLOYMENT_TARGET is `{text}`"),
                "give a version such as 11.0",
            )
        })?,
        None => python
            .platform_tag
            .strip_prefix("macosx_")
            .and_then(|rest| parse_pair(rest, '_'))
            .unwrap_or(BIG_SUR),
    };
    let (major, minor) = if platform.arch == Arch::Aarch64 {
        wanted.max(BIG_SUR)
    } else {
        wanted
    };
    Ok(Some(MinimumOs::Macos(major, minor)))
}

/// The major and minor number of a version. The minor one may be left out.
fn parse_pair(text: &str, separator: char) -> Option<(u32, u32)> {
    let mut numbers = text.split(separator).map(str::parse::<u32>);
    Some((numbers.next()?.ok()?, numbers.next().unwrap_or(Ok(0)).ok()?))
}

/// The names that the project builds against. `--torch` says so of an own backend.
fn uses_of(manifest: &Manifest, cell: &Cell) -> Vec<String> {
    let torch = cell.choices.torch.as_ref().map(|_| "torch".to_owned());
    unique(manifest.outside_uses().into_iter().chain(torch))
}

/// The installed frameworks that the manifest's `uses` names, under any condition.
fn frameworks(manifest: &Manifest, cell: &Cell, python: &Python) -> Vec<Framework> {
    let framework = |package: &String| {
        Some(Framework {
            name: FrameworkKind::named(package)?,
            version: python
                .site_dirs
                .distribution_of_package(package)?
                .version
                .to_string(),
            stable_abi: None,
            is_chosen: package == "torch" && cell.choices.torch.is_some(),
        })
    };
    uses_of(manifest, cell)
        .iter()
        .filter_map(framework)
        .collect()
}
