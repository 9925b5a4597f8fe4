//! Decides what runs when: the longest chain first, within the job and memory limits.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::time::Instant;

use anyhow::Result;

use super::edges::{Edges, Node};
use super::report::{BuildReport, Observer, Outcome, StepReport};
use super::slots::{PATIENCE, Slots};
use crate::plan::Cost;
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::in_order::{MOST_THREADS, map_in_order};

pub enum Verdict {
    Fresh,
    Restored {
        reason: String,
    },
    /// Steps with one `twin` are likely to give one result, so only one of them runs at a time.
    Stale {
        reason: String,
        twin: Digest,
    },
}

#[derive(Default)]
pub struct Attempt {
    pub printed: String,
    pub remark: Option<String>,
    pub cost: Option<Cost>,
    pub error: Option<anyhow::Error>,
    pub ran_out_of_memory: bool,
}

pub trait Runner: Sync {
    /// Serves one batch of steps, of which none waits for another. It may remember what it sees on the disk.
    fn checker(&self) -> impl Fn(&Node) -> Result<Verdict> + Sync;
    fn run(&self, node: &Node, threads: usize) -> Attempt;
}

struct Schedule<'a> {
    edges: &'a Edges<'a>,
    observer: &'a dyn Observer,
    began: Instant,
    costs: Vec<Cost>,
    /// Seconds from a step's start to the end of the longest chain that it begins.
    chains: Vec<f64>,
    reports: Vec<StepReport>,
    unmet: Vec<usize>,
    unchecked: Vec<usize>,
    /// Longest chain first.
    queue: BTreeSet<(std::cmp::Reverse<u64>, usize)>,
    running: HashSet<usize>,
    twins: HashMap<Digest, Vec<usize>>,
    leads: HashMap<usize, Digest>,
    /// The aids that were called for and have not finished, with the steps that wait for each.
    aided: HashMap<usize, Vec<usize>>,
    must_run_alone: HashSet<usize>,
    failed_graphs: HashSet<&'a str>,
    done: usize,
    total: usize,
    /// Expected seconds of all steps that have not finished.
    work_left: f64,
}

pub fn run(
    edges: &Edges,
    costs: Vec<Cost>,
    runner: &impl Runner,
    slots: &mut Slots,
    observer: &dyn Observer,
) -> BuildReport {
    let mut schedule = Schedule::new(edges, costs, observer);
    let (sender, finished) = channel();
    std::thread::scope(|scope| {
        loop {
            while !schedule.unchecked.is_empty() {
                schedule.check_batch(runner.checker(), slots);
            }
            while let Some((index, threads)) = schedule.start_next(slots) {
                let sender = sender.clone();
                scope.spawn(move || {
                    // Without an answer, the loop below would wait for ever.
                    let attempt = catch_unwind(AssertUnwindSafe(|| {
                        runner.run(&edges.nodes[index], threads)
                    }));
                    let error = || {
                        Some(failure(
                            "xbuild itself failed while running a step",
                            "please report this",
                        ))
                    };
                    sender.send((
                        index,
                        attempt.unwrap_or_else(|_| Attempt {
                            error: error(),
                            ..Attempt::default()
                        }),
                    ))
                });
            }
            if schedule.running.is_empty() {
                break;
            }
            let next = if slots.expects_tokens() {
                finished.recv_timeout(PATIENCE).ok()
            } else {
                finished.recv().ok()
            };
            if let Some((index, attempt)) = next {
                schedule.attempted(index, attempt, slots.limits.jobs);
            }
        }
    });
    let critical_path = edges.longest_chain(|index| schedule.reports[index].seconds);
    BuildReport {
        steps: schedule.reports,
        critical_path,
    }
}

impl<'a> Schedule<'a> {
    fn new(edges: &'a Edges<'a>, costs: Vec<Cost>, observer: &'a dyn Observer) -> Self {
        // An aid also waits to be called for.
        let unmet: Vec<_> = edges
            .nodes
            .iter()
            .map(|node| node.firm_needs().count() + usize::from(node.is_aid()))
            .collect();
        let certain = || {
            edges
                .nodes
                .iter()
                .zip(&costs)
                .filter(|(node, _)| !node.is_aid())
        };
        Self {
            edges,
            observer,
            began: Instant::now(),
            chains: edges.chains(|index| costs[index].seconds),
            work_left: certain().map(|(_, cost)| cost.seconds).sum(),
            total: certain().count(),
            costs,
            reports: edges.nodes.iter().map(StepReport::new).collect(),
            unchecked: (0..unmet.len())
                .filter(|&index| unmet[index] == 0)
                .collect(),
            unmet,
            queue: BTreeSet::new(),
            running: HashSet::new(),
            twins: HashMap::new(),
            leads: HashMap::new(),
            aided: HashMap::new(),
            must_run_alone: HashSet::new(),
            failed_graphs: HashSet::new(),
            done: 0,
        }
    }

    fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    fn is_abandoned(&self, index: usize) -> bool {
        self.failed_graphs
            .contains(self.edges.nodes[index].graph.name.as_str())
    }

    fn enqueue(&mut self, index: usize) {
        // Many steps wait for an aid, and would leave cores idle if it came last.
        let urgency = if self.edges.nodes[index].is_aid() {
            u64::MAX
        } else {
            (self.chains[index] * 1e6) as u64
        };
        self.queue.insert((std::cmp::Reverse(urgency), index));
    }

    fn enqueue_once_aided(&mut self, index: usize) {
        let aid = self.edges.nodes[index]
            .aid
            .filter(|&aid| self.reports[aid].outcome == Outcome::Pending);
        let Some(aid) = aid else {
            return self.enqueue(index);
        };
        if !self.aided.contains_key(&aid) {
            self.total += 1;
            self.work_left += self.costs[aid].seconds;
            self.meet_a_need_of(aid);
        }
        self.aided.entry(aid).or_default().push(index);
    }

    fn meet_a_need_of(&mut self, index: usize) {
        self.unmet[index] -= 1;
        self.unchecked
            .extend((self.unmet[index] == 0).then_some(index));
    }

    fn busy_threads(&self) -> usize {
        self.running
            .iter()
            .map(|&index| self.reports[index].threads)
            .sum()
    }

    fn check_batch(&mut self, check: impl Fn(&Node) -> Result<Verdict> + Sync, slots: &mut Slots) {
        let mut batch = std::mem::take(&mut self.unchecked);
        batch.retain(|&index| !self.is_abandoned(index));
        let (edges, began, busy) = (self.edges, self.began, self.busy_threads());
        let threads = slots
            .hold(busy + batch.len().min(MOST_THREADS))
            .saturating_sub(busy);
        let work =
            |(): &mut (), index: usize| Ok((index, began.elapsed(), check(&edges.nodes[index])));
        let checked = map_in_order(
            threads,
            batch.into_iter(),
            work,
            |(index, start, verdict)| {
                self.reports[index].start = start.as_secs_f64();
                self.checked(index, verdict, slots.limits.jobs);
                Ok(())
            },
        );
        checked.expect("a check fails only by its verdict");
    }

    fn checked(&mut self, index: usize, verdict: Result<Verdict>, jobs: usize) {
        match verdict {
            _ if self.is_abandoned(index) => {}
            Ok(Verdict::Fresh) => self.finish(index, Outcome::Fresh, jobs),
            Ok(Verdict::Restored { reason }) => {
                self.reports[index].reason = Some(reason);
                self.finish(index, Outcome::Cached, jobs);
            }
            Ok(Verdict::Stale { reason, twin }) => {
                self.reports[index].reason = Some(reason);
                if let Some(followers) = self.twins.get_mut(&twin) {
                    return followers.push(index);
                }
                self.twins.insert(twin, Vec::new());
                self.leads.insert(index, twin);
                self.enqueue_once_aided(index);
            }
            Err(error) => {
                self.reports[index].error = Some(error);
                self.finish(index, Outcome::Failed, jobs);
            }
        }
    }

    /// Takes the first step in the queue if it fits. Nothing overtakes it, or a large step could wait for ever.
    fn start_next(&mut self, slots: &mut Slots) -> Option<(usize, usize)> {
        let busy = self.busy_threads();
        let wish = self
            .queue
            .first()
            .map_or(0, |&(_, index)| self.wish(index, busy, slots));
        let threads = slots.hold(busy + wish).saturating_sub(busy).min(wish);
        if threads == 0 {
            return None;
        }
        let (_, index) = self.queue.pop_first()?;
        self.running.insert(index);
        let start = self.now();
        let report = &mut self.reports[index];
        (report.start, report.threads, report.command) =
            (start, threads, self.edges.nodes[index].step.argv(threads));
        self.observer
            .started(&self.reports[index], self.seconds_left(slots.limits.jobs));
        Some((index, threads))
    }

