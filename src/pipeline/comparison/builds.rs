//! Makes the two builds of a comparison, each in a copy of the checkout and under a recording.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail};
use regex_lite::Regex;

use super::ComparisonRequest;
use super::flags::DefaultStandards;
use crate::check::load::Finding;
use crate::detect::{CompilerKind, CudaRequest, file_name};
use crate::exec::{self, Outcome, RunProgress, Slots, StepListener, StepReport};
use crate::fetch::Toolbox;
use crate::manifest::{LabelChoice, Manifest};
use crate::own_backend::{BackendReport, Scratch, Workspace};
use crate::package::Wheel;
use crate::package::tree::is_tagged_extension_module;
use crate::pipeline::axes::GpuChoice;
use crate::pipeline::configure::{BUILD_DIR, OUT_DIR};
use crate::pipeline::project::{MANIFEST_FILE, read_for_own_backend, read_manifest};
use crate::pipeline::watch::InputLog;
use crate::pipeline::{Context, Grid, Progress, Request, Timings, Variant};
use crate::plan::backend_job::BackendDirs;
use crate::plan::compiler_cache::{RECORD_COMMAND, RECORDING_VARIABLE};
use crate::plan::{Discovery, Graph, Kind, Role};
use crate::recording::{Recording, RecordingSettings, Stubs};
use crate::repair::RepairReport;
use crate::spec::wheel_name::WheelName;
use crate::sys::atomic;
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::error::Problem;
use crate::sys::fingerprints::Fingerprints;

/// A build's wheel, whose binaries may hold stubs, and how it came about.
pub struct Built {
    pub wheel: Wheel,
    pub recording: Recording,
    /// The project's directory in the copy.
    pub project: PathBuf,
    /// The project's files that the old build has written anew, by their paths in the project.
    pub rewritten: Vec<PathBuf>,
    /// The members that xbuild has linked for Python to import, each with its file.
    pub modules: Vec<(String, PathBuf)>,
    pub build_dir: PathBuf,
    pub python: PathBuf,
    pub standards: DefaultStandards,
    pub uses_torch: bool,
}

/// The build of a manifest that could be planned.
pub struct NewBuild {
    pub variant: String,
    pub wheel: Result<Built>,
    /// What gives the old build the same toolkit.
    gpu: GpuChoice,
    /// The digests of the sources that its targets compile.
    sources: BTreeSet<Digest>,
}

pub struct Builder<'a> {
    pub request: &'a ComparisonRequest<'a>,
    pub env: &'a Env,
    pub slots: &'a mut Slots,
    scratch: Scratch,
    /// Each directory that has stood for the project's.
    copies: Vec<PathBuf>,
}

/// The directory of one attempt at a build, with the project's copy in it.
pub struct Attempt {
    dir: PathBuf,
    pub project: PathBuf,
    recording: Recording,
    env: Env,
}

/// Shows nothing. A failure is told by the comparison.
pub struct Silent;

impl<'a> Builder<'a> {
    pub fn new(request: &'a ComparisonRequest, env: &'a Env, slots: &'a mut Slots) -> Result<Self> {
        Ok(Self {
            request,
            env,
            slots,
            scratch: Scratch::create(env)?,
            copies: Vec::new(),
        })
    }

    /// Builds the manifest. It is an error if that cannot even be planned.
    pub fn new_build(&mut self, gpu: GpuChoice) -> Result<NewBuild> {
        let (build, needs_code) = self.attempt_new_build(&gpu, Stubs::All)?;
        if !needs_code {
            return Ok(build);
        }
        (self.request.note)("The new build uses what it compiles, so it is compiled in full");
        Ok(self.attempt_new_build(&gpu, Stubs::None)?.0)
    }

    /// Has the project's own backend build the variant that `new` is of.
    pub fn old_build(&mut self, new: &NewBuild) -> Result<Built> {
        let stubs = Stubs::OfKnownSources(new.sources.clone());
        let (mut built, needs_code) = self.attempt_old_build(&new.gpu, stubs)?;
        if needs_code {
            (self.request.note)("The old build uses what it compiles, so it is compiled in full");
            built = self.attempt_old_build(&new.gpu, Stubs::None)?.0;
        }
        built.context("the old build fails")
    }

