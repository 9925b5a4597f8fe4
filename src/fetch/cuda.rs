//! Installs CUDA toolkits and NVIDIA's libraries.

use anyhow::Result;

use super::Toolbox;
use super::installers::conda_platform;
use super::store::group_dir;
use crate::detect::{CudaRequest, FetchedKind, Python, Toolkit};
use crate::spec::nvidia::Component;
use crate::sys::error::failure;

/// Every extra is named, because nvcc's own requirements have no version and would come from a newer release.
const COMPILER_EXTRAS: [&str; 5] = ["nvcc", "cudart", "cccl", "crt", "nvvm"];

impl Toolbox<'_> {
    /// The version that was asked for, else that of the Python's torch, else 13.0.
    pub(super) fn fetch_toolkit(&self, request: &CudaRequest, python: &Python) -> Result<()> {
        let torch = self
            .detector
            .torch_cuda_version(python)
            .map(|version| version.pair());
        let torch = torch.filter(|(major, _)| *major >= 12);
        let version = match self.detector.wanted_cuda(request) {
            Some((major, Some(minor), _)) => (major, minor),
            Some((major, None, _)) => torch
                .filter(|version| version.0 == major)
                .unwrap_or((major, if major == 12 { 9 } else { 0 })),
            None => torch.unwrap_or((13, 0)),
        };
        let name = format!("{}.{}", version.0, version.1);
        conda_platform("CUDA")?;
        if version.0 < 12 {
            return Err(failure(
                format!(
                    "there is no CUDA {} toolkit here, and neither PyPI nor conda-forge has an nvcc that old",
                    version.0
                ),
                "install it with NVIDIA's installer or your distribution's package, or choose --cuda=12 or --cuda=13",
            ));
        }
        let dir = group_dir(&self.tools, FetchedKind::Toolkit).join(&name);
        match version.0 {
            // PyPI has no nvcc before 13.
            12 => self.provide(&dir, &format!("CUDA {name} from conda-forge"), |slot| {
                slot.run(
                    self.conda_create(slot.dir)?
                        .args(["cuda-nvcc-impl", &format!("cuda-version={name}")]),
                )
            }),
            _ => self.provide(&dir, &format!("CUDA {name} from PyPI"), |slot| {
                let requirement = toolkit_requirement(&COMPILER_EXTRAS, version);
                slot.run(self.pip_install(python, slot.dir).args([
                    "--only-binary",
                    ":all:",
                    &requirement,
                ]))
            }),
        }
    }

    /// `name` is a component's, or else the driver's.
    pub(super) fn fetch_cuda_library(
        &self,
        name: &str,
        toolkit: &Toolkit,
        python: &Python,
    ) -> Result<()> {
        let (major, minor) = toolkit.version.pair();
        let group = group_dir(&self.tools, FetchedKind::CudaLibrary((major, minor)));
        let Some(component) = Component::named(name) else {
            // No wheel has the stub. One from a later minor version only adds names.
            let specs = [
                format!("cuda-driver-dev_{}", conda_platform("CUDA")?),
                format!("cuda-version={}", major.max(12)),
            ];
            return self.provide(
                &group.join("driver"),
                "the CUDA driver's stub from conda-forge",
                |slot| slot.run(self.conda_create(slot.dir)?.args(&specs)),
            );
        };
        let requirement = if component.is_separate {
            // cuDNN requires cuBLAS with no version, which would not be the toolkit's.
            vec!["--no-deps".to_owned(), component.distribution(major)]
        } else {
            let exists = |name: &&str| {
                Component::named(name).is_some_and(|other| other.soname_version(major).is_some())
            };
            let extras: Vec<_> = [name]
                .into_iter()
                .chain(component.needs.iter().copied())
                .filter(exists)
                .collect();
            vec![toolkit_requirement(&extras, (major, minor))]
        };
        self.provide(
            &group.join(name),
            &format!("{name} for CUDA {major}.{minor} from PyPI"),
            |slot| {
                slot.run(
                    self.pip_install(python, slot.dir)
                        .args(["--only-binary", ":all:"])
                        .args(&requirement),
                )
            },
        )
    }
}

/// `cuda-toolkit` pins each of its extras to the build that belongs to one release.
fn toolkit_requirement(extras: &[&str], version: (u32, u32)) -> String {
    // The default is pinned whole, so that a later upload does not change anyone's wheels.
    let patch = if version == (13, 0) { "2" } else { "*" };
    format!(
        "cuda-toolkit[{}]=={}.{}.{patch}",
        extras.join(","),
        version.0,
        version.1
    )
}
