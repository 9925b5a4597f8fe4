//! Runs the Python half of `init`, which is in `setup_probe/`.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Description;
use crate::detect::Python;
use crate::sys::atomic;
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::sys::process::output_of;

const MODULES: [(&str, &str); 9] = [
    ("__init__.py", include_str!("setup_probe/__init__.py")),
    ("__main__.py", include_str!("setup_probe/__main__.py")),
    ("extensions.py", include_str!("setup_probe/extensions.py")),
    ("intercept.py", include_str!("setup_probe/intercept.py")),
    ("members.py", include_str!("setup_probe/members.py")),
    ("metadata.py", include_str!("setup_probe/metadata.py")),
    ("report.py", include_str!("setup_probe/report.py")),
    ("versions.py", include_str!("setup_probe/versions.py")),
    ("watch.py", include_str!("setup_probe/watch.py")),
];
const START: &str = "import sys; sys.path[:0] = sys.argv[1:]; import setup_probe.__main__";

#[derive(Deserialize)]
struct Answer {
    failure: Option<Failure>,
    #[serde(flatten)]
    description: Description,
}

#[derive(Deserialize)]
struct Failure {
    traceback: String,
    missing_module: Option<String>,
}

pub(super) fn run(root: &Path, python: &Python, env: &Env) -> Result<Description> {
    let scratch = tempfile::tempdir()?;
    for (name, text) in MODULES {
        atomic::write(&scratch.path().join("setup_probe").join(name), text)?;
    }
    let mut command = env.command(&python.interpreter.executable);
    command
        .envs(python.interpreter.env.iter().cloned())
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .current_dir(root);
    let output = output_of(command.args(["-c", START]).arg(scratch.path()))
        .context("setup.py stopped Python")?;
    let answer =
        fs_err::read(scratch.path().join("result.json")).context("setup.py stopped Python")?;
    let answer: Answer = serde_json::from_slice(&answer)?;
    let Some(Failure {
        traceback,
        missing_module,
    }) = answer.failure
    else {
        return Ok(answer.description);
    };
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let hint = match missing_module {
        Some(module) => format!(
            "install {module} for that Python, or choose another with --python; \
             --fetch supplies setuptools and [build-system].requires"
        ),
        None => {
            "setup.py must run as far as setup(): set what it needs, as for a build with setuptools"
                .to_owned()
        }
    };
    Err(failure(
        format!(
            "setup.py failed under {}:\n{printed}{traceback}",
            python.interpreter.executable.display()
        ),
        hint,
    ))
}
