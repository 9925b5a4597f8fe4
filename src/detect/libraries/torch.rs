//! PyTorch: all that its `CppExtension` and `CUDAExtension` supply to a build.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Consumer;
use super::torch_build::TorchBuild;
use crate::detect::conda::is_conda_prefix;
use crate::detect::{Dependency, Detector, LooseVersion, Python, Toolkit};
use crate::spec::library_request::LibraryRequest;
use crate::sys::error::failure;
use crate::target::{MinorRelease, Os};

const EXTENSION_MACRO: &str = "-DTORCH_API_INCLUDE_EXTENSION_H";

impl Detector {
    pub(super) fn torch(&self, consumer: Consumer) -> Result<Dependency> {
        let root = self.package(consumer.python, "torch")?.dir;
        let build = self.torch_build(&root)?;

        let mut compile_flags = vec![EXTENSION_MACRO.to_owned()];
        compile_flags.extend(build.pybind11_flags);
        if consumer.python.platform.os == Os::Linux {
            let abi = u8::from(build.cxx11_abi);
            compile_flags.push(format!("-D_GLIBCXX_USE_CXX11_ABI={abi}"));
        }

        let mut torch = Dependency {
            include_dirs: include_dirs(&root),
            library_dirs: vec![root.join("lib")],
            compile_flags,
            nvcc_flags: build.nvcc_flags,
            link_args: ["-lc10", "-ltorch", "-ltorch_cpu"].map(String::from).into(),
            full_api_link_args: vec!["-ltorch_python".into()],
            extension_name_macro: Some("TORCH_EXTENSION_NAME".into()),
            keeps_cuda_asserts: true,
            min_cxx_std: Some(build.cxx_std),
            cxx11_abi: Some(build.cxx11_abi),
            cuda_version: build.cuda_version,
            ..Dependency::of_package(root.clone(), build.version)
        };
        torch.add_runtime_dir(&root.join("lib"));

        if let Some(toolkit) = consumer.toolkit {
            self.check_torch_cuda(&torch, toolkit, consumer.python)?;
            torch.merge(toolkit.runtime(consumer.runtime)?);
            if torch.cuda_version.is_some() {
                self.add_torch_cuda(&mut torch, consumer);
            }
        }
        Ok(torch)
    }

    /// The CUDA version of the installed torch. `None` without torch, or for a build without CUDA.
    pub fn torch_cuda_version(&self, python: &Python) -> Option<LooseVersion> {
        let version_file = python.site_dirs.find("torch/version.py")?;
        self.torch_build(version_file.parent()?).ok()?.cuda_version
    }

    fn torch_build(&self, root: &Path) -> Result<TorchBuild> {
        self.cached_on_disk(("torch", root), &[], |watched| {
            TorchBuild::read(root, watched)
        })
    }

    /// Adds torch's CUDA libraries, and the headers that go with them.
    fn add_torch_cuda(&self, torch: &mut Dependency, consumer: Consumer) {
        torch.link_args.push("-lc10_cuda".into());
        torch.link_args.push("-ltorch_cuda".into());
        // `ATen/cuda/CUDAContext.h` includes these libraries' headers. torch's own wheels bring
        // them, and code that does not include that header can do without.
        for name in ["cublas", "cusparse", "cusolver"] {
            let request = LibraryRequest { name, versions: "" };
            if let Ok(library) = self.cuda_dependency(request, consumer) {
                torch.include_dirs.extend(library.include_dirs);
            }
        }
    }

    /// Fails if torch and the toolkit differ in CUDA's major version. Lesser differences warn.
    fn check_torch_cuda(
        &self,
        torch: &Dependency,
        toolkit: &Toolkit,
        python: &Python,
    ) -> Result<()> {
        let name = format!("torch {} in {}", torch.version, torch.root.display());
        let Some(wanted) = &torch.cuda_version else {
            self.warn(format!(
                "{name} was built without CUDA, so it has no CUDA tensors to give the kernels"
            ));
            return Ok(());
        };

        let conflict = format!(
            "{name} was built with CUDA {wanted}, but the toolkit in {} ({}) is CUDA {}",
            toolkit.root.display(),
            toolkit.origin.reason,
            toolkit.version
        );
        if wanted.major() != toolkit.version.major() {
            let remedy = match self.nearest_toolkit(wanted, python) {
                Some(other) => format!(
                    "CUDA {} is installed: pass --cuda={}",
                    other.version,
                    other.root.display()
                ),
                None => format!(
                    "pass --cuda={wanted} --fetch, or install a torch built for CUDA {}",
                    toolkit.version.major()
                ),
            };
            return Err(failure(conflict, remedy));
        }
        if wanted.minor() != toolkit.version.minor() {
            self.warn(format!("{conflict}; minor versions are usually compatible"));
        }
        Ok(())
    }

    /// The installed toolkit with an nvcc that is closest to `wanted` within its major version.
    fn nearest_toolkit(&self, wanted: &LooseVersion, python: &Python) -> Option<Toolkit> {
        self.all_toolkits(python)
            .into_iter()
            .filter(|toolkit| toolkit.version.major() == wanted.major() && toolkit.nvcc.is_some())
            .min_by_key(|toolkit| toolkit.version.minor().abs_diff(wanted.minor()))
    }
}

impl Dependency {
    /// torch, for a wheel that is to load in `oldest` and every later release.
    pub fn with_stable_abi(&self, oldest: MinorRelease) -> Self {
        let mut torch = self.clone();
        torch.compile_flags.retain(|flag| flag != EXTENSION_MACRO);
        torch.compile_flags.push(stable_abi_macro(oldest));
        // The stable functions for streams are declared only with this.
        if torch.link_args.iter().any(|it| it == "-ltorch_cuda") {
            torch.compile_flags.push("-DUSE_CUDA".to_owned());
        }
        torch.full_api_link_args.clear();
        torch
    }
}

/// The flag that limits torch's headers to the stable ABI of `oldest`.
pub fn stable_abi_macro(MinorRelease(major, minor): MinorRelease) -> String {
    format!("-DTORCH_TARGET_VERSION=0x{major:02x}{minor:02x}000000000000")
}

/// The header directories of the torch package in `root`.
fn include_dirs(root: &Path) -> Vec<PathBuf> {
    let mut bases = vec![root.join("include")];
    // conda keeps the headers in its prefix, above lib/python3.x/site-packages/torch.
    if let Some(prefix) = root.ancestors().nth(4)
        && is_conda_prefix(prefix)
        && prefix.join("include/torch").is_dir()
    {
        bases.push(prefix.join("include"));
    }
    bases
        .iter()
        .flat_map(|base| [base.clone(), base.join("torch/csrc/api/include")])
        .filter(|dir| dir.is_dir())
        .collect()
}
