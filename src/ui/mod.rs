//! Progress and reports. The only place that prints.

mod console;

pub use console::{Ui, Verbosity, size, table};
