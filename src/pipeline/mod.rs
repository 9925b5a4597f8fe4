//! Runs the stages in order.

pub mod project_files;
