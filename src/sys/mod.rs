//! What every stage needs from the operating system.

pub mod atomic;
pub mod cache;
pub mod digest;
pub mod env;
pub mod error;
pub mod fingerprints;
pub mod lists;
pub mod owner;
pub mod paths;
pub mod process;
pub mod text;
