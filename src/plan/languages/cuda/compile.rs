//! The nvcc command that compiles one source.

use std::path::PathBuf;

use anyhow::Result;

use super::editor::editor_command;
use super::flags::{FLAG_VARIABLES, UserFlags, check_compression, option_name};
use super::gencode::Gencode;
use super::nvcc::{EXTRA_FLAG_VARIABLES, Nvcc};
use super::quoting::{for_host_compiler, quote_host_flag, refuse_unquotable, survives_nvcc};
use super::scanner::NvccScanner;
use crate::detect::{Compiler, CompilerFamily, Standard};
use crate::manifest::{SourceFile, SourceKind};
use crate::phases::nvcc::{DepfileOptions, NvccCompile};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::command_builder::CommandBuilder;
use crate::plan::compile::KEEP_HEADER_PATHS;
use crate::plan::env_flags::EnvFlags;
use crate::plan::launcher::Launcher;
use crate::plan::prefix_maps::MapsFor;
use crate::plan::safe_flags::NVCC_PROFILE_VARIABLES;
use crate::plan::{Cost, Phases, Planner, Step, Threads, unique, unknown_flags, with_suffix};

// The spellings of options that change what the plan adds, if the user gives them.
const OPTIMIZE: &[&str] = &["-O", "--optimize"];
const THREADS: &[&str] = &["-t", "--threads"];
const DEVICE_DEBUG: &[&str] = &["-G", "--device-debug"];
const OPTIONS_FILE: &[&str] = &["-optf", "--options-file"];
const LINE_INFO: &[&str] = &["-lineinfo", "--generate-line-info"];

/// What every command without a launcher says of its temporary files and its depfile.
const IN_PHASES: NvccCompile = NvccCompile {
    has_temporaries_beside_object: true,
    depfile: DepfileOptions {
        target: None,
        omits_system_headers: false,
        has_phony_targets: false,
        omits_unopened_files: true,
    },
};

/// Adds the step that compiles `source`, and returns the object.
pub fn add_step(
    planner: &mut Planner,
    context: &BuildTargetContext,
    source: &SourceFile,
) -> Result<PathBuf> {
    let toolchain = planner.inputs.toolchain;
    let nvcc = Nvcc::needed_by(planner, &context.build_target.place)?;
    let (flags, cppflags) = user_flags(planner, context, source)?;
    let gencodes = Gencode::for_source(planner, context.build_target, source, &flags)?;
    warn_of_arch_flags(planner, context, source, &flags);
    check_compression(planner, nvcc.toolkit, &flags)?;
    let host = toolchain.cuda_host_compiler(flags.all())?;

    let compile = CudaCompile {
        planner,
        context,
        source,
        nvcc,
        host: &host,
        flags,
        cppflags,
        gencodes,
    };
    let step = compile.step()?;
    let for_editors = editor_command(&compile);
    Ok(planner.add_compile_step(context, source, &host, step, for_editors))
}

/// The user's flags for nvcc, and those in `CPPFLAGS`, without what would undo the source's needs.
fn user_flags(
    planner: &mut Planner,
    context: &BuildTargetContext,
    source: &SourceFile,
) -> Result<(UserFlags, Vec<String>)> {
    let in_manifest = UserFlags::with(context.build_target, source, Vec::new());
    let standard = in_manifest.standard.as_deref().and_then(Standard::parse);
    let standard = standard.or_else(|| context.oldest_cxx_standard());
    let mut env = EnvFlags::new(planner, context, standard, &[]);
    let cppflags = env.read("CPPFLAGS")?;
    let mut in_environment = Vec::new();
    for variable in FLAG_VARIABLES {
        in_environment.extend(env.read(variable)?);
    }
    for warning in env.warnings {
        planner.warn(warning);
    }
    let flags = UserFlags::with(context.build_target, source, in_environment);
    Ok((flags, cppflags))
}

