//! Gathers what one build depends on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anstream::adapter::strip_str;

use crate::exec::{LastReads, Outcome, StepReport, files_in_depfile};
use crate::pipeline::configure::{BUILD_DIR, OUT_DIR};
use crate::pipeline::project::{ManifestFile, SETUP_SCRIPT};
use crate::pipeline::{Grid, Request, Variant};
use crate::plan::{Graph, Kind, Step};
use crate::sys::env::Env;
use crate::sys::glob::Glob;
use crate::sys::observe::{Recorder, is_of_the_system, observe};
use crate::sys::process::stdout_of;

/// What in git's own directory decides the commit and its tags.
const GIT_STATE: [&str; 5] = ["HEAD", "packed-refs", "refs/heads", "refs/tags", "reftable"];

/// What a build depends on, by the paths that it used.
pub struct BuildInputs {
    pub(super) began: SystemTime,
    pub(super) project: PathBuf,
    /// Only builds write there, so nothing in it is watched but the records in `editable_dir`.
    pub(super) build_dir: PathBuf,
    pub(super) editable_dir: PathBuf,
    /// xbuild's other directories, in which only what the build has read is watched.
    pub(super) own_dirs: Vec<PathBuf>,
    /// The files whose content counts.
    pub(super) read: BTreeSet<PathBuf>,
    /// Those of `read` that the plan names, such as the manifest and the sources.
    pub(super) declared: BTreeSet<PathBuf>,
    /// Other paths that were asked for, whether or not anything is there.
    pub(super) looked_for: BTreeSet<PathBuf>,
    /// The directories whose list of entries counts.
    pub(super) listed: BTreeSet<PathBuf>,
    pub(super) globbed: BTreeSet<GlobbedDir>,
    /// The directories in which `names` were looked up.
    pub(super) searched: BTreeSet<PathBuf>,
    pub(super) names: BTreeSet<String>,
    /// The directories below which any change counts.
    pub(super) trees: BTreeSet<PathBuf>,
    /// The files that this build is known to have written outside the build directory.
    pub(super) written: BTreeSet<PathBuf>,
    /// A step that can write anywhere has failed or has run unobserved, so `written` may lack any file.
    pub(super) has_unknown_writes: bool,
    has_git_state: bool,
}

/// A directory in which a glob looked for matches.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GlobbedDir {
    pub dir: PathBuf,
    /// The way to `dir` from where the glob starts.
    pub from_base: PathBuf,
    pub glob: Glob,
}

/// Where the stages note a build's inputs. The default one drops them, at no cost.
#[derive(Clone, Default)]
pub struct InputLog(Option<Arc<Mutex<BuildInputs>>>);

impl InputLog {
    /// A log for a build that is about to begin.
    pub fn start(request: &Request) -> Self {
        let project = &request.project;
        let mut inputs = BuildInputs {
            project: project.clone(),
            own_dirs: vec![project.join(BUILD_DIR), project.join(OUT_DIR)],
            build_dir: request.whole_build_dir(),
            editable_dir: request.editable_dir(),
            ..BuildInputs::default()
        };
        inputs.add_manifest_in(project, &request.manifest);
        Self(Some(Arc::new(Mutex::new(inputs))))
    }

    pub fn finish(self) -> BuildInputs {
        let mut all = BuildInputs::default();
        self.with(|inputs| std::mem::swap(inputs, &mut all));
        all
    }

    /// The build has failed, and any file of the project may be the remedy.
    pub fn failed(&self) {
        self.with(|inputs| inputs.trees.extend([inputs.project.clone()]));
    }

    pub(in crate::pipeline) fn read(&self, file: &Path) {
        self.with(|inputs| inputs.read.extend([file.to_owned()]));
    }

    pub(in crate::pipeline) fn looked_for(&self, path: &Path) {
        self.with(|inputs| inputs.looked_for.extend([path.to_owned()]));
    }

