//! Giving up root. A container starts as root, but what it writes into a mounted directory should
//! belong to whoever mounted it.

use std::io;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};

use super::env::Env;

const VARIABLE: &str = "XBUILD_RUN_AS_OWNER_OF";

/// Gives up root for the user and group that own the directory which [`VARIABLE`] names.
pub fn assume_if_asked(env: &Env) -> Result<()> {
    let Some(directory) = env.path(VARIABLE) else {
        return Ok(());
    };
    // SAFETY: `geteuid` has no preconditions.
    if unsafe { libc::geteuid() } != 0 {
        return Ok(());
    }

    let owner = fs_err::metadata(&directory).with_context(|| format!("cannot use {VARIABLE}"))?;
    // Under a rootless container engine, the user's files appear to be root's.
    if owner.uid() == 0 {
        return Ok(());
    }
    switch_user(owner.uid(), owner.gid()).with_context(|| {
        let directory = directory.display();
        format!("cannot become the owner of {directory}, as {VARIABLE} asks")
    })
}

fn switch_user(user: libc::uid_t, group: libc::gid_t) -> io::Result<()> {
    // SAFETY: the list of groups is empty, so its pointer is not read.
    let has_failed = unsafe {
        libc::setgroups(0, std::ptr::null()) != 0
            || libc::setgid(group) != 0
            || libc::setuid(user) != 0
    };
    if has_failed {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
