//! Directories on disk as members of a wheel.
//!
//! A walk follows links, and leaves out what the manifest excludes, the tools' files that
//! `leftovers` recognises, and xbuild's own directories, which a `DirectorySet` knows by inode.

mod directory_set;
mod leftovers;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

pub(super) use self::directory_set::DirectorySet;
pub use self::leftovers::{is_build_product, is_tagged_extension_module};
pub(super) use self::leftovers::{is_tool_state, leftover_patterns};
use super::{Member, MemberContent, merge_library_chains};
use crate::sys::error::{failure, usage};
use crate::sys::glob::{self, Glob, Wildcards};
use crate::sys::paths::member_path;

/// What to leave out of a directory.
#[derive(Clone, Copy)]
pub struct Exclusions<'a> {
    /// Whether the file with this path in the wheel is left out.
    pub is_excluded: &'a dyn Fn(&str) -> bool,
    /// xbuild's build and output directories. A walk may start in one, but never enters one.
    pub own_dirs: &'a [PathBuf],
}

/// The members for a package directory or a single module, which goes at the root of the wheel.
/// Stale build products are left out too.
pub fn package_files(package: &Path, exclusions: Exclusions) -> Result<Vec<Member>> {
    let name = utf8_file_name(package)?;
    let dest = if package.is_dir() { name } else { "" };
    let with_build_products = Exclusions {
        is_excluded: &|path| (exclusions.is_excluded)(path) || is_build_product(path),
        ..exclusions
    };
    prebuilt_files(package, dest, with_build_products)
}

/// The members for a file, or for the contents of a directory, in the wheel's directory `dest`.
pub fn prebuilt_files(source: &Path, dest: &str, exclusions: Exclusions) -> Result<Vec<Member>> {
    merge_library_chains(walk(source, dest, exclusions)?)
}

/// Keeps the members whose path below the wheel's directory `dest` matches `pattern`.
pub fn retain_matching(members: &mut Vec<Member>, dest: &str, pattern: &Glob) {
    members.retain(|member| {
        let below = Path::new(&member.path).strip_prefix(dest);
        below.is_ok_and(|it| glob::matches(pattern, it, Wildcards::SkipHidden))
    });
}

/// The files of a package or a directory, with every name that links give a library. `exclusions`
/// sees paths that begin with the name of `source`.
pub fn files_on_disk(source: &Path, exclusions: Exclusions) -> Result<Vec<PathBuf>> {
    let name = utf8_file_name(source)?;
    let members = walk(source, if source.is_dir() { name } else { "" }, exclusions)?;
    let files = members.into_iter().filter_map(|it| match it.content {
        MemberContent::File { path, .. } => Some(path),
        _ => None,
    });
    Ok(files.collect())
}

fn walk(source: &Path, dest: &str, exclusions: Exclusions) -> Result<Vec<Member>> {
    let own_dirs = DirectorySet::new(exclusions.own_dirs);
    let is_skipped = |entry: &DirEntry| {
        is_tool_state(&entry.file_name().to_string_lossy())
            || (entry.file_type().is_dir() && own_dirs.contains(entry.path()))
    };
    let walk = WalkDir::new(source)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !is_skipped(entry));

    let mut members = Vec::new();
    for entry in walk {
        let file = match &entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) => entry.path(),
            Err(error) => error.path().unwrap_or(source),
        };
        let path = path_in_wheel(file, source, dest)?;
        // The walk's own filter saw neither `source` itself nor what cannot be read.
        let name = path.rsplit('/').next().unwrap_or_default();
        if (exclusions.is_excluded)(&path) || is_tool_state(name) {
            continue;
        }
        match &entry {
            Ok(_) => members.push(Member::file(path, file)?),
            // What cannot be read may be a directory, all of whose files are excluded.
            Err(_) if (exclusions.is_excluded)(&format!("{path}/*")) => {}
            Err(error) => return Err(unreadable(file, error)),
        }
    }
    Ok(members)
}

/// The path in the wheel of `file`, which is `source` or lies in it.
fn path_in_wheel(file: &Path, source: &Path, dest: &str) -> Result<String> {
    let below_dest = match file.strip_prefix(source) {
        Ok(relative) if !relative.as_os_str().is_empty() => utf8_part(relative, file)?,
        _ => utf8_file_name(file)?,
    };
    Ok(member_path(dest, below_dest))
}

