//! A variant: one target, with the manifest resolved and the build planned for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::Grid;
use super::choose::ChosenTarget;
use super::project_files::DiskFiles;
use super::variant_tools::{Choice, Choices};
use super::wheel_test::Tester;
use crate::detect::{CompilerKind, LooseVersion, Python, Toolkit, is_foreign};
use crate::exec::BuildDir;
use crate::fetch::Toolbox;
use crate::manifest::{Dirs, DistNameChoice, Feature, Features, Manifest, Settings};
use crate::own_backend::BackendReport;
use crate::plan::{self, BackendRequest, DebugInfo, Plan, PlanInputs};
use crate::target::Target;

/// A variant that has been planned, and has written nothing yet.
pub struct PlannedVariant {
    /// The name in messages and of its build directory, such as `cp312-cu130`.
    pub name: String,
    pub target: Target,
    pub python: Arc<Python>,
    pub toolkit: Option<Arc<Toolkit>>,
    /// The CUDA that the Python's torch was built with.
    pub torch_cuda: Option<LooseVersion>,
    pub dirs: Dirs,
    pub features: Features,
    pub debug_info: Option<DebugInfo>,
    pub settings: Settings,
    pub plan: Plan,
    /// Where repair looks for the libraries that the binaries need, before the system's directories.
    pub library_dirs: Vec<PathBuf>,
    pub choices: Choices,
    /// Under `--test`, one for each Python that the wheel is to serve.
    pub testers: Vec<Tester>,
}

/// A planned variant that holds the lock of its build directory.
pub struct Variant {
    pub(super) planned: PlannedVariant,
    pub(super) dir: BuildDir,
    /// How the project's own backend built the wheel, once it has.
    pub(super) backend_report: Option<BackendReport>,
}

impl std::ops::Deref for Variant {
    type Target = PlannedVariant;

    fn deref(&self) -> &PlannedVariant {
        &self.planned
    }
}

/// What `configure` reports of a variant: what is on, which tools build it, and why.
#[derive(Serialize)]
pub struct Summary<'a> {
    pub name: &'a str,
    pub target: &'a Target,
    pub project: &'a str,
    /// `None` if the project's own backend gives it, and only as it builds.
    pub version: Option<String>,
    pub version_origin: &'a str,
    /// The name of the project's own backend, if that builds the wheel.
    pub backend: Option<&'a str>,
    pub debug: bool,
    pub debug_info: Option<DebugInfo>,
    pub features: &'a [Feature],
    pub tools: &'a IndexMap<String, Choice>,
    pub build_dir: &'a Path,
    pub generated_dir: &'a Path,
}

impl PlannedVariant {
    pub fn summary(&self) -> Summary<'_> {
        let own_backend = self.settings.own_backend.as_ref();
        let is_version_known = own_backend.is_none_or(|it| it.is_version_known);
        Summary {
            name: &self.name,
            backend: own_backend.map(|it| it.backend.name.as_str()),
            target: &self.target,
            project: self.settings.metadata.name.as_str(),
            version: is_version_known.then(|| self.settings.metadata.version.to_string()),
            version_origin: &self.settings.version_origin,
            debug: self.features.debug,
            debug_info: self.debug_info,
            features: &self.features.all,
            tools: &self.choices.rows,
            build_dir: &self.dirs.build,
            generated_dir: &self.dirs.generated,
        }
    }
}

impl Grid<'_> {
    pub(super) fn plan_variant(
        &self,
        manifest: &Manifest,
        files: &DiskFiles,
        chosen: ChosenTarget,
    ) -> Result<PlannedVariant> {
        let ChosenTarget {
            target,
            name,
            mut tools,
            features,
            torch_site,
        } = chosen;
        let request = self.request;
        let mut version_flags = request.version.clone();
        if request.editable {
            // Installers take an editable wheel for the project that `[project]` names.
            version_flags.dist_name = DistNameChoice::Project;
        }
        let build = request.manifest_dir_in(&self.build_dir).join(&name);
        let dirs = Dirs {
            generated: build.join("generated"),
            build,
        };

        let settings = tools.with_facts(files, request.editable, |facts| {
            manifest.resolve(facts, &features, &target, &dirs, &version_flags)
        })?;
        tools.apply_cuda_settings(&settings.cuda);

        if settings.own_backend.is_some() || target.torch().is_some() {
            self.fetch_included_cuda_libraries(&tools, settings.own_backend.is_some());
        }
        let backend = BackendRequest {
            config_settings: request.config_settings.clone(),
            own_dirs: self.own_dirs(),
            may_fetch: tools.toolbox.may_fetch(),
            torch_site,
        };
        let plan = plan::plan(PlanInputs {
            backend: &backend,
            name: &name,
            source: &self.source,
            dirs: &dirs,
            settings: &settings,
            python: &tools.python,
            target: &target,
            toolchain: &tools,
            files,
            env: tools.toolbox.detector().env(),
            debug: features.debug,
            debug_info: request.debug_info,
            editable: request.editable,
            launcher: &request.launcher,
            xbuild: &std::env::current_exe()?,
        })?;
        let mut testers = Vec::new();
        if request.test {
            testers.push(Tester::new(
                &name,
                &target,
                &tools.python,
                &settings,
                &tools.toolbox,
            )?);
        }
        let target_has_torch = target.torch().is_some();
        Ok(PlannedVariant {
            testers,
            library_dirs: [
                plan.library_dirs.clone(),
                cross_library_dirs(&tools.toolbox, &self.source)?,
            ]
            .concat(),
            name,
            target,
            choices: tools.choices(),
            torch_cuda: target_has_torch
                .then(|| tools.toolbox.detector().torch_cuda_version(&tools.python))
                .flatten(),
            python: tools.python,
            toolkit: tools.toolkit,
            dirs,
            features,
            debug_info: request.debug_info,
            settings,
            plan,
        })
    }
}

/// The directories that every link of a cross build searches: those of `LDFLAGS`, and the
/// compiler's, which has libgomp. No loader of this machine knows them.
fn cross_library_dirs(toolbox: &Toolbox, source: &Path) -> Result<Vec<PathBuf>> {
    if !is_foreign(toolbox.platform()) {
        return Ok(Vec::new());
    }
    let mut dirs = toolbox.detector().ldflags_dirs(source)?;
    if let Ok(compiler) = toolbox.compiler(CompilerKind::C) {
        dirs.extend(compiler.library_dirs.iter().cloned());
    }
    Ok(dirs)
}
