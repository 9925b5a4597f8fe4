//! Installs CUDA toolkits and NVIDIA's libraries.

use std::path::Path;

use anyhow::Result;

use super::Toolbox;
use super::installers::conda_subdir;
use super::store::group_dir;
use crate::detect::{CudaRequest, FetchedKind, Python, Toolkit, WantedCuda};
use crate::spec::nvidia::Component;
use crate::sys::error::failure;
use crate::target::{Arch, Platform};

/// The extras of `cuda-toolkit` that make up a compiler. Every one is named, because nvcc's own
/// requirements have no version and would come from a newer release.
const COMPILER_EXTRAS: [&str; 5] = ["nvcc", "cudart", "cccl", "crt", "nvvm"];

impl Toolbox<'_> {
    /// Installs a toolkit that runs on this machine.
    pub(super) fn fetch_toolkit(&self, request: &CudaRequest, python: &Python) -> Result<()> {
        let (major, minor) = self.version_to_fetch(request, python);
        // This fails on a machine that no toolkit is published for.
        conda_subdir(Platform::HOST, "CUDA")?;
        if major < 12 {
            return Err(failure(
                format!(
                    "there is no CUDA {major} toolkit here, \
                     and neither PyPI nor conda-forge has an nvcc that old"
                ),
                "install it with NVIDIA's installer or your distribution's package, \
                 or choose --cuda=12 or --cuda=13",
            ));
        }

        let version = format!("{major}.{minor}");
        let dir = group_dir(&self.tools_dir, FetchedKind::Toolkit).join(&version);
        // PyPI has no nvcc before 13.
        if major == 12 {
            let packages = [
                "cuda-nvcc-impl".to_owned(),
                format!("cuda-version={version}"),
            ];
            return self.provide(
                &dir,
                &format!("CUDA {version} from conda-forge"),
                |locked| locked.run(self.conda_create(locked.dir)?.args(packages)),
            );
        }
        let requirement = toolkit_requirement(&COMPILER_EXTRAS, (major, minor));
        self.provide(&dir, &format!("CUDA {version} from PyPI"), |locked| {
            let mut pip = self.pip_install(&python.interpreter, None, locked.dir);
            locked.run(pip.args(["--only-binary", ":all:", &requirement]))
        })
    }

    /// The version that was asked for, else that of the Python's torch, else 13.0.
    fn version_to_fetch(&self, request: &CudaRequest, python: &Python) -> (u32, u32) {
        let of_torch = self
            .detector
            .torch_cuda_version(python)
            .map(|version| version.pair())
            .filter(|(major, _)| *major >= 12);
        let Some(WantedCuda { major, minor, .. }) = self.detector.wanted_cuda(request) else {
            return of_torch.unwrap_or((13, 0));
        };
        let minor = minor.unwrap_or(match of_torch {
            Some((torch_major, torch_minor)) if torch_major == major => torch_minor,
            // 12.9 is the last release of CUDA 12.
            _ if major == 12 => 9,
            _ => 0,
        });
        (major, minor)
    }

    /// Installs one of NVIDIA's libraries for the platform. `name` is a component's, or else the
    /// driver's.
    pub(super) fn fetch_cuda_library(
        &self,
        name: &str,
        toolkit: &Toolkit,
        python: &Python,
    ) -> Result<()> {
        let platform = self.platform();
        let (major, minor) = toolkit.version.pair();
        let group = group_dir(
            &self.tools_dir,
            FetchedKind::CudaLibraries {
                cuda: (major, minor),
                platform,
            },
        );

        let Some(component) = Component::named(name) else {
            return self.fetch_driver_stub(&group.join("driver"), major);
        };

        let on_arch = if platform.arch == Arch::HOST {
            String::new()
        } else {
            format!(" on {}", platform.arch)
        };
        self.provide(
            &group.join(name),
            &format!("{name} for CUDA {major}.{minor}{on_arch} from PyPI"),
            |locked| {
                let mut pip =
                    self.pip_install(&python.interpreter, Some(platform.arch), locked.dir);
                locked.run(
                    pip.args(["--only-binary", ":all:"])
                        .args(pip_arguments(component, (major, minor))),
                )
            },
        )
    }

    /// Installs the driver's stub from conda-forge, since no wheel has it. Any minor version will
    /// do: a later one only adds symbols.
    fn fetch_driver_stub(&self, dir: &Path, major: u32) -> Result<()> {
        let packages = [
            format!("cuda-driver-dev_{}", conda_subdir(self.platform(), "CUDA")?),
            format!("cuda-version={}", major.max(12)),
        ];
        self.provide(dir, "the CUDA driver's stub from conda-forge", |locked| {
            locked.run(self.conda_create(locked.dir)?.args(packages))
        })
    }
}

/// What to ask pip for, to get a component and those that its headers include.
fn pip_arguments(component: &Component, (major, minor): (u32, u32)) -> Vec<String> {
    if component.is_separate {
        // cuDNN requires cuBLAS with no version, which would not be the toolkit's.
        return vec!["--no-deps".to_owned(), component.distribution(major)];
    }
    let is_in_release =
        |name: &&str| Component::named(name).is_some_and(|it| it.soname_version(major).is_some());
    let extras: Vec<_> = [component.name]
        .into_iter()
        .chain(component.needs.iter().copied())
        .filter(is_in_release)
        .collect();
    vec![toolkit_requirement(&extras, (major, minor))]
}

/// `cuda-toolkit` pins each of its extras to the build that belongs to one release.
fn toolkit_requirement(extras: &[&str], (major, minor): (u32, u32)) -> String {
    // The default is pinned whole, so that a later upload does not change anyone's wheels.
    let patch = if (major, minor) == (13, 0) { "2" } else { "*" };
    format!(
        "cuda-toolkit[{}]=={major}.{minor}.{patch}",
        extras.join(",")
    )
}