    pub(in crate::pipeline) fn listed(&self, dir: &Path) {
        self.with(|inputs| inputs.listed.extend([dir.to_owned()]));
    }

    /// `glob`, which starts at `base`, has been tried on the entries of `dir`.
    pub(in crate::pipeline) fn globbed(&self, dir: &Path, base: &Path, glob: &Glob) {
        self.with(|inputs| {
            inputs.globbed.insert(GlobbedDir {
                dir: dir.to_owned(),
                from_base: dir.strip_prefix(base).unwrap_or(dir).to_owned(),
                glob: glob.clone(),
            });
        });
    }

    /// The manifest has asked for the commit or the tags of the checkout at `root`.
    pub(in crate::pipeline) fn used_git(&self, root: &Path, env: &Env) {
        self.with(|inputs| {
            if std::mem::replace(&mut inputs.has_git_state, true) {
                return;
            }
            let mut git = env.command("git");
            git.current_dir(root).arg("rev-parse");
            git.args(GIT_STATE.iter().flat_map(|name| ["--git-path", name]));
            // Outside a checkout there is nothing to watch, and the build reports any other trouble.
            let paths = stdout_of(&mut git).unwrap_or_default();
            inputs.trees.extend(paths.lines().map(|it| root.join(it)));
        });
    }

    /// Does `work`, which runs a program for the manifest, and notes the files that this touches.
    pub(in crate::pipeline) fn observe<T: Send>(
        &self,
        env: &Env,
        work: impl FnOnce() -> T + Send,
    ) -> T {
        if self.0.is_none() {
            return work();
        }
        let (result, touches) = observe(env, Recorder::new(&is_of_the_system, &[], &[]), work);
        self.with(|inputs| {
            let Ok(touches) = touches else {
                inputs.trees.insert(inputs.project.clone());
                inputs.has_unknown_writes = true;
                return;
            };
            for (path, touch) in touches {
                let paths = if touch.was_written || touch.was_appended_to {
                    &mut inputs.written
                } else if touch.listing.is_some() {
                    &mut inputs.listed
                } else if touch.used_content && path.is_file() {
                    &mut inputs.read
                } else {
                    &mut inputs.looked_for
                };
                paths.insert(path);
            }
        });
        result
    }

    fn with(&self, edit: impl FnOnce(&mut BuildInputs)) {
        if let Some(inputs) = &self.0 {
            edit(&mut inputs.lock().unwrap_or_else(PoisonError::into_inner));
        }
    }
}

impl Default for BuildInputs {
    fn default() -> Self {
        Self {
            began: SystemTime::now(),
            project: PathBuf::new(),
            build_dir: PathBuf::new(),
            editable_dir: PathBuf::new(),
            own_dirs: Vec::new(),
            read: BTreeSet::new(),
            declared: BTreeSet::new(),
            looked_for: BTreeSet::new(),
            listed: BTreeSet::new(),
            globbed: BTreeSet::new(),
            searched: BTreeSet::new(),
            names: BTreeSet::new(),
            trees: BTreeSet::new(),
            written: BTreeSet::new(),
            has_unknown_writes: false,
            has_git_state: false,
        }
    }
}

impl Grid<'_> {
    /// Notes where the manifest turned out to be, and where xbuild's cache is.
    pub(in crate::pipeline) fn note_directories(&self) {
        self.context.inputs.with(|inputs| {
            inputs.add_manifest_in(&self.source, &self.request.manifest);
            inputs.own_dirs.push(self.context.cache.root().to_owned());
        });
    }

    /// Notes what the steps depend on. Call this after they have run, while every variant is there.
    pub(in crate::pipeline) fn note_inputs(&self) {
        self.context.inputs.with(|inputs| {
            for variant in &self.variants {
                let graph = self.graph_to_run(variant);
                let steps = self.report.steps.iter();
                let reports = Vec::from_iter(steps.filter(|it| it.variant == variant.name));
                inputs.add_steps(graph, variant);
                inputs.add_writes(&reports, graph);
                for report in reports.iter().filter(|it| it.outcome == Outcome::Failed) {
                    inputs.add_failure(report, graph, variant);
                }
                let shipped = variant.settings.files.iter().flat_map(|it| &it.entries);
                inputs.trees.extend(shipped.map(|it| it.from.to_path_buf()));
            }
        });
    }
}

