//! Finds the Python whose environment has the editable install.

use std::path::{Path, PathBuf};

use super::record::InstalledVariant;
use crate::detect::{Python, entries};
use crate::pipeline::{Context, Request};

/// Where uv and most users put a project's environment. uv builds with a temporary Python, so the
/// record does not lead there.
const PROJECTS_PYTHON: &str = ".venv/bin/python";

impl Request {
    /// Without `--python`, and unless the default Python has the install, asks for one that does.
    pub fn choose_python_with_install(&mut self, context: &Context) {
        let editable_dir = self.editable_dir();
        let has_install = |request: &[String]| {
            let pythons = context.toolbox.pythons(request).unwrap_or_default();
            pythons.iter().any(|it| imports_from(it, &editable_dir))
        };
        if !self.axes.pythons.is_empty() || !editable_dir.exists() || has_install(&[]) {
            return;
        }

        let trees = entries(&editable_dir).into_iter().filter(|it| it.is_dir());
        let recorded = trees.filter_map(|tree| InstalledVariant::read(&tree)?.python);
        let candidates = recorded
            .chain([self.project.join(PROJECTS_PYTHON)])
            .filter(|path| path.is_file())
            .map(|path| path.display().to_string());
        let candidates = Vec::from_iter(candidates);
        let chosen = candidates
            .iter()
            .find(|it| has_install(std::slice::from_ref(it)));
        if let Some(python) = chosen {
            let note = format!("Using {python}, which has the editable install");
            context.progress.note(&note);
            self.axes.pythons.push(python.clone());
            return;
        }

        // The record is written with the wheel, which pip may be about to install.
        for candidate in candidates {
            for python in context.toolbox.pythons(&[candidate]).unwrap_or_default() {
                python
                    .site_dirs
                    .paths()
                    .for_each(|dir| context.inputs.listed(dir));
            }
        }
    }
}

/// Whether the environment has the `.pth` file of an install, whose first line names its tree.
fn imports_from(python: &Python, editable_dir: &Path) -> bool {
    let Ok(tree) = editable_dir.join(python.abi.tag()).canonicalize() else {
        return false;
    };
    let leads_to_tree = |file: PathBuf| {
        let text = std::fs::read_to_string(file).unwrap_or_default();
        let named = Path::new(text.lines().next().unwrap_or_default());
        named.canonicalize().is_ok_and(|it| it == tree)
    };
    let installed = python.site_dirs.paths().flat_map(entries);
    installed
        .filter(|file| file.to_string_lossy().ends_with("_editable.pth"))
        .any(leads_to_tree)
}
