//! C, C++ and assembly.

mod duplicates;
mod precompile;
mod scanner;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

pub use precompile::{PRECOMPILED_DIR, PrecompiledHeaders};
pub use scanner::PreprocessorScanner;

use super::{Language, Produces};
use crate::detect::{Compiler, CompilerKind};
use crate::manifest::{Source, SourceKind};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::compile::MapsFor;
use crate::plan::{Cost, Discovery, Planner, Step, platform, with_suffix};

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
        source: &Source,
    ) -> Result<PathBuf> {
        planner.compile(context, source)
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
        sources: &[Source],
    ) -> Result<()> {
        context.precompiled_headers = planner.precompile(context, sources)?;
        Ok(())
    }

    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &Source,
    ) -> Result<PathBuf> {
        planner.compile(context, source)
    }

    fn linker_driver(&self) -> CompilerKind {
        CompilerKind::Cxx
    }
}

/// A compiler with all its flags, before it is told what to read and write.
struct Invocation {
    compiler: Arc<Compiler>,
    step: Step,
}

impl Planner<'_> {
    fn compile(&mut self, context: &BuildTargetContext, source: &Source) -> Result<PathBuf> {
        let Invocation { compiler, step } = self.invocation(context, source)?;
        let object = self.object_path(context, source);
        let mut builder = self.extend_command(step);
        builder
            .arg("-c")
            .input(&source.path)
            .unkeyed_path("-o", &object);
        let arguments = builder.step.command.clone();
        let precompiled = context.precompiled_headers.get(&source.path);
        let has_full_paths = precompiled.is_some_and(|headers| headers.has_full_paths);
        for map in self.prefix_maps(
            &builder.step,
            &source.path,
            MapsFor::Compiler { has_full_paths },
        ) {
            builder.unkeyed(map);
        }
        // Plain assembly is not preprocessed, so there is no list of headers.
        if source.path.extension().is_none_or(|suffix| suffix != "s") {
            let depfile = with_suffix(&object, ".d");
            builder.unkeyed("-MD").unkeyed_path("-MF", &depfile);
            builder.step.discovery = Discovery::Depfile(depfile);
        }
        let launcher = self.launcher(&compiler);
        builder.step.env.extend(launcher.env);
        let step = Step {
            launcher: launcher.words,
            optional_input: precompiled.map(|headers| headers.input_for(&source.path)),
            ..builder.step
        };
        self.add_compile_step(context, source, &compiler, step, arguments)
    }

    fn invocation(&self, context: &BuildTargetContext, source: &Source) -> Result<Invocation> {
        let (build_target, env) = (context.build_target, self.inputs.env);
        let is_cxx = source.kind == SourceKind::Cxx;
        let compiler = self.inputs.toolchain.compiler(if is_cxx {
            CompilerKind::Cxx
        } else {
            CompilerKind::C
        });
        let compiler = compiler.map_err(|error| build_target.place.needed(error))?;
        let (standard, own, variable) = match source.kind {
            SourceKind::Cxx => (
                context.cxx_standard(),
                [&build_target.flags.cxxflags[..], &source.flags.cxxflags],
                "CXXFLAGS",
            ),
            kind => {
                let standard = build_target
                    .c_std
                    .as_ref()
                    .filter(|_| kind == SourceKind::C)
                    .map(ToString::to_string);
                (
                    standard,
                    [&build_target.flags.cflags[..], &source.flags.cflags],
                    "CFLAGS",
                )
            }
        };
        let mut builder = self.command_for(&compiler.tool);
        builder
            .flags(&compiler.compile_flags)
            .args(self.profile_flags())
            .args(["-fPIC", "-pthread"]);
        builder.args(platform::target_flags(&compiler, self.inputs.target));
        builder.args(standard.map(|standard| format!("-std={standard}")));
        for dir in self.searched_dirs(context, &compiler) {
            builder
                .unkeyed(format!("-I{}", self.roots.spell(&dir)))
                .step
                .search
                .push(dir);
        }
        for found in context.usage.outside() {
            builder.flags(&found.compile_flags);
        }
        builder.args(
            self.defines(context, source)
                .iter()
                .map(|define| format!("-D{define}")),
        );
        builder
            .flags(&own.concat())
            .flags(&env.words("CPPFLAGS")?)
            .flags(&env.words(variable)?);
        let is_generated = source.path.starts_with(&self.roots.build);
        let seconds = if is_generated { 4.0 } else { 1.0 } * if is_cxx { 2.0 } else { 0.3 };
        // A framework's headers dwarf any source.
        let weight = if context.usage.outside().any(|found| found.is_framework()) && is_cxx {
            4
        } else {
            1
        };
        let cost = Cost::guess(
            seconds * weight as f64,
            weight * if is_cxx { 600 } else { 200 },
        );
        let step = Step {
            scanner: Some(&PreprocessorScanner),
            color_flag: Some("-fdiagnostics-color=always"),
            cost,
            ..builder.step
        };
        Ok(Invocation { compiler, step })
    }
}
