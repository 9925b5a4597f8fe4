//! What `configure`, `build` and `wheel` have in common: each runs the stages up to its own.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::build_flags::BuildFlags;
use super::failures;
use crate::exec::{Jobserver, Limits, Outcome, Slots, make_wants_a_dry_run};
use crate::pipeline::{Context, Grid, Packed, Request, Timings, Variant};
use crate::sys::env::Env;
use crate::sys::process::shell_line;
use crate::ui::{self, BuildProgress, Ui, Verbosity};

/// The last stage that a command runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Configure,
    /// Print the commands that `Build` would run.
    DryRun,
    Build,
    Wheel,
}

/// One use of `configure`, `build` or `wheel`.
#[derive(Clone)]
pub struct Stages<'a> {
    pub goal: Goal,
    pub flags: &'a BuildFlags,
    pub request: Request,
    /// Whether `--explain` was given.
    pub explain: bool,
}

impl Stages<'_> {
    pub fn run(self, env: &Env, ui: &Ui) -> Result<()> {
        self.run_and_then(env, ui, |_, _| Ok(Map::new()))
    }

    /// `finish` is given the wheels, and whether those are all that were asked for. It returns more
    /// fields for `--json`.
    pub fn run_and_then(
        mut self,
        env: &Env,
        ui: &Ui,
        finish: impl FnOnce(&[Packed], bool) -> Result<Map<String, Value>>,
    ) -> Result<()> {
        let jobserver = Jobserver::inherited();
        let timings = Timings::start();
        if self.goal != Goal::Configure && make_wants_a_dry_run(env) {
            self.goal = Goal::DryRun;
        }
        let mut slots = self.job_slots(jobserver, env, ui)?;
        let progress = BuildProgress::new(ui, self.explain);
        let context = self.flags.context(env, ui, &progress, timings)?;
        self.run_in(&context, &progress, &mut slots, ui, finish)
    }

    /// Like `run_and_then`, for a caller that has set up the services.
    pub fn run_in(
        &mut self,
        context: &Context,
        progress: &BuildProgress,
        slots: &mut Slots,
        ui: &Ui,
        finish: impl FnOnce(&[Packed], bool) -> Result<Map<String, Value>>,
    ) -> Result<()> {
        // Emptying the build directory would take from the steps that are not named.
        self.request.from_scratch =
            self.runs_steps() && self.flags.no_cache && self.request.names.is_empty();
        if self.goal != Goal::Wheel {
            self.request.resume_editable(context)?;
        }
        let mut grid = Grid::configure(context, &self.request)?;
        grid.select()?;
        // Both are taken now, because a variant that fails later leaves `grid.variants`.
        let variant_count = grid.variants.len() + grid.failures.len();
        let summaries = summaries_as_json(&grid.variants);
        self.print_variants(&grid.variants, ui);
        progress.set_variant_count(variant_count);

        let wheels = self.run_after_configure(&mut grid, slots, progress, ui)?;

        if self.flags.timings {
            print_timings(&grid, ui)?;
        }
        if self.runs_steps() && grid.failures.is_empty() {
            ui.note(ui::build::tally(&grid.report, context.timings.seconds()));
        }
        if !ui.json {
            for wheel in &wheels {
                ui.result(wheel.path.display());
            }
        }
        let more = finish(
            &wheels,
            self.goal == Goal::Wheel && grid.failures.is_empty(),
        )?;
        if ui.json {
            print_report(&grid, summaries, &wheels, more, ui)?;
        }

        if variant_count == 1 {
            return failures::report_single_variant(grid.failures, ui);
        }
        let wheel_table =
            (self.goal == Goal::Wheel).then(|| ui::build::wheels(ui, &wheels, &grid.failures));
        failures::report_grid(grid.failures, variant_count, wheel_table, ui)
    }

    /// Whether the command runs the build's steps.
    fn runs_steps(&self) -> bool {
        matches!(self.goal, Goal::Build | Goal::Wheel) && !self.request.metadata_only
    }

    pub fn job_slots(&self, jobserver: Jobserver, env: &Env, ui: &Ui) -> Result<Slots> {
        if self.runs_steps() && matches!(jobserver, Jobserver::Unreachable) {
            ui.warn(
                "make keeps its jobserver from this command, so it runs one job at a time; \
                 start the recipe line with `+`",
            );
        }
        let limits = Limits::of(self.flags.jobs.map(usize::from), env)?;
        Slots::new(limits, jobserver)
    }

    /// Describes each configured variant: in full for `configure` and under `-v`, else in brief.
    fn print_variants(&self, variants: &[Variant], ui: &Ui) {
        for variant in variants {
            let summary = variant.summary();
            if self.goal == Goal::Configure && !ui.json {
                ui.result(ui::build::summary(&summary));
            } else if ui.verbosity == Verbosity::Verbose {
                ui.note(ui::build::summary(&summary));
            } else if matches!(self.goal, Goal::Build | Goal::Wheel) {
                ui.note(ui::build::headline(&summary));
            }
        }
    }

    /// Takes a configured grid as far as the goal, and returns the wheels that this made.
    fn run_after_configure(
        &self,
        grid: &mut Grid,
        slots: &mut Slots,
        progress: &BuildProgress,
        ui: &Ui,
    ) -> Result<Vec<Packed>> {
        if self.goal == Goal::DryRun {
            grid.preview()?;
            if !ui.json {
                print_pending_commands(grid, progress, ui);
            }
        }
        if self.runs_steps() {
            grid.build(slots)?;
            progress.end();
            grid.refresh_editable()?;
        }
        let mut wheels = Vec::new();
        if self.goal == Goal::Wheel {
            wheels = grid.pack(slots)?;
        }
        if self.goal == Goal::Wheel && self.request.test {
            wheels = grid.test(wheels, slots)?;
        }
        grid.note_debug_archives(&wheels);
        grid.finish()?;
        Ok(wheels)
    }
}

fn summaries_as_json(variants: &[Variant]) -> Value {
    let summaries: Vec<_> = variants.iter().map(|variant| variant.summary()).collect();
    json!(summaries)
}

fn print_pending_commands(grid: &Grid, progress: &BuildProgress, ui: &Ui) {
    for step in &grid.report.steps {
        if step.outcome == Outcome::Pending {
            progress.explain(step);
            ui.result(shell_line(&step.command));
        }
    }
}

/// Writes the trace of `--timings`, and prints its path and the critical path.
fn print_timings(grid: &Grid, ui: &Ui) -> Result<()> {
    let trace = grid.write_timings()?;
    let critical_path = ui::build::critical_path(&grid.report);
    ui.note(format!("{critical_path}\nTrace: {}", trace.display()));
    Ok(())
}

/// Prints the report of the whole run, for `--json`.
fn print_report(
    grid: &Grid,
    summaries: Value,
    wheels: &[Packed],
    more: Map<String, Value>,
    ui: &Ui,
) -> Result<()> {
    let mut failures = Vec::new();
    for failure in &grid.failures {
        let error = format!("{:#}", failure.error);
        failures.push(json!({ "variant": failure.variant, "error": error }));
    }
    let mut report = json!({
        "variants": summaries,
        "compile_commands": grid.compile_commands_file(),
        "steps": grid.report.steps,
        "wheels": wheels,
        "failures": failures, });
    for (name, value) in more {
        report[name] = value;
    }
    ui.result_json(&report)
}
