//! The command that links an extension, a shared library or an executable.

use std::iter;
use std::path::PathBuf;

use anyhow::Result;

use super::trace::{library_file_names, traced_paths};
use crate::detect::Compiler;
use crate::manifest::{BuildTarget, BuildTargetKind};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::command_builder::CommandBuilder;
use crate::plan::compile::COMPILER_VARIABLES;
use crate::plan::languages::LinkInputs;
use crate::plan::usage::Used;
use crate::plan::{Discovery, Planner, Step, platform, starts_with_any, unique};

/// The starts of compiler flags whose code needs a run-time library or a linker pass, which the
/// same flag brings in when it is given to the link.
const NEEDED_AT_LINK: [&str; 8] = [
    "-stdlib=",
    "-fopenmp",
    "-fsanitize",
    "-flto",
    "--coverage",
    "-fprofile-arcs",
    "-fprofile-generate",
    "--sysroot=",
];

/// Variables that change what a linker makes of the same command.
const LINKER_VARIABLES: [&str; 2] = ["LIBRARY_PATH", "LD_RUN_PATH"];

/// The link of one build target.
pub struct Link<'l> {
    pub planner: &'l Planner<'l>,
    pub context: &'l BuildTargetContext<'l>,
    /// The compiler that drives the linker.
    pub compiler: &'l Compiler,
}

impl Link<'_> {
    pub fn step(&self, inputs: &LinkInputs) -> Result<Step> {
        let build_target = self.context.build_target;
        let mut builder = self.planner.command_for(&self.compiler.tool);
        self.add_general_flags(&mut builder)?;
        builder.inputs(&inputs.objects);
        for dir in library_dirs(self.context) {
            builder.search_dir("-L", &dir);
        }
        self.add_libraries(&mut builder, &inputs.archives);
        self.add_run_path(&mut builder);
        builder.flags(&build_target.ldflags);
        builder.flags(&self.planner.inputs.env.words("LDFLAGS")?);
        builder.arg("-lm");
        builder.path_option("-o", &self.planner.binary_path(build_target));

        self.track_dependencies(&mut builder);
        Ok(Step {
            after: self.context.after.clone(),
            ..builder.finish()
        })
    }

    /// Adds the flags that come before the objects.
    fn add_general_flags(&self, builder: &mut CommandBuilder) -> Result<()> {
        let inputs = &self.planner.inputs;
        let build_target = self.context.build_target;
        let os = inputs.target.platform.os;
        let file_name = self.planner.binary_name(build_target);

        builder.args(platform::kind_flags(os, build_target.kind, &file_name));
        builder.arg("-pthread");
        builder.args(platform::target_flags(self.compiler, inputs.target));
        builder.flags(&self.compiler.link_flags);
        if !inputs.debug {
            builder.args(platform::strip_link_flags(os).iter().copied());
        }
        builder.args(needed_at_link(&self.compile_flags()?));
        Ok(())
    }

    /// Every C and C++ flag that the user gave for any object in the binary.
    fn compile_flags(&self) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for owner in self.context.linked_in() {
            let of_sources = owner.sources.iter().map(|source| &source.flags);
            for flags in iter::once(&owner.flags).chain(of_sources) {
                all.extend_from_slice(&flags.cflags);
                all.extend_from_slice(&flags.cxxflags);
            }
        }
        all.extend(self.planner.inputs.env.words("CFLAGS")?);
        all.extend(self.planner.inputs.env.words("CXXFLAGS")?);
        Ok(all)
    }

    /// Adds each library before those that it needs. `archives` are what languages add.
    fn add_libraries(&self, builder: &mut CommandBuilder, archives: &[PathBuf]) {
        let build_target = self.context.build_target;
        let usage = &self.context.usage;
        for library in usage.libraries() {
            builder.input(&self.planner.binary_path(library));
        }
        builder.args(library_flags(build_target));
        // An archive cannot record what it needs, so that is passed on to this link.
        for library in usage.static_libraries() {
            builder.args(library_flags(library));
            builder.flags(&library.ldflags);
        }
        builder.inputs(archives);

        let has_full_api = build_target.kind == BuildTargetKind::Extension
            && self.planner.inputs.settings.abi3.is_none();
        for dependency in usage.outside() {
            if has_full_api {
                builder.flags(&dependency.full_api_link_args);
            }
            builder.flags(&dependency.link_args);
        }
    }

    fn add_run_path(&self, builder: &mut CommandBuilder) {
        for entry in self.planner.runtime_path(self.context) {
            // `-Wl,` would split the entry at a comma.
            if entry.contains(',') {
                builder.args(["-Xlinker", "-rpath", "-Xlinker", &entry]);
            } else {
                builder.arg(format!("-Wl,-rpath,{entry}"));
            }
        }
    }

    /// Records what the finished command depends on beyond its declared inputs.
    fn track_dependencies(&self, builder: &mut CommandBuilder) {
        if let Some(linker) = self.chosen_linker(&builder.step().command) {
            builder.tool_files([linker]);
        }
        builder.implicit_search_dirs(&self.compiler.library_dirs);
        if platform::traces_links(self.compiler) {
            builder.unkeyed("-Wl,-t");
            builder.discovery(Discovery::Stdout(traced_paths));
        } else {
            let files = self.files_possibly_read(builder.step());
            builder.tool_files(files);
        }
        builder.inherited_env(&COMPILER_VARIABLES);
        builder.inherited_env(&LINKER_VARIABLES);
    }

    /// The linker that the last `-fuse-ld=` in `command` chooses.
    fn chosen_linker(&self, command: &[String]) -> Option<PathBuf> {
        let mut words = command.iter().rev();
        let name = words.find_map(|word| word.strip_prefix("-fuse-ld="))?;
        self.planner.inputs.toolchain.which(&format!("ld.{name}"))
    }

    /// Every existing file outside the build directory that a word of the link could stand for.
    fn files_possibly_read(&self, step: &Step) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for word in &step.command {
            if let Some(library) = word.strip_prefix("-l") {
                let names = library_file_names(library);
                for dir in &step.search {
                    files.extend(names.iter().map(|name| dir.join(name)));
                }
            } else {
                files.push(self.planner.roots.source.join(word));
            }
        }
        files.retain(|path| !self.planner.is_in_build_dir(path) && self.planner.is_file(path));
        files
    }
}

/// The directories that a build target's link is given with `-L`.
pub fn library_dirs(context: &BuildTargetContext) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for owner in context.linked_in() {
        dirs.extend_from_slice(&owner.library_dirs);
    }
    for used in &context.usage.all {
        match used {
            Used::Generated(exports) => {
                for (on_disk, _) in &exports.library_dirs {
                    dirs.push(on_disk.clone());
                }
            }
            Used::Outside(dependency) => dirs.extend_from_slice(&dependency.library_dirs),
            Used::Library(_) => {}
        }
    }
    unique(dirs)
}

/// `-l<name>` for each of a build target's `libraries`.
fn library_flags(build_target: &BuildTarget) -> impl Iterator<Item = String> {
    let names = build_target.libraries.iter();
    names.map(|name| format!("-l{name}"))
}

/// The flags among `compile_flags` that the link needs too, each once.
fn needed_at_link(compile_flags: &[String]) -> Vec<&String> {
    let mut needed = Vec::new();
    let mut previous = "";
    for flag in compile_flags {
        // What follows `-Xpreprocessor` or `-Xclang` is hidden from the driver on purpose.
        if !previous.starts_with("-X") && starts_with_any(flag, &NEEDED_AT_LINK) {
            needed.push(flag);
        }
        previous = flag;
    }
    unique(needed)
}
