//! Which libraries stay outside, and why.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use serde::Serialize;

use super::options::RepairOptions;
use super::policy::{Level, Policy};
use super::search::Library;
use crate::manifest::NvidiaLibraries;
use crate::spec::nvidia::Component;
use crate::sys::digest::Digest;
use crate::sys::error::usage;
use crate::sys::glob::{self, Glob, Wildcards};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// The platform tag promises it.
    System,
    Driver,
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

impl Reason {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::System => "part of every system that the tag covers",
            Self::Driver => "the GPU driver must be the user's own",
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

/// Globs for names without `lib` and `.so`.
const NEVER_COPIED: [(Reason, &str); 5] = [
    (
        Reason::Driver,
        "cuda cudadebugger nvidia-* nvcuvid nvoptix nvrm_* EGL_nvidia GLX_nvidia",
    ),
    (Reason::Python, "python2.* python3 python3.*"),
    (
        Reason::Mpi,
        "mpi mpi_* mpicxx mpifort mpich mpichcxx mpichfort mpich_* oshmem open-pal open-rte pmi pmi2 pmix",
    ),
    (
        Reason::Fabric,
        "fabric ibverbs ibumad rdmacm mlx4 mlx5 efa cxi psm2 psm_infinipath ucp ucs uct ucm ucc hcoll xpmem gdrapi",
    ),
    (
        Reason::Framework,
        "torch torch_cpu torch_cuda torch_cuda_* torch_hip torch_xpu torch_python torch_nvshmem torch_global_deps \
         c10 c10_* caffe2_nvrtc tensorflow_framework tensorflow_cc _pywrap_tensorflow_internal",
    ),
];

static NEVER_COPIED_GLOBS: LazyLock<Vec<(Glob, Reason)>> = LazyLock::new(|| {
    let mut globs = Vec::new();
    for (reason, names) in NEVER_COPIED {
        for name in names.split(' ') {
            globs.push((Glob::new(name).expect("the tests compile these"), reason));
        }
    }
    globs
});

/// Where the frameworks keep their libraries, under site-packages.
const FRAMEWORK_DIRS: [&str; 3] = ["torch/lib", "tensorflow", "tensorflow/python"];

pub fn never_copied(name: &str) -> Option<Reason> {
    let stem = name
        .strip_prefix("lib")
        .unwrap_or(name)
        .split_once(".so")?
        .0;
    let (_, reason) = NEVER_COPIED_GLOBS
        .iter()
        .find(|(glob, _)| glob::matches(glob, stem, Wildcards::AcrossDirectories))?;
    Some(*reason)
}

/// The directory under site-packages of the framework that holds this library.
pub fn framework_dir(library: &Library) -> Option<&'static str> {
    let dir = crate::sys::paths::normalize(library.dir());
    let is_package = |known: &str| {
        let package = dir.ancestors().nth(known.matches('/').count());
        package.is_some_and(|package| package.join("__init__.py").is_file())
    };
    FRAMEWORK_DIRS
        .into_iter()
        .find(|known| dir.ends_with(known) && is_package(known))
}

