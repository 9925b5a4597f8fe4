//! Linking and archiving, and the run-time search path.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::compile::COMPILER_VARIABLES;
use super::target::{Scope, module_name};
use super::usage::Used;
use super::words::Words;
use super::{Cost, Discovery, Kind, Planner, Role, Step, platform, unique};
use crate::detect::{Compiler, CompilerKind, system_library_dirs};
use crate::manifest::{self, BuildTarget, BuildTargetKind, Linkage, Source, SourceKind};
use crate::sys::error::failure;
use crate::sys::paths::{from_origin, member_path};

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
        scope: &Scope,
        sources: &[Source],
        objects: Vec<PathBuf>,
    ) -> Result<()> {
        let target = scope.target;
        let is_cxx = |source: &Source| matches!(source.kind, SourceKind::Cxx | SourceKind::Cuda);
        let holds_cxx = |used: &Used| match used {
            Used::Library(library) => {
                library.language == manifest::WrapperLanguage::Cxx
                    || library.sources.iter().any(is_cxx)
            }
            // Whether CMake's static libraries need the C++ runtime is not known until they are built.
            Used::Proto(_) | Used::Cmake(_) => true,
            Used::Outside(_) => false,
        };
        let needs_cxx = sources.iter().any(is_cxx) || scope.usage.all.iter().any(holds_cxx);
        let compiler = self.inputs.toolchain.compiler(if needs_cxx {
            CompilerKind::Cxx
        } else {
            CompilerKind::C
        });
        let compiler = compiler.map_err(|error| target.place.needed(error))?;
        let (output, file_name) = (self.binary_path(target), self.file_name(target));
        let is_archive = target.kind == BuildTargetKind::Library(Linkage::Static);
        let step = if is_archive {
            self.archive(target, &compiler, &objects)?
        } else {
            self.link_step(scope, &compiler, objects)?
        };
        let label = member_path(target.dest_dir(), &file_name);
        let (owner, outputs) = (target.name.to_string(), vec![output.clone()]);
        self.add(Step {
            kind: Kind::Link,
            label: label.clone(),
            owner,
            outputs,
            cost: Cost::guess(0.2, 400),
            ..step
        });
        if target.dest.is_some() {
            let role = if is_archive {
                Role::File
            } else {
                Role::Linked {
                    gpu_code: self.gpu_code(target)?,
                }
            };
            self.ship(&output, label.clone(), role, &target.place);
        }
        if target.kind == (BuildTargetKind::Executable { script: true }) {
            self.script_for(target, &label);
        }
        Ok(())
    }

    fn file_name(&self, target: &BuildTarget) -> String {
        let inputs = &self.inputs;
        match target.kind {
            BuildTargetKind::Extension => {
                module_name(target)
                    + &platform::extension_suffix(inputs.python, inputs.settings.abi3.is_some())
            }
            BuildTargetKind::Library(Linkage::Static) => format!("lib{}.a", target.name),
            BuildTargetKind::Library(_) => {
                format!(
                    "lib{}{}",
                    target.name,
                    platform::shared_library_suffix(inputs.target.platform.os)
                )
            }
            BuildTargetKind::Executable { .. } => target.name.to_string(),
        }
    }

    /// Binaries are laid out as in the wheel, so that they find each other in the build directory too.
    pub(super) fn binary_path(&self, target: &BuildTarget) -> PathBuf {
        self.roots
            .build
            .join("linked")
            .join(member_path(target.dest_dir(), &self.file_name(target)))
    }

    fn archive(
        &self,
        target: &BuildTarget,
        compiler: &Compiler,
        objects: &[PathBuf],
    ) -> Result<Step> {
        let missing = || {
            target.place.needed(failure(
                "a static library needs `ar`, and there is none",
                "install binutils",
            ))
        };
        let mut words = self.words(compiler.ar.as_ref().ok_or_else(missing)?);
        let (mode, env) = platform::archiver_mode(self.inputs.target.platform.os);
        words
            .arg(mode)
            .path("", &self.binary_path(target))
            .step
            .env
            .extend(env);
        words.inputs(objects);
        Ok(words.step)
    }

    fn link_step(
        &mut self,
        scope: &Scope,
        compiler: &Compiler,
        mut objects: Vec<PathBuf>,
    ) -> Result<Step> {
        let (target, inputs) = (scope.target, self.inputs);
        let device_code = self.device_link(scope)?;
        objects.extend(device_code.clone());
        let owners = || [target].into_iter().chain(scope.usage.static_libraries());
        let library_dirs = unique(owners().flat_map(|owner| owner.library_dirs.clone()).chain(
            scope.usage.all.iter().flat_map(|used| {
                match used {
                    Used::Cmake(project) => self
                        .cmake_library_dirs(project)
                        .into_iter()
                        .map(|(on_disk, _)| on_disk)
                        .collect(),
                    Used::Outside(found) => found.library_dirs.clone(),
                    _ => Vec::new(),
                }
            }),
        ));
        let at_run_time = scope
            .usage
            .outside()
            .flat_map(|found| &found.runtime_dirs)
            .map(|dir| dir.path.clone());
        let known = std::mem::take(&mut self.plan.library_dirs)
            .into_iter()
            .chain(at_run_time)
            .chain(library_dirs.clone());
        self.plan.library_dirs = unique(known.filter(|dir| !dir.ends_with("stubs")));

        let mut words = self.words(&compiler.tool);
        words
            .args(platform::kind_flags(
                inputs.target.platform.os,
                target.kind,
                &self.file_name(target),
            ))
            .arg("-pthread");
        words
            .args(platform::target_flags(compiler, inputs.target))
            .flags(&compiler.link_flags);
        words.args(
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
        words.args(unique(shown.filter(|flag| {
            NEEDED_AT_LINK.iter().any(|start| flag.starts_with(start))
        })));
        words.inputs(&objects);
        for dir in &library_dirs {
            words.search("-L", dir);
        }
        self.libraries(&mut words, scope, device_code.is_some());
        for entry in self.runtime_path(scope) {
            match entry.contains(',') {
                true => words.args(["-Xlinker", "-rpath", "-Xlinker", &entry]),
                false => words.arg(format!("-Wl,-rpath,{entry}")),
            };
        }
        words
            .flags(&target.ldflags)
            .flags(&inputs.env.words("LDFLAGS")?)
            .arg("-lm");
        words.arg("-o").path("", &self.binary_path(target));
        let linker = words
            .step
            .command
            .iter()
            .rev()
            .find_map(|word| word.strip_prefix("-fuse-ld="));
        words
            .step
            .tools
            .extend(linker.and_then(|name| inputs.toolchain.which(&format!("ld.{name}"))));
        words
            .step
            .search
            .extend(compiler.library_dirs.iter().cloned());
        if platform::traces_links(compiler) {
            words.unkeyed("-Wl,-t").step.discovery = Discovery::LinkerTrace;
        } else {
            words.step.tools.extend(self.libraries_named(&words.step));
        }
        words.step.env.extend(
            self.variables(&COMPILER_VARIABLES)
                .into_iter()
                .chain(self.variables(&["LIBRARY_PATH", "LD_RUN_PATH"])),
        );
        Ok(Step {
            after: scope.after.clone(),
            ..words.step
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
    fn libraries(&self, words: &mut Words, scope: &Scope, has_device_link: bool) {
        let named = |owner: &BuildTarget| -> Vec<String> {
            owner
                .libraries
                .iter()
                .map(|name| format!("-l{name}"))
                .collect()
        };
        for library in scope.usage.libraries() {
            words.input(&self.binary_path(library));
        }
        words.args(named(scope.target));
        for library in scope.usage.static_libraries() {
            words.args(named(library)).flags(&library.ldflags);
        }
        let device_runtime = self
            .inputs
            .toolchain
            .toolkit()
            .and_then(|toolkit| toolkit.device_runtime.as_ref());
        if let Some(archive) = device_runtime.filter(|_| has_device_link) {
            words.input(archive);
        }
        let has_full_api =
            scope.target.kind == BuildTargetKind::Extension && self.inputs.settings.abi3.is_none();
        for found in scope.usage.outside() {
            words
                .flags(if has_full_api {
                    &found.full_api_link_args
                } else {
                    &[]
                })
                .flags(&found.link_args);
        }
    }

    /// The wheel's own libraries and other distributions' by a relative way, and the rest by their absolute path.
    fn runtime_path(&self, scope: &Scope) -> Vec<String> {
        let here = Path::new(scope.target.dest_dir());
        let relative =
            |dir: &Path| from_origin(platform::origin(self.inputs.target.platform.os), here, dir);
        let outside = |dir: &Path, in_site_packages: Option<PathBuf>| match in_site_packages {
            Some(below) => Some(relative(&below)),
            None if dir.starts_with(&self.roots.source) || dir.starts_with(&self.roots.build) => {
                None
            }
            None => Some(dir.display().to_string()),
        };
        let used = scope.usage.all.iter().flat_map(|used| match used {
            Used::Library(library) if library.kind == BuildTargetKind::Library(Linkage::Shared) => {
                library
                    .dest
                    .iter()
                    .map(|dest| relative(Path::new(dest.as_str())))
                    .collect()
            }
            Used::Cmake(project) => self
                .cmake_library_dirs(project)
                .iter()
                .map(|(_, in_wheel)| relative(in_wheel.as_ref()))
                .collect(),
            Used::Outside(found) => found
                .runtime_dirs
                .iter()
                .filter_map(|dir| outside(&dir.path, dir.in_site_packages.clone()))
                .collect(),
            _ => Vec::new(),
        });
        let written = [scope.target]
            .into_iter()
            .chain(scope.usage.static_libraries())
            .flat_map(|owner| &owner.library_dirs);
        let written = written.filter(|dir| {
            !system_library_dirs(self.inputs.target.platform).contains(dir)
                && !dir.ends_with("stubs")
        });
        unique(used.chain(
            written.filter_map(|dir| outside(dir, self.inputs.python.site_dirs.relative(dir))),
        ))
    }
}
