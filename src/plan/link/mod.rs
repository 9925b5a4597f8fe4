//! Links or archives a build target's objects, and puts the result in the wheel.
//!
//! This file chooses between the two, and names the output. `command` writes the linker's command
//! line, with the flags that `runtime_flags`, `positional`, `stack` and `cxx_runtime` decide on.
//! `whole_archive` spells each library, whole or not.
//! `library_files` says which files `-l` stands for. In a cross build, `cross` checks beforehand that each
//! library exists for the platform.

mod command;
mod cross;
mod cxx_runtime;
mod library_files;
mod positional;
mod runtime_flags;
mod stack;
mod whole_archive;

use std::path::PathBuf;

use anyhow::Result;

use self::command::Link;
pub(super) use self::positional::split_libraries;
use super::build_target::{BuildTargetContext, module_name};
use super::languages::{self, LinkInputs};
use super::usage::Used;
use super::{Cost, Kind, Planner, Role, Step, platform};
use crate::detect::{Compiler, CompilerKind};
use crate::manifest::{BuildTarget, BuildTargetKind, Linkage, SourceFile, WrapperLanguage};
use crate::sys::error::failure;
use crate::sys::paths::member_path;
use crate::sys::watched::is_script;

impl Planner<'_> {
    /// Adds the step that makes the build target's binary of `objects`, the compiled `sources`.
    pub(super) fn add_link_step(
        &mut self,
        context: &BuildTargetContext,
        sources: &[SourceFile],
        objects: Vec<PathBuf>,
    ) -> Result<()> {
        let build_target = context.build_target;
        let compiler = self.compiler(linker_driver(self, context, sources), &build_target.place)?;
        let step = if is_archive(build_target) {
            self.archive_step(build_target, &compiler, &objects)?
        } else {
            self.link_step(context, &compiler, objects)?
        };

        self.add(Step {
            kind: Kind::Link,
            description: self.binary_member(build_target),
            owner: build_target.name.to_string(),
            outputs: vec![self.binary_path(build_target)],
            cost: Cost::guess(0.2, 400),
            ..step
        });
        self.ship_binary(build_target)
    }

    /// The path of a build target's binary. Binaries are laid out as in the wheel, so that they
    /// find each other in the build directory too.
    pub(super) fn binary_path(&self, build_target: &BuildTarget) -> PathBuf {
        let linked = self.roots.build.join("linked");
        linked.join(self.binary_member(build_target))
    }

    /// The path of a build target's binary in the wheel.
    fn binary_member(&self, build_target: &BuildTarget) -> String {
        member_path(build_target.dest_dir(), &self.binary_name(build_target))
    }

    /// The file name of a build target's binary.
    fn binary_name(&self, build_target: &BuildTarget) -> String {
        let name = &build_target.name;
        match build_target.kind {
            BuildTargetKind::Extension => {
                let is_abi3 = self.inputs.settings.abi3.is_some();
                let suffix = platform::extension_suffix(self.inputs.python, is_abi3);
                format!("{}{suffix}", module_name(build_target))
            }
            BuildTargetKind::Library(Linkage::Static) => format!("lib{name}.a"),
            BuildTargetKind::Library(Linkage::Shared) => {
                let suffix = platform::shared_library_suffix(self.inputs.target.platform.os);
                format!("lib{name}{suffix}")
            }
            BuildTargetKind::Executable { .. } => name.to_string(),
        }
    }

    fn link_step(
        &mut self,
        context: &BuildTargetContext,
        compiler: &Compiler,
        objects: Vec<PathBuf>,
    ) -> Result<Step> {
        let inputs = self.link_inputs(context, objects)?;
        self.record_library_dirs(context);
        let mut link = Link {
            planner: self,
            context,
            compiler,
            toolchain_flags: &compiler.link_flags,
        };
        let mut step = link.step(&inputs)?;
        link.refuse_missing_libraries(&step)?;

        if let Some(runtime) = self.cxx_runtime_to_share(compiler, &step) {
            link.toolchain_flags = &runtime.link_flags;
            step = link.step(&inputs)?;
            self.record_cxx_runtime(runtime);
        }
        // A compiler reads known variables, and a wrapper script may read any.
        if is_script(&compiler.tool.path) {
            step.inherited_env = self.environment_digests();
        }
        Ok(step)
    }

    fn archive_step(
        &self,
        build_target: &BuildTarget,
        compiler: &Compiler,
        objects: &[PathBuf],
    ) -> Result<Step> {
        let Some(ar) = &compiler.ar else {
            return Err(build_target.place.annotate_error(failure(
                "a static library needs `ar`, and there is none",
                "install binutils",
            )));
        };
        let (mode, env) = platform::archiver_mode(self.inputs.target.platform.os);
        let mut builder = self.command_for(ar);
        builder.env(&env);
        builder.path_option(mode, &self.binary_path(build_target));
        builder.inputs(objects);
        Ok(builder.finish())
    }

    /// `objects`, with what the languages in the binary add to its link. They may add steps too.
    fn link_inputs(
        &mut self,
        context: &BuildTargetContext,
        objects: Vec<PathBuf>,
    ) -> Result<LinkInputs> {
        let mut inputs = LinkInputs {
            objects,
            archives: Vec::new(),
        };
        let sources = context.linked_in().flat_map(|owner| &owner.sources);
        for language in languages::among(sources) {
            let added = language.link_inputs(self, context)?;
            inputs.objects.extend(added.objects);
            inputs.archives.extend(added.archives);
        }
        Ok(inputs)
    }

    /// Tells repair where the libraries of this link are.
    fn record_library_dirs(&mut self, context: &BuildTargetContext) {
        let runtime_dirs = context
            .usage
            .outside()
            .flat_map(|dependency| &dependency.runtime_dirs)
            .map(|dir| dir.path.clone());
        for dir in runtime_dirs.chain(command::library_dirs(context)) {
            // CUDA's stub libraries serve only for linking.
            if !dir.ends_with("stubs") && !self.plan.library_dirs.contains(&dir) {
                self.plan.library_dirs.push(dir);
            }
        }
    }

    /// Puts the binary in the wheel if it has a `dest`, and on `PATH` if it is a script.
    fn ship_binary(&mut self, build_target: &BuildTarget) -> Result<()> {
        let member = self.binary_member(build_target);
        let is_build_tool = matches!(
            build_target.kind,
            BuildTargetKind::Executable { ships: false, .. }
        );
        if build_target.dest.is_some() && !is_build_tool {
            let role = if is_archive(build_target) {
                Role::File
            } else {
                Role::Linked {
                    gpu_code: self.gpu_code(build_target)?,
                    is_for_ctypes: build_target.is_for_ctypes,
                }
            };
            let path = self.binary_path(build_target);
            self.ship(&path, member.clone(), role, &build_target.place);
        }
        if let BuildTargetKind::Executable { script: true, .. } = build_target.kind {
            self.add_launcher_script(build_target, &member);
        }
        Ok(())
    }

    /// The GPU architectures that the build target's own sources are compiled to machine code for.
    fn gpu_code(&self, build_target: &BuildTarget) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for language in languages::among(&build_target.sources) {
            names.extend(language.gpu_code(self, build_target)?);
        }
        Ok(names)
    }
}

