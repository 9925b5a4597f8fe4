//! Finds the Python packages and single-file modules that go in the wheel.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::Manifest;
use crate::manifest::path_resolver::{PathMatch, PathPattern, PathResolver};
use crate::manifest::place::Located;
use crate::sys::glob::Glob;

/// The directories of a project in which packages are looked for, in order.
const PACKAGE_PARENTS: [&str; 3] = ["src", "", "python"];

/// The files that make a directory a package, to Python or to Cython.
pub const PACKAGE_MARKERS: [&str; 3] = ["__init__.py", "__init__.pyx", "__init__.pxd"];

pub struct Packages {
    /// Directories and `.py` files. Each lands in the wheel's root under its file name.
    pub paths: Vec<PathBuf>,
    /// The directory in the wheel for a library or executable without `dest`: the first package's,
    /// or the wheel's root if there are only `.py` files. `None` if there is neither.
    pub default_dest: Option<String>,
}

impl Packages {
    fn new(paths: Vec<PathBuf>) -> Self {
        let default_dest = match paths.iter().find(|path| !is_module(path)) {
            Some(directory) => Some(import_name(directory)),
            None if paths.is_empty() => None,
            None => Some(String::new()),
        };
        Self {
            paths,
            default_dest,
        }
    }
}

/// The directories and `.py` files that the `packages` key lists.
pub fn listed(patterns: &[Located], paths: &PathResolver) -> Result<Packages> {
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
    Ok(Packages::new(packages))
}

/// The packages of a manifest with no `packages` key: the one that is named after the project, and
/// those that the `extensions` are part of.
pub fn by_default(
    manifest: &Manifest,
    extensions: &[Located],
    paths: &PathResolver,
) -> Result<Packages> {
    let mut packages = Packages::new(Vec::from_iter(by_project_name(manifest, paths)));
    for extension in extensions {
        if let Some((package, _)) = extension.rsplit_once('.') {
            add_package(&mut packages, package, paths)?;
        }
    }

    // The project `acme.one` or `acme-one` may be part of the namespace `acme`.
    let name = manifest.name.normalized();
    let mut guesses =
        Vec::from_iter(is_under_namespace(&name, paths).then(|| name.replace('-', ".")));
    // The extension `_demo` usually serves the package `demo`, as does the project `python-demo`.
    let served = extensions.iter().filter_map(|name| name.strip_prefix('_'));
    let unadorned = name
        .strip_prefix("python-")
        .or(name.strip_suffix("-python"));
    guesses.extend(served.chain(unadorned).map(|name| name.replace('-', "_")));
    for guess in guesses {
        if packages.paths.is_empty() {
            add_package(&mut packages, &guess, paths)?;
        }
    }
    Ok(packages)
}

/// Whether `dir` is one of those in which packages are looked for.
pub fn is_package_parent(dir: &Path, paths: &PathResolver) -> bool {
    PACKAGE_PARENTS.iter().any(|it| paths.root.join(it) == dir)
}

/// Whether the project has a directory such as `src/acme/one` for the name `acme-one`.
fn is_under_namespace(name: &str, paths: &PathResolver) -> bool {
    let directory = |parent| paths.root.join(parent).join(name.replace('-', "/"));
    name.contains('-')
        && PACKAGE_PARENTS
            .map(directory)
            .iter()
            .any(|dir| paths.is_directory(dir))
}

/// Adds the top-level package of the `dotted` one, if the project has Python code for it.
fn add_package(packages: &mut Packages, dotted: &str, paths: &PathResolver) -> Result<()> {
    let parts: Vec<&str> = dotted.split('.').collect();
    let is_known = packages.paths.iter().any(|it| import_name(it) == parts[0]);
    if is_known || parts[0].is_empty() || dotted.contains('/') {
        return Ok(());
    }
    let parents = PACKAGE_PARENTS.map(|parent| paths.root.join(parent));

    // The outermost package with an `__init__.py` is the project's own. Others share what is above.
    let mut own = (1..=parts.len())
        .flat_map(|depth| parents.iter().map(move |parent| (parent, depth)))
        .map(|(parent, depth)| (parent, parts[..depth].join("/")))
        .find(|(parent, dir)| paths.exists(&parent.join(dir).join("__init__.py")));
    for parent in &parents {
        if own.is_none() && has_python_files(&parent.join(parts.join("/")), paths)? {
            own = Some((parent, parts.join("/")));
        }
    }

    if let Some((parent, dir)) = own {
        packages.paths.push(parent.join(parts[0]));
        packages.default_dest.get_or_insert(dir);
    }
    Ok(())
}

/// Whether a `.py` file lies in `directory`, at any depth.
pub fn has_python_files(directory: &Path, paths: &PathResolver) -> Result<bool> {
    let pattern = PathPattern::glob_below(directory, Glob::new("**/*.py")?);
    Ok(!paths.matching(&pattern)?.is_empty())
}

/// The package that is named after the project: a directory with `__init__.py`, else a `.py` file,
/// else a directory without one.
fn by_project_name(manifest: &Manifest, paths: &PathResolver) -> Option<PathBuf> {
    let as_written = manifest.name().replace(['-', '.'], "_");
    let normalized = manifest.name.escaped();
    let mut candidates = Vec::new();
    for parent in PACKAGE_PARENTS {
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

/// The name by which Python imports the package or module at `path`.
pub fn import_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(".py").to_owned()
}

fn is_module(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "py")
}
