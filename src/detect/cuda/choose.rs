//! Which of the toolkits on this machine a build uses.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::candidates::{NVCC_VARIABLE, ToolkitCandidate};
use super::describe::DescribedToolkit;
use super::{CudaRequest, Toolkit};
use crate::detect::origin::with_passed_over;
use crate::detect::{Detector, LooseVersion, Origin, PassedOver, Python, not_found};
use crate::sys::error::failure;
use crate::target::Gpu;

const NO_NVCC: &str = "it has no nvcc";

/// A CUDA version that the user asked for.
#[derive(Debug, Clone, Copy)]
pub struct WantedCuda {
    pub major: u32,
    /// `None` if any minor version will do.
    pub minor: Option<u32>,
    /// The flag or variable that asked.
    source: &'static str,
}

impl WantedCuda {
    /// Reads the numbers as the user wrote them, where `128` is short for the label `cu128`.
    pub(super) fn new(major: u32, minor: Option<u32>, source: &'static str) -> Self {
        if minor.is_none()
            && let Some(Gpu::Cuda(major, minor)) = Gpu::from_label(&Gpu::cuda_label(major, None))
        {
            return Self {
                major,
                minor: Some(minor),
                source,
            };
        }
        Self {
            major,
            minor,
            source,
        }
    }

    fn accepts(self, version: &LooseVersion) -> bool {
        self.major == version.major() && self.minor.is_none_or(|minor| minor == version.minor())
    }
}

/// What a candidate turns out to be.
enum Suitability {
    Suitable(Box<DescribedToolkit>),
    /// A toolkit of this version, which is not the wanted one.
    OtherVersion(LooseVersion),
    /// Not a toolkit that can do the job, for this reason.
    Unusable(String),
}

impl Detector {
    /// The toolkit that compiles on this machine. `with_platform_libraries` fits it for a cross
    /// build.
    pub fn toolkit(
        &self,
        request: &CudaRequest,
        python: &Python,
        needs_nvcc: bool,
    ) -> Result<Arc<Toolkit>> {
        let question = (request, python.interpreter.identity(), needs_nvcc);
        self.cached_for_run(question, || match request {
            CudaRequest::Path(path) => self.toolkit_at(&self.env.absolute(path), needs_nvcc),
            _ => self.first_suitable_toolkit(self.wanted_cuda(request), python, needs_nvcc),
        })
    }

    /// The version that `--cuda` asks for, else the one that `CUDA_VERSION` or `CUDA` does.
    pub fn wanted_cuda(&self, request: &CudaRequest) -> Option<WantedCuda> {
        if let CudaRequest::Version(major, minor) = *request {
            return Some(WantedCuda::new(major, minor, "--cuda"));
        }
        ["CUDA_VERSION", "CUDA"].into_iter().find_map(|variable| {
            let text = self.env.get(variable)?.trim().trim_start_matches("cu");
            match CudaRequest::parse(text) {
                // `CUDA=1` is a switch, not a version.
                CudaRequest::Version(major @ 2.., minor) => {
                    Some(WantedCuda::new(major, minor, variable))
                }
                _ => None,
            }
        })
    }

    /// Every usable toolkit, in order of preference.
    pub(in crate::detect) fn all_toolkits(&self, python: &Python) -> Vec<Toolkit> {
        self.toolkit_candidates(python)
            .iter()
            .filter_map(|candidate| self.describe_toolkit(&candidate.path).ok())
            .map(|described| described.toolkit)
            .collect()
    }

    /// The toolkit that `--cuda=PATH` names.
    fn toolkit_at(&self, path: &Path, needs_nvcc: bool) -> Result<Toolkit> {
        let unusable = |why: &str| {
            failure(
                format!(
                    "--cuda={} is not a usable CUDA toolkit: {why}",
                    path.display()
                ),
                "give the directory that holds bin/nvcc, or a version such as --cuda=13.0",
            )
        };
        let described = self
            .describe_toolkit(path)
            .map_err(|error| unusable(&format!("{error:#}")))?;
        if needs_nvcc && described.toolkit.nvcc.is_none() {
            return Err(unusable(NO_NVCC));
        }
        Ok(self.adopt_toolkit(described, "--cuda"))
    }

