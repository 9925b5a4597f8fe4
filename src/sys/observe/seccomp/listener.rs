//! The descriptor on which paused system calls arrive.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use libc::{seccomp_notif, seccomp_notif_resp};

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`
const SYNC_WAKE_UP: libc::c_ulong = 1;

pub struct Listener<'a>(pub BorrowedFd<'a>);

impl Listener<'_> {
    /// Lets the caller and the supervisor take turns on one core, which is several times faster.
    /// Kernels before 6.6 refuse that, and work without.
    pub fn prefer_one_core(&self) {
        // SAFETY: this request takes no pointer.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
    }

    /// Waits for a paused call, and puts it in `call`. Returns false once nothing runs under the
    /// filter, or `stop` has been closed.
    pub fn receive(&self, call: &mut seccomp_notif, stop: Option<BorrowedFd>) -> io::Result<bool> {
        let mut watched = [Some(self.0), stop].map(|descriptor| libc::pollfd {
            fd: descriptor.map_or(-1, |it| it.as_raw_fd()),
            events: libc::POLLIN,
            revents: 0,
        });
        loop {
            // SAFETY: the array outlives the call, and has the length that is given.
            if unsafe { libc::poll(watched.as_mut_ptr(), 2, -1) } < 0 {
                retry_or_fail()?;
                continue;
            }
            let [calls, stop] = watched.map(|it| it.revents);
            if stop != 0 || calls & libc::POLLIN == 0 {
                return Ok(false);
            }
            *call = no_call();
            // SAFETY: the struct outlives the call.
            if unsafe {
                libc::ioctl(
                    self.0.as_raw_fd(),
                    libc::SECCOMP_IOCTL_NOTIF_RECV,
                    std::ptr::from_mut(call),
                )
            } == 0
            {
                return Ok(true);
            }
            retry_or_fail()?;
        }
    }

    /// Lets a call go on. Returns false if it is no longer waiting: its process was killed, or will
    /// make it again after a signal.
    pub fn resume(&self, id: u64) -> bool {
        let response = seccomp_notif_resp {
            id,
            val: 0,
            error: 0,
            flags: libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        };
        // SAFETY: the struct outlives the call.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &response,
            ) == 0
        }
    }
}

/// The zeroes that the kernel wants to find where it puts a call.
pub fn no_call() -> seccomp_notif {
    // SAFETY: the struct is plain data.
    unsafe { std::mem::zeroed() }
}

/// Accepts the last error if it is that of a signal, or of a call that was withdrawn.
fn retry_or_fail() -> io::Result<()> {
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(libc::EINTR | libc::ENOENT) => Ok(()),
        _ => Err(error),
    }
}
