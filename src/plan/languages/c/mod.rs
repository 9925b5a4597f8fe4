//! C, C++ and assembly.
//!
//! `invocation` writes the flags, and this file completes them to the step that compiles a source.
//! `precompile` adds steps for the headers that many C++ sources start with. After a compile has
//! run, `scanner` and `duplicates` find the dependencies that its depfile leaves out.

mod comments;
mod duplicates;
mod invocation;
mod lto;
mod precompile;
mod scanner;

use std::path::PathBuf;

use anyhow::Result;

pub use comments::without_comments;
pub use precompile::{PRECOMPILED_DIR, PrecompiledHeaders};
pub use scanner::{Directives, PreprocessorScanner};

use self::invocation::Invocation;
use super::{Language, Produces};
use crate::detect::{CompilerFamily, CompilerKind};
use crate::manifest::SourceFile;
use crate::plan::build_target::BuildTargetContext;
use crate::plan::compile::KEEP_HEADER_PATHS;
use crate::plan::prefix_maps::MapsFor;
use crate::plan::{Planner, Step, with_suffix};

/// C, and assembly, which the C compiler also takes.
pub struct C;

impl Language for C {
    fn produces(&self) -> Produces {
        Produces::Object
    }

    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &SourceFile,
    ) -> Result<PathBuf> {
        add_step(planner, context, source)
    }
}

pub struct Cxx;

impl Language for Cxx {
    fn produces(&self) -> Produces {
        Produces::Object
    }

    fn prepare(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        sources: &[SourceFile],
    ) -> Result<()> {
        context.precompiled_headers = precompile::add_steps(planner, context, sources)?;
        Ok(())
    }

    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &SourceFile,
    ) -> Result<PathBuf> {
        add_step(planner, context, source)
    }

    fn linker_driver(&self) -> CompilerKind {
        CompilerKind::Cxx
    }
}

/// Adds the step that compiles `source`, and returns the object.
fn add_step(
    planner: &mut Planner,
    context: &BuildTargetContext,
    source: &SourceFile,
) -> Result<PathBuf> {
    let Invocation {
        compiler,
        step,
        warnings,
    } = Invocation::of(planner, context, source)?;
    for warning in warnings {
        planner.warn(warning);
    }
    let object = planner.object_path(context, source);
    let precompiled = context.precompiled_headers.get(&source.path);

    let mut builder = planner.extend_command(step);
    builder.arg("-c").input(&source.path);
    builder.unkeyed("-o").unkeyed_path(&object);
    let for_editors = builder.step().command.clone();

    let maps_for = precompiled.map_or(MapsFor::Compiler, |headers| headers.maps_for);
    planner.add_prefix_maps(
        &mut builder,
        &compiler,
        &source.path,
        maps_for,
        str::to_owned,
    );
    if compiler.family == CompilerFamily::Gcc {
        builder.unkeyed(KEEP_HEADER_PATHS);
    }
    lto::make_reproducible(&mut builder, planner, context, &compiler, &source.path);
    // Plain assembly is not preprocessed, so there is no list of headers.
    if source.path.extension().is_none_or(|it| it != "s") {
        builder.depfile(with_suffix(&object, ".d"));
    }
    builder.launcher(planner.launcher(&compiler));

    let step = Step {
        optional_input: precompiled.map(|headers| headers.input_for(&source.path)),
        ..builder.finish()
    };
    Ok(planner.add_compile_step(context, source, &compiler, step, for_editors))
}
