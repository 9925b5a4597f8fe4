//! The command that links an extension, a shared library or an executable.

use std::path::PathBuf;

use anyhow::Result;

use super::positional::Enclosure;
use super::runtime_flags::runtime_flags;
use super::stack;
use super::whole_archive::WholeArchives;
use crate::detect::Compiler;
use crate::manifest::BuildTargetKind;
use crate::plan::build_target::BuildTargetContext;
use crate::plan::command_builder::CommandBuilder;
use crate::plan::compile::COMPILER_VARIABLES;
use crate::plan::languages::LinkInputs;
use crate::plan::usage::Used;
use crate::plan::{Discovery, Planner, Step, platform, unique};
use crate::target::Os;

/// Variables that change what a linker makes of the same command.
const LINKER_VARIABLES: [&str; 4] = ["LIBRARY_PATH", "LD_RUN_PATH", "LDEMULATION", "GNUTARGET"];

/// The link of one build target.
pub struct Link<'l> {
    pub planner: &'l Planner<'l>,
    pub context: &'l BuildTargetContext<'l>,
    /// The compiler that drives the linker.
    pub compiler: &'l Compiler,
    /// What the toolchain itself needs in the link.
    pub toolchain_flags: &'l [String],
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
        let enclosure = self.enclosure()?;
        builder.args(&enclosure.before);
        self.add_libraries(&mut builder, &inputs.archives, &enclosure)?;
        builder.args(&enclosure.after);
        self.add_run_path(&mut builder);
        for flags in [
            &build_target.ldflags,
            &self.planner.inputs.env.words("LDFLAGS")?,
        ] {
            builder.flags(flags);
            builder.args(Enclosure::closing(flags));
        }
        builder.arg("-lm");
        builder.path_option("-o", &self.planner.binary_path(build_target));

        self.track_dependencies(&mut builder);
        Ok(Step {
            after: self.context.after.clone(),
            adjust_command: Some(stack::allow_if_asked),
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
        builder.flags(self.toolchain_flags);
        if os == Os::Linux {
            builder.arg(stack::NO_EXECUTABLE_STACK);
        }
        builder.args(self.planner.debug_info_link_flags());
        if self.planner.strips() {
            builder.args(platform::strip_link_flags(os).iter().copied());
        }
        builder.args(runtime_flags(self.planner, self.context)?);
        Ok(())
    }

    /// The user's positional options. The manifest's come last and so win: it knows which libraries
    /// the code needs, while `LDFLAGS` is set for many projects at once.
    fn enclosure(&self) -> Result<Enclosure> {
        let of_environment = self.planner.inputs.env.words("LDFLAGS")?;
        let mut enclosure = Enclosure::default();
        enclosure.add(&of_environment);
        for library in self.context.usage.static_libraries() {
            enclosure.add_modes(&library.ldflags);
        }
        enclosure.add(&self.context.build_target.ldflags);
        Ok(enclosure)
    }

    /// Adds each library before those that it needs. `archives` are what languages add.
    fn add_libraries(
        &self,
        builder: &mut CommandBuilder,
        archives: &[PathBuf],
        enclosure: &Enclosure,
    ) -> Result<()> {
        let build_target = self.context.build_target;
        let usage = &self.context.usage;
        let mut whole = WholeArchives::of(self, enclosure)?;
        for library in usage.libraries() {
            whole.add_own(builder, library);
        }
        whole.add_named(builder, &build_target.libraries)?;
        // An archive cannot record what it needs, so that is passed on to this link.
        for library in usage.static_libraries() {
            whole.add_named(builder, &library.libraries)?;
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
        Ok(())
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
        builder.discovery(Discovery::Observed);
        builder.inherited_env(&COMPILER_VARIABLES);
        builder.inherited_env(&LINKER_VARIABLES);
    }

    /// The linker that the last `--ld-path=`, or else the last `-fuse-ld=`, in `command` chooses.
    fn chosen_linker(&self, command: &[String]) -> Option<PathBuf> {
        let last = |option| command.iter().rev().find_map(|it| it.strip_prefix(option));
        let program = match (last("--ld-path="), last("-fuse-ld=")) {
            (Some(path), _) => path.to_owned(),
            (None, Some(path)) if path.contains('/') => path.to_owned(),
            (None, name) => format!("ld.{}", name?),
        };
        self.planner.inputs.toolchain.which(&program)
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
