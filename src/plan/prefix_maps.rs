//! The flags that keep this machine's directories out of `__FILE__` and debug information.

use std::path::Path;

use super::command_builder::CommandBuilder;
use super::{Planner, Roots, Step};
use crate::detect::Compiler;

/// The kind of compile that prefix maps are for. Each learns the project's root in other ways.
#[derive(Clone, Copy, PartialEq)]
pub enum MapsFor {
    Nvcc,
    Compiler,
    /// A compile with precompiled headers that name the project's files by their absolute paths.
    AbsoluteHeaders,
}

/// The option with which `compiler` is given prefix maps. gcc before 8 and clang before 10 have
/// only one for debug information, which leaves `__FILE__` as it is.
pub fn prefix_map_option(compiler: &Compiler) -> &'static str {
    if compiler.maps_file_names {
        "-ffile-prefix-map"
    } else {
        "-fdebug-prefix-map"
    }
}

impl Planner<'_> {
    /// Adds the prefix maps for compiling `source` to a command, each passed through `quote`.
    pub(super) fn add_prefix_maps(
        &self,
        builder: &mut CommandBuilder,
        compiler: &Compiler,
        source: &Path,
        user: MapsFor,
        quote: fn(&str) -> String,
    ) {
        for flag in self.prefix_maps(builder.step(), compiler, source, user) {
            builder.unkeyed(quote(&flag));
            // The object may then name the directory where `exec` does not see it: by a relative
            // path, or in compressed GPU code. So only builds with the same directories share it.
            if !compiler.maps_file_names {
                builder.key_only(flag);
            }
        }
    }

    /// Warns if `compiler` leaves real directories in `__FILE__`, which a debug build wants anyway.
    pub(super) fn warn_of_unmapped_file_names(&mut self, compiler: &Compiler) {
        if !compiler.maps_file_names && !self.inputs.debug {
            self.warn(format!(
                "{} {} does not take -ffile-prefix-map, so the wheel may name this machine's \
                 directories; gcc 8 and clang 10 take it",
                compiler.family.name(),
                compiler.tool.version
            ));
        }
    }

    /// The prefix map flags for compiling `source` with the command in `step`. A debug build gets
    /// none.
    pub(super) fn prefix_maps(
        &self,
        step: &Step,
        compiler: &Compiler,
        source: &Path,
        user: MapsFor,
    ) -> Vec<String> {
        if self.inputs.debug {
            return Vec::new();
        }
        let mut maps = Vec::new();
        // The compiler applies the last map that matches, so the deepest root comes last.
        for (name, root) in self.roots.iter().rev() {
            if root == self.roots.source {
                maps.extend(self.project_root_maps(step, user));
            } else if Roots::is_above_project(name) {
                // These too are named by relative paths, except in precompiled headers.
                if user == MapsFor::AbsoluteHeaders {
                    maps.push(format!("{}/={}/", root.display(), self.roots.spell(root)));
                }
            } else if source.starts_with(root) || searches_below(step, root) {
                let replacement = name.trim_matches(['<', '>']);
                maps.push(format!("{}={replacement}", self.roots.spell(root)));
            }
        }
        let option = prefix_map_option(compiler);
        maps.iter().map(|map| format!("{option}={map}")).collect()
    }

    /// The maps for the project's root, as `old=new`. Commands name the project's files by relative
    /// paths, so most need none, and stay the same in every checkout.
    fn project_root_maps(&self, step: &Step, user: MapsFor) -> Vec<String> {
        let root = self.roots.source.to_string_lossy();
        let is_named = step.command.iter().any(|word| word.contains(&*root));
        // Debug information records the working directory.
        let has_debug_info = match user {
            MapsFor::Nvcc => step.command.iter().any(|word| word == "-g"),
            _ => step.command.iter().any(|word| word.starts_with("-g")),
        };

        let mut maps = Vec::new();
        if is_named || has_debug_info {
            maps.push(format!("{root}=."));
        }
        if user == MapsFor::AbsoluteHeaders {
            maps.push(format!("{root}/="));
        }
        maps
    }
}

fn searches_below(step: &Step, root: &Path) -> bool {
    step.search.iter().any(|dir| dir.starts_with(root))
}
