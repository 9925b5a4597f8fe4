//! Linking and archiving.

use std::path::PathBuf;

use anyhow::Result;

use super::build_target::{BuildTargetContext, module_name};
use super::command_builder::CommandBuilder;
use super::compile::COMPILER_VARIABLES;
use super::languages::{self, LinkInputs};
use super::link_trace::{library_spellings, traced_paths};
use super::usage::Used;
use super::{Cost, Discovery, Kind, Lookup, Planner, Role, Step, platform, unique};
use crate::detect::{Compiler, CompilerKind};
use crate::manifest::{self, BuildTarget, BuildTargetKind, Linkage, Source};
use crate::sys::error::failure;
use crate::sys::paths::member_path;

/// Compiler flags whose code needs a run-time library or a linker pass that the same flag brings in.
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

impl Planner<'_> {
    pub(super) fn link(
        &mut self,
        context: &BuildTargetContext,
        sources: &[Source],
        objects: Vec<PathBuf>,
    ) -> Result<()> {
        let build_target = context.build_target;
        let compiler = self
            .inputs
            .toolchain
            .compiler(linker_driver(context, sources));
        let compiler = compiler.map_err(|error| build_target.place.needed(error))?;
        let (output, file_name) = (self.binary_path(build_target), self.file_name(build_target));
        let is_archive = build_target.kind == BuildTargetKind::Library(Linkage::Static);
        let step = if is_archive {
            self.archive(build_target, &compiler, &objects)?
        } else {
            self.link_step(context, &compiler, objects)?
        };
        let member = member_path(build_target.dest_dir(), &file_name);
        let (owner, outputs) = (build_target.name.to_string(), vec![output.clone()]);
        self.add(Step {
            kind: Kind::Link,
            lookup: Lookup::Names(library_spellings),
            description: member.clone(),
            owner,
            outputs,
            cost: Cost::guess(0.2, 400),
            ..step
        });
        if build_target.dest.is_some() {
            let role = if is_archive {
                Role::File
            } else {
                Role::Linked {
                    gpu_code: self.gpu_code(build_target)?,
                }
            };
            self.ship(&output, member.clone(), role, &build_target.place);
        }
        if build_target.kind == (BuildTargetKind::Executable { script: true }) {
            self.script_for(build_target, &member);
        }
        Ok(())
    }

    /// The GPU machine code that the build target's own sources are compiled to.
    fn gpu_code(&self, build_target: &BuildTarget) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for language in languages::among(&build_target.sources) {
            names.extend(language.gpu_code(self, build_target)?);
        }
        Ok(names)
    }

    /// What the languages of the build target and of its static libraries add to the link.
    fn extra_link_inputs(&mut self, context: &BuildTargetContext) -> Result<LinkInputs> {
        let owners = [context.build_target]
            .into_iter()
            .chain(context.usage.static_libraries());
        let mut all = LinkInputs::default();
        for language in languages::among(owners.flat_map(|owner| &owner.sources)) {
            let added = language.link_inputs(self, context)?;
            all.objects.extend(added.objects);
            all.archives.extend(added.archives);
        }
        Ok(all)
    }

    fn file_name(&self, build_target: &BuildTarget) -> String {
        let inputs = &self.inputs;
        match build_target.kind {
            BuildTargetKind::Extension => {
                module_name(build_target)
                    + &platform::extension_suffix(inputs.python, inputs.settings.abi3.is_some())
            }
            BuildTargetKind::Library(Linkage::Static) => format!("lib{}.a", build_target.name),
            BuildTargetKind::Library(_) => {
                format!(
                    "lib{}{}",
                    build_target.name,
                    platform::shared_library_suffix(inputs.target.platform.os)
                )
            }
            BuildTargetKind::Executable { .. } => build_target.name.to_string(),
        }
    }

    /// Binaries are laid out as in the wheel, so that they find each other in the build directory too.
    pub(super) fn binary_path(&self, build_target: &BuildTarget) -> PathBuf {
        self.roots.build.join("linked").join(member_path(
            build_target.dest_dir(),
            &self.file_name(build_target),
        ))
    }

    fn archive(
        &self,
        build_target: &BuildTarget,
        compiler: &Compiler,
        objects: &[PathBuf],
    ) -> Result<Step> {
        let missing = || {
            build_target.place.needed(failure(
                "a static library needs `ar`, and there is none",
                "install binutils",
            ))
        };
        let mut builder = self.command_for(compiler.ar.as_ref().ok_or_else(missing)?);
        let (mode, env) = platform::archiver_mode(self.inputs.target.platform.os);
        builder
            .arg(mode)
            .path("", &self.binary_path(build_target))
            .step
            .env
            .extend(env);
        builder.inputs(objects);
        Ok(builder.step)
    }

    fn link_step(
        &mut self,
        context: &BuildTargetContext,
        compiler: &Compiler,
        mut objects: Vec<PathBuf>,
    ) -> Result<Step> {
        let (build_target, inputs) = (context.build_target, self.inputs);
        let extra = self.extra_link_inputs(context)?;
        objects.extend(extra.objects);
        let owners = || {
            [build_target]
                .into_iter()
                .chain(context.usage.static_libraries())
        };
        let library_dirs = unique(owners().flat_map(|owner| owner.library_dirs.clone()).chain(
            context.usage.all.iter().flat_map(|used| {
                match used {
                    Used::Generated(exports) => exports
                        .library_dirs
                        .iter()
                        .map(|(on_disk, _)| on_disk.clone())
                        .collect(),
                    Used::Outside(found) => found.library_dirs.clone(),
                    _ => Vec::new(),
                }
            }),
        ));
        let at_run_time = context
            .usage
            .outside()
            .flat_map(|found| &found.runtime_dirs)
            .map(|dir| dir.path.clone());
        let known = std::mem::take(&mut self.plan.library_dirs)
            .into_iter()
            .chain(at_run_time)
            .chain(library_dirs.clone());
        self.plan.library_dirs = unique(known.filter(|dir| !dir.ends_with("stubs")));

        let mut builder = self.command_for(&compiler.tool);
        builder
            .args(platform::kind_flags(
                inputs.target.platform.os,
                build_target.kind,
                &self.file_name(build_target),
            ))
            .arg("-pthread");
        builder
            .args(platform::target_flags(compiler, inputs.target))
            .flags(&compiler.link_flags);
        builder.args(
            platform::strip_link_flags(inputs.target.platform.os)
                .iter()
                .copied()
                .filter(|_| !inputs.debug),
        );
        let in_manifest = owners().flat_map(|owner| {
            [&owner.flags]
                .into_iter()
                .chain(owner.sources.iter().map(|source| &source.flags))
        });
        let written = in_manifest
            .flat_map(|flags| flags.cflags.iter().chain(&flags.cxxflags))
            .cloned();
        let compiled_with = written
            .chain(inputs.env.words("CFLAGS")?)
            .chain(inputs.env.words("CXXFLAGS")?);
        // What follows `-Xpreprocessor` or `-Xclang` is hidden from the driver on purpose.
        let mut is_hidden = false;
        let shown =
            compiled_with.filter(|flag| !std::mem::replace(&mut is_hidden, flag.starts_with("-X")));
        builder.args(unique(shown.filter(|flag| {
            NEEDED_AT_LINK.iter().any(|start| flag.starts_with(start))
        })));
        builder.inputs(&objects);
        for dir in &library_dirs {
            builder.search("-L", dir);
        }
        self.libraries(&mut builder, context, &extra.archives);
        for entry in self.runtime_path(context) {
            match entry.contains(',') {
                true => builder.args(["-Xlinker", "-rpath", "-Xlinker", &entry]),
                false => builder.arg(format!("-Wl,-rpath,{entry}")),
            };
        }
        builder
            .flags(&build_target.ldflags)
            .flags(&inputs.env.words("LDFLAGS")?)
            .arg("-lm");
        builder.arg("-o").path("", &self.binary_path(build_target));
        let linker = builder
            .step
            .command
            .iter()
            .rev()
            .find_map(|word| word.strip_prefix("-fuse-ld="));
        builder
            .step
            .tools
            .extend(linker.and_then(|name| inputs.toolchain.which(&format!("ld.{name}"))));
        builder
            .step
            .search
            .extend(compiler.library_dirs.iter().cloned());
        if platform::traces_links(compiler) {
            builder.unkeyed("-Wl,-t").step.discovery = Discovery::Stdout(traced_paths);
        } else {
            builder
                .step
                .tools
                .extend(self.libraries_named(&builder.step));
        }
        builder.step.env.extend(
            self.variables(&COMPILER_VARIABLES)
                .into_iter()
                .chain(self.variables(&["LIBRARY_PATH", "LD_RUN_PATH"])),
        );
        Ok(Step {
            after: context.after.clone(),
            ..builder.step
        })
    }

    /// Every file that the words of a link could stand for.
    fn libraries_named(&self, step: &Step) -> Vec<PathBuf> {
        let candidates = |word: &String| -> Vec<PathBuf> {
            let names = match word.strip_prefix("-l") {
                Some(exact) if exact.starts_with(':') => vec![exact[1..].to_owned()],
                Some(name) => ["a", "so", "dylib"]
                    .map(|suffix| format!("lib{name}.{suffix}"))
                    .to_vec(),
                None => return vec![self.roots.source.join(word)],
            };
            step.search
                .iter()
                .flat_map(|dir| names.iter().map(|name| dir.join(name)))
                .collect()
        };
        let outside_the_build = step
            .command
            .iter()
            .flat_map(candidates)
            .filter(|path| !path.starts_with(&self.roots.build));
        outside_the_build
            .filter(|path| self.inputs.files.kind(path) == Some(manifest::FileKind::File))
            .collect()
    }

    /// Each library before those that it needs.
    fn libraries(
        &self,
        builder: &mut CommandBuilder,
        context: &BuildTargetContext,
        extra_archives: &[PathBuf],
    ) {
        let named = |owner: &BuildTarget| -> Vec<String> {
            owner
                .libraries
                .iter()
                .map(|name| format!("-l{name}"))
                .collect()
        };
        for library in context.usage.libraries() {
            builder.input(&self.binary_path(library));
        }
        builder.args(named(context.build_target));
        for library in context.usage.static_libraries() {
            builder.args(named(library)).flags(&library.ldflags);
        }
        builder.inputs(extra_archives);
        let has_full_api = context.build_target.kind == BuildTargetKind::Extension
            && self.inputs.settings.abi3.is_none();
        for found in context.usage.outside() {
            builder
                .flags(if has_full_api {
                    &found.full_api_link_args
                } else {
                    &[]
                })
                .flags(&found.link_args);
        }
    }
}

/// The compiler that links: C's, unless some code in the binary needs another's run-time library.
fn linker_driver(context: &BuildTargetContext, sources: &[Source]) -> CompilerKind {
    let of_source = |source: &Source| languages::of(source.kind).linker_driver();
    let mut needed: Vec<_> = sources.iter().map(of_source).collect();
    for used in &context.usage.all {
        match used {
            Used::Library(library) => {
                needed.extend(library.sources.iter().map(of_source));
                if library.language == manifest::WrapperLanguage::Cxx {
                    needed.push(CompilerKind::Cxx);
                }
            }
            Used::Generated(exports) => needed.push(exports.linker_driver),
            Used::Outside(_) => {}
        }
    }
    needed
        .into_iter()
        .find(|driver| *driver != CompilerKind::C)
        .unwrap_or(CompilerKind::C)
}
