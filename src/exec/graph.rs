//! Joins the graphs of all wheels into one, and finds which step depends on which.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use crate::plan::{Graph, Roots, Step};
use crate::sys::error::usage;

/// An index into [`BuildGraph::nodes`].
pub type StepId = usize;

/// A step with its edges.
pub struct StepNode<'a> {
    pub step: &'a Step,
    /// The name of the wheel's graph that the step is from.
    pub variant: &'a str,
    pub roots: &'a Roots,
    /// The steps that write what this one may read.
    dependencies: Vec<StepId>,
    /// The steps that have this one among their dependencies.
    pub dependents: Vec<StepId>,
    /// The dependency that makes the step's optional input. It matters only if this step is dirty.
    pub optional_dependency: Option<StepId>,
}

impl StepNode<'_> {
    pub fn is_optional(&self) -> bool {
        self.step.optional.is_some()
    }

    /// The dependencies that have to be done before this step can be checked.
    pub fn required(&self) -> impl Iterator<Item = StepId> {
        let all = self.dependencies.iter().copied();
        all.filter(|&id| Some(id) != self.optional_dependency)
    }
}

/// Every step of one run.
pub struct BuildGraph<'a> {
    pub nodes: Vec<StepNode<'a>>,
    /// All steps, each after its dependencies.
    pub order: Vec<StepId>,
}

impl<'a> BuildGraph<'a> {
    /// Fails if two steps write one path, or if steps depend on each other in a cycle.
    pub fn join(graphs: &[&'a Graph]) -> Result<Self> {
        let mut nodes = Vec::new();
        for graph in graphs {
            nodes.extend(graph.steps.iter().map(|step| StepNode {
                step,
                variant: &graph.name,
                roots: &graph.roots,
                dependencies: Vec::new(),
                dependents: Vec::new(),
                optional_dependency: None,
            }));
        }
        add_edges(&mut nodes)?;
        let order = topological_order(&nodes)?;
        Ok(Self { nodes, order })
    }

    /// For each step, the seconds from its start to the end of the longest chain that it begins.
    pub fn chain_seconds(&self, seconds: impl Fn(StepId) -> f64) -> Vec<f64> {
        let mut chains = vec![0.0; self.nodes.len()];
        for &id in self.order.iter().rev() {
            let after = self.nodes[id].dependents.iter().map(|&next| chains[next]);
            chains[id] = seconds(id) + after.fold(0.0, f64::max);
        }
        chains
    }

    /// The chain of dependent steps that takes longest.
    pub fn critical_path(&self, seconds: impl Fn(StepId) -> f64) -> Vec<StepId> {
        let chains = self.chain_seconds(seconds);
        let longest = |among: &[StepId]| {
            among
                .iter()
                .copied()
                .max_by(|&a, &b| chains[a].total_cmp(&chains[b]))
        };
        std::iter::successors(longest(&self.order), |&id| {
            longest(&self.nodes[id].dependents)
        })
        .collect()
    }
}

fn add_edges(nodes: &mut [StepNode]) -> Result<()> {
    let producers = producers(nodes)?;
    // A file inside an output directory comes from the step that fills the directory.
    let producer_of = |path: &Path| {
        path.ancestors()
            .find_map(|path| producers.get(path).copied())
    };

    for id in 0..nodes.len() {
        let step = nodes[id].step;
        let optional = step
            .optional_input
            .as_ref()
            .and_then(|input| producer_of(&input.dir));
        let mut dependencies: Vec<_> = step
            .prerequisites()
            .filter_map(|path| producer_of(path))
            .chain(optional)
            .collect();
        dependencies.sort_unstable();
        dependencies.dedup();

        for &dependency in &dependencies {
            nodes[dependency].dependents.push(id);
        }
        nodes[id].dependencies = dependencies;
        nodes[id].optional_dependency = optional;
    }
    Ok(())
}

/// The step that writes each output.
fn producers<'a>(nodes: &[StepNode<'a>]) -> Result<HashMap<&'a Path, StepId>> {
    let mut producers = HashMap::new();
    for (id, node) in nodes.iter().enumerate() {
        for output in node.step.all_outputs() {
            if let Some(other) = producers.insert(output.as_path(), id) {
                let message = format!(
                    "both `{}` and `{}` write {}",
                    nodes[other].step.description,
                    node.step.description,
                    node.roots.spell(output)
                );
                return Err(usage(message, "give each its own output"));
            }
        }
    }
    Ok(producers)
}

fn topological_order(nodes: &[StepNode]) -> Result<Vec<StepId>> {
    let mut unplaced: Vec<_> = nodes.iter().map(|node| node.dependencies.len()).collect();
    let mut order: Vec<_> = (0..nodes.len()).filter(|&id| unplaced[id] == 0).collect();
    let mut next = 0;
    while let Some(&id) = order.get(next) {
        next += 1;
        for &dependent in &nodes[id].dependents {
            unplaced[dependent] -= 1;
            if unplaced[dependent] == 0 {
                order.push(dependent);
            }
        }
    }

    match unplaced.iter().position(|&count| count > 0) {
        None => Ok(order),
        Some(stuck) => Err(cycle_error(nodes, stuck, |id| unplaced[id] > 0)),
    }
}

/// Names a cycle. Every stuck step has a stuck dependency, so following those from `id` finds one.
fn cycle_error(
    nodes: &[StepNode],
    mut id: StepId,
    is_stuck: impl Fn(StepId) -> bool,
) -> anyhow::Error {
    let mut trail = Vec::new();
    while !trail.contains(&id) {
        trail.push(id);
        let mut dependencies = nodes[id].dependencies.iter().copied();
        id = dependencies.find(|&next| is_stuck(next)).unwrap_or(id);
    }

    let cycle = trail.into_iter().skip_while(|&step| step != id).chain([id]);
    let names: Vec<_> = cycle
        .map(|step| format!("`{}`", nodes[step].step.description))
        .collect();
    usage(
        format!("steps wait for each other: {}", names.join(" needs ")),
        "remove one of these inputs",
    )
}
