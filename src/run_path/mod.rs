//! Decides every run-time search path (RPATH, RUNPATH or `LC_RPATH`) that xbuild writes.
//!
//! A binary's run path is set up to three times: when it is linked (`plan`), when CMake's output
//! is staged (`cmake`), and when the wheel is relocated or repaired (`repair`). Those places only
//! gather directories. [`RunPathRules::route`] says whether and how each may be named, a
//! [`RunPath`] puts the entries in order and spells them, and [`edit`] chooses between RPATH and
//! RUNPATH for a file that is patched. Nothing here looks at the disk.

mod dynamic_tag;
mod entries;
mod rules;

pub use dynamic_tag::{Patching, edit, is_nvrtc};
pub use entries::{RunPath, expand_origin, starts_at_origin};
pub use rules::{LibraryDir, Route, RunPathRules};
