//! A `cmake` table's `uses`. `find_package` is pointed at each library, and every CMake target gets
//! its headers, flags and libraries, as a build target would.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::flags::LANGUAGES;
use super::hints::{Hints, path_list};
use crate::detect::CompilerKind;
use crate::manifest::CmakeProject;
use crate::plan::Planner;
use crate::plan::languages::cuda::quote_host_flag;
use crate::plan::usage::{Usage, Used};
use crate::sys::lists::unique;
use crate::sys::process::shell_line;
use crate::target::Os;

impl Planner<'_> {
    /// The outputs of other steps that must be there before CMake runs.
    pub(super) fn cmake_prerequisites(&self, project: &CmakeProject) -> Result<Vec<PathBuf>> {
        let mut outputs = Vec::new();
        for used in self.resolve_names(&project.uses)?.all {
            match used {
                Used::Library(library) => outputs.push(self.binary_path(library)),
                Used::Generated(exports) => outputs.extend(exports.after),
                Used::Outside(_) => {}
            }
        }
        Ok(outputs)
    }

    /// Adds the hints for `uses`. Those for the compilers and the platform must be there already.
    pub(super) fn hint_uses(&self, hints: &mut Hints, project: &CmakeProject) -> Result<()> {
        if project.uses.is_empty() {
            return Ok(());
        }
        let usage = self.resolve_names(&project.uses)?;

        let prefixes = path_list(self.prefixes_of(&usage));
        let known = hints.get("CMAKE_PREFIX_PATH").to_owned();
        hints.set_parts("CMAKE_PREFIX_PATH", ";", [prefixes.clone(), known]);
        if self.is_linux_cross_build() {
            hints.append("CMAKE_FIND_ROOT_PATH", ";", prefixes);
        }

        let include_dirs = path_list(self.include_dirs_of(&usage)?);
        let libraries = shell_line(self.link_args_of(&usage));
        for language in LANGUAGES {
            let name = format!("CMAKE_{language}_STANDARD_INCLUDE_DIRECTORIES");
            hints.set(&name, &include_dirs);
            // This makes `check_include_file` and its like see the directories too.
            hints.append("CMAKE_TRY_COMPILE_PLATFORM_VARIABLES", ";", name);
            hints.set(format!("CMAKE_{language}_STANDARD_LIBRARIES"), &libraries);
        }

        for dependency in usage.outside() {
            let host_flags = &dependency.compile_flags;
            hints.append(
                "CMAKE_C_FLAGS",
                " ",
                shell_line(dependency.flags_for(CompilerKind::C)),
            );
            hints.append("CMAKE_CXX_FLAGS", " ", shell_line(host_flags));
            let quoted = host_flags.iter().map(|flag| quote_host_flag(flag));
            let nvcc_flags = quoted.chain(dependency.nvcc_flags.iter().cloned());
            hints.append("CMAKE_CUDA_FLAGS", " ", shell_line(nvcc_flags));
        }
        if let Some(year) = usage.outside().filter_map(|it| it.min_cxx_std).max() {
            // Current compilers default to C++17, and a library's minimum must not lower that.
            hints.set("CMAKE_CXX_STANDARD", year.max(17));
            hints.set("CMAKE_CUDA_STANDARD", year.max(17));
        }
        Ok(())
    }

    /// The installations that hold what is used, apart from the system's.
    fn prefixes_of(&self, usage: &Usage) -> Vec<PathBuf> {
        let mut prefixes = Vec::new();
        for used in &usage.all {
            match used {
                Used::Generated(exports) => {
                    let mut projects = self.inputs.settings.cmake.iter();
                    let project = projects.find(|it| it.name.as_str() == exports.name);
                    prefixes.extend(project.map(|it| self.cmake_prefix(it)));
                }
                Used::Outside(dependency) => prefixes.push(dependency.root.clone()),
                Used::Library(_) => {}
            }
        }
        let is_system = |dir: &Path| ["", "/", "/usr"].iter().any(|it| dir == Path::new(it));
        prefixes.retain(|dir| !is_system(dir));
        unique(prefixes)
    }

    fn include_dirs_of(&self, usage: &Usage) -> Result<Vec<PathBuf>> {
        let mut dirs = Vec::new();
        for used in &usage.all {
            match used {
                Used::Library(library) => {
                    dirs.push(self.inputs.dirs.generated.clone());
                    dirs.extend_from_slice(&library.include_dirs);
                }
                Used::Generated(exports) => dirs.extend_from_slice(&exports.include_dirs),
                Used::Outside(dependency) => dirs.extend_from_slice(&dependency.include_dirs),
            }
        }
        // Naming one of the compiler's own directories would break its `#include_next`.
        let compiler = self.inputs.toolchain.compiler(CompilerKind::C)?;
        dirs.retain(|dir| !compiler.include_dirs.contains(dir));
        Ok(unique(dirs))
    }

    /// The words that follow the objects in every link.
    fn link_args_of(&self, usage: &Usage) -> Vec<String> {
        let search = |dir: &PathBuf| format!("-L{}", dir.display());
        let mut args = Vec::new();
        for used in &usage.all {
            match used {
                Used::Library(library) => {
                    args.push(self.binary_path(library).display().to_string());
                    args.extend(library.library_dirs.iter().map(search));
                    args.extend(library.libraries.iter().map(|name| format!("-l{name}")));
                }
                Used::Generated(exports) => {
                    args.extend(exports.library_dirs.iter().map(|(dir, _)| search(dir)));
                }
                Used::Outside(dependency) => {
                    if self.inputs.settings.abi3.is_none() {
                        args.extend_from_slice(&dependency.full_api_link_args);
                    }
                    args.extend(dependency.ldflags());
                }
            }
        }
        if self.inputs.target.platform.os == Os::Linux {
            // A project has many binaries, and each should load only the libraries that it calls.
            args.insert(0, "-Wl,--push-state,--as-needed".to_owned());
            args.push("-Wl,--pop-state".to_owned());
        }
        args
    }
}
