//! `xbuild build NAME...`: which steps the names stand for.
//!
//! The plan stays whole, and only the run is narrowed. So nothing that another step left is taken
//! for a leftover, and the next full build checks every step as it would have anyway.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Grid, Variant};
use crate::exec::{self, LastReads};
use crate::manifest::{is_header, suggestion};
use crate::plan::{Artifact, Graph, Kind, Step};
use crate::sys::error::usage;
use crate::sys::lists::unique;
use crate::sys::paths::{normalize, with_real_parent};

impl Grid<'_> {
    /// Narrows each variant's run to what the request names. A name need not be in every variant.
    pub fn select(&mut self) -> Result<()> {
        if self.request.names.is_empty() {
            return Ok(());
        }
        let mut wanted = vec![Vec::new(); self.variants.len()];
        for written in &self.request.names {
            let name = self.locate(written);
            let mut is_known = false;
            for (variant, wanted) in self.variants.iter().zip(&mut wanted) {
                if let Some(steps) = name.steps_in(variant) {
                    wanted.extend(steps);
                    is_known = true;
                }
            }
            // The variant that has the name may be one that failed, and its error says more.
            if !is_known && self.failures.is_empty() {
                return Err(self.unknown_name(&name));
            }
        }

        for (variant, wanted) in self.variants.iter().zip(wanted) {
            let part = exec::part_of(&variant.plan.graph, wanted)?;
            if part.steps.len() < variant.plan.graph.steps.len() {
                self.parts.insert(variant.name.clone(), part);
            }
        }
        Ok(())
    }

    /// Whether the run leaves out steps of some variant.
    pub(super) fn is_partial(&self) -> bool {
        !self.parts.is_empty()
    }

    /// The steps of `variant` that this command runs.
    pub(super) fn graph_to_run<'g>(&'g self, variant: &'g Variant) -> &'g Graph {
        self.parts.get(&variant.name).unwrap_or(&variant.plan.graph)
    }

    /// The artifacts of `variant` that this command brings up to date.
    pub(super) fn artifacts_to_build<'v>(&self, variant: &'v Variant) -> Cow<'v, [Artifact]> {
        let all = &variant.plan.artifacts;
        let Some(part) = self.parts.get(&variant.name) else {
            return Cow::Borrowed(all);
        };
        let is_built = |artifact: &&Artifact| {
            let mut outputs = part.steps.iter().flat_map(Step::all_outputs);
            outputs.any(|output| artifact.from.starts_with(output))
        };
        all.iter().filter(is_built).cloned().collect()
    }

    /// Reads `name` as a path from the current directory or, if nothing is there, from the project's. The
    /// plan may spell it with or without its links.
    fn locate<'n>(&self, name: &'n Path) -> Name<'n> {
        let from_here = self.context.env.absolute(name);
        let from_project = normalize(&self.source.join(name));
        let mut paths = if from_here.exists() {
            vec![from_here]
        } else {
            vec![from_here, from_project]
        };
        for path in paths.clone() {
            let below_project = path.strip_prefix(&self.request.project).ok();
            paths.extend(below_project.map(|it| self.source.join(it)));
            paths.extend(with_real_parent(&path));
            paths.extend(path.canonicalize());
        }
        let is_built = paths.iter().any(|path| path.starts_with(&self.build_dir));
        let is_above = |path: &PathBuf| self.source.starts_with(path) && self.source != *path;
        Name {
            written: name,
            is_above_project: paths.iter().any(is_above),
            is_in_sources: !is_built && paths.iter().any(|path| path.exists()),
            paths: unique(paths),
        }
    }

    fn unknown_name(&self, unknown: &Name) -> anyhow::Error {
        let name = unknown.written.to_string_lossy();
        if unknown.is_above_project {
            return usage(
                format!("`{name}` is a directory above the project"),
                "leave it out to build the whole project, or name a target or a file",
            );
        }
        let steps = || {
            let all = self.variants.iter().flat_map(|it| &it.plan.graph.steps);
            all.filter(|step| step.optional.is_none())
        };
        let targets = unique(steps().map(|step| step.owner.as_str()));
        if targets.is_empty() {
            return usage(
                format!("cannot build `{name}`: this build has no steps"),
                "leave the name out, or turn on the feature that its table needs",
            );
        }
        if unknown.is_file() {
            return usage(
                format!("no step of this build reads or writes `{name}`"),
                format!(
                    "if it needs a feature or --cuda, pass that; if a source includes it and has not \
                     been built with it yet, name that source. The targets are: {}",
                    targets.join(", ")
                ),
            );
        }

        let same_ending = |it: &&str| Path::new(it).extension() == unknown.written.extension();
        let labels = steps().map(|step| step.description.as_str());
        let files = unique(labels.filter(|it| it.contains('.')).filter(same_ending));
        let hint = if files.is_empty() {
            suggestion(&name, &targets, "targets")
        } else {
            suggestion(&name, &[targets, files].concat(), "targets and such files")
        };
        usage(
            format!("`{name}` is no target or file of this build, and no project's directory"),
            hint,
        )
    }
}

