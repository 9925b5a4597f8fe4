//! NVIDIA's libraries, and the PyPI distributions that hold them for CUDA 11, 12 and 13.

/// The major versions of CUDA that the table covers.
pub const CUDA_MAJORS: [u32; 3] = [11, 12, 13];

/// The libraries that NVIDIA ships together in one distribution.
#[derive(Debug, PartialEq, Eq)]
pub struct Component {
    /// The component's name as `uses` spells it.
    pub name: &'static str,
    /// The part of the distribution's name between `nvidia-` and `-cu12`.
    distribution_stem: &'static str,
    /// The header that shows that the component's development files are there.
    pub header: &'static str,
    /// The libraries that a user links, without `lib` and `.so`.
    pub links: &'static [&'static str],
    /// How the names of the component's other libraries begin, without `lib`.
    other_library_prefixes: &'static [&'static str],
    /// What follows `.so.` in the first library's soname, for each of `CUDA_MAJORS`. It is empty
    /// where that CUDA lacks the component.
    soname_versions: [&'static str; 3],
    /// The header that states the component's version, and the macros of the major, minor and patch
    /// numbers. `None` for a component that is numbered as the toolkit is.
    pub version_macros: Option<(&'static str, [&'static str; 3])>,
    /// The components whose headers or libraries this one needs, apart from the runtime.
    pub needs: &'static [&'static str],
    /// The component is released apart from the toolkit, and so the `cuda-toolkit` distribution
    /// does not pin it.
    pub is_separate: bool,
}

/// The fields that a row of `COMPONENTS` may leave out.
const DEFAULTS: Component = Component {
    name: "",
    distribution_stem: "",
    header: "",
    links: &[],
    other_library_prefixes: &[],
    soname_versions: ["11", "12", "13"],
    version_macros: None,
    needs: &[],
    is_separate: false,
};

pub static COMPONENTS: [Component; 16] = [
    Component {
        name: "cudart",
        distribution_stem: "cuda-runtime",
        header: "cuda_runtime_api.h",
        links: &["cudart"],
        soname_versions: ["11.0", "12", "13"],
        ..DEFAULTS
    },
    Component {
        name: "cublas",
        distribution_stem: "cublas",
        header: "cublas_v2.h",
        links: &["cublas", "cublasLt"],
        other_library_prefixes: &["nvblas"],
        version_macros: Some((
            "cublas_api.h",
            ["CUBLAS_VER_MAJOR", "CUBLAS_VER_MINOR", "CUBLAS_VER_PATCH"],
        )),
        ..DEFAULTS
    },
    Component {
        name: "cudnn",
        distribution_stem: "cudnn",
        header: "cudnn.h",
        links: &["cudnn"],
        other_library_prefixes: &["cudnn_"],
        soname_versions: ["9", "9", "9"],
        version_macros: Some((
            "cudnn_version.h",
            ["CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"],
        )),
        is_separate: true,
        ..DEFAULTS
    },
    Component {
        name: "curand",
        distribution_stem: "curand",
        header: "curand.h",
        links: &["curand"],
        soname_versions: ["10", "10", "10"],
        version_macros: Some((
            "curand.h",
            ["CURAND_VER_MAJOR", "CURAND_VER_MINOR", "CURAND_VER_PATCH"],
        )),
        ..DEFAULTS
    },
    Component {
        name: "cusparse",
        distribution_stem: "cusparse",
        header: "cusparse.h",
        links: &["cusparse"],
        soname_versions: ["11", "12", "12"],
        version_macros: Some((
            "cusparse.h",
            [
                "CUSPARSE_VER_MAJOR",
                "CUSPARSE_VER_MINOR",
                "CUSPARSE_VER_PATCH",
            ],
        )),
        needs: &["nvjitlink"],
        ..DEFAULTS
    },
    Component {
        name: "cufft",
        distribution_stem: "cufft",
        header: "cufft.h",
        links: &["cufft"],
        other_library_prefixes: &["cufftw"],
        soname_versions: ["10", "11", "12"],
        version_macros: Some((
            "cufft.h",
            ["CUFFT_VER_MAJOR", "CUFFT_VER_MINOR", "CUFFT_VER_PATCH"],
        )),
        needs: &["nvjitlink"],
        ..DEFAULTS
    },
    Component {
        name: "cusolver",
        distribution_stem: "cusolver",
        header: "cusolverDn.h",
        links: &["cusolver"],
        other_library_prefixes: &["cusolverMg"],
        soname_versions: ["11", "11", "12"],
        version_macros: Some((
            "cusolver_common.h",
            [
                "CUSOLVER_VER_MAJOR",
                "CUSOLVER_VER_MINOR",
                "CUSOLVER_VER_PATCH",
            ],
        )),
        needs: &["cublas", "cusparse", "nvjitlink"],
        ..DEFAULTS
    },
    Component {
        name: "nvrtc",
        distribution_stem: "cuda-nvrtc",
        header: "nvrtc.h",
        links: &["nvrtc"],
        other_library_prefixes: &["nvrtc-builtins", "nvrtc.alt"],
        soname_versions: ["11.2", "12", "13"],
        ..DEFAULTS
    },
    // NVTX 3 is all in its headers.
    Component {
        name: "nvtx",
        distribution_stem: "nvtx",
        header: "nvtx3/nvToolsExt.h",
        other_library_prefixes: &["nvToolsExt", "nvtx3interop"],
        soname_versions: ["1", "1", "1"],
        ..DEFAULTS
    },
    Component {
        name: "cupti",
        distribution_stem: "cuda-cupti",
        header: "cupti.h",
        links: &["cupti"],
        other_library_prefixes: &["nvperf_host", "nvperf_target", "pcsamplingutil"],
        soname_versions: ["11.8", "12", "13"],
        ..DEFAULTS
    },
    Component {
        name: "nvjitlink",
        distribution_stem: "nvjitlink",
        header: "nvJitLink.h",
        links: &["nvJitLink"],
        soname_versions: ["", "12", "13"],
        ..DEFAULTS
    },
    Component {
        name: "nvfatbin",
        distribution_stem: "nvfatbin",
        header: "nvFatbin.h",
        links: &["nvfatbin"],
        soname_versions: ["", "12", "13"],
        ..DEFAULTS
    },
    Component {
        name: "nvjpeg",
        distribution_stem: "nvjpeg",
        header: "nvjpeg.h",
        links: &["nvjpeg"],
        version_macros: Some((
            "nvjpeg.h",
            ["NVJPEG_VER_MAJOR", "NVJPEG_VER_MINOR", "NVJPEG_VER_PATCH"],
        )),
        ..DEFAULTS
    },
    Component {
        name: "npp",
        distribution_stem: "npp",
        header: "npp.h",
        links: &[
            "nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc",
            "npps", "nppc",
        ],
        version_macros: Some(("npp.h", ["NPP_VER_MAJOR", "NPP_VER_MINOR", "NPP_VER_PATCH"])),
        ..DEFAULTS
    },
    Component {
        name: "cufile",
        distribution_stem: "cufile",
        header: "cufile.h",
        links: &["cufile"],
        soname_versions: ["", "0", "0"],
        ..DEFAULTS
    },
    Component {
        name: "nccl",
        distribution_stem: "nccl",
        header: "nccl.h",
        links: &["nccl"],
        soname_versions: ["2", "2", "2"],
        version_macros: Some(("nccl.h", ["NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"])),
        is_separate: true,
        ..DEFAULTS
    },
];

