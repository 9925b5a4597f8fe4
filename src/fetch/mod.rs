//! Detection that installs what is missing into the cache, when `--fetch` allows it.
//!
//! [`Toolbox`] asks `detect` first. If that finds nothing, it has `cuda`, `manylinux`, `python` or
//! `requirements` install the thing, and asks again. They run pip, uv or micromamba through
//! `installers`, each into a directory of `store` that is either complete or absent. What was
//! fetched once is used by later runs without `--fetch`. `emulation` and `test_requirements` do
//! the same for what `wheel --test` needs, and `torch` for `--torch`, whose `equal_files` are stored once.
//! What comes from PyPI heeds the user's `constraints`.

mod constraints;
mod cross_packages;
mod cuda;
mod cxx_runtime;
mod emulation;
mod equal_files;
mod installers;
mod manylinux;
mod python;
mod requirements;
mod store;
mod system_view;
mod test_requirements;
mod torch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use self::constraints::Constraints;
pub use self::emulation::{EmulatedPython, EmulationUse};
use self::store::LockedDir;
pub use self::test_requirements::TestRequirements;
pub use self::torch::{TorchUse, torch_version_in};
use crate::detect::{
    Compiler, CompilerKind, Consumer, CudaRequest, Dependency, Detector, FetchedKind, Interpreter,
    Python, Toolkit, is_not_found,
};
use crate::manifest::DeclaredLibrary;
use crate::spec::library_request::LibraryRequest;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::target::{Manylinux, Platform};

const RUNTIME: LibraryRequest = LibraryRequest {
    name: "cudart",
    versions: "",
};

/// The tools and libraries of one platform. Clones share their answers.
#[derive(Clone)]
pub struct Toolbox<'a> {
    detector: Detector,
    /// The directory of the cache that holds what was fetched.
    tools_dir: PathBuf,
    /// The project, whose settings may constrain what is fetched.
    project_dir: PathBuf,
    may_fetch: bool,
    /// The glibc that compilers are fetched for. `None` takes the user's compilers.
    manylinux: Option<Manylinux>,
    /// The libraries of the project's `dependency` tables.
    declared: Arc<[DeclaredLibrary]>,
    progress: Arc<dyn Fn(&str) + Send + Sync + 'a>,
}

impl<'a> Toolbox<'a> {
    /// Tells the user of work that takes long.
    pub fn report_progress(&self, text: &str) {
        (self.progress)(text);
    }

    /// A toolbox for this machine's platform. `progress` is told of each download as it starts.
    pub fn new(
        env: &Env,
        project_dir: PathBuf,
        cache: Arc<Cache>,
        may_fetch: bool,
        progress: impl Fn(&str) + Send + Sync + 'a,
    ) -> Self {
        let tools_dir = cache.tools_dir();
        let (searched, users_env, project) = (tools_dir.clone(), env.clone(), project_dir.clone());
        let fetched = Arc::new(move |kind: FetchedKind, interpreter: &Interpreter| {
            let mut dirs = store::finished_in(&store::group_dir(&searched, kind));
            if !dirs.is_empty() {
                let constraints = Constraints::for_building(&users_env, &project, interpreter);
                dirs.retain(|dir| constraints.allow_reuse_of(dir));
            }
            dirs
        });
        Self {
            detector: Detector::new(env.clone(), cache, fetched),
            tools_dir,
            project_dir,
            may_fetch,
            manylinux: None,
            declared: Arc::default(),
            progress: Arc::new(progress),
        }
    }

    fn build_constraints(&self, python: &Python) -> Constraints {
        Constraints::for_building(self.detector.env(), &self.project_dir, &python.interpreter)
    }

    /// A toolbox for the platform that the user's compiler or Python implies.
    pub fn for_platform(&self, platform: Platform, manylinux: Option<Manylinux>) -> Self {
        Self {
            detector: self.detector.for_platform(platform),
            manylinux,
            ..self.clone()
        }
    }

    /// A toolbox for a platform that `--arch` asks for.
    pub fn for_requested_platform(&self, platform: Platform, manylinux: Option<Manylinux>) -> Self {
        let mut toolbox = Self {
            detector: self.detector.for_requested_platform(platform),
            manylinux,
            ..self.clone()
        };
        toolbox.manylinux = manylinux.or_else(|| toolbox.implied_manylinux());
        toolbox
    }

    /// The same toolbox, using only what is installed or was fetched earlier.
    pub fn without_fetching(&self) -> Self {
        Self {
            may_fetch: false,
            ..self.clone()
        }
    }

