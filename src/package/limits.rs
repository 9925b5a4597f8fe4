//! The most that a wheel may hold, whether it is read or written. Each limit is far above real use.

use anyhow::Result;

use crate::sys::error::failure;
use crate::sys::text::MAX_TEXT_SIZE;

const MAX_MEMBERS: usize = 250_000;
pub const MAX_UNPACKED_SIZE: u64 = 64 << 30;
/// The longest path of a member, in bytes. The kernel's own limit is four times this, which leaves
/// room for the place of installation.
pub const MAX_PATH_LENGTH: usize = 1024;

pub fn check_member_count(count: usize) -> Result<()> {
    if count > MAX_MEMBERS {
        return Err(too_large(format!(
            "it has {count} members, and the limit is {MAX_MEMBERS}"
        )));
    }
    Ok(())
}

pub fn check_unpacked_size(member_sizes: impl Iterator<Item = u64>) -> Result<()> {
    let total = member_sizes.fold(0, u64::saturating_add);
    if total > MAX_UNPACKED_SIZE {
        return Err(too_large(format!(
            "it unpacks to {} GiB, and the limit is {} GiB",
            total.div_ceil(1 << 30),
            MAX_UNPACKED_SIZE >> 30
        )));
    }
    Ok(())
}

pub fn check_fits_in_memory(path: &str, size: u64) -> Result<()> {
    if size > MAX_TEXT_SIZE {
        return Err(too_large(format!(
            "{path} is larger than the limit of {} MiB",
            MAX_TEXT_SIZE >> 20
        )));
    }
    Ok(())
}

fn too_large(message: String) -> anyhow::Error {
    failure(message, "split the project into several wheels")
}
