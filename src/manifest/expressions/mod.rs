//! Conditions (`when`, `if.<condition>`) and expressions (`{{ }}`), which are both Jinja.
//!
//! An [`Evaluator`] holds the `names` that can be read at one stage of resolving, and runs `jinja`
//! code against them; `lazy_table` lets it look up a library or the git hash only when some code
//! reads it, and `undefined` explains a name that cannot be read. Reading a table takes two passes:
//! `conditions` drops what is false and `merge`s the true branches into their table, then `render`
//! replaces each `{{ }}` by its value. So an expression in a false branch is never evaluated.
//! An sdist has no variant to evaluate for, and asks for an expression's `possible_values`, and
//! for the `call_arguments` that may name files.
//! `deps` does those look-ups, `functions` answers calls such as `run`, and `lookups` notes what both
//! needed of the machine. `depth` refuses code that would overflow the stack.

mod call_arguments;
mod conditions;
mod convert;
mod deps;
mod depth;
mod evaluator;
mod filters;
mod functions;
mod jinja;
mod lazy_table;
mod lookups;
mod merge;
mod names;
mod possible_values;
mod read;
mod render;
mod undefined;

pub use self::call_arguments::{FileUse, call_arguments};
pub use self::conditions::KeyFilter;
pub use self::deps::EarlyToolkit;
pub use self::evaluator::Evaluator;
pub use self::filters::{SWITCH_HINT, parse_switch};
pub use self::jinja::{JinjaCode, has_expression};
pub use self::lookups::Need;
pub use self::merge::merge;
#[cfg(test)]
pub use self::names::FACT_TABLES;
pub use self::names::{as_identifier, check_names, is_reserved};
pub use self::possible_values::{depends_only_on_files, possible_values};
