//! `cmake.log`, which receives all that CMake, its build tool and the `cmake` crate print.

use std::any::Any;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use anyhow::Result;

pub struct CmakeLog {
    pub path: PathBuf,
}

/// What came of the work that [`CmakeLog::capture`] ran.
pub enum Captured {
    Returned {
        printed: String,
    },
    Panicked {
        printed: String,
        /// The first line of the panic's message. Empty if it has none.
        reason: String,
    },
}

impl CmakeLog {
    /// Starts an empty log in `dir`.
    pub fn create(dir: &Path) -> Result<Self> {
        let path = dir.join("cmake.log");
        fs_err::create_dir_all(dir)?;
        fs_err::write(&path, "")?;
        Ok(Self { path })
    }

    /// Runs `work`, and appends to the log whatever it and its child processes print.
    pub fn capture(&self, work: impl FnOnce()) -> Result<Captured> {
        let file = fs_err::OpenOptions::new().append(true).open(&self.path)?;
        let start = file.metadata()?.len() as usize;

        let outcome = with_output_to(file.as_fd(), || catch_panic_silently(work));

        let bytes = fs_err::read(&self.path)?;
        let printed = String::from_utf8_lossy(bytes.get(start..).unwrap_or_default()).into_owned();
        Ok(match outcome? {
            Ok(()) => Captured::Returned { printed },
            Err(payload) => Captured::Panicked {
                printed,
                reason: first_line_of_panic(&*payload).to_owned(),
            },
        })
    }
}

fn catch_panic_silently(work: impl FnOnce()) -> std::thread::Result<()> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    panic::set_hook(hook);
    outcome
}

fn first_line_of_panic(payload: &(dyn Any + Send)) -> &str {
    payload
        .downcast_ref::<String>()
        .and_then(|message| message.trim().lines().next())
        .unwrap_or_default()
}

/// Runs `work` with this process's standard output and standard error both going to `file`.
fn with_output_to<T>(file: BorrowedFd, work: impl FnOnce() -> T) -> io::Result<T> {
    let saved_stdout = io::stdout().as_fd().try_clone_to_owned()?;
    let saved_stderr = io::stderr().as_fd().try_clone_to_owned()?;

    redirect(file, file)?;
    let result = work();
    redirect(saved_stdout.as_fd(), saved_stderr.as_fd())?;
    Ok(result)
}

fn redirect(stdout: BorrowedFd, stderr: BorrowedFd) -> io::Result<()> {
    io::stdout().flush()?;
    for (file, stream) in [(stdout, libc::STDOUT_FILENO), (stderr, libc::STDERR_FILENO)] {
        // SAFETY: both descriptors are open, and the standard streams stay so.
        if unsafe { libc::dup2(file.as_raw_fd(), stream) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
