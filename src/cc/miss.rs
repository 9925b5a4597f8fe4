//! Runs a command that the cache has no result for, and stores its result if that can be trusted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use anyhow::{Context, Result, bail, ensure};

use super::command::Driver;
use super::compile::Compile;
use super::depfile::{Depfile, Dialect};
use super::evidence::Ran;
use super::in_phases::Split;
use super::memory::{ALL_MEMORY, C_GUESS, CUDA_GUESS, CXX_GUESS, Reservation};
use super::preprocess::Preprocessed;
use super::process::{self, Ended};
use super::store::{Claim, CompileResult, Diagnostics, running_dir, scratch_dir};
use super::{Finished, NESTED_VARIABLE, Outcome};
use crate::detect::{CompilerFamily, file_name};
use crate::exec::prerequisites;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::{FileClock, Signature};
use crate::sys::paths::normalize;

/// The section of the cache that holds the memory that each compile took.
const HISTORY: &str = "cc-history";

/// Whether the command runs through its launchers.
#[derive(Clone, Copy, PartialEq)]
enum Launchers {
    AsGiven,
    Skipped,
}

impl Compile<'_> {
    /// Runs the command as it is.
    pub fn run_without_storing(&self, reason: &str) -> Result<Finished> {
        let (ended, split) = self.run_in_budget(None, Launchers::AsGiven)?;
        Ok(finished(
            ended,
            split,
            Outcome::NotStored(reason.to_owned()),
        ))
    }

    pub fn run_and_store(&self) -> Result<Finished> {
        // A command that asks for no depfile is given one, out of the build's sight.
        let scratch = scratch_dir(self.cache)?;
        let extra_depfile = self
            .line
            .depfile
            .is_none()
            .then(|| scratch.path().join("all.d"));
        let extra_depfile = extra_depfile.as_deref();

        let started = FileClock::after(self.began);
        let (mut ended, split) = self.run_in_budget(extra_depfile, Launchers::AsGiven)?;
        let mut preprocessed = None;
        if ended.status.success() && self.program.launcher_goes_by_depfile() {
            preprocessed = self.preprocess().ok();
            if !self.launcher_saw(preprocessed.as_ref(), extra_depfile) {
                (ended, _) = self.run_in_budget(extra_depfile, Launchers::Skipped)?;
            }
        }

        let outcome = match self.store(&ended, started, extra_depfile, preprocessed) {
            Ok(()) => Outcome::Stored,
            Err(reason) => Outcome::NotStored(format!("{reason:#}")),
        };
        Ok(finished(ended, split, outcome))
    }

    /// Runs the command once it fits in memory, and again by itself if it is killed for lack of that.
    fn run_in_budget(
        &self,
        extra_depfile: Option<&Path>,
        launchers: Launchers,
    ) -> Result<(Ended, Option<Split>)> {
        let mut argv = match launchers {
            Launchers::AsGiven => self.words.clone(),
            Launchers::Skipped => {
                [&[self.program.path.display().to_string()], self.args()].concat()
            }
        };
        if let Some(path) = extra_depfile {
            argv.extend([
                "-MD".to_owned(),
                "-MF".to_owned(),
                path.display().to_string(),
            ]);
        }

        // A phase's result is stored from its files, so no other command may be writing those.
        let has_shared_files =
            self.line.nvcc.has_temporaries_beside_object && self.program.launchers.is_empty();
        let _turn = has_shared_files
            .then(|| Claim::of_object(&self.env.absolute(&self.line.output), self.cache))
            .transpose()?;

        // `None` asks for all memory.
        let run = |bytes_per_thread: Option<u64>| -> Result<_> {
            let is_remote = launchers == Launchers::AsGiven && self.program.may_compile_elsewhere();
            let bytes = bytes_per_thread.map_or(ALL_MEMORY, |it| it * self.thread_count());
            let _memory = (!is_remote)
                .then(|| Reservation::wait_for(bytes, self.cache))
                .transpose()?;
            if self.program.driver == Driver::Gcc {
                return Ok((self.run_whole(&argv)?, None));
            }
            Ok(match self.run_in_phases(&argv, bytes_per_thread) {
                Ok((ended, phases)) => (ended, Some(Ok(phases))),
                Err(reason) => (self.run_whole(&argv)?, Some(Err(format!("{reason:#}")))),
            })
        };

        let (mut ended, mut split) = run(Some(self.expected_memory_per_thread()))?;
        if ended.ran_out_of_memory() {
            (ended, split) = run(None)?;
        }
        // Behind a launcher, the work may have been done elsewhere or not at all.
        if ended.status.success() && self.program.launchers.is_empty() {
            self.cache.put(HISTORY, self.history_key(), &ended.bytes);
        }
        Ok((ended, split))
    }

    fn run_whole(&self, argv: &[String]) -> Result<Ended> {
        let mut command = self.env.command(&argv[0]);
        command
            .args(&argv[1..])
            .envs(self.program.launcher_variables())
            .env(NESTED_VARIABLE, "1");
        Ok(process::run(command, &running_dir(self.cache)?)?)
    }

    /// A name for the compile that outlasts edits, and is the same in every checkout.
    fn history_key(&self) -> Digest {
        let name = file_name(Path::new(&self.line.source));
        Digest::of_value(&(name, self.toolchain.identity, &self.line.toolchain_flags))
    }

    fn expected_memory_per_thread(&self) -> u64 {
        let guess = match self.program.driver {
            Driver::Nvcc => CUDA_GUESS,
            Driver::Gcc if self.toolchain.is_cxx => CXX_GUESS,
            Driver::Gcc => C_GUESS,
        };
        self.cache.get(HISTORY, self.history_key()).unwrap_or(guess)
    }

    /// How many programs the command itself says may run at once.
    pub fn thread_count(&self) -> u64 {
        let nvcc = &self.line.nvcc;
        let threads = match nvcc.threads {
            Some(0) => nvcc
                .arch_count
                .min(available_parallelism().map_or(1, usize::from) as u64),
            threads => threads.unwrap_or(1).min(nvcc.arch_count),
        };
        threads.max(1)
    }

    /// The text of the depfile that the command has written.
    fn depfile_text(&self, extra_depfile: Option<&Path>) -> Result<String> {
        let requested = self.line.depfile.as_ref().map(|it| Path::new(&it.path));
        Ok(fs_err::read_to_string(
            requested.or(extra_depfile).context("it has no depfile")?,
        )?)
    }

    /// Whether the files that a launcher's result is from are those that the compiler reads now.
    fn launcher_saw(&self, now: Option<&Preprocessed>, extra_depfile: Option<&Path>) -> bool {
        let (Some(now), Ok(text)) = (now, self.depfile_text(extra_depfile)) else {
            return false;
        };
        let absolute = |names: &[String]| -> BTreeSet<PathBuf> {
            names
                .iter()
                .map(|name| normalize(&self.env.cwd().join(name)))
                .collect()
        };
        // A header that is hidden now is no longer read.
        absolute(&prerequisites(&text)).is_subset(&absolute(&now.files))
    }

    fn store(
        &self,
        ended: &Ended,
        started: FileClock,
        extra_depfile: Option<&Path>,
        mut preprocessed: Option<Preprocessed>,
    ) -> Result<()> {
        ensure!(ended.status.success(), "it failed");
        ensure!(ended.stdout.is_empty(), "it printed to standard output");
        let object = fs_err::read(&self.line.output)?;

        let text = self.depfile_text(extra_depfile)?;
        let request = self.line.depfile.as_ref();
        let depfile = request.map(|request| Depfile::read(&text, request, self.dialect()));
        let depfile = depfile
            .map(|it| it.context("its depfile has an unknown layout"))
            .transpose()?;
        if preprocessed.is_none() && request.is_some_and(|it| !it.lists_system_headers) {
            preprocessed = Some(self.preprocess()?);
        }
        let reported = preprocessed
            .as_ref()
            .map_or_else(|| prerequisites(&text), |it| it.files.clone());

        let evidence = self.collect_evidence(Ran {
            started,
            object: &object,
            reported: &reported,
            preprocessed,
        })?;
        if let Some(name) = depfile
            .as_ref()
            .and_then(|it| evidence.first_unread(&it.names))
        {
            bail!("its depfile names {name}, which it did not read");
        }
        self.check_command_held_still(started)?;

        let result = CompileResult {
            evidence,
            object: Digest::of(&object),
            depfile,
            diagnostics: (!ended.stderr.is_empty()).then(|| Diagnostics {
                text: ended.stderr.clone(),
                presentation: process::presentation(&self.env),
            }),
        };
        self.results().add(&result, &object)?;
        match self.cache.write_error() {
            Some(error) => bail!("the cache cannot be written: {error}"),
            None => Ok(()),
        }
    }

    /// Fails unless the source, the response files, the compiler and the search path are as they
    /// were when the key was made, and have been so since the compile `started`.
    fn check_command_held_still(&self, started: FileClock) -> Result<()> {
        for name in &self.line.response_files {
            let has_changed = started.may_precede_change_of(Signature::of(Path::new(name))?);
            ensure!(!has_changed, "{name} changed while it was being compiled");
        }
        let now = Self::prepare(&self.words, &self.env, self.cache)?;
        ensure!(
            now.key == self.key && now.search == self.search,
            "its source, its compiler or its directories changed while it was being compiled"
        );
        Ok(())
    }

    fn dialect(&self) -> Dialect {
        match (self.program.driver, self.toolchain.family) {
            (Driver::Nvcc, _) => Dialect::Nvcc,
            (Driver::Gcc, CompilerFamily::Gcc) => Dialect::Gcc,
            (Driver::Gcc, _) => Dialect::Clang,
        }
    }
}

fn finished(ended: Ended, split: Option<Split>, outcome: Outcome) -> Finished {
    Finished {
        outcome,
        split,
        status: ended.status,
        stdout: ended.stdout,
        stderr: ended.stderr,
    }
}
