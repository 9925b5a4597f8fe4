//! `--nvidia depend`: the requirements on NVIDIA's wheels, and where those put their libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::Result;

use super::link_graph::LinkGraph;
use super::provenance::python_distribution;
use crate::loader::ExternalLibrary;
use crate::loader::outside::OutsideReason;
use crate::spec::nvidia::{CUDA_MAJORS, Component};
use crate::sys::error::failure;
use crate::sys::glob;

/// NVIDIA's wheels that a repaired wheel takes its libraries from.
#[derive(Default)]
pub struct NvidiaWheels {
    /// For each needed name, its directory under site-packages.
    pub dirs: BTreeMap<String, String>,
    /// One for each distribution.
    pub requirements: Vec<NvidiaRequirement>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NvidiaRequirement {
    pub component: &'static Component,
    pub distribution: String,
    /// The lower bound, such as `13.0`.
    pub lower: String,
    /// The oldest release with the library's SONAME.
    pub oldest: String,
    /// The first release with another SONAME.
    pub upper: String,
    /// The lower bound is the release that the wheel was linked against, and not just the SONAME's.
    pub is_exact: bool,
}

/// A needed library that one of NVIDIA's wheels holds.
struct NvidiaLibrary<'a> {
    component: &'static Component,
    found: Option<&'a ExternalLibrary>,
}

type LibrariesByName<'a> = BTreeMap<&'a str, NvidiaLibrary<'a>>;

impl NvidiaWheels {
    /// `asked_major` is `--cuda-major`, and `label_major` is the CUDA in the wheel's own version.
    pub fn needed_by(
        graph: &LinkGraph,
        asked_major: Option<u32>,
        label_major: Option<u32>,
    ) -> Result<Self> {
        let libraries = nvidia_libraries(graph);
        let mut wheels = Self::default();
        if libraries.is_empty() {
            return Ok(wheels);
        }

        let major = choose_cuda_major(&libraries, asked_major, label_major)?;
        for (name, NvidiaLibrary { component, found }) in libraries {
            let dir = format!("{}/lib", component.wheel_dir(major));
            wheels.dirs.insert(name.to_owned(), dir);

            let new = NvidiaRequirement::new(name, component, major, found.and_then(release_of));
            let mut earlier = wheels.requirements.iter();
            if earlier.all(|it| it.distribution != new.distribution) {
                wheels.requirements.push(new);
            }
        }
        Ok(wheels)
    }
}

fn nvidia_libraries(graph: &LinkGraph) -> LibrariesByName<'_> {
    let mut libraries = LibrariesByName::new();
    for outside in graph.outside() {
        if outside.reason == OutsideReason::NvidiaWheel
            && let Some(component) = Component::of_library(outside.name)
        {
            let library = libraries.entry(outside.name).or_insert(NvidiaLibrary {
                component,
                found: None,
            });
            library.found = library.found.or(outside.found);
        }
    }
    libraries
}

/// The versions of CUDA whose wheels hold a library of this very name.
fn majors_of(name: &str, component: &Component) -> Vec<u32> {
    let version = name.split_once(".so.").map(|(_, version)| version);
    if name.starts_with("libcudnn") && version == Some("8") {
        return vec![11, 12];
    }

    let mut majors = component.cuda_majors_of(name);
    majors.retain(|major| match component.name {
        // Older releases put the minor version in these names, and have no wheels.
        "cupti" | "nvrtc" if *major == 11 && !name.contains("-builtins") => {
            version.is_none() || version == component.soname_version(11)
        }
        "nvtx" => !name.starts_with("libnvToolsExt") || *major < 13,
        _ => true,
    });
    majors
}

/// The one CUDA whose wheels hold all the libraries. Where their names fit several, the
/// installation that they were found in decides, and then the wheel's label.
fn choose_cuda_major(
    libraries: &LibrariesByName,
    asked: Option<u32>,
    in_label: Option<u32>,
) -> Result<u32> {
    let mut majors = BTreeSet::from(CUDA_MAJORS);
    majors.retain(|major| asked.is_none_or(|asked| asked == *major));
    for (name, library) in libraries {
        let fitting = majors_of(name, library.component);
        majors.retain(|major| fitting.contains(major));
    }

    let names = libraries.keys().copied().collect::<Vec<_>>().join(", ");
    let Some(&first) = majors.first() else {
        let cuda = asked.map_or("any one CUDA".into(), |major| format!("CUDA {major}"));
        return Err(failure(
            format!("NVIDIA's wheels for {cuda} do not hold {names}"),
            "build against one toolkit from 11.8 to 13, \
             or copy the odd library with --include, or use --nvidia bundle",
        ));
    };
    if majors.len() == 1 {
        return Ok(first);
    }

    let installed = libraries
        .values()
        .filter_map(|library| major_of_installation(library.found?));
    let chosen = installed.chain(in_label).find(|it| majors.contains(it));
    chosen.ok_or_else(|| {
        failure(
            format!("more than one version of CUDA has {names}"),
            "say which with --cuda-major, such as 12",
        )
    })
}

