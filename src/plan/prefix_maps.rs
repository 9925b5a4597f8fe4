//! The flags that keep this machine's directories out of `__FILE__` and debug information.

use std::path::Path;

use super::{Planner, Step};

/// The kind of compile that prefix maps are for. Each learns the project's root in other ways.
#[derive(Clone, Copy, PartialEq)]
pub enum MapsFor {
    Nvcc,
    Compiler,
    /// A compile with precompiled headers that name the project's files by their absolute paths.
    AbsoluteHeaders,
}

impl Planner<'_> {
    /// The `-ffile-prefix-map` flags for compiling `source` with the command in `step`. A debug
    /// build gets none.
    pub(super) fn prefix_maps(&self, step: &Step, source: &Path, user: MapsFor) -> Vec<String> {
        if self.inputs.debug {
            return Vec::new();
        }
        let mut maps = Vec::new();
        // The compiler applies the last map that matches, so the deepest root comes last.
        for (name, root) in self.roots.iter().rev() {
            if root == self.roots.source {
                maps.extend(self.project_root_maps(step, user));
            } else if source.starts_with(root) || searches_below(step, root) {
                let replacement = name.trim_matches(['<', '>']);
                maps.push(format!("{}={replacement}", self.roots.spell(root)));
            }
        }
        maps.iter()
            .map(|map| format!("-ffile-prefix-map={map}"))
            .collect()
    }

    /// The maps for the project's root, as `old=new`. Commands name the project's files by relative
    /// paths, so most need none, and stay the same in every checkout.
    fn project_root_maps(&self, step: &Step, user: MapsFor) -> Vec<String> {
        let root = self.roots.source.to_string_lossy();
        let is_named = step.command.iter().any(|word| word.contains(&*root));
        // Debug information records the working directory.
        let has_debug_info =
            user != MapsFor::Nvcc && step.command.iter().any(|word| word.starts_with("-g"));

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
