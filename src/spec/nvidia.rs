//! NVIDIA's libraries, and the PyPI distributions that hold them for CUDA 11, 12 and 13.

pub const CUDA_MAJORS: [u32; 3] = [11, 12, 13];

/// The libraries that NVIDIA ships together in one distribution.
#[derive(Debug, PartialEq, Eq)]
pub struct Component {
    /// As `uses` spells it.
    pub name: &'static str,
    /// The part of the distribution's name between `nvidia-` and `-cu12`.
    stem: &'static str,
    /// The header that shows its development files are there.
    pub header: &'static str,
    /// What a user links, without `lib` and `.so`.
    pub links: &'static [&'static str],
    /// The start of each other library's name.
    companions: &'static [&'static str],
    /// What follows `.so.` in the first library's soname, for each of `CUDA_MAJORS`. Empty where there is none.
    soname_versions: [&'static str; 3],
    /// Where its version is: a header, and the macros of the major, minor and patch numbers.
    /// `None` for those that are numbered as the toolkit is.
    pub version_macros: Option<(&'static str, [&'static str; 3])>,
    /// Components whose headers or libraries this one needs, apart from the runtime.
    pub needs: &'static [&'static str],
    /// Released apart from the toolkit, and so not pinned by the `cuda-toolkit` distribution.
    pub is_separate: bool,
}

const BASE: Component = Component {
    name: "",
    stem: "",
    header: "",
    links: &[],
    companions: &[],
    soname_versions: ["11", "12", "13"],
    version_macros: None,
    needs: &[],
    is_separate: false,
};

pub static COMPONENTS: [Component; 16] = [
    Component {
        name: "cudart",
        stem: "cuda-runtime",
        header: "cuda_runtime_api.h",
        links: &["cudart"],
        soname_versions: ["11.0", "12", "13"],
        ..BASE
    },
    Component {
        name: "cublas",
        stem: "cublas",
        header: "cublas_v2.h",
        links: &["cublas", "cublasLt"],
        companions: &["nvblas"],
        version_macros: Some((
            "cublas_api.h",
            ["CUBLAS_VER_MAJOR", "CUBLAS_VER_MINOR", "CUBLAS_VER_PATCH"],
        )),
        ..BASE
    },
    Component {
        name: "cudnn",
        stem: "cudnn",
        header: "cudnn.h",
        links: &["cudnn"],
        companions: &["cudnn_"],
        soname_versions: ["9", "9", "9"],
        version_macros: Some((
            "cudnn_version.h",
            ["CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"],
        )),
        is_separate: true,
        ..BASE
    },
    Component {
        name: "curand",
        stem: "curand",
        header: "curand.h",
        links: &["curand"],
        soname_versions: ["10", "10", "10"],
        version_macros: Some((
            "curand.h",
            ["CURAND_VER_MAJOR", "CURAND_VER_MINOR", "CURAND_VER_PATCH"],
        )),
        ..BASE
    },
    Component {
        name: "cusparse",
        stem: "cusparse",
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
        ..BASE
    },
    Component {
        name: "cufft",
        stem: "cufft",
        header: "cufft.h",
        links: &["cufft"],
        companions: &["cufftw"],
        soname_versions: ["10", "11", "12"],
        version_macros: Some((
            "cufft.h",
            ["CUFFT_VER_MAJOR", "CUFFT_VER_MINOR", "CUFFT_VER_PATCH"],
        )),
        needs: &["nvjitlink"],
        ..BASE
    },
    Component {
        name: "cusolver",
        stem: "cusolver",
        header: "cusolverDn.h",
        links: &["cusolver"],
        companions: &["cusolverMg"],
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
        ..BASE
    },
    Component {
        name: "nvrtc",
        stem: "cuda-nvrtc",
        header: "nvrtc.h",
        links: &["nvrtc"],
        companions: &["nvrtc-builtins", "nvrtc.alt"],
        soname_versions: ["11.2", "12", "13"],
        ..BASE
    },
    // NVTX 3 is all in its headers.
    Component {
        name: "nvtx",
        stem: "nvtx",
        header: "nvtx3/nvToolsExt.h",
        companions: &["nvToolsExt", "nvtx3interop"],
        soname_versions: ["1", "1", "1"],
        ..BASE
    },
    Component {
        name: "cupti",
        stem: "cuda-cupti",
        header: "cupti.h",
        links: &["cupti"],
        companions: &["nvperf_host", "nvperf_target", "pcsamplingutil"],
        soname_versions: ["11.8", "12", "13"],
        ..BASE
    },
    Component {
        name: "nvjitlink",
        stem: "nvjitlink",
        header: "nvJitLink.h",
        links: &["nvJitLink"],
        soname_versions: ["", "12", "13"],
        ..BASE
    },
    Component {
        name: "nvfatbin",
        stem: "nvfatbin",
        header: "nvFatbin.h",
        links: &["nvfatbin"],
        soname_versions: ["", "12", "13"],
        ..BASE
    },
    Component {
        name: "nvjpeg",
        stem: "nvjpeg",
        header: "nvjpeg.h",
        links: &["nvjpeg"],
        version_macros: Some((
            "nvjpeg.h",
            ["NVJPEG_VER_MAJOR", "NVJPEG_VER_MINOR", "NVJPEG_VER_PATCH"],
        )),
        ..BASE
    },
    Component {
        name: "npp",
        stem: "npp",
        header: "npp.h",
        links: &[
            "nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc",
            "npps", "nppc",
        ],
        version_macros: Some(("npp.h", ["NPP_VER_MAJOR", "NPP_VER_MINOR", "NPP_VER_PATCH"])),
        ..BASE
    },
    Component {
        name: "cufile",
        stem: "cufile",
        header: "cufile.h",
        links: &["cufile"],
        soname_versions: ["", "0", "0"],
        ..BASE
    },
    Component {
        name: "nccl",
        stem: "nccl",
        header: "nccl.h",
        links: &["nccl"],
        soname_versions: ["2", "2", "2"],
        version_macros: Some(("nccl.h", ["NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"])),
        is_separate: true,
        ..BASE
    },
];

