//! One attempt at a step: run its command, find what it read, and record the result if all of that
//! held still meanwhile.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, anyhow};

use super::in_phases::InPhases;
use super::{CommandRunner, audit, changed_since};
use crate::exec::cache_key::KeyParts;
use crate::exec::db::{self, StepResult};
use crate::exec::deps::{CollectedDeps, DiscoveredDeps, Observation, Observer};
use crate::exec::graph::StepNode;
use crate::exec::process::{CommandOutput, StdoutUse};
use crate::exec::schedule::{Grant, RunResult, StepError};
use crate::exec::{outputs, side_outputs};
use crate::plan::{Discovery, OptionalInput, Roots, Step, Threads};
use crate::sys::fingerprints::Signature;
use crate::sys::observe::{Unobserved, is_audit};
use crate::sys::process::shell_line;
use crate::sys::sealed;

/// What became of an attempt whose command succeeded.
pub enum Attempt {
    Recorded,
    /// The outputs may not match the inputs, so nothing was recorded. `suspect` is a file that
    /// changed during the command, or the source if the optional input is what is in doubt.
    Discarded {
        suspect: PathBuf,
    },
}

/// A series of attempts at one step with one command line.
pub struct StepRun<'a> {
    runner: &'a CommandRunner<'a>,
    node: &'a StepNode<'a>,
    grant: &'a Grant,
    /// The step's optional input, if these attempts use it.
    optional_input: Option<&'a OptionalInput>,
    /// What the latest attempt printed and cost.
    result: RunResult,
    /// Whether a step that reports what it read is observed too.
    also_observes: bool,
    /// What the latest command touched, if the step is observed.
    observation: Option<Result<Observation, Unobserved>>,
}

impl<'a> StepRun<'a> {
    pub fn new(
        runner: &'a CommandRunner<'a>,
        node: &'a StepNode<'a>,
        grant: &'a Grant,
        optional_input: Option<&'a OptionalInput>,
    ) -> Self {
        // A source that needed the observer last time is likely to again, and is then compiled once.
        let was_observed = || {
            let record = db::read(node.step, node.roots);
            record.is_some_and(|it| it.result.deps.observed.is_some())
        };
        Self {
            also_observes: node.step.is_also_observed
                || is_audit(runner.session.env)
                || (node.step.optional_input.is_none() && was_observed()),
            runner,
            node,
            grant,
            optional_input,
            result: RunResult::default(),
            observation: None,
        }
    }

    pub fn finish(self, error: Option<StepError>) -> RunResult {
        RunResult {
            error,
            ..self.result
        }
    }

    pub fn attempt(&mut self) -> Result<Attempt, StepError> {
        let node = self.node;
        let fingerprints = self.runner.session.fingerprints;
        let signatures: Vec<_> = declared_files(node.step)
            .map(|path| Signature::of(path))
            .collect::<Result<_, _>>()?;
        let key_parts = KeyParts::of(node, fingerprints)?;

        let started = SystemTime::now();
        self.produce_outputs_in_turn(&key_parts)?;
        if node.step.discovery.is_observed()
            && let Some(observation) = self.observation.take()
        {
            let deps = DiscoveredDeps::default();
            return Ok(self.conclude_observed(key_parts, &signatures, deps, observation)?);
        }

        let observation = self.observation.take();
        let observed = observation.iter().flatten().next().map(|it| &it.paths);
        let collected = self.runner.deps.collect(node, observed)?;
        let needs_observer =
            node.step.is_also_observed || (collected.is_incomplete && !node.is_optional());
        if let Some(observed) =
            observed.filter(|_| !needs_observer && is_audit(self.runner.session.env))
        {
            self.result.printed += &audit::unaccounted_reads(node, &collected, observed);
        }

        if let Some(input) = self.optional_input
            && (collected.is_incomplete || !self.was_sound(input, &collected))
        {
            remove_side_outputs(observation.as_ref(), node.roots)?;
            let suspect = node.step.inputs.first().unwrap_or(&input.dir).clone();
            return Ok(Attempt::Discarded { suspect });
        }
        if needs_observer && !self.also_observes {
            self.also_observes = true;
            return self.attempt();
        }

        let changed = self.changed_declared_file(&signatures);
        if let Some(suspect) = changed.or_else(|| self.changed_discovered_file(&collected, started))
        {
            remove_side_outputs(observation.as_ref(), node.roots)?;
            return Ok(Attempt::Discarded { suspect });
        }
        if let Some(observation) = observation.filter(|_| needs_observer) {
            let observation = observation.and_then(|it| without_other_steps_work(node.step, it));
            return Ok(self.conclude_observed(
                key_parts,
                &signatures,
                collected.deps,
                observation,
            )?);
        }
        self.record(key_parts, collected.deps, Vec::new())?;
        Ok(Attempt::Recorded)
    }

