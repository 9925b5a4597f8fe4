//! A container starts as root, but what it writes into a mounted directory should belong to whoever mounted it.

use std::io;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};

use super::env::Env;

const VARIABLE: &str = "XBUILD_RUN_AS_OWNER_OF";

/// Gives up root for the user and group that own the directory which the variable names.
pub fn assume_if_asked(env: &Env) -> Result<()> {
    // SAFETY: `geteuid` has no preconditions.
    let Some(directory) = env
        .path(VARIABLE)
        .filter(|_| unsafe { libc::geteuid() } == 0)
    else {
        return Ok(());
    };
    let owner = fs_err::metadata(&directory).with_context(|| format!("cannot use {VARIABLE}"))?;
    // Under a rootless engine, the user's files appear to be root's.
    if owner.uid() == 0 {
        return Ok(());
    }
    // SAFETY: the list of groups is empty, so its pointer is not read.
    let has_failed = unsafe {
        libc::setgroups(0, std::ptr::null()) != 0
            || libc::setgid(owner.gid()) != 0
            || libc::setuid(owner.uid()) != 0
    };
    match has_failed {
        true => Err(io::Error::last_os_error()).with_context(|| {
            format!(
                "cannot become the owner of {}, as {VARIABLE} asks",
                directory.display()
            )
        }),
        false => Ok(()),
    }
}
