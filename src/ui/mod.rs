//! Progress and reports. The only place that prints.
//!
//! `console` holds [`Ui`], through which all text goes, and which knows the verbosity, colour and
//! stream for each kind. `progress` listens to the scheduler and shows a build as it runs. `build`,
//! `detect`, `inspect` and `repair` turn the results of those commands into text, `findings`
//! those of the load check, and `comparison` that of `init`.
//! Under `--json`, a command serialises its result instead.

pub mod build;
pub mod comparison;
mod console;
pub mod detect;
pub mod findings;
mod inspect;
mod progress;
mod repair;

pub use console::{Ui, Verbosity, size, table};
pub use progress::BuildProgress;
