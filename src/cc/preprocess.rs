//! Runs a command's preprocessor by itself, for what the compile does not show: the system's
//! headers under `-MMD`, and whether the code asks for a path or for the time.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::command::Driver;
use super::compile::Compile;
use super::evidence::TIME_MACROS;
use super::store::scratch_dir;
use crate::detect::DryRunLog;
use crate::exec::prerequisites;
use crate::sys::lists::unique;
use crate::sys::process::output_of;

/// What the preprocessor gives. For nvcc, it is that of the host's pass and of each GPU's.
pub struct Preprocessed {
    /// The code without line markers, and with [`marker_for`] in place of each time.
    pub text: Vec<u8>,
    /// Every file that was read.
    pub files: Vec<String>,
}

/// What one of [`TIME_MACROS`] expands to in [`Preprocessed::text`].
pub fn marker_for(name: &str) -> String {
    format!("\"xbuild marker {name}\"")
}

impl Compile<'_> {
    pub fn preprocess(&self) -> Result<Preprocessed> {
        let scratch = scratch_dir(self.cache)?;
        let depfile = scratch.path().join("all.d");
        let mut text = Vec::new();
        let mut files = Vec::new();
        for mut command in self.preprocessor_commands()? {
            command
                .args(["-P", "-w", "-MD", "-MT", "all", "-MF"])
                .arg(&depfile);
            command.args(TIME_MACROS.map(|name| format!("-D{name}={}", marker_for(name))));
            let output = output_of(&mut command).ok();
            text.extend(
                output
                    .context("it cannot be preprocessed by itself")?
                    .stdout,
            );
            files.extend(prerequisites(&fs_err::read_to_string(&depfile)?));
        }
        Ok(Preprocessed {
            text,
            files: unique(files),
        })
    }

    /// The commands that print the preprocessed code. They do without any launcher.
    fn preprocessor_commands(&self) -> Result<Vec<Command>> {
        let mut command = self.env.command(&self.program.path);
        if self.program.driver == Driver::Gcc {
            command.args(&self.line.preprocessor_args).arg("-E");
            return Ok(vec![command]);
        }

        // `nvcc -E` shows only one GPU's half of the code.
        let log = DryRunLog::new(&output_of(command.args(self.args()).arg("--dryrun"))?.stderr);
        let mut commands = Vec::new();
        for words in log.preprocessor_commands() {
            let [program, args @ .., option, _output] = &words[..] else {
                continue;
            };
            ensure!(option == "-o", "nvcc's commands are not understood");
            let mut command = self.env.command(program);
            command
                .args(args)
                .envs(log.setting("PATH").map(|path| ("PATH", path)));
            commands.push(command);
        }
        ensure!(!commands.is_empty(), "nvcc's commands are not understood");
        Ok(commands)
    }
}
