//! What CMake is told in a cross build for Linux, and how it is kept from this machine's libraries.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::hints::{Hints, path_list};
use crate::detect::{
    CompilerKind, REPLACEABLE_VARIABLES, is_foreign, replaced_pkg_config_dirs, system_library_dirs,
    this_machine, variable_in_effect,
};
use crate::manifest::CmakeProject;
use crate::plan::Planner;
use crate::sys::lists::unique;
use crate::target::{Arch, Os};

/// An "emulator" for programs that this machine runs as they are.
const RUN_DIRECTLY: &str = "/usr/bin/env";

pub(super) const TOOLCHAIN_FILE: &str = include_str!("toolchain.cmake");

/// The defines that the toolchain file passes on to the CMake of an `ExternalProject`.
const INHERITED: [&str; 11] = [
    "CMAKE_SYSTEM_NAME",
    "CMAKE_SYSTEM_PROCESSOR",
    "CMAKE_C_COMPILER",
    "CMAKE_CXX_COMPILER",
    "CMAKE_SYSTEM_LIBRARY_PATH",
    "CMAKE_SYSTEM_INCLUDE_PATH",
    "CMAKE_FIND_ROOT_PATH",
    "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM",
    "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY",
    "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE",
    "CMAKE_FIND_ROOT_PATH_MODE_PACKAGE",
];

/// How the variables of tools begin whose `_ROOT` is no installation for CMake to search.
const OTHER_TOOLS_PREFIXES: [&str; 5] = ["PYENV_", "CARGO_", "RUSTUP_", "UV_", "PIP_"];

