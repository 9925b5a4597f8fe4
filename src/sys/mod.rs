//! What every stage needs from the operating system, and a few helpers that know nothing of wheels.
//!
//! [`mod@env`] is read once and passed down; the commands that [`process`] and [`git`] run see only
//! that environment. State on disk is built up in layers: [`atomic`] makes a file appear whole,
//! [`sealed`] puts a [`digest`] in front of it so that damage shows, [`cache`] keeps such files per
//! user within a size limit, and [`fingerprints`] uses them to avoid hashing a file twice.
//! [`watched`] keeps an answer until the files behind it change. [`error`] gives errors a remedy
//! and an exit status. [`observe`] records which files a command touches. The other files stand
//! alone.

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
pub mod observe;
pub mod owner;
pub mod paths;
pub mod process;
pub mod sealed;
pub mod signals;
pub mod text;
pub mod watched;
