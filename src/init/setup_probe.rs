//! Runs the Python half of `init`: the package in `setup_probe/`, which is embedded in the binary.
//!
//! Each run has a fresh copy of the project, so that nothing which the script writes reaches the
//! user's files or another run. `survey` decides what to ask.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use toml_edit::Item;

use super::pyproject::project_name;
use super::survey::{self, Answer, Failure, Origin, Reads, Request, Run, rewrite_leaves};
use super::{InitRequest, Note, ProposedManifest, Pyproject, Severity};
use crate::detect::Python;
use crate::fetch::Toolbox;
use crate::manifest::ProjectFiles;
use crate::own_backend::{Scratch, Workspace};
use crate::sys::atomic;
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::sys::process::output_of;

/// Pairs the name of each file in `setup_probe/` with its text.
macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("setup_probe/", $name)))),*]
    };
}

const MODULES: &[(&str, &str)] = embedded![
    "__init__.py",
    "__main__.py",
    "build_command.py",
    "callers.py",
    "cffi_modules.py",
    "changes.py",
    "compiled.py",
    "confinement.py",
    "conversion.py",
    "cython.py",
    "directories.py",
    "disguise.py",
    "extensions.py",
    "fixed_values.py",
    "flag_outputs.py",
    "flags.py",
    "generated.py",
    "globs.py",
    "gpu.py",
    "host.py",
    "imports.py",
    "in_tree_backend.py",
    "includes.py",
    "intercept.py",
    "listings.py",
    "lookups.py",
    "machine.py",
    "markers.py",
    "members.py",
    "metadata.py",
    "nvcc.py",
    "programs.py",
    "protos.py",
    "raised_version.py",
    "readme.py",
    "reads.py",
    "recorder.py",
    "report.py",
    "request.py",
    "scm_version.py.in",
    "torch_extensions.py",
    "twins.py",
    "variables.py",
    "versions.py",
    "watch.py",
];
/// The program for `python -c`. Its arguments are the directories of the package and of the run.
/// The package's directory takes the place of the project's, which a backend does not import from.
const START: &str = "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; \
                     import setup_probe.__main__";
/// How long the runs may take before the user is told what is going on.
const QUIET_TIME: Duration = Duration::from_secs(5);
/// How much of an exception's message a note quotes.
const SUMMARY_LENGTH: usize = 160;

/// The content of a run's `request.json`.
#[derive(Serialize)]
struct ProbeRequest<'a> {
    checkout: &'a Path,
    backend: Option<&'a str>,
    backend_path: Vec<&'a str>,
    build_requirements: Vec<String>,
    #[serde(flatten)]
    request: &'a Request,
}

/// The content of a run's `result.json`: a failure, or else an answer.
#[derive(Deserialize)]
struct ProbeResult {
    reads: Reads,
    /// What the script should be run with, beyond `[build-system].requires`.
    wanted_requirements: Vec<String>,
    failure: Option<SetupException>,
    #[serde(default)]
    project: Json,
    #[serde(default)]
    tool: Json,
    #[serde(flatten)]
    answer: Answer,
}

/// An exception that ended `setup.py`.
#[derive(Deserialize)]
struct SetupException {
    traceback: String,
    /// The module that could not be imported, if that was the cause.
    missing_module: Option<String>,
}

/// The proposal for a setuptools project.
pub(super) fn convert(
    request: &InitRequest,
    pyproject: &Pyproject,
    toolbox: &Toolbox,
    env: &Env,
    files: &dyn ProjectFiles,
) -> Result<ProposedManifest> {
    let python = toolbox
        .detector()
        .pythons(request.python.as_slice())?
        .remove(0);
    let mut requires = pyproject.build_requires();
    requires.push("setuptools".to_owned());
    let python = toolbox.with_build_requirements(&python, &requires)?;

    let scratch = Scratch::create(env)?;
    let probe = Probe::install(&request.root, &scratch.dir, pyproject, env)?;
    let platform = python.platform;
    let origin = Origin::new(
        platform.os.name(),
        platform.arch.name(),
        python.abi.version.1,
    );
    let supplied = SuppliedPythons::default();
    let started = Instant::now();
    let announcement = Once::new();
    let run = |request: &Request| {
        if started.elapsed() > QUIET_TIME {
            let text = "Running setup.py for each case that it tells apart";
            announcement.call_once(|| toolbox.report_progress(text));
        }
        let known = supplied.likely_for(request);
        let python = known.as_ref().unwrap_or(&python);
        let (run, wanted) = probe.run(request, python)?;
        // The requirements of a case that the user did not choose need not be available here.
        let with_wanted = match toolbox.with_build_requirements(python, &wanted) {
            Err(_) if known.is_some() => python.clone(),
            result => result?,
        };
        let is_new = !Arc::ptr_eq(&with_wanted, python);
        if is_new || known.is_none() {
            supplied.add(request, &with_wanted);
        }
        Ok(if is_new {
            probe.run(request, &with_wanted)?.0
        } else {
            run
        })
    };
    survey::propose(&run, origin, env, files)
}

