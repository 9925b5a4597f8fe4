//! `[[tool.xbuild.command]]`.

use std::path::Path;

use anyhow::Result;

use super::{Cost, Planner, Step};
use crate::manifest::{Command, FileKind};
use crate::sys::error::failure;

impl Planner<'_> {
    pub(super) fn command(&mut self, command: &Command) -> Result<()> {
        let name = &command.run[0];
        let program =
            if name.contains('/') { Some(self.roots.source.join(name)) } else { self.brief.toolchain.which(name) };
        let exists =
            |path: &Path| path.starts_with(&self.roots.build) || self.brief.files.kind(path) == Some(FileKind::File);
        let Some(program) = program.filter(|path| exists(path)) else {
            return Err(failure(
                command.place.annotate(format!("cannot find the program `{name}`")),
                "install it, or give its path",
            ));
        };
        let env = if program == self.brief.python.executable { self.brief.python.env.clone() } else { Vec::new() };
        // A script that is named in the command is an input even if `inputs` forgets it.
        let named = command.run[1..].iter().map(|word| crate::sys::paths::normalize(&self.roots.source.join(word)));
        let named = named.filter(|path| !path.starts_with(&self.roots.build) && exists(path));
        self.add(Step {
            label: command.outputs.iter().filter_map(|path| path.file_name()?.to_str()).collect::<Vec<_>>().join(", "),
            owner: "command".to_owned(),
            command: [program.display().to_string()].into_iter().chain(command.run[1..].iter().cloned()).collect(),
            key: command
                .run
                .iter()
                .map(|word| self.roots.portable_text(word))
                .chain(command.outputs.iter().map(|path| self.roots.portable(path)))
                .collect(),
            env,
            tools: vec![program],
            inputs: super::unique(command.inputs.iter().cloned().chain(named)),
            outputs: command.outputs.clone(),
            cost: Cost::guess(1.0, 200),
            ..Step::default()
        });
        Ok(())
    }
}