    /// Records the result of an observed command, unless a file changed under it.
    fn conclude_observed(
        &self,
        key_parts: KeyParts,
        signatures: &[Signature],
        mut deps: DiscoveredDeps,
        observation: Result<Observation, Unobserved>,
    ) -> Result<Attempt> {
        let changed = observation
            .as_ref()
            .ok()
            .and_then(|it| it.changed_meanwhile.clone());
        let side_outputs = observation
            .as_ref()
            .map_or(Vec::new(), |it| it.side_outputs.clone());
        if let Some(suspect) = changed.or_else(|| self.changed_declared_file(signatures)) {
            side_outputs::remove(&side_outputs, self.node.roots)?;
            return Ok(Attempt::Discarded { suspect });
        }
        deps.observed = Some(observation.map(|it| it.paths));
        self.record(key_parts, deps, side_outputs)?;
        Ok(Attempt::Recorded)
    }

    /// Runs the command. One that writes outside the build directory while others are running runs
    /// again alone, since another variant may have written the same file.
    fn produce_outputs_in_turn(&mut self, key_parts: &KeyParts) -> Result<(), StepError> {
        let StepNode { step, roots, .. } = self.node;
        if self.runner.session.locks.len() < 2 || !step.may_write_shared_files {
            return self.produce_outputs(key_parts);
        }
        let turns = &self.runner.turns;
        let record = db::read(step, roots);
        if record.is_none_or(|it| it.result.deps.written_outside().is_empty()) {
            let (outcome, was_alone) = turns.beside_others(|| self.produce_outputs(key_parts));
            let observation = self.observation.as_ref();
            let mut observed = observation.into_iter().flatten();
            if outcome.is_err()
                || was_alone
                || observed.all(|it| it.paths.written_outside.is_empty())
            {
                return outcome;
            }
            remove_side_outputs(observation, roots)?;
        }
        turns.alone(|| self.produce_outputs(key_parts))
    }

    /// Replaces the step's outputs by running its command.
    fn produce_outputs(&mut self, key_parts: &KeyParts) -> Result<(), StepError> {
        let step = self.node.step;
        side_outputs::remove_previous(step, self.node.roots)?;
        outputs::clear(step)?;
        if let Discovery::Depfile(path)
        | Discovery::JsonList(path)
        | Discovery::ObservesItself(path) = &step.discovery
        {
            outputs::make_room_for(path)?;
        }

        let (argv, output) = match self.execute_in_phases(key_parts) {
            Some(output) => (self.argv(1), output),
            None => {
                // A step that could have run in phases may hold more or fewer threads than it needs.
                let hold = |_| self.grant.hold(step.most_threads());
                let argv = self.argv(step.usable_phases().map_or(self.grant.threads, hold));
                let output = self.precheck_and_execute(&argv)?;
                (argv, output)
            }
        };
        self.result.printed.clone_from(&output.printed);
        if !output.status.success() {
            self.result.cost = None;
            remove_side_outputs(self.observation.take().as_ref(), self.node.roots)?;
            return Err(command_error(step, &argv, &output));
        }
        self.result.cost = Some(output.cost);

        if let Some(rewrite) = &step.rewrite_output {
            for path in &step.outputs {
                fs_err::write(path, rewrite(&fs_err::read_to_string(path)?))?;
            }
        }
        Ok(())
    }

