//! Files that steps left in the build directory beyond what the present plan declares: the side
//! outputs of observed steps, and the outputs of steps that are gone.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::db::{self, StepRecord};
use super::outputs;
use crate::plan::{Graph, Roots, Step};

/// `step` as if it had declared its `side_outputs`.
pub fn declare<'s>(step: &'s Step, side_outputs: &[String], roots: &Roots) -> Cow<'s, Step> {
    let mut step = Cow::Borrowed(step);
    for path in in_build_dir(side_outputs, roots) {
        step.to_mut().outputs.push(path);
    }
    step
}

/// Removes the side outputs of the step's last run, which the next result may not have.
pub fn remove_previous(step: &Step, roots: &Roots) -> io::Result<()> {
    remove(&previous(step, roots), roots)
}

pub fn remove(side_outputs: &[String], roots: &Roots) -> io::Result<()> {
    in_build_dir(side_outputs, roots).try_for_each(|path| outputs::remove(&path))?;
    remove_empty_dirs(side_outputs, roots);
    Ok(())
}

/// A command may take a directory for a sign that it has filled it. One that holds another step's
/// files stays.
fn remove_empty_dirs(side_outputs: &[String], roots: &Roots) {
    let mut dirs = Vec::from_iter(dirs_among(side_outputs, roots));
    dirs.sort();
    for dir in dirs.iter().rev() {
        let _ = std::fs::remove_dir(dir);
    }
}

/// Makes the directories among `side_outputs`, for a result that comes from the cache.
pub fn make_dirs(side_outputs: &[String], roots: &Roots) -> io::Result<()> {
    dirs_among(side_outputs, roots).try_for_each(fs_err::create_dir_all)
}

/// The side outputs that the steps of `graph` left when they last ran.
pub fn of_graph(graph: &Graph) -> Vec<PathBuf> {
    graph
        .steps
        .iter()
        .filter(|step| step.is_observed())
        .flat_map(|step| Vec::from_iter(in_build_dir(&previous(step, &graph.roots), &graph.roots)))
        .collect()
}

fn previous(step: &Step, roots: &Roots) -> Vec<String> {
    db::read(step, roots).map_or(Vec::new(), |it| it.result.side_outputs.clone())
}

/// Removes what was written by steps that `graph` no longer has, unless it is among `expected`. A
/// compiler or linker could otherwise still find it.
pub fn remove_orphans(graph: &Graph, expected: &HashSet<&Path>) -> io::Result<()> {
    let roots = &graph.roots;
    let current: HashSet<_> = graph
        .steps
        .iter()
        .map(|step| db::record_path(step, roots))
        .collect();
    for record_path in db::record_paths(roots).filter(|path| !current.contains(path)) {
        if let Some(StepRecord {
            outputs, result, ..
        }) = db::read_at(&record_path)
        {
            let written =
                in_build_dir(&outputs, roots).chain(in_build_dir(&result.side_outputs, roots));
            for path in written.filter(|path| !expected.contains(path.as_path())) {
                outputs::remove(&path)?;
            }
            remove_empty_dirs(&result.side_outputs, roots);
        }
        outputs::remove(&record_path)?;
    }
    Ok(())
}

fn dirs_among<'a>(portable: &'a [String], roots: &'a Roots) -> impl Iterator<Item = PathBuf> + 'a {
    let dirs = portable.iter().filter_map(|it| it.strip_suffix('/'));
    dirs.filter_map(|it| roots.resolve(it))
        .filter(|path| path.starts_with(&roots.build))
}

/// The paths of `portable` in the build directory, without the directories among side outputs.
fn in_build_dir<'a>(
    portable: &'a [String],
    roots: &'a Roots,
) -> impl Iterator<Item = PathBuf> + 'a {
    let paths = portable
        .iter()
        .filter(|it| !it.ends_with('/'))
        .filter_map(|it| roots.resolve(it));
    paths.filter(|path| path.starts_with(&roots.build))
}
