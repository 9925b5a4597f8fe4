//! PyTorch: all that its `CppExtension` and `CUDAExtension` supply, read from files. An import takes seconds.

use std::path::{Path, PathBuf};

use anyhow::Result;
use memchr::memmem;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::Consumer;
use crate::detect::prefix::{shared_library, text_of};
use crate::detect::remember::Watched;
use crate::detect::{Dependency, Detector, Python, Toolkit, Version};
use crate::sys::error::failure;
use crate::target::Os;

#[derive(Serialize, Deserialize)]
struct TorchBuild {
    version: Version,
    cuda: Option<Version>,
    cxx_std: u32,
    cxx11_abi: bool,
    nvcc_flags: Vec<String>,
    pybind11_flags: Vec<String>,
}

impl Detector {
    pub(super) fn torch(&self, consumer: Consumer) -> Result<Dependency> {
        let root = self.package(consumer.python, "torch")?.dir;
        let facts = self.torch_facts(&root)?;
        let mut torch = Dependency {
            library_dirs: vec![root.join("lib")],
            compile_flags: [
                vec!["-DTORCH_API_INCLUDE_EXTENSION_H".into()],
                facts.pybind11_flags,
            ]
            .concat(),
            nvcc_flags: facts.nvcc_flags,
            link_args: ["-lc10", "-ltorch", "-ltorch_cpu"].map(String::from).into(),
            full_api_link_args: vec!["-ltorch_python".into()],
            extension_name_macro: Some("TORCH_EXTENSION_NAME".into()),
            min_cxx_std: Some(facts.cxx_std),
            cxx11_abi: Some(facts.cxx11_abi),
            cuda_version: facts.cuda,
            ..Dependency::of_package(root.clone(), facts.version)
        };
        // conda keeps the headers in its prefix, above lib/python3.x/site-packages/torch.
        let prefix = root
            .ancestors()
            .nth(4)
            .filter(|prefix| prefix.join("conda-meta").is_dir());
        let conda = prefix
            .map(|prefix| prefix.join("include"))
            .filter(|dir| dir.join("torch").is_dir());
        for include in [root.join("include")].into_iter().chain(conda) {
            torch
                .include_dirs
                .extend([include.clone(), include.join("torch/csrc/api/include")]);
        }
        torch.include_dirs.retain(|dir| dir.is_dir());
        torch.add_runtime_dir(&root.join("lib"));
        if consumer.python.platform.os == Os::Linux {
            torch.compile_flags.push(format!(
                "-D_GLIBCXX_USE_CXX11_ABI={}",
                u8::from(facts.cxx11_abi)
            ));
        }
        if let Some(toolkit) = consumer.toolkit {
            self.check_torch_cuda(&torch, toolkit, consumer.python)?;
            torch.include(toolkit.runtime(consumer.runtime)?);
            if torch.cuda_version.is_some() {
                torch
                    .link_args
                    .extend(["-lc10_cuda", "-ltorch_cuda"].map(String::from));
                torch
                    .include_dirs
                    .extend(self.torch_cuda_includes(consumer));
            }
        }
        Ok(torch)
    }

    /// The CUDA version of the torch that is installed, if there is one and it has any.
    pub fn torch_cuda_version(&self, python: &Python) -> Option<Version> {
        self.torch_facts(python.site_dirs.find("torch/version.py")?.parent()?)
            .ok()?
            .cuda
    }

    fn torch_facts(&self, root: &Path) -> Result<TorchBuild> {
        self.remembered(("torch", root), &[], |watched| read_facts(root, watched))
    }

