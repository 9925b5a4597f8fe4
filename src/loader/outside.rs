//! Why a library stays outside a wheel, and the libraries that always do.

use std::path::Path;
use std::sync::LazyLock;

use serde::Serialize;

use crate::sys::glob::{self, Glob, Wildcards};
use crate::sys::paths::normalize;

/// Why a needed library is not copied. Reports list libraries in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutsideReason {
    /// The platform tag promises it.
    System,
    /// NVIDIA's driver.
    Driver,
    Rocm,
    Python,
    Mpi,
    Fabric,
    Framework,
    NvidiaWheel,
    Prefix,
    Excluded,
    NotSelected,
    NotFound,
}

impl OutsideReason {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::System => "part of every system that the tag covers",
            Self::Driver => "the GPU driver must be the user's own",
            Self::Rocm => "ROCm must be the user's own, to match the GPU driver",
            Self::Python => "the interpreter provides it",
            Self::Mpi => "MPI must be the one that launches the job",
            Self::Fabric => "a second copy would compete for the network device",
            Self::Framework => "it comes with its framework's wheel",
            Self::NvidiaWheel => "it comes with NVIDIA's wheel",
            Self::Prefix => "it stays in the prefix",
            Self::Excluded => "--exclude names it",
            Self::NotSelected => "--only does not name it",
            Self::NotFound => "it was not found",
        }
    }

    /// Whether a manylinux tag is still true with such a library left outside.
    pub fn is_portable(self) -> bool {
        !matches!(self, Self::Prefix | Self::NotSelected | Self::NotFound)
    }
}

/// Globs for the names of libraries, without `lib` and `.so`.
const NEVER_COPIED: [(OutsideReason, &str); 7] = [
    (
        OutsideReason::Driver,
        "cuda cudadebugger nvidia-* nvcuvid nvoptix nvrm_* EGL_nvidia GLX_nvidia",
    ),
    // The runtime talks to the kernel's driver, and a process can hold only one.
    (
        OutsideReason::Rocm,
        "amdhip64 hsa-runtime64 hsakmt hsa-amd-aqlprofile64 amd_comgr amdocl64 hiprtc \
         hiprtc-builtins rocm-core rocm_smi64 amd_smi rocprofiler* roctracer64 roctx64",
    ),
    // The math libraries are built for one release of the runtime. Several load their kernels from
    // directories beside them, so a copy of the library alone would fail at its first call.
    (
        OutsideReason::Rocm,
        "rocblas hipblas hipblaslt rocsolver hipsolver rocsparse hipsparse hipsparselt rocfft \
         rocfft-device-* hipfft hipfftw rocrand hiprand rocalution* hiptensor MIOpen rccl",
    ),
    (OutsideReason::Python, "python2.* python3 python3.*"),
    (
        OutsideReason::Mpi,
        "mpi mpi_* mpicxx mpifort mpich mpichcxx mpichfort mpich_* oshmem open-pal open-rte \
         pmi pmi2 pmix",
    ),
    (
        OutsideReason::Fabric,
        "fabric ibverbs ibumad rdmacm mlx4 mlx5 efa cxi psm2 psm_infinipath ucp ucs uct ucm ucc \
         hcoll xpmem gdrapi",
    ),
    (
        OutsideReason::Framework,
        "torch torch_cpu torch_cuda torch_cuda_* torch_hip torch_xpu torch_python torch_nvshmem \
         torch_global_deps c10 c10_* caffe2_nvrtc tensorflow_framework tensorflow_cc \
         _pywrap_tensorflow_internal",
    ),
];

static NEVER_COPIED_GLOBS: LazyLock<Vec<(Glob, OutsideReason)>> = LazyLock::new(|| {
    let mut globs = Vec::new();
    for (reason, names) in NEVER_COPIED {
        for name in names.split(' ') {
            globs.push((Glob::new(name).expect("the tests compile these"), reason));
        }
    }
    globs
});

/// Where the frameworks keep their libraries, under site-packages.
pub const FRAMEWORK_DIRS: [&str; 3] = ["torch/lib", "tensorflow", "tensorflow/python"];

/// Why a library of this name stays outside whatever the options are, `--include` apart.
pub fn never_copied(name: &str) -> Option<OutsideReason> {
    let (stem, _) = name.strip_prefix("lib").unwrap_or(name).split_once(".so")?;
    let (_, reason) = NEVER_COPIED_GLOBS
        .iter()
        .find(|(glob, _)| glob::matches(glob, stem, Wildcards::AcrossDirectories))?;
    Some(*reason)
}

/// Whether a library of this name is part of NVIDIA's driver. A member with such a name is a stub
/// for linking, so no run path is made to lead to it.
pub fn is_driver(name: &str) -> bool {
    never_copied(name) == Some(OutsideReason::Driver)
}

/// The path of `dir` under site-packages, if it is where a framework keeps its libraries.
pub fn framework_dir(dir: &Path) -> Option<&'static str> {
    let dir = normalize(dir);
    let is_in_package = |known: &str| {
        let package = dir.ancestors().nth(known.matches('/').count());
        package.is_some_and(|package| package.join("__init__.py").is_file())
    };
    FRAMEWORK_DIRS
        .into_iter()
        .find(|known| dir.ends_with(known) && is_in_package(known))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_exclusions_spare_names_that_only_look_alike() {
        for name in [
            "libcuda.so.1",
            "libnvidia-ml.so.1",
            "libpython3.13t.so.1.0",
            "libmpi_cxx.so.40",
            "libc10.so",
            "libamdhip64.so.6",
            "librocblas.so.4",
        ] {
            assert!(never_copied(name).is_some(), "{name}");
        }
        for name in [
            "libcudart.so.12",
            "libmpir.so.23",
            "libtorch_scatter.so",
            "libpythonic.so",
            "libucl.so.1",
            "libshm.so",
            "libamd.so.2",
            "librocksdb.so.7",
        ] {
            assert_eq!(never_copied(name), None, "{name}");
        }
    }
}