/// One argument of the command.
struct Name<'a> {
    written: &'a Path,
    /// The files that it may mean.
    paths: Vec<PathBuf>,
    /// Something of the user's is there, as opposed to an output or nothing.
    is_in_sources: bool,
    /// It is a directory that holds the project, and so more likely a wrong `DIR` than a name.
    is_above_project: bool,
}

impl Name<'_> {
    /// The indexes of the steps that it stands for, or `None` if the variant has no such thing.
    fn steps_in(&self, variant: &Variant) -> Option<Vec<usize>> {
        let graph = &variant.plan.graph;
        let of_target = steps_that(graph, |step| self.written.as_os_str() == &*step.owner);
        if !of_target.is_empty() {
            return Some(of_target);
        }
        if self.is_above_project {
            return None;
        }
        if self.is_in_sources {
            let readers = self.readers(graph);
            return (!readers.is_empty()).then_some(readers);
        }

        let is_meant = |output: &Path| {
            output.ends_with(self.written) || self.paths.iter().any(|it| it.starts_with(output))
        };
        // What an output directory will hold is not known, so its own name has to do.
        let holds_it = |tree: &PathBuf| {
            let mut dirs = self
                .written
                .ancestors()
                .filter(|it| it.file_name().is_some());
            dirs.any(|dir| tree.ends_with(dir))
                || (self.written.is_relative() && tree.join(self.written).exists())
        };
        let writers = steps_that(graph, |step| {
            step.all_outputs().any(|it| is_meant(it)) || step.trees.iter().any(holds_it)
        });
        let is_written_by_configure = variant.plan.texts.iter().any(|(path, _)| is_meant(path));
        (!writers.is_empty() || is_written_by_configure).then_some(writers)
    }

    /// The steps that declare the file or read it last time, or any file below it if it is a
    /// directory. Of a step that has not run here, its kind has to tell.
    fn readers(&self, graph: &Graph) -> Vec<usize> {
        let is_meant = |file: &PathBuf| self.paths.iter().any(|path| file.starts_with(path));
        let declares = |step: &Step| step.inputs.iter().any(is_meant);
        let is_undeclared_file = self.is_file() && !graph.steps.iter().any(declares);
        let dirs = Vec::from_iter(self.paths.iter().filter(|path| path.is_dir()));
        let overlaps = |searched: &PathBuf| {
            is_meant(searched) || dirs.iter().any(|dir| dir.starts_with(searched))
        };
        let may_read = |step: &Step| match step.kind {
            Kind::Link => false,
            _ if is_header(self.written) => true,
            _ if step.search.iter().any(overlaps) => true,
            Kind::Cmake | Kind::Backend => is_undeclared_file,
            _ => false,
        };
        steps_that(graph, |step| {
            let reads = LastReads::of([step], &graph.roots);
            let is_unknown = reads.lacks_record || reads.lacks_observation;
            declares(step) || reads.files.iter().any(is_meant) || (is_unknown && may_read(step))
        })
    }

    fn is_file(&self) -> bool {
        self.paths.iter().any(|path| path.is_file())
    }
}

/// An optional step is never among them. It comes along with those that it serves.
fn steps_that(graph: &Graph, fits: impl Fn(&Step) -> bool) -> Vec<usize> {
    let steps = graph.steps.iter().enumerate();
    let fitting = steps.filter(|(_, step)| step.optional.is_none() && fits(step));
    fitting.map(|(id, _)| id).collect()
}
