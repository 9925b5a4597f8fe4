//! A shared library for the runtime that a dependency brings as sources, as nanobind does.
//!
//! Each extension normally compiles a private copy. But a shared library works with the state that
//! the module's copy sets up, so then there has to be one copy for both.

use anyhow::Result;
use memchr::memmem;

use super::Planner;
use super::usage::Usage;
use crate::detect::Dependency;
use crate::manifest::{
    BuildTarget, BuildTargetKind, Linkage, Located, SourceFile, WrapperLanguage,
};

impl Planner<'_> {
    /// Adds to `build_targets` a library for each runtime that a shared library needs, and makes
    /// all users of the dependency link it.
    pub(super) fn add_shared_runtimes(
        &mut self,
        build_targets: &mut Vec<BuildTarget>,
    ) -> Result<()> {
        for library in &self.inputs.settings.targets {
            if library.kind != BuildTargetKind::Library(Linkage::Shared) {
                continue;
            }
            let usage = self.resolve_uses(library)?;
            for dependency in usage.outside() {
                self.warn_of_missing_setup(library, &usage, dependency);
                let name = &dependency.name;
                let holds_it = |it: &BuildTarget| it.runtime_of.as_ref() == Some(name);
                if dependency.sources.is_empty() || build_targets.iter().any(holds_it) {
                    continue;
                }
                let runtime = self.runtime_library(name, library);
                for user in build_targets.iter_mut() {
                    if user.uses.iter().any(|used| used.as_str() == name) {
                        user.uses.push(runtime.name.clone());
                    }
                }
                build_targets.insert(0, runtime);
            }
        }
        Ok(())
    }

    /// Warns if the shared `library` binds with `dependency`, and no source of it has the call
    /// without which that crashes.
    fn warn_of_missing_setup(
        &mut self,
        library: &BuildTarget,
        usage: &Usage,
        dependency: &Dependency,
    ) {
        let Some(function) = &dependency.library_setup_function else {
            return;
        };
        let linked_in: Vec<_> = usage.static_libraries().chain([library]).collect();
        let mut used = linked_in.iter().flat_map(|it| &it.uses);
        let has_call = |source: &SourceFile| {
            let bytes = self.inputs.files.read_bytes(&source.path);
            bytes.is_ok_and(|bytes| memmem::find(&bytes, function.as_bytes()).is_some())
        };
        if used.any(|name| name.as_str() == dependency.name)
            && !linked_in.iter().flat_map(|it| &it.sources).any(has_call)
        {
            self.warn(format!(
                "the shared library `{}` will crash in {} {} unless it first calls {function}() \
                 with the module; add that call, or make the library static",
                library.name, dependency.name, dependency.version
            ));
        }
    }

    /// The library for the runtime of `dependency`. It lies beside `user`, and has its macros and
    /// flags, since they may configure the runtime.
    fn runtime_library(&self, dependency: &str, user: &BuildTarget) -> BuildTarget {
        let at_user = |value: String| Located {
            value,
            place: user.place.clone(),
        };
        let project = self.inputs.settings.metadata.name.escaped();
        BuildTarget {
            place: user.place.clone(),
            kind: BuildTargetKind::Library(Linkage::Shared),
            name: at_user(format!("{dependency}-{project}")),
            dest: user.dest.clone(),
            language: WrapperLanguage::Cxx,
            uses: vec![at_user(dependency.to_owned())],
            flags: user.flags.clone(),
            runtime_of: Some(dependency.to_owned()),
            ..BuildTarget::default()
        }
    }
}
