//! A temporary directory for copies of a checkout.

use std::io;
use std::path::{Path, PathBuf};

use crate::sys::env::Env;
use crate::sys::signals::Cleanup;

/// Is removed when it is dropped, or when a signal ends xbuild. What a process writes there
/// after the signal may stay.
pub struct Scratch {
    /// Has no link in it, so it is how the processes in a copy see their paths.
    pub dir: PathBuf,
    _removal: Cleanup,
}

impl Scratch {
    pub fn create(env: &Env) -> io::Result<Self> {
        Self::below(&env.temp_dir())
    }

    pub fn below(parent: &Path) -> io::Result<Self> {
        let dir = tempfile::tempdir_in(fs_err::canonicalize(parent)?)?.keep();
        let removed = dir.clone();
        let _removal = Cleanup::new(move || drop(super::remove(&removed)))?;
        Ok(Self { dir, _removal })
    }
}
