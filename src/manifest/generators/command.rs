//! `command` tables.
//!
//! An output is a path, a directory or a glob. The files of the last two are *unlisted*: they are not
//! known until the command has run, so a glob that searches them has to wait for it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::expressions::{Evaluator, KeyFilter};
use crate::manifest::inputs::Dirs;
use crate::manifest::path_resolver::{PathPattern, PathResolver};
use crate::manifest::patterns::compile_glob;
use crate::manifest::place::Located;
use crate::manifest::settings::CustomCommand;
use crate::manifest::tables::CommandTable;
use crate::manifest::values::{non_empty, required};
use crate::sys::digest::Digest;
use crate::sys::paths::normalize;

/// One entry of a command's `outputs`.
pub struct Output {
    pub pattern: PathPattern,
    /// The path by which other steps wait for it. For a glob, that is an empty directory.
    pub path: Located<PathBuf>,
    pub is_unlisted: bool,
}

/// A command whose outputs are known. Its inputs can be read once those of all commands are.
pub struct DeclaredCommand {
    table: CommandTable,
    staged_dir: PathBuf,
    pub outputs: Vec<Output>,
}

/// Reads the tables one by one, since each has its own `dirs.staged`.
pub fn read_tables(
    evaluator: &Evaluator,
    paths: &PathResolver,
    dirs: &Dirs,
) -> Result<Vec<DeclaredCommand>> {
    let mut commands = Vec::new();
    for (written, number) in evaluator.unevaluated_tables("command")?.iter().zip(1..) {
        let staged_dir = dirs.build.join(format!("staged/{number}"));
        let mut evaluator = evaluator.clone();
        evaluator.define_dir("staged", &staged_dir);
        if let Some(table) = evaluator.read_table(written, KeyFilter::All)? {
            commands.push(DeclaredCommand {
                outputs: outputs(&table, paths, dirs)?,
                table,
                staged_dir,
            });
        }
    }
    Ok(commands)
}

/// The command's outputs, checked to be in the build's own directories.
fn outputs(table: &CommandTable, paths: &PathResolver, dirs: &Dirs) -> Result<Vec<Output>> {
    required(table.outputs.first(), &table.place, "outputs")?;
    let mut outputs = Vec::new();
    for written in &table.outputs {
        let mut path = paths.absolute(written);
        if path == dirs.generated || path == dirs.build {
            return Err(written.error(
                format!("`{written}` is shared with other steps"),
                "name a file or directory below it, such as \"{{ dirs.generated }}/tables/\"",
            ));
        }
        let Ok(inside) = path.strip_prefix(&dirs.build).map(Path::to_owned) else {
            let name = path.file_name().unwrap_or_default().display();
            return Err(written.error(
                format!("`{written}` is not a file in the build directory"),
                format!(
                    "write to \"{{{{ dirs.generated }}}}/{name}\", \
                     so that the source tree stays clean"
                ),
            ));
        };

        // `?` and `[` alone make no glob, so that such a name goes on meaning its file.
        let pattern = if inside.to_string_lossy().contains('*') {
            let literal = inside
                .iter()
                .take_while(|it| !it.to_string_lossy().contains('*'))
                .count();
            let depth = inside.iter().count() - literal;
            let base = path.ancestors().nth(depth).unwrap_or(&path).to_owned();
            if base == dirs.build {
                return Err(written.error(
                    format!("`{written}` could match xbuild's own files"),
                    "write to `dirs.generated`, or to a directory below `dirs.build`",
                ));
            }
            let glob = compile_glob(&path.strip_prefix(&base)?.to_string_lossy(), written)?;
            let name = Digest::of_value(&inside).to_string();
            path = dirs.build.join("commands").join(&name[..16]);
            PathPattern::glob_below(&base, glob)
        } else {
            PathPattern::spelled_out(&path)
        };
        outputs.push(Output {
            is_unlisted: written.ends_with('/') || pattern.glob().is_some(),
            pattern,
            path: written.place.holding(path),
        });
    }
    Ok(outputs)
}

