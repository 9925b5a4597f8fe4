//! From a cell of the grid to its target: first the platform, then the Python, then the GPU.
//!
//! The GPU comes last because the manifest's features may decide it, and those can read the rest.

use std::sync::Arc;

use anyhow::Result;

use super::axes::{Cell, GpuChoice};
use super::project_files::DiskFiles;
use super::variant_tools::VariantTools;
use super::{Context, Request};
use crate::detect::{CompilerKind, CudaRequest, Python, is_foreign};
use crate::fetch::Toolbox;
use crate::manifest::{FeatureFlags, Features, Manifest};
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::target::{
    Arch, Framework, FrameworkKind, Libc, MinimumOs, Os, Platform, Target, VariantParts,
};

/// A target, with the tools that were found for it and the features that are on.
pub struct ChosenTarget<'a> {
    pub target: Target,
    /// The name of its variant, such as `cp312-cu130`.
    pub name: String,
    pub tools: VariantTools<'a>,
    pub features: Features,
}

pub fn choose_target<'a>(
    context: &Context<'a>,
    request: &'a Request,
    manifest: &Manifest,
    files: &DiskFiles,
    cell: &Cell<'a>,
) -> Result<ChosenTarget<'a>> {
    let toolbox = platform_toolbox(&context.toolbox, cell)?;
    let python = platform_python(&toolbox, cell, Some(manifest))?;
    let (cuda_flag, cuda_request) = match cell.gpu {
        GpuChoice::Unspecified => (None, Some(&CudaRequest::Any)),
        GpuChoice::Off => (Some(false), None),
        GpuChoice::Cuda(request) => (Some(true), Some(request)),
    };
    let mut tools = VariantTools::new(toolbox, python, cuda_request, request.cuda_archs.as_deref());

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

    let target = Target {
        platform: tools.toolbox.platform(),
        minimum_os: minimum_os(&tools.toolbox, &tools.python, context.env)?,
        python: tools.python.abi.clone(),
        gpu: tools.toolkit.as_ref().map(|toolkit| toolkit.gpu()),
        frameworks: frameworks(manifest, &tools.python),
    };
    let name = target.variant_name(VariantParts {
        manylinux: cell.manylinux,
        arch: cell.arch,
        debug: features.debug,
        editable: request.editable,
    });
    Ok(ChosenTarget {
        target,
        name,
        tools,
        features,
    })
}

/// The toolbox for a cell's platform, which `--arch` chooses, or else the compiler or the Python.
pub fn platform_toolbox<'a>(toolbox: &Toolbox<'a>, cell: &Cell) -> Result<Toolbox<'a>> {
    let implied = implied_platform(toolbox, cell);
    let Some(arch) = cell.arch else {
        return Ok(toolbox.for_platform(implied, cell.manylinux));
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
    Ok(toolbox.for_requested_platform(platform, cell.manylinux))
}

/// The platform without `--arch`: that of a cross compiler in `CC`, or else the Python's.
fn implied_platform(toolbox: &Toolbox, cell: &Cell) -> Platform {
    let of_python = cell.python.platform;
    if cell.manylinux.is_some() {
        return Platform::linux(of_python.arch, Libc::Glibc);
    }
    match toolbox.detector().users_compiler(CompilerKind::C) {
        Ok(compiler) if is_foreign(compiler.platform) => compiler.platform,
        // A compiler that is missing or unusable is an error only once the plan asks for it.
        _ => of_python,
    }
}

/// The Python to build against on the toolbox's platform, with the project's build requirements.
pub fn platform_python(
    toolbox: &Toolbox,
    cell: &Cell,
    manifest: Option<&Manifest>,
) -> Result<Arc<Python>> {
    let requires = manifest.map_or(&[][..], Manifest::build_requires);
    let python = if manifest.is_some_and(|it| it.own_backend().is_some()) {
        toolbox.with_all_build_requirements(&cell.python, requires)?
    } else {
        toolbox.with_build_requirements(&cell.python, requires)?
    };
    let platform = toolbox.platform();
    if python.platform == platform {
        return Ok(python);
    }
    // conda-forge has Pythons for glibc and none for musl, and macOS has its own ways.
    let is_fetchable = platform.libc == Some(Libc::Glibc) && platform.arch != python.platform.arch;
    if cell.arch.is_none() || !is_fetchable {
        return Ok(Arc::new(python.standing_in_for(platform)));
    }
    let uses = manifest.map(Manifest::outside_uses).unwrap_or_default();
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

/// The installed frameworks that the manifest's `uses` names, under any condition.
fn frameworks(manifest: &Manifest, python: &Python) -> Vec<Framework> {
    let framework = |package: &String| {
        Some(Framework {
            name: FrameworkKind::named(package)?,
            version: python
                .site_dirs
                .distribution_of_package(package)?
                .version
                .to_string(),
        })
    };
    manifest
        .outside_uses()
        .iter()
        .filter_map(framework)
        .collect()
}
