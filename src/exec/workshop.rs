//! Runs steps, and makes sure that what they read held still meanwhile.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};

use super::children::{Children, Finished};
use super::edges::Node;
use super::evidence::{Examiner, Findings};
use super::ledger::{Ledger, evidence_for};
use super::recipe::Recipe;
use super::schedule::{Attempt, Runner, Verdict};
use super::{Session, products};
use crate::plan::{Discovery, OptionalInput, Threads};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::fingerprints::{CLOCK_TICK, Signature};
use crate::sys::process::shell_line;

/// How often a step runs before xbuild gives up on its inputs holding still.
const TRIES: usize = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(3);

pub struct Workshop<'a> {
    session: Session<'a>,
    epoch: u64,
    /// From then on, a file saved just before xbuild started no longer looks as if it changed during a step.
    earliest_start: SystemTime,
    examiner: Examiner<'a>,
    children: Children<'a>,
    ledger: Ledger<'a>,
}

impl<'a> Workshop<'a> {
    pub fn new(session: Session<'a>) -> Result<Self> {
        let epoch = session.env.source_date_epoch()?;
        let examiner = Examiner::new(session.fingerprints, epoch);
        let children = Children::new(session.env, session.locks);
        let earliest_start = session.began + CLOCK_TICK;
        Ok(Self {
            session,
            epoch,
            earliest_start,
            examiner,
            children,
            ledger: Ledger::new(session),
        })
    }

    /// Says why a step would run, and changes nothing.
    pub fn previewer(&self) -> impl Fn(&Node) -> Result<Option<String>> {
        let glance = self.examiner.glance();
        move |node| self.ledger.why_stale(node, &glance)
    }

    fn execute(
        &self,
        node: &Node,
        words: &[String],
        threads: usize,
        stdout_apart: bool,
    ) -> Result<Finished> {
        let Node { step, graph, .. } = node;
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let mut command = self.session.env.command(program);
        command
            .args(arguments)
            .args(step.color_flag.filter(|_| self.session.color));
        command
            .current_dir(&graph.roots.source)
            .env("PWD", &graph.roots.source);
        command
            .envs(step.env.iter().cloned())
            .env("SOURCE_DATE_EPOCH", self.epoch.to_string());
        // The step has its share of the cores already, and nothing may be written into the source tree.
        command
            .env_remove("MAKEFLAGS")
            .env_remove("MFLAGS")
            .env("PYTHONDONTWRITEBYTECODE", "1");
        if let Threads::Variable(name) = step.threads {
            command.env(name, threads.to_string());
        }
        self.children
            .run(command, &graph.roots.build, stdout_apart)
            .with_context(|| format!("cannot run {program}"))
    }

    /// Runs the command in place of its earlier outputs, unless its trial objects.
    fn produce(
        &self,
        node: &Node,
        words: &[String],
        threads: usize,
        attempt: &mut Attempt,
    ) -> Result<Finished> {
        let step = node.step;
        products::clear(step)?;
        if let Discovery::Depfile(path) | Discovery::JsonList(path) = &step.discovery {
            products::remove(path)?;
            path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        }
        if let Some(optional) = &step.optional {
            let tried = self.execute(node, optional.precheck(), threads, true)?;
            if !tried.status.success() {
                return Ok(tried);
            }
            attempt.remark = optional.reason_to_skip(&tried.stdout, &node.graph.roots);
            if attempt.remark.is_some() {
                return Ok(Finished {
                    printed: String::new(),
                    ..tried
                });
            }
        }
        self.execute(
            node,
            words,
            threads,
            matches!(step.discovery, Discovery::Stdout(_)),
        )
    }

    /// Runs the step and records it. Returns a file that changed meanwhile, in which case nothing is recorded.
    /// `left` carries from one try to the next what the files held afterwards.
    fn try_once(
        &self,
        node: &Node,
        threads: usize,
        shortcut: Option<&OptionalInput>,
        attempt: &mut Attempt,
        left: &mut Option<Digest>,
    ) -> Result<Option<PathBuf>> {
        let Node { step, graph, .. } = node;
        let fingerprints = self.session.fingerprints;
        let declared = || step.inputs.iter().chain(&step.tools);
        let before = declared()
            .map(|path| Signature::of(path))
            .collect::<Result<Vec<_>, _>>()?;
        let recipe = Recipe::of(node, fingerprints)?;
        let words = if shortcut.is_some() {
            step.argv(threads)
        } else {
            step.plain_argv(threads)
        };
        let started = SystemTime::now();
        let finished = self.produce(node, &words, threads, attempt)?;
        (attempt.ran_out_of_memory, attempt.cost) =
            (finished.ran_out_of_memory(), Some(finished.cost));
        attempt.printed = finished.printed;
        if !finished.status.success() {
            attempt.cost = None;

            let command =
                (!step.prints_failing_command).then(|| format!("\n  $ {}", shell_line(&words)));
            return Err(anyhow!(
                "{} failed ({}){}",
                step.description,
                finished.status,
                command.unwrap_or_default()
            ));
        }
        if let Some(filter) = &step.rewrite_output {
            step.outputs
                .iter()
                .try_for_each(|path| fs_err::write(path, filter(&fs_err::read_to_string(path)?)))?;
        }
        let findings = self.examiner.gather(node, &finished.stdout)?;
        if shortcut.is_some_and(|shortcut| !self.was_sound(node, shortcut, &findings)) {
            return Ok(step.inputs.first().cloned());
        }
        let Findings {
            evidence,
            witnesses,
            ..
        } = findings;
        let rewritten = declared()
            .zip(before)
            .find(|(path, before)| Signature::of(path).ok() != Some(*before));
        // Other steps wrote what is in the build directory, and they had finished before this one began.
        let is_recent =
            |path: &&PathBuf| !path.starts_with(&graph.roots.build) && changed_since(path, started);
        if let Some(path) = rewritten
            .map(|(path, _)| path)
            .or_else(|| witnesses.iter().find(is_recent))
        {
            let state = Digest::of_value(&(Recipe::of(node, fingerprints)?, &evidence.read));
            if !step.may_rewrite_inputs || left.replace(state) != Some(state) {
                return Ok(Some(path.clone()));
            }
        }
        self.ledger.keep(node, recipe, evidence)?;
        Ok(None)
    }