/// Says what flags such as `-gencode` do to the wheel's list of architectures.
fn warn_of_arch_flags(
    planner: &mut Planner,
    context: &BuildTargetContext,
    source: &SourceFile,
    flags: &UserFlags,
) {
    if source.kept_archs.is_some() && !flags.archs_in_environment.is_empty() {
        planner.warn(
            "the -gencode or -arch in CUDAFLAGS or TORCH_NVCC_FLAGS does not reach files with \
             `only-archs`; name that architecture in --cuda-archs instead"
                .to_owned(),
        );
    }
    if !source.archs.is_empty() || source.kept_archs.is_some() {
        return;
    }
    if !flags.archs_in_manifest.is_empty() {
        planner.warn(format!(
            "the -gencode or -arch in the `nvccflags` of `{}` replaces the wheel's list of \
             architectures; name them in `archs` instead",
            context.build_target.name
        ));
    } else if !flags.archs_in_environment.is_empty() {
        planner.warn(
            "the -gencode or -arch in CUDAFLAGS or TORCH_NVCC_FLAGS adds to the wheel's list of \
             architectures; --cuda-archs or `archs` replaces the list"
                .to_owned(),
        );
    }
}

/// All that decides how one source is compiled.
pub struct CudaCompile<'c> {
    pub planner: &'c Planner<'c>,
    pub context: &'c BuildTargetContext<'c>,
    pub source: &'c SourceFile,
    pub nvcc: Nvcc<'c>,
    /// nvcc's host compiler.
    pub host: &'c Compiler,
    pub flags: UserFlags,
    /// The flags of `CPPFLAGS`.
    pub cppflags: Vec<String>,
    gencodes: Vec<Gencode>,
}

