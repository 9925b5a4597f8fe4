//! Reads the toolkit in one directory, whichever way it was installed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::nvcc::{DEBIAN_HOME, DescribedNvcc, callable_path, usr_of_debian_home};
use super::{Toolkit, ToolkitLayout};
use crate::detect::conda::is_conda_prefix;
use crate::detect::prefix::{
    file_name, find_file, include_candidates, library_candidates, macro_value, real, real_dirs,
    text_of,
};
use crate::detect::python::site_dirs::installed_version;
use crate::detect::{Detector, LooseVersion, Origin, system_include_dirs, this_machine};
use crate::sys::watched::Watched;

const RUNTIME_HEADER: &str = "cuda_runtime_api.h";

#[derive(Serialize, Deserialize)]
pub(super) struct DescribedToolkit {
    pub toolkit: Toolkit,
    /// Flaws that do not rule the toolkit out. The user hears of them only if it is chosen.
    pub warnings: Vec<String>,
}

struct ToolkitHeaders {
    dirs: Vec<PathBuf>,
    /// The major and minor version that the runtime's header states.
    version: LooseVersion,
    /// `crt/host_config.h`, which refuses host compilers that are too new.
    host_config: Option<PathBuf>,
}

struct ToolkitLibraries {
    dirs: Vec<PathBuf>,
    stub_dirs: Vec<PathBuf>,
}

/// The site directory above `root`, if `root` is the directory of one of NVIDIA's wheels.
pub(super) fn site_of(root: &Path) -> Option<&Path> {
    root.parent()
        .filter(|parent| file_name(parent) == "nvidia")?
        .parent()
}

/// The nvcc that belongs to `path`, which is either a toolkit's root or nvcc itself.
pub(super) fn nvcc_of(path: &Path) -> Option<PathBuf> {
    // Debian's /usr/lib/cuda is a stand-in for programs that expect a root.
    let path = match path.ancestors().nth(2) {
        Some(usr) if path.ends_with("lib/cuda") && usr.join(DEBIAN_HOME).is_dir() => usr,
        _ => path,
    };
    let files = [
        path.to_owned(),
        path.join("bin/nvcc"),
        path.join(DEBIAN_HOME).join("bin/nvcc"),
    ];
    let nvcc = files.iter().find(|file| file.is_file())?;
    Some(callable_path(nvcc))
}

/// Whether `path` has an nvcc or the runtime's headers. This runs nothing.
pub(super) fn may_be_toolkit(path: &Path) -> bool {
    nvcc_of(path).is_some()
        || find_file(&include_candidates(path, this_machine()), RUNTIME_HEADER).is_some()
}

impl Detector {
    /// The toolkit at `path`, which is its root or its nvcc. An error says why there is none.
    pub(super) fn describe_toolkit(&self, path: &Path) -> Result<DescribedToolkit> {
        ensure!(path.exists(), "it does not exist");
        let real_path = real(path);
        let nvcc_path = nvcc_of(path);
        self.cached_on_disk(("toolkit", &real_path, &nvcc_path), &["NVCC_"], |watched| {
            let nvcc = match &nvcc_path {
                Some(nvcc_path) => Some(self.describe_nvcc(nvcc_path, watched)?),
                None => None,
            };
            read_toolkit(&real_path, nvcc.as_ref(), watched)
        })
    }
}

fn read_toolkit(
    path: &Path,
    nvcc: Option<&DescribedNvcc>,
    watched: &mut Watched,
) -> Result<DescribedToolkit> {
    let (root, layout) = root_and_layout(nvcc.map_or(path, |nvcc| &nvcc.home));
    let headers = read_headers(root, layout, nvcc, watched)?;

    let mut warnings = Vec::new();
    if let Some(nvcc) = nvcc {
        check_versions_agree(root, &nvcc.tool.version, &headers.version, &mut warnings)?;
    }
    if let Some(site) = site_of(root) {
        watched.watch(site);
        ensure!(
            headers.host_config.is_some(),
            "it lacks crt/host_config.h, so its headers cannot be compiled"
        );
        if let Some(nvcc) = nvcc {
            check_companion_wheels(site, root, &nvcc.tool.version, &mut warnings)?;
        }
    }

    let libraries = read_libraries(root, nvcc, watched);
    let host_config = headers
        .host_config
        .as_deref()
        .map(text_of)
        .unwrap_or_default();
    let toolkit = Toolkit {
        root: root.to_owned(),
        layout,
        version: nvcc.map_or(headers.version, |nvcc| nvcc.tool.version.clone()),
        nvcc: nvcc.map(|nvcc| nvcc.tool.clone()),
        archs: nvcc.map(|nvcc| nvcc.archs.clone()).unwrap_or_default(),
        include_dirs: headers.dirs,
        static_cudart: find_file(&libraries.dirs, "libcudart_static.a"),
        device_runtime: find_file(&libraries.dirs, "libcudadevrt.a"),
        library_dirs: libraries.dirs,
        stub_dirs: libraries.stub_dirs,
        max_gcc: newest_accepted(&host_config, "__GNUC__"),
        max_clang: newest_accepted(&host_config, "__clang_major__"),
        origin: Origin::default(),
    };
    Ok(DescribedToolkit { toolkit, warnings })
}

