//! The conda environments that tools and libraries are looked for in.

use std::path::{Path, PathBuf};

use super::{Detector, Interpreter, Python, is_foreign};

pub(super) fn is_conda_prefix(dir: &Path) -> bool {
    dir.join("conda-meta").is_dir()
}

impl Detector {
    /// The active conda environment, and the interpreter's own if it is in one.
    pub(super) fn conda_prefixes(&self, interpreter: &Interpreter) -> Vec<PathBuf> {
        let mut prefixes = Vec::from_iter(self.env.path("CONDA_PREFIX"));
        if is_conda_prefix(&interpreter.prefix) {
            prefixes.push(interpreter.prefix.clone());
        }
        prefixes
    }

    /// The conda environments whose libraries may be linked. This machine's serve no cross build.
    pub(super) fn linkable_conda_prefixes(&self, python: &Python) -> Vec<PathBuf> {
        if is_foreign(self.platform) {
            Vec::new()
        } else {
            self.conda_prefixes(&python.interpreter)
        }
    }
}