    /// `ATen/cuda/CUDAContext.h` includes these libraries' headers. torch's own wheels bring them.
    fn torch_cuda_includes(&self, consumer: Consumer) -> Vec<PathBuf> {
        let found = ["cublas", "cusparse", "cusolver"]
            .into_iter()
            .flat_map(|name| self.cuda_dependency(name, consumer));
        found.flat_map(|library| library.include_dirs).collect()
    }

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
        if wanted.major() == toolkit.version.major() {
            if wanted.minor() != toolkit.version.minor() {
                self.warn(format!("{conflict}; minor versions are usually compatible"));
            }
            return Ok(());
        }
        let others = self.all_toolkits(python);
        let usable = others
            .iter()
            .filter(|other| other.version.major() == wanted.major() && other.nvcc.is_some());
        let remedy = match usable.min_by_key(|other| other.version.minor().abs_diff(wanted.minor()))
        {
            Some(other) => format!(
                "CUDA {} is installed: pass --cuda={}",
                other.version,
                other.root.display()
            ),
            None => {
                format!(
                    "pass --cuda={wanted} --fetch, or install a torch built for CUDA {}",
                    toolkit.version.major()
                )
            }
        };
        Err(failure(conflict, remedy))
    }
}

fn read_facts(root: &Path, watched: &mut Watched) -> Result<TorchBuild> {
    let library = |name| {
        shared_library(&root.join("lib"), name).unwrap_or_else(|| root.join("lib").join(name))
    };
    let files = [
        root.join("version.py"),
        root.join("utils/cpp_extension.py"),
        library("c10"),
        library("torch_python"),
    ];
    watched.watch_all(&files);
    let [version_file, extension_file, c10, torch_python] = &files;
    let (versions, extension) = (text_of(version_file), text_of(extension_file));
    let assigned = |name: &str| {
        let line = versions
            .lines()
            .find(|line| line.split([' ', ':', '=']).next() == Some(name))?;
        line.split_once('=')?
            .1
            .split(['\'', '"'])
            .nth(1)
            .map(Version::new)
    };
    let version = assigned("__version__")
        .filter(|_| c10.is_file())
        .ok_or_else(|| {
            failure(
                format!(
                    "the torch in {} lacks version.py or lib/libc10",
                    root.display()
                ),
                "install it again",
            )
        })?;
    let standards: Vec<u32> = extension
        .split("-std=c++")
        .skip(1)
        .filter_map(|rest| rest.get(..2)?.parse().ok())
        .collect();
    // An example in a docstring may name another.
    let commonest = standards
        .iter()
        .max_by_key(|year| standards.iter().filter(|other| other == year).count());
    let list = extension
        .split_once("\nCOMMON_NVCC_FLAGS")
        .and_then(|(_, rest)| rest.split_once("\n]"));
    let flags = list
        .unwrap_or_default()
        .0
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    Ok(TorchBuild {
        version,
        cuda: assigned("cuda"),
        cxx_std: commonest.copied().unwrap_or(17),
        cxx11_abi: memmem::find(&fs_err::read(c10)?, b"__cxx11").is_some(),
        nvcc_flags: flags
            .filter_map(|line| line.split(['\'', '"']).nth(1))
            .map(str::to_owned)
            .collect(),
        pybind11_flags: match extension.contains("_PYBIND11_") {
            true => pybind11_flags(&fs_err::read(torch_python)?),
            false => Vec::new(),
        },
    })
}

/// Older releases share pybind11's types only with extensions that claim the compiler that built torch.
fn pybind11_flags(library: &[u8]) -> Vec<String> {
    let pattern = Regex::new(r"^__pybind11_internals_v\d+(_[a-z]+)(_lib[a-z]+)(_cxxabi\d+)__").ok();
    let flags = memmem::find_iter(library, b"__pybind11_internals_v").find_map(|at| {
        let text = String::from_utf8_lossy(&library[at..library.len().min(at + 100)]);
        let parts = pattern.as_ref()?.captures(&text)?;
        let names = ["COMPILER_TYPE", "STDLIB", "BUILD_ABI"].iter().zip(1..);
        Some(
            names
                .map(|(name, index)| format!("-DPYBIND11_{name}=\"{}\"", &parts[index]))
                .collect(),
        )
    });
    flags.unwrap_or_default()
}
