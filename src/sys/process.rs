//! Runs short commands for their output, and shows commands as a shell would take them.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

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
    require_success(command, output)
}

/// How long a program may run, and how many bytes it may print.
#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    pub bytes: usize,
}

/// Like [`output_of`], for a program that may never end. It is killed when it passes a limit.
pub fn limited_output_of(command: &mut Command, limits: Limits) -> Result<Output> {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run `{}`", command_line(command)))?;
    let printed = read_within(&mut child, limits);
    if printed.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    let [stdout, stderr] =
        printed.with_context(|| format!("`{}` was stopped", command_line(command)))?;
    require_success(
        command,
        Output {
            status,
            stdout,
            stderr,
        },
    )
}

/// Reads the child's standard output and standard error until both are closed.
fn read_within(child: &mut Child, limits: Limits) -> Result<[Vec<u8>; 2]> {
    let began = Instant::now();
    let ends = [
        child.stdout.take().map(OwnedFd::from),
        child.stderr.take().map(OwnedFd::from),
    ];
    let mut pipes = ends.map(|end| end.map(File::from));
    let mut printed = [Vec::new(), Vec::new()];
    let mut buffer = vec![0; 1 << 16];
    while pipes.iter().any(Option::is_some) {
        let Some(time_left) = limits.time.checked_sub(began.elapsed()) else {
            bail!("it had not ended after {} seconds", limits.time.as_secs());
        };
        let ready = wait_for_input(&pipes, time_left)?;
        for ((pipe, bytes), is_ready) in pipes.iter_mut().zip(&mut printed).zip(ready) {
            if let (Some(file), true) = (pipe.as_mut(), is_ready) {
                match file.read(&mut buffer)? {
                    0 => *pipe = None,
                    count => bytes.extend_from_slice(&buffer[..count]),
                }
            }
            if bytes.len() > limits.bytes {
                bail!("it printed more than {} MiB", limits.bytes >> 20);
            }
        }
    }
    Ok(printed)
}

/// Which of the open `pipes` can be read without blocking. None can, if the time runs out.
fn wait_for_input(pipes: &[Option<File>; 2], timeout: Duration) -> io::Result<[bool; 2]> {
    let mut polled = pipes.each_ref().map(|pipe| libc::pollfd {
        fd: pipe.as_ref().map_or(-1, AsRawFd::as_raw_fd),
        events: libc::POLLIN,
        revents: 0,
    });
    let milliseconds = timeout.as_millis().try_into().unwrap_or(libc::c_int::MAX);
    // SAFETY: the array has two entries, and `poll` skips a negative descriptor.
    if unsafe { libc::poll(polled.as_mut_ptr(), 2, milliseconds) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(polled.map(|it| it.revents != 0))
}

fn require_success(command: &Command, output: Output) -> Result<Output> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_does_not_end_is_stopped() {
        for (script, milliseconds, expected) in [
            ("exec sleep 600", 50, "had not ended"),
            ("exec yes", 60_000, "more than 1 MiB"),
            ("exec yes >&2", 60_000, "more than 1 MiB"),
        ] {
            let time = Duration::from_millis(milliseconds);
            let limits = Limits {
                time,
                bytes: 1 << 20,
            };
            let error = limited_output_of(Command::new("sh").args(["-c", script]), limits);
            assert!(format!("{:#}", error.unwrap_err()).contains(expected));
        }
    }
}
