//! `xbuild release`: the grid of the manifest, and the part of it that one machine builds.
//!
//! The `release` table fills in the axes that the command line leaves open. `outline` then names each
//! variant with as little as will do, since a machine that lists the grid or builds one part of it
//! should not need the Pythons, toolkits and torches of the others.

mod outline;

use anyhow::Result;
use clap::ValueEnum;
use glob::Pattern;

pub use self::outline::Outline;
use super::configure::BUILD_DIR;
use super::project::read_manifest;
use super::project_files::DiskFiles;
use super::{Axes, Context, Request};
use crate::detect::{CudaRequest, TorchRequest};
use crate::manifest::{Located, ReleaseSettings};
use crate::sys::error::usage;
use crate::sys::lists::abbreviate;
use crate::target::{Arch, Gpu, Manylinux};

/// What `--only` calls the sdist.
const SDIST: &str = "sdist";
const MOST_LISTED: usize = 12;

/// What one command builds of a release.
pub struct Shard {
    pub variants: Vec<Outline>,
    pub has_sdist: bool,
}

/// Completes the axes of `request`, and narrows them to the variants whose names match one of `only`.
pub fn select(context: &Context, request: &mut Request, only: &[Pattern]) -> Result<Shard> {
    let manifest = read_manifest(&request.project, &request.manifest)?;
    let files = DiskFiles::new(
        manifest.root(),
        context.env,
        vec![manifest.root().join(BUILD_DIR)],
    );
    let table = manifest.release(context.env, &files)?;
    complete(&mut request.axes, &table)?;

    if !only.is_empty() && only.iter().all(|glob| glob.as_str() == SDIST) {
        request.axes.selected = Some(Vec::new());
        return Ok(Shard {
            variants: Vec::new(),
            has_sdist: true,
        });
    }
    let is_repaired =
        request.repair || request.axes.manylinux.is_some() || request.axes.has_foreign_arch();
    if manifest.has_table("prebuilt") && !is_repaired {
        context.progress.warn("`prebuilt` takes only repaired wheels: set `manylinux` in [tool.xbuild.release], or pass --repair");
    }

    let mut variants = outline::all(context, request, &manifest, &files, table.skip.as_ref())?;
    let names = Vec::from_iter(variants.iter().map(|it| it.name.as_str()));
    let matches_nothing =
        |glob: &&Pattern| !names.iter().chain([&SDIST]).any(|name| glob.matches(name));
    if let Some(glob) = only.iter().find(matches_nothing) {
        return Err(usage(
            format!("--only {glob} matches no variant"),
            format!(
                "they are {}; --list prints them",
                abbreviate(&names, MOST_LISTED, ", ")
            ),
        ));
    }

    let is_wanted = |name: &str| only.is_empty() || only.iter().any(|glob| glob.matches(name));
    variants.retain(|it| is_wanted(&it.name));
    request.axes.selected = Some(variants.iter().flat_map(|it| it.cells.clone()).collect());
    Ok(Shard {
        variants,
        has_sdist: is_wanted(SDIST),
    })
}

/// Takes from `table` each axis that the command line has no flag for.
fn complete(axes: &mut Axes, table: &ReleaseSettings) -> Result<()> {
    if axes.pythons.is_empty() {
        axes.pythons = table.python.iter().map(ToString::to_string).collect();
    }
    if axes.archs.is_empty() {
        axes.archs = table.arch.iter().map(parse_arch).collect::<Result<_>>()?;
    }
    if axes.cuda.is_empty() && !axes.cpu {
        let (cpu, cuda): (Vec<_>, _) = table.cuda.iter().partition(|it| ***it == Gpu::NONE_LABEL);
        axes.cpu = !cpu.is_empty();
        axes.cuda = cuda.into_iter().map(parse_cuda).collect::<Result<_>>()?;
    }
    if axes.torch.is_empty() {
        let parsed = table.torch.iter().map(|it| it.parse(TorchRequest::parse));
        axes.torch = parsed.collect::<Result<_>>()?;
    }
    if let Some(level) = table
        .manylinux
        .as_ref()
        .filter(|_| axes.manylinux.is_none())
    {
        let unknown = |_| {
            level.error(
                format!("there is no compiler for glibc `{level}`"),
                "write \"2_17\" or \"2_28\"",
            )
        };
        axes.manylinux = Some(Manylinux::from_str(level, false).map_err(unknown)?);
    }
    Ok(())
}

fn parse_arch(name: &Located) -> Result<Arch> {
    let arch = Arch::parse(name).filter(|it| [Arch::X86_64, Arch::Aarch64].contains(it));
    arch.ok_or_else(|| {
        name.error(
            format!("xbuild has no tools for `{name}`"),
            "write \"x86_64\" or \"aarch64\"",
        )
    })
}

fn parse_cuda(text: &Located) -> Result<CudaRequest> {
    match CudaRequest::parse(text) {
        CudaRequest::Path(_) if !text.contains('/') => Err(text.error(
            format!("`{text}` is not a version of CUDA"),
            "write it like \"12.9\", or \"cpu\"",
        )),
        request => Ok(request),
    }
}
