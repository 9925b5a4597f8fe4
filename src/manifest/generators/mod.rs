//! Reads the tables for generated and prebuilt files, one file for each kind.
//!
//! `rendered` (headers and templates) and `command` name their outputs in the manifest. Those are
//! collected before any glob is expanded, so that `sources`, `inputs` and `files` can match files
//! that the build has yet to write. `proto` and `cmake` tables have a name instead, through which a
//! build target `uses` what they make.

pub mod cmake;
pub mod command;
pub mod files;
pub mod proto;
pub mod rendered;

use anyhow::Result;

use super::place::{Located, Place};
use super::values::file_name;

/// The `name` of the table at `index` among those of its `kind`, or else one such as `proto1`.
fn name_or_number(
    name: Option<Located>,
    table: &Place,
    kind: &str,
    index: usize,
) -> Result<Located> {
    match name {
        Some(name) => file_name(name),
        None => Ok(table.holding(format!("{kind}{}", index + 1))),
    }
}