/// The root and layout of the toolkit whose `bin` is, or would be, in `home`.
fn root_and_layout(home: &Path) -> (&Path, ToolkitLayout) {
    if let Some(usr) = usr_of_debian_home(home) {
        return (usr, ToolkitLayout::Debian);
    }
    let layout = if home == Path::new("/usr") {
        ToolkitLayout::Debian
    } else if site_of(home).is_some() {
        ToolkitLayout::Pip
    } else if is_conda_prefix(home) {
        ToolkitLayout::Conda
    } else {
        ToolkitLayout::Installer
    };
    (home, layout)
}

fn read_headers(
    root: &Path,
    layout: ToolkitLayout,
    nvcc: Option<&DescribedNvcc>,
    watched: &mut Watched,
) -> Result<ToolkitHeaders> {
    let mut dirs = nvcc
        .map(|nvcc| nvcc.include_dirs.clone())
        .unwrap_or_default();
    let candidates = include_candidates(root, this_machine());
    watched.watch_all(&candidates);
    dirs.extend(
        candidates
            .into_iter()
            .find(|dir| dir.join(RUNTIME_HEADER).is_file()),
    );
    if layout == ToolkitLayout::Pip && root.ends_with("cuda_runtime") {
        // Before CUDA 13, each wheel has a directory of its own.
        for wheel in ["cuda_nvcc", "cuda_cccl"] {
            dirs.push(root.with_file_name(wheel).join("include"));
        }
    }

    let runtime_header =
        find_file(&dirs, RUNTIME_HEADER).with_context(|| format!("it has no {RUNTIME_HEADER}"))?;
    let host_config = find_file(&dirs, "crt/host_config.h");
    watched.watch_all(&dirs);
    watched.watch(&runtime_header);
    watched.watch_all(&host_config);

    dirs.push(runtime_header.with_file_name("cccl"));
    let system_dirs = system_include_dirs(this_machine());
    let mut dirs = real_dirs(dirs);
    dirs.retain(|dir| !system_dirs.contains(dir));
    Ok(ToolkitHeaders {
        dirs,
        version: runtime_version(&runtime_header)?,
        host_config,
    })
}

/// The version in `CUDART_VERSION`, which is 12080 for 12.8.
fn runtime_version(header: &Path) -> Result<LooseVersion> {
    let number: u32 = macro_value(&text_of(header), "CUDART_VERSION")
        .and_then(|text| text.parse().ok())
        .with_context(|| format!("{} does not define CUDART_VERSION", header.display()))?;
    Ok(LooseVersion::new(&format!(
        "{}.{}",
        number / 1000,
        number % 1000 / 10
    )))
}

fn read_libraries(
    root: &Path,
    nvcc: Option<&DescribedNvcc>,
    watched: &mut Watched,
) -> ToolkitLibraries {
    let mut candidates = nvcc
        .map(|nvcc| nvcc.library_dirs.clone())
        .unwrap_or_default();
    candidates.extend(library_candidates(root, this_machine()));

    let mut dirs = Vec::new();
    let mut stub_dirs = Vec::new();
    for dir in candidates {
        if dir.ends_with("stubs") {
            stub_dirs.push(dir);
        } else {
            stub_dirs.push(dir.join("stubs"));
            dirs.push(dir);
        }
    }
    watched.watch_all(dirs.iter().chain(&stub_dirs));
    ToolkitLibraries {
        dirs: real_dirs(dirs),
        stub_dirs: real_dirs(stub_dirs),
    }
}

/// Fails if nvcc and the headers differ in major version, and warns if they differ in minor.
fn check_versions_agree(
    root: &Path,
    nvcc: &LooseVersion,
    headers: &LooseVersion,
    warnings: &mut Vec<String>,
) -> Result<()> {
    if nvcc.pair() != headers.pair() {
        let mismatch = format!("its nvcc is {nvcc} but its headers are {headers}");
        ensure!(nvcc.major() == headers.major(), mismatch);
        warnings.push(format!(
            "the CUDA toolkit in {} is mixed: {mismatch}",
            root.display()
        ));
    }
    Ok(())
}

/// Checks the wheels that nvcc's own needs. It requires them with no version, so pip mixes releases
/// unless all are pinned.
fn check_companion_wheels(
    site: &Path,
    root: &Path,
    nvcc: &LooseVersion,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let (major, minor) = nvcc.pair();
    let remedy = format!("install 'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={major}.{minor}.*'");
    if let Some(nvvm) = installed_version(site, "nvidia-nvvm") {
        ensure!(
            LooseVersion::new(&nvvm).pair() <= nvcc.pair(),
            "its nvidia-nvvm {nvvm} writes PTX that its nvcc {nvcc} cannot read; {remedy}"
        );
    }

    let has_cccl = root.join("include/nv/target").exists() || root.join("include/cccl").exists();
    if !has_cccl {
        warnings.push(format!(
            "{} lacks CCCL, which cuda_fp16.h, CUB and Thrust need; {remedy}",
            root.display()
        ));
    }
    Ok(())
}

/// The newest major version of a host compiler that `crt/host_config.h` lets through. The header
/// refuses the rest with a line such as `#if __GNUC__ > 14`.
fn newest_accepted(host_config: &str, version_macro: &str) -> Option<u32> {
    let refusal = Regex::new(&format!(r"^\s*#if \(?{version_macro} (>=?)\s+(\d+)")).ok()?;
    let found = host_config
        .lines()
        .find_map(|line| refusal.captures(line))?;
    let bound: u32 = found[2].parse().ok()?;
    if &found[1] == ">=" {
        bound.checked_sub(1)
    } else {
        Some(bound)
    }
}
