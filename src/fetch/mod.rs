//! Detection that installs what is missing into the cache, when `--fetch` allows it.

mod cuda;
mod installers;
mod manylinux;
mod requirements;
mod store;
mod survey;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::target::Manylinux;
use anyhow::{Context, Result};
use store::Slot;
pub use survey::{CudaReport, DetectQuery, DetectReport, Finding};

use crate::detect::{
    ChosenArchs, Compiler, CompilerKind, Consumer, CudaRequest, Dependency, Detector, Program,
    Python, Tool, Toolkit, is_cuda_library, is_not_found,
};
use crate::spec::cuda_archs::{ArchList, Spelling};
use crate::sys::cache::Cache;
use crate::sys::env::Env;

#[derive(Debug, Clone, Copy, Default)]
pub struct FetchOptions {
    pub fetch: bool,
    pub manylinux: Option<Manylinux>,
}

/// The one way to a tool or library. It is lazy, remembers its answers, and may be shared between threads.
pub struct Toolbox<'a> {
    detector: Detector,
    tools: PathBuf,
    options: FetchOptions,
    progress: Box<dyn Fn(&str) + Send + Sync + 'a>,
}

impl<'a> Toolbox<'a> {
    /// `progress` is told of each download as it starts.
    pub fn new(
        env: &Env,
        cache: Arc<Cache>,
        options: FetchOptions,
        progress: impl Fn(&str) + Send + Sync + 'a,
    ) -> Self {
        let (tools, searched) = (cache.tools_dir(), cache.tools_dir());
        let fetched = Box::new(move |kind| store::finished_in(&store::group_dir(&searched, kind)));
        Self {
            detector: Detector::new(env.clone(), cache, fetched),
            tools,
            options,
            progress: Box::new(progress),
        }
    }

    /// The Pythons that the values of `--python` name, or the default one if there are none.
    pub fn pythons(&self, requests: &[String]) -> Result<Vec<Arc<Python>>> {
        self.detector.pythons(requests)
    }

    pub fn compiler(&self, language: CompilerKind) -> Result<Arc<Compiler>> {
        match self.options.manylinux {
            Some(level) => self.manylinux_compiler(level, manylinux::GCC_MAJOR, language),
            None => self.detector.compiler(language),
        }
    }

    pub fn toolkit(
        &self,
        request: &CudaRequest,
        python: &Python,
        needs_nvcc: bool,
    ) -> Result<Arc<Toolkit>> {
        self.or_fetch(
            || self.detector.toolkit(request, python, needs_nvcc),
            || self.fetch_toolkit(request, python),
        )
    }

    /// The compiler for `-ccbin`, checked against the toolkit's limit unless `nvcc_flags` waive it.
    pub fn cuda_host_compiler(
        &self,
        toolkit: &Toolkit,
        nvcc_flags: &[String],
    ) -> Result<Arc<Compiler>> {
        let Some(level) = self.options.manylinux else {
            return self.detector.cuda_host_compiler(toolkit, nvcc_flags);
        };
        if self.detector.env().get("CUDAHOSTCXX").is_some() {
            self.detector.warn(
                "--manylinux brings its own compiler, so the one in CUDAHOSTCXX is not used".into(),
            );
        }
        self.manylinux_compiler(
            level,
            toolkit
                .max_gcc
                .unwrap_or(u32::MAX)
                .min(manylinux::GCC_MAJOR),
            CompilerKind::Cxx,
        )
    }

    /// The flag, else the variables, else the manifest's list unless it is empty, else the default.
    pub fn cuda_archs(
        &self,
        toolkit: &Toolkit,
        flag: Option<&str>,
        manifest: &[String],
    ) -> Result<ChosenArchs> {
        self.detector.cuda_archs(toolkit, flag, manifest)
    }

    /// A list that nothing overrides, as in a `files` table. `place` names it in errors.
    pub fn exact_cuda_archs(
        &self,
        toolkit: &Toolkit,
        entries: &[String],
        place: &str,
    ) -> Result<ArchList> {
        self.detector
            .parse_archs(toolkit, &entries.join(";"), Spelling::Torch, place)
    }

    /// Anything that `uses` or `deps.<name>` can name, apart from the project's own targets.
    pub fn dependency(&self, name: &str, consumer: Consumer) -> Result<Arc<Dependency>> {
        let find = || {
            self.detector
                .dependency(name, consumer, || self.compiler(CompilerKind::Cxx))
        };
        // The runtime comes from the toolkit's root or not at all.
        match consumer
            .toolkit
            .filter(|_| is_cuda_library(name) && !["cuda", "cudart"].contains(&name))
        {
            Some(toolkit) => self.or_fetch(find, || {
                self.fetch_cuda_library(name, toolkit, consumer.python)
            }),
            None => find(),
        }
    }

    pub fn program(&self, program: Program, python: &Python) -> Result<Arc<Tool>> {
        self.detector.program(program, python)
    }

    /// Conflicts noticed since the last call, each given once.
    pub fn take_warnings(&self) -> Vec<String> {
        self.detector.take_warnings()
    }

    fn or_fetch<T>(
        &self,
        find: impl Fn() -> Result<T>,
        fetch: impl FnOnce() -> Result<()>,
    ) -> Result<T> {
        match find() {
            Err(error) if self.options.fetch && is_not_found(&error) => {
                fetch().and_then(|()| find())
            }
            result => result,
        }
    }

    /// Makes sure that `dir` is finished. The caller has checked that fetching is allowed.
    fn provide(
        &self,
        dir: &Path,
        what: &str,
        install: impl FnOnce(&Slot) -> Result<()>,
    ) -> Result<()> {
        if store::is_finished(dir) {
            return Ok(());
        }
        let slot = Slot::lock(dir, || {
            (self.progress)(&format!("Waiting for another run that is fetching {what}"))
        });
        let filled = slot?.fill(|slot| {
            (self.progress)(&format!("Fetching {what} into {}", dir.display()));
            install(slot)
        });
        filled.with_context(|| format!("cannot fetch {what}"))
    }
}
