//! Tests one wheel in one Python: imports its modules, and runs the project's command.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use serde::Serialize;
use signal_hook::low_level::signal_name;

use super::environment::Environment;
use super::install::Installed;
use super::requirements;
use super::tester::Tester;
use crate::detect::{SiteDir, SiteDirs};
use crate::exec::{CommandOutput, ProcessGroup, Slots, StdoutUse};
use crate::package::Wheel;
use crate::pipeline::Grid;
use crate::spec::requirement::Requirement;
use crate::sys::error::failure;
use crate::sys::in_order::map_in_order;
use crate::sys::process::shell_line;

const IMPORT_MODULE: &str = include_str!("import_module.py");

/// The tests that a wheel has passed in one Python.
#[derive(Debug, Serialize)]
pub struct TestReport {
    pub variant: String,
    /// The Python's version, as `--python` takes it.
    pub python: String,
    pub emulator: Option<PathBuf>,
    pub imported: Vec<String>,
    /// The test command, which is empty if the manifest has none.
    pub command: Vec<String>,
}

/// A wheel that is installed and ready for its tests.
struct TestRun<'a> {
    environment: Environment<'a>,
    processes: ProcessGroup<'a>,
    /// How errors begin: which wheel fails, in which Python.
    subject: String,
    /// The requirements that the environment lacks.
    missing: Vec<String>,
}

impl Grid<'_> {
    pub(super) fn test_wheel(
        &self,
        wheel: &Wheel,
        tester: &Tester,
        slots: &mut Slots,
    ) -> Result<TestReport> {
        let (env, progress) = (self.context.env, self.context.progress);
        let (name, python) = (wheel.name(), tester.description());
        progress.note(&format!("Testing {name} in {python}"));

        let requirements = requirements::of(wheel, &tester.settings.requires)?;
        let sites = requirements::sites(&requirements, wheel, tester, &self.context.toolbox)?;
        let environment = Environment::create(tester, env, &[&self.source, &self.build_dir])?;
        let installed = environment
            .install(wheel)
            .with_context(|| format!("cannot install {name}"))?;
        environment.install_guard(&self.source, &installed.top_level)?;
        environment.borrow(&sites, &name.name, &installed.top_level)?;

        let present = SiteDirs::from_iter([SiteDir {
            path: environment.site_dir(),
            is_temporary: false,
        }]);
        let run = TestRun {
            environment,
            processes: ProcessGroup::new(env, &[]),
            subject: format!("{name} fails in {python}"),
            missing: requirements
                .unmet_in(&present)
                .map(Requirement::to_string)
                .collect(),
        };
        if let Some(shortfall) = run.missing_hint() {
            progress.warn(&shortfall);
        }
        let modules = modules_to_import(installed);
        run.import_all(&modules, slots.hold(modules.len()))?;
        slots.hold(1);
        let command = &tester.settings.command;
        if !command.is_empty() {
            progress.note(&format!("$ {}", shell_line(command)));
            let printed = run.run_command(command)?;
            if !printed.is_empty() {
                progress.note(&printed);
            }
        } else if modules.is_empty() {
            progress.warn(
                "nothing was tested: the wheel has no module to import, \
                 and [tool.xbuild.test] has no `command`",
            );
        }

        Ok(TestReport {
            variant: tester.variant.clone(),
            python: tester.target.python.as_request(),
            emulator: tester.emulated.as_ref().map(|it| it.emulator().to_owned()),
            imported: modules.into_keys().collect(),
            command: command.clone(),
        })
    }
}

/// The modules to import, each with the files that it may come from. A wheel with no extension
/// module has its top-level packages imported instead.
fn modules_to_import(installed: Installed) -> BTreeMap<String, Vec<PathBuf>> {
    if !installed.extension_modules.is_empty() {
        return installed.extension_modules;
    }
    installed
        .top_level
        .packages
        .into_iter()
        .map(|name| (name, Vec::new()))
        .collect()
}

