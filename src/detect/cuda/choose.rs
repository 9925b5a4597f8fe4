//! Which of the toolkits on this machine a build uses.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::describe::{may_be_toolkit, nvcc_of};
use super::{CudaRequest, Toolkit};
use crate::detect::origin::with_passed_over;
use crate::detect::prefix::{entries, file_name, real};
use crate::detect::{
    Detector, FetchedKind, Interpreter, Origin, PassedOver, Python, Version, is_foreign, not_found,
};
use crate::sys::error::failure;
use crate::target::Gpu;

const VARIABLES: [&str; 4] = ["CUDACXX", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];
const ON_PATH: &str = "nvcc on PATH";

struct Candidate {
    /// A root, or nvcc.
    place: PathBuf,
    reason: &'static str,
}

impl Detector {
    /// The toolkit that compiles on this machine. `with_platform_libraries` fits it for a cross build.
    pub fn toolkit(
        &self,
        request: &CudaRequest,
        python: &Python,
        needs_nvcc: bool,
    ) -> Result<Arc<Toolkit>> {
        self.once(
            (request, python.interpreter.identity(), needs_nvcc),
            || match request {
                CudaRequest::Path(path) => self.toolkit_at(&self.env.absolute(path), needs_nvcc),
                _ => self.first_toolkit(request, python, needs_nvcc),
            },
        )
    }

    /// The major and perhaps minor version that narrows the choice, and what asked for it.
    pub fn wanted_cuda(&self, request: &CudaRequest) -> Option<(u32, Option<u32>, &'static str)> {
        if let CudaRequest::Version(major, minor) = *request {
            return Some(read_version(major, minor, "--cuda"));
        }
        ["CUDA_VERSION", "CUDA"].into_iter().find_map(|name| {
            let text = self.env.get(name)?.trim();
            match CudaRequest::parse(text.trim_start_matches("cu")) {
                // `CUDA=1` is a switch.
                CudaRequest::Version(major @ 2.., minor) => Some(read_version(major, minor, name)),
                _ => None,
            }
        })
    }

    /// Every usable toolkit, in the order of choice.
    pub(in crate::detect) fn all_toolkits(&self, python: &Python) -> Vec<Toolkit> {
        let candidates = self.toolkit_candidates(python);
        candidates
            .iter()
            .filter_map(|candidate| Some(self.describe_toolkit(&candidate.place).ok()?.0))
            .collect()
    }

    fn toolkit_at(&self, path: &Path, needs_nvcc: bool) -> Result<Toolkit> {
        let refuse = |why: String| {
            failure(
                format!(
                    "--cuda={} is not a usable CUDA toolkit: {why}",
                    path.display()
                ),
                "give the directory that holds bin/nvcc, or a version such as --cuda=13.0",
            )
        };
        let (toolkit, doubts) = self
            .describe_toolkit(path)
            .map_err(|error| refuse(format!("{error:#}")))?;
        if needs_nvcc && toolkit.nvcc.is_none() {
            return Err(refuse("it has no nvcc".into()));
        }
        doubts.into_iter().for_each(|doubt| self.warn(doubt));
        Ok(Toolkit {
            origin: Origin::new("--cuda"),
            ..toolkit
        })
    }

    fn first_toolkit(
        &self,
        request: &CudaRequest,
        python: &Python,
        needs_nvcc: bool,
    ) -> Result<Toolkit> {
        let wanted = self.wanted_cuda(request);
        let fits = |version: &Version| {
            wanted.is_none_or(|(major, minor, _)| {
                major == version.major() && minor.is_none_or(|n| n == version.minor())
            })
        };
        let candidates = self.toolkit_candidates(python);
        let mut passed_over = Vec::new();
        for (index, candidate) in candidates.iter().enumerate() {
            let (why, is_surprise) = match self.describe_toolkit(&candidate.place) {
                Err(error) => (format!("{error:#}"), true),
                Ok((toolkit, _)) if !fits(&toolkit.version) => {
                    (format!("it is CUDA {}", toolkit.version), false)
                }
                Ok((toolkit, _)) if needs_nvcc && toolkit.nvcc.is_none() => {
                    ("it has no nvcc".into(), true)
                }
                Ok((mut toolkit, doubts)) => {
                    if let (Some(nvcc), "CUDACXX") = (&mut toolkit.nvcc, candidate.reason) {
                        nvcc.args = self.cudacxx().split_off(1);
                    }
                    doubts.into_iter().for_each(|doubt| self.warn(doubt));
                    for later in &candidates[index + 1..] {
                        passed_over
                            .push(later.passed_over(&format!("{} comes first", candidate.reason)));
                        if wanted.is_none() {
                            self.warn_of_conflict(candidate, &toolkit, later);
                        }
                    }
                    return Ok(Toolkit {
                        origin: Origin {
                            reason: candidate.reason.into(),
                            passed_over,
                        },
                        ..toolkit
                    });
                }
            };
            if is_surprise && VARIABLES.contains(&candidate.reason) {
                self.warn(format!(
                    "{} is {}, which is ignored: {why}",
                    candidate.reason,
                    candidate.place.display()
                ));
            }
            passed_over.push(candidate.passed_over(&why));
        }
        let subject = match wanted {
            Some((major, Some(minor), source)) => {
                format!("a CUDA {major}.{minor} toolkit (asked for by {source})")
            }
            Some((major, None, source)) => {
                format!("a CUDA {major} toolkit (asked for by {source})")
            }
            None => "a CUDA toolkit".to_owned(),
        };
        let remedy = "pass --fetch to install one in xbuild's cache, name one with --cuda=PATH or CUDA_HOME, \
                      or build without CUDA with --cpu";
        Err(not_found(subject, with_passed_over(remedy, &passed_over)))
    }

