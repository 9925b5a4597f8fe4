//! Places the commands that need a build target among the other steps.
//!
//! Any source may include a command's output, so steps wait for every command. A *late* command,
//! which uses a target or follows one that does, cannot be waited for by the steps that it needs.
//! All others still wait for it, if its outputs lie where they search.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::is_command;
use crate::manifest::CustomCommand;
use crate::plan::edges::Edges;
use crate::plan::{Planner, Step};

/// The commands that are late, and then the others.
pub fn partition(commands: &[CustomCommand]) -> (Vec<&CustomCommand>, Vec<&CustomCommand>) {
    let (mut late, mut early): (Vec<_>, Vec<_>) =
        commands.iter().partition(|it| !it.uses.is_empty());
    loop {
        let outputs = Vec::from_iter(late.iter().flat_map(|it| it.all_outputs()));
        let follows = |it: &mut &CustomCommand| it.after.iter().any(|it| outputs.contains(&it));
        let followers = Vec::from_iter(early.extract_if(.., follows));
        if followers.is_empty() {
            return (late, early);
        }
        late.extend(followers);
    }
}

/// Makes the steps whose sources a late command writes wait for it.
pub fn add_declared_waits(planner: &mut Planner, late: &[&CustomCommand]) {
    let globs = &planner.inputs.settings.output_globs;
    for command in late {
        let globs = globs.iter().filter(|it| command.may_write(&it.pattern));
        let of_globs = Vec::from_iter(globs.flat_map(|it| &it.sources));
        let is_written = |path: &PathBuf| command.writes(path) || of_globs.contains(&path);
        for step in &mut planner.plan.graph.steps {
            if step.inputs.iter().any(is_written) {
                step.after.extend(command.all_outputs().cloned());
            }
        }
    }
}

/// Makes every step that may include an output of a late command wait for it, unless the command
/// needs that step.
pub fn add_implied_waits(planner: &mut Planner, late: &[&CustomCommand]) -> Result<()> {
    let generated = &planner.inputs.dirs.generated;
    let steps = &mut planner.plan.graph.steps;

    // Of two commands whose targets could each wait for the other's, a generator goes first. One
    // that imports the packages needs finished modules.
    let mut in_order = late.to_vec();
    let edges = Edges::of(steps);
    in_order.sort_by_cached_key(|command| {
        let needed = edges.with_all_before(edges.step_of(command));
        let staged = late.iter().filter_map(|it| edges.producer(&it.staged_dir));
        staged.into_iter().any(|id| needed.contains(&id))
    });
    for command in late {
        refuse_cycle(command, &edges, steps)?;
    }

    for command in in_order {
        let edges = Edges::of(steps);
        let needed = edges.with_all_before(edges.step_of(command));
        for (id, step) in steps.iter_mut().enumerate() {
            if !needed.contains(&id) && may_include(step, command, generated) {
                step.after.extend(command.all_outputs().cloned());
            }
        }
    }
    Ok(())
}

fn may_include(step: &Step, command: &CustomCommand, generated: &Path) -> bool {
    let is_searched = |output: &Path| {
        let mut dirs = step.search.iter().map(PathBuf::as_path).chain([generated]);
        dirs.any(|dir| dir.starts_with(output) || is_found_from(dir, output, generated))
    };
    // Another command says in its `inputs` what it waits for.
    !is_command(step) && command.written.iter().any(|it| is_searched(it.base()))
}

/// The project's directory usually holds the build directory, and is no way to reach an output.
fn is_found_from(dir: &Path, output: &Path, generated: &Path) -> bool {
    output.starts_with(dir) && generated.parent().is_some_and(|it| dir.starts_with(it))
}

fn refuse_cycle(command: &CustomCommand, edges: &Edges, steps: &[Step]) -> Result<()> {
    let Some(own) = edges.step_of(command) else {
        return Ok(());
    };
    let needed = edges.with_all_before([own]);
    let Some(&reader) = edges.dependents(own).iter().find(|id| needed.contains(id)) else {
        return Ok(());
    };
    let Step {
        kind, description, ..
    } = &steps[reader];
    Err(command.place.error(
        format!(
            "this command has to run after the step `{} {description}`, which needs its output",
            kind.name()
        ),
        "a command cannot use a target that is built from what it writes: \
         give the generator a target of its own",
    ))
}