impl Component {
    /// The component that `uses` calls `name`.
    pub fn named(name: &str) -> Option<&'static Self> {
        COMPONENTS.iter().find(|component| component.name == name)
    }

    /// The component that a library such as `libcublasLt.so.12` belongs to.
    pub fn of_library(file_name: &str) -> Option<&'static Self> {
        let (name, _) = file_name.strip_prefix("lib")?.split_once(".so")?;
        COMPONENTS
            .iter()
            .find(|component| component.has_library(name))
    }

    fn has_library(&self, name: &str) -> bool {
        let mut prefixes = self.other_library_prefixes.iter();
        self.links.contains(&name) || prefixes.any(|prefix| name.starts_with(prefix))
    }

    /// What follows `.so.` in the soname under this CUDA major version.
    pub fn soname_version(&self, cuda_major: u32) -> Option<&'static str> {
        let index = CUDA_MAJORS.iter().position(|major| *major == cuda_major)?;
        Some(self.soname_versions[index]).filter(|version| !version.is_empty())
    }

    /// The CUDA major versions that a soname of this component may come from. Many sonames fit more
    /// than one.
    pub fn cuda_majors_of(&self, soname: &str) -> Vec<u32> {
        let stated_version = soname.split_once(".so.").map(|(_, version)| version);
        let fits = |cuda_major: &u32| match (self.soname_version(*cuda_major), stated_version) {
            (Some(known), Some(stated)) => first_number(known) == first_number(stated),
            (Some(_), None) => true,
            (None, _) => false,
        };
        CUDA_MAJORS.into_iter().filter(fits).collect()
    }

    /// The name of the component's distribution on PyPI.
    pub fn distribution(&self, cuda_major: u32) -> String {
        if self.has_unified_layout(cuda_major) {
            format!("nvidia-{}", self.distribution_stem)
        } else {
            format!("nvidia-{}-cu{cuda_major}", self.distribution_stem)
        }
    }

    /// The directory in site-packages that holds the component's `lib` and `include`.
    pub fn wheel_dir(&self, cuda_major: u32) -> String {
        if self.has_unified_layout(cuda_major) {
            format!("nvidia/cu{cuda_major}")
        } else {
            format!("nvidia/{}", self.distribution_stem.replace('-', "_"))
        }
    }

    /// From CUDA 13 on, the toolkit's own components share one directory, and their distributions
    /// have no suffix.
    fn has_unified_layout(&self, cuda_major: u32) -> bool {
        cuda_major >= 13 && !self.is_separate
    }
}

fn first_number(version: &str) -> &str {
    version.split('.').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuda_13_drops_the_suffix_except_for_cudnn_and_nccl() {
        let place = |library, major| {
            let component = Component::of_library(library).unwrap();
            format!(
                "{} {}",
                component.distribution(major),
                component.wheel_dir(major)
            )
        };
        assert_eq!(
            place("libcudart.so.12", 12),
            "nvidia-cuda-runtime-cu12 nvidia/cuda_runtime"
        );
        assert_eq!(
            place("libnvrtc-builtins.so.13.0", 13),
            "nvidia-cuda-nvrtc nvidia/cu13"
        );
        assert_eq!(
            place("libcudnn_ops.so.9", 13),
            "nvidia-cudnn-cu13 nvidia/cudnn"
        );
        assert_eq!(Component::of_library("libcuda.so.1"), None);
    }

    #[test]
    fn a_soname_may_fit_several_majors() {
        let majors = |soname| {
            Component::of_library(soname)
                .unwrap()
                .cuda_majors_of(soname)
        };
        assert_eq!(majors("libcusparse.so.12"), [12, 13]);
        assert_eq!(majors("libcufft.so.12"), [13]);
        assert_eq!(majors("libcudart.so.11.0"), [11]);
        assert_eq!(majors("libnccl.so.2"), [11, 12, 13]);
    }
}