pub fn read_all(commands: &[DeclaredCommand], paths: &PathResolver) -> Result<Vec<CustomCommand>> {
    let all: Vec<_> = commands.iter().flat_map(|it| &it.outputs).collect();
    commands.iter().map(|it| read(it, &all, paths)).collect()
}

fn read(
    declared: &DeclaredCommand,
    of_all_commands: &[&Output],
    paths: &PathResolver,
) -> Result<CustomCommand> {
    let DeclaredCommand {
        table,
        staged_dir,
        outputs: own,
    } = declared;
    if let Some(inside) = own
        .iter()
        .find(|it| it.pattern.base().starts_with(staged_dir))
    {
        return Err(inside.path.error(
            "`dirs.staged` is for the command to read",
            "write to another directory below `dirs.build`, and ship that with [[tool.xbuild.files]]",
        ));
    }
    let program = table.run.first().filter(|program| !program.is_empty());
    required(program, &table.place, "run")?;
    let is_own = |path: &Path| own.iter().any(|output| output.path.value == path);

    // What other commands write need only be waited for, since a command is observed.
    let mut wanted = Vec::new();
    let mut listed = Vec::new();
    for input in &table.inputs {
        if is_own(&paths.absolute(input)) {
            return Err(input.error(
                format!("`{input}` is this command's own output"),
                "remove it from `inputs`",
            ));
        }
        if input.starts_with('!') {
            listed.push(input.clone());
            continue;
        }
        let pattern = paths.pattern(input, input)?;
        let is_in_build = !paths.root.starts_with(pattern.base());
        let is_unlisted_dir =
            pattern.glob().is_none() && paths.holds_unlisted_outputs(pattern.base());
        if is_in_build && (is_unlisted_dir || paths.needs_unlisted_outputs(&pattern)) {
            wanted.push(pattern);
        } else {
            listed.push(input.clone());
        }
    }
    let mut inputs = paths.expand_to_files(&listed)?;
    let is_written = |path: &PathBuf| of_all_commands.iter().any(|it| it.pattern.matches(path));
    let values = table
        .run
        .iter()
        .filter_map(|word| Some(word.split_once('=')?.1));
    let arguments = table.run.iter().map(String::as_str).chain(values);
    let mut named: Vec<_> = inputs.extract_if(.., |input| is_written(input)).collect();
    named.extend(
        arguments
            .map(|word| normalize(&paths.root.join(word)))
            .filter(is_written),
    );
    // A glob or a directory may cover the command's own outputs, which is no mistake.
    let is_anothers =
        |path: &Path| !is_own(path) && of_all_commands.iter().any(|it| it.path.value == path);
    named
        .retain(|path| is_anothers(path) || !own.iter().any(|output| output.pattern.matches(path)));
    wanted.extend(named.iter().map(|path| PathPattern::spelled_out(path)));

    let awaited = of_all_commands.iter().filter(|output| {
        !is_own(&output.path) && wanted.iter().any(|it| it.overlaps(&output.pattern))
    });
    let (unlisted, spelled_out): (Vec<_>, Vec<_>) = own.iter().partition(|it| it.is_unlisted);
    let paths_of = |outputs: &[&Output]| outputs.iter().map(|it| it.path.value.clone()).collect();
    let globs = unlisted.iter().filter(|it| it.pattern.glob().is_some());
    let names = table
        .outputs
        .iter()
        .filter_map(|it| Path::new(it.as_str()).file_name()?.to_str());
    let command = CustomCommand {
        description: Vec::from_iter(names).join(", "),
        place: table.place.clone(),
        run: table.run.clone(),
        inputs,
        after: paths_of(&Vec::from_iter(awaited.copied())),
        outputs: paths_of(&spelled_out),
        output_dirs: paths_of(&unlisted),
        glob_dirs: globs.map(|it| it.pattern.base().to_owned()).collect(),
        written: own.iter().map(|it| it.pattern.clone()).collect(),
        uses: non_empty(table.uses.clone()),
        staged_dir: staged_dir.clone(),
    };
    if command.uses.is_empty() && command.names_staged_dir() {
        return Err(command.place.error(
            "`dirs.staged` holds what a command `uses`, and this one uses nothing",
            "add `uses`, with the names of the targets that it needs",
        ));
    }
    Ok(command)
}