    /// Whoever set a variable or `PATH` expects that toolkit, so losing to another deserves a word.
    fn warn_of_conflict(&self, winner: &Candidate, chosen: &Toolkit, loser: &Candidate) {
        if (loser.reason == ON_PATH || VARIABLES.contains(&loser.reason))
            && let Ok((other, _)) = self.describe_toolkit(&loser.place)
            && other.root != chosen.root
        {
            self.warn(format!(
                "using CUDA {} in {} ({}), although {} is CUDA {} in {}",
                chosen.version,
                chosen.root.display(),
                winner.reason,
                loser.reason,
                other.version,
                other.root.display(),
            ));
        }
    }

    fn toolkit_candidates(&self, python: &Python) -> Vec<Candidate> {
        let mut found: Vec<(Option<PathBuf>, Candidate)> = Vec::new();
        let mut offer = |reason: &'static str, places: Vec<PathBuf>| {
            for place in places
                .into_iter()
                .filter(|place| VARIABLES.contains(&reason) || may_be_toolkit(place))
            {
                let identity = nvcc_of(&place).or_else(|| Some(real(&place)));
                if !found.iter().any(|(known, _)| *known == identity) {
                    found.push((identity, Candidate { place, reason }));
                }
            }
        };
        let nvcc = self
            .cudacxx()
            .first()
            .map(|name| self.locate(name).unwrap_or_else(|| self.env.absolute(name)));
        offer("CUDACXX", nvcc.into_iter().collect());
        VARIABLES[1..]
            .iter()
            .for_each(|name| offer(name, self.env.path(name).into_iter().collect()));
        offer(
            "NVIDIA's wheels in this Python",
            python
                .interpreter
                .site_dirs
                .paths()
                .flat_map(wheel_roots)
                .collect(),
        );
        offer(ON_PATH, self.all_on_path("nvcc").collect());
        offer("the conda prefix", self.conda_prefixes(&python.interpreter));
        let mut versioned = entries(Path::new("/usr/local"));
        versioned.retain(|path| file_name(path).starts_with("cuda-"));
        versioned
            .sort_by_key(|path| Reverse(Version::new(&file_name(path)["cuda-".len()..]).numbers()));
        offer(
            "a standard place",
            [
                vec!["/usr/local/cuda".into()],
                versioned,
                vec!["/opt/cuda".into()],
            ]
            .concat(),
        );
        let fetched = (self.fetched)(FetchedKind::Toolkit);
        offer(
            "fetched",
            fetched
                .iter()
                .flat_map(|dir| [vec![dir.clone()], wheel_roots(dir)].concat())
                .collect(),
        );
        found.into_iter().map(|(_, candidate)| candidate).collect()
    }

    /// nvcc and its leading arguments, without any launcher.
    fn cudacxx(&self) -> Vec<String> {
        let launchers = self
            .launcher_in("CUDACXX")
            .map_or(0, |launcher| launcher.len());
        self.command_words("CUDACXX")
            .unwrap_or_default()
            .split_off(launchers)
    }

    /// The active conda environment, and the Python's own if it is one.
    pub(in crate::detect) fn conda_prefixes(&self, interpreter: &Interpreter) -> Vec<PathBuf> {
        let own =
            Some(interpreter.prefix.clone()).filter(|prefix| prefix.join("conda-meta").is_dir());
        self.env
            .path("CONDA_PREFIX")
            .into_iter()
            .chain(own)
            .collect()
    }

    /// The conda environments whose libraries may be linked. This machine's serve no cross build.
    pub(in crate::detect) fn library_prefixes(&self, python: &Python) -> Vec<PathBuf> {
        if is_foreign(self.platform) {
            Vec::new()
        } else {
            self.conda_prefixes(&python.interpreter)
        }
    }
}

impl Candidate {
    fn passed_over(&self, why: &str) -> PassedOver {
        PassedOver {
            path: self.place.clone(),
            why: format!("{why} ({})", self.reason),
        }
    }
}

/// `nvidia/cu13` and its successors, newest first, and then the runtime of older releases.
fn wheel_roots(site: &Path) -> Vec<PathBuf> {
    let major = |path: &PathBuf| file_name(path).strip_prefix("cu")?.parse::<u32>().ok();
    let mut roots = entries(&site.join("nvidia"));
    roots.retain(|path| major(path).is_some() || path.ends_with("cuda_runtime"));
    roots.sort_by_key(|path| Reverse(major(path)));
    roots
}

/// A version as the user wrote it, where `128` is short for the label `cu128`.
fn read_version(
    major: u32,
    minor: Option<u32>,
    source: &'static str,
) -> (u32, Option<u32>, &'static str) {
    match Gpu::from_label(&Gpu::cuda_label(major, None)) {
        Some(Gpu::Cuda(major, labelled)) if minor.is_none() => (major, Some(labelled), source),
        _ => (major, minor, source),
    }
}
