//! Joins graphs into one, and finds which step waits for which.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use crate::plan::{Graph, Step};
use crate::sys::error::usage;

pub struct Node<'a> {
    pub step: &'a Step,
    pub graph: &'a Graph,
    pub needs: Vec<usize>,
    pub feeds: Vec<usize>,
    /// The one of `needs` that precompiles its headers. That matters only if this step has to run.
    pub aid: Option<usize>,
}

pub struct Edges<'a> {
    pub nodes: Vec<Node<'a>>,
    /// Every step after those that it needs.
    pub order: Vec<usize>,
}

impl<'a> Edges<'a> {
    pub fn of(graphs: &[&'a Graph]) -> Result<Self> {
        let steps = graphs
            .iter()
            .flat_map(|graph| graph.steps.iter().map(move |step| (*graph, step)));
        let mut nodes: Vec<_> = steps
            .map(|(graph, step)| Node {
                step,
                graph,
                needs: Vec::new(),
                feeds: Vec::new(),
                aid: None,
            })
            .collect();
        let mut makers: HashMap<&Path, usize> = HashMap::new();
        for (index, &Node { step, graph, .. }) in nodes.iter().enumerate() {
            for product in step.all_outputs() {
                if let Some(other) = makers.insert(product, index) {
                    let (path, other) =
                        (graph.roots.spell(product), &nodes[other].step.description);
                    let message = format!("both `{other}` and `{}` write {path}", step.description);
                    return Err(usage(message, "give each its own output"));
                }
            }
        }
        for index in 0..nodes.len() {
            let step = nodes[index].step;
            let maker = |path: &'a std::path::PathBuf| {
                path.ancestors().find_map(|path| makers.get(path).copied())
            };
            nodes[index].aid = step
                .optional_input
                .as_ref()
                .and_then(|shortcut| maker(&shortcut.dir));
            let read = step.inputs.iter().chain(&step.after).chain(&step.tools);
            let mut needs: Vec<_> = read.filter_map(maker).chain(nodes[index].aid).collect();
            needs.sort_unstable();
            needs.dedup();
            needs
                .iter()
                .for_each(|&needed| nodes[needed].feeds.push(index));
            nodes[index].needs = needs;
        }
        let order = sorted(&nodes)?;
        Ok(Self { nodes, order })
    }

    /// For each step, the seconds from its start to the end of the longest chain that it begins.
    pub fn chains(&self, seconds: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut chains = vec![0.0; self.nodes.len()];
        for &index in self.order.iter().rev() {
            chains[index] = seconds(index)
                + self.nodes[index]
                    .feeds
                    .iter()
                    .map(|&fed| chains[fed])
                    .fold(0.0, f64::max);
        }
        chains
    }

    pub fn longest_chain(&self, seconds: impl Fn(usize) -> f64) -> Vec<usize> {
        let chains = self.chains(seconds);
        let longest = |among: &[usize]| {
            among
                .iter()
                .copied()
                .max_by(|&a, &b| chains[a].total_cmp(&chains[b]))
        };
        std::iter::successors(longest(&self.order), |&index| {
            longest(&self.nodes[index].feeds)
        })
        .collect()
    }
}

impl Node<'_> {
    pub fn is_aid(&self) -> bool {
        self.step.optional.is_some()
    }

    /// The steps that have to finish before it can be told whether this one must run.
    pub fn firm_needs(&self) -> impl Iterator<Item = usize> {
        self.needs
            .iter()
            .copied()
            .filter(|&needed| Some(needed) != self.aid)
    }
}

fn sorted(nodes: &[Node]) -> Result<Vec<usize>> {
    let mut waiting: Vec<_> = nodes.iter().map(|node| node.needs.len()).collect();
    let mut order: Vec<_> = (0..nodes.len())
        .filter(|&index| waiting[index] == 0)
        .collect();
    let mut next = 0;
    while let Some(&index) = order.get(next) {
        next += 1;
        for &fed in &nodes[index].feeds {
            waiting[fed] -= 1;
            order.extend((waiting[fed] == 0).then_some(fed));
        }
    }
    let Some(mut index) = waiting.iter().position(|&count| count > 0) else {
        return Ok(order);
    };
    let mut trail = Vec::new();
    while !trail.contains(&index) {
        trail.push(index);
        index = nodes[index]
            .needs
            .iter()
            .copied()
            .find(|&needed| waiting[needed] > 0)
            .unwrap_or(index);
    }
    let circle = trail
        .iter()
        .skip_while(|&&step| step != index)
        .chain([&index]);
    let labels: Vec<_> = circle
        .map(|&step| format!("`{}`", nodes[step].step.description))
        .collect();
    Err(usage(
        format!("steps wait for each other: {}", labels.join(" needs ")),
        "remove one of these inputs",
    ))
}
