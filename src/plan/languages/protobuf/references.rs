//! The `import` statements of `.proto` files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use crate::manifest::Proto;
use crate::plan::{Planner, with_suffix};

/// The names that `text` imports, in statements that begin a line or follow another.
pub fn imported_names(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|it| !it.trim().starts_with("//"));
    lines.flat_map(|it| it.split(';')).filter_map(|statement| {
        let operand = statement.trim().strip_prefix("import")?;
        let quoted = operand.trim_start_matches(|c: char| c.is_alphabetic() || c.is_whitespace());
        let inside = quoted.strip_prefix(['"', '\''])?;
        Some(inside.split_once(['"', '\''])?.0)
    })
}

/// Checks that Python will find a module for each file of the project that `proto`'s files import.
///
/// Roots inside each other allow the import of a file by another name than the one that its module
/// is generated under. protoc accepts that.
pub fn check_python_imports(planner: &mut Planner, proto: &Proto) -> Result<()> {
    let mut generated_as = HashMap::<&PathBuf, Vec<&Path>>::new();
    for (table, source) in python_sources(planner) {
        let names = generated_as.entry(source).or_default();
        names.push(table.below_root(source));
    }

    // What a step writes is never read, so that the plan is the same before and after a build.
    let is_readable = |path: &Path| !planner.is_in_build_dir(path) && planner.is_file(path);
    let mut without_module = IndexMap::new();
    for source in proto.sources.iter().filter(|it| is_readable(it)) {
        let bytes = planner.inputs.files.read_bytes(source)?;
        for name in imported_names(&String::from_utf8_lossy(&bytes)) {
            let mut candidates = proto.roots.iter().map(|root| root.join(name));
            let Some(file) = candidates.find(|it| is_readable(it)) else {
                continue;
            };
            let [importer, imported] = [source, &file].map(|it| planner.roots.spell(it));
            match generated_as.get(&file) {
                Some(names) if !names.contains(&Path::new(name)) => {
                    return Err(proto.place.error(
                        format!(
                            "{importer} imports {imported} as `{name}`, but its code is generated as `{}`",
                            names[0].display()
                        ),
                        "a file is named from the first `root` that holds it: \
                         put the directory that the import starts from first, or change the import",
                    ));
                }
                None if file.starts_with(&planner.roots.source)
                    && !has_module_elsewhere(planner, name, &file) =>
                {
                    without_module.entry(imported).or_insert(importer);
                }
                _ => {}
            }
        }
    }
    for (imported, importer) in without_module {
        planner.warn(format!(
            "{importer} imports {imported}, for which no `proto` table generates Python; \
             add it to `sources`, unless one of the `dependencies` has its module"
        ));
    }
    Ok(())
}

/// Projects keep copies of Google's files, whose modules come from PyPI, and some commit their own.
fn has_module_elsewhere(planner: &Planner, name: &str, file: &Path) -> bool {
    name.starts_with("google/")
        || planner.is_file(&with_suffix(&file.with_extension(""), "_pb2.py"))
}

/// Warns of other tables' files that have the name of one of `proto`'s.
pub fn warn_of_shared_names(planner: &mut Planner, proto: &Proto) {
    let own = proto.sources.iter().map(|it| (proto.below_root(it), it));
    let own = HashMap::<_, _>::from_iter(own);
    for (table, other) in python_sources(planner) {
        if let Some(source) = own.get(table.below_root(other)).filter(|it| **it < other) {
            planner.warn(format!(
                "{} and {} are both `{}` to protobuf, so no process can import both modules; \
                 rename one, or give them a common `root`",
                planner.roots.spell(source),
                planner.roots.spell(other),
                table.below_root(other).display()
            ));
        }
    }
}

/// Each file that gets a Python module, with its table.
fn python_sources<'a>(
    planner: &Planner<'a>,
) -> impl Iterator<Item = (&'a Proto, &'a PathBuf)> + use<'a> {
    let tables = planner.inputs.settings.protos.iter();
    let tables = tables.filter(|it| it.python.is_some());
    tables.flat_map(|table| table.sources.iter().map(move |source| (table, source)))
}
