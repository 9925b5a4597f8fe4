//! Features: the optional parts of a project, and the built-in `cuda` and `debug`.
//!
//! `declared` checks the features' names while the manifest is parsed. For each build, `selection`
//! then decides every feature: by a flag, else by its variable, else by its default, following the
//! `requires` that `graph` holds. For a feature whose default is `"auto"`, `needs` and `lookahead`
//! work out which libraries and programs it would add to the build. The feature is on if all of
//! them are installed, and the conditions of its own `needs` key hold.

mod declared;
mod graph;
mod lookahead;
mod needs;
mod selection;

pub use self::declared::declared_names;
pub use self::selection::{check_conditions, select};
