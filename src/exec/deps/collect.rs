//! Works out the discovered dependencies of a command that has just run.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::observed::ObservedPaths;
use super::reported::{ReadFiles, identify, locate, reported_files};
use super::search::{self, NameSet};
use super::{DepsTracker, DiscoveredDeps};
use crate::exec::graph::StepNode;
use crate::plan::{Discovery, FileQueries, ImplicitInputs, Roots, ScanRequest, Step};
use crate::sys::digest::Digest;

/// Discovered dependencies, with what it takes to tell whether they can be trusted.
pub struct CollectedDeps {
    pub deps: DiscoveredDeps,
    /// Every file that `deps` rests on. If one changed after the command started, `deps` may not
    /// describe what the command saw.
    pub files_consulted: Vec<PathBuf>,
    /// As in [`ImplicitInputs`].
    pub at_risk_from_optional_input: Vec<PathBuf>,
    /// As in [`ImplicitInputs`].
    pub is_incomplete: bool,
}

impl DepsTracker<'_> {
    /// The dependencies of the step whose command has just  succeeded.
    /// `embedded_roots` is left empty, since that comes from the outputs.
    /// `observed` has what the command touched, if that is known.
    pub fn collect(
        &self,
        node: &StepNode,
        observed: Option<&ObservedPaths>,
    ) -> Result<CollectedDeps> {
        let roots = node.roots;
        let mut files = reported_files(node)?;
        let implicit = self.scan(node, &files)?;
        files.extend(
            implicit
                .files
                .iter()
                .filter_map(|path| identify(path, roots)),
        );

        let mut names = implicit.names;
        let mut digests = Vec::new();
        for (path, portable) in &files {
            names.extend(lookup_names(node.step, path));
            digests.push((portable.clone(), self.fingerprints.digest(path)?));
        }

        // The search path is not in the key, so another one must be searched for these names too.
        let observed = observed.filter(|_| node.step.is_also_observed || implicit.is_incomplete);
        for path in observed.iter().flat_map(|it| it.all(roots)) {
            let below = node
                .step
                .search
                .iter()
                .filter_map(|dir| path.strip_prefix(dir).ok());
            names.extend(below.map(|name| name.display().to_string()));
        }
        names.remove("");

        // A response file or a wrapper script may bring in `__DATE__` where no scanner sees it.
        let reads_the_date = implicit.reads_the_date || node.step.is_also_observed;
        let reports_absolute_paths = matches!(node.step.discovery, Discovery::JsonList(_));
        let mut deps = DiscoveredDeps {
            files: digests,
            names: NameSet::new(names),
            implicit_search_dirs: implicit_search_dirs(node, &files),
            source_date_epoch: reads_the_date.then_some(self.source_date_epoch),
            project_dir: reports_absolute_paths.then(|| roots.source.clone()),
            ..DiscoveredDeps::default()
        };

        if implicit.reads_file_times {
            deps.file_times = Some(digest_of_times(&deps, node));
        }

        let hits = search::hits(&deps, node, files.keys(), |dir| self.listings.of(dir));
        let found = hits
            .iter()
            .flat_map(|hit| hit.names.iter().map(|name| hit.dir.join(name)));
        let mut files_consulted: Vec<_> = found.filter(|path| path.is_file()).collect();
        files_consulted.extend(files.into_keys());
        deps.search_hits = search::summarize(&hits, roots);

        Ok(CollectedDeps {
            deps,
            files_consulted,
            at_risk_from_optional_input: implicit.at_risk_from_optional_input,
            is_incomplete: implicit.is_incomplete,
        })
    }

    /// Asks the step's scanner, if it has one, for what the command left out of `reported`.
    fn scan(&self, node: &StepNode, reported: &ReadFiles) -> Result<ImplicitInputs> {
        let Some(scanner) = node.step.scanner else {
            return Ok(ImplicitInputs::default());
        };
        let reported: Vec<_> = reported.keys().cloned().collect();
        let request = ScanRequest {
            step: node.step,
            roots: node.roots,
            reported: &reported,
            files: self,
        };
        if let Some(check) = node.step.check_reads {
            check(&request)?;
        }
        scanner.scan(&request)
    }
}

/// The names by which the step's command may have asked for `file`.
fn lookup_names(step: &Step, file: &Path) -> Vec<String> {
    let names_of = |file: &Path| -> Vec<String> {
        let below = step
            .search
            .iter()
            .filter_map(|dir| file.strip_prefix(dir).ok());
        below.map(|name| name.display().to_string()).collect()
    };
    let mut names = names_of(file);
    // A compiler's own directories are known by their real paths.
    if names.is_empty()
        && let Ok(real) = file.canonicalize()
    {
        names = names_of(&real);
    }
    names
}

/// A digest of the modification times of the step's inputs and of the files in `deps`.
pub(super) fn digest_of_times(deps: &DiscoveredDeps, node: &StepNode) -> Digest {
    let read = deps
        .files
        .iter()
        .filter_map(|(file, _)| node.roots.resolve(file));
    let files = read.chain(node.step.inputs.iter().cloned());
    let times = files.map(|file| file.metadata().and_then(|it| it.modified()).ok());
    Digest::of_value(&Vec::from_iter(times))
}

/// The directories that the command searches because it read a file of the checkout in them.
fn implicit_search_dirs(node: &StepNode, read: &ReadFiles) -> Vec<String> {
    let StepNode { step, roots, .. } = node;
    if step.search.is_empty() {
        return Vec::new();
    }
    let dirs: BTreeSet<_> = read
        .iter()
        .filter(|(file, portable)| {
            file.starts_with(&roots.source)
                || file.starts_with(&roots.build)
                || Roots::is_above_project(portable)
        })
        .map(|(_, portable)| portable.clone())
        .chain(step.inputs.iter().map(|file| roots.portable(file)))
        .filter_map(|file| Some(file.rsplit_once('/')?.0.to_owned()))
        .collect();
    dirs.into_iter().collect()
}

impl FileQueries for DepsTracker<'_> {
    fn digest(&self, path: &Path) -> io::Result<Digest> {
        self.fingerprints.digest(path)
    }

    fn locate(&self, path: &Path) -> Option<PathBuf> {
        locate(path)
    }

    fn find_all(&self, names: BTreeSet<String>, dirs: &[PathBuf]) -> HashMap<String, Vec<PathBuf>> {
        let names = NameSet::new(names);
        let mut found = HashMap::<_, Vec<_>>::new();
        for dir in dirs {
            for name in names.found_in(dir, &Default::default(), |dir| self.listings.of(dir)) {
                found
                    .entry(name.to_owned())
                    .or_default()
                    .push(dir.join(name));
            }
        }
        found
    }
}
