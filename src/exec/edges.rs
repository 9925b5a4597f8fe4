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
}

pub struct Edges<'a> {
    pub nodes: Vec<Node<'a>>,
    /// Every step after those that it needs.
    pub order: Vec<usize>,
}

impl<'a> Edges<'a> {
    pub fn of(graphs: &[&'a Graph]) -> Result<Self> {
        let steps = graphs.iter().flat_map(|graph| graph.steps.iter().map(move |step| (*graph, step)));
        let mut nodes: Vec<_> =
            steps.map(|(graph, step)| Node { step, graph, needs: Vec::new(), feeds: Vec::new() }).collect();
        let mut makers: HashMap<&Path, usize> = HashMap::new();
        for (index, &Node { step, graph, .. }) in nodes.iter().enumerate() {
            for product in step.products() {
                if let Some(other) = makers.insert(product, index) {
                    let (path, other) = (graph.roots.spell(product), &nodes[other].step.label);
                    let message = format!("both `{other}` and `{}` write {path}", step.label);
                    return Err(usage(message, "give each its own output"));
                }
            }
        }
        for index in 0..nodes.len() {
            let step = nodes[index].step;
            let maker = |path: &'a std::path::PathBuf| path.ancestors().find_map(|path| makers.get(path).copied());
            let mut needs: Vec<_> =
                step.inputs.iter().chain(&step.after).chain(&step.tools).filter_map(maker).collect();
            needs.sort_unstable();
            needs.dedup();
            needs.iter().for_each(|&needed| nodes[needed].feeds.push(index));
            nodes[index].needs = needs;
        }
        let order = sorted(&nodes)?;
        Ok(Self { nodes, order })
    }
}

fn sorted(nodes: &[Node]) -> Result<Vec<usize>> {
    let mut waiting: Vec<_> = nodes.iter().map(|node| node.needs.len()).collect();
    let mut order: Vec<_> = (0..nodes.len()).filter(|&index| waiting[index] == 0).collect();
    let mut next = 0;
    while let Some(&index) = order.get(next) {
        next += 1;
        for &fed in &nodes[index].feeds {
            waiting[fed] -= 1;
            order.extend((waiting[fed] == 0).then_some(fed));
        }
    }
    let Some(mut index) = waiting.iter().position(|&count| count > 0) else { return Ok(order) };
    let mut trail = Vec::new();
    while !trail.contains(&index) {
        trail.push(index);
        index = nodes[index].needs.iter().copied().find(|&needed| waiting[needed] > 0).unwrap_or(index);
    }
    let circle = trail.iter().skip_while(|&&step| step != index).chain([&index]);
    let labels: Vec<_> = circle.map(|&step| format!("`{}`", nodes[step].step.label)).collect();
    Err(usage(format!("steps wait for each other: {}", labels.join(" needs ")), "remove one of these inputs"))
}
