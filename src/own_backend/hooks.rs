//! Calls a backend's PEP 517 hooks, each in a process of its own that `run_hook.py` sets up.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::transcript;
use super::workspace::{Scratch, Workspace};
use crate::detect::Python;
use crate::exec::{Observation, Observer};
use crate::fetch::Toolbox;
use crate::manifest::OwnBackend;
use crate::sys::atomic;
use crate::sys::env::Env;
use crate::sys::error::{failure, usage};
use crate::sys::observe::Unobserved;

const RUNNER: &str = include_str!("run_hook.py");
/// Directories that are on `PATH` already, and that hold much besides a Python's programs.
const SYSTEM_PROGRAM_DIRS: [&str; 3] = ["/bin", "/usr/bin", "/usr/local/bin"];

#[derive(Clone, Copy)]
pub enum Distribution {
    Wheel,
    Sdist,
}

pub struct Hooks<'a> {
    pub backend: &'a OwnBackend,
    pub workspace: &'a Workspace,
    pub env: Env,
    pub config_settings: Vec<(String, String)>,
    /// Directories that come first on `PATH`.
    pub program_dirs: Vec<PathBuf>,
    /// What `sysconfig` is to say for `CC` and `CXX`. Empty leaves it alone.
    pub compilers: BTreeMap<&'static str, String>,
    /// What `platform.machine()` is to say in a cross build.
    pub machine: Option<String>,
    /// Whether links go without the options that Python itself was linked with.
    pub links_plainly: bool,
    /// Whether torch is to say that there is a GPU.
    pub pretends_gpu: bool,
    python: Arc<Python>,
    /// Holds the requests, the results and the backend's temporary files.
    scratch: Scratch,
    log: PathBuf,
}

impl<'a> Hooks<'a> {
    /// `python` has the requirements of `[build-system]`. All that the hooks print goes to `log`.
    pub fn new(
        backend: &'a OwnBackend,
        config_settings: &[(String, String)],
        workspace: &'a Workspace,
        python: Arc<Python>,
        env: &Env,
        log: PathBuf,
    ) -> Result<Self> {
        let scratch = Scratch::create(env)?;
        atomic::write(&scratch.dir.join("runner/run_hook.py"), RUNNER)?;
        for dir in ["tmp", "out"] {
            fs_err::create_dir(scratch.dir.join(dir))?;
        }
        atomic::write(&log, "")?;

        let mut env = workspace.with_variables(env.clone());
        if env.get("PYTHONHASHSEED").is_none() {
            // Scripts keep sources and flags in sets.
            env = env.with("PYTHONHASHSEED", "0");
        }
        Ok(Self {
            backend,
            workspace,
            env: env
                .with("TMPDIR", scratch.dir.join("tmp"))
                .with("PYTHONUNBUFFERED", "1")
                .with("PYTHONDONTWRITEBYTECODE", "1")
                .without("VIRTUAL_ENV"),
            config_settings: config_settings.to_vec(),
            program_dirs: Vec::new(),
            compilers: BTreeMap::new(),
            machine: None,
            links_plainly: false,
            pretends_gpu: false,
            python,
            scratch,
            log,
        })
    }

    pub fn scratch_dir(&self) -> &Path {
        &self.scratch.dir
    }

    /// Asks the backend what else it requires, supplies that, and has it build. The result lasts as long
    /// as `self`. `torch_site` has the torch that no requirement may hide.
    pub fn build_observed(
        &mut self,
        distribution: Distribution,
        torch_site: Option<&Path>,
        toolbox: &Toolbox,
        observer: &Observer,
    ) -> Result<(PathBuf, Result<Observation, Unobserved>)> {
        let hook = format!("get_requires_for_build_{}", distribution.name());
        let (requires, asking) = observer.observe(|| self.call::<Vec<String>>(&hook, &[]));
        let requires = requires?;
        if !requires.is_empty() {
            let all = [self.backend.requires.clone(), requires].concat();
            let add_all = |python: &_| toolbox.with_all_build_requirements(python, &all);
            self.python = toolbox.with_torch_before(&self.python, torch_site, add_all)?;
        }

        let (built, building) = observer.observe(|| self.build(distribution));
        let stages = [asking, building]
            .into_iter()
            .collect::<Result<Vec<_>, _>>();
        Ok((built?, stages.map(|stages| observer.combine(stages))))
    }

    fn build(&self, distribution: Distribution) -> Result<PathBuf> {
        let out = self.scratch.dir.join("out");
        let hook = format!("build_{}", distribution.name());
        let name: String = self.call(&hook, &[&out])?;
        if out.join(&name).is_file() {
            return Ok(out.join(name));
        }
        Err(failure(
            format!(
                "`{hook}` of {} named {name}, and did not write it",
                self.backend.name
            ),
            format!("the log is {}", self.log.display()),
        ))
    }

