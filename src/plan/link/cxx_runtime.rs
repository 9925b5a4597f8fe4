//! Whether a binary may have a C++ runtime of its own, where the toolchain leaves the choice.
//!
//! Each copy of the runtime counts exceptions, and keeps locales and error categories, for itself.
//! So binaries that may pass each other C++ objects or exceptions must share one.

use std::path::Path;

use super::library_files::named_libraries;
use crate::binary::elf::Elf;
use crate::detect::{Compiler, SharedCxxRuntime};
use crate::manifest::{BuildTargetKind, Linkage};
use crate::plan::{Planner, Step};

impl Planner<'_> {
    /// The runtime that a link has to share, if `compiler` would give it a private one. `step` is
    /// that link.
    pub(super) fn cxx_runtime_to_share<'c>(
        &self,
        compiler: &'c Compiler,
        step: &Step,
    ) -> Option<&'c SharedCxxRuntime> {
        let runtime = compiler.shared_cxx_runtime.as_ref()?;
        let links_cxx_library = || named_libraries(step).iter().any(|it| needs_libstdcxx(it));
        (self.has_several_cxx_parts() || links_cxx_library()).then_some(runtime)
    }

    /// Tells repair where the runtime's own library is.
    pub(in crate::plan) fn record_cxx_runtime(&mut self, runtime: &SharedCxxRuntime) {
        if let Some(dir) = &runtime.library_dir
            && !self.plan.library_dirs.contains(dir)
        {
            self.plan.library_dirs.push(dir.clone());
        }
    }

    /// Whether the project can bring more than one binary into a process, or a framework's.
    fn has_several_cxx_parts(&self) -> bool {
        let settings = self.inputs.settings;
        let count = |kind| settings.targets.iter().filter(|it| it.kind == kind).count();
        let libraries = count(BuildTargetKind::Library(Linkage::Shared));
        let linked = settings.targets.len() - count(BuildTargetKind::Library(Linkage::Static));

        count(BuildTargetKind::Extension) > 1
            || (libraries > 0 && linked > 1)
            || !settings.cmake.is_empty()
            || !self.inputs.target.frameworks.is_empty()
    }
}

fn needs_libstdcxx(library: &Path) -> bool {
    let linking = || {
        let file = fs_err::File::open(library).ok()?;
        Elf::parse(&file).ok()?.linking().ok()
    };
    linking().is_some_and(|it| it.needed.iter().any(|name| name.starts_with("libstdc++")))
}
