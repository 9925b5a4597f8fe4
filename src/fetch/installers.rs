//! Command lines for pip, uv and micromamba that write to one directory, and to no environment of
//! the user's.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Toolbox;
use crate::detect::Interpreter;
use crate::sys::error::failure;
use crate::target::{Arch, Manylinux, Os, Platform, PythonAbi};

/// Runs the pip that CPython bundles, for an environment that was made without one.
const BUNDLED_PIP: &str = "import ensurepip, glob, os, runpy, sys
places = [os.path.join(os.path.dirname(ensurepip.__file__), '_bundled'), '/usr/share/python-wheels']
wheels = [wheel for place in places for wheel in glob.glob(os.path.join(place, 'pip-*.whl'))]
sys.path[:1] = wheels[:1]
runpy.run_module('pip', run_name='__main__', alter_sys=True)";

/// Runs the environment's own pip.
const OWN_PIP: &str = "import runpy, sys
sys.path[:] = filter(None, sys.path)
runpy.run_module('pip', run_name='__main__', alter_sys=True)";

/// The newest glibc that another processor's packages may need, as its minor version. NVIDIA's and
/// torch's wheels need 2.28.
pub(super) fn foreign_glibc_minor(level: Option<Manylinux>) -> u32 {
    level.unwrap_or(Manylinux::Glibc2_28).glibc_minor()
}

/// The wheels to choose for a processor that is not this machine's.
#[derive(Clone, Copy)]
pub(super) struct ForeignWheels {
    arch: Arch,
    pub glibc_minor: u32,
}

impl ForeignWheels {
    /// `None` for this machine's processor.
    pub fn of(arch: Arch, level: Option<Manylinux>) -> Option<Self> {
        (arch != Arch::HOST).then(|| Self {
            arch,
            glibc_minor: foreign_glibc_minor(level),
        })
    }
}

impl Toolbox<'_> {
    /// A command that installs the requirements given after it into `dir`, for the processor
    /// `arch` or else the interpreter's. Its own pip is preferred, which knows the user's indexes.
    pub(super) fn pip_install(
        &self,
        interpreter: &Interpreter,
        arch: Option<Arch>,
        dir: &Path,
    ) -> Command {
        let foreign = arch.and_then(|arch| ForeignWheels::of(arch, None));
        self.pip_install_for(interpreter, foreign, dir)
    }

    /// Like `pip_install`, with a say in the glibc of another processor's wheels.
    pub(super) fn pip_install_for(
        &self,
        interpreter: &Interpreter,
        foreign: Option<ForeignWheels>,
        dir: &Path,
    ) -> Command {
        let env = self.detector.env();
        let has_pip = interpreter.site_dirs.find("pip/__main__.py").is_some();

        let mut command;
        if let Some(uv) = self.detector.locate("uv").filter(|_| !has_pip) {
            command = env.command(uv);
            command
                .args(["pip", "install", "--python"])
                .arg(&interpreter.executable);
            // Symbolic links into uv's cache would break when that is cleaned. A hard link looks
            // changed to a running build whenever uv installs the same file elsewhere.
            command.env("UV_LINK_MODE", "copy");
            if let Some(ForeignWheels { arch, glibc_minor }) = foreign {
                command.arg(format!(
                    "--python-platform={arch}-manylinux_2_{glibc_minor}"
                ));
            }
        } else {
            let mut code = if has_pip { OWN_PIP } else { BUNDLED_PIP }.to_owned();
            if let Some(ForeignWheels { arch, .. }) = foreign {
                // pip judges markers by the machine that it runs on, whatever `--platform` says.
                code = format!("import platform\nplatform.machine = lambda: '{arch}'\n{code}");
            }
            command = env.command(&interpreter.executable);
            command
                .args(["-c", &code])
                .args([
                    "install",
                    "--no-user",
                    "--no-input",
                    "--no-compile",
                    "--disable-pip-version-check",
                ])
                .env("PIP_REQUIRE_VIRTUALENV", "0")
                .env("PYTHONSAFEPATH", "1")
                .env_remove("PIP_PREFIX")
                .env_remove("PIP_ROOT");
            if let Some(ForeignWheels { arch, glibc_minor }) = foreign {
                // pip takes each platform tag literally.
                command.arg(format!("--platform=manylinux2014_{arch}"));
                command.args(
                    (17..=glibc_minor)
                        .map(|minor| format!("--platform=manylinux_2_{minor}_{arch}")),
                );
            }
        }
        command.arg("--target").arg(dir);
        command
    }

    /// A command that writes to `report` which wheel of the requirement given after it suits `abi` on
    /// `arch`. It is always pip's, since uv has no such report: the one in `pip_site`, if there is one.
    pub(super) fn pip_resolve(
        &self,
        interpreter: &Interpreter,
        pip_site: &Path,
        abi: &PythonAbi,
        arch: Arch,
        report: &Path,
    ) -> Command {
        let has_pip = pip_site.join("pip").is_dir()
            || interpreter.site_dirs.find("pip/__main__.py").is_some();
        let (major, minor) = abi.version;
        let mut command = self.detector.env().command(&interpreter.executable);
        command
            .args(["-c", if has_pip { OWN_PIP } else { BUNDLED_PIP }])
            .args([
                "install",
                "--dry-run",
                "--no-deps",
                "--ignore-installed",
                "--only-binary=:all:",
            ])
            .args(["--no-user", "--no-input", "--disable-pip-version-check"])
            .args([
                format!("--python-version={major}.{minor}"),
                format!("--abi={}", abi.tag()),
            ])
            .args([
                format!("--platform=linux_{arch}"),
                format!("--platform=manylinux2014_{arch}"),
            ])
            .args(
                (17..=foreign_glibc_minor(None))
                    .map(|it| format!("--platform=manylinux_2_{it}_{arch}")),
            )
            .arg("--target")
            .arg(report.with_extension("unused"))
            // Where an index serves no metadata, this reads it out of the wheel by ranges.
            .arg("--use-feature=fast-deps")
            .env("PYTHONPATH", pip_site)
            .arg("--report")
            .arg(report)
            .env("PIP_REQUIRE_VIRTUALENV", "0")
            .env("PYTHONSAFEPATH", "1");
        command
    }

    /// A command that makes an environment in `prefix` of the conda-forge packages given after it.
    pub(super) fn conda_create(&self, prefix: &Path) -> Result<Command> {
        let env = self.detector.env();
        let activated = ["MAMBA_EXE", "CONDA_EXE"]
            .into_iter()
            .filter_map(|name| env.get(name));
        let mut names = ["micromamba", "mamba", "conda"]
            .into_iter()
            .chain(activated);
        let Some(program) = names.find_map(|name| self.detector.locate(name)) else {
            return Err(failure(
                "this comes from conda-forge, but none of micromamba, mamba and conda is on PATH",
                "install micromamba, which is one file: https://mamba.readthedocs.io",
            ));
        };
        let mut command = env.command(program);
        command
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(prefix)
            .env("CONDA_REGISTER_ENVS", "false");
        Ok(command)
    }
}

/// conda-forge's name for a platform, such as `linux-64`. Only Linux has `what`.
pub(super) fn conda_subdir(platform: Platform, what: &str) -> Result<String> {
    if Platform::HOST.os != Os::Linux {
        return Err(failure(
            format!("{what} exists only for Linux"),
            "build on Linux",
        ));
    }
    Ok(format!(
        "linux-{}",
        platform.arch.name().trim_start_matches("x86_")
    ))
}
