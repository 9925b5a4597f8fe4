//! CUDA sources.
//!
//! `compile` plans nvcc's run on one source, and `editor` the command that editors are shown in its
//! place. `device_link` joins relocatable device code before the host compiler links the binary.
//! Both start their commands with `nvcc`, and read the user's flags through `flags`. `gencode` says
//! which GPU code a source gets. `quoting` gets words safely through nvcc to the host compiler, and
//! `host_flags` finds those that the user sends.

mod compile;
mod device_link;
mod editor;
mod flags;
mod gencode;
mod host_flags;
mod nvcc;
mod quoting;
mod scanner;

use std::path::PathBuf;

use anyhow::Result;

pub use self::host_flags::among as host_flags_among;
pub use self::scanner::GENERATED_CODE_HEADERS;
pub use quoting::{for_host_compiler, quote_host_flag};

use self::flags::UserFlags;
use self::gencode::Gencode;
use super::{Language, LinkInputs, Produces};
use crate::detect::CompilerKind;
use crate::manifest::{BuildTarget, SourceFile, SourceKind};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::{Planner, unique};

pub struct Cuda;

impl Language for Cuda {
    fn produces(&self) -> Produces {
        Produces::Object
    }

    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &SourceFile,
    ) -> Result<PathBuf> {
        compile::add_step(planner, context, source)
    }

    fn linker_driver(&self) -> CompilerKind {
        CompilerKind::Cxx
    }

    fn implied_uses(&self) -> &'static [&'static str] {
        &["cudart"]
    }

    fn link_inputs(
        &self,
        planner: &mut Planner,
        context: &BuildTargetContext,
    ) -> Result<LinkInputs> {
        device_link::add_step(planner, context)
    }

    fn host_compiler_flags(
        &self,
        planner: &Planner,
        build_target: &BuildTarget,
        source: &SourceFile,
    ) -> Result<Vec<String>> {
        let env = planner.inputs.env;
        let flags = flags::UserFlags::of(build_target, source, env)?;
        let prepended = env.words("NVCC_PREPEND_FLAGS")?;
        let appended = env.words("NVCC_APPEND_FLAGS")?;
        Ok(host_flags::among(
            &[&prepended, flags.all(), &appended].concat(),
        ))
    }

    fn gpu_code(&self, planner: &Planner, build_target: &BuildTarget) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for source in cuda_sources(build_target) {
            let flags = UserFlags::of(build_target, source, planner.inputs.env)?;
            for gencode in Gencode::for_source(planner, build_target, source, &flags)? {
                names.extend(gencode.machine.iter().map(|name| format!("sm_{name}")));
            }
        }
        Ok(unique(names))
    }
}

fn cuda_sources(build_target: &BuildTarget) -> impl Iterator<Item = &SourceFile> {
    let sources = build_target.sources.iter();
    sources.filter(|source| source.kind == SourceKind::Cuda)
}
