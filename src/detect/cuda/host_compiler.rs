//! The C++ compiler beneath nvcc.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::Toolkit;
use crate::detect::{Compiler, CompilerKind, Detector, Family};
use crate::sys::error::failure;

impl Toolkit {
    /// The newest major version of this family that it accepts.
    fn limit_for(&self, family: Family) -> Option<u32> {
        if family == Family::Gcc {
            self.max_gcc
        } else {
            self.max_clang
        }
    }

    pub fn accepts(&self, compiler: &Compiler) -> bool {
        self.limit_for(compiler.family)
            .is_none_or(|limit| compiler.tool.version.major() <= limit)
    }
}

impl Detector {
    /// `CUDAHOSTCXX`, else the C++ compiler. It is checked against the toolkit unless `nvcc_flags` waive that.
    pub fn cuda_host_compiler(
        &self,
        toolkit: &Toolkit,
        nvcc_flags: &[String],
    ) -> Result<Arc<Compiler>> {
        let compiler =
            match self.compiler_in(&self.variable_in_effect("CUDAHOSTCXX"), CompilerKind::Cxx)? {
                Some(compiler) => Arc::new(compiler),
                None => self.compiler(CompilerKind::Cxx)?,
            };
        self.check_platform(&compiler, "CUDAHOSTCXX")?;
        let variables = [
            "CUDAFLAGS",
            "TORCH_NVCC_FLAGS",
            "NVCC_PREPEND_FLAGS",
            "NVCC_APPEND_FLAGS",
        ];
        let mut flags = nvcc_flags
            .iter()
            .map(String::as_str)
            .chain(variables.iter().flat_map(|name| self.env.get(name)));
        if toolkit.accepts(&compiler)
            || flags.any(|text| text.contains("-allow-unsupported-compiler"))
        {
            return Ok(compiler);
        }
        let (family, limit) = (
            compiler.family.name(),
            toolkit.limit_for(compiler.family).unwrap_or_default(),
        );
        let remedy = match self.acceptable_compiler(toolkit) {
            Some(path) => format!("set CUDAHOSTCXX={}", path.display()),
            None => format!(
                "install g++-{} and set CUDAHOSTCXX to it, get one with --manylinux 2_28 --fetch",
                toolkit.max_gcc.unwrap_or(limit)
            ),
        };
        Err(failure(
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
        ))
    }

    fn acceptable_compiler(&self, toolkit: &Toolkit) -> Option<PathBuf> {
        let versioned = |name: &'static str, limit: Option<u32>| {
            (5..=limit.unwrap_or_default())
                .rev()
                .map(move |major| format!("{name}-{major}"))
        };
        let toolsets = (5..=toolkit.max_gcc.unwrap_or_default()).rev();
        let names = versioned("g++", toolkit.max_gcc)
            .chain(toolsets.map(|major| format!("/opt/rh/gcc-toolset-{major}/root/usr/bin/g++")))
            .chain(["g++".to_owned(), "clang++".to_owned()])
            .chain(versioned("clang++", toolkit.max_clang));
        names.filter_map(|name| self.locate(&name)).find(|path| {
            self.compiler_at(path, &[], CompilerKind::Cxx, "PATH")
                .is_ok_and(|compiler| {
                    compiler.platform == self.platform && toolkit.accepts(&compiler)
                })
        })
    }
}