    fn first_suitable_toolkit(
        &self,
        wanted: Option<WantedCuda>,
        python: &Python,
        needs_nvcc: bool,
    ) -> Result<Toolkit> {
        let candidates = self.toolkit_candidates(python);
        let mut passed_over = Vec::new();
        for (index, candidate) in candidates.iter().enumerate() {
            match self.suitability(candidate, wanted, needs_nvcc) {
                Suitability::Suitable(described) => {
                    let mut toolkit = self.adopt_toolkit(*described, candidate.reason);
                    let why = format!("{} comes first", candidate.reason);
                    for later in &candidates[index + 1..] {
                        passed_over.push(later.passed_over(&why));
                        if wanted.is_none() {
                            self.warn_of_conflict(&toolkit, later);
                        }
                    }
                    toolkit.origin.passed_over = passed_over;
                    return Ok(toolkit);
                }
                Suitability::OtherVersion(version) => {
                    passed_over.push(candidate.passed_over(&format!("it is CUDA {version}")));
                }
                Suitability::Unusable(why) => {
                    if candidate.is_from_variable() {
                        let path = candidate.path.display();
                        self.warn(format!(
                            "{} is {path}, which is ignored: {why}",
                            candidate.reason
                        ));
                    }
                    passed_over.push(candidate.passed_over(&why));
                }
            }
        }
        Err(no_toolkit(wanted, &passed_over))
    }

    fn suitability(
        &self,
        candidate: &ToolkitCandidate,
        wanted: Option<WantedCuda>,
        needs_nvcc: bool,
    ) -> Suitability {
        let described = match self.describe_toolkit(&candidate.path) {
            Ok(described) => described,
            Err(error) => return Suitability::Unusable(format!("{error:#}")),
        };
        if wanted.is_some_and(|wanted| !wanted.accepts(&described.toolkit.version)) {
            return Suitability::OtherVersion(described.toolkit.version);
        }
        if needs_nvcc && described.toolkit.nvcc.is_none() {
            return Suitability::Unusable(NO_NVCC.into());
        }
        Suitability::Suitable(Box::new(described))
    }

    /// Makes a toolkit the chosen one: gives its warnings, and records the `reason` that led to it.
    fn adopt_toolkit(&self, described: DescribedToolkit, reason: &str) -> Toolkit {
        let DescribedToolkit {
            mut toolkit,
            warnings,
        } = described;
        for warning in warnings {
            self.warn(warning);
        }
        if reason == NVCC_VARIABLE
            && let Some(nvcc) = &mut toolkit.nvcc
        {
            nvcc.args = self.nvcc_variable_words().split_off(1);
        }
        toolkit.origin = Origin::new(reason);
        toolkit
    }

    /// Warns if `loser` is another toolkit that a variable or `PATH` leads to, since whoever set
    /// those expects it to be used.
    fn warn_of_conflict(&self, chosen: &Toolkit, loser: &ToolkitCandidate) {
        if (loser.is_on_path() || loser.is_from_variable())
            && let Ok(DescribedToolkit { toolkit: other, .. }) = self.describe_toolkit(&loser.path)
            && other.root != chosen.root
        {
            self.warn(format!(
                "using CUDA {} in {} ({}), although {} is CUDA {} in {}",
                chosen.version,
                chosen.root.display(),
                chosen.origin.reason,
                loser.reason,
                other.version,
                other.root.display(),
            ));
        }
    }
}

fn no_toolkit(wanted: Option<WantedCuda>, passed_over: &[PassedOver]) -> anyhow::Error {
    let subject = match wanted {
        Some(WantedCuda {
            major,
            minor,
            source,
        }) => {
            let minor = minor.map(|minor| format!(".{minor}")).unwrap_or_default();
            format!("a CUDA {major}{minor} toolkit (asked for by {source})")
        }
        None => "a CUDA toolkit".to_owned(),
    };
    let remedy = "pass --fetch to install one in xbuild's cache, name one with --cuda=PATH or \
                  CUDA_HOME, or build without CUDA with --cpu";
    not_found(subject, with_passed_over(remedy, passed_over))
}
