//! Progress and reports. The only place that prints.

pub mod build;
mod console;
pub mod detect;
mod inspect;
mod progress;
mod repair;

pub use console::{Ui, Verbosity, size, table};
pub use progress::BuildProgress;
