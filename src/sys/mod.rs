//! What every stage needs from the operating system.

pub mod atomic;
pub mod cache;
pub mod digest;
pub mod env;
pub mod error;
pub mod fingerprints;
pub mod git;
pub mod glob;
pub mod in_order;
pub mod lists;
pub mod memo;
pub mod owner;
pub mod paths;
pub mod process;
pub mod sealed;
pub mod text;