    fn run_until_still(&self, node: &Node, threads: usize) -> Attempt {
        let (mut attempt, mut left) = (Attempt::default(), None);
        for _ in 0..TRIES {
            attempt.error = match self.try_once(node, threads, None, &mut attempt, &mut left) {
                Ok(None) => {
                    return Attempt {
                        error: None,
                        ..attempt
                    };
                }
                Err(error) => {
                    return Attempt {
                        error: Some(error),
                        ..attempt
                    };
                }
                Ok(Some(path)) => {
                    self.let_settle(&path);
                    let path = node.graph.roots.spell(&path);
                    let message = format!(
                        "{path} changed each time that {} was being built",
                        node.step.description
                    );
                    Some(failure(
                        message,
                        "stop whatever writes that file, then build again",
                    ))
                }
            };
        }
        attempt
    }

    /// Whether the compile that has just run saw what the plain command would have.
    fn was_sound(&self, node: &Node, shortcut: &OptionalInput, findings: &Findings) -> bool {
        let Node { step, graph, .. } = node;
        let Some(of_headers) = evidence_for(&shortcut.dir, &graph.roots) else {
            return false;
        };
        let precompiled: HashSet<_> = of_headers
            .read
            .iter()
            .filter_map(|(name, _)| graph.roots.resolve(name))
            .collect();
        let dir = &shortcut.planned_from;
        let was_planned_on =
            |path: &&PathBuf| path.starts_with(dir) && !path.starts_with(&graph.roots.build);
        let nearby = step
            .inputs
            .iter()
            .chain(&findings.witnesses)
            .filter(was_planned_on);
        self.examiner
            .glance()
            .objection(&of_headers, node)
            .is_none()
            && !findings
                .at_risk
                .iter()
                .any(|file| !precompiled.contains(file))
            && !nearby
                .filter(|path| !precompiled.contains(*path))
                .any(|path| changed_since(path, self.earliest_start))
    }

    /// Whatever goes wrong with the shortcut, the plain command has the last word.
    fn run_with_shortcut(&self, node: &Node, shortcut: &OptionalInput, threads: usize) -> Attempt {
        let mut attempt = Attempt::default();
        let tried = self.try_once(node, threads, Some(shortcut), &mut attempt, &mut None);
        match &tried {
            Ok(Some(path)) => self.let_settle(path),
            Err(_) if !attempt.ran_out_of_memory => {}
            _ => {
                return Attempt {
                    error: tried.err(),
                    ..attempt
                };
            }
        }
        let plain = self.run_until_still(node, threads);
        let why = if tried.is_err() {
            shortcut.remark_if_failed
        } else {
            shortcut.remark_if_unsound
        };
        let remark = plain.error.is_none().then(|| why.to_owned());
        Attempt { remark, ..plain }
    }

    /// If this fails, the sources do without it, and their errors are the ones to show.
    fn run_aid(&self, node: &Node, threads: usize) -> Attempt {
        let attempt = self.run_until_still(node, threads);
        match (&node.step.optional, &attempt.error) {
            (Some(optional), Some(error)) => Attempt {
                remark: Some(optional.remark_on_failure(&attempt.printed, &error.to_string())),
                error: products::clear(node.step).err().map(Into::into),
                ..Attempt::default()
            },
            _ => attempt,
        }
    }

    fn let_settle(&self, path: &Path) {
        sleep_until(
            Signature::of(path).map_or(self.earliest_start, |signature| signature.settles_at()),
        );
    }
}

impl Runner for Workshop<'_> {
    fn checker(&self) -> impl Fn(&Node) -> Result<Verdict> + Sync {
        let glance = self.examiner.glance();
        move |node| self.ledger.check(node, &glance)
    }

    fn run(&self, node: &Node, threads: usize) -> Attempt {
        sleep_until(self.earliest_start);
        let holds_a_file = |dir: &Path| {
            dir.read_dir()
                .is_ok_and(|mut entries| entries.next().is_some())
        };
        match &node.step.optional_input {
            Some(shortcut) if holds_a_file(&shortcut.dir) => {
                self.run_with_shortcut(node, shortcut, threads)
            }
            _ if node.is_aid() => self.run_aid(node, threads),
            _ => self.run_until_still(node, threads),
        }
    }
}

/// A change time in the future comes from another machine's clock, and says nothing.
fn changed_since(path: &Path, time: SystemTime) -> bool {
    Signature::of(path).map_or(true, |signature| {
        (time..SystemTime::now() + LONGEST_WAIT).contains(&signature.settles_at())
    })
}

fn sleep_until(time: SystemTime) {
    std::thread::sleep(
        time.duration_since(SystemTime::now())
            .unwrap_or_default()
            .min(LONGEST_WAIT),
    );
}
