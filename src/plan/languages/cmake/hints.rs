//! The defines that tell a CMakeLists of the compilers, the Python and the project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::job::PACKAGES_DIR;
use super::{DATA_SCHEMES, METADATA_DIR};
use crate::detect::{Compiler, CompilerKind, Tool, is_foreign, is_not_found};
use crate::plan::{Planner, platform};
use crate::sys::process::shell_line;
use crate::target::Os;

/// What CMake is given beside the table's own settings.
#[derive(Default)]
pub(super) struct Hints {
    /// In order. A later define overrides an earlier one of the same name.
    pub defines: Vec<(String, String)>,
    pub env: BTreeMap<String, String>,
    /// The files whose content is the identity of the tools that the defines name.
    pub tools: Vec<PathBuf>,
}

impl Hints {
    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        self.defines.push((name.into(), value.to_string()));
    }

    /// The value that `name` has so far, which is empty if it is not set.
    pub fn get(&self, name: &str) -> &str {
        let define = self.defines.iter().rfind(|(known, _)| known == name);
        define.map_or("", |(_, value)| value)
    }

    /// Sets `name` to those of `parts` that are not empty, if there are any.
    pub fn set_parts<const N: usize>(&mut self, name: &str, separator: &str, parts: [String; N]) {
        let parts: Vec<_> = parts.into_iter().filter(|it| !it.is_empty()).collect();
        if !parts.is_empty() {
            self.defines.retain(|(known, _)| known != name);
            self.set(name, parts.join(separator));
        }
    }

    pub fn append(&mut self, name: &str, separator: &str, more: String) {
        self.set_parts(name, separator, [self.get(name).to_owned(), more]);
    }

    /// Gives the prefix maps to each optimised profile, whose flags outlast a CMakeLists that sets
    /// `CMAKE_<LANG>_FLAGS` anew.
    pub fn set_prefix_maps(&mut self, language: &str, maps: &str) {
        for profile in ["RELEASE", "RELWITHDEBINFO", "MINSIZEREL"] {
            self.set(format!("CMAKE_{language}_FLAGS_{profile}_INIT"), maps);
        }
    }
}

/// Paths as one of CMake's lists.
pub(super) fn path_list(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    let texts: Vec<_> = paths
        .into_iter()
        .map(|path| path.as_ref().display().to_string())
        .collect();
    texts.join(";")
}