/// `libfoo.so.1.2` as `libfoo-1a2b3c4d.so.1.2`, so that it cannot be mistaken for another wheel's copy.
pub fn with_hash(name: &str, digest: Digest) -> String {
    let (stem, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
    format!("{stem}-{}{rest}", &digest.to_string()[..8])
}

fn without_hash(name: &str) -> String {
    let (stem, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
    let hashed = stem
        .rsplit_once('-')
        .filter(|(_, hash)| hash.len() == 8 && hex::decode(hash).is_ok());
    format!("{}{rest}", hashed.map_or(stem, |(stem, _)| stem))
}

/// The patterns of one flag. They remember whether they matched.
pub struct Patterns {
    flag: &'static str,
    patterns: Vec<(Glob, AtomicBool)>,
}

impl Patterns {
    pub fn new(flag: &'static str, texts: &[String]) -> Result<Self> {
        let parse = |text: &String| match Glob::new(text) {
            Ok(pattern) => Ok((pattern, AtomicBool::new(false))),
            Err(error) => Err(usage(
                format!("{flag} `{text}` is not a valid pattern: {}", error.msg),
                "write it like 'libfoo*'",
            )),
        };
        Ok(Self {
            flag,
            patterns: texts.iter().map(parse).collect::<Result<_>>()?,
        })
    }

    /// `libfoo.so` and `libfoo.so.5` both match `libfoo.so.5.1`.
    pub fn matches(&self, name: &str) -> bool {
        let version = name.rfind(".so.").map_or(name.len(), |at| at + ".so".len());
        let shorter = name[version..]
            .match_indices('.')
            .map(|(dot, _)| &name[..version + dot]);
        let spellings: Vec<_> = shorter.chain([name]).collect();
        let hits = self.patterns.iter().filter(|(pattern, _)| {
            spellings
                .iter()
                .any(|name| glob::matches(pattern, name, Wildcards::AcrossDirectories))
        });
        hits.map(|(_, has_matched)| has_matched.store(true, Ordering::Relaxed))
            .count()
            > 0
    }

    fn matches_file(&self, library: &Library) -> bool {
        let paths =
            [&library.path, &library.real_path].map(|path| path.to_string_lossy().into_owned());
        paths
            .iter()
            .chain([&library.real_name()])
            .any(|spelling| self.matches(spelling))
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let unmatched = self
            .patterns
            .iter()
            .filter(|(_, has_matched)| !has_matched.load(Ordering::Relaxed));
        unmatched.map(|(pattern, _)| {
            format!(
                "{} `{pattern}` matches no library that is needed",
                self.flag
            )
        })
    }
}

pub struct Rules {
    pub policy: Policy,
    /// The newest level whose libraries may be relied on.
    level: Level,
    exclude: Patterns,
    only: Patterns,
    depends_on_nvidia: bool,
    prefix: Option<PathBuf>,
}

impl Rules {
    pub fn new(policy: Policy, exclude: Patterns, options: &RepairOptions) -> Result<Self> {
        Ok(Self {
            policy,
            level: options
                .requested_tag()?
                .and_then(|plat| plat.promise)
                .map_or(policy.newest, |(_, level)| level),
            exclude,
            only: Patterns::new("--only", &options.only)?,
            depends_on_nvidia: options.nvidia == NvidiaLibraries::Depend,
            prefix: options.prefix.clone(),
        })
    }

    pub fn is_system(&self, name: &str) -> bool {
        self.policy
            .library_level(name)
            .is_some_and(|level| level <= self.level)
    }

    pub fn is_excluded(&self, name: &str) -> bool {
        // cuDNN's parts work only with their own front library, so they stay outside when it does.
        let front = name
            .strip_prefix("libcudnn_")
            .and_then(|rest| rest.split_once(".so"));
        self.exclude.matches(name)
            || front
                .is_some_and(|(_, version)| self.exclude.matches(&format!("libcudnn.so{version}")))
    }

    /// The reason that holds wherever the library is, and whether or not it is there.
    pub fn by_name(&self, name: &str) -> Option<Reason> {
        let is_nvidias = || self.depends_on_nvidia && Component::of_library(name).is_some();
        let excluded = self.is_excluded(name).then_some(Reason::Excluded);
        excluded
            .or_else(|| never_copied(name))
            .or_else(|| is_nvidias().then_some(Reason::NvidiaWheel))
    }

    /// The reason that depends on what the search found. `None` has the library copied.
    pub fn by_place(&self, name: &str, library: Option<&Library>) -> Option<Reason> {
        let is_selected = self.only.matches(name)
            || library.is_some_and(|library| self.only.matches_file(library));
        let is_passed_over = !is_selected && !self.only.patterns.is_empty();
        match library {
            Some(library) if self.exclude.matches_file(library) => Some(Reason::Excluded),
            Some(library) if !is_selected && framework_dir(library).is_some() => {
                Some(Reason::Framework)
            }
            Some(library) if !is_selected && self.is_in_prefix(library) => Some(Reason::Prefix),
            _ if is_passed_over => Some(Reason::NotSelected),
            Some(_) => None,
            None => Some(Reason::NotFound),
        }
    }

    fn is_in_prefix(&self, library: &Library) -> bool {
        self.prefix.as_ref().is_some_and(|prefix| {
            library
                .dir()
                .canonicalize()
                .is_ok_and(|dir| dir.starts_with(prefix))
        })
    }

    /// Marks the patterns that name a library which needs no decision, so that they draw no warning.
    pub fn note(&self, name: &str) {
        self.exclude.matches(name);
        self.only.matches(&without_hash(name));
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.exclude.warnings().chain(self.only.warnings())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_later_version_parts_but_no_other_version() {
        let matches = |pattern: &str, name| {
            Patterns::new("--exclude", &[pattern.into()])
                .unwrap()
                .matches(name)
        };
        assert!(matches("libfoo.so", "libfoo.so.5") && matches("libfoo.so.5", "libfoo.so.5.1"));
        assert!(matches("libfoo.so.*", "libfoo.so.5") && matches("/opt/*", "/opt/a/libfoo.so"));
        assert!(!matches("libfoo.so.5", "libfoo.so.51") && !matches("libfoo.so", "libfoobar.so.5"));
    }

    #[test]
    fn the_default_exclusions_spare_names_that_only_look_alike() {
        for name in [
            "libcuda.so.1",
            "libnvidia-ml.so.1",
            "libpython3.13t.so.1.0",
            "libmpi_cxx.so.40",
            "libc10.so",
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
        ] {
            assert_eq!(never_copied(name), None, "{name}");
        }
    }
}
