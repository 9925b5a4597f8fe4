//! Gathers the directories that a binary is linked to search at run time.

use std::path::Path;

use super::Planner;
use super::build_target::BuildTargetContext;
use super::usage::Used;
use crate::detect::system_library_dirs;
use crate::manifest::{BuildTargetKind, Linkage};
use crate::run_path::{LibraryDir, RunPath, RunPathRules};

impl Planner<'_> {
    /// The entries of the run path, for all that the binary uses and for its `library-dirs`.
    /// Installed directories start at the root of the wheel.
    pub(super) fn runtime_path(&self, context: &BuildTargetContext) -> Vec<String> {
        let platform = self.inputs.target.platform;
        let rules = RunPathRules {
            system_dirs: system_library_dirs(platform),
            transient_trees: vec![self.roots.source.clone(), self.roots.build.clone()],
            ..RunPathRules::default()
        };

        let mut run_path = RunPath::default();
        for used in &context.usage.all {
            add_dirs_of(used, &rules, &mut run_path);
        }
        // A static library's own libraries are needed by whatever it is linked into.
        let owners = [context.build_target]
            .into_iter()
            .chain(context.usage.static_libraries());
        for dir in owners.flat_map(|owner| &owner.library_dirs) {
            let installed = self.inputs.python.site_dirs.relative(dir);
            run_path.add_route(rules.route(LibraryDir::new(dir, installed)));
        }
        run_path.spell(platform.os, Path::new(context.build_target.dest_dir()))
    }
}

/// Adds the directories of the shared libraries that `used` brings.
fn add_dirs_of(used: &Used, rules: &RunPathRules, run_path: &mut RunPath) {
    match used {
        Used::Library(library) => {
            if library.kind == BuildTargetKind::Library(Linkage::Shared)
                && let Some(dest) = &library.dest
            {
                run_path.reach(dest.as_str().into());
            }
        }
        Used::Generated(exports) => {
            for (_, in_wheel) in &exports.library_dirs {
                run_path.reach(in_wheel.into());
            }
        }
        Used::Outside(found) => {
            for dir in &found.runtime_dirs {
                let dir = LibraryDir::new(&dir.path, dir.in_site_packages.clone());
                run_path.add_route(rules.route(dir));
            }
        }
    }
}