/// The CUDA that a library came with: by the name of its distribution or directory, or else by the
/// runtime that lies beside it.
fn major_of_installation(library: &ExternalLibrary) -> Option<u32> {
    let distribution = python_distribution(&library.real_path)
        .map(|package| package.name)
        .unwrap_or_default();
    let is_named = |major: &u32| {
        distribution.ends_with(&format!("-cu{major}"))
            || library.dir().ends_with(format!("nvidia/cu{major}/lib"))
    };
    if let Some(major) = CUDA_MAJORS.into_iter().find(is_named) {
        return Some(major);
    }

    let has_runtime =
        |major: &u32| !glob::expand(library.dir(), &format!("libcudart.so.{major}*")).is_empty();
    let with_runtime: Vec<_> = CUDA_MAJORS.into_iter().filter(has_runtime).collect();
    match with_runtime[..] {
        [only] => Some(only),
        _ => None,
    }
}

/// The version of the wheel that holds the library, or else the version in its file name.
fn release_of(library: &ExternalLibrary) -> Option<Vec<u32>> {
    let version = match python_distribution(&library.real_path) {
        Some(package) if package.name.starts_with("nvidia-") => package.version,
        _ => library.real_name().split_once(".so.")?.1.to_owned(),
    };
    let numbers = version.split('.').map_while(|part| part.parse().ok());
    Some(numbers.collect())
}

impl NvidiaRequirement {
    /// The bounds run from the `release` that was linked against, since each may add functions, up
    /// to the next SONAME.
    fn new(
        name: &str,
        component: &'static Component,
        cuda_major: u32,
        release: Option<Vec<u32>>,
    ) -> Self {
        let is_numbered_as_toolkit = component.version_macros.is_none();
        let major = match soname_major(name) {
            _ if component.name == "cufile" => 1,
            Some(major) if !is_numbered_as_toolkit => major,
            _ => cuda_major,
        };
        let (oldest, upper) = match (component.name, cuda_major) {
            ("cupti", 11) => ("11.8".into(), "11.9".into()),
            ("nvtx", 12) if name.starts_with("libnvToolsExt") => ("12".into(), "12.9".into()),
            _ => (major.to_string(), (major + 1).to_string()),
        };

        let linked = match release.as_deref() {
            Some([first, ..]) if *first != major => None,
            // In a toolkit's numbering the third part only counts builds.
            Some([_, minor, _, ..]) if is_numbered_as_toolkit => Some(format!("{major}.{minor}")),
            Some([_, minor, patch, ..]) => Some(format!("{major}.{minor}.{patch}")),
            _ => None,
        };
        Self {
            distribution: component.distribution(cuda_major),
            is_exact: linked.is_some(),
            lower: linked.unwrap_or(oldest.clone()),
            component,
            oldest,
            upper,
        }
    }
}

/// Prints as a requirement, such as `nvidia-cuda-runtime>=13.0,<14`.
impl fmt::Display for NvidiaRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}>={},<{}", self.distribution, self.lower, self.upper)
    }
}

fn soname_major(name: &str) -> Option<u32> {
    let (_, version) = name.split_once(".so.")?;
    version.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_run_from_the_linked_release_to_the_next_soname() {
        let requirement = |name, major, release: &[u32]| {
            let found = NvidiaRequirement::new(
                name,
                Component::of_library(name).unwrap(),
                major,
                Some(release.to_vec()),
            );
            found.to_string()
        };
        assert_eq!(
            requirement("libcudart.so.13", 13, &[13, 0, 96]),
            "nvidia-cuda-runtime>=13.0,<14"
        );
        assert_eq!(
            requirement("libcudart.so.11.0", 11, &[11, 0]),
            "nvidia-cuda-runtime-cu11>=11,<12"
        );
        assert_eq!(
            requirement("libcurand.so.10", 12, &[10, 3, 10, 19]),
            "nvidia-curand-cu12>=10.3.10,<11"
        );
        assert_eq!(
            requirement("libcufft.so.12", 13, &[12]),
            "nvidia-cufft>=12,<13"
        );
        assert_eq!(
            requirement("libcudnn.so.8", 11, &[8, 9, 7]),
            "nvidia-cudnn-cu11>=8.9.7,<9"
        );
        assert_eq!(
            requirement("libnvToolsExt.so.1", 12, &[1, 0, 0]),
            "nvidia-nvtx-cu12>=12,<12.9"
        );
    }

    #[test]
    fn names_that_no_wheel_holds_fit_no_cuda() {
        for name in [
            "libcudart.so.10.2",
            "libcupti.so.11.4",
            "libnvrtc.so.11.1",
            "libcudnn.so.7",
        ] {
            assert_eq!(
                majors_of(name, Component::of_library(name).unwrap()),
                [0u32; 0],
                "{name}"
            );
        }
    }
}
