//! Progress and reports. The only place that prints.

pub mod build;
mod console;
mod progress;

pub use console::{Ui, Verbosity, size, table};
pub use progress::BuildProgress;
