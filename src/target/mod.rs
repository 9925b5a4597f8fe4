//! What a wheel is for, as plain data.
//!
//! A [`Target`] joins a [`Platform`], a [`PythonAbi`], a [`Gpu`] and the versions of frameworks.
//! `pipeline::grid` chooses the targets of a command before anything is planned, `detect` and
//! `fetch` find tools that agree with each, and `check` holds the finished members against it.
//! `names` and `linux_tag` are the only code that spells a target: as wheel tags, an extension's
//! suffix, a version label or a variant name.

mod arch;
mod framework;
mod gpu;
mod linux_tag;
mod names;
mod platform;
mod python_abi;

use serde::Serialize;

pub use arch::Arch;
pub use framework::{Framework, FrameworkKind, MinorRelease};
pub use gpu::Gpu;
pub use linux_tag::LinuxTag;
pub use names::{NativeCode, VariantParts};
pub use platform::{Libc, Manylinux, MinimumOs, Os, Platform};
pub use python_abi::PythonAbi;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Target {
    pub platform: Platform,
    /// The oldest system that the wheel must load on. `None` promises only this machine's.
    pub minimum_os: Option<MinimumOs>,
    pub python: PythonAbi,
    /// `None` for a CPU build.
    pub gpu: Option<Gpu>,
    /// The frameworks that the project names in `uses`, in the versions that it is built against.
    pub frameworks: Vec<Framework>,
}

impl Target {
    pub fn torch(&self) -> Option<&Framework> {
        self.frameworks
            .iter()
            .find(|it| it.name == FrameworkKind::Torch)
    }

    pub fn manylinux(&self) -> Option<Manylinux> {
        match self.minimum_os {
            Some(MinimumOs::Manylinux(level)) => Some(level),
            _ => None,
        }
    }

    /// The oldest macOS that the wheel is for, as major and minor. `None` on any other system.
    pub fn macos_deployment_target(&self) -> Option<(u32, u32)> {
        match self.minimum_os {
            Some(MinimumOs::Macos(major, minor)) => Some((major, minor)),
            _ => None,
        }
    }
}
