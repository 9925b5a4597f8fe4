//! Runs the compiler so that it prints what it would by itself, and ends as it would.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::exec::{CommandOutput, wait_and_measure};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::signals::Cleanup;

/// The variables that decide the language and the look of diagnostics.
const PRESENTATION_VARIABLES: [&str; 10] = [
    "COLUMNS",
    "GCC_COLORS",
    "GCC_URLS",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "NO_COLOR",
    "TERM_URLS",
];
/// The variables that say what a terminal can show.
const TERMINAL_VARIABLES: [&str; 2] = ["COLORTERM", "TERM"];

/// How long the reader of a terminal waits before it looks whether the compiler has ended.
const POLL_MILLISECONDS: i32 = 10;

/// A command that has ended.
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The peak memory of its largest process.
    pub bytes: u64,
}

impl Ended {
    pub fn ran_out_of_memory(&self) -> bool {
        let output = CommandOutput {
            status: self.status,
            stdout: String::new(),
            printed: String::from_utf8_lossy(&self.stderr).into_owned(),
            cost: Default::default(),
        };
        output.ran_out_of_memory()
    }
}

/// A hash of what decides how a compiler would show its diagnostics here.
pub fn presentation(env: &Env) -> Digest {
    let values = |names: &[&str]| -> Vec<_> {
        env.iter()
            .filter(|(name, _)| names.contains(name))
            .collect()
    };
    // gcc takes the width from standard input.
    let terminal = io::stderr().is_terminal().then(|| {
        let widths =
            [libc::STDIN_FILENO, libc::STDERR_FILENO].map(|fd| size_of_terminal(fd).ws_col);
        (values(&TERMINAL_VARIABLES), widths)
    });
    Digest::of_value(&(values(&PRESENTATION_VARIABLES), terminal))
}

/// Runs a command to its end, and keeps what it prints. That goes through files in `scratch_dir`,
/// because a pipe would stay open for as long as any server lives that a launcher has started. If
/// standard error is a terminal, the command gets a terminal too, and so chooses the same colours.
pub fn run(mut command: Command, scratch_dir: &Path) -> io::Result<Ended> {
    let stdout = tempfile::tempfile_in(scratch_dir)?;
    let terminal = io::stderr().is_terminal().then(open_terminal).transpose()?;
    let (stderr, stderr_of_child) = match &terminal {
        Some((ours, theirs)) => (ours.try_clone()?, theirs.try_clone()?),
        None => {
            let file = tempfile::tempfile_in(scratch_dir)?;
            (file.try_clone()?, file)
        }
    };
    command.stdout(stdout.try_clone()?).stderr(stderr_of_child);

    // make ends a job by a signal to its first process alone, which has to pass that on. The lock
    // keeps a signal from coming between the start of the command and the note of its id.
    let running = Arc::new(Mutex::new(None));
    let to_stop = running.clone();
    let _stop_child = Cleanup::new(move || {
        if let Some(id) = *locked(&to_stop) {
            // SAFETY: `kill` has no preconditions.
            unsafe { libc::kill(id, libc::SIGTERM) };
        }
    })?;
    let child = {
        let mut id = locked(&running);
        let child = command.spawn()?;
        *id = Some(child.id() as i32);
        child
    };

    std::thread::scope(|scope| {
        let reader = terminal
            .is_some()
            .then(|| scope.spawn(|| read_terminal(&stderr, || locked(&running).is_none())));
        let waited = wait_and_measure(child);
        *locked(&running) = None;
        let (status, cost) = waited?;
        Ok(Ended {
            status,
            stdout: read_from_start(&stdout)?,
            stderr: match reader {
                Some(reader) => reader.join().unwrap_or_default(),
                None => read_from_start(&stderr)?,
            },
            bytes: cost.bytes,
        })
    })
}

/// The exit code for a command that ended with `status`. If a signal ended it, that ends xbuild.
pub fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    ExitCode::from(status.code().unwrap_or(1) as u8)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read_from_start(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The size of the terminal at a descriptor, or zeros if it is none.
fn size_of_terminal(descriptor: i32) -> libc::winsize {
    // SAFETY: `winsize` is plain data, which the call fills or leaves alone.
    unsafe {
        let mut size: libc::winsize = std::mem::zeroed();
        libc::ioctl(descriptor, libc::TIOCGWINSZ, &mut size);
        size
    }
}

/// A new terminal of the size of ours that passes bytes on unchanged: our end, and the command's.
fn open_terminal() -> io::Result<(File, File)> {
    let (mut ours, mut theirs) = (0, 0);
    let mut size = size_of_terminal(libc::STDERR_FILENO);
    // SAFETY: each pointer is null or outlives its call, and the new descriptors have no other owner.
    unsafe {
        let (name, settings) = (std::ptr::null_mut(), std::ptr::null_mut());
        if libc::openpty(&mut ours, &mut theirs, name, settings, &raw mut size) != 0 {
            return Err(io::Error::last_os_error());
        }
        let mut settings: libc::termios = std::mem::zeroed();
        libc::tcgetattr(theirs, &mut settings);
        settings.c_oflag &= !libc::OPOST;
        libc::tcsetattr(theirs, libc::TCSANOW, &settings);
        for descriptor in [ours, theirs] {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        Ok((File::from_raw_fd(ours), File::from_raw_fd(theirs)))
    }
}

/// All that is written to a terminal until its writer `has_ended`.
fn read_terminal(mut terminal: &File, has_ended: impl Fn() -> bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut buffer = [0; 4096];
    loop {
        let was_over = has_ended();
        let mut request = libc::pollfd {
            fd: terminal.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        // SAFETY: the pointer is to one `pollfd`, which outlives the call.
        let ready = unsafe {
            libc::poll(
                &mut request,
                1,
                if was_over { 0 } else { POLL_MILLISECONDS },
            )
        };
        let count = if ready > 0 {
            terminal.read(&mut buffer).unwrap_or(0)
        } else {
            0
        };
        bytes.extend_from_slice(&buffer[..count]);
        if count == 0 && was_over {
            return bytes;
        }
    }
}
