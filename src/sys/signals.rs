//! Cleaning up when a signal asks xbuild to end, which skips every destructor.
//!
//! The handlers are installed with the first [`Cleanup`]. They wake a thread, which runs the
//! cleanups and then lets the signal take its course, so that the parent sees how xbuild ended.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

const ENDING_SIGNALS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

struct Pending {
    actions: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
    /// How many actions there have ever been, which numbers the next one.
    count: u64,
}

static PENDING: Mutex<Pending> = Mutex::new(Pending {
    actions: BTreeMap::new(),
    count: 0,
});

/// An action that runs once: when this value is dropped, or before a signal ends the process.
pub struct Cleanup(u64);

impl Cleanup {
    pub fn new(action: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let mut pending = pending();
        if pending.count == 0 {
            start_listening()?;
        }
        pending.count += 1;
        let number = pending.count;
        pending.actions.insert(number, Box::new(action));
        Ok(Self(number))
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // The lock is held while the action runs, so that a signal cannot cut it short.
        let mut pending = pending();
        if let Some(action) = pending.actions.remove(&self.0) {
            action();
        }
    }
}

fn pending() -> MutexGuard<'static, Pending> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn start_listening() -> io::Result<()> {
    let mut signals = Signals::new(ENDING_SIGNALS.into_iter().filter(|it| !is_ignored(*it)))?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            // The lock is never released, so no other thread gets to end the process first.
            let mut pending = pending();
            while let Some((_, action)) = pending.actions.pop_first() {
                action();
            }
            let _ = emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

/// Whether the parent told this process to ignore a signal, as `nohup` does.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: `sigaction` is plain data, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
