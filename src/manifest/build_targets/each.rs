//! `each`, which makes one extension for each file of a glob: finds the files, and names them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::sources;
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::paths;
use crate::manifest::place::Located;
use crate::manifest::resolve::packages::{PACKAGE_MARKERS, is_package_parent};
use crate::manifest::settings::SourceFile;
use crate::manifest::tables::ExtensionTable;
use crate::spec::entry_points::is_dotted_identifier;
use crate::sys::paths::relative;

/// One of the extensions of an `each` table.
pub struct Module {
    /// The dotted name, at the place of the pattern that selected the file.
    pub name: Located,
    pub file: SourceFile,
}

/// The extensions for the files that `patterns` select: at least one. `name` is the table's key, in
/// which `*` stands for a file's stem.
pub fn modules(
    patterns: Located<Vec<Located>>,
    name: Option<&Located>,
    packages: &[PathBuf],
    paths: &PathResolver,
) -> Result<Vec<Module>> {
    if let Some(name) = name {
        check_name_pattern(name)?;
    }
    let mut modules = Vec::new();
    let mut file_of_name = HashMap::new();
    for file in sources::expand(patterns.value, paths)? {
        let shown = paths::shown(&file.path, paths.root);
        let module = name_of(&file, name, packages, paths)?;
        if let Some(other) = file_of_name.insert(module.clone(), shown.clone()) {
            return Err(file.error(
                format!("{other} and {shown} would both be the extension `{module}`"),
                format!("rename one, or leave it out with \"!{shown}\""),
            ));
        }
        modules.push(Module {
            name: file.place.holding(module),
            file: file.value,
        });
    }
    if modules.is_empty() {
        let hint = "list a path or glob of the files to compile, one for each extension";
        return Err(patterns.place.error("`each` selects no source", hint));
    }
    Ok(modules)
}

/// The names from which the default `packages` follow.
pub fn provisional_names(tables: &[ExtensionTable], paths: &PathResolver) -> Result<Vec<Located>> {
    let mut names = Vec::new();
    for table in tables {
        let Some(each) = &table.each else {
            names.extend(table.name.clone());
            continue;
        };
        for file in sources::expand(each.value.0.clone(), paths)? {
            let name = provisional_name(&file.path, table.name.as_ref(), paths);
            names.extend(name.map(|name| file.place.holding(name)));
        }
    }
    Ok(names)
}

/// The name of `file`'s extension, if that can be told before the packages are known. `pattern` is
/// the table's `name`.
pub fn provisional_name(
    file: &Path,
    pattern: Option<&Located>,
    paths: &PathResolver,
) -> Option<String> {
    if let Some(pattern) = pattern {
        return Some(pattern.replace('*', &stem(file)));
    }
    // The name of a package that lies deeper could be that of another, such as `tests`.
    let top = marked_package(file, paths)?;
    is_package_parent(top.parent()?, paths).then(|| name_below(top, file))
}

/// The outermost directory above `file` that is marked as a package. Those between need no marker.
fn marked_package<'f>(file: &'f Path, paths: &PathResolver) -> Option<&'f Path> {
    let is_marked = |dir: &&Path| PACKAGE_MARKERS.iter().any(|it| paths.exists(&dir.join(it)));
    // A stray `src/__init__.py` does not make `src` a package.
    let is_above = |dir: &Path| paths.root.starts_with(dir) || is_package_parent(dir, paths);
    let dirs = file.ancestors().skip(1).take_while(|dir| !is_above(dir));
    dirs.filter(is_marked).last()
}

/// The dotted name of `file`, which lies in the top-level package `top`.
fn name_below(top: &Path, file: &Path) -> String {
    let below = relative(top.parent().unwrap_or(top), file).with_extension("");
    // A dot in a file's or directory's name must not pass for the start of a submodule.
    below.to_string_lossy().replace('.', "-").replace('/', ".")
}

fn stem(file: &Path) -> Cow<'_, str> {
    file.file_stem().unwrap_or_default().to_string_lossy()
}

/// The top-level package that `file` is named by: one of `packages`, or else a marked directory.
fn package_of<'f>(
    file: &'f Located<SourceFile>,
    packages: &'f [PathBuf],
    paths: &PathResolver,
) -> Result<&'f Path> {
    if let Some(package) = packages.iter().find(|it| file.path.starts_with(it)) {
        return Ok(package);
    }
    let shown = paths::shown(&file.path, paths.root);
    let Some(top) = marked_package(&file.path, paths) else {
        return Err(file.error(
            format!("{shown} lies in no package, so its extension has no name"),
            "add a `name` such as \"demo.*\", where `*` is the file's stem; \
             `name = \"*\"` makes top-level modules",
        ));
    };
    // A tree of sources may mirror a package that ships from another directory.
    let is_mirror = packages.iter().any(|it| it.file_name() == top.file_name());
    if !is_mirror && paths.exists(&top.join("__init__.py")) {
        return Err(file.error(
            format!(
                "{shown} lies in the package {}, which is not in the wheel",
                paths::shown(top, paths.root)
            ),
            "list that directory in `packages`, or the namespace package above it; \
             or add a `name` such as \"demo.*\"",
        ));
    }
    Ok(top)
}

fn check_name_pattern(name: &Located) -> Result<()> {
    if name.contains('*') && is_dotted_identifier(&name.replace('*', "x")) {
        return Ok(());
    }
    Err(name.error(
        format!("`{name}` cannot name the extensions of `each`"),
        "write `*` for each file's stem, as in \"demo.ops.*\", \
         or leave `name` out to name each file by its place in its package",
    ))
}

fn name_of(
    file: &Located<SourceFile>,
    pattern: Option<&Located>,
    packages: &[PathBuf],
    paths: &PathResolver,
) -> Result<String> {
    let shown = paths::shown(&file.path, paths.root);
    let stem = stem(&file.path);
    let name = match pattern {
        Some(pattern) => pattern.replace('*', &stem),
        None => name_below(package_of(file, packages, paths)?, &file.path),
    };
    if stem.contains('.') || !is_dotted_identifier(&name) {
        return Err(file.error(
            format!("Python could not import an extension that is named after {shown}"),
            format!(
                "use only letters, digits and `_` in its path, or leave it out with \"!{shown}\""
            ),
        ));
    }
    Ok(name)
}
