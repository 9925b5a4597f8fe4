//! Observing with a seccomp filter whose verdict is "ask the supervisor".
//!
//! A filter belongs to one thread and to all that it starts. So the work gets a new thread, which
//! installs the `filter`, and the calling thread supervises: it takes each paused call from the
//! `listener`, lets `decode` read its paths by the table in `calls`, and lets it go on unchanged.
//!
//! A filter cannot be removed, and without a supervisor every paused call fails. A command may leave
//! a server behind, as sccache does. So a `keeper` process holds the listener too. It takes over when
//! the supervisor stops or dies, and ends with the last process under the filter.

mod calls;
mod decode;
mod filter;
mod keeper;
mod listener;

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Barrier, mpsc};

use self::decode::Programs;
use self::keeper::Keeper;
pub use self::keeper::answer_after_xbuild;
use self::listener::Listener;
use super::{Recorder, Unobserved};

/// The first kernel that tells when nothing runs under a filter any more.
const OLDEST_KERNEL: [u32; 2] = [5, 8];

pub fn supervise<T: Send>(
    recorder: &mut Recorder,
    work: impl FnOnce() -> T + Send,
) -> (T, Result<(), Unobserved>) {
    let prepared = check_system().and_then(|()| Ok((io::pipe()?, Keeper::prepare()?)));
    let ((work_has_ended, held_during_work), mut keeper) = match prepared {
        Ok(prepared) => prepared,
        Err(why) => return (work(), Err(why)),
    };
    keep_allocator_from_opening_files();
    // Until the supervisor has the listener, a paused call would wait for ever. glibc's allocator
    // opens files, so the worker neither allocates nor frees between installing and sending.
    let program = &filter::program();
    let (sender, installed) = mpsc::sync_channel(1);
    // If xbuild were killed before the keeper runs, a child that the work had started would wait for ever.
    let keeper_runs = &Barrier::new(2);
    std::thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let _held = held_during_work;
            sender
                .send(filter::install(program))
                .expect("the supervisor waits for this");
            keeper_runs.wait();
            work()
        });
        let listener = installed.recv().expect("the worker sends first");
        if let Ok(listener) = &listener
            && let Err(error) = keeper.start(listener)
        {
            recorder.give_up(Unobserved::from(error).0);
        }
        keeper_runs.wait();
        let observed = match listener {
            Ok(listener) => answer_until(listener, keeper, &work_has_ended, recorder),
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Err(Unobserved(
                "something else observes xbuild already".to_owned(),
            )),
            Err(error) => Err(error.into()),
        };
        let result = worker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        (result, observed)
    })
}

impl From<io::Error> for Unobserved {
    fn from(error: io::Error) -> Self {
        Self(format!("the system does not allow it: {error}"))
    }
}

/// Before glibc shrinks a heap it reads a file of `/proc`, and holds the heap's lock meanwhile. A
/// supervisor that shares that heap, as under `MALLOC_ARENA_MAX`, could never let the call go on.
fn keep_allocator_from_opening_files() {
    #[cfg(target_env = "gnu")]
    // SAFETY: this only sets a number of the allocator's, under its lock.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, libc::c_int::MAX)
    };
}

fn check_system() -> Result<(), Unobserved> {
    let release = fs_err::read_to_string("/proc/sys/kernel/osrelease")?;
    let numbers = release.split(|c: char| !c.is_ascii_digit());
    if numbers
        .map_while(|it| it.parse::<u32>().ok())
        .lt(OLDEST_KERNEL)
    {
        return Err(Unobserved(format!(
            "that takes Linux 5.8, and this is {}",
            release.trim()
        )));
    }
    // In a sandbox with process ids of its own, `/proc` may still be that of the outside.
    if fs_err::read_link("/proc/self")?.to_str() != Some(&std::process::id().to_string()) {
        return Err(Unobserved("/proc is that of another namespace".to_owned()));
    }
    Ok(())
}

fn answer_until(
    listener: OwnedFd,
    mut keeper: Keeper,
    stop: &PipeReader,
    recorder: &mut Recorder,
) -> Result<(), Unobserved> {
    let calls = Listener(listener.as_fd());
    calls.prefer_one_core();
    let mut programs = Programs::default();
    let call = keeper.shared_call();
    while calls.receive(call, Some(stop.as_fd()))? {
        let decoded = decode::record(call, &mut programs, recorder);
        if let (true, Err(error)) = (calls.resume(call.id), decoded) {
            recorder.give_up(Unobserved::from(error).0);
        }
    }
    Ok(())
}
