//! A build as it goes: a bar on a terminal, plain lines elsewhere.

use std::cell::{OnceCell, RefCell};
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::{Ui, Verbosity};
use crate::exec::{Observer, Outcome, StepReport};
use crate::pipeline::Progress;
use crate::sys::process::shell_line;

pub struct BuildProgress<'a> {
    ui: &'a Ui,
    explains: bool,
    /// Made when the first command starts, so that a run with nothing to do draws nothing.
    bar: OnceCell<ProgressBar>,
    running: RefCell<Vec<String>>,
    names_variants: std::cell::Cell<bool>,
    position: std::cell::Cell<(usize, usize)>,
}

impl<'a> BuildProgress<'a> {
    pub fn new(ui: &'a Ui, explains: bool) -> Self {
        let (bar, running, names_variants, position) = Default::default();
        Self {
            ui,
            explains,
            bar,
            running,
            names_variants,
            position,
        }
    }

    pub fn begin(&self, variants: usize, steps: usize) {
        self.names_variants.set(variants > 1);
        self.position.set((0, steps));
    }

    pub fn end(&self) {
        self.bar.get().inspect(|bar| bar.finish_and_clear());
    }

    fn title(&self, step: &StepReport) -> String {
        let variant = if self.names_variants.get() {
            format!(" [{}]", step.variant)
        } else {
            String::new()
        };
        format!("{} {}{variant}", step.kind.name(), step.label)
    }

    pub fn explain(&self, step: &StepReport) {
        if let Some(reason) = step.reason.as_ref().filter(|_| self.explains) {
            let cached = if step.outcome == Outcome::Cached {
                " (taken from the cache)"
            } else {
                ""
            };
            self.ui
                .diagnostic(format!("{}: {reason}{cached}", self.title(step)));
        }
    }

    fn redraw(&self, seconds_left: f64) {
        let Some(bar) = self.bar.get() else { return };
        let (done, total) = self.position.get();
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        bar.set_prefix(format!(
            "about {} left",
            HumanDuration(Duration::from_secs_f64(seconds_left.clamp(1.0, 1e6)))
        ));
        bar.set_message(self.running.borrow().join(", "));
    }

    fn new_bar(&self) -> ProgressBar {
        let style =
            ProgressStyle::with_template("[{bar:24}] {pos}/{len}, {elapsed}, {prefix}: {wide_msg}");
        let bar = ProgressBar::new(0).with_style(
            style
                .unwrap_or_else(|_| ProgressStyle::default_bar())
                .progress_chars("=> "),
        );
        let bar = self.ui.bars.add(bar);
        bar.enable_steady_tick(Duration::from_millis(250));
        bar
    }
}

impl Observer for BuildProgress<'_> {
    fn started(&self, step: &StepReport, seconds_left: f64) {
        self.explain(step);
        self.ui.detail(format!("$ {}", shell_line(&step.command)));
        if !self.ui.bars.is_hidden() {
            self.bar.get_or_init(|| self.new_bar());
        }
        self.running.borrow_mut().push(step.label.clone());
        self.redraw(seconds_left);
    }

    fn finished(&self, step: &StepReport, done: usize, total: usize, seconds_left: f64) {
        let position = self
            .running
            .borrow()
            .iter()
            .position(|label| *label == step.label && step.threads > 0);
        position.map(|index| self.running.borrow_mut().remove(index));
        self.position.set((done, total));
        self.redraw(seconds_left);
        let line = |ending: String| format!("[{done}/{total}] {} ({ending})", self.title(step));
        let printed = step.printed.trim_end();
        match step.outcome {
            Outcome::Cached => {
                self.explain(step);
                self.ui.detail(line("cached".to_owned()));
            }
            Outcome::Failed => self.ui.diagnostic(
                format!("{}\n{printed}", line(self.ui.paint("1;31", "failed"))).trim_end(),
            ),
            Outcome::Ran if !printed.is_empty() && self.ui.verbosity > Verbosity::Quiet => {
                self.ui.note(format!(
                    "{}\n{printed}",
                    line(format!("{:.1} s", step.seconds))
                ));
            }
            Outcome::Ran if self.ui.bars.is_hidden() => {
                self.ui.note(line(format!("{:.1} s", step.seconds)))
            }
            _ => {}
        }
        if let Some(remark) = step
            .remark
            .as_ref()
            .map(|remark| format!("{}: {remark}", self.title(step)))
        {
            if self.explains || step.shows_remarks {
                self.ui.note(remark)
            } else {
                self.ui.detail(remark)
            }
        }
    }

    fn warn(&self, message: &str) {
        self.ui.warn(message);
    }
}

impl Progress for BuildProgress<'_> {
    fn note(&self, message: &str) {
        self.ui.note(message);
    }

    fn repaired(&self, report: &crate::repair::RepairReport) {
        self.ui.repair_report(report);
    }

    fn wants_color(&self) -> bool {
        self.ui.color
    }
}
