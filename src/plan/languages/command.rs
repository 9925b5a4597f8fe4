//! `[[tool.xbuild.command]]`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Generator;
use crate::manifest::{CustomCommand, FileKind, Place};
use crate::plan::{Cost, Planner, Step, unique};
use crate::sys::error::failure;
use crate::sys::paths::normalize;

pub struct Commands;

impl Generator for Commands {
    fn add_steps(&self, planner: &mut Planner) -> Result<()> {
        for command in &planner.inputs.settings.commands {
            planner.command(command)?;
        }
        Ok(())
    }

    fn outputs_for_all(&self, planner: &Planner) -> Vec<PathBuf> {
        let commands = planner.inputs.settings.commands.iter();
        commands
            .flat_map(|command| command.outputs.clone())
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

impl Planner<'_> {
    fn command(&mut self, command: &CustomCommand) -> Result<()> {
        let name = &command.run[0];
        let program = if name.contains('/') {
            Some(self.roots.source.join(name))
        } else {
            self.inputs.toolchain.which(name)
        };
        let exists = |path: &Path| {
            path.starts_with(&self.roots.build)
                || self.inputs.files.kind(path) == Some(FileKind::File)
        };
        let Some(program) = program.filter(|path| exists(path)) else {
            return Err(failure(
                command
                    .place
                    .annotate(format!("cannot find the program `{name}`")),
                "install it, or give its path",
            ));
        };
        let env = if program == self.inputs.python.interpreter.executable {
            self.inputs.python.interpreter.env.clone()
        } else {
            Vec::new()
        };
        // A file that is named in the command is an input even if `inputs` forgets it.
        let values = command.run[1..]
            .iter()
            .filter_map(|word| Some(word.split_once('=')?.1));
        let named = command.run[1..].iter().map(String::as_str).chain(values);
        let named = named.map(|word| normalize(&self.roots.source.join(word)));
        let named: Vec<_> = named
            .filter(|path| !command.outputs.contains(path) && self.is_readable(path))
            .collect();
        self.add(Step {
            description: command
                .outputs
                .iter()
                .filter_map(|path| path.file_name()?.to_str())
                .collect::<Vec<_>>()
                .join(", "),
            owner: "command".to_owned(),
            command: [program.display().to_string()]
                .into_iter()
                .chain(command.run[1..].iter().cloned())
                .collect(),
            key: command
                .run
                .iter()
                .map(|word| self.roots.portable_text(word))
                .chain(command.outputs.iter().map(|path| self.roots.portable(path)))
                .collect(),
            env,
            tools: vec![program],
            inputs: unique(command.inputs.iter().cloned().chain(named)),
            outputs: command.outputs.clone(),
            cost: Cost::guess(1.0, 200),
            ..Step::default()
        });
        Ok(())
    }

    /// Whether this is a file of the user's, or one that the build makes before commands need it.
    fn is_readable(&self, path: &Path) -> bool {
        if !path.starts_with(&self.roots.build) {
            return self.inputs.files.kind(path) == Some(FileKind::File);
        }
        let outputs = self
            .inputs
            .settings
            .commands
            .iter()
            .flat_map(|command| &command.outputs);
        let is_compiled_from = |proto| {
            ["h", "cc"].iter().any(|end| {
                self.proto_cpp_files(proto, end)
                    .iter()
                    .any(|made| made == path)
            })
        };
        outputs
            .chain(self.plan.texts.iter().map(|(text, _)| text))
            .any(|made| made == path)
            || self.inputs.settings.protos.iter().any(is_compiled_from)
    }
}
