//! `[[tool.xbuild.command]]`: the user's own commands, with declared inputs and outputs.
//!
//! Most run before anything is compiled. One that `uses` a target is added after the targets' steps,
//! and `order` decides who waits for it. `stage` gives it the packages with the built files in
//! place, through a `stage_job`, and `launch` leads its program to them.

mod launch;
mod order;
mod stage;
pub mod stage_job;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::launch::Launch;
use super::{Generator, protobuf};
use crate::manifest::{BuildTarget, BuildTargetKind, CustomCommand, Place, suggestion};
use crate::plan::usage::Used;
use crate::plan::{Cost, Discovery, Kind, Planner, Step, unique};
use crate::sys::paths::normalize;

const OWNER: &str = "command";

pub struct Commands;

/// Whether the step runs a `command` table, or stages the files for one.
pub fn is_command(step: &Step) -> bool {
    step.kind == Kind::Generate && step.owner == OWNER
}

impl Generator for Commands {
    fn add_steps(&self, planner: &mut Planner) -> Result<()> {
        let (_, early) = order::partition(&planner.inputs.settings.commands);
        for command in early {
            let step = command_step(planner, command, &UsedTables::default())?;
            planner.add_opaque(step);
        }
        Ok(())
    }

    fn add_steps_after_targets(&self, planner: &mut Planner) -> Result<()> {
        let (late, _) = order::partition(&planner.inputs.settings.commands);
        if late.is_empty() {
            return Ok(());
        }
        let mut staged = Vec::new();
        for &command in &late {
            let used = UsedTables::of(planner, command)?;
            let step = command_step(planner, command, &used)?;
            planner.add_opaque(step);
            if used.is_staged {
                staged.push((command, used));
            }
        }
        order::add_declared_waits(planner, &late);

        for (command, used) in &staged {
            stage::add_step(planner, command, used)?;
        }
        if !staged.is_empty() {
            let hook = launch::import_hook(planner);
            planner.plan.texts.push(hook);
        }
        order::add_implied_waits(planner, &late)
    }

    fn outputs_for_all(&self, planner: &Planner) -> Vec<PathBuf> {
        let (_, early) = order::partition(&planner.inputs.settings.commands);
        let outputs = early.into_iter().flat_map(CustomCommand::all_outputs);
        outputs.cloned().collect()
    }

    fn headers<'a>(&self, planner: &Planner<'a>) -> Vec<(PathBuf, &'a Place)> {
        let mut headers = Vec::new();
        for command in &planner.inputs.settings.commands {
            for path in &command.outputs {
                headers.push((path.clone(), &command.place));
            }
        }
        headers
    }
}

/// What a command's `uses` stands for.
#[derive(Default)]
struct UsedTables<'a> {
    /// The build targets that it names.
    build_targets: Vec<&'a BuildTarget>,
    /// The tables that it names, and those of the project that they use in turn.
    names: Vec<String>,
    /// The command gets `dirs.staged`. Executables alone can run where they were linked.
    is_staged: bool,
}

impl<'a> UsedTables<'a> {
    fn of(planner: &Planner<'a>, command: &CustomCommand) -> Result<Self> {
        let settings = planner.inputs.settings;
        let mut used = Self::default();
        for name in &command.uses {
            used.names.push(name.to_string());
            let usage = if let Some(target) = settings.targets.iter().find(|it| it.name == *name) {
                used.build_targets.push(target);
                planner.resolve_uses(target)?
            } else if let Some(project) = settings.cmake.iter().find(|it| it.name == *name) {
                planner.resolve_names(&project.uses)?
            } else {
                let targets = settings.targets.iter().map(|it| &it.name);
                let known = targets.chain(settings.cmake.iter().map(|it| &it.name));
                let known = Vec::from_iter(known.map(|it| it.as_str()));
                return Err(name.error(
                    format!("`{name}` is no extension, library, executable or `cmake` table here"),
                    suggestion(name, &known, "names"),
                ));
            };
            used.names
                .extend(usage.all.iter().filter_map(|it| match it {
                    Used::Library(library) => Some(library.name.to_string()),
                    Used::Generated(exports) => Some(exports.name.clone()),
                    Used::Outside(_) => None,
                }));
        }
        used.is_staged =
            used.executables().count() < command.uses.len() || command.names_staged_dir();
        Ok(used)
    }

    fn executables(&self) -> impl Iterator<Item = &'a BuildTarget> {
        let all = self.build_targets.iter().copied();
        all.filter(|it| matches!(it.kind, BuildTargetKind::Executable { .. }))
    }
}

fn command_step(planner: &Planner, command: &CustomCommand, used: &UsedTables) -> Result<Step> {
    let roots = &planner.roots;
    let Launch {
        emulator,
        program,
        search_paths,
    } = Launch::of(planner, command, used)?;
    let mut builder = planner.extend_command(Step::default());
    builder.args(emulator).keyed_as(
        program.path.display().to_string(),
        roots.portable_text(&command.run[0]),
    );
    for word in program.args.iter().chain(&command.run[1..]) {
        builder.keyed_as(word.clone(), roots.portable_text(word));
    }
    for output in command.all_outputs() {
        builder.key_only(roots.portable(output));
    }
    builder.env(&program.env).tool_files([program.path]);

    let mut after = command.after.clone();
    after.extend(used.build_targets.iter().map(|it| planner.binary_path(it)));
    after.extend(used.is_staged.then(|| command.staged_dir.clone()));
    Ok(Step {
        description: command.description.clone(),
        owner: OWNER.to_owned(),
        search_paths,
        inputs: inputs_of(planner, command),
        after,
        outputs: command.outputs.clone(),
        trees: command.output_dirs.clone(),
        discovery: Discovery::Observed,
        cost: Cost::guess(1.0, 200),
        ..builder.finish()
    })
}

/// The declared inputs of `command`, and the files that its arguments name, as `file` or as
/// `--option=file`, in case `inputs` forgets them.
fn inputs_of(planner: &Planner, command: &CustomCommand) -> Vec<PathBuf> {
    let arguments = command.run[1..].iter().map(String::as_str);
    let option_values = arguments
        .clone()
        .filter_map(|word| Some(word.split_once('=')?.1));

    let mut inputs = command.inputs.clone();
    for word in arguments.chain(option_values) {
        let path = normalize(&planner.roots.source.join(word));
        if can_be_input(planner, &path) {
            inputs.push(path);
        }
    }
    unique(inputs)
}

/// Whether `path` is a file of the user's, or one that `configure` or protoc makes.
fn can_be_input(planner: &Planner, path: &Path) -> bool {
    if !planner.is_in_build_dir(path) {
        return planner.is_file(path);
    }
    let settings = planner.inputs.settings;
    let mut from_configure = planner.plan.texts.iter().map(|(written, _)| written);
    let mut from_protoc = settings
        .protos
        .iter()
        .flat_map(|proto| protobuf::cpp_outputs(planner, proto));
    from_configure.any(|output| output == path) || from_protoc.any(|output| output == path)
}
