//! Finds tools and libraries. Each answer says where it came from.

mod compiler;
mod cuda;
mod dependency;
mod flags;
mod libraries;
mod origin;

mod prefix;
mod programs;
mod python;
mod remember;
mod search_path;
mod tool;
mod version;

use std::any::Any;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use compiler::{Compiler, CompilerKind, Family};
pub use cuda::{ChosenArchs, CudaRequest, CudaRuntime, GpuDevice, Toolkit, ToolkitLayout};
pub use dependency::{Dependency, ExtraSource, RuntimeDir};
pub use libraries::{Consumer, built_in_names, is_cuda_library};
pub use origin::{Origin, PassedOver, is_not_found, not_found};

pub use prefix::{entries, file_name, system_include_dirs, system_library_dirs};
pub use programs::Program;
pub use python::{Python, SiteDirs};
pub use tool::Tool;
pub use version::Version;

use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::env::Env;

/// Lists what earlier runs fetched of one kind, best first.
pub type Fetched = Box<dyn Fn(FetchedKind) -> Vec<PathBuf> + Send + Sync>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchedKind {
    Toolkit,
    /// NVIDIA's libraries for the toolkits of this major and minor version.
    CudaLibrary((u32, u32)),
}

/// Probes nothing until it is asked, and nothing twice. It may be shared between threads.
pub struct Detector {
    env: Env,
    cache: Arc<Cache>,
    fetched: Fetched,
    answers: Mutex<HashMap<Digest, Arc<dyn Any + Send + Sync>>>,
    /// Every warning so far, and how many of them have been taken.
    warnings: Mutex<(Vec<String>, usize)>,
}

impl Detector {
    pub fn new(env: Env, cache: Arc<Cache>, fetched: Fetched) -> Self {
        Self {
            env,
            cache,
            fetched,
            answers: Mutex::default(),
            warnings: Mutex::default(),
        }
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    pub fn warn(&self, text: String) {
        let (all, _) = &mut *locked(&self.warnings);
        if !all.contains(&text) {
            all.push(text);
        }
    }

    /// Conflicts noticed since the last call, each given once.
    pub fn take_warnings(&self) -> Vec<String> {
        let (all, taken) = &mut *locked(&self.warnings);
        all[std::mem::replace(taken, all.len())..].to_vec()
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
