//! What CMake is told of the target's system, and how it is kept from this machine's libraries in a
//! cross build.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::hints::{Hints, path_list};
use super::job::is_cmake_variable;
use crate::detect::{
    CompilerKind, is_foreign, replaced_pkg_config_dirs, system_library_dirs, this_machine,
    variable_in_effect,
};
use crate::manifest::CmakeProject;
use crate::plan::Planner;
use crate::sys::lists::unique;
use crate::target::{Arch, Os};

/// An "emulator" for programs that this machine runs as they are.
const RUN_DIRECTLY: &str = "/usr/bin/env";

impl Planner<'_> {
    pub(super) fn hint_platform(&self, hints: &mut Hints, project: &CmakeProject) -> Result<()> {
        let target = self.inputs.target;
        let Some((major, minor)) = target.macos_deployment_target() else {
            hints.set("CMAKE_BUILD_RPATH_USE_ORIGIN", "ON");
            if self.is_linux_cross_build() {
                self.hint_cross_build(hints, project)?;
            }
            return Ok(());
        };
        hints.set("CMAKE_OSX_DEPLOYMENT_TARGET", format!("{major}.{minor}"));
        hints.set("CMAKE_OSX_ARCHITECTURES", target.platform.arch.apple_name());
        // Mach-O files are not edited afterwards, so they are linked with their final search path.
        let is_collected = !project.collect.is_empty();
        hints.set(
            "CMAKE_INSTALL_RPATH",
            "@loader_path;@loader_path/lib;@loader_path/../lib",
        );
        hints.set(
            "CMAKE_BUILD_WITH_INSTALL_RPATH",
            if is_collected { "ON" } else { "OFF" },
        );
        if this_machine().os != Os::Macos {
            hints.set("CMAKE_SYSTEM_NAME", "Darwin");
        }
        Ok(())
    }

    fn is_linux_cross_build(&self) -> bool {
        let platform = self.inputs.target.platform;
        platform.os == Os::Linux && is_foreign(platform)
    }

    fn hint_cross_build(&self, hints: &mut Hints, project: &CmakeProject) -> Result<()> {
        let platform = self.inputs.target.platform;
        hints.set("CMAKE_SYSTEM_NAME", "Linux");
        hints.set("CMAKE_SYSTEM_PROCESSOR", platform.arch);
        if platform.arch == Arch::HOST || (platform.arch, Arch::HOST) == (Arch::I686, Arch::X86_64)
        {
            // This machine runs the target's programs as they are, so `try_run` works.
            hints.set("CMAKE_CROSSCOMPILING_EMULATOR", RUN_DIRECTLY);
        }
        // A variable, unlike a define, also reaches the CMake of an `ExternalProject`.
        let toolchain_file = self.job_path(project, "cmake").display().to_string();
        hints
            .env
            .insert("CMAKE_TOOLCHAIN_FILE".to_owned(), toolchain_file);

        self.hint_search_roots(hints, project)?;
        self.hint_pkg_config(hints)?;
        self.hint_cross_python(hints);
        Ok(())
    }

    fn hint_cross_python(&self, hints: &mut Hints) {
        // From CMake 4.1 on, FindPython expects the interpreter of a cross build to be emulated. Ours is
        // this machine's, in the target's version.
        hints.set("CMAKE_POLICY_DEFAULT_CMP0190", "OLD");
        let python = self.inputs.python;
        let soabi = python
            .ext_suffix
            .trim_start_matches('.')
            .trim_end_matches(".so");
        let site_dirs = &python.site_dirs;
        let numpy = site_dirs
            .find("numpy/_core/include")
            .or_else(|| site_dirs.find("numpy/core/include"));
        for module in ["Python", "Python3"] {
            hints.set(format!("{module}_CROSSCOMPILING_EMULATOR"), RUN_DIRECTLY);
            // FindPython does not ask the interpreter for this in a cross build.
            hints.set(format!("{module}_SOABI"), soabi);
            // The interpreter would name this machine's numpy.
            if let Some(dir) = &numpy {
                hints.set(format!("{module}_NumPy_INCLUDE_DIR"), dir.display());
            }
        }
    }

    /// Confines `find_library`, `find_path` and `find_package` to the compiler's own directories,
    /// the Python's, the project's and those that the user names.
    fn hint_search_roots(&self, hints: &mut Hints, project: &CmakeProject) -> Result<()> {
        let inputs = self.inputs;
        let compiler = inputs.toolchain.compiler(CompilerKind::C)?;
        // A distribution's cross compiler also searches this machine's directories, to no avail.
        let native_dirs = system_library_dirs(this_machine());
        let is_native = |dir: &&PathBuf| native_dirs.contains(dir) || dir.starts_with("/usr/local");
        let library_dirs: Vec<_> = compiler
            .library_dirs
            .iter()
            .filter(|dir| !is_native(dir))
            .cloned()
            .collect();
        hints.set("CMAKE_SYSTEM_LIBRARY_PATH", path_list(&library_dirs));
        hints.set(
            "CMAKE_SYSTEM_INCLUDE_PATH",
            path_list(&compiler.include_dirs),
        );

        let python = inputs.python;
        let mut roots = self.prefixes_named_by_user(project);
        roots.extend(python.site_dirs.paths().map(Path::to_owned));
        roots.extend(python.include_dirs.iter().cloned());
        roots.extend(compiler.include_dirs.iter().cloned().chain(library_dirs));
        roots.push(
            Path::new("/usr/lib")
                .join(inputs.target.platform.multiarch())
                .join("cmake"),
        );
        roots.extend([
            self.roots.source.clone(),
            project.source.clone(),
            self.roots.build.clone(),
        ]);
        // Projects ask the interpreter where pybind11 and nanobind are.
        roots.extend(python.interpreter.site_dirs.paths().map(Path::to_owned));
        hints.set("CMAKE_FIND_ROOT_PATH", path_list(unique(roots)));

        hints.set("CMAKE_FIND_ROOT_PATH_MODE_PROGRAM", "NEVER");
        for kind in ["LIBRARY", "INCLUDE", "PACKAGE"] {
            hints.set(format!("CMAKE_FIND_ROOT_PATH_MODE_{kind}"), "ONLY");
        }
        Ok(())
    }

    /// The installations that the environment or the table points CMake or pkg-config at.
    fn prefixes_named_by_user(&self, project: &CmakeProject) -> Vec<PathBuf> {
        let env = self.inputs.env;
        let names_prefix = |name: &str| {
            name == "CMAKE_PREFIX_PATH" || (name.ends_with("_ROOT") && is_cmake_variable(name))
        };
        let in_env = env
            .iter()
            .filter(|(name, _)| names_prefix(name))
            .map(|(_, list)| list);
        let in_table = project
            .defines
            .values()
            .chain(project.env.values())
            .map(String::as_str);
        let mut prefixes: Vec<_> = in_table
            .chain(in_env)
            .flat_map(|list| list.split([';', ':']))
            .map(PathBuf::from)
            .collect();

        // pkg-config's files are in `<prefix>/lib/pkgconfig`.
        let pkg_config_dirs = env.paths(&variable_in_effect(
            "PKG_CONFIG_PATH",
            self.inputs.target.platform,
            env,
        ));
        prefixes.extend(
            pkg_config_dirs
                .iter()
                .filter_map(|dir| dir.ancestors().nth(2))
                .map(Path::to_owned),
        );
        let is_system = |prefix: &Path| {
            ["/", "/usr", "/usr/lib"]
                .iter()
                .any(|dir| prefix == Path::new(dir))
        };
        prefixes.retain(|prefix| prefix.is_absolute() && !is_system(prefix));
        prefixes
    }

    fn hint_pkg_config(&self, hints: &mut Hints) -> Result<()> {
        let env = self.inputs.env;
        let platform = self.inputs.target.platform;
        let variables = [
            (
                "PKG_CONFIG_PATH",
                env.paths(&variable_in_effect("PKG_CONFIG_PATH", platform, env)),
            ),
            (
                "PKG_CONFIG_LIBDIR",
                replaced_pkg_config_dirs(platform, env).unwrap_or_default(),
            ),
        ];
        for (name, dirs) in variables {
            hints.env.insert(
                name.to_owned(),
                std::env::join_paths(dirs)?.to_string_lossy().into_owned(),
            );
        }
        Ok(())
    }

    /// The path and text of the toolchain file, which only a cross build has.
    pub(super) fn toolchain_file(
        &self,
        project: &CmakeProject,
    ) -> Result<Option<(PathBuf, String)>> {
        if !self.is_linux_cross_build() {
            return Ok(None);
        }
        let mut hints = Hints::default();
        hints.set("CMAKE_SYSTEM_NAME", "Linux");
        hints.set("CMAKE_SYSTEM_PROCESSOR", self.inputs.target.platform.arch);
        self.hint_compilers(&mut hints, &[])?;

        let mut text = String::new();
        for (name, value) in &hints.defines {
            if name.starts_with("CMAKE_SYSTEM_") || name.ends_with("_COMPILER") {
                // A bracket argument takes its text literally.
                text += &format!("if(NOT {name})\n  set({name} [==[{value}]==])\nendif()\n");
            }
        }
        Ok(Some((self.job_path(project, "cmake"), text)))
    }
}
