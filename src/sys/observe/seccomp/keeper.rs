//! The process that answers paused calls once the supervisor has stopped or died.
//!
//! Its standard output is the listener, and its standard input a small file that it shares with the
//! supervisor. That file's lock tells when to take over. A pipe could not: a child that is paused
//! before its `exec` would hold it open. The file holds the call that the supervisor took last,
//! which the kernel will not hand out again.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use libc::seccomp_notif;

use super::listener::{Listener, no_call};
use crate::sys::observe::KEEPER_COMMAND;

const CALL_SIZE: usize = size_of::<seccomp_notif>();

/// The supervisor's side. Dropping it hands over to the keeper.
pub struct Keeper {
    /// It owns the only descriptor of the shared file, since closing any would release the lock.
    command: Command,
    process: Option<Child>,
    shared_call: *mut seccomp_notif,
}

impl Keeper {
    /// Makes and locks the shared file.
    pub fn prepare() -> io::Result<Self> {
        // SAFETY: the name is a C string, and nothing else owns the new descriptor.
        let file = unsafe {
            match libc::syscall(libc::SYS_memfd_create, c"call".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor as i32),
            }
        };
        file.set_len(CALL_SIZE as u64)?;
        wait_for_lock(file.as_fd())?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses the address, and the file has this length.
        let mapping = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                CALL_SIZE,
                access,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }

        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("xbuild")
            .arg(KEEPER_COMMAND)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(file)
            .stderr(Stdio::null());
        Ok(Self {
            command,
            process: None,
            shared_call: mapping.cast(),
        })
    }

    pub fn start(&mut self, listener: &OwnedFd) -> io::Result<()> {
        self.process = Some(self.command.stdout(listener.try_clone()?).spawn()?);
        Ok(())
    }

    /// Where the supervisor has to receive each call.
    pub fn shared_call(&mut self) -> &mut seccomp_notif {
        // SAFETY: the mapping lives as long as `self`, any bytes are valid, and the keeper only reads.
        unsafe { &mut *self.shared_call }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // SAFETY: no reference to the mapping outlives `self`.
        unsafe { libc::munmap(self.shared_call.cast(), CALL_SIZE) };
        if let Some(mut process) = self.process.take() {
            std::thread::spawn(move || process.wait());
        }
    }
}

/// The life of the keeper.
pub fn answer_after_xbuild() -> io::Result<()> {
    wait_for_lock(io::stdin().as_fd())?;
    let stdout = io::stdout();
    let calls = Listener(stdout.as_fd());

    // A call begins with its id.
    let mut unanswered = [0; size_of::<u64>()];
    io::stdin().read_exact(&mut unanswered)?;
    calls.resume(u64::from_ne_bytes(unanswered));

    let mut call = no_call();
    while calls.receive(&mut call, None)? {
        calls.resume(call.id);
    }
    Ok(())
}

/// Takes a POSIX lock, which belongs to this process alone and ends with it.
fn wait_for_lock(file: BorrowedFd) -> io::Result<()> {
    // SAFETY: this takes no pointer.
    match unsafe { libc::lockf(file.as_raw_fd(), libc::F_LOCK, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
