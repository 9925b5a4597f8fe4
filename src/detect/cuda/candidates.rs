//! The places where a CUDA toolkit may be, in order of preference. Nothing here runs nvcc.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use super::describe::{may_be_toolkit, nvcc_of};
use crate::detect::prefix::{entries, file_name, real};
use crate::detect::{Detector, FetchedKind, LooseVersion, PassedOver, Python};

/// The variable that names nvcc itself, perhaps with a launcher and arguments.
pub(super) const NVCC_VARIABLE: &str = "CUDACXX";
/// The variables that name a toolkit's root.
const ROOT_VARIABLES: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];
const ON_PATH: &str = "nvcc on PATH";

pub(super) struct ToolkitCandidate {
    /// A toolkit's root, or its nvcc.
    pub path: PathBuf,
    /// What led here: a variable's name, or a phrase such as "the conda prefix".
    pub reason: &'static str,
}

impl ToolkitCandidate {
    pub fn is_from_variable(&self) -> bool {
        self.reason == NVCC_VARIABLE || ROOT_VARIABLES.contains(&self.reason)
    }

    pub fn is_on_path(&self) -> bool {
        self.reason == ON_PATH
    }

    pub fn passed_over(&self, why: &str) -> PassedOver {
        PassedOver {
            path: self.path.clone(),
            why: format!("{why} ({})", self.reason),
        }
    }
}

/// Candidates in the order that they were added, with each toolkit once.
#[derive(Default)]
struct ToolkitCandidates {
    list: Vec<ToolkitCandidate>,
    /// The nvcc of each candidate, or its real path if it has none.
    seen: Vec<PathBuf>,
}

impl ToolkitCandidates {
    fn add(&mut self, reason: &'static str, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            let candidate = ToolkitCandidate { path, reason };
            // A variable that leads to nothing is kept, so that the user is told.
            if !candidate.is_from_variable() && !may_be_toolkit(&candidate.path) {
                continue;
            }
            let identity = nvcc_of(&candidate.path).unwrap_or_else(|| real(&candidate.path));
            if !self.seen.contains(&identity) {
                self.seen.push(identity);
                self.list.push(candidate);
            }
        }
    }
}

impl Detector {
    pub(super) fn toolkit_candidates(&self, python: &Python) -> Vec<ToolkitCandidate> {
        let mut candidates = ToolkitCandidates::default();
        if let Some(command) = self.nvcc_variable_words().first() {
            let nvcc = self
                .locate(command)
                .unwrap_or_else(|| self.env.absolute(command));
            candidates.add(NVCC_VARIABLE, [nvcc]);
        }
        for variable in ROOT_VARIABLES {
            candidates.add(variable, self.env.path(variable));
        }
        for site in python.interpreter.site_dirs.paths() {
            candidates.add("NVIDIA's wheels in this Python", wheel_roots(site));
        }
        candidates.add(ON_PATH, self.all_on_path("nvcc"));
        candidates.add("the conda prefix", self.conda_prefixes(&python.interpreter));
        candidates.add("a standard place", standard_roots());
        for dir in (self.fetched)(FetchedKind::Toolkit, &python.interpreter) {
            // A fetched toolkit is either a conda environment or a site directory.
            candidates.add("fetched", [dir.clone()]);
            candidates.add("fetched", wheel_roots(&dir));
        }
        candidates.list
    }

    /// nvcc and its leading arguments as `CUDACXX` gives them, without any launcher.
    pub(super) fn nvcc_variable_words(&self) -> Vec<String> {
        let launcher = self.launcher_in(NVCC_VARIABLE).unwrap_or_default();
        let mut words = self.command_words(NVCC_VARIABLE).unwrap_or_default();
        words.split_off(launcher.len())
    }
}

/// Where installers put toolkits: the default one, then those with a version, newest first.
fn standard_roots() -> Vec<PathBuf> {
    let version = |path: &PathBuf| file_name(path).strip_prefix("cuda-").map(LooseVersion::new);
    let mut roots = entries(Path::new("/usr/local"));
    roots.retain(|path| version(path).is_some());
    roots.sort_by_key(|path| Reverse(version(path).map(|it| it.numbers())));

    roots.insert(0, "/usr/local/cuda".into());
    roots.push("/opt/cuda".into());
    roots
}

/// The toolkits in a site directory: `nvidia/cu13` and its successors, newest first, and then the
/// runtime of older releases.
fn wheel_roots(site: &Path) -> Vec<PathBuf> {
    let major = |path: &PathBuf| file_name(path).strip_prefix("cu")?.parse::<u32>().ok();
    let mut roots = entries(&site.join("nvidia"));
    roots.retain(|path| major(path).is_some() || path.ends_with("cuda_runtime"));
    roots.sort_by_key(|path| Reverse(major(path)));
    roots
}
