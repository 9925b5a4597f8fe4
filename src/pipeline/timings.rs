//! Where the time of one command went.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use anyhow::Result;
use serde_json::json;

use super::Grid;
use crate::exec::{Outcome, Span, chrome_trace};
use crate::sys::atomic;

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

    pub fn seconds(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    pub fn stage<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        let start = self.seconds();
        let result = work();
        let (name, seconds) = (name.to_owned(), self.seconds() - start);
        self.stages.borrow_mut().push(Span {
            name,
            category: "stage".to_owned(),
            start,
            seconds,
            details: json!({}),
        });
        result
    }
}

impl Grid<'_> {
    /// Writes the trace, and returns its path.
    pub fn write_timings(&self) -> Result<PathBuf> {
        let stages = self.context.timings.stages.borrow();
        let offset = stages
            .iter()
            .find(|stage| stage.name == "build")
            .map_or(0.0, |stage| stage.start);
        let steps = self
            .report
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| step.outcome != Outcome::Pending);
        let steps = steps.map(|(index, step)| Span {
            name: step.label.clone(),
            category: step.kind.name().to_owned(),
            start: offset + step.start,
            seconds: step.seconds,
            details: json!({
                "variant": step.variant,
                "outcome": step.outcome,
                "threads": step.threads,
                "peak_bytes": step.cost.map(|cost| cost.bytes),
                "on_critical_path": self.report.critical_path.contains(&index),
            }),
        });
        let path = self.build_dir.join("timings.json");
        atomic::write(&path, chrome_trace(&stages, steps.collect()).to_string())?;
        Ok(path)
    }
}
