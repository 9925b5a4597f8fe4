//! Runs the programs whose output a manifest reads with `run`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::watch::InputLog;
use crate::detect::not_found;
use crate::manifest::Invocation;
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::sys::process::{Limits, command_line, limited_output_of};
use crate::sys::text::MAX_TEXT_SIZE;

/// Nothing is shown while the manifest is read, so a program that hangs must not do so for ever.
const LIMITS: Limits = Limits {
    time: Duration::from_secs(300),
    bytes: MAX_TEXT_SIZE as usize,
};

/// What the program prints when it runs in the project at `root`.
pub fn program_output(
    invocation: &Invocation,
    root: &Path,
    env: &Env,
    log: &InputLog,
) -> Result<String> {
    let program = env.which(&invocation.program).ok_or_else(|| {
        not_found(
            format!("the program `{}`", invocation.program.display()),
            "install it, or put its directory on PATH",
        )
    })?;
    let mut command = env.command(&program);
    command
        .args(&invocation.args)
        .envs(invocation.env.iter().cloned())
        .current_dir(root)
        .env("PWD", root)
        // Nothing may be written into the source tree.
        .env("PYTHONDONTWRITEBYTECODE", "1");

    log.read(&program);
    log.observe(env, || text_printed_by(&mut command))
}

fn text_printed_by(command: &mut Command) -> Result<String> {
    let output = limited_output_of(command, LIMITS).map_err(|error| {
        failure(
            format!("{error:#}").trim_end(),
            "`run` takes a program and then each argument apart, and uses no shell; \
             long work belongs in a [[tool.xbuild.command]]",
        )
    })?;
    String::from_utf8(output.stdout).map_err(|_| {
        failure(
            format!("what `{}` prints is not UTF-8", command_line(command)),
            "have it print text, or write its output to a file with a [[tool.xbuild.command]]",
        )
    })
}
