//! Keeps the compiles of all processes that share a cache within the memory budget.
//!
//! There is no daemon. Each running compile holds a lock on an empty file, whose name says how much
//! memory it is expected to need. The system releases the lock however the process ends.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::store::running_dir;
use crate::exec::memory_budget;
use crate::sys::cache::Cache;
use crate::sys::process::keep_across_exec;

const PREFIX: &str = "memory-";
const WAIT_STEP: Duration = Duration::from_millis(50);

/// What a compile is taken to need until it has been measured, as for xbuild's own compiles.
pub const C_GUESS: u64 = 200 << 20;
pub const CXX_GUESS: u64 = 600 << 20;
pub const CUDA_GUESS: u64 = 1500 << 20;

/// The need of a compile that has to run with nothing else.
pub const ALL_MEMORY: u64 = u64::MAX;

/// A share of the budget, which is given back when this is dropped.
pub struct Reservation(NamedTempFile);

/// The compiles that are running.
#[derive(Default)]
struct Running {
    count: usize,
    bytes: u64,
    /// The largest budget under which one of them started.
    budget: u64,
}

impl Reservation {
    /// Waits until `bytes` fit in the budget, or until nothing else is running.
    pub fn wait_for(bytes: u64, cache: &Cache) -> io::Result<Self> {
        let dir = running_dir(cache)?;
        loop {
            if let Some(reservation) = Self::try_for(bytes, &dir, memory_budget(), usize::MAX)? {
                return Ok(reservation);
            }
            std::thread::sleep(WAIT_STEP);
        }
    }

    /// A share for one more process of a running compile, if it fits and fewer than `jobs` run.
    pub fn of_idle_core(bytes: u64, jobs: usize, running_dir: &Path) -> Option<Self> {
        Self::try_for(bytes, running_dir, memory_budget(), jobs).ok()?
    }

    /// `free` is the budget of a build that would start now.
    fn try_for(bytes: u64, dir: &Path, free: u64, jobs: usize) -> io::Result<Option<Self>> {
        let turn = File::open(dir)?;
        turn.lock()?;
        let running = Running::in_dir(dir)?;

        // What is free already lacks what the running compiles have taken so far, which is somewhere
        // between nothing and all that they reserved.
        let budget = running
            .budget
            .clamp(free, free.saturating_add(running.bytes));
        let needed = running.bytes.saturating_add(bytes);
        let is_too_large = needed > budget || needed == ALL_MEMORY;
        if running.count >= jobs || (running.count > 0 && is_too_large) {
            return Ok(None);
        }
        let name = format!("{PREFIX}{bytes}-{budget}-");
        let file = tempfile::Builder::new().prefix(&name).tempfile_in(dir)?;
        file.as_file().lock()?;
        Ok(Some(Self(file)))
    }

    /// Lets the program that replaces this process hold the reservation.
    pub fn keep_across_exec(&self) {
        keep_across_exec(&self.0);
    }
}

impl Running {
    /// Adds up the reservations in `dir`, and removes those whose process has ended.
    fn in_dir(dir: &Path) -> io::Result<Self> {
        let mut running = Self::default();
        for entry in fs_err::read_dir(dir)? {
            let path = entry?.path();
            let (Some((bytes, budget)), Ok(file)) = (numbers_in(&path), File::open(&path)) else {
                continue;
            };
            if matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
                running.count += 1;
                running.bytes = running.bytes.saturating_add(bytes);
                running.budget = running.budget.max(budget);
            } else {
                let _ = std::fs::remove_file(path);
            }
        }
        Ok(running)
    }
}

/// The need and the budget in the name of a reservation's file.
fn numbers_in(path: &Path) -> Option<(u64, u64)> {
    let mut parts = path.file_name()?.to_str()?.strip_prefix(PREFIX)?.split('-');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compile_starts_only_if_it_fits_or_is_alone() {
        let dir = tempfile::tempdir().unwrap();
        let reserve = |bytes, free| Reservation::try_for(bytes, dir.path(), free, 9).unwrap();

        let first = reserve(60, 100).unwrap();
        assert!(reserve(60, 100).is_none());
        // The first has taken its 60 by now, which must not count twice.
        assert!(reserve(40, 40).is_some());
        // Another program has taken more.
        assert!(reserve(40, 10).is_none());
        assert!(reserve(ALL_MEMORY, u64::MAX).is_none());

        drop(first);
        let _alone = reserve(500, 100).unwrap();
        assert!(reserve(1, 100).is_none());
    }
}
