//! C, C++ and assembly.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::target::Scope;
use super::{CompileCommand, Cost, Discovery, Kind, Planner, Shortcut, Step, unique, with_suffix};
use crate::detect::{Compiler, CompilerKind};
use crate::manifest::{Source, SourceKind};

/// Variables that change what a compiler makes of the same command.
pub const COMPILER_VARIABLES: [&str; 8] = [
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "CCC_OVERRIDE_OPTIONS",
    "SDKROOT",
    "MACOSX_DEPLOYMENT_TARGET",
];

/// A compiler with all its flags, before it is told what to read and write.
pub struct Invocation {
    pub compiler: Arc<Compiler>,
    pub step: Step,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MapsFor {
    Nvcc,
    /// `has_full_paths` as in `Shortcut`.
    Compiler {
        has_full_paths: bool,
    },
}

impl Planner<'_> {
    pub(super) fn compile(
        &mut self,
        scope: &Scope,
        source: &Source,
        shortcut: Option<Shortcut>,
    ) -> Result<PathBuf> {
        let Invocation { compiler, step } = self.invocation(scope, source)?;
        let object = self.object_path(scope, source);
        let mut words = self.more_words(step);
        words
            .arg("-c")
            .input(&source.path)
            .unkeyed_path("-o", &object);
        let arguments = words.step.command.clone();
        let has_full_paths = shortcut
            .as_ref()
            .is_some_and(|shortcut| shortcut.has_full_paths);
        for map in self.prefix_maps(
            &words.step,
            &source.path,
            MapsFor::Compiler { has_full_paths },
        ) {
            words.unkeyed(map);
        }
        // Plain assembly is not preprocessed, so there is no list of headers.
        if source.path.extension().is_none_or(|suffix| suffix != "s") {
            let depfile = with_suffix(&object, ".d");
            words.unkeyed("-MD").unkeyed_path("-MF", &depfile);
            words.step.discovery = Discovery::Depfile(depfile);
        }
        let launcher = self.launcher(&compiler);
        words.step.env.extend(launcher.env);
        let step = Step {
            launcher: launcher.words,
            shortcut,
            ..words.step
        };
        self.add_compile_step(scope, source, &compiler, step, arguments)
    }

    pub(super) fn invocation(&self, scope: &Scope, source: &Source) -> Result<Invocation> {
        let (target, env) = (scope.target, self.inputs.env);
        let is_cxx = source.kind == SourceKind::Cxx;
        let compiler = self.inputs.toolchain.compiler(if is_cxx {
            CompilerKind::Cxx
        } else {
            CompilerKind::C
        });
        let compiler = compiler.map_err(|error| target.place.needed(error))?;
        let (standard, own, variable) = match source.kind {
            SourceKind::Cxx => (
                scope.cxx_standard(),
                [&target.flags.cxxflags[..], &source.flags.cxxflags],
                "CXXFLAGS",
            ),
            kind => {
                let standard = target
                    .c_std
                    .as_ref()
                    .filter(|_| kind == SourceKind::C)
                    .map(ToString::to_string);
                (
                    standard,
                    [&target.flags.cflags[..], &source.flags.cflags],
                    "CFLAGS",
                )
            }
        };
        let mut words = self.words(&compiler.tool);
        words
            .flags(&compiler.compile_flags)
            .args(self.profile_flags())
            .args(["-fPIC", "-pthread"]);
        words.args(super::platform::target_flags(&compiler, self.inputs.target));
        words.args(standard.map(|standard| format!("-std={standard}")));
        for dir in self.searched_dirs(scope, &compiler) {
            words
                .unkeyed(format!("-I{}", self.roots.spell(&dir)))
                .step
                .search
                .push(dir);
        }
        for found in scope.usage.outside() {
            words.flags(&found.compile_flags);
        }
        words.args(
            self.defines(scope, source)
                .iter()
                .map(|define| format!("-D{define}")),
        );
        words
            .flags(&own.concat())
            .flags(&env.words("CPPFLAGS")?)
            .flags(&env.words(variable)?);
        let is_generated = source.path.starts_with(&self.roots.build);
        let seconds = if is_generated { 4.0 } else { 1.0 } * if is_cxx { 2.0 } else { 0.3 };
        // A framework's headers dwarf any source.
        let weight = if scope.usage.outside().any(|found| found.is_framework()) && is_cxx {
            4
        } else {
            1
        };
        let cost = Cost::guess(
            seconds * weight as f64,
            weight * if is_cxx { 600 } else { 200 },
        );
        let step = Step {
            color_flag: Some("-fdiagnostics-color=always"),
            cost,
            ..words.step
        };
        Ok(Invocation { compiler, step })
    }