impl BuildInputs {
    fn add_manifest_in(&mut self, dir: &Path, file: &ManifestFile) {
        self.read.insert(dir.join(file.name()));
        self.declared.insert(dir.join(file.name()));
        self.looked_for.insert(dir.join(SETUP_SCRIPT));
    }

    fn add_steps(&mut self, graph: &Graph, variant: &Variant) {
        for step in &graph.steps {
            self.read.extend(step.inputs.iter().cloned());
            self.declared.extend(step.inputs.iter().cloned());
            self.read.extend(step.tools.iter().cloned());
        }
        let reads = LastReads::of(&graph.steps, &graph.roots);
        self.read.extend(reads.files);
        self.looked_for.extend(reads.touched);
        self.listed.extend(reads.listed);
        self.searched.extend(reads.searched);
        self.names.extend(reads.names);
        if reads.lacks_observation {
            self.add_checkout(graph, variant);
        }
    }

    /// Notes what the steps that have just been run or restored may have written among the sources.
    fn add_writes(&mut self, reports: &[&StepReport], graph: &Graph) {
        for step in graph.steps.iter().filter(|it| can_write_sources(it)) {
            for report in reports.iter().filter(|it| is_report_of(it, step)) {
                match report.outcome {
                    Outcome::Fresh | Outcome::Pending => {}
                    Outcome::Failed => self.has_unknown_writes = true,
                    Outcome::Ran | Outcome::Cached => {
                        let reads = LastReads::of([step], &graph.roots);
                        self.has_unknown_writes |= reads.lacks_observation;
                        self.written.extend(reads.written);
                    }
                }
            }
        }
    }

    /// A step that fails records nothing. So this takes in the places where it may have looked, and
    /// the files that its depfile and its messages name.
    fn add_failure(&mut self, report: &StepReport, graph: &Graph, variant: &Variant) {
        self.add_checkout(graph, variant);
        let steps = graph.steps.iter();
        let mut is_quiet_in_checkout = true;
        for step in steps.filter(|it| is_report_of(report, it)) {
            self.read.extend(files_in_depfile(step, &graph.roots));
            let source_dir = step.inputs.first().and_then(|it| it.parent());
            self.trees.extend(source_dir.map(Path::to_owned));
            self.trees.extend(step.search.iter().cloned());
            is_quiet_in_checkout &= !step.may_write_shared_files;
        }

        let is_separator = |c: char| c.is_whitespace() || ":,()'\"`".contains(c);
        let printed = strip_str(&report.printed).to_string();
        let names = BTreeSet::from_iter(printed.split(is_separator));
        let files = names.into_iter().map(|name| graph.roots.source.join(name));
        let files = files.filter(|path| path.is_file());
        if is_quiet_in_checkout {
            self.read.extend(files);
        } else {
            // It may name a log that it writes.
            self.looked_for.extend(files);
        }
    }

    /// Takes in the project, and all that its manifest reaches outside.
    fn add_checkout(&mut self, graph: &Graph, variant: &Variant) {
        let settings = &variant.settings;
        self.trees.insert(graph.roots.source.clone());
        self.trees.extend(settings.above_project.iter().cloned());
        let cmake_sources = settings.cmake.iter().map(|it| it.source.clone());
        self.trees.extend(cmake_sources);
    }
}

/// Whether the step runs other people's logic: a command, CMake, or a compiler's wrapper script.
fn can_write_sources(step: &Step) -> bool {
    step.may_write_shared_files || (step.is_observed() && step.kind != Kind::Link)
}

fn is_report_of(report: &StepReport, step: &Step) -> bool {
    report.description == step.description && report.owner == step.owner
}
