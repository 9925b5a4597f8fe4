//! The `import` statements of `.proto` files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::Proto;
use crate::plan::Planner;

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

/// Refuses the import of a file by another name than the one that its Python module is generated
/// under, which roots inside each other allow. protoc accepts it, and Python finds no such module.
pub fn refuse_second_names(planner: &Planner, proto: &Proto) -> Result<()> {
    let mut generated_as = HashMap::<&PathBuf, Vec<&Path>>::new();
    let tables = planner.inputs.settings.protos.iter();
    for table in tables.filter(|it| it.python.is_some()) {
        for source in &table.sources {
            let names = generated_as.entry(source).or_default();
            names.push(table.below_root(source));
        }
    }

    // What a step writes is never read, so that the plan is the same before and after a build.
    let is_readable = |path: &Path| !planner.is_in_build_dir(path) && planner.is_file(path);
    for source in proto.sources.iter().filter(|it| is_readable(it)) {
        let bytes = planner.inputs.files.read_bytes(source)?;
        for name in imported_names(&String::from_utf8_lossy(&bytes)) {
            let mut candidates = proto.roots.iter().map(|root| root.join(name));
            if let Some(file) = candidates.find(|it| is_readable(it))
                && let Some(names) = generated_as.get(&file)
                && !names.contains(&Path::new(name))
            {
                return Err(proto.place.error(
                    format!(
                        "{} imports {} as `{name}`, but its code is generated as `{}`",
                        planner.roots.spell(source),
                        planner.roots.spell(&file),
                        names[0].display()
                    ),
                    "a file is named from the first `root` that holds it: \
                     put the directory that the import starts from first, or change the import",
                ));
            }
        }
    }
    Ok(())
}
