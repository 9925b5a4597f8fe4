//! The C++ compiler that nvcc runs for host code.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::Toolkit;
use crate::detect::{Compiler, CompilerFamily, CompilerKind, Detector};
use crate::sys::error::failure;

/// The variables whose flags reach nvcc.
const FLAG_VARIABLES: [&str; 4] = [
    "CUDAFLAGS",
    "TORCH_NVCC_FLAGS",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
];

/// The oldest major version of gcc or clang that is looked for as a replacement.
const OLDEST_MAJOR: u32 = 5;

impl Toolkit {
    /// The newest major version of a family that the toolkit accepts, if it has a limit.
    fn limit_for(&self, family: CompilerFamily) -> Option<u32> {
        match family {
            CompilerFamily::Gcc => self.max_gcc,
            CompilerFamily::Clang | CompilerFamily::AppleClang => self.max_clang,
        }
    }

    /// Whether a compiler is old enough to be this toolkit's host compiler.
    pub fn accepts(&self, compiler: &Compiler) -> bool {
        self.limit_for(compiler.family)
            .is_none_or(|limit| compiler.tool.version.major() <= limit)
    }
}

impl Detector {
    /// The compiler in `CUDAHOSTCXX`, else the C++ compiler. One that is too new for the toolkit is
    /// an error, unless nvcc is told to allow it.
    pub fn cuda_host_compiler(
        &self,
        toolkit: &Toolkit,
        nvcc_flags: &[String],
    ) -> Result<Arc<Compiler>> {
        let variable = self.variable_in_effect("CUDAHOSTCXX");
        let compiler = match self.compiler_in(&variable, CompilerKind::Cxx)? {
            Some(compiler) => Arc::new(compiler),
            None => self.compiler(CompilerKind::Cxx)?,
        };
        self.check_platform(&compiler, "CUDAHOSTCXX")?;

        if !toolkit.accepts(&compiler) && !self.allows_unsupported_compiler(nvcc_flags) {
            return Err(self.host_compiler_too_new(&compiler, toolkit));
        }
        Ok(compiler)
    }

    fn allows_unsupported_compiler(&self, nvcc_flags: &[String]) -> bool {
        let from_variables = FLAG_VARIABLES.iter().filter_map(|name| self.env.get(name));
        let mut flags = nvcc_flags.iter().map(String::as_str).chain(from_variables);
        flags.any(|text| text.contains("-allow-unsupported-compiler"))
    }

    fn host_compiler_too_new(&self, compiler: &Compiler, toolkit: &Toolkit) -> anyhow::Error {
        let family = compiler.family.name();
        let limit = toolkit.limit_for(compiler.family).unwrap_or_default();
        let remedy = match self.acceptable_host_compiler(toolkit) {
            Some(path) => format!("set CUDAHOSTCXX={}", path.display()),
            None => format!(
                "install g++-{} and set CUDAHOSTCXX to it, get one with --manylinux 2_28 --fetch",
                toolkit.max_gcc.unwrap_or(limit)
            ),
        };
        failure(
            format!(
                "{} ({}) is {family} {}, but CUDA {} accepts {family} up to {limit}",
                compiler.tool.path.display(),
                compiler.tool.origin.reason,
                compiler.tool.version,
                toolkit.version
            ),
            format!(
                "{remedy}, choose a newer toolkit, or risk CUDAFLAGS=-allow-unsupported-compiler"
            ),
        )
    }

    /// An installed compiler that the toolkit would accept, to suggest to the user.
    fn acceptable_host_compiler(&self, toolkit: &Toolkit) -> Option<PathBuf> {
        let newest_first = |limit: Option<u32>| (OLDEST_MAJOR..=limit.unwrap_or_default()).rev();
        let mut commands = Vec::new();
        for major in newest_first(toolkit.max_gcc) {
            commands.push(format!("g++-{major}"));
        }
        for major in newest_first(toolkit.max_gcc) {
            commands.push(format!("/opt/rh/gcc-toolset-{major}/root/usr/bin/g++"));
        }
        commands.extend(["g++", "clang++"].map(String::from));
        for major in newest_first(toolkit.max_clang) {
            commands.push(format!("clang++-{major}"));
        }

        let is_acceptable = |path: &PathBuf| {
            self.compiler_at(path, &[], CompilerKind::Cxx, "PATH")
                .is_ok_and(|found| found.platform == self.platform && toolkit.accepts(&found))
        };
        commands
            .iter()
            .filter_map(|command| self.locate(command))
            .find(is_acceptable)
    }
}
