//! Refuses a cross build whose `libraries` the link would not find, before anything compiles.
//!
//! The linker's own "cannot find -lyaml" would come last of all, and puzzles someone who has that
//! library installed. Wherever the linker's search is in doubt, the library is left to it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::Link;
use super::library_files::library_file_names;
use crate::detect::{LinkSearchOptions, arch_of_library, is_foreign};
use crate::manifest::BuildTarget;
use crate::plan::{Step, platform};
use crate::sys::error::failure;
use crate::sys::paths::normalize;
use crate::sys::watched::is_script;
use crate::target::{Arch, Os, Platform};

impl Link<'_> {
    /// Fails if this is a cross build, and the linker in `step` would not find one of `libraries`.
    pub(super) fn refuse_missing_libraries(&self, step: &Step) -> Result<()> {
        if !is_foreign(self.platform()) {
            return Ok(());
        }
        let Some(dirs) = self.search_path(step) else {
            return Ok(());
        };
        for owner in self.context.linked_in() {
            for name in &owner.libraries {
                self.require_library(owner, name, &dirs)?;
            }
        }
        Ok(())
    }

    fn platform(&self) -> Platform {
        self.planner.inputs.target.platform
    }

    /// Fails unless one of `dirs` holds a file for `-l<name>` that may be for the platform.
    fn require_library(&self, owner: &BuildTarget, name: &str, dirs: &[PathBuf]) -> Result<()> {
        let file_names = library_file_names(name);
        let candidates = dirs
            .iter()
            .flat_map(|dir| file_names.iter().map(|file_name| dir.join(file_name)))
            .filter(|path| self.planner.is_file(path));

        let mut passed_over = Vec::new();
        for path in candidates {
            match arch_of_library(&path) {
                Some(arch) if arch != self.platform().arch => passed_over.push((path, arch)),
                _ => return Ok(()),
            }
        }
        let error = self.missing_library(name, passed_over.first());
        Err(owner.place.annotate_error(error))
    }

    /// The error for a library of which there is at best a file for another processor.
    fn missing_library(&self, name: &str, passed_over: Option<&(PathBuf, Arch)>) -> anyhow::Error {
        let platform = self.platform();
        let mut message = format!(
            "cannot find the library `{name}` for {platform}, \
             and this machine's copy cannot be linked in its place"
        );
        if let Some((path, arch)) = passed_over {
            message += &format!(" ({} is for {arch})", self.planner.roots.spell(path));
        }
        let hint = format!(
            "add the directory of a copy for {platform} to `library-dirs`, \
             or name it in `uses` and provide a .pc file for that platform"
        );
        failure(message, hint)
    }

    /// Every directory in which the linker may look, or `None` if those or their content are not
    /// known yet. One directory too many only leaves the error to the linker.
    fn search_path(&self, step: &Step) -> Option<Vec<PathBuf>> {
        if !self.compiler_reports_search_path() {
            return None;
        }
        let options = LinkSearchOptions::in_command(&step.command);
        if options.has_unknown_dirs {
            return None;
        }
        let library_path = self.planner.inputs.env.get("LIBRARY_PATH");
        let absolute = |dir: &str| self.planner.roots.source.join(dir);

        let mut dirs = step.search.clone();
        dirs.extend(options.dirs.into_iter().map(absolute));
        dirs.extend(
            library_path
                .into_iter()
                .flat_map(|it| it.split(':'))
                .map(absolute),
        );
        dirs.extend(linker_default_dirs(Path::new("/"), self.platform()));
        for sysroot in options.sysroots {
            dirs.extend(linker_default_dirs(&absolute(sysroot), self.platform()));
        }

        // A CMake project or a command may yet put the library in the build directory.
        let is_yet_to_be_filled = |dir: &PathBuf| self.planner.is_in_build_dir(&normalize(dir));
        (!dirs.iter().any(is_yet_to_be_filled)).then_some(dirs)
    }

    /// Whether the compiler's `library_dirs` are all that it adds to a link. zig and Apple's linker
    /// have libraries of their own, and a wrapper script may add `-L`.
    fn compiler_reports_search_path(&self) -> bool {
        self.platform().os == Os::Linux
            && !self.compiler.library_dirs.is_empty()
            && !platform::is_zig(self.compiler)
            && !is_script(&self.compiler.tool.path)
    }
}

/// The directories below `sysroot` that GNU ld or its driver may search without being told to.
fn linker_default_dirs(sysroot: &Path, platform: Platform) -> Vec<PathBuf> {
    let multiarch = platform.multiarch();
    let mut dirs = Vec::new();
    for prefix in ["", "usr", "usr/local", &format!("usr/{multiarch}")] {
        for lib in ["lib", "lib32", "lib64", &format!("lib/{multiarch}")] {
            dirs.push(sysroot.join(prefix).join(lib));
        }
    }
    dirs
}
