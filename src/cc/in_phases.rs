//! Runs an nvcc command's phases in its place, on the cores that other compiles leave idle.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};

use super::NESTED_VARIABLE;
use super::compile::Compile;
use super::depfile::Target;
use super::memory::Reservation;
use super::process::{self, Ended};
use super::store::running_dir;
use crate::exec::Limits;
use crate::phases::nvcc::{DepfileOptions, NvccCompile};
use crate::phases::{Context, PhaseOutput, PhaseRunner, PhaseTime, PhasedCommand, RunsWhole};
use crate::sys::digest::Digest;
use crate::sys::env::Env;

/// How an nvcc command was run: in these phases, or whole for this reason.
pub type Split = Result<Vec<PhaseTime>, String>;

struct Runner<'a> {
    compile: &'a Compile<'a>,
    running_dir: PathBuf,
    /// The cores that the command's own reservation pays for.
    own_cores: usize,
    /// What one more phase is expected to need.
    bytes: u64,
    /// How many compiles of all processes may be running for one more phase to start.
    jobs: usize,
    /// One reservation for each core beyond `own_cores`.
    borrowed: Mutex<Vec<Reservation>>,
}

impl Compile<'_> {
    /// Runs the compiler's `argv` in phases. `bytes` is what has been reserved for each of its
    /// threads, or `None` if one phase needs all memory.
    pub fn run_in_phases(
        &self,
        argv: &[String],
        bytes: Option<u64>,
    ) -> Result<(Ended, Vec<PhaseTime>), RunsWhole> {
        ensure!(self.program.launchers.is_empty(), "it has a launcher");
        let runner = Runner {
            compile: self,
            running_dir: running_dir(self.cache)?,
            own_cores: bytes.map_or(1, |_| self.thread_count() as usize),
            bytes: bytes.unwrap_or(0),
            jobs: bytes.map_or(0, |_| jobs_of_build(&self.env)),
            borrowed: Mutex::default(),
        };
        let context = Context {
            runner: &runner,
            cache: self.cache,
            toolchain: Digest::of_value(&(
                self.toolchain.identity,
                process::presentation(&self.env),
            )),
            env: &self.env,
            cwd: Path::new(&self.cwd),
        };

        let request = self.line.depfile.as_ref();
        let target = request.and_then(|it| it.targets.first());
        let command = NvccCompile {
            has_temporaries_beside_object: self.line.nvcc.has_temporaries_beside_object,
            depfile: DepfileOptions {
                target: target.map(|(Target::Verbatim(name) | Target::Quoted(name))| name.clone()),
                omits_system_headers: request.is_some_and(|it| !it.lists_system_headers),
                has_phony_targets: request.is_some_and(|it| it.has_phony_targets),
                omits_unopened_files: false,
            },
        };
        let phased = command.run(argv, context)?;

        let outputs = &phased.outputs;
        let ended = Ended {
            status: phased.status(),
            stdout: outputs.iter().flat_map(|it| it.stdout.clone()).collect(),
            stderr: outputs.iter().flat_map(|it| it.stderr.clone()).collect(),
            bytes: phased.bytes(),
        };
        Ok((ended, phased.phases))
    }
}

impl PhaseRunner for Runner<'_> {
    fn run(&self, argv: &[String], variables: &[(String, String)]) -> Result<PhaseOutput> {
        let mut command = self.compile.env.command(&argv[0]);
        command
            .args(&argv[1..])
            .env(NESTED_VARIABLE, "1")
            .envs(variables.iter().cloned());
        let ended = process::run(command, &self.running_dir)?;
        Ok(PhaseOutput {
            status: ended.status,
            stdout: ended.stdout,
            stderr: ended.stderr,
            bytes: ended.bytes,
            ..PhaseOutput::default()
        })
    }

    fn hold_cores(&self, busy: usize, wanted: usize) -> usize {
        let mut borrowed = self.borrowed.lock().unwrap_or_else(PoisonError::into_inner);
        // The build may have started other compiles since an idle core was borrowed.
        borrowed.truncate(busy.saturating_sub(self.own_cores));
        while self.own_cores + borrowed.len() < wanted
            && let Some(core) = Reservation::of_idle_core(self.bytes, self.jobs, &self.running_dir)
        {
            borrowed.push(core);
        }
        self.own_cores + borrowed.len()
    }
}

/// How many jobs the build that runs this command allows, as far as its environment tells.
fn jobs_of_build(env: &Env) -> usize {
    let cores = Limits::of(None, env).map_or(1, |limits| limits.jobs);
    if env.get("MAKELEVEL").is_none() {
        return cores;
    }
    let mut flags = env.get("MAKEFLAGS").unwrap_or_default().split(' ');
    match flags.find_map(|flag| flag.strip_prefix("-j")) {
        Some(count) => count.parse().unwrap_or(cores).min(cores),
        None => 1,
    }
}
