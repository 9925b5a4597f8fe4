//! Which steps of one graph come before and after which, for decisions that precede a run.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::Step;
use crate::manifest::CustomCommand;

/// Steps go by their indexes. Unlike `exec`, this takes a cycle or a shared output as it comes.
pub struct Edges<'s> {
    producers: HashMap<&'s Path, usize>,
    dependencies: Vec<Vec<usize>>,
    dependents: Vec<Vec<usize>>,
}

impl<'s> Edges<'s> {
    pub fn of(steps: &'s [Step]) -> Self {
        let mut edges = Self {
            producers: HashMap::new(),
            dependencies: vec![Vec::new(); steps.len()],
            dependents: vec![Vec::new(); steps.len()],
        };
        for (id, step) in steps.iter().enumerate() {
            let outputs = step.all_outputs().map(|path| (path.as_path(), id));
            edges.producers.extend(outputs);
        }
        for (id, step) in steps.iter().enumerate() {
            let optional = step.optional_input.as_ref().map(|input| &input.dir);
            for path in step.prerequisites().chain(optional) {
                if let Some(producer) = edges.producer(path) {
                    edges.dependencies[id].push(producer);
                    edges.dependents[producer].push(id);
                }
            }
        }
        edges
    }

    /// The step that writes `path`, or a directory that holds it.
    pub fn producer(&self, path: &Path) -> Option<usize> {
        let mut paths = path.ancestors();
        paths.find_map(|it| self.producers.get(it).copied())
    }

    /// The step that runs `command`, if the graph has it.
    pub fn step_of(&self, command: &CustomCommand) -> Option<usize> {
        self.producer(command.all_outputs().next()?)
    }

    pub fn dependents(&self, id: usize) -> &[usize] {
        &self.dependents[id]
    }

    /// `steps`, and all that they wait for.
    pub fn with_all_before(&self, steps: impl IntoIterator<Item = usize>) -> HashSet<usize> {
        reachable(&self.dependencies, steps)
    }

    /// `steps`, and all that wait for them.
    pub fn with_all_after(&self, steps: impl IntoIterator<Item = usize>) -> HashSet<usize> {
        reachable(&self.dependents, steps)
    }
}

fn reachable(neighbours: &[Vec<usize>], from: impl IntoIterator<Item = usize>) -> HashSet<usize> {
    let mut reached = HashSet::new();
    let mut pending = Vec::from_iter(from);
    while let Some(id) = pending.pop() {
        if reached.insert(id) {
            pending.extend(&neighbours[id]);
        }
    }
    reached
}
