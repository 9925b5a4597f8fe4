//! Runs the steps of all variants, in several rounds if a glob in `sources` searches what a command
//! writes.
//!
//! A plan has the files that such a glob matched after the last build. So the command runs first,
//! with all that it needs. If the glob then matches other files, the variant is planned again. No
//! step runs in two rounds, and most builds have only one.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;

use super::{Grid, Variant};
use crate::exec::{self, BuildReport, Outcome, Slots};
use crate::manifest::{OutputGlob, refuse_unmatched_file_keys};
use crate::plan::{Edges, Graph, Step};

/// How far one variant has come.
#[derive(Default)]
struct VariantProgress {
    /// The indexes of the globs whose files are final.
    settled_globs: HashSet<usize>,
    /// The outputs of the steps that a round has had, or that cannot run.
    handled: HashSet<PathBuf>,
    has_failed: bool,
}

/// One variant's share of a round.
struct Round {
    graph: Graph,
    /// The indexes of the globs whose commands it runs.
    globs: Vec<usize>,
}

impl Grid<'_> {
    /// Fills `report`. Returns, by the variant's name, the errors that are not those of a step.
    pub(super) fn run_in_rounds(
        &mut self,
        slots: &mut Slots,
    ) -> Result<HashMap<String, anyhow::Error>> {
        let began = Instant::now();
        self.report = BuildReport::default();
        let mut errors = HashMap::new();
        let mut progress = Vec::from_iter(self.variants.iter().map(|_| VariantProgress::default()));
        loop {
            let variants = self.variants.iter().zip(&progress).enumerate();
            let rounds = Vec::from_iter(variants.filter_map(|(index, (variant, progress))| {
                let round = progress.next_round(variant, self.graph_to_run(variant))?;
                Some((index, round))
            }));
            if rounds.is_empty() {
                break;
            }
            let graphs = Vec::from_iter(rounds.iter().map(|(_, round)| &round.graph));
            let start = began.elapsed().as_secs_f64();
            let report = self.run_graphs(&graphs, slots)?;
            self.report.append(report, start);

            for (index, round) in rounds {
                if let Err(error) = self.conclude(index, round, &mut progress[index]) {
                    progress[index].has_failed = true;
                    errors.insert(self.variants[index].name.clone(), error);
                }
            }
        }

        let variants = self.variants.iter().zip(&progress);
        let variants = variants.filter(|(variant, _)| !errors.contains_key(&variant.name));
        let rest = Vec::from_iter(variants.filter_map(|(variant, progress)| {
            progress.last_round(variant, self.graph_to_run(variant), self.request.keep_going)
        }));
        let start = began.elapsed().as_secs_f64();
        let report = self.run_graphs(&Vec::from_iter(rest.iter().map(|it| &**it)), slots)?;
        self.report.append(report, start);
        Ok(errors)
    }

    fn run_graphs(&self, graphs: &[&Graph], slots: &mut Slots) -> Result<BuildReport> {
        self.with_session(|session| exec::run(graphs, session, slots, self.context.progress))
    }

    /// Takes in what `round` has done for the variant at `index`.
    fn conclude(
        &mut self,
        index: usize,
        round: Round,
        progress: &mut VariantProgress,
    ) -> Result<()> {
        let outputs = round.graph.steps.iter().flat_map(Step::all_outputs);
        progress.handled.extend(outputs.cloned());
        let variant = &self.variants[index];
        let steps = self.report.steps.iter();
        let mut own_steps = steps.filter(|it| it.variant == variant.name);
        if own_steps.any(|it| it.outcome == Outcome::Failed) {
            progress.has_failed = true;
            return Ok(());
        }

        let mut is_plan_outdated = false;
        for &glob in &round.globs {
            let glob = &variant.settings.output_globs[glob];
            is_plan_outdated |= glob.is_outdated(self.planning()?.files())?;
        }
        if is_plan_outdated {
            self.plan_again(index)?;
        }
        for &glob in &round.globs {
            self.variants[index].settings.output_globs[glob].require_sources()?;
        }
        progress.settled_globs.extend(round.globs);
        let variant = &self.variants[index];
        if progress.unsettled_globs(variant).next().is_none() {
            refuse_unmatched_file_keys(&variant.settings.unmatched_file_keys)?;
        }
        Ok(())
    }
}

impl VariantProgress {
    /// The commands of those globs for which no other glob has to be settled first.
    fn next_round(&self, variant: &Variant, graph: &Graph) -> Option<Round> {
        if self.has_failed || self.unsettled_globs(variant).next().is_none() {
            return None;
        }
        let edges = Edges::of(&graph.steps);
        let undecided = self.undecided_steps(variant, graph, &edges);
        let mut globs = Vec::new();
        let mut steps = HashSet::new();
        for (index, glob) in self.unsettled_globs(variant) {
            let commands = variant.settings.commands_writing(&glob.pattern);
            let needed = edges.with_all_before(commands.filter_map(|it| edges.step_of(it)));
            // A build of a part may have no use for the glob.
            if graph.steps.iter().any(|it| compiles(it, glob)) && needed.is_disjoint(&undecided) {
                globs.push(index);
                steps.extend(needed);
            }
        }
        (!globs.is_empty()).then(|| Round {
            graph: self.not_handled(graph, |id| steps.contains(&id)),
            globs,
        })
    }

    /// The steps that are left to run, if any may.
    fn last_round<'g>(
        &self,
        variant: &Variant,
        graph: &'g Graph,
        keeps_going: bool,
    ) -> Option<Cow<'g, Graph>> {
        if self.handled.is_empty() {
            return Some(Cow::Borrowed(graph));
        }
        if !self.has_failed {
            return Some(Cow::Owned(self.not_handled(graph, |_| true)));
        }
        let edges = Edges::of(&graph.steps);
        let handled = self.handled.iter().filter_map(|it| edges.producer(it));
        let mut blocked = edges.with_all_after(handled);
        blocked.extend(self.undecided_steps(variant, graph, &edges));
        keeps_going.then(|| Cow::Owned(self.not_handled(graph, |id| !blocked.contains(&id))))
    }

    fn unsettled_globs<'v>(
        &self,
        variant: &'v Variant,
    ) -> impl Iterator<Item = (usize, &'v OutputGlob)> {
        let globs = variant.settings.output_globs.iter().enumerate();
        globs.filter(|(index, _)| !self.settled_globs.contains(index))
    }

    /// The steps that may yet change, since they follow from a glob that is not settled.
    fn undecided_steps(&self, variant: &Variant, graph: &Graph, edges: &Edges) -> HashSet<usize> {
        let is_undecided = |step: &Step| {
            let mut globs = self.unsettled_globs(variant);
            globs.any(|(_, glob)| compiles(step, glob))
        };
        edges.with_all_after((0..graph.steps.len()).filter(|&id| is_undecided(&graph.steps[id])))
    }

    /// The steps of `graph` that `is_wanted` accepts by index, and that no round has had.
    fn not_handled(&self, graph: &Graph, is_wanted: impl Fn(usize) -> bool) -> Graph {
        let is_handled = |step: &Step| step.all_outputs().any(|it| self.handled.contains(it));
        let steps = graph.steps.iter().enumerate();
        let steps = steps.filter(|(id, step)| is_wanted(*id) && !is_handled(step));
        Graph {
            name: graph.name.clone(),
            roots: graph.roots.clone(),
            steps: steps.map(|(_, step)| step.clone()).collect(),
        }
    }
}

fn compiles(step: &Step, glob: &OutputGlob) -> bool {
    let source = step.inputs.first();
    source.is_some_and(|it| glob.sources.contains(it))
}
