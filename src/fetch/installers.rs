//! Command lines for pip, uv and micromamba that write to one directory and to no environment of the user's.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Toolbox;
use crate::detect::Python;
use crate::sys::error::failure;
use crate::target::{Os, Platform};

/// Runs the pip that CPython bundles, for an environment that was made without one.
const BUNDLED_PIP: &str = "import ensurepip, glob, os, runpy, sys
places = [os.path.join(os.path.dirname(ensurepip.__file__), '_bundled'), '/usr/share/python-wheels']
sys.path[:1] = [wheel for place in places for wheel in glob.glob(os.path.join(place, 'pip-*.whl'))][:1]
runpy.run_module('pip', run_name='__main__', alter_sys=True)";

impl Toolbox<'_> {
    /// The Python's own pip comes first, because it knows the user's indexes. Requirements go after this.
    pub(super) fn pip_install(&self, python: &Python, target: &Path) -> Command {
        let env = self.detector.env();
        let has_pip = python
            .interpreter
            .site_dirs
            .find("pip/__main__.py")
            .is_some();
        let mut command = match self.detector.locate("uv").filter(|_| !has_pip) {
            Some(uv) => {
                let mut command = env.command(uv);
                command
                    .args(["pip", "install", "--python"])
                    .arg(&python.interpreter.executable);
                // Links into uv's cache would break when that is cleaned.
                command.env_remove("UV_LINK_MODE");
                command
            }
            None => {
                let mut command = env.command(&python.interpreter.executable);
                command.args(if has_pip {
                    ["-m", "pip"]
                } else {
                    ["-c", BUNDLED_PIP]
                });
                command.args([
                    "install",
                    "--no-user",
                    "--no-input",
                    "--no-compile",
                    "--disable-pip-version-check",
                ]);
                command
                    .env("PIP_REQUIRE_VIRTUALENV", "0")
                    .env_remove("PIP_PREFIX")
                    .env_remove("PIP_ROOT");
                command.env("PYTHONSAFEPATH", "1");
                command
            }
        };
        command.arg("--target").arg(target);
        command
    }

    /// Package specifications go after this.
    pub(super) fn conda_create(&self, prefix: &Path) -> Result<Command> {
        let env = self.detector.env();
        let activated = ["MAMBA_EXE", "CONDA_EXE"]
            .into_iter()
            .filter_map(|name| env.get(name));
        let mut names = ["micromamba", "mamba", "conda"]
            .into_iter()
            .chain(activated);
        let program = names.find_map(|name| self.detector.locate(name)).ok_or_else(|| {
            failure(
                "this comes from conda-forge, but none of micromamba, mamba and conda is on PATH",
                "install micromamba, which is one file: https://mamba.readthedocs.io",
            )
        })?;
        let mut command = env.command(program);
        command.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ]);
        command.arg(prefix).env("CONDA_REGISTER_ENVS", "false");
        Ok(command)
    }
}

/// conda-forge's name for this machine's kind. `what` is refused anywhere but on Linux.
pub(super) fn conda_platform(what: &str) -> Result<String> {
    match Platform::HOST {
        Platform { os: Os::Macos, .. } => Err(failure(
            format!("{what} exists only for Linux"),
            "build on Linux",
        )),
        Platform { arch, .. } => Ok(format!("linux-{}", arch.name().trim_start_matches("x86_"))),
    }
}
