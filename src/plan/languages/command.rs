//! `[[tool.xbuild.command]]`: the user's own commands, with declared inputs and outputs.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Generator, protobuf};
use crate::manifest::{CustomCommand, Place};
use crate::plan::{Cost, Discovery, Planner, Step, unique};
use crate::sys::error::failure;
use crate::sys::paths::normalize;

pub struct Commands;

impl Generator for Commands {
    fn add_steps(&self, planner: &mut Planner) -> Result<()> {
        for command in &planner.inputs.settings.commands {
            let step = command_step(planner, command)?;
            planner.add_opaque(step);
        }
        Ok(())
    }

    fn outputs_for_all(&self, planner: &Planner) -> Vec<PathBuf> {
        let commands = planner.inputs.settings.commands.iter();
        commands
            .flat_map(|command| [&command.outputs[..], &command.output_dirs].concat())
            .collect()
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

fn command_step(planner: &Planner, command: &CustomCommand) -> Result<Step> {
    let roots = &planner.roots;
    let program = find_program(planner, command)?;
    let mut builder = planner.extend_command(Step::default());
    builder.keyed_as(
        program.display().to_string(),
        roots.portable_text(&command.run[0]),
    );
    for word in &command.run[1..] {
        builder.keyed_as(word.clone(), roots.portable_text(word));
    }
    for output in command.outputs.iter().chain(&command.output_dirs) {
        builder.key_only(roots.portable(output));
    }

    let interpreter = &planner.inputs.python.interpreter;
    if program == interpreter.executable {
        builder.env(&interpreter.env);
    }
    builder.tool_files([program]);

    Ok(Step {
        description: command.description.clone(),
        owner: "command".to_owned(),
        inputs: inputs_of(planner, command),
        after: command.after.clone(),
        outputs: command.outputs.clone(),
        trees: command.output_dirs.clone(),
        discovery: Discovery::Observed,
        cost: Cost::guess(1.0, 200),
        ..builder.finish()
    })
}

/// The program that `command` runs. One in the build directory need not exist yet.
fn find_program(planner: &Planner, command: &CustomCommand) -> Result<PathBuf> {
    let name = &command.run[0];
    let program = if name.contains('/') {
        Some(planner.roots.source.join(name))
    } else {
        planner.inputs.toolchain.which(name)
    };
    match program {
        Some(path) if planner.is_in_build_dir(&path) || planner.is_file(&path) => Ok(path),
        _ => {
            let message = format!("cannot find the program `{name}`");
            Err(failure(
                command.place.annotate(message),
                "install it, or give its path",
            ))
        }
    }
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
