//! CUDA toolkits, NVIDIA's libraries, and GPUs.
//!
//! `candidates` lists where a toolkit may be, and `choose` takes the first that suits the request.
//! `describe` reads each one, with what `nvcc` learns by running the compiler, and `cross` swaps in
//! another processor's runtime. The rest answers for the chosen toolkit: `host_compiler`, `archs`
//! (which asks `gpu` for `native`), and `libraries`, which has `components` search for cuBLAS and
//! its like.

mod archs;
mod candidates;
mod choose;
mod components;
mod cross;
mod describe;
mod gpu;
mod host_compiler;
mod libraries;
mod nvcc;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::choose::WantedCuda;
pub use self::gpu::GpuDevice;
pub use self::nvcc::{DryRunLog, callable_path as callable_nvcc};
use super::{LooseVersion, Origin, Tool};
use crate::spec::cuda_archs::{ArchList, Support};
use crate::target::Gpu;

/// What `--cuda` was given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum CudaRequest {
    #[default]
    Any,
    /// A major version, and perhaps a minor.
    Version(u32, Option<u32>),
    Path(PathBuf),
}

/// How the CUDA runtime is linked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum CudaRuntime {
    #[default]
    Static,
    Shared,
    /// Whichever the toolkit has, for questions asked before the manifest has chosen.
    Either,
}

/// How a toolkit was installed, which decides where its files are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolkitLayout {
    /// NVIDIA's installer, and anything shaped like it.
    #[default]
    Installer,
    Pip,
    Conda,
    Debian,
}

/// An installed CUDA toolkit. One without nvcc still serves code that only calls the runtime.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Toolkit {
    pub root: PathBuf,
    pub layout: ToolkitLayout,
    /// nvcc's version, such as 13.0.88. Without nvcc, the headers' major and minor.
    pub version: LooseVersion,
    pub nvcc: Option<Tool>,
    /// The header directories to give the host compiler; nvcc knows its own. Directories that every
    /// compiler searches are left out.
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    /// Where the link-time stand-in for the driver is. Never searched at run time.
    pub stub_dirs: Vec<PathBuf>,
    /// What nvcc can compile for, as 75 and 120.
    pub archs: Vec<u32>,
    pub static_cudart: Option<PathBuf>,
    /// `libcudadevrt.a`, which relocatable device code links.
    pub device_runtime: Option<PathBuf>,
    /// The newest major version of each host compiler that it accepts.
    pub max_gcc: Option<u32>,
    pub max_clang: Option<u32>,
    pub origin: Origin,
}

/// The GPU architectures that a build targets, and what chose them.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ChosenArchs {
    pub list: ArchList,
    pub origin: Origin,
}

impl CudaRequest {
    /// The major and minor version that it names, where `128` is short for 12.8.
    pub fn version(&self) -> Option<(u32, Option<u32>)> {
        let Self::Version(major, minor) = *self else {
            return None;
        };
        let wanted = WantedCuda::new(major, minor, "--cuda");
        Some((wanted.major, wanted.minor))
    }

    /// Reads the value of `--cuda=`. Anything but a version is a path.
    pub fn parse(text: &str) -> Self {
        if text.is_empty() {
            return Self::Any;
        }
        let numbers: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
        match numbers.as_deref() {
            Some([major, rest @ ..]) => Self::Version(*major, rest.first().copied()),
            _ => Self::Path(text.into()),
        }
    }
}

impl Toolkit {
    /// The GPU of a target that is built with this toolkit.
    pub fn gpu(&self) -> Gpu {
        Gpu::Cuda(self.version.major(), self.version.minor())
    }

    /// What a list of architectures is checked against.
    pub fn support(&self) -> Support<'_> {
        Support {
            cuda: self.version.pair(),
            numbers: &self.archs,
        }
    }
}
