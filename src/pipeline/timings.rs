//! Where the time of one command went, written in the Trace Event format that Perfetto opens.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use anyhow::Result;
use serde_json::{Value, json};

use super::Grid;
use crate::exec::{BuildReport, Outcome};
use crate::sys::atomic;

/// The row of the trace that the stages share.
const STAGE_ROW: usize = 1;
/// The first of the rows for steps, of which there is one for each job.
const FIRST_JOB_ROW: usize = 2;
/// The category of a phase of a step. Phases have rows of their own, below those of the jobs.
const PHASE: &str = "phase";

/// The clock of one command, and the stages that it has timed.
pub struct Timings {
    began: Instant,
    stages: RefCell<Vec<Span>>,
}

impl Timings {
    pub fn start() -> Self {
        Self {
            began: Instant::now(),
            stages: RefCell::default(),
        }
    }

    pub fn began_at(&self) -> SystemTime {
        SystemTime::now() - self.began.elapsed()
    }

    /// The seconds since the command began.
    pub fn seconds(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    /// Does `work`, and records it as a stage of the command.
    pub fn stage<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        let start = self.seconds();
        let result = work();

        self.stages.borrow_mut().push(Span {
            name: name.to_owned(),
            category: "stage",
            start,
            seconds: self.seconds() - start,
            details: json!({}),
        });
        result
    }
}

impl Grid<'_> {
    /// Writes the trace, and returns its path.
    pub fn write_timings(&self) -> Result<PathBuf> {
        let stages = self.context.timings.stages.borrow();
        let build_stage = stages.iter().find(|stage| stage.name == "build");
        let steps = step_spans(&self.report, build_stage.map_or(0.0, |stage| stage.start));

        let path = self.build_dir.join("timings.json");
        atomic::write(&path, trace(&stages, steps).to_string())?;
        Ok(path)
    }
}

/// A stretch of work, in seconds from the start of the command.
struct Span {
    name: String,
    category: &'static str,
    start: f64,
    seconds: f64,
    details: Value,
}

/// A span for each step that has an outcome, and for each of its phases. The report's times count from `run_start`.
fn step_spans(report: &BuildReport, run_start: f64) -> Vec<Span> {
    let mut spans = Vec::new();
    for (index, step) in report.steps.iter().enumerate() {
        if step.outcome == Outcome::Pending {
            continue;
        }
        spans.push(Span {
            name: step.description.clone(),
            category: step.kind.name(),
            start: run_start + step.start,
            seconds: step.seconds,
            details: json!({
                "variant": step.variant,
                "outcome": step.outcome,
                "threads": step.threads,
                "peak_bytes": step.cost.map(|cost| cost.bytes),
                "on_critical_path": report.critical_path.contains(&index),
            }),
        });
        spans.extend(step.phases.iter().map(|phase| Span {
            name: format!("{}: {}", step.description, phase.name),
            category: PHASE,
            start: run_start + phase.start,
            seconds: phase.seconds,
            details: json!({ "variant": step.variant, "outcome": phase.outcome }),
        }));
    }
    spans
}

fn trace(stages: &[Span], steps: Vec<Span>) -> Value {
    let mut events: Vec<_> = stages
        .iter()
        .map(|span| span_event(span, STAGE_ROW))
        .collect();
    events.push(row_name_event(STAGE_ROW, "stages"));

    let (phases, steps) = steps.into_iter().partition(|span| span.category == PHASE);
    let job_rows = add_rows(&mut events, steps, FIRST_JOB_ROW, "job");
    add_rows(&mut events, phases, FIRST_JOB_ROW + job_rows, "phases");
    json!({"traceEvents": events, "displayTimeUnit": "ms"})
}

/// Puts each span in the first row that is free when it starts, and returns the number of rows.
fn add_rows(events: &mut Vec<Value>, mut spans: Vec<Span>, first_row: usize, name: &str) -> usize {
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    let mut busy_until: Vec<f64> = Vec::new();
    for span in &spans {
        let free = busy_until.iter().position(|end| *end <= span.start);
        let row = free.unwrap_or(busy_until.len());
        if row == busy_until.len() {
            busy_until.push(0.0);
            events.push(row_name_event(
                first_row + row,
                &format!("{name} {}", row + 1),
            ));
        }
        busy_until[row] = span.start + span.seconds;
        events.push(span_event(span, first_row + row));
    }
    busy_until.len()
}

fn span_event(span: &Span, row: usize) -> Value {
    let microseconds = |seconds: f64| (seconds * 1e6) as u64;
    json!({
        "ph": "X",
        "pid": 1,
        "tid": row,
        "name": span.name,
        "cat": span.category,
        "ts": microseconds(span.start),
        "dur": microseconds(span.seconds),
        "args": span.details,
    })
}

fn row_name_event(row: usize, name: &str) -> Value {
    json!({"ph": "M", "pid": 1, "tid": row, "name": "thread_name", "args": {"name": name}})
}