impl Planner<'_> {
    pub(super) fn hint_compilers(&self, hints: &mut Hints, prefix_maps: &[String]) -> Result<()> {
        let toolchain = self.inputs.toolchain;
        let platform = self.inputs.target.platform;
        let c_compiler = toolchain.compiler(CompilerKind::C)?;
        self.hint_compiler(hints, "C", &c_compiler, prefix_maps);

        // Only CMake knows whether the project needs C++, so it is left to complain.
        match toolchain.compiler(CompilerKind::Cxx) {
            Ok(compiler) => self.hint_compiler(hints, "CXX", &compiler, prefix_maps),
            // Left to itself it would take this machine's. Its error quotes this name.
            Err(_) if is_foreign(platform) => {
                hints.set(
                    "CMAKE_CXX_COMPILER",
                    format!("set-CXX-to-a-compiler-for-{}", platform.multiarch()),
                );
            }
            Err(error) if is_not_found(&error) => {}
            Err(error) => return Err(error),
        }

        let link_flags = [
            self.hint_cxx_runtime(hints, &c_compiler),
            self.debug_info_link_flags(),
        ]
        .concat();
        for kind in ["EXE", "SHARED", "MODULE"] {
            hints.set(
                format!("CMAKE_{kind}_LINKER_FLAGS"),
                shell_line(&link_flags),
            );
        }
        if platform.os == Os::Linux {
            // Assembly that says nothing of the stack would make it executable.
            hints.set("CMAKE_ASM_FLAGS", "-Wa,--noexecstack");
        }
        hints.set("CMAKE_POSITION_INDEPENDENT_CODE", "ON");
        hints.set("CMAKE_INSTALL_LIBDIR", "lib");
        Ok(())
    }

    /// Returns the toolchain's own link flags. A CMake project may build any number of binaries, so
    /// they always share their C++ runtime.
    fn hint_cxx_runtime(&self, hints: &mut Hints, compiler: &Compiler) -> Vec<String> {
        let Some(runtime) = &compiler.shared_cxx_runtime else {
            return compiler.link_flags.clone();
        };
        // The project may run the programs that it builds.
        if let Some(dir) = &runtime.library_dir {
            const VARIABLE: &str = "LD_LIBRARY_PATH";
            let mut dirs = vec![dir.display().to_string()];
            dirs.extend(self.inputs.env.get(VARIABLE).map(str::to_owned));
            hints.env.insert(VARIABLE.to_owned(), dirs.join(":"));
        }
        runtime.link_flags.clone()
    }

    /// `language` is CMake's name for it: `C` or `CXX`.
    fn hint_compiler(
        &self,
        hints: &mut Hints,
        language: &str,
        compiler: &Compiler,
        prefix_maps: &[String],
    ) {
        let flags = [
            compiler.compile_flags.clone(),
            platform::target_flags(compiler, self.inputs.target),
            self.debug_info_compile_flags(),
            prefix_maps.to_vec(),
        ];
        hints.set(
            format!("CMAKE_{language}_COMPILER"),
            compiler.tool.argv().join(";"),
        );
        hints.set(
            format!("CMAKE_{language}_COMPILER_LAUNCHER"),
            self.launcher(compiler).as_cmake_list(),
        );
        hints.set(
            format!("CMAKE_{language}_FLAGS"),
            shell_line(flags.concat()),
        );
        hints.set_prefix_maps(language, &shell_line(prefix_maps));
        hints.tools.extend(compiler.tool.files.iter().cloned());
    }

    pub(super) fn hint_python(&self, hints: &mut Hints, cmake: &Tool) {
        let python = self.inputs.python;
        // FindPython, FindPython3 and the older FindPythonInterp each have a prefix of their own.
        for module in ["Python", "Python3", "PYTHON"] {
            hints.set(
                format!("{module}_EXECUTABLE"),
                python.interpreter.executable.display(),
            );
            if let Some(dir) = python.include_dirs.first() {
                hints.set(format!("{module}_INCLUDE_DIR"), dir.display());
            }
        }
        self.hint_soabi(hints);
        // Without the component `Interpreter`, FindPython takes a free-threaded Python only on request. Before
        // CMake 4.1.2, the request makes it fail.
        if python.abi.is_free_threaded() && cmake.version.numbers() >= vec![4, 1, 2] {
            for module in ["Python", "Python3"] {
                hints.set(format!("{module}_FIND_ABI"), "ANY;ANY;ANY;ON");
            }
        }
        hints.set("CMAKE_PREFIX_PATH", path_list(python.site_dirs.paths()));
    }

    /// Without the component `Interpreter`, and in a cross build, FindPython would take this from the
    /// first `python3.X-config` on `PATH`.
    pub(super) fn hint_soabi(&self, hints: &mut Hints) {
        let soabi = self.inputs.python.ext_suffix.trim_start_matches('.');
        for module in ["Python", "Python3"] {
            hints.set(format!("{module}_SOABI"), soabi.trim_end_matches(".so"));
        }
    }

    /// The variables that a CMakeLists written for scikit-build-core reads.
    pub(super) fn hint_project(&self, hints: &mut Hints, staging: &Path) {
        let inputs = self.inputs;
        let metadata = &inputs.settings.metadata;
        // `project(VERSION)` takes four numbers at most.
        let release: Vec<_> = metadata
            .version
            .release()
            .iter()
            .take(4)
            .map(ToString::to_string)
            .collect();
        hints.set("SKBUILD", 2);
        hints.set(
            "SKBUILD_STATE",
            if inputs.editable { "editable" } else { "wheel" },
        );
        // Unlike a wheel's name, this keeps its case and each of its separators.
        let name = inputs
            .settings
            .project_name
            .as_str()
            .replace(['-', '.'], "_");
        hints.set("SKBUILD_PROJECT_NAME", name);
        hints.set("SKBUILD_PROJECT_VERSION", release.join("."));
        hints.set("SKBUILD_PROJECT_VERSION_FULL", &metadata.version);

        let abi3 = inputs.settings.abi3.as_ref().map(|oldest| oldest.value);
        let suffix = platform::extension_suffix(inputs.python, abi3.is_some());
        hints.set(
            "SKBUILD_SOABI",
            suffix.trim_start_matches('.').trim_end_matches(".so"),
        );
        hints.set(
            "SKBUILD_SABI_COMPONENT",
            abi3.map_or("", |_| "Development.SABIModule"),
        );
        hints.set(
            "SKBUILD_SABI_VERSION",
            abi3.map(|(major, minor)| format!("{major}.{minor}"))
                .unwrap_or_default(),
        );

        for dir in DATA_SCHEMES {
            hints.set(
                format!("SKBUILD_{}_DIR", dir.to_uppercase()),
                staging.join(dir).display(),
            );
        }
        hints.set("SKBUILD_PLATLIB_DIR", staging.join(PACKAGES_DIR).display());
        hints.set("SKBUILD_METADATA_DIR", staging.join(METADATA_DIR).display());
        hints.set("SKBUILD_NULL_DIR", self.discarded_dir().display());
    }
}
