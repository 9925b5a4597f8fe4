//! A project's own backend: one step, which runs `xbuild __backend` on a `job` file.
//!
//! The job names the variant's `compilers` and its `cuda` toolkit. How a backend is led to use them
//! is the child's business, in `own_backend`.

mod compilers;
mod cuda;
pub mod job;

use std::path::PathBuf;

use anyhow::Result;

use self::job::{BackendDirs, BackendJob, CrossBuild, JobSetting};
use super::Generator;
use super::cmake::job::JOBS_VARIABLE;
use crate::detect::{file_name, is_foreign};
use crate::manifest::OwnBackend;
use crate::plan::{Cost, Discovery, JOBS_DIR, Kind, Planner, Step, Threads};
use crate::sys::lists::unique;

/// What the command line says of how a project's own backend runs.
#[derive(Debug, Clone, Default)]
pub struct BackendRequest {
    pub config_settings: Vec<(String, String)>,
    /// xbuild's build and output directories.
    pub own_dirs: Vec<PathBuf>,
    pub may_fetch: bool,
    /// The directory that gives the Python the torch of `--torch`.
    pub torch_site: Option<PathBuf>,
}

pub struct Backend;

impl Generator for Backend {
    fn add_steps(&self, planner: &mut Planner) -> Result<()> {
        match &planner.inputs.settings.own_backend {
            Some(settings) => planner.own_backend(&settings.backend),
            None => Ok(()),
        }
    }
}

/// A job that is being put together.
struct JobDraft {
    job: BackendJob,
    /// The files whose content is the identity of the compilers.
    tools: Vec<PathBuf>,
}

impl JobDraft {
    fn set(&mut self, variable: &str, value: impl ToString) {
        self.job
            .env
            .insert(variable.to_owned(), Some(value.to_string()));
    }

    fn unset(&mut self, variables: &[&str]) {
        self.job
            .env
            .extend(variables.iter().map(|it| (it.to_string(), None)));
    }
}

impl Planner<'_> {
    fn own_backend(&mut self, backend: &OwnBackend) -> Result<()> {
        let inputs = self.inputs;
        let job = BackendJob {
            backend: backend.clone(),
            config_settings: inputs.backend.config_settings.clone(),
            python: inputs.python.interpreter.executable.clone(),
            torch_site: inputs.backend.torch_site.clone(),
            keeps_debug_info: !self.strips(),
            debug: inputs.debug,
            ..BackendJob::default()
        };
        let mut draft = JobDraft {
            job,
            tools: Vec::new(),
        };
        self.add_backend_compilers(&mut draft)?;
        self.add_backend_cuda(&mut draft)?;
        self.add_backend_platform(&mut draft)?;
        let JobDraft { mut job, tools } = draft;

        let key = self.backend_key(&job)?;
        let job_file = self.roots.build.join(JOBS_DIR).join("backend.json");
        let observation_file = job_file.with_extension("observed");
        job.setting = JobSetting {
            roots: self.roots.clone(),
            own_dirs: inputs.backend.own_dirs.clone(),
            may_fetch: inputs.backend.may_fetch,
            observation_file: observation_file.clone(),
        };
        let text = serde_json::to_string_pretty(&job)?;
        self.plan.texts.push((job_file.clone(), text));

        let dirs = BackendDirs(&inputs.dirs.build);
        self.plan.library_dirs.insert(0, dirs.libraries());
        self.add_opaque(Step {
            kind: Kind::Backend,
            description: backend.package().to_owned(),
            owner: "backend".to_owned(),
            shared_work: Some("backend".to_owned()),
            command: vec![
                inputs.xbuild.display().to_string(),
                "__backend".to_owned(),
                self.roots.spell(&job_file),
            ],
            key,
            tools: unique(tools),
            trees: vec![dirs.output()],
            discovery: Discovery::ObservesItself(observation_file),
            prints_failing_command: true,
            threads: Threads::Variable(JOBS_VARIABLE),
            cost: Cost::guess(120.0, 800),
            ..Step::default()
        });
        Ok(())
    }

    /// The step's cache key: the job with portable paths, and what else the backend can tell.
    fn backend_key(&self, job: &BackendJob) -> Result<Vec<String>> {
        let python = self.inputs.python;
        let text = serde_json::to_string_pretty(job)?;
        let mut key: Vec<_> = text.lines().map(str::trim).map(str::to_owned).collect();
        key.extend([python.version.to_string(), python.ext_suffix.clone()]);
        key.extend(
            python
                .interpreter
                .site_dirs
                .paths()
                .map(|it| it.display().to_string()),
        );
        key.extend(
            self.inputs
                .target
                .frameworks
                .iter()
                .map(|it| it.version.clone()),
        );
        // Some scripts take the project's name or version from its directory's.
        key.push(file_name(&self.roots.source).to_string());
        Ok(key.iter().map(|it| self.roots.portable_text(it)).collect())
    }

    fn add_backend_platform(&self, draft: &mut JobDraft) -> Result<()> {
        let target = self.inputs.target;
        let arch = target.platform.arch;
        if let Some((major, minor)) = target.macos_deployment_target() {
            draft.set("MACOSX_DEPLOYMENT_TARGET", format!("{major}.{minor}"));
            draft.set("ARCHFLAGS", format!("-arch {}", arch.apple_name()));
        }
        if !is_foreign(target.platform) {
            return Ok(());
        }
        draft.job.compilers.replaced_dirs = self.dirs_replaced_in_cross_build();
        if self.is_linux_cross_build() {
            let (cmake_toolchain, env) = self.standalone_toolchain_file()?;
            for (name, value) in env {
                draft.set(&name, value);
            }
            draft.set("_PYTHON_HOST_PLATFORM", format!("linux-{arch}"));
            draft.job.cross = Some(CrossBuild {
                machine: arch.to_string(),
                cmake_toolchain,
            });
        }
        Ok(())
    }

    /// A backend asks the interpreter where headers and libraries are, and is told this machine's.
    fn dirs_replaced_in_cross_build(&self) -> Vec<(PathBuf, PathBuf)> {
        let python = self.inputs.python;
        let interpreter = &python.interpreter;
        let mut pairs = Vec::new();
        if let Some(headers) = python.include_dirs.first() {
            let own = interpreter.include_dirs.iter().filter(|it| *it != headers);
            pairs.extend(own.map(|dir| (dir.clone(), headers.clone())));
        }
        for site in self.interpreter_only_site_dirs() {
            let of_target = python.site_dirs.paths();
            pairs.extend(of_target.map(|dir| (site.clone(), dir.to_owned())));
        }
        pairs
    }
}
