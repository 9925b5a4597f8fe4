//! A virtual environment that lasts for the tests of one wheel, outside the source tree.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use super::install::TopLevel;
use super::scripts;
use super::tester::Tester;
use crate::fetch::EmulatedPython;
use crate::sys::env::Env;
use crate::sys::process::output_of;
use crate::sys::signals::Cleanup;

const GUARD: &str = include_str!("guard.py");

/// Variables that would make Python import from elsewhere, or skip the tests' `assert` statements.
const MISLEADING_VARIABLES: [&str; 10] = [
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONPLATLIBDIR",
    "PYTHONUSERBASE",
    "PYTHONEXECUTABLE",
    "PYTHONSTARTUP",
    "PYTHONINSPECT",
    "PYTHONOPTIMIZE",
    "__PYVENV_LAUNCHER__",
    "_PYTHON_SYSCONFIGDATA_NAME",
];

/// The variables that tell the system's loader where libraries are.
const LIBRARY_PATH_VARIABLES: [&str; 2] = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];

pub struct Environment<'a> {
    pub tester: &'a Tester,
    pub prefix: PathBuf,
    /// An empty directory for commands to start in.
    pub work_dir: PathBuf,
    /// The variables that commands see.
    env: Env,
    _removal: Cleanup,
}

impl<'a> Environment<'a> {
    /// Makes an environment with no distribution in it. No library is looked for in `own_trees`,
    /// which are the project's directory and the build's.
    pub fn create(tester: &'a Tester, env: &Env, own_trees: &[&Path]) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("xbuild-test-").tempdir()?;
        let root = fs_err::canonicalize(scratch.path())?;
        let prefix = root.join("venv");
        let environment = Self {
            tester,
            env: activated(env, &prefix, own_trees, tester)?,
            prefix,
            work_dir: root.join("work"),
            _removal: Cleanup::new(move || drop(scratch))?,
        };
        fs_err::create_dir(&environment.work_dir)?;
        match &tester.emulated {
            Some(emulated) => environment.lay_out_for(emulated)?,
            None => environment.run_venv_module()?,
        }
        Ok(environment)
    }

    pub fn bin_dir(&self) -> PathBuf {
        self.prefix.join("bin")
    }

    pub fn python(&self) -> PathBuf {
        self.bin_dir().join("python")
    }

    /// The name that Python gives its own directories, such as `python3.13t`.
    pub fn versioned_name(&self) -> String {
        format!("python{}", self.tester.target.python.as_request())
    }

    pub fn site_dir(&self) -> PathBuf {
        let lib = self.prefix.join("lib");
        lib.join(self.versioned_name()).join("site-packages")
    }

    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let is_relative_path = program.contains('/') && Path::new(program).is_relative();
        self.env.which(program).filter(|_| !is_relative_path)
    }

    /// A command that runs as if the environment had been activated.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = self.env.command(program);
        command.current_dir(&self.work_dir);
        command
    }

    /// Makes every Python of the environment take the wheel's packages from the wheel alone.
    pub fn install_guard(&self, source: &Path, top_level: &TopLevel) -> Result<()> {
        let site = self.site_dir();
        let settings = json!({
            "source": source,
            "package_parents": self.tester.package_parents,
            "packages": top_level.packages,
            "namespaces": top_level.namespaces,
            "is_emulated": self.tester.emulated.is_some(),
        });
        fs_err::write(site.join("_xbuild_guard.json"), settings.to_string())?;
        fs_err::write(site.join("_xbuild_guard.py"), GUARD)?;
        // `.pth` files run in the order of their names, and the guard undoes some of the others' work.
        fs_err::write(site.join("~xbuild_guard.pth"), "import _xbuild_guard\n")?;
        Ok(())
    }

    fn run_venv_module(&self) -> Result<()> {
        let mut command = self.command(&self.tester.python.interpreter.executable);
        command.args(["-I", "-m", "venv", "--without-pip"]);
        output_of(command.arg(&self.prefix)).context("cannot make an environment to test in")?;
        Ok(())
    }

    /// Does by hand what `venv` does, with a script for `python`. That script is `sys.executable`
    /// too, so the Pythons that a test starts need no handler of the kernel's.
    fn lay_out_for(&self, emulated: &EmulatedPython) -> Result<()> {
        fs_err::create_dir_all(self.site_dir())?;
        fs_err::create_dir_all(self.bin_dir())?;
        let home = emulated.prefix.join("bin");
        let configuration = format!(
            "home = {}\ninclude-system-site-packages = false\n",
            home.display()
        );
        fs_err::write(self.prefix.join("pyvenv.cfg"), configuration)?;

        scripts::write_emulating(&self.python(), &home.join("python3"), emulated)?;
        for alias in ["python3", &self.versioned_name()] {
            symlink("python", self.bin_dir().join(alias))?;
        }
        Ok(())
    }
}

/// `env` with the environment at `prefix` activated, and without what leads back to `own_trees`.
fn activated(env: &Env, prefix: &Path, own_trees: &[&Path], tester: &Tester) -> Result<Env> {
    let path = [vec![prefix.join("bin")], env.paths("PATH")].concat();
    let mut activated = env
        .clone()
        .with("PATH", joined(path)?)
        .with("VIRTUAL_ENV", prefix);
    // The tests have their slot already, and a signal would end them with make's tokens in hand.
    for name in MISLEADING_VARIABLES
        .into_iter()
        .chain(["MAKEFLAGS", "MFLAGS"])
    {
        activated = activated.without(name);
    }

    // A virtual environment in the project's directory is no part of the project.
    let is_own = |dir: &Path| {
        let real = dir.canonicalize().unwrap_or(dir.to_owned());
        own_trees.iter().any(|tree| {
            let python = &tester.python.interpreter.prefix;
            real.starts_with(tree) && !(python.starts_with(tree) && real.starts_with(python))
        })
    };
    for name in LIBRARY_PATH_VARIABLES {
        let mut dirs = env.paths(name);
        dirs.retain(|dir| !is_own(dir));
        activated = if dirs.is_empty() {
            activated.without(name)
        } else {
            activated.with(name, joined(dirs)?)
        };
    }
    Ok(activated)
}

fn joined(dirs: Vec<PathBuf>) -> Result<OsString> {
    std::env::join_paths(dirs).context("TMPDIR and the current directory cannot hold a colon")
}
