//! The record of which variant an editable install has.
//!
//! An install outlives upgrades of xbuild, and its record cannot be rebuilt from the project. So
//! the record is JSON whatever `FORMAT_VERSION` is, and the names of its fields must not change.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::detect::{CudaRequest, Toolkit};
use crate::manifest::LabelChoice;
use crate::pipeline::{Request, Variant};
use crate::plan::DebugInfo;
use crate::sys::env::Env;
use crate::sys::{atomic, sealed};

/// The feature that `--cuda` and `--cpu` set.
const CUDA_FEATURE: &str = "cuda";
const RECORD_EXTENSION: &str = "variant";

/// What an editable install asked for. It names no tool, since those may have been in a temporary
/// environment.
#[derive(Serialize, Deserialize)]
pub struct InstalledVariant {
    /// The CUDA toolkit, as `--cuda=` takes it.
    toolkit: Option<String>,
    /// The value of `--cuda-archs`.
    cuda_archs: Option<String>,
    /// `cuda`, and the features that a flag or a variable set.
    features: Vec<InstalledFeature>,
    debug: bool,
    #[serde(default)]
    debug_info: Option<DebugInfo>,
    label: LabelChoice,
    /// The Python that built it. That may have been a temporary one, so it is only a place to look.
    #[serde(default)]
    pub python: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct InstalledFeature {
    name: String,
    is_on: bool,
    /// The environment variable that sets the feature, if the manifest gives it one.
    variable: Option<String>,
}

impl InstalledVariant {
    pub fn new(variant: &Variant, request: &Request, env: &Env) -> Self {
        let features = variant
            .features
            .all
            .iter()
            .filter(|feature| feature.is_explicit || feature.name == CUDA_FEATURE)
            .map(|feature| InstalledFeature {
                name: feature.name.clone(),
                is_on: feature.is_on,
                variable: feature.variable.clone(),
            });
        let toolkit = variant.toolkit.as_ref();
        Self {
            toolkit: toolkit.map(|toolkit| cuda_flag_value(toolkit, request, env)),
            cuda_archs: request.cuda_archs.clone(),
            features: features.collect(),
            debug: variant.features.debug,
            debug_info: variant.debug_info,
            label: request.version.label.clone(),
            python: Some(variant.python.interpreter.executable.clone()),
        }
    }

    /// The record beside `tree`, or `None` if it is missing or damaged.
    pub fn read(tree: &Path) -> Option<Self> {
        let bytes = std::fs::read(record_path(tree)).ok()?;
        serde_json::from_slice(sealed::unseal(&bytes)?).ok()
    }

    /// Writes the record beside `tree`.
    pub fn write(&self, tree: &Path) -> Result<()> {
        let bytes = sealed::seal(&serde_json::to_vec(self)?);
        Ok(atomic::write(&record_path(tree), bytes)?)
    }

    /// Adds to `request` each recorded choice that no flag or variable overrides.
    pub fn apply_to(mut self, request: &mut Request, env: &Env) {
        self.features
            .retain(|feature| !feature.is_overridden(request, env));
        for feature in self.features {
            match (feature.name.as_str(), feature.is_on) {
                (CUDA_FEATURE, true) => {
                    if let Some(toolkit) = &self.toolkit {
                        request.axes.cuda.push(CudaRequest::parse(toolkit));
                    }
                }
                (CUDA_FEATURE, false) => request.axes.cpu = true,
                (_, true) => request.features.on.push(feature.name),
                (_, false) => request.features.off.push(feature.name),
            }
        }

        if request.version.label == LabelChoice::Auto {
            request.version.label = self.label;
        }
        if request.cuda_archs.is_none() {
            request.cuda_archs = self.cuda_archs;
        }
        request.features.debug |= self.debug;
        request.debug_info = request.debug_info.or(self.debug_info);
    }
}

impl InstalledFeature {
    /// Whether the feature's variable is set, or a flag replaces the recorded choice.
    ///
    /// Features may require each other, so any `--feature` or `--no-feature` replaces all recorded
    /// features but `cuda`.
    fn is_overridden(&self, request: &Request, env: &Env) -> bool {
        let mut named = request.features.on.iter().chain(&request.features.off);
        let has_flag = if self.name == CUDA_FEATURE {
            let axes = &request.axes;
            axes.cpu || !axes.cuda.is_empty() || named.any(|name| name == CUDA_FEATURE)
        } else {
            named.next().is_some()
        };
        let variable = self.variable.as_ref();
        has_flag || variable.is_some_and(|variable| env.get(variable).is_some())
    }
}

/// The value of `--cuda=` that finds `toolkit` again: its path if one was given, else its version.
fn cuda_flag_value(toolkit: &Toolkit, request: &Request, env: &Env) -> String {
    match request.axes.cuda.first() {
        Some(CudaRequest::Path(path)) => env.absolute(path).display().to_string(),
        _ => format!("{}.{}", toolkit.version.major(), toolkit.version.minor()),
    }
}

/// Whether `path`, in the directory of editable installs, is the record of one.
pub fn is_install_record(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == RECORD_EXTENSION)
}

fn record_path(tree: &Path) -> PathBuf {
    tree.with_extension(RECORD_EXTENSION)
}
