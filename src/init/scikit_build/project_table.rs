//! Asks scikit-build-core for `[project]` with its dynamic fields filled in.
//!
//! Its providers may write files, so it runs in a copy of the checkout.

use anyhow::Result;
use serde_json::Value;

use crate::fetch::Toolbox;
use crate::init::InitRequest;
use crate::own_backend::{Scratch, Workspace};
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::sys::lists::unique;
use crate::sys::process::stdout_of;

/// The first release that has the command.
const HAS_COMMAND: &str = "scikit-build-core>=0.11.2";
/// The distributions that scikit-build-core has a frontend add, each for the provider that needs it.
const PROVIDERS_NEED: [(&str, &str); 2] = [
    ("metadata.fancy_pypi_readme", "hatch-fancy-pypi-readme"),
    ("metadata.setuptools_scm", "setuptools-scm"),
];

/// `document` is the project's `pyproject.toml`, and `requires` its build requirements.
pub fn ask(
    request: &InitRequest,
    document: &Value,
    mut requires: Vec<String>,
    toolbox: &Toolbox,
    env: &Env,
) -> Result<Value> {
    let tools = document["tool"].to_string();
    let needed = PROVIDERS_NEED.iter().filter(|it| tools.contains(it.0));
    requires.extend(needed.map(|it| it.1.to_owned()));
    requires.push(HAS_COMMAND.to_owned());
    let mut pythons = toolbox.detector().pythons(request.python.as_slice())?;
    let python = toolbox.with_build_requirements(&pythons.remove(0), &unique(requires))?;

    let scratch = Scratch::create(env)?;
    let root = fs_err::canonicalize(&request.root)?;
    let workspace = Workspace::copy(&root, &scratch.dir, &[], env)?;
    let env = workspace.with_variables(env.clone());
    let mut command = env.command(&python.interpreter.executable);
    command
        .args(["-m", "scikit_build_core.build", "project-table"])
        .envs(python.interpreter.env.iter().cloned())
        .current_dir(&workspace.project);
    let printed = stdout_of(&mut command).map_err(|error| {
        failure(
            format!("scikit-build-core could not work out the dynamic fields: {error:#}"),
            "--fetch supplies it and its plug-ins; or choose a Python that has them with --python",
        )
    })?;
    // Warnings and the providers' own output come before the table, which starts with a line of `{`.
    let start = printed.rfind("\n{\n").unwrap_or_default();
    Ok(serde_json::from_str(&printed[start..])?)
}
