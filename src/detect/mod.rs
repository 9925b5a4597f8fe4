//! Finds tools and libraries for one platform. Each answer says where it came from.
//!
//! [`Detector`] is the one entry, and each file adds its questions to it: `python`, `compiler`,
//! `cuda`, `programs` for generators, `named_program` for any other that a manifest runs, and
//! `libraries` for all that `uses` can name. Compilers and
//! libraries are the platform's, and one that is for another is an error. Generators are always
//! this machine's. `caching` keeps answers, for the run and on disk; `search_path`, `prefix`,
//! `conda` and `platform` know where things are looked for.

mod caching;
mod compiler;
mod conda;
mod cuda;
mod dependency;
mod flags;
mod libraries;
mod link_options;
mod named_program;
mod origin;
mod platform;
mod prefix;
mod programs;
mod python;
mod search_path;
mod tool;
mod version;

use std::any::Any;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use compiler::{
    Compiler, CompilerFamily, CompilerKind, SharedCxxRuntime, Standard, compiler_part_named_in,
};
pub use cuda::{
    ChosenArchs, CudaRequest, CudaRuntime, DryRunLog, GpuDevice, Toolkit, ToolkitLayout,
    WantedCuda, callable_nvcc,
};
pub use dependency::{Dependency, ExtraSource, RuntimeDir};
pub use libraries::torch::stable_abi_macro;
pub use libraries::torch_request::TorchRequest;
pub use libraries::{Consumer, built_in_names, is_cuda_library, packages_behind};
pub use link_options::{LinkSearchOptions, linker_words};
pub use origin::{Origin, PassedOver, is_not_found, not_found};
pub use platform::{
    REPLACEABLE_VARIABLES, arch_of_file, arch_of_library, is_foreign, processor_traits,
    replaced_pkg_config_dirs, system_include_dirs, system_library_dirs, this_machine,
    variable_in_effect,
};
pub use prefix::{entries, file_name, macro_value};
pub use programs::Program;
pub use python::{Distribution, Interpreter, Python, SiteDir, SiteDirs};
pub use tool::Tool;
pub use version::LooseVersion;

use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::target::Platform;

/// Lists the directories that earlier runs fetched of one kind, best first. The interpreter's pip
/// may have constraints that rule some out.
pub type Fetched = Arc<dyn Fn(FetchedKind, &Interpreter) -> Vec<PathBuf> + Send + Sync>;

/// A kind of thing that `--fetch` installs and that detection then finds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchedKind<'a> {
    Toolkit,
    /// NVIDIA's libraries for the toolkits of one major and minor version.
    CudaLibraries {
        cuda: (u32, u32),
        platform: Platform,
        /// What `uses` asked for, such as `< 9`, or else nothing. Each request has its own
        /// libraries, so that one project's old release does not become another's default.
        versions: &'a str,
    },
}

/// Probes nothing until it is asked, and nothing twice. Clones share their answers and warnings.
#[derive(Clone)]
pub struct Detector {
    env: Arc<Env>,
    cache: Arc<Cache>,
    fetched: Fetched,
    /// What compilers and libraries have to be for.
    platform: Platform,
    /// Whether a compiler that no variable names is looked for by the platform's triple. Only
    /// `--arch` asks for that.
    seeks_cross_compiler: bool,
    /// The answers of `cached_for_run`, by the digest of their question.
    answers: Arc<Mutex<HashMap<Digest, Arc<dyn Any + Send + Sync>>>>,
    warnings: Arc<Mutex<Warnings>>,
}

#[derive(Default)]
struct Warnings {
    all: Vec<String>,
    /// How many of `all` have been handed out.
    taken: usize,
}

impl Detector {
    /// A detector for this machine's platform.
    pub fn new(env: Env, cache: Arc<Cache>, fetched: Fetched) -> Self {
        Self {
            env: Arc::new(env),
            cache,
            fetched,
            platform: this_machine(),
            seeks_cross_compiler: false,
            answers: Arc::default(),
            warnings: Arc::default(),
        }
    }

    /// A detector for the platform that the user's compiler or Python implies.
    pub fn for_platform(&self, platform: Platform) -> Self {
        Self {
            env: Arc::new(platform::platform_env(&self.env, platform)),
            platform,
            seeks_cross_compiler: false,
            ..self.clone()
        }
    }

    /// A detector for a platform that `--arch` asks for, which may have to find a cross compiler.
    pub fn for_requested_platform(&self, platform: Platform) -> Self {
        Self {
            seeks_cross_compiler: is_foreign(platform),
            ..self.for_platform(platform)
        }
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    pub fn platform(&self) -> Platform {
        self.platform
    }

    /// Notes a conflict that is no reason to stop. Each text is noted once.
    pub fn warn(&self, text: String) {
        let mut warnings = locked(&self.warnings);
        if !warnings.all.contains(&text) {
            warnings.all.push(text);
        }
    }

    /// The warnings noted since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = locked(&self.warnings);
        let new = warnings.all[warnings.taken..].to_vec();
        warnings.taken = warnings.all.len();
        new
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
