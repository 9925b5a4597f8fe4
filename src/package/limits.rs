//! The most that a wheel may hold, whether it is read or written. Each is far above real use.

use anyhow::Result;

use crate::sys::error::failure;

const MEMBERS: usize = 250_000;
pub const UNPACKED_SIZE: u64 = 64 << 30;
/// Files of `.dist-info` are held in memory whole.
const IN_MEMORY_SIZE: u64 = 64 << 20;
/// In bytes. The kernel's own limit is four times this, which leaves room for the place of installation.
pub const PATH_LENGTH: usize = 1024;

pub fn check_member_count(count: usize) -> Result<()> {
    check(count <= MEMBERS, || {
        format!("it has {count} members, and the limit is {MEMBERS}")
    })
}

pub fn check_unpacked_size(sizes: impl Iterator<Item = u64>) -> Result<()> {
    let total = sizes.fold(0, u64::saturating_add);
    check(total <= UNPACKED_SIZE, || {
        format!(
            "it unpacks to {} GiB, and the limit is {} GiB",
            total.div_ceil(1 << 30),
            UNPACKED_SIZE >> 30
        )
    })
}

pub fn check_fits_in_memory(path: &str, size: u64) -> Result<()> {
    check(size <= IN_MEMORY_SIZE, || {
        format!(
            "{path} is larger than the limit of {} MiB",
            IN_MEMORY_SIZE >> 20
        )
    })
}

fn check(is_within: bool, message: impl FnOnce() -> String) -> Result<()> {
    if is_within {
        Ok(())
    } else {
        Err(failure(message(), "split the project into several wheels"))
    }
}