    fn call<T: DeserializeOwned>(&self, hook: &str, args: &[&Path]) -> Result<T> {
        let scratch = &self.scratch.dir;
        let (request_file, result_file) = (
            scratch.join("request.json"),
            scratch.join(format!("{hook}.json")),
        );
        let interpreter = &self.python.interpreter;
        let mut bytecode_dirs = self.fetched_dirs();
        let sites = interpreter.site_dirs.paths();
        bytecode_dirs.extend(
            sites
                .filter(|it| it.ends_with("site-packages"))
                .map(Path::to_owned),
        );
        let request = json!({
            "backend": self.backend.name,
            "backend_path": self.backend.path,
            "hook": hook,
            "args": args,
            "config_settings": self.grouped_settings(),
            "bytecode_dirs": bytecode_dirs,
            "fetched_dirs": self.fetched_dirs(),
            "compilers": self.compilers,
            "machine": self.machine,
            "links_plainly": self.links_plainly,
            "pretends_gpu": self.pretends_gpu,
            "result_file": result_file,
        });
        fs_err::write(&request_file, request.to_string())?;

        let log = fs_err::OpenOptions::new().append(true).open(&self.log)?;
        let start = log.metadata()?.len() as usize;
        let status = self
            .env
            .command(&interpreter.executable)
            .arg(scratch.join("runner/run_hook.py"))
            .arg(request_file)
            .current_dir(&self.workspace.project)
            .envs(interpreter.env.iter().cloned())
            .envs(self.search_paths()?)
            .stdin(Stdio::null())
            .stdout(log.file().try_clone()?)
            .stderr(log.file().try_clone()?)
            .status()
            .with_context(|| format!("cannot run {}", interpreter.executable.display()))?;

        // A script that calls `sys.exit(0)` leaves no result either.
        if let Some(result) = std::fs::read(&result_file)
            .ok()
            .filter(|_| status.success())
        {
            return serde_json::from_slice(&result).with_context(|| {
                format!(
                    "`{hook}` of {} returned the wrong kind of value",
                    self.backend.name
                )
            });
        }
        let log = fs_err::read(&self.log)?;
        let printed = String::from_utf8_lossy(log.get(start..).unwrap_or_default());
        let remedy = transcript::hint(&printed)
            .map(|it| format!("{it}; "))
            .unwrap_or_default();
        Err(failure(
            format!(
                "{} failed in `{hook}`:\n{}",
                self.backend.name,
                transcript::failure(&printed, self.workspace)
            ),
            format!("{remedy}the whole log is {}", self.log.display()),
        ))
    }

    /// The config settings as frontends pass them: a key that is given several times has a list.
    fn grouped_settings(&self) -> Map<String, Value> {
        let mut grouped = Map::new();
        for (key, _) in &self.config_settings {
            let of_key = self.config_settings.iter().filter(|it| it.0 == *key);
            let value = match &Vec::from_iter(of_key.map(|it| &it.1))[..] {
                [one] => json!(one),
                several => json!(several),
            };
            grouped.insert(key.clone(), value);
        }
        grouped
    }

    /// The site directories of the requirements that xbuild has fetched.
    fn fetched_dirs(&self) -> Vec<PathBuf> {
        let inherited = self.env.paths("PYTHONPATH");
        let variables = self.python.interpreter.env.iter();
        let lists = variables.filter(|(name, _)| name == "PYTHONPATH");
        let dirs = lists.flat_map(|(_, list)| std::env::split_paths(list));
        dirs.filter(|dir| !inherited.contains(dir)).collect()
    }

    /// The variables through which the requirements' programs and CMake packages are found.
    fn search_paths(&self) -> Result<[(&'static str, OsString); 2]> {
        let fetched = self.fetched_dirs();
        let beside_python = self.python.interpreter.executable.parent();
        let beside_python =
            beside_python.filter(|dir| SYSTEM_PROGRAM_DIRS.iter().all(|it| Path::new(it) != *dir));
        let programs = (self.program_dirs.iter().cloned())
            .chain(fetched.iter().map(|dir| dir.join("bin")))
            .chain(beside_python.map(Path::to_owned))
            .chain(self.env.paths("PATH"));
        let prefixes = self
            .env
            .paths("CMAKE_PREFIX_PATH")
            .into_iter()
            .chain(fetched.clone());

        let has_colon = |_| {
            usage(
                "a directory that has to be on PATH has a colon in its name",
                "choose another with --build-dir",
            )
        };
        Ok([
            ("PATH", std::env::join_paths(programs).map_err(has_colon)?),
            (
                "CMAKE_PREFIX_PATH",
                std::env::join_paths(prefixes).map_err(has_colon)?,
            ),
        ])
    }
}

impl Distribution {
    fn name(self) -> &'static str {
        match self {
            Self::Wheel => "wheel",
            Self::Sdist => "sdist",
        }
    }
}