/// The Pythons that have what earlier runs wanted. A run that starts with one is spared a second try.
#[derive(Default)]
struct SuppliedPythons(Mutex<Vec<(Request, Arc<Python>)>>);

impl SuppliedPythons {
    fn add(&self, request: &Request, python: &Arc<Python>) {
        self.all().push((request.clone(), python.clone()));
    }

    /// That of the latest run whose case is part of this one, or else that of the first run.
    fn likely_for(&self, request: &Request) -> Option<Arc<Python>> {
        let all = self.all();
        let related = all.iter().rfind(|(earlier, _)| request.includes(earlier));
        related.or(all.first()).map(|(_, python)| python.clone())
    }

    fn all(&self) -> MutexGuard<'_, Vec<(Request, Arc<Python>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs the `setup.py` of the project in `root`.
struct Probe<'a> {
    root: PathBuf,
    /// Holds the package, and a directory for each run.
    scratch: PathBuf,
    pyproject: &'a Pyproject,
    env: &'a Env,
}

impl<'a> Probe<'a> {
    fn install(
        root: &Path,
        scratch: &Path,
        pyproject: &'a Pyproject,
        env: &'a Env,
    ) -> Result<Self> {
        for (name, text) in MODULES {
            atomic::write(&scratch.join("package/setup_probe").join(name), text)?;
        }
        Ok(Self {
            root: fs_err::canonicalize(root)?,
            scratch: scratch.to_owned(),
            pyproject,
            env,
        })
    }

    /// Returns the run, and the requirements that it turned out to want.
    fn run(&self, request: &Request, python: &Python) -> Result<(Run, Vec<String>)> {
        let scratch = Scratch::below(&self.scratch)?;
        let dir = &scratch.dir;
        let own_dirs = std::slice::from_ref(&self.scratch);
        let workspace = Workspace::copy(&self.root, dir, own_dirs, self.env)?;
        self.write_request(request, dir)?;
        let run = self
            .execute(&workspace, dir, python)
            .unwrap_or_else(|error| {
                let run = Run {
                    reads: Reads::default(),
                    answer: Err(Failure {
                        summary: "it stops Python, or takes too long".to_owned(),
                        error,
                    }),
                };
                (run, Vec::new())
            });
        Ok(run)
    }

    fn write_request(&self, request: &Request, dir: &Path) -> Result<()> {
        let key = |name| self.pyproject.build_system_key(name);
        let backend_path = key("backend-path").and_then(Item::as_array);
        let backend_path = backend_path.into_iter().flatten();
        let request = ProbeRequest {
            checkout: &self.root,
            backend: key("build-backend").and_then(Item::as_str),
            backend_path: backend_path.filter_map(|it| it.as_str()).collect(),
            build_requirements: self
                .pyproject
                .build_requires()
                .iter()
                .map(|it| project_name(it))
                .collect(),
            request,
        };
        Ok(fs_err::write(
            dir.join("request.json"),
            serde_json::to_vec(&request)?,
        )?)
    }