impl CudaCompile<'_> {
    fn step(&self) -> Result<Step> {
        let source = &self.source.path;
        let object = self.planner.object_path(self.context, self.source);
        refuse_unquotable(source)?;
        refuse_unquotable(&object)?;
        let launcher = self.planner.nvcc_launcher(self.host);

        let mut builder = self.nvcc.command(self.planner, self.host);
        self.add_default_flags(&mut builder);
        let is_lto = self.flags.lto || self.gencodes.iter().any(|it| it.lto);
        let spell = if is_lto {
            Gencode::lto_flag
        } else {
            Gencode::flag
        };
        builder.args(unique(self.gencodes.iter().map(spell)));
        if self.context.build_target.rdc || is_lto {
            builder.arg("-rdc=true");
        }
        self.add_include_dirs(&mut builder);
        self.add_project_flags(&mut builder);
        builder.path_option("-o", &object).arg("-c");

        // sccache hashes the source's absolute path, so no other checkout would ever hit. It does
        // not do that to an included file.
        if launcher.has("sccache") && survives_nvcc(&self.planner.roots.spell(source)) {
            builder.args(["-x", "cu", "/dev/null", "-include"]);
        } else if SourceKind::of(source) != Some(SourceKind::Cuda) {
            builder.args(["-x", "cu"]);
        }
        builder.input(source);

        self.add_reproducibility_flags(&mut builder, &launcher);
        if self.host.family == CompilerFamily::Gcc {
            builder.unkeyed(for_host_compiler(KEEP_HEADER_PATHS));
        }
        builder.depfile(with_suffix(&object, ".d"));
        builder.launcher(launcher);
        Ok(Step {
            is_also_observed: self.has_unknown_flags(),
            scanner: Some(&NvccScanner),
            hides_paths_in_outputs: self.may_have_line_tables(),
            threads: self.threads(),
            phases: Some(Phases {
                command: &IN_PHASES,
                most_at_once: self.gencodes.len() + 1,
            }),
            cost: self.cost(),
            ..builder.finish()
        })
    }

    /// Every flag that nvcc gets from the user or from a library.
    fn outside_flags(&self) -> Vec<String> {
        let env = self.planner.inputs.env;
        let mut for_nvcc = self.flags.all().to_vec();
        for dependency in self.context.usage.outside() {
            for_nvcc.extend_from_slice(&dependency.nvcc_flags);
        }
        for variable in EXTRA_FLAG_VARIABLES {
            // nvcc splits these in its own way, and reports what is wrong with them.
            let words = env.get(variable).unwrap_or_default().split_whitespace();
            for_nvcc.extend(words.map(str::to_owned));
        }
        for_nvcc
    }

    /// Whether some flag or variable may make the compile touch files that its depfile does not show.
    fn has_unknown_flags(&self) -> bool {
        let env = self.planner.inputs.env;
        let for_host = [
            &self.host.tool.args[..],
            &self.host.compile_flags,
            &self.planner.dependency_flags(self.context, self.source),
            &self.cppflags,
        ];
        unknown_flags::first_for_nvcc(&self.outside_flags()).is_some()
            || unknown_flags::first_for_gcc(&for_host.concat()).is_some()
            || NVCC_PROFILE_VARIABLES
                .iter()
                .any(|it| env.get(it).is_some())
    }

    /// The C++ standard as nvcc names it. `None` leaves it to nvcc.
    pub fn standard(&self) -> Option<String> {
        let name = self
            .flags
            .standard
            .clone()
            .or(self.context.cxx_standard())?;
        Some(Standard::parse(&name).map_or(name, |known| known.for_nvcc()))
    }

    /// Adds the C++ standard and the profile's flags, except where the user gives the same option:
    /// nvcc warns if it gets one twice.
    fn add_default_flags(&self, builder: &mut CommandBuilder) {
        let keeps_asserts = self.context.usage.outside().any(|it| it.keeps_cuda_asserts);
        for flag in self.planner.profile_flags() {
            let is_overridden = match flag {
                "-DNDEBUG" => keeps_asserts,
                _ => flag.starts_with("-O") && self.flags.has_option(OPTIMIZE),
            };
            if !is_overridden {
                builder.arg(flag);
            }
        }
        if self.planner.inputs.debug && !self.flags.has_option(DEVICE_DEBUG) {
            builder.arg("-lineinfo");
        }
        if let Some(standard) = self.standard() {
            builder.arg(format!("-std={standard}"));
        }
    }

    fn add_include_dirs(&self, builder: &mut CommandBuilder) {
        let roots = &self.planner.roots;
        let dirs = self
            .planner
            .compiler_include_dirs(self.context, self.source, self.host);
        // nvcc moves wrapped flags to the front, so wrapping only some would reorder the search.
        let all_survive = dirs.iter().all(|dir| survives_nvcc(&roots.spell(dir)));
        for dir in &dirs {
            if all_survive {
                builder.include_dir(dir);
            } else {
                builder.include_dir_quoted(dir, for_host_compiler);
            }
        }
    }

    /// Adds the flags of dependencies, of the manifest and of the environment. The last one wins.
    fn add_project_flags(&self, builder: &mut CommandBuilder) {
        let host_flags = self.planner.dependency_flags(self.context, self.source);
        builder.flags_quoted(&host_flags, quote_host_flag);
        for dependency in self.context.usage.outside() {
            builder.flags(&dependency.nvcc_flags);
        }
        let defines = self.planner.define_flags(self.context, self.source);
        builder.flags_quoted(&defines, quote_host_flag);
        builder.flags(self.flags.in_manifest());

        builder.flags_quoted(&self.cppflags, quote_host_flag);
        builder.flags(self.flags.in_environment());
    }

    /// Adds the flags that keep directories, temporary names and random numbers out of the object.
    fn add_reproducibility_flags(&self, builder: &mut CommandBuilder, launcher: &Launcher) {
        let planner = self.planner;
        let source = &self.source.path;
        planner.add_prefix_maps(builder, self.host, source, MapsFor::Nvcc, for_host_compiler);

        let portable_name = planner
            .roots
            .portable(source)
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        // Symbols in anonymous namespaces hold a hash of this name, by default the absolute path.
        if !planner.inputs.debug {
            for front_end in ["-Xcudafe", "-Xcicc"] {
                builder.arg(front_end);
                builder.arg(format!("--orig_src_path_name={portable_name}"));
            }
        }
        if !launcher.has("sccache") {
            builder.arg("--objdir-as-tempdir");
        }
        if self.nvcc.toolkit.version.pair() >= (12, 9) {
            builder.arg(format!("--frandom-seed={portable_name}"));
        }
    }

    /// Line tables name the source and its headers by their real paths, and may be compressed.
    fn may_have_line_tables(&self) -> bool {
        let options = [LINE_INFO, DEVICE_DEBUG, OPTIONS_FILE].concat();
        let flags = self.outside_flags();
        flags
            .iter()
            .any(|flag| options.contains(&option_name(flag)))
    }

    /// nvcc can use one thread for each architecture, unless the user has set the number.
    fn threads(&self) -> Threads {
        if self.flags.has_option(THREADS) {
            return Threads::One;
        }
        Threads::Flag {
            name: "--threads",
            most: self.gencodes.len(),
        }
    }

    fn cost(&self) -> Cost {
        let weight = if self.context.usage.has_framework() {
            3
        } else {
            1
        };
        let arch_count = self.gencodes.len() as u64;
        let seconds = (3 + 2 * arch_count) * weight;
        Cost::guess(seconds as f64, 1500 * weight)
    }
}
