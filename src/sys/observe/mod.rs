//! Records which files a piece of work touches, in all the processes that it starts.
//!
//! `seccomp` has the kernel pause each system call that names a path, and reports it as an
//! [`Access`]. `recorder` looks at the path while the call waits, so it sees what the call will.
//! That takes no privilege, and works for static programs. It needs Linux 5.8, and only one observer
//! can watch a process. Where it is not possible, the work runs all the same.

mod recorder;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod seccomp;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::recorder::{Entry, FileState, Recorder, Touch, Touches, list_dir};
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub use self::seccomp::answer_after_xbuild;
use super::env::Env;

/// Set to `0`, this turns observing off.
const SWITCH: &str = "XBUILD_OBSERVE";
/// With this value of [`SWITCH`], steps that report what they read are held against the observer.
const AUDIT: &str = "audit";
/// The hidden command that calls [`answer_after_xbuild`].
pub const KEEPER_COMMAND: &str = "__observer";

/// The kernel's views of processes and devices, and the sockets of the system's own services.
const OF_THE_SYSTEM: [&str; 8] = [
    "/proc",
    "/sys",
    "/dev",
    "/run/nscd",
    "/var/run/nscd",
    "/run/systemd",
    "/run/dbus",
    "/var/lib/sss",
];
/// It holds ordinary files, and some people build in it.
const SHARED_MEMORY: &str = "/dev/shm";

/// Looking this path up is how a process tells its observer of [`report_use_of_file_times`].
const FILE_TIMES_SIGNAL: &str = "/proc/xbuild/uses-file-times";

/// Tells any observer of this process that its result depends on when files were modified, which
/// a record of accesses does not hold.
pub fn report_use_of_file_times() {
    let _ = std::fs::metadata(FILE_TIMES_SIGNAL);
}

/// What a system call does with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    /// Asks whether it exists, what kind it is, or where it leads.
    LookUp,
    /// Learns its size and times, which a tool may take for its content.
    Stat,
    /// Opens or runs it, or makes it the current directory.
    Read,
    /// Reads the entries of a directory.
    List,
    /// Creates it if it is missing, and otherwise only looks it up.
    MakeDir,
    /// Adds to its end, as to a log.
    Append,
    /// Creates, changes or removes it.
    Write,
    /// Writes it by giving it what another path held, which may be a whole tree.
    MoveHere,
    /// Connects to the server that listens there.
    Connect,
}

/// Why it is not known what some work touched. It completes "it cannot be observed: ...".
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unobserved(pub String);

/// Whether `path` is one that any program may touch without depending on it.
pub fn is_of_the_system(path: &Path) -> bool {
    OF_THE_SYSTEM.iter().any(|it| path.starts_with(it)) && !path.starts_with(SHARED_MEMORY)
}

/// Whether xbuild's own tests have asked for an audit.
pub fn is_audit(env: &Env) -> bool {
    env.get(SWITCH) == Some(AUDIT)
}

/// Runs `work`, and tells `recorder` of every path that it and its child processes touch.
///
/// `work` gets a thread of its own. It must start no thread that outlives it.
pub fn observe<T: Send>(
    env: &Env,
    mut recorder: Recorder,
    work: impl FnOnce() -> T + Send,
) -> (T, Result<Touches, Unobserved>) {
    if env.get(SWITCH) == Some("0") {
        return (work(), Err(Unobserved(format!("{SWITCH} is 0"))));
    }
    let (result, observed) = seccomp::supervise(&mut recorder, work);
    (result, observed.and_then(|()| recorder.finish()))
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod seccomp {
    use super::{Recorder, Unobserved};

    pub fn supervise<T>(_: &mut Recorder, work: impl FnOnce() -> T) -> (T, Result<(), Unobserved>) {
        (
            work(),
            Err(Unobserved(
                "that takes Linux on x86-64 or aarch64".to_owned(),
            )),
        )
    }
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
pub fn answer_after_xbuild() -> std::io::Result<()> {
    Ok(())
}
