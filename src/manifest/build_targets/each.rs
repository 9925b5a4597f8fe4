//! `each`, which makes one extension for each file of a glob: finds the files, and names them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::sources;
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::place::Located;
use crate::manifest::settings::SourceFile;
use crate::manifest::tables::ExtensionTable;
use crate::spec::entry_points::is_dotted_identifier;

/// The files that make a directory a package.
const PACKAGE_MARKERS: [&str; 3] = ["__init__.py", "__init__.pyx", "__init__.pxd"];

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
        let shown = sources::shown(&file.path, paths);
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

/// The names from which the default `packages` follow: each table's `name`, which may hold a `*`,
/// or else those of its files as far as they can be told without the packages.
pub fn provisional_names(tables: &[ExtensionTable], paths: &PathResolver) -> Result<Vec<Located>> {
    let mut names = Vec::new();
    for table in tables {
        if let Some(name) = &table.name {
            names.push(name.clone());
        } else if let Some(each) = &table.each {
            for file in sources::expand(each.value.0.clone(), paths)? {
                let name = name_in_package(&file.path, &[], paths);
                names.extend(name.map(|name| file.place.holding(name)));
            }
        }
    }
    Ok(names)
}

/// The dotted name that Python would import `file` by, if it lies in one of `packages` or in a
/// directory tree that is marked as a package.
pub fn name_in_package(file: &Path, packages: &[PathBuf], paths: &PathResolver) -> Option<String> {
    let is_marked = |dir: &&Path| PACKAGE_MARKERS.iter().any(|it| paths.exists(&dir.join(it)));
    let top = match packages.iter().find(|package| file.starts_with(package)) {
        Some(package) => package.as_path(),
        None => {
            let dirs = file.ancestors().skip(1);
            let dirs = dirs.take_while(|dir| !paths.root.starts_with(dir));
            // A package's subdirectories need no marker of their own.
            let dirs = dirs.skip_while(|dir| !is_marked(dir));
            dirs.take_while(is_marked).last()?
        }
    };
    let below = file.strip_prefix(top.parent()?).ok()?.with_extension("");
    // A dot in a file's or directory's name must not pass for the start of a submodule.
    Some(below.to_string_lossy().replace('.', "-").replace('/', "."))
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
    let shown = sources::shown(&file.path, paths);
    let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
    let name = match pattern {
        Some(pattern) => pattern.replace('*', &stem),
        None => name_in_package(&file.path, packages, paths).ok_or_else(|| {
            file.error(
                format!("{shown} lies in no package, so its extension has no name"),
                "add a `name` such as \"demo.*\", where `*` is the file's stem; \
                 `name = \"*\"` makes top-level modules",
            )
        })?,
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