    /// Also says whether a stub was not enough.
    fn attempt_new_build(&mut self, gpu: &GpuChoice, stubs: Stubs) -> Result<(NewBuild, bool)> {
        let attempt = self.begin()?;
        self.request.draft.write(&attempt.project)?;
        let (context, request) = self.stage_inputs(&attempt, gpu)?;
        let grid = configure(
            &context,
            &request,
            read_manifest(&attempt.project, &request.manifest)?,
        )?;
        let variant = &grid.variants[0];

        let ran = self.run(&grid, &attempt, stubs);
        let build = NewBuild {
            variant: variant.name.clone(),
            wheel: ran.and_then(|()| built(&grid, &attempt, grid.assemble(variant)?)),
            gpu: match &variant.toolkit {
                Some(toolkit) => GpuChoice::Cuda(CudaRequest::Path(toolkit.root.clone())),
                None => gpu.clone(),
            },
            sources: (variant.plan.compile_commands.iter())
                .filter_map(|it| Digest::of_file(&it.file).ok())
                .collect(),
        };
        Ok((build, attempt.recording.needs_code()))
    }

    fn attempt_old_build(
        &mut self,
        gpu: &GpuChoice,
        stubs: Stubs,
    ) -> Result<(Result<Built>, bool)> {
        let attempt = self.begin()?;
        if let Some(text) = self.request.old_pyproject {
            atomic::write(&attempt.project.join(MANIFEST_FILE), text)?;
        }
        let (context, request) = self.stage_inputs(&attempt, gpu)?;
        let built = read_for_own_backend(&attempt.project).and_then(|manifest| {
            let grid = configure(&context, &request, manifest)?;
            let build_dir = &grid.variants[0].dirs.build;
            self.run(&grid, &attempt, stubs)?;

            let report = BackendReport::read(build_dir)?;
            let root = fs_err::canonicalize(self.request.root)?;
            let is_users = |it: &&PathBuf| it.starts_with(&root) && !it.starts_with(&attempt.dir);
            for path in report.written.iter().filter(is_users) {
                let path = path.display();
                (self.request.note)(&format!("The old build wrote {path}, outside its copy"));
            }
            let name = WheelName::parse(&report.wheel_name)?;
            let wheel = Wheel::unpacked(name, &BackendDirs(build_dir).members())?;
            Ok(Built {
                rewritten: report.rewritten,
                ..built(&grid, &attempt, wheel)?
            })
        });
        Ok((built, attempt.recording.needs_code()))
    }

    /// Copies the checkout.
    pub fn begin(&mut self) -> Result<Attempt> {
        let dir = self.scratch.dir.join(self.copies.len().to_string());
        let root = fs_err::canonicalize(self.request.root)?;
        let own_dirs = [BUILD_DIR, OUT_DIR].map(|it| root.join(it));
        let own_dirs = [&own_dirs[..], std::slice::from_ref(&self.scratch.dir)].concat();
        let workspace = Workspace::copy(&root, &dir.join("copy"), &own_dirs, self.env)?;
        workspace.hide_changes_from_git(MANIFEST_FILE, self.env);
        self.copies.push(workspace.project.clone());

        let recording = Recording {
            dir: dir.join("recording"),
        };
        fs_err::create_dir_all(dir.join("tmp"))?;
        let env = self.env.clone().with("TMPDIR", dir.join("tmp"));
        Ok(Attempt {
            env: env.with(RECORDING_VARIABLE, &recording.dir),
            dir,
            project: workspace.project,
            recording,
        })
    }

