//! Finds the Python packages and single-file modules that go in the wheel.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::Manifest;
use crate::manifest::path_resolver::{PathMatch, PathResolver};
use crate::manifest::place::Located;

/// The directories and `.py` files that the `packages` key lists.
pub fn listed(patterns: &[Located], paths: &PathResolver) -> Result<Vec<PathBuf>> {
    let hint = "name a package's directory or a .py file, starting from the project's directory";
    let mut packages = Vec::new();
    for PathMatch { path, .. } in paths.expand(patterns, Some(hint))? {
        if !is_module(&path) && !paths.is_directory(&path) {
            return Err(path.error(
                format!("{} is not a directory or a .py file", path.display()),
                "other files ship through [[tool.xbuild.files]]",
            ));
        }
        if paths.root.starts_with(&path.value) {
            return Err(path.error("a package cannot hold the project's own directory", hint));
        }
        packages.push(path.value);
    }
    Ok(packages)
}

/// The package that is named after the project, for a manifest with no `packages` key: a directory
/// with `__init__.py`, else a `.py` file, else a directory without one.
pub fn by_project_name(manifest: &Manifest, paths: &PathResolver) -> Option<PathBuf> {
    let as_written = manifest.name().replace(['-', '.'], "_");
    let normalized = manifest.name.escaped();
    let mut candidates = Vec::new();
    for parent in ["src", "", "python"] {
        for name in [&as_written, &normalized] {
            candidates.push(paths.root.join(parent).join(name));
        }
    }

    let has_init = |dir: &&PathBuf| paths.exists(&dir.join("__init__.py"));
    if let Some(package) = candidates.iter().find(has_init) {
        return Some(package.clone());
    }
    let mut modules = candidates.iter().map(|path| path.with_extension("py"));
    if let Some(module) = modules.find(|path| paths.exists(path)) {
        return Some(module);
    }
    candidates.into_iter().find(|path| paths.is_directory(path))
}

/// The directory in the wheel for a library or executable without `dest`: the first package's, or
/// the wheel's root if there are only `.py` files. `None` if there is neither.
pub fn default_dest(packages: &[PathBuf]) -> Option<String> {
    match packages.iter().find(|path| !is_module(path)) {
        Some(directory) => {
            let name = directory.file_name().unwrap_or_default();
            Some(name.to_string_lossy().into_owned())
        }
        None if packages.is_empty() => None,
        None => Some(String::new()),
    }
}

fn is_module(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "py")
}
