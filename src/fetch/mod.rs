//! Detection that installs what is missing into the cache, when `--fetch` allows it.

use std::sync::Arc;

use anyhow::{Result, bail};

use crate::detect::{
    ChosenArchs, Compiler, Consumer, CudaRequest, Dependency, Language, Program, Python, Tool, Toolkit,
};
use crate::spec::cuda_archs::ArchList;
use crate::sys::cache::Cache;
use crate::sys::env::Env;

/// The oldest glibc that a wheel is to load on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Manylinux {
    #[value(name = "2_17")]
    Glibc2_17,
    #[value(name = "2_28")]
    Glibc2_28,
}

impl Manylinux {
    pub fn glibc_minor(self) -> u32 {
        match self {
            Self::Glibc2_17 => 17,
            Self::Glibc2_28 => 28,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    pub fetch: bool,
    pub manylinux: Option<Manylinux>,
}

/// The one way to a tool or library. It is lazy, remembers its answers, and may be shared between threads.
pub struct Toolbox<'a> {
    _progress: Box<dyn Fn(&str) + Send + Sync + 'a>,
}

#[allow(unused_variables)]
impl<'a> Toolbox<'a> {
    /// `progress` is told of each download as it starts.
    pub fn new(env: &Env, cache: Arc<Cache>, options: Options, progress: impl Fn(&str) + Send + Sync + 'a) -> Self {
        Self { _progress: Box::new(progress) }
    }

    /// The Pythons that the values of `--python` name, or the default one if there are none.
    pub fn pythons(&self, requests: &[String]) -> Result<Vec<Arc<Python>>> {
        bail!("pending")
    }

    /// The same Python, also seeing those of `[build-system].requires` that had to be fetched.
    pub fn with_build_requirements(&self, python: &Arc<Python>, requires: &[String]) -> Result<Arc<Python>> {
        bail!("pending")
    }

    pub fn compiler(&self, language: Language) -> Result<Arc<Compiler>> {
        bail!("pending")
    }

    pub fn toolkit(&self, request: &CudaRequest, python: &Python, needs_nvcc: bool) -> Result<Arc<Toolkit>> {
        bail!("pending")
    }

    /// The compiler for `-ccbin`, checked against the toolkit's limit unless `nvcc_flags` waive it.
    pub fn cuda_host_compiler(&self, toolkit: &Toolkit, nvcc_flags: &[String]) -> Result<Arc<Compiler>> {
        bail!("pending")
    }

    /// The flag, else the variables, else the manifest's list unless it is empty, else the default.
    pub fn cuda_archs(&self, toolkit: &Toolkit, flag: Option<&str>, manifest: &[String]) -> Result<ChosenArchs> {
        bail!("pending")
    }

    /// A list that nothing overrides, as in a `files` table. `place` names it in errors.
    pub fn exact_cuda_archs(&self, toolkit: &Toolkit, entries: &[String], place: &str) -> Result<ArchList> {
        bail!("pending")
    }

    /// Anything that `uses` or `deps.<name>` can name, apart from the project's own targets.
    pub fn dependency(&self, name: &str, consumer: Consumer) -> Result<Arc<Dependency>> {
        bail!("pending")
    }

    pub fn program(&self, program: Program, python: &Python) -> Result<Arc<Tool>> {
        bail!("pending")
    }

    /// Conflicts noticed since the last call, each given once.
    pub fn take_warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
