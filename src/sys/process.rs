//! Runs short commands for their output, and shows commands as a shell would take them.

use std::os::fd::AsRawFd;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail};

/// `words` as one line that can be pasted into a shell.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quoted: Vec<String> = words
        .into_iter()
        .map(|word| shell_quote(word.as_ref()))
        .collect();
    quoted.join(" ")
}

fn shell_quote(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_=+/.,:@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// The program and arguments of `command`, as a [`shell_line`].
pub fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    shell_line(words.map(|word| word.to_string_lossy()))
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

/// Like [`output_of`], for the standard output alone, as text.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&output_of(command)?.stdout).into_owned())
}

/// Lets the programs that this process starts or becomes inherit `file`, and with it any lock.
pub fn keep_across_exec(file: &impl AsRawFd) {
    // SAFETY: the descriptor is open, and this only clears its close-on-exec flag.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0) };
}
