//! All that `xbuild __backend` needs to have a project's own backend build one wheel.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::manifest::OwnBackend;
use crate::plan::Roots;

/// The contents of a job file. Paths are absolute.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BackendJob {
    pub backend: OwnBackend,
    /// The values of `-C`, in order.
    pub config_settings: Vec<(String, String)>,
    /// The interpreter, without any fetched requirements.
    pub python: PathBuf,
    /// The directory that has to come first for it to import the variant's torch.
    pub torch_site: Option<PathBuf>,
    /// The variables to set for the backend. `None` unsets one.
    pub env: BTreeMap<String, Option<String>>,
    pub compilers: Compilers,
    /// The binutils that go with the compiler, by their plain names.
    pub binutils: Vec<(String, PathBuf)>,
    pub cuda: Option<CudaFiles>,
    pub cross: Option<CrossBuild>,
    /// Binaries are to keep their symbols and debug information.
    pub keeps_debug_info: bool,
    pub debug: bool,
    pub setting: JobSetting,
}

/// The parts of a job that do not decide its result.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JobSetting {
    pub roots: Roots,
    /// xbuild's build and output directories.
    pub own_dirs: Vec<PathBuf>,
    pub may_fetch: bool,
    /// Where the child reports what it was observed to touch.
    pub observation_file: PathBuf,
}

/// The compilers behind the wrappers that the backend is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Compilers {
    pub c: Option<WrappedCompiler>,
    pub cxx: Option<WrappedCompiler>,
    pub nvcc: Option<WrappedNvcc>,
    /// This machine's directories, each with the one that a cross build takes in its place.
    pub replaced_dirs: Vec<(PathBuf, PathBuf)>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct WrappedCompiler {
    /// The commands that lead to it. The first is the one in `CC` or `CXX`.
    pub names: Vec<String>,
    pub launcher: Vec<String>,
    /// The program, with the flags that every use of it needs.
    pub command: Vec<String>,
    /// These go before the backend's own arguments.
    pub link_flags: Vec<String>,
    /// These follow them, and so win.
    pub compile_flags: Vec<String>,
    pub maps_file_names: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct WrappedNvcc {
    pub compiler: WrappedCompiler,
    pub host_compiler: PathBuf,
    /// The `-gencode` flags for a command that names no architecture, or this machine's.
    pub arch_flags: Vec<String>,
    pub takes_random_seed: bool,
}

/// The parts of a toolkit and of NVIDIA's other libraries, wherever they are installed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CudaFiles {
    pub root: PathBuf,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    pub stub_dirs: Vec<PathBuf>,
    /// The name and version of each library, so that installing one is a change of the job.
    pub libraries: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CrossBuild {
    /// The processor, as `uname -m` spells it.
    pub machine: String,
    /// The text of CMake's toolchain file.
    pub cmake_toolchain: String,
}

/// The places of a job in its variant's build directory.
pub struct BackendDirs<'a>(pub &'a Path);

impl BackendDirs<'_> {
    /// The step's output, which holds the three below.
    pub fn output(&self) -> PathBuf {
        self.0.join("built")
    }

    /// The backend's wheel, unpacked.
    pub fn members(&self) -> PathBuf {
        self.output().join("wheel")
    }

    /// The libraries that the wheel needs, and that the backend built and did not put in it.
    pub fn libraries(&self) -> PathBuf {
        self.output().join("libraries")
    }

    pub fn report(&self) -> PathBuf {
        self.output().join("report.json")
    }

    /// The copy of the project, and all else that is of no use once the backend has succeeded.
    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("backend.log")
    }
}
