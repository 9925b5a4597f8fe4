//! Compiles the sources of `python-free` without Python, so that one object serves every Python.
//!
//! Such a source gets none of Python's include directories. Two headers of xbuild's come first on its
//! path instead: one replaces `torch/python.h`, through which `torch/extension.h` and `torch/torch.h`
//! bring in Python, and a `Python.h` stops any other way there. Sharing needs nothing more, since
//! `exec` goes by the files that a compile read. `pyconfig` refuses a source that would then compile to
//! something else.

mod pyconfig;

use std::path::PathBuf;

pub(super) use self::pyconfig::refuse_tests_of_its_macros;
pub use self::pyconfig::{is_of_project, is_pyconfig_macro};
use super::{PlanInputs, Planner, Roots};

/// The header of torch that its other headers for extensions reach Python through.
pub const TORCH_PYTHON_HEADER: &str = "torch/python.h";

/// The directory, within the build directory, of the headers below.
const HEADERS_DIR: &str = "python-free";
const HEADERS: [(&str, &str); 2] = [
    ("Python.h", include_str!("python.h")),
    (TORCH_PYTHON_HEADER, include_str!("torch_python.h")),
];

impl Planner<'_> {
    /// Has `configure` write the headers, if any source needs them.
    pub(super) fn add_python_free_headers(&mut self) {
        if has_python_free_sources(&self.inputs) {
            let dir = self.roots.build.join(HEADERS_DIR);
            let texts = HEADERS.map(|(name, text)| (dir.join(name), text.to_owned()));
            self.plan.texts.extend(texts);
        }
    }

    /// The include path of a source of `python-free`, given that of its build target.
    pub(super) fn without_python(&self, mut dirs: Vec<PathBuf>) -> Vec<PathBuf> {
        dirs.retain(|dir| !self.inputs.python.include_dirs.contains(dir));
        dirs.insert(0, self.roots.build.join(HEADERS_DIR));
        dirs
    }
}

/// Makes roots of torch's header directories. Site directories are named by their position, and torch
/// may be in the first for one Python and in the second for another.
pub(super) fn with_torch_roots(mut roots: Roots, inputs: &PlanInputs) -> Roots {
    let mut uses = inputs.settings.targets.iter().flat_map(|it| &it.uses);
    if !has_python_free_sources(inputs) || !uses.any(|name| name.as_str() == "torch") {
        return roots;
    }
    // The build target that uses it reports a torch that is missing.
    let Ok(torch) = inputs.toolchain.dependency("torch") else {
        return roots;
    };
    let toolkit = inputs.toolchain.toolkit();
    let mut named = Vec::from_iter(toolkit.map(|it| &it.root));
    for (index, dir) in torch.include_dirs.iter().enumerate() {
        if !named.iter().any(|root| dir.starts_with(root)) {
            roots = roots.with(&format!("<torch-include{index}>"), dir);
            named.push(dir);
        }
    }
    roots
}

fn has_python_free_sources(inputs: &PlanInputs) -> bool {
    let mut sources = inputs.settings.targets.iter().flat_map(|it| &it.sources);
    sources.any(|source| source.is_python_free)
}
