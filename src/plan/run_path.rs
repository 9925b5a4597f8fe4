//! The run-time search path that a binary is linked with.

use std::path::{Path, PathBuf};

use super::build_target::BuildTargetContext;
use super::usage::Used;
use super::{Planner, platform, unique};
use crate::detect::system_library_dirs;
use crate::manifest::{BuildTargetKind, Linkage};
use crate::sys::paths::from_origin;

impl Planner<'_> {
    /// The wheel's own libraries and other distributions' by a relative way, and the rest by their absolute path.
    pub(super) fn runtime_path(&self, context: &BuildTargetContext) -> Vec<String> {
        let here = Path::new(context.build_target.dest_dir());
        let relative =
            |dir: &Path| from_origin(platform::origin(self.inputs.target.platform.os), here, dir);
        let outside = |dir: &Path, in_site_packages: Option<PathBuf>| match in_site_packages {
            Some(below) => Some(relative(&below)),
            None if dir.starts_with(&self.roots.source) || dir.starts_with(&self.roots.build) => {
                None
            }
            None => Some(dir.display().to_string()),
        };
        let used = context.usage.all.iter().flat_map(|used| match used {
            Used::Library(library) if library.kind == BuildTargetKind::Library(Linkage::Shared) => {
                library
                    .dest
                    .iter()
                    .map(|dest| relative(Path::new(dest.as_str())))
                    .collect()
            }
            Used::Generated(exports) => exports
                .library_dirs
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
        let written = [context.build_target]
            .into_iter()
            .chain(context.usage.static_libraries())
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