impl Component {
    pub fn named(name: &str) -> Option<&'static Self> {
        COMPONENTS.iter().find(|component| component.name == name)
    }

    /// The component that a library such as `libcublasLt.so.12` belongs to.
    pub fn of_library(file_name: &str) -> Option<&'static Self> {
        let (name, _) = file_name.strip_prefix("lib")?.split_once(".so")?;
        COMPONENTS.iter().find(|component| {
            component.links.contains(&name)
                || component
                    .companions
                    .iter()
                    .any(|start| name.starts_with(start))
        })
    }

    /// What follows `.so.` in the soname under this CUDA major version.
    pub fn soname_version(&self, cuda_major: u32) -> Option<&'static str> {
        let index = CUDA_MAJORS.iter().position(|major| *major == cuda_major)?;
        Some(self.soname_versions[index]).filter(|version| !version.is_empty())
    }

    /// The CUDA major versions that a soname of this component may come from. Many fit more than one.
    pub fn cuda_majors_of(&self, soname: &str) -> Vec<u32> {
        let first_number = |version: &str| version.split('.').next().map(str::to_owned);
        let wanted = soname
            .split_once(".so.")
            .and_then(|(_, version)| first_number(version));
        let fits = |major: &u32| {
            self.soname_version(*major)
                .is_some_and(|version| wanted.is_none() || first_number(version) == wanted)
        };
        CUDA_MAJORS.into_iter().filter(fits).collect()
    }

    /// The name on PyPI. From CUDA 13 on, only the separate components keep a suffix.
    pub fn distribution(&self, cuda_major: u32) -> String {
        match cuda_major >= 13 && !self.is_separate {
            true => format!("nvidia-{}", self.stem),
            false => format!("nvidia-{}-cu{cuda_major}", self.stem),
        }
    }

    /// The directory in site-packages that holds its `lib` and `include`.
    pub fn wheel_dir(&self, cuda_major: u32) -> String {
        match cuda_major >= 13 && !self.is_separate {
            true => format!("nvidia/cu{cuda_major}"),
            false => format!("nvidia/{}", self.stem.replace('-', "_")),
        }
    }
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