    /// Makes `dependency` find these libraries by their names.
    pub fn declare(&mut self, libraries: Vec<DeclaredLibrary>) {
        self.declared = libraries.into();
    }

    pub fn declared_names(&self) -> impl Iterator<Item = &str> {
        self.declared.iter().map(|it| it.name.as_str())
    }

    pub fn may_fetch(&self) -> bool {
        self.may_fetch
    }

    /// Detection alone, for what is never fetched.
    pub fn detector(&self) -> &Detector {
        &self.detector
    }

    pub fn platform(&self) -> Platform {
        self.detector.platform()
    }

    pub fn manylinux(&self) -> Option<Manylinux> {
        self.manylinux
    }

    pub fn compiler(&self, kind: CompilerKind) -> Result<Arc<Compiler>> {
        match self.manylinux {
            Some(level) => self.manylinux_compiler(level, self.manylinux_gcc(), kind),
            None => self.detector.compiler(kind),
        }
    }

    /// A toolkit that runs on this machine and has the platform's runtime.
    pub fn toolkit(
        &self,
        request: &CudaRequest,
        python: &Python,
        needs_nvcc: bool,
    ) -> Result<Arc<Toolkit>> {
        self.detector.check_has_cuda()?;
        let native = self.find_or_fetch(
            || self.detector.toolkit(request, python, needs_nvcc),
            || self.fetch_toolkit(request, python),
        )?;
        let toolkit = self.find_or_fetch(
            || self.detector.with_platform_libraries(&native, python),
            || self.fetch_cuda_library(RUNTIME, &native, python),
        )?;
        Ok(Arc::new(toolkit))
    }

    /// The compiler for `-ccbin`, checked against the toolkit's limit unless `nvcc_flags` waive it.
    pub fn cuda_host_compiler(
        &self,
        toolkit: &Toolkit,
        nvcc_flags: &[String],
    ) -> Result<Arc<Compiler>> {
        let Some(level) = self.manylinux else {
            return self.detector.cuda_host_compiler(toolkit, nvcc_flags);
        };
        self.warn_of_unused_variable("CUDAHOSTCXX", "--manylinux");
        let gcc = self
            .manylinux_gcc()
            .min(toolkit.max_gcc.unwrap_or(u32::MAX));
        self.manylinux_compiler(level, gcc, CompilerKind::Cxx)
    }

    /// Anything that `uses` or `deps.<name>` can name, apart from the project's own tables.
    pub fn dependency(&self, name: &str, consumer: Consumer) -> Result<Arc<Dependency>> {
        if let Some(library) = self.declared.iter().find(|it| it.name == name) {
            let compiler = |kind| self.compiler(kind);
            return (self.detector).declared_library(library, consumer.python, &compiler);
        }
        let find = || {
            self.detector
                .dependency(name, consumer, || self.compiler(CompilerKind::Cxx))
        };
        // The runtime is never fetched apart from its toolkit.
        let fetchable =
            LibraryRequest::split(name).filter(|it| !["cuda", "cudart"].contains(&it.name));
        match (consumer.toolkit, fetchable) {
            (Some(toolkit), Some(request)) => self.find_or_fetch(find, || {
                self.fetch_cuda_library(request, toolkit, consumer.python)
            }),
            _ => find(),
        }
    }

    fn find_or_fetch<T>(
        &self,
        find: impl Fn() -> Result<T>,
        fetch: impl FnOnce() -> Result<()>,
    ) -> Result<T> {
        match find() {
            Err(error) if self.may_fetch && is_not_found(&error) => {
                fetch()?;
                find()
            }
            result => result,
        }
    }

    /// Whether `provide` may be called for a directory: it is there, or may be fetched.
    fn can_provide(&self, dir: &Path) -> bool {
        self.may_fetch || store::is_finished(dir)
    }

    /// Fills `dir` by `install`, unless it is finished already. `what` names its content.
    fn provide(
        &self,
        dir: &Path,
        what: &str,
        install: impl FnOnce(&LockedDir) -> Result<()>,
    ) -> Result<()> {
        if store::is_finished(dir) {
            return Ok(());
        }
        let locked = LockedDir::lock(dir, || {
            (self.progress)(&format!("Waiting for another run that is fetching {what}"));
        })?;
        locked
            .fill(|locked| {
                (self.progress)(&format!("Fetching {what} into {}", dir.display()));
                install(locked)
            })
            .with_context(|| format!("cannot fetch {what}"))
    }
}
