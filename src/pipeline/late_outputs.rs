//! Checks that no step has read a command's output without waiting for the command.
//!
//! A target that a command needs cannot wait for it. If it includes that command's header all the
//! same, it has been built with the last build's.

use anyhow::Result;

use crate::exec::LastReads;
use crate::manifest::Settings;
use crate::plan::{Edges, Graph, is_command};

/// `graph` has the steps that have just been brought up to date.
pub fn check_none_read_early(graph: &Graph, whole: &Graph, settings: &Settings) -> Result<()> {
    if settings.commands.iter().all(|it| it.uses.is_empty()) {
        return Ok(());
    }
    let edges = Edges::of(&whole.steps);
    for step in graph.steps.iter().filter(|it| !is_command(it)) {
        let Some(id) = step.all_outputs().next().and_then(|it| edges.producer(it)) else {
            continue;
        };
        let mut read = LastReads::of([step], &graph.roots).files;
        read.retain(|file| file.starts_with(&graph.roots.build));
        let mut awaited = None;
        for file in read {
            let Some(command) = settings.commands.iter().find(|it| it.writes(&file)) else {
                continue;
            };
            let awaited = awaited.get_or_insert_with(|| edges.with_all_before([id]));
            if edges
                .step_of(command)
                .is_some_and(|it| !awaited.contains(&it))
            {
                return Err(command.place.error(
                    format!(
                        "`{}` reads {}, and is built before this command writes it",
                        step.owner,
                        graph.roots.spell(&file)
                    ),
                    "a command cannot use a target that needs its output; if another command uses \
                     that target, put this one before it; otherwise write to `dirs.generated`",
                ));
            }
        }
    }
    Ok(())
}