    fn argv(&self, threads: usize) -> Vec<String> {
        let step = self.node.step;
        let mut argv = match self.optional_input {
            Some(_) => step.argv(threads),
            None => step.plain_argv(threads),
        };
        if let Some(adjust) = step.adjust_command {
            adjust(step, &mut argv);
        }
        argv
    }

    /// Runs the command's phases in its place. `None` means that the command has to run whole.
    fn execute_in_phases(&mut self, key_parts: &KeyParts) -> Option<CommandOutput> {
        let step = self.node.step;
        let phases = step.phases?;
        self.result.phases.clear();
        let phased = if !step.launcher.is_empty() {
            Err(anyhow!("it has a launcher"))
        } else if self.also_observes {
            Err(anyhow!("it may read files that it does not report"))
        } else {
            let (runner, node, grant) = (self.runner, self.node, self.grant);
            InPhases {
                runner,
                node,
                grant,
            }
            .execute(phases.command, &self.argv(1), key_parts.toolchain())
        };

        match phased {
            Ok(phased) => {
                let output = CommandOutput::from(&phased);
                self.result.phases = phased.phases;
                Some(output)
            }
            Err(reason) => {
                self.result.remark = Some(format!("ran whole, not in phases: {reason:#}"));
                None
            }
        }
    }

    /// Runs `argv`, unless the step has a precheck that fails or says to skip it. The precheck's
    /// output then stands for the command's.
    fn precheck_and_execute(&mut self, argv: &[String]) -> Result<CommandOutput> {
        let step = self.node.step;
        if let Some(optional) = &step.optional {
            let mut precheck = self.execute(optional.precheck(), StdoutUse::Parse)?;
            if !precheck.status.success() {
                return Ok(precheck);
            }
            self.result.remark = optional.reason_to_skip(&precheck.stdout, self.node.roots);
            if self.result.remark.is_some() {
                precheck.printed.clear();
                return Ok(precheck);
            }
        }

        match &step.discovery {
            Discovery::Observed => self.execute_observed(argv),
            Discovery::ObservesItself(report) => {
                let output = self.execute(argv, StdoutUse::Show)?;
                let unreported = || Err(Unobserved("it left no report".to_owned()));
                self.observation = Some(sealed::read(report).unwrap_or_else(unreported));
                Ok(output)
            }
            _ if self.also_observes => self.execute_observed(argv),
            _ => self.execute(argv, StdoutUse::Show),
        }
    }

    fn execute_observed(&mut self, argv: &[String]) -> Result<CommandOutput> {
        let session = self.runner.session;
        let step = self.node.step;
        let mut own_paths: Vec<_> = step.all_outputs().cloned().collect();
        if let Discovery::Depfile(report) | Discovery::JsonList(report) = &step.discovery {
            own_paths.push(report.clone());
        }
        // The optional step answers for its files, and the step means the same without them.
        let optional_dir = step.optional_input.as_ref().and_then(|it| it.dir.parent());
        own_paths.extend(optional_dir.map(PathBuf::from));

        let observer = Observer {
            env: session.env,
            roots: self.node.roots,
            fingerprints: session.fingerprints,
            own_paths,
            looking_up_by_stat: Vec::new(),
            copied: None,
        };
        // The watchdog serves every step, and must not run under this one's observer.
        self.runner.processes.start()?;
        let (output, observation) = observer.observe(|| self.execute(argv, StdoutUse::Show));
        self.observation = Some(observation);
        output
    }

    fn execute(&self, argv: &[String], stdout_use: StdoutUse) -> Result<CommandOutput> {
        let threads = match self.node.step.threads {
            Threads::Variable(name) => vec![(name.to_owned(), self.grant.threads.to_string())],
            _ => Vec::new(),
        };
        self.runner.execute(self.node, argv, &threads, stdout_use)
    }

    /// A declared file that no longer has the signature that it had before the command.
    fn changed_declared_file(&self, signatures: &[Signature]) -> Option<PathBuf> {
        let mut files = declared_files(self.node.step).zip(signatures);
        let (path, _) = files.find(|(path, before)| Signature::of(path).ok() != Some(**before))?;
        Some(path.clone())
    }

