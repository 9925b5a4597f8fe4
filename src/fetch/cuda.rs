//! Installs CUDA toolkits and NVIDIA's libraries.

use std::path::Path;

use anyhow::Result;

use super::Toolbox;
use super::constraints::Constraints;
use super::installers::conda_subdir;
use super::store::group_dir;
use crate::detect::{CudaRequest, FetchedKind, Python, Toolkit, WantedCuda};
use crate::spec::library_request::LibraryRequest;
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
        let constraints = self.build_constraints(python);
        let requirement = toolkit_requirement(&COMPILER_EXTRAS, (major, minor), &constraints);
        let dir = constraints.dir_for(&dir);
        self.provide(&dir, &format!("CUDA {version} from PyPI"), |locked| {
            let mut pip = self.pip_install(&python.interpreter, None, locked.dir);
            constraints.install(locked, pip.args(["--only-binary", ":all:", &requirement]))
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

    /// Installs one of NVIDIA's libraries for the platform. The request is for a component, or
    /// else for the driver.
    pub(super) fn fetch_cuda_library(
        &self,
        request: LibraryRequest,
        toolkit: &Toolkit,
        python: &Python,
    ) -> Result<()> {
        let name = request.name;
        // What is numbered as the toolkit is has only the toolkit's version.
        let has_own_version = Component::named(name).is_some_and(|it| it.version_macros.is_some());
        let versions = if has_own_version {
            request.versions
        } else {
            ""
        };
        let platform = self.platform();
        let (major, minor) = toolkit.version.pair();
        let group = group_dir(
            &self.tools_dir,
            FetchedKind::CudaLibraries {
                cuda: (major, minor),
                platform,
                versions,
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
        let constraints = self.build_constraints(python);
        let wanted = format!("{name} {versions}");
        let range = LibraryRequest { name, versions }.range()?.to_string();
        self.provide(
            &constraints.dir_for(&group.join(name)),
            &format!(
                "{} for CUDA {major}.{minor}{on_arch} from PyPI",
                wanted.trim_end()
            ),
            |locked| {
                let install = |arguments: Vec<String>| {
                    let mut pip =
                        self.pip_install(&python.interpreter, Some(platform.arch), locked.dir);
                    constraints
                        .install(locked, pip.args(["--only-binary", ":all:"]).args(arguments))
                };
                let in_range = format!("{}{range}", component.distribution(major));
                if component.is_separate {
                    // cuDNN requires cuBLAS with no version, which would not be the toolkit's.
                    return install(vec!["--no-deps".to_owned(), in_range]);
                }
                let of_toolkit = |names: &[&str]| {
                    let extras = in_release(names, major);
                    toolkit_requirement(&extras, (major, minor), &constraints)
                };
                let with_needs = of_toolkit(&[&[name], component.needs].concat());
                if versions.is_empty() {
                    return install(vec![with_needs]);
                }
                // The toolkit's own release is best, and any other of its SONAME works with it.
                install(vec![with_needs, in_range.clone()]).or_else(|_| {
                    let soname = component.soname_version(major).unwrap_or_default();
                    install(vec![
                        of_toolkit(component.needs),
                        format!("{in_range},=={soname}.*"),
                    ])
                })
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

/// Those of the components that CUDA `major` has.
fn in_release<'a>(names: &[&'a str], major: u32) -> Vec<&'a str> {
    let has =
        |name: &&str| Component::named(name).is_some_and(|it| it.soname_version(major).is_some());
    names.iter().copied().filter(has).collect()
}

/// `cuda-toolkit` pins each of its extras to the build that belongs to one release.
fn toolkit_requirement(
    extras: &[&str],
    (major, minor): (u32, u32),
    constraints: &Constraints,
) -> String {
    // The default is pinned whole, so that a later upload does not change anyone's wheels.
    let is_default = (major, minor) == (13, 0) && constraints.on("cuda-toolkit").is_none();
    let patch = if is_default { "2" } else { "*" };
    format!(
        "cuda-toolkit[{}]=={major}.{minor}.{patch}",
        extras.join(",")
    )
}
