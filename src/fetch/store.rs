//! The directories that `--fetch` fills. Each is either finished or as good as absent.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fs_err::{File, OpenOptions};

use crate::detect::{FetchedKind, LooseVersion, entries, file_name};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::process::command_line;
use crate::target::Arch;

/// The marker of a complete directory, written last. A conda environment knows its own path,
/// so it cannot be made elsewhere and renamed.
const FINISHED: &str = ".finished";

/// A directory that this run alone may change.
pub(super) struct LockedDir<'a> {
    pub dir: &'a Path,
    lock: File,
}

impl<'a> LockedDir<'a> {
    /// Waits for the lock. `on_wait` is called first if another run holds it.
    pub fn lock(dir: &'a Path, on_wait: impl FnOnce()) -> Result<Self> {
        fs_err::create_dir_all(dir.parent().unwrap_or(dir))?;
        let path = dir.with_file_name(format!(".{}.lock", file_name(dir)));
        let lock = OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        if lock.file().try_lock().is_err() {
            on_wait();
            lock.file().lock()?;
        }
        Ok(Self { dir, lock })
    }

    /// Runs `install` on a directory that does not exist yet, unless another run has finished it meanwhile.
    pub fn fill(&self, install: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        if is_finished(self.dir) {
            return Ok(());
        }
        if self.dir.exists() {
            fs_err::remove_dir_all(self.dir)?;
        }
        let result = install(self).and_then(|()| {
            fs_err::create_dir_all(self.dir)?;
            Ok(fs_err::write(self.dir.join(FINISHED), "")?)
        });
        result.inspect_err(|_| drop(std::fs::remove_dir_all(self.dir)))
    }

    /// The installer gets the lock as its input, and so holds it even if it outlives a killed xbuild.
    pub fn run(&self, installer: &mut Command) -> Result<()> {
        let line = command_line(installer);
        let output = installer
            .stdin(self.lock.file().try_clone()?)
            .output()
            .with_context(|| format!("cannot run `{line}`"))?;
        if output.status.success() {
            return Ok(());
        }
        let printed = String::from_utf8_lossy(if output.stderr.is_empty() {
            &output.stdout
        } else {
            &output.stderr
        });
        Err(failure(
            format!(
                "`{line}` failed ({})\n{}",
                output.status,
                printed.trim_end()
            ),
            "check the version, the network and the installer's own settings; \
             nothing of this attempt is kept",
        ))
    }
}

pub(super) fn is_finished(dir: &Path) -> bool {
    dir.join(FINISHED).exists()
}

/// The directory that holds the fetched directories of one kind.
pub(super) fn group_dir(tools: &Path, kind: FetchedKind) -> PathBuf {
    match kind {
        FetchedKind::Toolkit => tools.join("cuda"),
        FetchedKind::CudaLibraries {
            cuda: (major, minor),
            platform,
            versions,
        } => {
            let suffix = if platform.arch == Arch::HOST {
                String::new()
            } else {
                format!("-{}", platform.arch)
            };
            let request = if versions.is_empty() {
                String::new()
            } else {
                format!("-{:.12}", Digest::of(versions.replace(' ', "")).to_string())
            };
            tools.join(format!("cuda-libraries/{major}.{minor}{suffix}{request}"))
        }
    }
}

/// The complete directories of a group, newer versions first.
pub(super) fn finished_in(group: &Path) -> Vec<PathBuf> {
    let mut dirs = entries(group);
    dirs.retain(|dir| is_finished(dir));
    dirs.sort_by_key(|dir| std::cmp::Reverse(LooseVersion::new(file_name(dir)).numbers()));
    dirs
}
