//! A build as it goes: a bar on a terminal, plain lines elsewhere.

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::console::BOLD_RED;
use super::{Ui, Verbosity};
use crate::check::load::Finding;
use crate::exec::{Outcome, RunProgress, StepListener, StepReport};
use crate::pipeline::Progress;
use crate::repair::RepairReport;
use crate::sys::process::shell_line;

const BAR_TEMPLATE: &str = "[{bar:24}] {pos}/{len}, {elapsed}, {prefix}: {wide_msg}";

/// Prints what the scheduler and the other stages report.
pub struct BuildProgress<'a> {
    ui: &'a Ui,
    /// Whether `--explain` was given.
    explains: bool,
    /// The bar is made when the first command starts, so a run with nothing to do draws nothing.
    bar: OnceCell<ProgressBar>,
    /// The steps whose commands are running.
    running: RefCell<Vec<Running>>,
    /// Whether the run has several wheels, so that each line has to say which it is about.
    names_variants: Cell<bool>,
}

struct Running {
    /// Tells the step from those of other targets and wheels that have its description.
    start: f64,
    description: String,
    phases: String,
}

impl Running {
    fn is(&self, step: &StepReport) -> bool {
        self.start == step.start && self.description == step.description
    }

    fn text(&self) -> String {
        match self.phases.as_str() {
            "" => self.description.clone(),
            phases => format!("{} ({phases})", self.description),
        }
    }
}

impl<'a> BuildProgress<'a> {
    pub fn new(ui: &'a Ui, explains: bool) -> Self {
        Self {
            ui,
            explains,
            bar: OnceCell::new(),
            running: RefCell::default(),
            names_variants: Cell::new(false),
        }
    }

    /// Says how many wheels the run has. Call this before any step is reported.
    pub fn set_variant_count(&self, variants: usize) {
        self.names_variants.set(variants > 1);
    }

    /// Takes the bar off the terminal.
    pub fn end(&self) {
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
        }
    }

    /// Under `--explain`, says why a step was not up to date.
    pub fn explain(&self, step: &StepReport) {
        if self.explains
            && let Some(reason) = &step.reason
        {
            let cached = match step.outcome {
                Outcome::Cached => " (taken from the cache)",
                _ => "",
            };
            self.ui
                .diagnostic(format!("{}: {reason}{cached}", self.title(step)));
        }
    }

    fn title(&self, step: &StepReport) -> String {
        if self.names_variants.get() {
            format!("{} [{}]", step.title(), step.variant)
        } else {
            step.title()
        }
    }

    fn new_bar(&self) -> ProgressBar {
        let style = ProgressStyle::with_template(BAR_TEMPLATE)
            .expect("the template is valid")
            .progress_chars("=> ");
        let bar = self.ui.bars.add(ProgressBar::new(0).with_style(style));
        bar.enable_steady_tick(Duration::from_millis(250));
        bar
    }

    fn redraw(&self, progress: RunProgress) {
        let Some(bar) = self.bar.get() else { return };
        let time_left = Duration::from_secs_f64(progress.seconds_left.clamp(1.0, 1e6));
        bar.set_length(progress.total as u64);
        bar.set_position(progress.done as u64);
        bar.set_prefix(format!("about {} left", HumanDuration(time_left)));
        let running: Vec<_> = self.running.borrow().iter().map(Running::text).collect();
        bar.set_message(running.join(", "));
    }

    /// Prints the line for a step that has ended, with whatever its command printed.
    fn print_outcome(&self, step: &StepReport, progress: RunProgress) {
        let RunProgress { done, total, .. } = progress;
        let line = |ending: &str| format!("[{done}/{total}] {} ({ending})", self.title(step));
        let printed = step.printed.trim_end();
        match step.outcome {
            Outcome::Fresh | Outcome::Pending => {}
            Outcome::Cached => {
                self.explain(step);
                self.ui.detail(line("cached"));
            }
            Outcome::Failed => {
                let line = line(&self.ui.paint(BOLD_RED, "failed"));
                self.ui.diagnostic(format!("{line}\n{printed}").trim_end());
            }
            Outcome::Ran => {
                let line = line(&format!("{:.1} s", step.seconds));
                if !printed.is_empty() && self.ui.verbosity > Verbosity::Quiet {
                    self.ui.note(format!("{line}\n{printed}"));
                } else if self.ui.bars.is_hidden() {
                    self.ui.note(line);
                }
            }
        }
    }

    /// Under `--explain`, names the phases that did not have to run.
    fn explain_phases(&self, step: &StepReport) {
        let cached = step
            .phases
            .iter()
            .filter(|it| it.outcome == Outcome::Cached);
        let names: Vec<_> = cached.map(|it| it.name.as_str()).collect();
        if self.explains && !names.is_empty() {
            let (title, names) = (self.title(step), names.join(", "));
            self.ui
                .diagnostic(format!("{title}: took {names} from the cache"));
        }
    }

    /// Prints a step's remark under `--explain` or `-v`, or if the step asks for that.
    fn print_remark(&self, step: &StepReport) {
        let Some(remark) = &step.remark else { return };
        let line = format!("{}: {remark}", self.title(step));
        if self.explains || step.shows_remarks {
            self.ui.note(line);
        } else {
            self.ui.detail(line);
        }
    }
}

impl StepListener for BuildProgress<'_> {
    fn started(&self, step: &StepReport, progress: RunProgress) {
        self.explain(step);
        self.ui.detail(format!("$ {}", shell_line(&step.command)));

        if !self.ui.bars.is_hidden() {
            self.bar.get_or_init(|| self.new_bar());
        }
        self.running.borrow_mut().push(Running {
            start: step.start,
            description: step.description.clone(),
            phases: String::new(),
        });
        self.redraw(progress);
    }

    fn in_phases(&self, step: &StepReport, phases: &str, progress: RunProgress) {
        for running in self.running.borrow_mut().iter_mut() {
            if running.is(step) {
                phases.clone_into(&mut running.phases);
            }
        }
        self.redraw(progress);
    }

    fn finished(&self, step: &StepReport, progress: RunProgress) {
        self.running.borrow_mut().retain(|it| !it.is(step));
        self.redraw(progress);
        self.print_outcome(step, progress);
        self.print_remark(step);
        self.explain_phases(step);
    }

    fn warn(&self, message: &str) {
        self.ui.warn(message);
    }
}

impl Progress for BuildProgress<'_> {
    fn note(&self, message: &str) {
        self.ui.note(message);
    }

    fn repaired(&self, report: &RepairReport) {
        self.ui.repair_report(report);
    }

    fn checked(&self, findings: &[Finding]) {
        self.ui.findings(findings);
    }

    fn wants_color(&self) -> bool {
        self.ui.color
    }
}
