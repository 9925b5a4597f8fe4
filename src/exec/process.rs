//! Runs the commands of steps, so that none outlives xbuild however xbuild ends.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};

use super::build_dir::BuildDir;
use crate::plan::Cost;
use crate::sys::env::Env;

/// The shell script that leads the commands' process group. xbuild writes it a line when it ends in
/// good order. If its input closes without one, xbuild has died, and the script kills the group.
const WATCHDOG: &str = "trap '' TERM; read -r _ || { kill -TERM 0; sleep 0.1; kill -KILL 0; }";

/// What tools print when they, or a program that they started, ran out of memory.
const OUT_OF_MEMORY_MESSAGES: [&str; 6] = [
    "Killed signal terminated program",
    "terminated with signal 9",
    "died due to signal 9",
    "unable to execute command: Killed",
    "out of memory allocating",
    "virtual memory exhausted",
];

/// Where a command's standard output goes.
#[derive(Clone, Copy)]
pub enum StdoutUse {
    /// Into `printed` together with standard error, for the user.
    Show,
    /// Into `stdout`, for xbuild to parse.
    Parse,
}

/// What a command that has ended left behind.
pub struct CommandOutput {
    pub status: ExitStatus,
    /// Standard output under [`StdoutUse::Parse`], and otherwise empty.
    pub stdout: String,
    /// What the command printed for the user.
    pub printed: String,
    pub cost: Cost,
}

impl CommandOutput {
    /// Whether the command seems to have failed for lack of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        // The kernel ends a process with SIGKILL, which a shell reports as 128 plus its number.
        let was_killed = self.status.signal() == Some(libc::SIGKILL)
            || self.status.code() == Some(128 + libc::SIGKILL);
        let says_so = || {
            OUT_OF_MEMORY_MESSAGES
                .iter()
                .any(|text| self.printed.contains(text))
        };
        was_killed || (!self.status.success() && says_so())
    }
}

/// The process group in which all commands of a run are started.
pub struct ProcessGroup<'a> {
    env: &'a Env,
    /// The descriptors that lock the build directories.
    locks: Vec<RawFd>,
    /// Started with the first command, so that a run with nothing to do starts no process.
    watchdog: Mutex<Option<Child>>,
}

impl<'a> ProcessGroup<'a> {
    pub fn new(env: &'a Env, build_dirs: &'a [&'a BuildDir]) -> Self {
        Self {
            env,
            locks: build_dirs.iter().map(|dir| dir.lock_descriptor()).collect(),
            watchdog: Mutex::new(None),
        }
    }

    /// Runs a command to its end. Its output goes through files in `scratch_dir`, because a pipe
    /// would stay open for as long as any server lives that a launcher has started.
    pub fn run(
        &self,
        mut command: Command,
        scratch_dir: &Path,
        stdout_use: StdoutUse,
    ) -> io::Result<CommandOutput> {
        let printed = tempfile::tempfile_in(scratch_dir)?;
        let stdout = tempfile::tempfile_in(scratch_dir)?;
        let stdout_goes_to = match stdout_use {
            StdoutUse::Show => &printed,
            StdoutUse::Parse => &stdout,
        };
        command
            .stdin(Stdio::null())
            .stdout(stdout_goes_to.try_clone()?)
            .stderr(printed.try_clone()?)
            .process_group(self.id()?);

        let (status, cost) = wait_and_measure(command.spawn()?)?;
        Ok(CommandOutput {
            status,
            stdout: read_from_start(stdout)?,
            printed: read_from_start(printed)?,
            cost,
        })
    }

    /// Starts the watchdog now, for a caller that must not be the one to start it.
    pub fn start(&self) -> io::Result<()> {
        self.id().map(drop)
    }

    /// The group's id, which is that of the watchdog. The first call starts it.
    fn id(&self) -> io::Result<i32> {
        let mut slot = self.watchdog.lock().unwrap_or_else(PoisonError::into_inner);
        let watchdog = match &mut *slot {
            Some(watchdog) => watchdog,
            None => slot.insert(self.spawn_watchdog()?),
        };
        Ok(watchdog.id() as i32)
    }

    fn spawn_watchdog(&self) -> io::Result<Child> {
        let mut command = self.env.command("/bin/sh");
        command
            .args(["-c", WATCHDOG])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());

        // The watchdog inherits the locks, so the next run waits for this one's commands to end.
        let locks = self.locks.clone();
        // SAFETY: `fcntl` may be called between fork and exec, and the loop does not allocate.
        unsafe {
            command.pre_exec(move || {
                for &lock in &locks {
                    libc::fcntl(lock, libc::F_SETFD, 0);
                }
                Ok(())
            })
        };
        command.spawn()
    }
}

impl Drop for ProcessGroup<'_> {
    /// Tells the watchdog to end without killing anything, so that a launcher's server lives on.
    fn drop(&mut self) {
        if let Ok(Some(watchdog)) = self.watchdog.get_mut() {
            // Either call fails only if the watchdog is gone already.
            if let Some(mut input) = watchdog.stdin.take() {
                let _ = input.write_all(b"\n");
            }
            let _ = watchdog.wait();
        }
    }
}

/// Waits as `Child::wait` does, and also learns the processor time of the child and its
/// descendants, and the peak memory of the largest among them.
pub fn wait_and_measure(child: Child) -> io::Result<(ExitStatus, Cost)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain data, and both pointers outlive the call.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    while unsafe { libc::wait4(child.id() as i32, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }

    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let bytes_per_unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    let cost = Cost {
        seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        bytes: usage.ru_maxrss as u64 * bytes_per_unit,
    };
    Ok((ExitStatus::from_raw(status), cost))
}

fn read_from_start(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
