//! Decides whether a step needs to run, and runs it. One pass over its fingerprint gives both the answer and the reason.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::Session;
use super::children::{Children, Finished};
use super::edges::Node;
use super::evidence::{Evidence, Examiner};
use super::products::{self, Product};
use super::recipe::Recipe;
use super::schedule::{Attempt, Runner, Verdict};
use crate::plan::{Discovery, Kind, Threads};
use crate::sys::cache::{read_sealed, write_sealed};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::fingerprints::{CLOCK_TICK, Signature};
use crate::sys::process::shell_line;

/// Maps a recipe's key to the newest results that it gave, each with other headers.
const INDEX: &str = "recipes";
const RESULTS: &str = "results";
const RESULTS_PER_RECIPE: usize = 32;
/// How often a step runs before xbuild gives up on its inputs holding still.
const TRIES: usize = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Serialize, Deserialize)]
struct StepResult {
    evidence: Evidence,
    products: Vec<Product>,
}

/// What the build directory remembers of a step.
#[derive(Serialize, Deserialize)]
struct Record {
    recipe: Recipe,
    result: Arc<StepResult>,
}

/// What this run has made or found fresh, which the other wheels of a grid share even with no cache.
#[derive(Default)]
struct AtHand {
    results: HashMap<Digest, Vec<Arc<StepResult>>>,
    files: HashMap<Digest, PathBuf>,
}

pub struct Workshop<'a> {
    session: Session<'a>,
    epoch: u64,
    /// From then on, a file saved just before xbuild started no longer looks as if it changed during a step.
    earliest_start: SystemTime,
    examiner: Examiner<'a>,
    children: Children<'a>,
    at_hand: Mutex<AtHand>,
}

impl<'a> Workshop<'a> {
    pub fn new(session: Session<'a>) -> Result<Self> {
        let epoch = session.env.source_date_epoch()?;
        let examiner = Examiner::new(session.fingerprints, epoch);
        let children = Children::new(session.env, session.locks);
        let earliest_start = session.began + CLOCK_TICK;
        Ok(Self { session, epoch, earliest_start, examiner, children, at_hand: Mutex::default() })
    }

    pub fn why_stale(&self, node: &Node) -> Result<Option<String>> {
        Ok(self.still_good(node, &Recipe::of(node, self.session.fingerprints)?).err())
    }

    /// The recorded result, or the reason why it no longer serves.
    fn still_good(&self, node: &Node, recipe: &Recipe) -> Result<Arc<StepResult>, String> {
        let roots = &node.graph.roots;
        if !self.session.cache.keeps_results() {
            return Err("--no-cache was given".to_owned());
        }
        let record: Record = read_sealed(&record_path(node)).ok_or("it has not been built here")?;
        let change = recipe.change_since(&record.recipe, roots);
        if let Some(reason) = change.or_else(|| self.examiner.objection(&record.result.evidence, node)) {
            return Err(reason);
        }
        match products::list(node.step, roots, self.session.fingerprints) {
            Ok(products) if products == record.result.products => Ok(record.result),
            _ => Err("its output is missing or was changed".to_owned()),
        }
    }

    fn at_hand(&self) -> MutexGuard<'_, AtHand> {
        self.at_hand.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn share(&self, node: &Node, key: Digest, result: &Arc<StepResult>) {
        let mut at_hand = self.at_hand();
        at_hand.files.extend(result.products.iter().filter_map(|file| file.digest().zip(file.path(node.step))));
        // Keeping every step's evidence would make memory grow with the size of the project.
        if self.session.locks.len() > 1 {
            at_hand.results.entry(key).or_default().push(result.clone());
        }
    }

    fn open_content(&self, digest: Digest) -> Option<std::fs::File> {
        let nearby = self.at_hand().files.get(&digest).cloned();
        let nearby = nearby.filter(|path| self.session.fingerprints.digest(path).is_ok_and(|found| found == digest));
        nearby.and_then(|path| std::fs::File::open(path).ok()).or_else(|| self.session.cache.open_blob(digest))
    }

    fn store(&self, node: &Node, key: Digest, result: &StepResult) -> Result<()> {
        let cache = self.session.cache;
        for (digest, path) in result.products.iter().filter_map(|file| file.digest().zip(file.path(node.step))) {
            cache.put_blob(digest, fs_err::File::open(path)?);
        }
        let id = Digest::of(serde_json::to_vec(result)?);
        cache.put(RESULTS, id, result);
        let older = cache.get::<Vec<Digest>>(INDEX, key).into_iter().flatten().filter(|other| *other != id);
        cache.put(INDEX, key, &[id].into_iter().chain(older).take(RESULTS_PER_RECIPE).collect::<Vec<_>>());
        Ok(())
    }

    fn execute(&self, node: &Node, threads: usize) -> Result<Finished> {
        let Node { step, graph, .. } = node;
        products::clear(step)?;
        if let Discovery::Depfile(path) | Discovery::JsonList(path) = &step.discovery {
            products::remove(path)?;
            path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        }
        let mut words = step.words(threads);
        words.extend(step.color_flag.filter(|_| self.session.color).map(str::to_owned));
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let mut command = self.session.env.command(program);
        command.args(arguments).current_dir(&graph.roots.source).env("PWD", &graph.roots.source);
        command.envs(step.env.iter().cloned()).env("SOURCE_DATE_EPOCH", self.epoch.to_string());
        // The step has its share of the cores already, and nothing may be written into the source tree.
        command.env_remove("MAKEFLAGS").env_remove("MFLAGS").env("PYTHONDONTWRITEBYTECODE", "1");
        if let Threads::Variable(name) = step.threads {
            command.env(name, threads.to_string());
        }
        let finished = self.children.run(command, &graph.roots.build, step.discovery == Discovery::LinkerTrace);
        finished.with_context(|| format!("cannot run {program}"))
    }