impl Planner<'_> {
    pub(in crate::plan::languages) fn is_linux_cross_build(&self) -> bool {
        let platform = self.inputs.target.platform;
        platform.os == Os::Linux && is_foreign(platform)
    }

    /// Adds the hints of a cross build. Those for the compilers must be there already.
    pub(super) fn hint_cross_build(&self, hints: &mut Hints, project: &CmakeProject) -> Result<()> {
        self.hint_target_system(hints, project)?;
        self.hint_toolchain_file(hints, project);
        Ok(())
    }

    /// The text of a toolchain file and the variables for a CMake that another backend runs, which
    /// takes its compilers from `CC` and `CXX`.
    pub(in crate::plan::languages) fn standalone_toolchain_file(
        &self,
    ) -> Result<(String, BTreeMap<String, String>)> {
        let project = CmakeProject {
            source: self.roots.source.clone(),
            ..CmakeProject::default()
        };
        let mut hints = Hints::default();
        self.hint_target_system(&mut hints, &project)?;
        self.hint_soabi(&mut hints);

        // In these brackets, CMake takes any text as it is.
        let quoted = |text: &str| format!("[=====[{text}]=====]");
        let users = self.inputs.env.path("CMAKE_TOOLCHAIN_FILE");
        let included = users.map(|file| format!("include({})\n", quoted(&file.to_string_lossy())));
        let settings = hints
            .defines
            .iter()
            .map(|(name, value)| format!("set({name} {} CACHE STRING \"\")\n", quoted(value)));
        Ok((settings.chain(included).collect(), hints.env))
    }

    fn hint_target_system(&self, hints: &mut Hints, project: &CmakeProject) -> Result<()> {
        let arch = self.inputs.target.platform.arch;
        hints.set("CMAKE_SYSTEM_NAME", "Linux");
        hints.set("CMAKE_SYSTEM_PROCESSOR", arch);
        if arch == Arch::HOST || (arch, Arch::HOST) == (Arch::I686, Arch::X86_64) {
            // This machine runs the target's programs as they are, so `try_run` works.
            hints.set("CMAKE_CROSSCOMPILING_EMULATOR", RUN_DIRECTLY);
        }
        for name in REPLACEABLE_VARIABLES {
            if let Some(value) = self.inputs.env.get(name) {
                hints.env.insert(name.to_owned(), value.to_owned());
            }
        }
        self.hint_search_roots(hints, project)?;
        self.hint_pkg_config(hints)?;
        self.hint_cross_python(hints);
        Ok(())
    }

    /// Names `toolchain.cmake` in the environment, with the variables that it reads. Unlike
    /// defines, those reach every CMake that the build runs.
    fn hint_toolchain_file(&self, hints: &mut Hints, project: &CmakeProject) {
        let Hints { defines, env, .. } = hints;
        for (name, value) in defines
            .iter()
            .filter(|(name, _)| INHERITED.contains(&name.as_str()))
        {
            env.insert(format!("XBUILD_{name}"), value.clone());
        }
        env.insert("XBUILD_INHERITED".to_owned(), INHERITED.join(";"));
        if let Some(users) = self.inputs.env.get("CMAKE_TOOLCHAIN_FILE") {
            env.insert(
                "XBUILD_USER_TOOLCHAIN_FILE".to_owned(),
                project.source.join(users).display().to_string(),
            );
        }
        env.insert(
            "CMAKE_TOOLCHAIN_FILE".to_owned(),
            self.job_path(project, "cmake").display().to_string(),
        );
    }

    /// The site directories that the interpreter has and the target's Python does not.
    pub(in crate::plan::languages) fn interpreter_only_site_dirs(&self) -> Vec<PathBuf> {
        let python = self.inputs.python;
        let belongs_to_target = |dir: &&Path| python.site_dirs.paths().any(|own| own == *dir);
        let dirs = python.interpreter.site_dirs.paths();
        dirs.filter(|dir| !belongs_to_target(dir))
            .map(Path::to_owned)
            .collect()
    }

    fn hint_cross_python(&self, hints: &mut Hints) {
        let python = self.inputs.python;
        let numpy = ["numpy/_core/include", "numpy/core/include"]
            .iter()
            .find_map(|dir| python.site_dirs.find(dir));
        // From CMake 4.1 on, FindPython expects the interpreter of a cross build to be emulated.
        // Ours is this machine's, in the target's version.
        hints.set("CMAKE_POLICY_DEFAULT_CMP0190", "OLD");
        for module in ["Python", "Python3"] {
            hints.set(format!("{module}_CROSSCOMPILING_EMULATOR"), RUN_DIRECTLY);
            // The interpreter would name this machine's numpy.
            if let Some(dir) = &numpy {
                hints.set(format!("{module}_NumPy_INCLUDE_DIR"), dir.display());
            }
        }
        // Many projects ask for libpython without linking it. It is outside the search roots.
        if let Some(library) = self.libpython() {
            for module in ["Python", "Python3", "PYTHON"] {
                hints.set(format!("{module}_LIBRARY"), library.display());
            }
        }
    }

    /// The library of the installation whose headers are used, if it has one.
    fn libpython(&self) -> Option<PathBuf> {
        let python = self.inputs.python;
        // The headers are in `<prefix>/include/python3.X`.
        let prefix = python.include_dirs.first()?.ancestors().nth(2)?;
        let name = format!("libpython{}", python.abi.as_request());
        let dirs = [
            format!("lib/{}", python.platform.multiarch()),
            "lib".to_owned(),
            "lib64".to_owned(),
            format!("lib/{}", this_machine().multiarch()),
        ];
        let files = dirs
            .iter()
            .flat_map(|dir| ["so", "a"].map(|end| prefix.join(format!("{dir}/{name}.{end}"))));
        files.into_iter().find(|file| self.is_file(file))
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
        roots.extend(covering_roots(&compiler.include_dirs, &library_dirs));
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
            name == "CMAKE_PREFIX_PATH"
                || (name.ends_with("_ROOT")
                    && !OTHER_TOOLS_PREFIXES.iter().any(|it| name.starts_with(it)))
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
}

/// The fewest search roots that hold a compiler's directories. CMake resolves every root anew for
/// each directory that it searches, so finding CUDA takes time in proportion to their number.
fn covering_roots(include_dirs: &[PathBuf], library_dirs: &[PathBuf]) -> Vec<PathBuf> {
    let prefixes = include_dirs
        .iter()
        .filter(|dir| dir.ends_with("include"))
        .filter_map(|dir| dir.parent())
        .filter(|prefix| library_dirs.contains(&prefix.join("lib")));
    let dirs = include_dirs
        .iter()
        .chain(library_dirs)
        .map(PathBuf::as_path);
    let all = unique(prefixes.chain(dirs));
    let is_nested = |dir: &Path| {
        all.iter()
            .any(|other| *other != dir && dir.starts_with(other))
    };
    let outermost = all.iter().filter(|dir| !is_nested(dir));
    outermost.map(|dir| dir.to_path_buf()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_a_root_only_if_the_compiler_takes_both_headers_and_libraries_from_it() {
        let paths = |list: &str| Vec::from_iter(list.split(' ').map(PathBuf::from));
        let roots = covering_roots(
            &paths("/t/lib/gcc/14/include /t/arm/include /t/arm/sysroot/usr/include /usr/include"),
            &paths("/t/lib/gcc /t/arm/lib /t/arm/sysroot/lib64"),
        );
        assert_eq!(roots, paths("/t/arm /usr/include /t/lib/gcc"));
    }
}
