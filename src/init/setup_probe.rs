//! Runs the Python half of `init`: the package in `setup_probe/`, which is embedded in the binary.

use std::path::Path;
use std::process::Output;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{InitRequest, ProposedManifest, Pyproject};
use crate::detect::Python;
use crate::fetch::Toolbox;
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
    "build_ext.py",
    "cython.py",
    "extensions.py",
    "flags.py",
    "intercept.py",
    "members.py",
    "metadata.py",
    "nvcc.py",
    "report.py",
    "torch_extensions.py",
    "versions.py",
    "watch.py",
];
/// The program for `python -c`. Its argument is the directory that holds the package.
const START: &str = "import sys; sys.path[:0] = sys.argv[1:]; import setup_probe.__main__";

/// The content of the probe's `result.json`: a failure, or else a proposal.
#[derive(Deserialize)]
struct ProbeResult {
    failure: Option<SetupException>,
    #[serde(flatten)]
    proposal: ProposedManifest,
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
) -> Result<ProposedManifest> {
    let python = toolbox
        .detector()
        .pythons(request.python.as_slice())?
        .remove(0);
    let mut requires = pyproject.build_requires();
    requires.push("setuptools".to_owned());
    let python = toolbox.with_build_requirements(&python, &requires)?;
    run(&request.root, &python, env)
}

/// Describes the setuptools project in `root`, by running its `setup.py` under `python`.
fn run(root: &Path, python: &Python, env: &Env) -> Result<ProposedManifest> {
    const NO_RESULT: &str = "setup.py stopped Python";
    let scratch = tempfile::tempdir()?;
    for (name, text) in MODULES {
        atomic::write(&scratch.path().join("setup_probe").join(name), text)?;
    }

    let mut command = env.command(&python.interpreter.executable);
    command
        .args(["-c", START])
        .arg(scratch.path())
        .envs(python.interpreter.env.iter().cloned())
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .current_dir(root);
    let output = output_of(&mut command).context(NO_RESULT)?;

    let result = fs_err::read(scratch.path().join("result.json")).context(NO_RESULT)?;
    let result: ProbeResult = serde_json::from_slice(&result)?;
    match result.failure {
        Some(exception) => Err(setup_failed(exception, output, python)),
        None => Ok(result.proposal),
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