    /// Completes what is the same for every compiler. `arguments` is the command as editors should see it.
    pub(super) fn add_compile_step(
        &mut self,
        scope: &Scope,
        source: &Source,
        host: &Compiler,
        mut step: Step,
        arguments: Vec<String>,
    ) -> Result<PathBuf> {
        let object = self.object_path(scope, source);
        if self.inputs.debug {
            // Debug information names real directories, so that debuggers find the sources.
            step.key.clone_from(&step.command);
            step.key.push(self.roots.source.display().to_string());
        }
        step.key
            .extend(step.shortcut.iter().map(|shortcut| shortcut.key.clone()));
        let (label, outputs) = (self.roots.spell(&source.path), vec![object.clone()]);
        self.add(self.in_scope(
            scope,
            host,
            Step {
                kind: Kind::Compile,
                label,
                outputs,
                ..step
            },
        ));
        let (directory, file) = (self.roots.source.clone(), source.path.clone());
        self.plan.compile_commands.push(CompileCommand {
            directory,
            file,
            output: object.clone(),
            arguments,
        });
        Ok(object)
    }

    /// Adds what all compiles of this target have in common.
    pub(super) fn in_scope(&self, scope: &Scope, host: &Compiler, mut step: Step) -> Step {
        step.search.extend(host.include_dirs.iter().cloned());
        step.env.extend(self.variables(&COMPILER_VARIABLES));
        let asks_to_precompile = scope.target.precompile == Some(true);
        Step {
            owner: scope.target.name.to_string(),
            after: scope.after.clone(),
            asks_to_precompile,
            ..step
        }
    }

    pub(super) fn object_path(&self, scope: &Scope, source: &Source) -> PathBuf {
        with_suffix(
            &self.intermediate("objects", &scope.target.name, &source.path),
            ".o",
        )
    }

    pub(super) fn profile_flags(&self) -> [&'static str; 2] {
        if self.inputs.debug {
            ["-O0", "-g"]
        } else {
            ["-O3", "-DNDEBUG"]
        }
    }

    /// With CUDA on, every source may include the toolkit's headers. The compiler's own directories keep their place.
    pub(super) fn searched_dirs(&self, scope: &Scope, compiler: &Compiler) -> Vec<PathBuf> {
        let toolkit = self
            .inputs
            .toolchain
            .toolkit()
            .into_iter()
            .flat_map(|toolkit| &toolkit.include_dirs);
        unique(
            scope
                .include_dirs
                .iter()
                .chain(toolkit)
                .filter(|dir| !compiler.include_dirs.contains(dir))
                .cloned(),
        )
    }

    /// Flags that keep this machine's directories out of `__FILE__`. The last that matches applies.
    pub(super) fn prefix_maps(&self, step: &Step, file: &Path, user: MapsFor) -> Vec<String> {
        let source = self.roots.source.to_string_lossy();
        let names_source = |word: &String| {
            word.contains(&*source) || (user != MapsFor::Nvcc && word.starts_with("-g"))
        };
        let mut maps = Vec::new();
        for (name, root) in self.roots.iter().rev().filter(|_| !self.inputs.debug) {
            if root == self.roots.source {
                maps.extend(
                    step.command
                        .iter()
                        .any(names_source)
                        .then(|| format!("{source}=.")),
                );
                maps.extend(
                    (user
                        == MapsFor::Compiler {
                            has_full_paths: true,
                        })
                    .then(|| format!("{source}/=")),
                );
            } else if file.starts_with(root) || step.search.iter().any(|dir| dir.starts_with(root))
            {
                maps.push(format!(
                    "{}={}",
                    self.roots.spell(root),
                    name.trim_matches(['<', '>'])
                ));
            }
        }
        maps.into_iter()
            .map(|map| format!("-ffile-prefix-map={map}"))
            .collect()
    }
}
