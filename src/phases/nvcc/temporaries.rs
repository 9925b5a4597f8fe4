//! The files that pass between the phases of one command.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::sys::signals::Cleanup;

/// The files are removed when this is dropped, or when a signal ends xbuild.
pub struct Temporaries {
    /// As the commands spell them.
    names: Arc<Mutex<BTreeSet<String>>>,
    _removal: Cleanup,
}

impl Temporaries {
    /// `own_dir` is a directory that was made for the files, and goes with them.
    pub fn new(cwd: &Path, own_dir: Option<PathBuf>) -> io::Result<Self> {
        let names = Arc::<Mutex<BTreeSet<String>>>::default();
        let (to_remove, cwd) = (names.clone(), cwd.to_owned());
        let _removal = Cleanup::new(move || {
            // A file may never have been written.
            for name in locked(&to_remove).iter() {
                let _ = std::fs::remove_file(cwd.join(name));
            }
            let _ = own_dir.map(std::fs::remove_dir_all);
        })?;
        Ok(Self { names, _removal })
    }

    pub fn add(&self, name: &str) {
        locked(&self.names).insert(name.to_owned());
    }

    pub fn has(&self, name: &str) -> bool {
        locked(&self.names).contains(name)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
