//! What `configure`, `build` and `wheel` have in common: each runs the stages up to its own.

use anyhow::Result;
use serde_json::json;

use super::build_flags::BuildFlags;
use crate::exec::{Jobserver, Limits, Outcome, Slots};
use crate::pipeline::{Failure, Grid, Packed, Request, Timings};
use crate::sys::env::Env;
use crate::sys::error::{Problem, failure, usage};
use crate::sys::process::shell_line;
use crate::ui::{self, BuildProgress, Ui, Verbosity};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Configure,
    Preview,
    Build,
    Wheel,
}

pub fn run(
    goal: Goal,
    flags: &BuildFlags,
    mut request: Request,
    explains: bool,
    env: &Env,
    ui: &Ui,
) -> Result<()> {
    let (jobserver, timings) = (Jobserver::inherited(), Timings::start());
    let goal = if goal != Goal::Configure && crate::exec::make_wants_a_dry_run(env) {
        Goal::Preview
    } else {
        goal
    };
    let builds = matches!(goal, Goal::Build | Goal::Wheel) && !request.metadata_only;
    if builds && matches!(jobserver, Jobserver::Unreachable) {
        ui.warn(
            "make keeps its jobserver from this command, so it runs one job at a time; start the recipe line with `+`",
        );
    }
    let mut slots = Slots::new(Limits::of(flags.jobs.map(usize::from), env)?, jobserver)?;
    request.from_scratch = builds && flags.no_cache;
    let progress = BuildProgress::new(ui, explains);
    let context = flags.context(env, ui, &progress, timings)?;

    if goal != Goal::Wheel {
        request.resume_editable(&context)?;
    }
    let mut grid = Grid::configure(&context, &request)?;
    let cells = grid.variants.len() + grid.failures.len();
    let summaries = json!(
        grid.variants
            .iter()
            .map(|variant| variant.summary())
            .collect::<Vec<_>>()
    );
    for summary in grid.variants.iter().map(|variant| variant.summary()) {
        match goal {
            Goal::Configure if !ui.json => ui.result(ui::build::summary(&summary)),
            _ if ui.verbosity == Verbosity::Verbose => ui.note(ui::build::summary(&summary)),
            Goal::Build | Goal::Wheel => ui.note(ui::build::headline(&summary)),
            _ => {}
        }
    }
    progress.begin(
        cells,
        grid.variants
            .iter()
            .map(|variant| variant.plan.graph.steps.len())
            .sum(),
    );
    if goal == Goal::Preview {
        grid.preview()?;
        for step in grid
            .report
            .steps
            .iter()
            .filter(|step| step.outcome == Outcome::Pending && !ui.json)
        {
            progress.explain(step);
            ui.result(shell_line(&step.command));
        }
    }
    if builds {
        grid.build(&mut slots).inspect(|()| progress.end())?;
        grid.refresh_editable()?;
    }
    let packed = if goal == Goal::Wheel {
        grid.pack(&mut slots)?
    } else {
        Vec::new()
    };
    grid.finish()?;

    if flags.timings {
        ui.note(format!(
            "{}\nTrace: {}",
            ui::build::critical_path(&grid.report),
            grid.write_timings()?.display()
        ));
    }
    if builds && grid.failures.is_empty() {
        ui.note(ui::build::tally(&grid.report, context.timings.seconds()));
    }
    print_results(&grid, summaries, &packed, ui)?;
    let table =
        (goal == Goal::Wheel && cells > 1).then(|| ui::build::wheels(ui, &packed, &grid.failures));
    conclude(grid.failures, cells, table, ui)
}

fn print_results(
    grid: &Grid,
    summaries: serde_json::Value,
    packed: &[Packed],
    ui: &Ui,
) -> Result<()> {
    if !ui.json {
        packed
            .iter()
            .for_each(|wheel| ui.result(wheel.path.display()));
        return Ok(());
    }
    let failures = grid.failures.iter().map(
        |failure| json!({"variant": failure.variant, "error": format!("{:#}", failure.error)}),
    );
    ui.result_json(&json!({
        "variants": summaries,
        "compile_commands": grid.compile_commands_file(),
        "steps": grid.report.steps,
        "wheels": packed,
        "failures": failures.collect::<Vec<_>>(),
    }))
}

/// Shows each distinct error once, with the variants that met it.
fn conclude(failures: Vec<Failure>, cells: usize, table: Option<String>, ui: &Ui) -> Result<()> {
    let mut groups: Vec<(Vec<String>, anyhow::Error)> = Vec::new();
    for Failure { variant, error } in failures {
        match groups
            .iter_mut()
            .find(|(_, known)| format!("{known:#}") == format!("{error:#}"))
        {
            Some((variants, _)) => variants.push(variant),
            None => groups.push((vec![variant], error)),
        }
    }
    let is_everywhere = groups.len() == 1 && groups[0].0.len() == cells;
    let last = groups.pop_if(|_| cells == 1 || is_everywhere);
    let mut failed: Vec<_> = groups
        .iter()
        .flat_map(|(variants, _)| variants.clone())
        .collect();
    failed.sort();
    failed.dedup();
    let is_usage = groups
        .iter()
        .all(|(_, error)| Problem::of(error).is_some_and(|problem| problem.is_usage));
    for (variants, error) in groups {
        ui.error(&if cells > 1 {
            error.context(variants.join(", "))
        } else {
            error
        });
    }
    if let Some((_, error)) = last {
        return Err(error);
    }
    table.inspect(|table| ui.note(table));
    let message = format!(
        "{} of {cells} variants failed: {}",
        failed.len(),
        failed.join(", ")
    );
    match failed.len() {
        0 => Ok(()),
        count if count == cells && is_usage => Err(usage(message, "")),
        _ => Err(failure(message, "")),
    }
}
