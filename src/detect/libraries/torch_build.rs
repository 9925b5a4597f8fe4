//! How an installed torch was built, read from its files. Importing it would take seconds.

use std::path::Path;

use anyhow::Result;
use memchr::memmem;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::detect::LooseVersion;
use crate::detect::prefix::{shared_library, text_of};
use crate::sys::error::failure;
use crate::sys::watched::Watched;

const QUOTES: [char; 2] = ['\'', '"'];

#[derive(Serialize, Deserialize)]
pub(super) struct TorchBuild {
    pub version: LooseVersion,
    /// `None` for a build without CUDA.
    pub cuda_version: Option<LooseVersion>,
    /// The C++ standard that its extensions are compiled with, such as 17.
    pub cxx_std: u32,
    pub cxx11_abi: bool,
    pub nvcc_flags: Vec<String>,
    pub pybind11_flags: Vec<String>,
}

impl TorchBuild {
    /// Reads the torch package in `root`.
    pub fn read(root: &Path, watched: &mut Watched) -> Result<Self> {
        let lib_dir = root.join("lib");
        let library = |name| shared_library(&lib_dir, name).unwrap_or_else(|| lib_dir.join(name));
        let version_file = root.join("version.py");
        let extension_file = root.join("utils/cpp_extension.py");
        let c10 = library("c10");
        let torch_python = library("torch_python");
        watched.watch_all([&version_file, &extension_file, &c10, &torch_python]);

        let version_py = text_of(&version_file);
        let version = assigned_version(&version_py, "__version__");
        let Some(version) = version.filter(|_| c10.is_file()) else {
            return Err(failure(
                format!(
                    "the torch in {} lacks version.py or lib/libc10",
                    root.display()
                ),
                "install it again",
            ));
        };

        let cpp_extension = text_of(&extension_file);
        let cxx11_abi = memmem::find(&fs_err::read(c10)?, b"__cxx11").is_some();
        let pybind11_flags = if cpp_extension.contains("_PYBIND11_") {
            pybind11_flags(&fs_err::read(torch_python)?).unwrap_or_default()
        } else {
            Vec::new()
        };
        Ok(Self {
            version,
            cuda_version: assigned_version(&version_py, "cuda"),
            cxx_std: cxx_std(&cpp_extension).unwrap_or(17),
            cxx11_abi,
            nvcc_flags: common_nvcc_flags(&cpp_extension),
            pybind11_flags,
        })
    }
}

/// The version in a line of `version.py` such as `cuda: Optional[str] = '12.8'`.
fn assigned_version(version_py: &str, name: &str) -> Option<LooseVersion> {
    let line = version_py
        .lines()
        .find(|line| line.split([' ', ':', '=']).next() == Some(name))?;
    let (_, value) = line.split_once('=')?;
    first_quoted(value).map(LooseVersion::new)
}

fn first_quoted(text: &str) -> Option<&str> {
    text.split(QUOTES).nth(1)
}

/// The C++ standard that `cpp_extension.py` names most often. An example in a docstring may name
/// another.
fn cxx_std(cpp_extension: &str) -> Option<u32> {
    let years: Vec<u32> = cpp_extension
        .split("-std=c++")
        .skip(1)
        .filter_map(|rest| rest.get(..2)?.parse().ok())
        .collect();
    let mentions = |year: &u32| years.iter().filter(|other| *other == year).count();
    years.iter().copied().max_by_key(mentions)
}

/// The items of the list `COMMON_NVCC_FLAGS` in `cpp_extension.py`, which has one on each line.
fn common_nvcc_flags(cpp_extension: &str) -> Vec<String> {
    let (list, _) = cpp_extension
        .split_once("\nCOMMON_NVCC_FLAGS")
        .and_then(|(_, rest)| rest.split_once("\n]"))
        .unwrap_or_default();
    list.lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .filter_map(first_quoted)
        .map(str::to_owned)
        .collect()
}

/// The macros that make an extension claim the compiler that built `libtorch_python`. Older
/// releases share pybind11's types only with extensions that do.
fn pybind11_flags(library: &[u8]) -> Option<Vec<String>> {
    let pattern =
        Regex::new(r"^__pybind11_internals_v\d+(_[a-z]+)(_lib[a-z]+)(_cxxabi\d+)__").ok()?;
    memmem::find_iter(library, b"__pybind11_internals_v").find_map(|start| {
        let end = library.len().min(start + 100);
        let text = String::from_utf8_lossy(&library[start..end]);
        let parts = pattern.captures(&text)?;
        Some(vec![
            format!("-DPYBIND11_COMPILER_TYPE=\"{}\"", &parts[1]),
            format!("-DPYBIND11_STDLIB=\"{}\"", &parts[2]),
            format!("-DPYBIND11_BUILD_ABI=\"{}\"", &parts[3]),
        ])
    })
}