    /// The threads that a step should start with now; none if it has to wait.
    fn wish(&self, index: usize, busy: usize, slots: &Slots) -> usize {
        if self.must_run_alone.contains(&index) || !self.must_run_alone.is_disjoint(&self.running) {
            return usize::from(self.running.is_empty());
        }
        let (cost, jobs) = (self.costs[index], slots.limits.jobs);
        let reserved = self
            .running
            .iter()
            .map(|&other| self.costs[other].bytes * self.reports[other].threads as u64);
        let fitting = slots.limits.memory.saturating_sub(reserved.sum()) / cost.bytes.max(1);
        // A step gets the cores that nothing else wants, or more if it would otherwise finish last by far.
        let free = jobs.saturating_sub(busy);
        let share = (cost.seconds * jobs as f64 / self.work_left.max(cost.seconds).max(1e-3))
            .round() as usize;
        let useful = share
            .max(free / self.queue.len())
            .clamp(1, self.edges.nodes[index].step.most_threads());
        useful
            .min(free)
            .min(fitting.try_into().unwrap_or(usize::MAX))
            .max(usize::from(self.running.is_empty()))
    }

    fn attempted(&mut self, index: usize, attempt: Attempt, jobs: usize) {
        self.running.remove(&index);
        let report = &mut self.reports[index];
        (report.printed, report.error, report.cost) =
            (attempt.printed, attempt.error, attempt.cost);
        report.remark = attempt.remark;
        if attempt.ran_out_of_memory {
            if self.must_run_alone.insert(index) {
                let label = &report.label;
                self.observer.warn(&format!(
                    "{label} was killed, most likely for lack of memory; retrying it alone"
                ));
                return self.enqueue(index);
            }
            let cause = report
                .error
                .take()
                .map(|error| format!("{error:#}"))
                .unwrap_or_default();
            let hint = "it was killed although it ran alone: give the build more memory, or split the file";
            report.error = Some(failure(cause, hint));
        }
        let outcome = if report.error.is_some() {
            Outcome::Failed
        } else {
            Outcome::Ran
        };
        self.finish(index, outcome, jobs);
    }

    fn finish(&mut self, index: usize, outcome: Outcome, jobs: usize) {
        let node = &self.edges.nodes[index];
        self.reports[index].seconds = self.now() - self.reports[index].start;
        self.reports[index].outcome = outcome;
        self.done += 1;
        self.work_left -= self.costs[index].seconds;
        self.release_followers(index);
        if outcome == Outcome::Failed {
            self.failed_graphs.insert(&node.graph.name);
            let waiting = self
                .queue
                .iter()
                .map(|(_, index)| index)
                .chain(self.aided.values().flatten());
            let abandoned: BTreeSet<_> = waiting
                .copied()
                .filter(|&index| self.is_abandoned(index))
                .collect();
            self.queue.retain(|(_, index)| !abandoned.contains(index));
            self.aided
                .values_mut()
                .for_each(|steps| steps.retain(|index| !abandoned.contains(index)));
            abandoned
                .into_iter()
                .for_each(|index| self.release_followers(index));
        } else if node.is_aid() {
            self.aided
                .remove(&index)
                .into_iter()
                .flatten()
                .for_each(|index| self.enqueue(index));
        } else {
            node.feeds.iter().for_each(|&fed| self.meet_a_need_of(fed));
        }
        self.observer.finished(
            &self.reports[index],
            self.done,
            self.total,
            self.seconds_left(jobs),
        );
    }

    fn release_followers(&mut self, index: usize) {
        let followers = self
            .leads
            .remove(&index)
            .and_then(|twin| self.twins.remove(&twin));
        self.unchecked.extend(followers.into_iter().flatten());
    }

    fn seconds_left(&self, jobs: usize) -> f64 {
        let now = self.now();
        let progress = |index: usize| {
            let report = &self.reports[index];
            ((now - report.start) * report.threads as f64).min(self.costs[index].seconds)
        };
        let spread = (self.work_left
            - self
                .running
                .iter()
                .map(|&index| progress(index))
                .sum::<f64>())
            / jobs as f64;
        let chain = |&index: &usize| {
            (self.chains[index] - progress(index)) / self.reports[index].threads as f64
        };
        self.running
            .iter()
            .map(chain)
            .fold(spread.max(0.0), f64::max)
    }
}

#[cfg(test)]
mod tests;