    /// Runs the step and records it. Returns a file that changed meanwhile, in which case nothing is recorded.
    /// `left` carries from one try to the next what the files held afterwards.
    fn try_once(
        &self,
        node: &Node,
        threads: usize,
        attempt: &mut Attempt,
        left: &mut Option<Digest>,
    ) -> Result<Option<PathBuf>> {
        let Node { step, graph, .. } = node;
        let fingerprints = self.session.fingerprints;
        let declared = || step.inputs.iter().chain(&step.tools);
        let before = declared().map(|path| Signature::of(path)).collect::<Result<Vec<_>, _>>()?;
        let recipe = Recipe::of(node, fingerprints)?;
        let started = SystemTime::now();
        let finished = self.execute(node, threads)?;
        (attempt.ran_out_of_memory, attempt.cost) = (finished.ran_out_of_memory(), Some(finished.cost));
        attempt.printed = finished.printed;
        if !finished.status.success() {
            attempt.cost = None;
            // CMake's own output holds the command that failed.
            let command = (step.kind != Kind::Cmake).then(|| format!("\n  $ {}", shell_line(step.words(threads))));
            return Err(anyhow!("{} failed ({}){}", step.label, finished.status, command.unwrap_or_default()));
        }
        if let Some(filter) = &step.filter {
            step.outputs.iter().try_for_each(|path| fs_err::write(path, filter(&fs_err::read_to_string(path)?)))?;
        }
        let (mut evidence, witnesses) = self.examiner.gather(node, &finished.stdout)?;
        let rewritten = declared().zip(before).find(|(path, before)| Signature::of(path).ok() != Some(*before));
        // Other steps wrote what is in the build directory, and they had finished before this one began.
        let is_recent = |path: &&PathBuf| !path.starts_with(&graph.roots.build) && changed_since(path, started);
        if let Some(path) = rewritten.map(|(path, _)| path).or_else(|| witnesses.iter().find(is_recent)) {
            // Some CMake projects write the same text into their source tree each time that they are configured.
            let state = Digest::of_value(&(Recipe::of(node, fingerprints)?, &evidence.read));
            if step.kind != Kind::Cmake || left.replace(state) != Some(state) {
                return Ok(Some(path.clone()));
            }
        }
        let products = products::list(step, &graph.roots, fingerprints)?;
        evidence.pinned = products::roots_named(step, &products, &graph.roots)?;
        let (key, result) = (recipe.key(), Arc::new(StepResult { evidence, products }));
        self.store(node, key, &result)?;
        self.share(node, key, &result);
        write_sealed(&record_path(node), &Record { recipe, result })?;
        Ok(None)
    }
}

impl Runner for Workshop<'_> {
    fn check(&self, node: &Node) -> Result<Verdict> {
        let recipe = Recipe::of(node, self.session.fingerprints)?;
        let key = recipe.key();
        let reason = match self.still_good(node, &recipe) {
            Ok(result) => {
                self.share(node, key, &result);
                return Ok(Verdict::Fresh);
            }
            Err(reason) => reason,
        };
        let cache = self.session.cache;
        let nearby = self.at_hand().results.get(&key).cloned().unwrap_or_default();
        let stored = cache.get::<Vec<Digest>>(INDEX, key).into_iter().flatten().filter_map(|id| cache.get(RESULTS, id));
        let mut likely_reads = None;
        for result in nearby.into_iter().chain(stored) {
            if self.examiner.objection(&result.evidence, node).is_none()
                && products::restore(node.step, &result.products, |digest| self.open_content(digest))?
            {
                write_sealed(&record_path(node), &Record { recipe, result })?;
                return Ok(Verdict::Restored { reason });
            }
            likely_reads.get_or_insert_with(|| self.examiner.present_state(&result.evidence, node.graph));
        }
        Ok(Verdict::Stale { reason, twin: Digest::of_value(&(key, likely_reads)) })
    }

    fn run(&self, node: &Node, threads: usize) -> Attempt {
        let (mut attempt, mut left) = (Attempt::default(), None);
        sleep_until(self.earliest_start);
        for _ in 0..TRIES {
            attempt.error = match self.try_once(node, threads, &mut attempt, &mut left) {
                Ok(None) => return Attempt { error: None, ..attempt },
                Err(error) => return Attempt { error: Some(error), ..attempt },
                Ok(Some(path)) => {
                    sleep_until(Signature::of(&path).map_or(self.earliest_start, |signature| signature.settles_at()));
                    let path = node.graph.roots.spell(&path);
                    let message = format!("{path} changed each time that {} was being built", node.step.label);
                    Some(failure(message, "stop whatever writes that file, then build again"))
                }
            };
        }
        attempt
    }
}

fn record_path(node: &Node) -> PathBuf {
    let roots = &node.graph.roots;
    let names: Vec<_> = node.step.products().map(|path| roots.portable(path)).collect();
    roots.build.join("steps").join(&Digest::of(names.join("\0")).to_string()[..32])
}

/// A change time in the future comes from another machine's clock, and says nothing.
fn changed_since(path: &Path, time: SystemTime) -> bool {
    Signature::of(path)
        .map_or(true, |signature| (time..SystemTime::now() + LONGEST_WAIT).contains(&signature.settles_at()))
}

fn sleep_until(time: SystemTime) {
    std::thread::sleep(time.duration_since(SystemTime::now()).unwrap_or_default().min(LONGEST_WAIT));
}
