//! What one directory holds of a toolkit, in any layout.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use regex_lite::Regex;

use super::nvcc::{DEBIAN_HOME, Nvcc, callable};
use super::{Toolkit, ToolkitLayout};
use crate::detect::prefix::{
    file_name, include_candidates, library_candidates, macro_value, real, real_dirs, text_of,
};
use crate::detect::python::site_dirs::installed_version;
use crate::detect::remember::Watched;
use crate::detect::{Detector, Version, system_include_dirs, this_machine};

const RUNTIME_HEADER: &str = "cuda_runtime_api.h";

/// The site directory that holds one of NVIDIA's wheels, if `root` is such.
pub(super) fn site_of(root: &Path) -> Option<&Path> {
    root.parent()
        .filter(|parent| file_name(parent) == "nvidia")?
        .parent()
}

/// The nvcc of a place, which is either a toolkit's root or nvcc itself.
pub(super) fn nvcc_of(place: &Path) -> Option<PathBuf> {
    // Debian's /usr/lib/cuda is a stand-in for programs that expect a root.
    let place = place
        .ancestors()
        .nth(2)
        .filter(|usr| place.ends_with("lib/cuda") && usr.join(DEBIAN_HOME).is_dir())
        .unwrap_or(place);
    let paths = [
        place.to_owned(),
        place.join("bin/nvcc"),
        place.join(DEBIAN_HOME).join("bin/nvcc"),
    ];
    paths
        .iter()
        .find(|path| path.is_file())
        .map(|path| callable(path))
}

/// Whether anything of CUDA is there, without running it.
pub(super) fn may_be_toolkit(place: &Path) -> bool {
    nvcc_of(place).is_some()
        || include_candidates(place, this_machine())
            .iter()
            .any(|dir| dir.join(RUNTIME_HEADER).is_file())
}

impl Detector {
    /// The toolkit at a place, and what is doubtful about it. An error says why there is none.
    pub(super) fn describe_toolkit(&self, place: &Path) -> Result<(Toolkit, Vec<String>)> {
        ensure!(place.exists(), "it does not exist");
        let (place, nvcc) = (real(place), nvcc_of(place));
        self.remembered(("toolkit", &place, &nvcc), &["NVCC_"], |watched| {
            let nvcc = nvcc
                .as_ref()
                .map(|path| self.describe_nvcc(path, watched))
                .transpose()?;
            read_toolkit(&place, nvcc, watched)
        })
    }
}

