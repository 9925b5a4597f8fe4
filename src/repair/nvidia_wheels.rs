//! `--nvidia depend`: the requirements on NVIDIA's wheels, and where those put their libraries.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::graph::Graph;
use super::provenance::python_distribution;
use super::rules::Reason;
use super::search::Library;
use crate::spec::nvidia::{CUDA_MAJORS, Component};
use crate::sys::error::failure;
use crate::sys::glob;

#[derive(Default)]
pub struct Dependencies {
    /// For each needed name, its directory under site-packages.
    pub dirs: BTreeMap<String, String>,
    pub requirements: Vec<Dependency>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Dependency {
    pub distribution: String,
    pub bounds: String,
    /// The lower bound is the release that the wheel was linked against.
    pub is_exact: bool,
}

/// `label_major` is the version of CUDA that the wheel's own version names.
pub fn dependencies(
    graph: &Graph,
    asked_major: Option<u32>,
    label_major: Option<u32>,
) -> Result<Dependencies> {
    let mut needed = BTreeMap::new();
    for (_, name, _, library) in graph
        .outside()
        .filter(|(_, _, reason, _)| *reason == Reason::NvidiaWheel)
    {
        if let Some(component) = Component::of_library(name) {
            let (_, known): &mut (_, Option<&Library>) =
                needed.entry(name).or_insert((component, None));
            *known = known.or(library);
        }
    }
    if needed.is_empty() {
        return Ok(Dependencies::default());
    }
    let major = cuda_major(&needed, asked_major, label_major)?;
    let mut result = Dependencies::default();
    for (name, (component, library)) in needed {
        result.dirs.insert(
            name.to_owned(),
            format!("{}/lib", component.wheel_dir(major)),
        );
        let dependency = dependency(name, component, major, library.and_then(release_of));
        if result
            .requirements
            .iter()
            .all(|other| other.distribution != dependency.distribution)
        {
            result.requirements.push(dependency);
        }
    }
    Ok(result)
}

type Needed<'a> = BTreeMap<&'a str, (&'static Component, Option<&'a Library>)>;

/// The versions of CUDA whose wheels hold a library of this very name.
fn majors_of(name: &str, component: &Component) -> Vec<u32> {
    let has_it = |major: &u32| match component.name {
        // Older releases put the minor version in these names, and have no wheels.
        "cupti" | "nvrtc" if *major == 11 && !name.contains("-builtins") => name
            .split_once(".so.")
            .is_none_or(|(_, version)| Some(version) == component.soname_version(11)),
        "nvtx" => !name.starts_with("libnvToolsExt") || *major < 13,
        _ => true,
    };
    match name
        .strip_prefix("libcudnn")
        .and_then(|rest| rest.split_once(".so."))
    {
        Some((_, "8")) => vec![11, 12],
        _ => component
            .cuda_majors_of(name)
            .into_iter()
            .filter(has_it)
            .collect(),
    }
}

fn cuda_major(needed: &Needed, asked: Option<u32>, label: Option<u32>) -> Result<u32> {
    let mut majors = BTreeSet::from(CUDA_MAJORS);
    majors.retain(|major| asked.is_none_or(|asked| asked == *major));
    for (name, (component, _)) in needed {
        let fitting = majors_of(name, component);
        majors.retain(|major| fitting.contains(major));
    }
    let names = needed.keys().copied().collect::<Vec<_>>().join(", ");
    let mut evidence = needed
        .values()
        .filter_map(|(_, library)| major_of_installation((*library)?))
        .chain(label);
    match (majors.first(), majors.len()) {
        (Some(major), 1) => Ok(*major),
        (Some(_), _) => evidence
            .find(|major| majors.contains(major))
            .ok_or_else(|| {
                failure(
                    format!("more than one version of CUDA has {names}"),
                    "say which with --cuda-major, such as 12",
                )
            }),
        (None, _) => Err(failure(
            format!(
                "NVIDIA's wheels for {} do not hold {names}",
                asked.map_or("any one CUDA".into(), |it| format!("CUDA {it}"))
            ),
            "build against one toolkit from 11.8 to 13, or copy the odd library with --include, or use --nvidia bundle",
        )),
    }
}

/// By the name of the library's distribution or directory, or by the runtime that lies beside it.
fn major_of_installation(library: &Library) -> Option<u32> {
    let distribution = python_distribution(&library.real_path)
        .map(|package| package.name)
        .unwrap_or_default();
    let is_named = |major: &u32| {
        distribution.ends_with(&format!("-cu{major}"))
            || library.dir().ends_with(format!("nvidia/cu{major}/lib"))
    };
    let has_runtime =
        |major: &u32| !glob::expand(library.dir(), &format!("libcudart.so.{major}*")).is_empty();
    let with_runtime: Vec<_> = CUDA_MAJORS.into_iter().filter(has_runtime).collect();
    CUDA_MAJORS
        .into_iter()
        .find(is_named)
        .or(if let [only] = with_runtime[..] {
            Some(only)
        } else {
            None
        })
}

/// The version of the wheel that holds the library, or else the one in its file name.
fn release_of(library: &Library) -> Option<Vec<u32>> {
    let name = library.real_name();
    let of_wheel = python_distribution(&library.real_path)
        .filter(|package| package.name.starts_with("nvidia-"));
    let version = of_wheel
        .map(|package| package.version)
        .or_else(|| Some(name.split_once(".so.")?.1.to_owned()))?;
    Some(
        version
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect(),
    )
}

/// From the release that was linked against, since a later one may add functions, up to the next SONAME.
fn dependency(
    name: &str,
    component: &Component,
    cuda_major: u32,
    release: Option<Vec<u32>>,
) -> Dependency {
    let is_numbered_as_toolkit = component.version_macros.is_none();
    let soname_major = name
        .split_once(".so.")
        .and_then(|(_, version)| version.split('.').next()?.parse().ok());
    let major = match component.name {
        "cufile" => 1,
        _ => soname_major
            .filter(|_| !is_numbered_as_toolkit)
            .unwrap_or(cuda_major),
    };
    // In a toolkit's numbering the third part only counts builds.
    let parts = if is_numbered_as_toolkit { 2 } else { 3 };
    let release = release.filter(|release| release.len() > 2 && release[0] == major);
    let lower = release.as_ref().map(|release| {
        release[..parts]
            .iter()
            .map(u32::to_string)
            .collect::<Vec<_>>()
            .join(".")
    });
    let (least, upper) = match (component.name, cuda_major) {
        ("cupti", 11) => ("11.8".into(), "11.9".into()),
        ("nvtx", 12) if name.starts_with("libnvToolsExt") => ("12".into(), "12.9".into()),
        _ => (major.to_string(), (major + 1).to_string()),
    };
    let (is_exact, lower) = (lower.is_some(), lower.unwrap_or(least));
    Dependency {
        distribution: component.distribution(cuda_major),
        bounds: format!(">={lower},<{upper}"),
        is_exact,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_run_from_the_linked_release_to_the_next_soname() {
        let requirement = |name, major, release: &[u32]| {
            let found = dependency(
                name,
                Component::of_library(name).unwrap(),
                major,
                Some(release.to_vec()),
            );
            found.distribution + &found.bounds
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
