//! CUDA toolkits, NVIDIA's libraries, and GPUs.

mod archs;
mod choose;
mod cross;
mod describe;
mod gpu;
mod host_compiler;
mod libraries;
mod nvcc;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::gpu::GpuDevice;
use super::{Origin, Tool, Version};
use crate::spec::cuda_archs::{ArchList, Support};

/// What `--cuda` was given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum CudaRequest {
    #[default]
    Any,
    /// A major version, and perhaps a minor.
    Version(u32, Option<u32>),
    Path(PathBuf),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum CudaRuntime {
    #[default]
    Static,
    Shared,
    /// Whichever the toolkit has, for questions asked before the manifest has chosen.
    Either,
}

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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Toolkit {
    pub root: PathBuf,
    pub layout: ToolkitLayout,
    /// nvcc's own, such as 13.0.88. Without nvcc, the headers' major and minor.
    pub version: Version,
    pub nvcc: Option<Tool>,
    /// For the host compiler; nvcc knows its own. Directories that every compiler searches are left out.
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

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ChosenArchs {
    pub list: ArchList,
    pub origin: Origin,
}

impl CudaRequest {
    /// Reads the value of `--cuda=`. Anything but a version is a path.
    pub fn parse(text: &str) -> Self {
        let numbers: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
        match numbers.as_deref() {
            _ if text.is_empty() => Self::Any,
            Some([major, rest @ ..]) => Self::Version(*major, rest.first().copied()),
            _ => Self::Path(text.into()),
        }
    }
}

impl Toolkit {
    /// The GPU of a target that is built with this toolkit.
    pub fn gpu(&self) -> crate::target::Gpu {
        crate::target::Gpu::Cuda(self.version.major(), self.version.minor())
    }

    pub fn support(&self) -> Support<'_> {
        Support {
            cuda: self.version.pair(),
            numbers: &self.archs,
        }
    }
}
