//! The C and C++ compilers and the binutils of a backend's job.

use std::path::PathBuf;

use anyhow::Result;

use super::JobDraft;
use super::job::WrappedCompiler;
use crate::detect::{
    Compiler, CompilerFamily, CompilerKind, file_name, is_foreign, is_not_found, stable_abi_macro,
};
use crate::plan::compile::KEEP_HEADER_PATHS;
use crate::plan::{Planner, platform};

/// The tools that build systems look for beside the compiler, with the same prefix.
const BINUTILS: [&str; 11] = [
    "ar",
    "as",
    "gcc-ar",
    "gcc-nm",
    "gcc-ranlib",
    "ld",
    "nm",
    "objcopy",
    "objdump",
    "ranlib",
    "strip",
];

impl Planner<'_> {
    pub(super) fn add_backend_compilers(&mut self, draft: &mut JobDraft) -> Result<()> {
        for kind in [CompilerKind::C, CompilerKind::Cxx] {
            let compiler = match self.inputs.toolchain.compiler(kind) {
                Ok(compiler) => compiler,
                // Only the backend knows whether it needs C++. Left alone in a cross build, it would
                // take this machine's compiler, and its error quotes this name.
                Err(error) if kind == CompilerKind::Cxx && is_not_found(&error) => {
                    let platform = self.inputs.target.platform;
                    if is_foreign(platform) {
                        draft.set(
                            "CXX",
                            format!("set-CXX-to-a-compiler-for-{}", platform.multiarch()),
                        );
                    }
                    continue;
                }
                Err(error) => return Err(error),
            };
            self.warn_of_unmapped_file_names(&compiler);
            draft.tools.extend(compiler.tool.files.iter().cloned());
            let wrapped = Some(self.wrapped(&compiler, kind));
            if kind == CompilerKind::Cxx {
                draft.job.compilers.cxx = wrapped;
                continue;
            }
            draft.job.compilers.c = wrapped;
            draft.job.binutils = self.binutils_of(&compiler);
            self.add_cxx_runtime(draft, &compiler);
        }
        Ok(())
    }

    fn wrapped(&self, compiler: &Compiler, kind: CompilerKind) -> WrappedCompiler {
        let names = match (kind, compiler.family) {
            (CompilerKind::C, CompilerFamily::Gcc) => ["gcc", "cc"],
            (CompilerKind::C, _) => ["clang", "cc"],
            (CompilerKind::Cxx, CompilerFamily::Gcc) => ["g++", "c++"],
            (CompilerKind::Cxx, _) => ["clang++", "c++"],
        };
        WrappedCompiler {
            names: names.map(String::from).into(),
            launcher: self.launcher(compiler).words,
            command: [
                compiler.tool.argv(),
                compiler.compile_flags.clone(),
                platform::target_flags(compiler, self.inputs.target),
                self.stable_abi_flags(),
            ]
            .concat(),
            link_flags: self.backend_link_flags(compiler),
            compile_flags: self.backend_compile_flags(compiler),
            maps_file_names: compiler.maps_file_names,
        }
    }

    /// A backend may build any number of binaries, so they always share their C++ runtime.
    pub(super) fn backend_link_flags(&self, compiler: &Compiler) -> Vec<String> {
        let shared = compiler.shared_cxx_runtime.as_ref();
        let own = shared.map_or(&compiler.link_flags, |it| &it.link_flags);
        [own.clone(), self.debug_info_link_flags()].concat()
    }

    /// These come before the backend's own flags, which may name the same macro.
    pub(super) fn stable_abi_flags(&self) -> Vec<String> {
        let oldest = self.inputs.target.torch().and_then(|it| it.stable_abi);
        Vec::from_iter(oldest.map(stable_abi_macro))
    }

    pub(super) fn backend_compile_flags(&self, compiler: &Compiler) -> Vec<String> {
        let mut flags = if self.inputs.debug {
            ["-g", "-O0", "-UNDEBUG"].map(String::from).into()
        } else {
            self.debug_info_compile_flags()
        };
        // Each variant has its own links to the toolkit's headers. If gcc resolved one, `xbuild cc`
        // could not tell how the header was found, and would not share the object.
        if compiler.family == CompilerFamily::Gcc {
            flags.push(KEEP_HEADER_PATHS.to_owned());
        }
        flags
    }

    fn add_cxx_runtime(&mut self, draft: &mut JobDraft, compiler: &Compiler) {
        let Some(runtime) = &compiler.shared_cxx_runtime else {
            return;
        };
        self.record_cxx_runtime(runtime);
        // The backend may run the programs that it builds.
        if let Some(dir) = &runtime.library_dir {
            const VARIABLE: &str = "LD_LIBRARY_PATH";
            let mut dirs = vec![dir.display().to_string()];
            dirs.extend(self.inputs.env.get(VARIABLE).map(str::to_owned));
            draft.set(VARIABLE, dirs.join(":"));
        }
    }

    /// The tools that share the prefix of a compiler such as `aarch64-linux-gnu-gcc`.
    fn binutils_of(&self, compiler: &Compiler) -> Vec<(String, PathBuf)> {
        let path = &compiler.tool.path;
        let name = file_name(path);
        let Some((prefix, _)) = name.rsplit_once("-gcc").or(name.rsplit_once("-cc")) else {
            return Vec::new();
        };
        let tools = BINUTILS.map(|tool| {
            (
                tool.to_owned(),
                path.with_file_name(format!("{prefix}-{tool}")),
            )
        });
        tools
            .into_iter()
            .filter(|(_, path)| self.is_file(path))
            .collect()
    }
}
