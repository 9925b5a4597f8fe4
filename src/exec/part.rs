//! The part of a graph that some of its steps need.

use anyhow::Result;

use super::graph::BuildGraph;
use crate::plan::Graph;

/// The steps of `graph` at the indexes `wanted`, with all that they depend on.
///
/// Each step keeps its key and its record, so running the part gives what a run of the whole would.
pub fn part_of(graph: &Graph, wanted: impl IntoIterator<Item = usize>) -> Result<Graph> {
    let nodes = BuildGraph::join(&[graph])?.nodes;
    let mut is_needed = vec![false; nodes.len()];
    let mut pending = Vec::from_iter(wanted);
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut is_needed[id], true) {
            pending.extend(nodes[id].required().chain(nodes[id].optional_dependency));
        }
    }

    let needed = graph.steps.iter().zip(is_needed).filter(|(_, it)| *it);
    Ok(Graph {
        name: graph.name.clone(),
        roots: graph.roots.clone(),
        steps: needed.map(|(step, _)| step.clone()).collect(),
    })
}