/// Explains why the walk could not read `path`.
fn unreadable(path: &Path, error: &walkdir::Error) -> anyhow::Error {
    // A loop that walkdir notices by itself comes with no I/O error.
    let io_error = error.io_error();
    let is_loop = io_error.is_none_or(|error| error.raw_os_error() == Some(libc::ELOOP));
    let is_missing = io_error.is_some_and(|error| error.kind() == ErrorKind::NotFound);

    let cause = match (std::fs::read_link(path), io_error) {
        (Ok(target), _) if is_missing => {
            format!("it is a dangling symbolic link to {}", target.display())
        }
        (Ok(target), _) if is_loop => {
            let target = target.display();
            format!("it is a symbolic link to {target}, which makes a loop")
        }
        (_, Some(error)) => error.to_string(),
        (_, None) => "a symbolic link above it makes a loop".to_owned(),
    };
    failure(
        format!("cannot package {}: {cause}", path.display()),
        "mend or remove it, or add it to `exclude`",
    )
}

/// `part` as text, which it must be to go into an archive. An error names the whole path, `file`.
pub fn utf8_part<'a>(part: &'a Path, file: &Path) -> Result<&'a str> {
    part.to_str().ok_or_else(|| {
        let message = format!("the name of {} is not UTF-8", file.display());
        usage(message, "rename the file")
    })
}

/// The last part of `path` as text.
pub(super) fn utf8_file_name(path: &Path) -> Result<&str> {
    utf8_part(Path::new(path.file_name().unwrap_or_default()), path)
}

#[cfg(test)]
pub(super) mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    pub const KEEP_ALL: Exclusions = Exclusions {
        is_excluded: &|_| false,
        own_dirs: &[],
    };

    pub fn directory_with(files: &[&str]) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        for file in files {
            crate::sys::atomic::write(&dir.path().join(file), file).unwrap();
        }
        dir
    }

    fn paths(members: Result<Vec<Member>>) -> Vec<String> {
        members
            .unwrap()
            .into_iter()
            .map(|member| member.path)
            .collect()
    }

    #[test]
    fn a_package_ships_all_but_caches_stale_products_and_exclusions() {
        let kept = [
            "pkg/.keep",
            "pkg/a.py",
            "pkg/data/model.obj",
            "pkg/libvendor.so",
            "pkg/x.abi3/liby.so",
        ];
        let dropped = [
            "pkg/__pycache__/a.cpython-311.pyc",
            "pkg/_core.cpython-310-x86_64-linux-gnu.so",
            "pkg/_core.abi3.so",
            "pkg/core.o",
            "pkg/out/pkg.whl",
            "pkg/tests/test_a.py",
        ];
        let dir = directory_with(&[&kept[..], &dropped].concat());
        let exclusions = Exclusions {
            is_excluded: &|path| path.contains("/tests/"),
            own_dirs: &[dir.path().join("pkg/out")],
        };
        assert_eq!(
            paths(package_files(&dir.path().join("pkg"), exclusions)),
            kept
        );
        assert_eq!(
            paths(package_files(&dir.path().join("pkg/a.py"), exclusions)),
            ["a.py"]
        );
    }

    #[test]
    fn links_are_followed_and_modes_kept() {
        let dir = directory_with(&["pkg/a.py", "elsewhere/tool"]);
        std::fs::set_permissions(
            dir.path().join("elsewhere/tool"),
            PermissionsExt::from_mode(0o700),
        )
        .unwrap();
        symlink("../elsewhere", dir.path().join("pkg/bin")).unwrap();
        let members = package_files(&dir.path().join("pkg"), KEEP_ALL).unwrap();
        let modes: Vec<_> = members
            .iter()
            .map(|member| (member.path.as_str(), member.mode()))
            .collect();
        assert_eq!(modes, [("pkg/a.py", 0o644), ("pkg/bin/tool", 0o755)]);
    }

    #[test]
    fn a_broken_link_is_named_with_its_cause_unless_excluded() {
        for (target, cause) in [("gone", "dangling"), ("link", "loop"), (".", "loop")] {
            let dir = directory_with(&["pkg/a.py"]);
            let package = dir.path().join("pkg");
            symlink(target, package.join("link")).unwrap();
            let message = package_files(&package, KEEP_ALL).unwrap_err().to_string();
            assert!(
                message.contains("pkg/link:") && message.contains(cause),
                "{message}"
            );
            let exclusions = Exclusions {
                is_excluded: &|path| path == "pkg/link",
                ..KEEP_ALL
            };
            assert_eq!(paths(package_files(&package, exclusions)), ["pkg/a.py"]);
        }
    }
}