fn is_archive(build_target: &BuildTarget) -> bool {
    build_target.kind == BuildTargetKind::Library(Linkage::Static)
}

/// The compiler that links: C's, unless some code in the binary needs another's run-time library.
fn linker_driver(
    planner: &Planner,
    context: &BuildTargetContext,
    sources: &[SourceFile],
) -> CompilerKind {
    let of_source = |source: &SourceFile| languages::of(source.kind).linker_driver();
    let mut needed: Vec<_> = sources.iter().map(of_source).collect();
    for used in &context.usage.all {
        match used {
            Used::Library(library) => {
                needed.extend(library.sources.iter().map(of_source));
                let becomes_cxx =
                    |it: &SourceFile| languages::of(it.kind).writes_cxx(planner, library, it);
                if library.language == WrapperLanguage::Cxx
                    || library.sources.iter().any(becomes_cxx)
                {
                    needed.push(CompilerKind::Cxx);
                }
            }
            Used::Generated(exports) => needed.push(exports.linker_driver),
            Used::Outside(library) => {
                needed.extend(library.needs_cxx_runtime.then_some(CompilerKind::Cxx))
            }
        }
    }
    needed
        .into_iter()
        .find(|driver| *driver != CompilerKind::C)
        .unwrap_or(CompilerKind::C)
}
