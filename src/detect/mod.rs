//! Finds tools and libraries. Each answer says where it came from.

mod compiler;
mod cuda;
mod dependency;
mod origin;
mod platform;
mod python;
mod tool;
mod version;

pub use compiler::{Compiler, Family, Language};
pub use cuda::{ChosenArchs, CudaRequest, CudaRuntime, Layout, Toolkit};
pub use dependency::{Dependency, ExtraSource, RuntimeDir};
pub use origin::{Origin, PassedOver, is_not_found, not_found};
pub use platform::{Os, Platform};
pub use python::{Python, SiteDir};
pub use tool::Tool;
pub use version::Version;

/// A generator or build tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Program {
    Swig,
    Protoc,
    Cython,
    CMake,
    Ninja,
    PkgConfig,
}

/// The build that a dependency is wanted for.
#[derive(Debug, Clone, Copy)]
pub struct Consumer<'a> {
    pub python: &'a Python,
    /// `None` with CUDA off.
    pub toolkit: Option<&'a Toolkit>,
    pub runtime: CudaRuntime,
}

/// Whether `uses` needs a toolkit for this name.
pub fn is_cuda_library(name: &str) -> bool {
    ["cuda", "cuda-driver", "cuda_driver"].contains(&name) || crate::spec::nvidia::Component::named(name).is_some()
}
