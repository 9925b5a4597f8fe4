//! Progress and reports. The only place that prints.

pub mod build;
mod console;
pub mod detect;
mod progress;

pub use console::{Ui, Verbosity, size, table};
pub use progress::BuildProgress;