    pub fn stage_inputs<'c>(
        &self,
        attempt: &'c Attempt,
        gpu: &GpuChoice,
    ) -> Result<(Context<'c>, Request)>
    where
        'a: 'c,
    {
        let cache = Arc::new(Cache::open(self.env)?);
        let ComparisonRequest { root, note, .. } = *self.request;
        let may_fetch = self.request.may_fetch;
        let context = Context {
            env: &attempt.env,
            toolbox: Toolbox::new(&attempt.env, root.into(), cache.clone(), may_fetch, note),
            fingerprints: Fingerprints::new(cache.clone()),
            cache,
            progress: &Silent,
            timings: Timings::start(),
            inputs: InputLog::default(),
        };

        let mut request = Request {
            project: attempt.project.clone(),
            build_dir: Some(attempt.dir.join("build")),
            ..Request::default()
        };
        request
            .axes
            .pythons
            .extend(self.request.python.map(str::to_owned));
        match gpu {
            GpuChoice::Unspecified => {}
            GpuChoice::Off => request.axes.cpu = true,
            GpuChoice::Cuda(toolkit) => request.axes.cuda.push(toolkit.clone()),
        }
        // The label is xbuild's doing, whichever backend builds.
        request.version.label = LabelChoice::None;
        Ok((context, request))
    }

    /// Runs the steps of the grid's one variant.
    fn run(&mut self, grid: &Grid, attempt: &Attempt, stubs: Stubs) -> Result<()> {
        let variant = &grid.variants[0];
        let toolbox = &grid.context.toolbox;
        let compilers = [CompilerKind::C, CompilerKind::Cxx].map(|kind| toolbox.compiler(kind));
        let found = || compilers.iter().flatten();
        let settings = RecordingSettings {
            stubs,
            scratch: attempt.dir.clone(),
            roots: variant.plan.graph.roots.clone(),
            system_include_dirs: found().flat_map(|it| it.include_dirs.clone()).collect(),
            system_library_dirs: found().flat_map(|it| it.library_dirs.clone()).collect(),
        };
        if !variant.plan.graph.steps.is_empty() {
            let c_compiler = toolbox.compiler(CompilerKind::C)?;
            let c_compiler = [c_compiler.tool.argv(), c_compiler.compile_flags.clone()].concat();
            (attempt.recording).begin(&settings, &c_compiler, &attempt.env)?;
        }

        let graph = recorded(variant, &attempt.recording)?;
        let report =
            grid.with_session(|session| exec::run(&[&graph], session, self.slots, &Silent))?;
        match report.steps.iter().find(|it| it.outcome == Outcome::Failed) {
            None => Ok(()),
            Some(step) if step.printed.trim().is_empty() => {
                let cause = step.error.as_ref().map(|it| format!("{it:#}"));
                bail!("{}: {}", step.title(), cause.unwrap_or_default())
            }
            Some(step) => bail!("{}\n{}", step.title(), step.printed.trim_end()),
        }
    }

    /// `error` with its remedy, and with nothing in it of the copies, which do not last.
    pub fn explain(&self, error: &anyhow::Error) -> String {
        let mut text = format!("{error:#}");
        if let Some(problem) = Problem::of(error).filter(|it| !it.hint.is_empty()) {
            text = format!("{text}\nhint: {}", problem.hint);
        }
        let log = Regex::new(r"(; |\nhint: )the whole log is .*").expect("the pattern is valid");
        let mut text = log.replace_all(&text, "").into_owned();
        for copy in self.copies.iter().rev() {
            let root = self.request.root.to_string_lossy();
            text = text.replace(&*copy.to_string_lossy(), &root);
        }
        text
    }
}

/// A grid with exactly one variant.
pub fn configure<'c>(
    context: &'c Context<'c>,
    request: &'c Request,
    manifest: Manifest,
) -> Result<Grid<'c>> {
    let mut grid = Grid::configure_manifest(context, request, &manifest)?;
    match (grid.failures.pop(), grid.variants.len()) {
        (Some(failure), _) => Err(failure.error),
        (None, 1) => Ok(grid),
        (None, _) => Err(anyhow!("--python has to name one Python")),
    }
}

fn built(grid: &Grid, attempt: &Attempt, wheel: Wheel) -> Result<Built> {
    let variant = &grid.variants[0];
    let modules = variant.plan.artifacts.iter().filter(|it| {
        matches!(
            it.role,
            Role::Linked {
                is_for_ctypes: false,
                ..
            }
        ) && is_tagged_extension_module(file_name(Path::new(&it.to)))
    });
    Ok(Built {
        wheel,
        recording: Recording {
            dir: attempt.recording.dir.clone(),
        },
        project: attempt.project.clone(),
        rewritten: Vec::new(),
        modules: modules.map(|it| (it.to.clone(), it.from.clone())).collect(),
        build_dir: variant.dirs.build.clone(),
        python: variant.python.interpreter.executable.clone(),
        standards: DefaultStandards::of(&grid.context.toolbox, &attempt.env),
        uses_torch: variant.target.torch().is_some(),
    })
}

/// The variant's graph, with each compile and link going through the recorder. CMake and a backend
/// learn of the recording from a variable.
fn recorded(variant: &Variant, recording: &Recording) -> Result<Graph> {
    let xbuild = std::env::current_exe()?;
    let launcher = [&xbuild, Path::new(RECORD_COMMAND), &recording.dir];
    let launcher = Vec::from(launcher.map(|it| it.display().to_string()));

    let mut graph = variant.plan.graph.clone();
    graph.steps.retain(|step| step.optional.is_none());
    for step in &mut graph.steps {
        if step.kind == Kind::Generate {
            continue;
        }
        // No other build has this key, so none can take a stub from the cache.
        step.key.extend(launcher.iter().cloned());
        if matches!(step.kind, Kind::Compile | Kind::Link) {
            step.launcher.clone_from(&launcher);
            step.optional_input = None;
            // What it depends on is of no use, as it never runs again.
            step.discovery = Discovery::Nothing;
            step.is_also_observed = false;
            step.scanner = None;
        }
    }
    Ok(graph)
}

impl StepListener for Silent {
    fn started(&self, _: &StepReport, _: RunProgress) {}
    fn finished(&self, _: &StepReport, _: RunProgress) {}
    fn warn(&self, _: &str) {}
}

impl Progress for Silent {
    fn note(&self, _: &str) {}
    fn repaired(&self, _: &RepairReport) {}
    fn checked(&self, _: &[Finding]) {}
    fn wants_color(&self) -> bool {
        false
    }
}
