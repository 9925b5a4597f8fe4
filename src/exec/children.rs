//! Runs the commands of steps, so that none outlives xbuild however xbuild ends.

use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};

use super::build_dir::BuildDir;
use crate::plan::Cost;
use crate::sys::env::Env;

/// Leads the commands' process group. If its input closes without a line, xbuild has died, so it ends the group.
const WARDEN: &str = "trap '' TERM; read -r _ || { kill -TERM 0; sleep 0.1; kill -KILL 0; }";

const OUT_OF_MEMORY: [&str; 6] = [
    "Killed signal terminated program",
    "terminated with signal 9",
    "died due to signal 9",
    "unable to execute command: Killed",
    "out of memory allocating",
    "virtual memory exhausted",
];

pub struct Finished {
    pub status: ExitStatus,
    /// Empty unless it was asked for apart.
    pub stdout: String,
    pub printed: String,
    pub cost: Cost,
}

impl Finished {
    pub fn ran_out_of_memory(&self) -> bool {
        let was_killed = self.status.signal() == Some(libc::SIGKILL)
            || self.status.code() == Some(128 + libc::SIGKILL);
        was_killed
            || (!self.status.success()
                && OUT_OF_MEMORY.iter().any(|sign| self.printed.contains(sign)))
    }
}

pub struct Children<'a> {
    env: &'a Env,
    locks: Vec<RawFd>,
    warden: Mutex<Option<Child>>,
}

impl<'a> Children<'a> {
    pub fn new(env: &'a Env, locks: &'a [&'a BuildDir]) -> Self {
        Self {
            env,
            locks: locks.iter().map(|dir| dir.lock.as_raw_fd()).collect(),
            warden: Mutex::new(None),
        }
    }

    fn process_group(&self) -> io::Result<i32> {
        let mut warden = self.warden.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(warden) = &*warden {
            return Ok(warden.id() as i32);
        }
        let mut command = self.env.command("/bin/sh");
        command
            .args(["-c", WARDEN])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // The warden inherits the locks, so that the next run waits until this one's commands are gone.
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
        Ok(warden.insert(command.spawn()?).id() as i32)
    }

    /// Output goes to files in `scratch`: a pipe would stay open for as long as a launcher's server lives.
    pub fn run(
        &self,
        mut command: Command,
        scratch: &std::path::Path,
        stdout_apart: bool,
    ) -> io::Result<Finished> {
        let printed = tempfile::tempfile_in(scratch)?;
        let stdout = tempfile::tempfile_in(scratch)?;
        command.stdin(Stdio::null()).stderr(printed.try_clone()?);
        command.stdout(if stdout_apart { &stdout } else { &printed }.try_clone()?);
        let (status, cost) = wait(command.process_group(self.process_group()?).spawn()?)?;
        Ok(Finished {
            status,
            stdout: text_of(stdout)?,
            printed: text_of(printed)?,
            cost,
        })
    }
}

impl Drop for Children<'_> {
    fn drop(&mut self) {
        if let Ok(Some(warden)) = self.warden.get_mut() {
            let _ = warden.stdin.take().map(|mut input| input.write_all(b"\n"));
            let _ = warden.wait();
        }
    }
}

/// Waits as `Child::wait` does, and also learns the processor time and the peak memory of the largest process.
fn wait(child: Child) -> io::Result<(ExitStatus, Cost)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain data, and both pointers outlive the call.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    while unsafe { libc::wait4(child.id() as i32, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let seconds = [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
        .sum();
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    Ok((
        ExitStatus::from_raw(status),
        Cost {
            seconds,
            bytes: usage.ru_maxrss as u64 * unit,
        },
    ))
}

fn text_of(mut file: std::fs::File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
