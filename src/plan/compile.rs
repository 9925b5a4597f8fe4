//! What the compile steps of all languages have in common.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::build_target::BuildTargetContext;
use super::{CompileCommand, Kind, Planner, Step, unique, with_suffix};
use crate::detect::Compiler;
use crate::manifest::Source;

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

#[derive(Clone, Copy, PartialEq)]
pub enum MapsFor {
    Nvcc,
    /// `has_full_paths` as in `PrecompiledHeaders`.
    Compiler {
        has_full_paths: bool,
    },
}

impl Planner<'_> {
    /// Completes what is the same for every compiler. `arguments` is the command as editors should see it.
    pub(super) fn add_compile_step(
        &mut self,
        context: &BuildTargetContext,
        source: &Source,
        host: &Compiler,
        mut step: Step,
        arguments: Vec<String>,
    ) -> Result<PathBuf> {
        let object = self.object_path(context, source);
        if self.inputs.debug {
            // Debug information names real directories, so that debuggers find the sources.
            step.key.clone_from(&step.command);
            step.key.push(self.roots.source.display().to_string());
        }
        if let Some(headers) = context.precompiled_headers.get(&source.path) {
            step.key.push(headers.key.clone());
        }

        let (description, outputs) = (self.roots.spell(&source.path), vec![object.clone()]);
        self.add(self.with_common_settings(
            context,
            host,
            Step {
                kind: Kind::Compile,
                cost_grows_with_input: true,
                description,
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
    pub(super) fn with_common_settings(
        &self,
        context: &BuildTargetContext,
        host: &Compiler,
        mut step: Step,
    ) -> Step {
        step.search.extend(host.include_dirs.iter().cloned());
        step.env.extend(self.variables(&COMPILER_VARIABLES));
        let shows_remarks = context.build_target.precompile == Some(true);
        Step {
            owner: context.build_target.name.to_string(),
            after: context.after.clone(),
            shows_remarks,
            ..step
        }
    }

    pub(super) fn object_path(&self, context: &BuildTargetContext, source: &Source) -> PathBuf {
        with_suffix(
            &self.intermediate("objects", &context.build_target.name, &source.path),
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
    pub(super) fn searched_dirs(
        &self,
        context: &BuildTargetContext,
        compiler: &Compiler,
    ) -> Vec<PathBuf> {
        let toolkit = self
            .inputs
            .toolchain
            .toolkit()
            .into_iter()
            .flat_map(|toolkit| &toolkit.include_dirs);
        unique(
            context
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