    fn execute(
        &self,
        workspace: &Workspace,
        dir: &Path,
        python: &Python,
    ) -> Result<(Run, Vec<String>)> {
        const NO_RESULT: &str = "setup.py stopped Python";
        let interpreter = &python.interpreter;
        let temporary = dir.join("tmp");
        fs_err::create_dir(&temporary)?;
        let env = workspace.with_variables(self.env.clone());
        let mut command = env.command(&interpreter.executable);
        command
            .args(["-c", START])
            .args([&self.scratch.join("package"), dir])
            .envs(interpreter.env.iter().cloned())
            // The order of a set must be the same in every run.
            .env("PYTHONHASHSEED", "0")
            .env("TMPDIR", temporary)
            .current_dir(&workspace.project);
        let output = output_of(&mut command).context(NO_RESULT)?;
        let result = fs_err::read(dir.join("result.json")).context(NO_RESULT)?;
        let result: ProbeResult = serde_json::from_slice(&result)?;

        let paths = CopyPaths { workspace, dir };
        let answer = match result.failure {
            Some(mut exception) => {
                exception.traceback = paths.for_user(&exception.traceback);
                let last_line = exception.traceback.lines().last().unwrap_or_default();
                Err(Failure {
                    summary: last_line.chars().take(SUMMARY_LENGTH).collect(),
                    error: setup_failed(exception, output, python),
                })
            }
            None => Ok(paths.taken_out_of(Answer {
                tables: json!({ "project": result.project, "tool": result.tool }),
                ..result.answer
            })),
        };
        let reads = result.reads;
        Ok((Run { reads, answer }, result.wanted_requirements))
    }
}

/// The paths of one run, which are gone when it ends.
struct CopyPaths<'a> {
    workspace: &'a Workspace,
    dir: &'a Path,
}

impl CopyPaths<'_> {
    const TEMPORARY: &'static str = "<temporary>";

    /// `text` with the user's own paths.
    fn for_user(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (copy, original) in self.workspace.levels() {
            let original = original.to_string_lossy();
            text = text.replace(&*copy.to_string_lossy(), original.trim_end_matches('/'));
        }
        text.replace(&*self.dir.to_string_lossy(), Self::TEMPORARY)
    }

    /// `text` with paths that start at the project's directory.
    fn for_manifest(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (level, (copy, _)) in self.workspace.levels().enumerate() {
            let from_source = format!("{{{{ dirs.source }}}}{}", "/..".repeat(level));
            text = text.replace(&*copy.to_string_lossy(), &from_source);
        }
        text.replace(&*self.dir.to_string_lossy(), Self::TEMPORARY)
    }

    fn taken_out_of(&self, mut answer: Answer) -> Answer {
        rewrite_leaves(&mut answer.tables["tool"], |leaf| {
            let text = self.for_manifest(leaf.text);
            let is_path = leaf.key == "sources" || leaf.key.ends_with("-dirs");
            match text.strip_prefix("{{ dirs.source }}/") {
                Some(relative) if is_path && text != leaf.text => Some(relative.to_owned()),
                _ => Some(text),
            }
        });
        // A path above the project only looked like one of this machine's.
        let top = self.workspace.levels().last().map(|(copy, _)| copy);
        let top = top.unwrap_or(self.dir).to_string_lossy();
        answer
            .notes
            .retain(|it| it.severity != Severity::Stale || !it.text.starts_with(&*top));
        for note in &mut answer.notes {
            note.text = self.for_user(&note.text);
        }
        answer.stopped_build = answer.stopped_build.map(|why| self.for_user(&why));
        if answer.tables["tool"].to_string().contains(Self::TEMPORARY) {
            let text = format!(
                "setup.py builds with files in a temporary directory: replace {} in the manifest",
                Self::TEMPORARY
            );
            answer.notes.push(Note::new(Severity::Wrong, text));
        }
        answer
    }
}

fn setup_failed(exception: SetupException, output: Output, python: &Python) -> anyhow::Error {
    let printed = [output.stdout, output.stderr].concat();
    let message = format!(
        "setup.py failed under {}:\n{}{}",
        python.interpreter.executable.display(),
        String::from_utf8_lossy(&printed),
        exception.traceback
    );
    match exception.missing_module {
        Some(module) => failure(
            message,
            format!(
                "install {module} for that Python, or choose another with --python; \
                 --fetch supplies setuptools and [build-system].requires"
            ),
        ),
        None => failure(
            message,
            "setup.py must run as far as setup(): \
             set what it needs, as for a build with setuptools",
        ),
    }
}
