//! Runs the load check on a wheel that was just built, before it is written.

use anyhow::{Context, Result};

use super::members::with_release_stem;
use super::{Grid, Variant};
use crate::check::load::{self, AllowedSymbols, BuildFacts, Finding, LoadContext, Severity};
use crate::manifest::{BuildTarget, BuildTargetKind, Linkage, Settings};
use crate::package::{Wheel, project_files};
use crate::plan::Role;
use crate::spec::wheel_name::release_stem;
use crate::sys::error::failure;
use crate::sys::lists::abbreviate;
use crate::target::Os;

/// How many findings the error for a wheel that would not load spells out.
const MAX_SHOWN: usize = 20;

/// What a command does about a wheel that would not load.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum LoadCheck {
    Refuse,
    /// For `xbuild build`, which leaves work in progress in an editable install.
    #[default]
    Warn,
    Skip,
}

impl Grid<'_> {
    /// Fails if the wheel would not load, and otherwise reports and returns the lesser findings.
    pub(super) fn check_loading(&self, variant: &Variant, wheel: &Wheel) -> Result<Vec<Finding>> {
        let request = self.request;
        let is_for_linux = variant.target.platform.os == Os::Linux;
        if request.load_check == LoadCheck::Skip || request.metadata_only || !is_for_linux {
            return Ok(Vec::new());
        }
        let stage = format!("check {}", variant.name);
        let findings = self
            .context
            .timings
            .stage(&stage, || self.findings(variant, wheel));
        let mut findings =
            findings.context("cannot check that the wheel loads (--no-check skips that)")?;

        let error_count = findings
            .iter()
            .filter(|it| it.severity == Severity::Error)
            .count();
        if error_count == 0 || request.load_check == LoadCheck::Warn {
            self.context.progress.checked(&findings);
            return Ok(findings);
        }
        self.context
            .progress
            .checked(&findings.split_off(error_count));
        let errors: Vec<_> = findings.iter().map(ToString::to_string).collect();
        Err(failure(
            format!(
                "the wheel would not load:\n  {}",
                abbreviate(&errors, MAX_SHOWN, "\n").replace('\n', "\n  ")
            ),
            "--no-check writes the wheel all the same",
        ))
    }

    fn findings(&self, variant: &Variant, wheel: &Wheel) -> Result<Vec<Finding>> {
        let stub_dirs = variant.toolkit.iter().flat_map(|it| &it.stub_dirs);
        let targets = variant.settings.targets.iter();
        let build = BuildFacts {
            platform: variant.target.platform,
            graph: &variant.plan.graph,
            artifacts: &variant.plan.artifacts,
            library_dirs: variant
                .library_dirs
                .iter()
                .chain(stub_dirs)
                .cloned()
                .collect(),
            has_cuda: variant.features.cuda,
            left_out_by_archs: targets
                .flat_map(|it| it.left_out_by_archs.clone())
                .collect(),
            list_project_files: &|| {
                // Which of them a backend compiled is not known.
                if variant.settings.own_backend.is_some() {
                    return Ok(Vec::new());
                }
                let listing = project_files(&self.source, &self.own_dirs())?;
                Ok(listing
                    .files
                    .iter()
                    .map(|file| self.source.join(file))
                    .collect())
            },
        };
        let context = LoadContext {
            env: self.context.env,
            python: Some(&variant.python),
            site_dirs: &variant.python.site_dirs,
            allow_undefined: &[],
            build: Some(&build),
        };
        load::check_wheel_cached(
            wheel,
            context,
            &self.context.cache,
            &self.context.fingerprints,
        )
    }
}

/// The manifest's `allow-undefined`, by the member that each list is for.
pub(super) fn allowed_symbols(variant: &Variant) -> AllowedSymbols {
    let settings = &variant.settings;
    let stem = release_stem(&settings.metadata.name, &settings.metadata.version);
    let mut allowed = AllowedSymbols::default();
    allowed.add(None, &settings.allow_undefined);
    for artifact in &variant.plan.artifacts {
        let is_its_target = |it: &&BuildTarget| it.place == artifact.place;
        let target = settings.targets.iter().find(is_its_target);
        if let (Some(target), Role::Linked { .. }) = (target, &artifact.role) {
            let member = with_release_stem(&artifact.to, &stem);
            for linked_in in with_static_libraries(target, settings) {
                allowed.add(Some(&member), &linked_in.allow_undefined);
            }
        }
    }
    allowed
}

/// `target` and the static libraries that it uses, directly or through each other.
fn with_static_libraries<'a>(
    target: &'a BuildTarget,
    settings: &'a Settings,
) -> Vec<&'a BuildTarget> {
    let is_static = |it: &&BuildTarget| it.kind == BuildTargetKind::Library(Linkage::Static);
    let mut others: Vec<_> = settings.targets.iter().filter(is_static).collect();
    let mut found = vec![target];
    let mut next = 0;
    while let Some(&user) = found.get(next) {
        next += 1;
        found.extend(others.extract_if(.., |it| user.uses.iter().any(|name| **name == *it.name)));
    }
    found
}
