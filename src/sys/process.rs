//! Short commands whose output is the answer.

use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail};

/// Words as one line that can be pasted into a shell.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_=+/.,:@%".contains(c);
    let quote = |word: &str| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words
        .into_iter()
        .map(|word| quote(word.as_ref()))
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn command_line(command: &Command) -> String {
    shell_line(
        std::iter::once(command.get_program())
            .chain(command.get_args())
            .map(|word| word.to_string_lossy()),
    )
}

/// Runs a command to its end. Unless it succeeds, the error holds the command and all it printed.
pub fn output_of(command: &mut Command) -> Result<Output> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run `{}`", command_line(command)))?;
    if !output.status.success() {
        let printed = [output.stdout, output.stderr].concat();
        let printed = String::from_utf8_lossy(&printed);
        bail!(
            "`{}` failed ({})\n{}",
            command_line(command),
            output.status,
            printed.trim_end()
        );
    }
    Ok(output)
}

pub fn stdout_of(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&output_of(command)?.stdout).into_owned())
}