impl TestRun<'_> {
    /// Imports each module in a process of its own, so that none relies on what another has loaded.
    fn import_all(&self, modules: &BTreeMap<String, Vec<PathBuf>>, threads: usize) -> Result<()> {
        let mut failed = Vec::new();
        map_in_order(
            threads,
            modules.iter(),
            |(): &mut (), (name, files)| Ok(self.import(name, files)?.map(|output| (name, output))),
            |outcome| {
                failed.extend(outcome);
                Ok(())
            },
        )?;

        let Some(((name, output), others)) = failed.split_first() else {
            return Ok(());
        };
        let mut what = format!("`import {name}` {}", import_ending(output.status));
        if !others.is_empty() {
            let names: Vec<_> = others.iter().map(|(name, _)| name.as_str()).collect();
            what += &format!(", and these do not import either: {}", names.join(", "));
        }
        Err(self.error(&what, &output.printed))
    }

    /// Imports one module. Returns what the process left behind if that failed.
    fn import(&self, name: &str, files: &[PathBuf]) -> Result<Option<CommandOutput>> {
        let environment = &self.environment;
        let receipt = environment.prefix.join(format!("imported-{name}"));
        let mut command = environment.command(&environment.python());
        command.args(["-X", "faulthandler", "-c", IMPORT_MODULE, name]);
        command.arg(&receipt).args(files);
        let output = self.run(command)?;
        Ok((!output.status.success() || !receipt.exists()).then_some(output))
    }

    /// Runs the test command, and returns what it printed.
    fn run_command(&self, words: &[String]) -> Result<String> {
        let environment = &self.environment;
        let line = shell_line(words);
        // `{{ python.executable }}` is the build's interpreter, in which the wheel is not installed.
        let build_python = &environment.tester.python.interpreter.executable;
        let words: Vec<String> = words
            .iter()
            .map(|word| match Path::new(word) == build_python {
                true => environment.python().to_string_lossy().into_owned(),
                false => word.clone(),
            })
            .collect();

        let Some(program) = environment.which(&words[0]) else {
            let hint = self.missing_hint().unwrap_or_else(|| {
                "name its distribution in `requires`; \
                 a program of the project is \"{{ dirs.source }}/NAME\", and must be executable"
                    .to_owned()
            });
            let message = format!(
                "{}: cannot find the test command `{}`",
                self.subject, words[0]
            );
            return Err(failure(message, hint));
        };
        let mut command = environment.command(&program);
        command
            .args(&words[1..])
            .env("PYTHONFAULTHANDLER", "1")
            // The tests are in the source tree, which a build leaves as it was.
            .env("PYTHONDONTWRITEBYTECODE", "1");
        let output = self
            .run(command)
            .with_context(|| format!("cannot run `{line}`"))?;
        if !output.status.success() {
            return Err(self.error(
                &format!("`{line}` {}", ending(output.status)),
                &output.printed,
            ));
        }
        Ok(output.printed.trim_end().to_owned())
    }

    fn run(&self, command: Command) -> Result<CommandOutput> {
        Ok(self
            .processes
            .run(command, &self.environment.prefix, StdoutUse::Show)?)
    }

    fn error(&self, what: &str, printed: &str) -> anyhow::Error {
        let message = format!("{}: {what}\n{printed}", self.subject);
        let hint = if printed.contains("libcuda.so.1: cannot open") {
            "the wheel needs NVIDIA's driver to load, so test it on a machine with a GPU".to_owned()
        } else if printed.contains("' is not a package") {
            "a module of that name, perhaps the standard library's, hides the package; rename one"
                .to_owned()
        } else if let Some(hint) = self.missing_hint() {
            hint
        } else if printed.contains("ModuleNotFoundError") {
            "name what the wheel imports in `dependencies`, and what only its tests import \
             in `requires` of [tool.xbuild.test]; --fetch installs both"
                .to_owned()
        } else {
            "the wheel was not written; to look into it, build it without --test".to_owned()
        };
        failure(message.trim_end(), hint)
    }

    fn missing_hint(&self) -> Option<String> {
        (!self.missing.is_empty()).then(|| {
            let (python, missing) = (
                self.environment.tester.description(),
                self.missing.join(", "),
            );
            format!("{python} lacks {missing}; pass --fetch to install what the tests need")
        })
    }
}

/// How the process of an import that failed has ended.
fn import_ending(status: ExitStatus) -> String {
    match status.code() {
        Some(0) => "ended the process before it returned".to_owned(),
        Some(1) => "failed".to_owned(),
        _ => ending(status),
    }
}

fn ending(status: ExitStatus) -> String {
    match (status.signal(), status.code()) {
        (Some(signal), _) => {
            format!(
                "crashed with signal {signal} ({})",
                signal_name(signal).unwrap_or("unknown")
            )
        }
        (None, code) => format!("exited with status {}", code.unwrap_or_default()),
    }
}