fn read_toolkit(
    place: &Path,
    nvcc: Option<Nvcc>,
    watched: &mut Watched,
) -> Result<(Toolkit, Vec<String>)> {
    let home = nvcc.as_ref().map_or(place, |nvcc| &nvcc.home);
    let (root, layout) = match home.ancestors().nth(2) {
        Some(usr) if home.ends_with(DEBIAN_HOME) => (usr, ToolkitLayout::Debian),
        _ if home == Path::new("/usr") => (home, ToolkitLayout::Debian),
        _ if site_of(home).is_some() => (home, ToolkitLayout::Pip),
        _ if home.join("conda-meta").is_dir() => (home, ToolkitLayout::Conda),
        _ => (home, ToolkitLayout::Installer),
    };

    let mut includes = nvcc
        .as_ref()
        .map(|nvcc| nvcc.include_dirs.clone())
        .unwrap_or_default();
    let candidates = include_candidates(root, this_machine());
    watched.watch_all(&candidates);
    includes.extend(
        candidates
            .into_iter()
            .find(|dir| dir.join(RUNTIME_HEADER).is_file()),
    );
    if layout == ToolkitLayout::Pip && root.ends_with("cuda_runtime") {
        // Before CUDA 13, each wheel has a directory of its own.
        includes.extend(
            ["cuda_nvcc", "cuda_cccl"].map(|name| root.with_file_name(name).join("include")),
        );
    }
    let header = |name: &str| {
        includes
            .iter()
            .map(|dir| dir.join(name))
            .find(|path| path.is_file())
    };
    let Some(runtime_header) = header(RUNTIME_HEADER) else {
        bail!("it has no {RUNTIME_HEADER}")
    };
    let host_config = header("crt/host_config.h");
    watched.watch_all(includes.iter().chain([&runtime_header]).chain(&host_config));
    includes.push(runtime_header.with_file_name("cccl"));

    let number = macro_value(&text_of(&runtime_header), "CUDART_VERSION")
        .and_then(|text| text.parse::<u32>().ok());
    let Some(number) = number else {
        bail!(
            "{} does not define CUDART_VERSION",
            runtime_header.display()
        )
    };
    let header_version = Version::new(&format!("{}.{}", number / 1000, number % 1000 / 10));
    let version = nvcc
        .as_ref()
        .map_or(&header_version, |nvcc| &nvcc.tool.version)
        .clone();
    let mut doubts = Vec::new();
    if version.pair() != header_version.pair() {
        let mixture = format!("its nvcc is {version} but its headers are {header_version}");
        ensure!(version.major() == header_version.major(), mixture);
        doubts.push(format!(
            "the CUDA toolkit in {} is mixed: {mixture}",
            root.display()
        ));
    }
    if let Some(site) = site_of(root) {
        watched.watch(site);
        ensure!(
            host_config.is_some(),
            "it lacks crt/host_config.h, so its headers cannot be compiled"
        );
        doubts.extend(
            nvcc.as_ref()
                .map(|nvcc| check_wheels(site, root, &nvcc.tool.version))
                .transpose()?
                .flatten(),
        );
    }

    let mut libraries = nvcc
        .as_ref()
        .map(|nvcc| nvcc.library_dirs.clone())
        .unwrap_or_default();
    libraries.extend(library_candidates(root, this_machine()));
    let stubs: Vec<_> = libraries
        .iter()
        .map(|dir| {
            if dir.ends_with("stubs") {
                dir.clone()
            } else {
                dir.join("stubs")
            }
        })
        .collect();
    watched.watch_all(libraries.iter().chain(&stubs));
    let libraries = real_dirs(libraries.into_iter().filter(|dir| !dir.ends_with("stubs")));
    let library = |name: &str| {
        libraries
            .iter()
            .map(|dir| dir.join(name))
            .find(|path| path.is_file())
    };
    let (max_gcc, max_clang) =
        host_limits(&host_config.as_deref().map(text_of).unwrap_or_default());
    let system = system_include_dirs(this_machine());
    let toolkit = Toolkit {
        root: root.to_owned(),
        layout,
        version,
        include_dirs: real_dirs(includes)
            .into_iter()
            .filter(|dir| !system.contains(dir))
            .collect(),
        stub_dirs: real_dirs(stubs),
        static_cudart: library("libcudart_static.a"),
        device_runtime: library("libcudadevrt.a"),
        library_dirs: libraries,
        max_gcc,
        max_clang,
        archs: nvcc
            .as_ref()
            .map(|nvcc| nvcc.archs.clone())
            .unwrap_or_default(),
        nvcc: nvcc.as_ref().map(|nvcc| nvcc.tool.clone()),
        ..Toolkit::default()
    };
    Ok((toolkit, doubts))
}

/// nvcc's wheel requires its companions with no version, so pip mixes releases unless all are pinned.
fn check_wheels(site: &Path, root: &Path, nvcc: &Version) -> Result<Option<String>> {
    let (major, minor) = nvcc.pair();
    let remedy = format!("install 'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={major}.{minor}.*'");
    if let Some(nvvm) = installed_version(site, "nvidia-nvvm") {
        let is_readable = Version::new(&nvvm).pair() <= nvcc.pair();
        ensure!(
            is_readable,
            "its nvidia-nvvm {nvvm} writes PTX that its nvcc {nvcc} cannot read; {remedy}"
        );
    }
    let lacks_cccl =
        !root.join("include/nv/target").exists() && !root.join("include/cccl").exists();
    Ok(lacks_cccl.then(|| {
        format!(
            "{} lacks CCCL, which cuda_fp16.h, CUB and Thrust need; {remedy}",
            root.display()
        )
    }))
}

/// The newest gcc and clang that `crt/host_config.h` lets through.
fn host_limits(header: &str) -> (Option<u32>, Option<u32>) {
    let limit = |name: &str| {
        let test = Regex::new(&format!(r"^\s*#if \(?{name} (>=?)\s+(\d+)")).ok()?;
        let found = header.lines().find_map(|line| test.captures(line))?;
        found[2]
            .parse::<u32>()
            .ok()?
            .checked_sub(u32::from(&found[1] == ">="))
    };
    (limit("__GNUC__"), limit("__clang_major__"))
}
