//! How a running step gives threads back to the scheduler, and asks for more.

use std::sync::mpsc::{Sender, channel};

use super::RunResult;
use crate::exec::graph::StepId;

/// What the thread of a running step tells the scheduler.
pub enum Event {
    Ended(RunResult),
    /// The step can use this many threads now, and waits to be told how many it has.
    Wants(usize, Sender<usize>),
    /// The step is running these phases.
    InPhases(String),
}

/// A running step's share of the cores.
pub struct Grant {
    /// The threads that the step started with.
    pub threads: usize,
    pub(super) id: StepId,
    pub(super) events: Sender<(StepId, Event)>,
}

impl Grant {
    /// Tries to hold `wanted` threads, gives back any beyond that, and returns how many it holds.
    pub fn hold(&self, wanted: usize) -> usize {
        let (reply, replies) = channel();
        self.send(Event::Wants(wanted.max(1), reply));
        replies.recv().unwrap_or(1)
    }

    pub fn show_phases(&self, phases: String) {
        self.send(Event::InPhases(phases));
    }

    pub(super) fn send(&self, event: Event) {
        // The scheduler listens for as long as any step runs.
        let _ = self.events.send((self.id, event));
    }
}
