//! A C or C++ compiler with all its flags, before it is told what to read and write.

use std::sync::Arc;

use anyhow::Result;

use super::PreprocessorScanner;
use crate::detect::{Compiler, CompilerKind, Standard};
use crate::manifest::{SourceFile, SourceKind};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::env_flags::EnvFlags;
use crate::plan::{Cost, Planner, Step, platform, unknown_flags};

/// The start of a command, which compiling a source and precompiling its headers share.
pub struct Invocation {
    pub compiler: Arc<Compiler>,
    pub step: Step,
    pub warnings: Vec<String>,
}

impl Invocation {
    pub fn of(
        planner: &Planner,
        context: &BuildTargetContext,
        source: &SourceFile,
    ) -> Result<Self> {
        let options = LanguageOptions::of(context, source);
        let compiler = planner.compiler(options.compiler, &context.build_target.place)?;

        let mut builder = planner.command_for(&compiler.tool);
        builder.flags(&compiler.compile_flags);
        builder.args(planner.profile_flags());
        builder.args(["-fPIC", "-pthread"]);
        builder.args(platform::target_flags(&compiler, planner.inputs.target));
        if let Some(standard) = &options.standard {
            builder.arg(format!("-std={standard}"));
        }
        for dir in planner.compiler_include_dirs(context, source, &compiler) {
            builder.include_dir(&dir);
        }

        // The last flag wins, so the manifest overrides dependencies, and the environment both.
        builder.flags(&planner.dependency_flags(context, source));
        builder.args(planner.define_flags(context, source));
        builder.flags(&options.manifest_flags);
        let mut env = EnvFlags::new(planner, context, options.oldest, &options.manifest_flags);
        builder.flags(&env.read("CPPFLAGS")?);
        builder.flags(&env.read(options.flags_variable)?);

        let flags = &builder.step().command[1..];
        let step = Step {
            is_also_observed: unknown_flags::first_for_gcc(flags).is_some(),
            scanner: Some(&PreprocessorScanner),
            color_flag: Some("-fdiagnostics-color=always"),
            cost: guess_cost(planner, context, source),
            ..builder.finish()
        };
        Ok(Self {
            compiler,
            step,
            warnings: env.warnings,
        })
    }
}

/// The parts of a command that differ between C, C++ and assembly.
struct LanguageOptions {
    compiler: CompilerKind,
    /// The value for `-std=`, or `None` for the compiler's default.
    standard: Option<String>,
    /// The oldest standard that the source compiles with, if the manifest says.
    oldest: Option<Standard>,
    /// The build target's flags, and then the source's own.
    manifest_flags: Vec<String>,
    /// The variable in which the environment gives flags.
    flags_variable: &'static str,
}

impl LanguageOptions {
    fn of(context: &BuildTargetContext, source: &SourceFile) -> Self {
        let build_target = context.build_target;
        if source.kind == SourceKind::Cxx {
            return Self {
                compiler: CompilerKind::Cxx,
                standard: context.cxx_standard(),
                oldest: context.oldest_cxx_standard(),
                manifest_flags: [&build_target.flags.cxxflags[..], &source.flags.cxxflags].concat(),
                flags_variable: "CXXFLAGS",
            };
        }
        let standard = match &build_target.c_std {
            Some(standard) if source.kind == SourceKind::C => Some(standard.to_string()),
            _ => None,
        };
        Self {
            compiler: CompilerKind::C,
            oldest: standard.as_deref().and_then(Standard::parse),
            standard,
            manifest_flags: [&build_target.flags.cflags[..], &source.flags.cflags].concat(),
            flags_variable: "CFLAGS",
        }
    }
}

fn guess_cost(planner: &Planner, context: &BuildTargetContext, source: &SourceFile) -> Cost {
    let mut cost = match source.kind {
        SourceKind::Cxx if context.usage.has_framework() => Cost::guess(8.0, 2400),
        SourceKind::Cxx => Cost::guess(2.0, 600),
        _ => Cost::guess(0.3, 200),
    };
    // A generated source tends to be long, and cannot be measured before it exists.
    if planner.is_in_build_dir(&source.path) {
        cost.seconds *= 4.0;
    }
    cost
}
