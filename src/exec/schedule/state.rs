//! Where each step stands in a run.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use crate::exec::graph::StepId;
use crate::sys::digest::Digest;

/// The state of one step. The usual way through is
///
/// ```text
/// Waiting -> Ready -> Done                            if it is clean, or can be restored
/// Waiting -> Ready -> Queued -> Running -> Done       if it is dirty
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StepState {
    /// An optional step that no dirty step has asked for. It may stay so to the end.
    Unwanted,
    /// This many of its required dependencies are not done. At none it becomes `Ready`.
    Waiting { unfinished: usize },
    /// It can be checked, and will be in the next batch.
    Ready,
    /// Dirty, but another step has claimed this duplicate key. When that step has ended, in
    /// whatever way, this one is `Ready` again.
    Duplicate(Digest),
    /// Dirty, and waiting for its optional dependency. It is `Queued` when that is done.
    AwaitingOptional(Claim),
    /// Dirty, and waiting for cores and memory.
    Queued(Claim),
    /// Its command is running. If that runs out of memory it is `Queued` once more, to run alone.
    Running { claim: Claim, threads: usize },
    /// Its outputs are up to date.
    Done,
    /// Its check or its command failed.
    Failed,
    /// Another step of the same wheel failed before this one started.
    Cancelled,
}

/// A dirty step's right to run. One step at a time holds it for each duplicate key.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Claim {
    pub duplicate_key: Digest,
    /// The step has run out of memory once, so nothing may run beside it.
    pub alone: bool,
}

impl StepState {
    fn claimed_key(self) -> Option<Digest> {
        match self {
            Self::AwaitingOptional(claim) | Self::Queued(claim) | Self::Running { claim, .. } => {
                Some(claim.duplicate_key)
            }
            _ => None,
        }
    }
}

/// A step in the state [`StepState::Running`].
#[derive(Clone, Copy)]
pub struct RunningStep {
    pub id: StepId,
    pub threads: usize,
    pub alone: bool,
}

/// The state of every step. The other collections are indexes, which only `set` adds to.
pub struct StepStates {
    states: Vec<StepState>,
    /// For each step, how early it leaves the queue: the highest goes first.
    priorities: Vec<u64>,
    ready: Vec<StepId>,
    queue: BTreeSet<(Reverse<u64>, StepId)>,
    running: Vec<RunningStep>,
    /// Each duplicate key that is claimed, with the steps that became a `Duplicate` of it.
    claims: HashMap<Digest, Vec<StepId>>,
}

impl StepStates {
    /// Every step starts as `Unwanted`.
    pub fn new(priorities: Vec<u64>) -> Self {
        Self {
            states: vec![StepState::Unwanted; priorities.len()],
            priorities,
            ready: Vec::new(),
            queue: BTreeSet::new(),
            running: Vec::new(),
            claims: HashMap::new(),
        }
    }

    pub fn get(&self, id: StepId) -> StepState {
        self.states[id]
    }

    /// Moves a step to `state`. If the step thereby gives up a claim, its duplicates become ready.
    pub fn set(&mut self, id: StepId, state: StepState) {
        let earlier = std::mem::replace(&mut self.states[id], state);
        let place_in_queue = (Reverse(self.priorities[id]), id);

        match earlier {
            StepState::Queued(_) => {
                self.queue.remove(&place_in_queue);
            }
            StepState::Running { .. } => self.running.retain(|step| step.id != id),
            _ => {}
        }

        match state {
            StepState::Ready => self.ready.push(id),
            StepState::Duplicate(key) => self.claims.entry(key).or_default().push(id),
            StepState::Queued(_) => {
                self.queue.insert(place_in_queue);
            }
            StepState::Running { claim, threads } => {
                self.running.push(RunningStep {
                    id,
                    threads,
                    alone: claim.alone,
                });
            }
            _ => {}
        }

        if let Some(key) = state.claimed_key() {
            self.claims.entry(key).or_default();
        } else if let Some(key) = earlier.claimed_key() {
            self.release(key);
        }
    }

    fn release(&mut self, key: Digest) {
        for id in self.claims.remove(&key).unwrap_or_default() {
            // A duplicate may have been cancelled while it waited.
            if self.states[id] == StepState::Duplicate(key) {
                self.set(id, StepState::Ready);
            }
        }
    }

    pub fn is_claimed(&self, duplicate_key: Digest) -> bool {
        self.claims.contains_key(&duplicate_key)
    }

    /// The steps that have become ready since the last call, and have not been cancelled.
    pub fn take_ready(&mut self) -> Vec<StepId> {
        let mut batch = std::mem::take(&mut self.ready);
        batch.retain(|&id| self.states[id] == StepState::Ready);
        batch
    }

    /// The queued step with the highest priority.
    pub fn first_queued(&self) -> Option<(StepId, Claim)> {
        let &(_, id) = self.queue.first()?;
        match self.states[id] {
            StepState::Queued(claim) => Some((id, claim)),
            state => unreachable!("a step in the queue is {state:?}"),
        }
    }

    pub fn queued_count(&self) -> usize {
        self.queue.len()
    }

    pub fn running(&self) -> &[RunningStep] {
        &self.running
    }

    /// The threads of a running step. Any other has none.
    pub fn threads_of(&self, id: StepId) -> usize {
        match self.states[id] {
            StepState::Running { threads, .. } => threads,
            _ => 0,
        }
    }

    pub fn busy_threads(&self) -> usize {
        self.running.iter().map(|step| step.threads).sum()
    }
}