    /// A discovered file that changed after the command `started`.
    fn changed_discovered_file(
        &self,
        collected: &CollectedDeps,
        started: SystemTime,
    ) -> Option<PathBuf> {
        // Discovered files were not known beforehand, so their change time has to tell. Those in
        // the build directory are often that recent, but the steps that wrote them were done first.
        let consulted = collected.files_consulted.iter();
        consulted
            .filter(|path| !path.starts_with(&self.node.roots.build))
            .find(|path| changed_since(path, started))
            .cloned()
    }

    /// Whether the command, having used `input`, saw just what the plain command would have.
    fn was_sound(&self, input: &OptionalInput, collected: &CollectedDeps) -> bool {
        let StepNode { step, roots, .. } = self.node;
        let Some(record) = db::read_by_output(&input.dir, roots) else {
            return false;
        };

        // What the optional step read must be what this step would find and read now.
        let optional_deps = &record.result.deps;
        if self
            .runner
            .deps
            .checker()
            .first_change(optional_deps, self.node)
            .is_some()
        {
            return false;
        }

        let covered: HashSet<_> = optional_deps
            .files
            .iter()
            .filter_map(|(name, _)| roots.resolve(name))
            .collect();
        let at_risk = &collected.at_risk_from_optional_input;
        if !at_risk.iter().all(|file| covered.contains(file)) {
            return false;
        }

        // The files from which the plan chose the input must be as they were then.
        let plan_is_outdated = step
            .inputs
            .iter()
            .chain(&collected.files_consulted)
            .filter(|path| path.starts_with(&input.planned_from))
            .filter(|path| !path.starts_with(&roots.build) && !covered.contains(*path))
            .any(|path| changed_since(path, self.runner.earliest_start));
        !plan_is_outdated
    }

    /// Writes the result to the database and, if it could serve another build, to the result cache.
    fn record(
        &self,
        key_parts: KeyParts,
        mut deps: DiscoveredDeps,
        side_outputs: Vec<String>,
    ) -> Result<()> {
        let roots = self.node.roots;
        let step = &side_outputs::declare(self.node.step, &side_outputs, roots);
        let outputs = outputs::list(step, roots, self.runner.session.fingerprints)?;
        let is_shared = !self.node.is_optional() && !matches!(deps.observed, Some(Err(_)));
        if is_shared {
            deps.embedded_roots = outputs::embedded_roots(step, &outputs, &deps, roots)?;
        }

        let result = Arc::new(StepResult {
            deps,
            side_outputs,
            outputs,
        });
        if is_shared {
            let key = key_parts.key();
            self.runner.result_cache.store(key, step, &result)?;
            self.runner.result_cache.share(key, step, &result);
        }
        Ok(db::write(self.node, key_parts, result)?)
    }
}

fn remove_side_outputs(
    observation: Option<&Result<Observation, Unobserved>>,
    roots: &Roots,
) -> io::Result<()> {
    match observation {
        Some(Ok(observation)) => side_outputs::remove(&observation.side_outputs, roots),
        _ => Ok(()),
    }
}

/// Refuses an observation in which a compile seems to have made the objects of others. That happens
/// when a wrapper script starts a server, such as sccache's, which then works for every step.
fn without_other_steps_work(
    step: &Step,
    observation: Observation,
) -> Result<Observation, Unobserved> {
    let extension = step.outputs.first().and_then(|it| it.extension());
    let is_like_output =
        |it: &&String| extension.is_some() && Path::new(it).extension() == extension;
    match observation.side_outputs.iter().find(is_like_output) {
        Some(path) => Err(Unobserved(format!("it also wrote {path}"))),
        None => Ok(observation),
    }
}

/// The files whose content is in the step's cache key.
fn declared_files(step: &Step) -> impl Iterator<Item = &PathBuf> {
    step.inputs.iter().chain(&step.tools)
}

fn command_error(step: &Step, argv: &[String], output: &CommandOutput) -> StepError {
    let mut message = format!("{} failed ({})", step.description, output.status);
    if !step.prints_failing_command {
        message += &format!("\n  $ {}", shell_line(argv));
    }
    if output.ran_out_of_memory() {
        StepError::OutOfMemory(anyhow!(message))
    } else {
        StepError::Failed(anyhow!(message))
    }
}
