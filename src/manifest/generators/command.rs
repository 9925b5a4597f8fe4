//! `command` tables.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::inputs::Dirs;
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::place::Located;
use crate::manifest::settings::CustomCommand;
use crate::manifest::tables::CommandTable;
use crate::manifest::values::required;

/// The absolute paths of the command's outputs, checked to be in the build's own directories.
pub fn outputs(
    table: &CommandTable,
    paths: &PathResolver,
    dirs: &Dirs,
) -> Result<Vec<Located<PathBuf>>> {
    required(table.outputs.first(), &table.place, "outputs")?;
    let mut outputs = Vec::new();
    for written in &table.outputs {
        let path = paths.absolute(written);
        if !is_inside(&path, dirs) {
            let name = path.file_name().unwrap_or_default().display();
            return Err(written.error(
                format!("`{written}` is not a file in the build directory"),
                format!(
                    "write to \"{{{{ dirs.generated }}}}/{name}\", \
                     so that the source tree stays clean"
                ),
            ));
        }
        outputs.push(written.place.holding(path));
    }
    Ok(outputs)
}

/// Whether `path` is below one of the two directories, and is neither of them.
fn is_inside(path: &Path, dirs: &Dirs) -> bool {
    let is_below = path.starts_with(&dirs.generated) || path.starts_with(&dirs.build);
    is_below && path != dirs.generated && path != dirs.build
}

/// Reads tables whose [`outputs`] have been checked.
pub fn read_all(tables: Vec<CommandTable>, paths: &PathResolver) -> Result<Vec<CustomCommand>> {
    tables.into_iter().map(|table| read(table, paths)).collect()
}

fn read(table: CommandTable, paths: &PathResolver) -> Result<CustomCommand> {
    let program = table.run.first().filter(|program| !program.is_empty());
    required(program, &table.place, "run")?;

    let outputs: Vec<PathBuf> = table
        .outputs
        .iter()
        .map(|output| paths.absolute(output))
        .collect();
    for input in &table.inputs {
        if outputs.contains(&paths.absolute(input)) {
            return Err(input.error(
                format!("`{input}` is this command's own output"),
                "remove it from `inputs`",
            ));
        }
    }

    // A glob or a directory may cover the command's own outputs, which is no mistake.
    let mut inputs = paths.expand_to_files(&table.inputs)?;
    inputs.retain(|input| !outputs.contains(input));
    Ok(CustomCommand {
        place: table.place,
        run: table.run,
        inputs,
        outputs,
    })
}
