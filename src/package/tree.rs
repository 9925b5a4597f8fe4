//! Directories on disk as members of a wheel.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::library_chains::merge_library_chains;
use super::member::Member;
use crate::sys::error::{failure, usage};
use crate::sys::paths::member_path;

/// What tools leave behind. None of it belongs in a wheel or an sdist.
const CACHE_NAMES: [&str; 11] = [
    "__pycache__",
    ".DS_Store",
    ".git",
    ".hg",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".nox",
    ".pytest_cache",
    ".ruff_cache",
    ".svn",
    ".tox",
];
const CACHE_ENDINGS: [&str; 3] = [".pyc", ".pyo", ".egg-info"];

/// What to leave out of a directory.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    /// Takes a file's path in the wheel.
    pub is_excluded: &'a dyn Fn(&str) -> bool,
    /// The build and output directories, which are never entered from above.
    pub own_dirs: &'a [PathBuf],
}

/// A package directory or a single module, for the root of a wheel, without caches and stale build products.
pub fn package_files(package: &Path, filter: Filter) -> Result<Vec<Member>> {
    let name = text_of(Path::new(package.file_name().unwrap_or_default()), package)?;
    let is_excluded = |path: &str| (filter.is_excluded)(path) || is_build_product(path);
    prebuilt_files(
        package,
        if package.is_dir() { name } else { "" },
        Filter {
            is_excluded: &is_excluded,
            ..filter
        },
    )
}

pub(super) fn is_cache(name: &str) -> bool {
    CACHE_NAMES.contains(&name)
        || CACHE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || name.starts_with(".#")
}

/// Objects, and extension modules that another tool built in place.
pub fn is_build_product(path: &str) -> bool {
    let abi_tag = path
        .strip_suffix(".so")
        .and_then(|stem| stem.rsplit_once('.'))
        .map(|(_, tag)| tag);
    let is_abi_tag = |tag: &str| {
        ["cpython-", "abi3", "pypy"]
            .iter()
            .any(|start| tag.starts_with(start))
    };
    path.ends_with(".o")
        || path.ends_with(".pyd")
        || abi_tag.is_some_and(|tag| is_abi_tag(tag) && !tag.contains('/'))
}

/// A file, or the contents of a directory, for the directory `dest` of a wheel.
pub fn prebuilt_files(source: &Path, dest: &str, filter: Filter) -> Result<Vec<Member>> {
    let own_dirs = OwnDirs::new(filter.own_dirs);
    let is_wanted = |entry: &DirEntry| {
        let is_own = || entry.file_type().is_dir() && own_dirs.includes(entry.path());
        entry.depth() == 0 || !(is_cache(&entry.file_name().to_string_lossy()) || is_own())
    };
    let path_in_wheel = |file: &Path| -> Result<String> {
        let relative = file
            .strip_prefix(source)
            .ok()
            .filter(|relative| !relative.as_os_str().is_empty());
        Ok(member_path(
            dest,
            text_of(
                relative.unwrap_or(Path::new(file.file_name().unwrap_or_default())),
                file,
            )?,
        ))
    };
    let mut members = Vec::new();
    for entry in WalkDir::new(source)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_wanted)
    {
        let file = match &entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) => entry.path(),
            Err(error) => error.path().unwrap_or(source),
        };
        let path = path_in_wheel(file)?;
        match &entry {
            _ if (filter.is_excluded)(&path)
                || is_cache(path.rsplit('/').next().unwrap_or_default()) => {}
            Ok(_) => members.push(Member::file(path, file)?),
            // What cannot be read may be a directory, all of whose files are excluded.
            Err(_) if (filter.is_excluded)(&format!("{path}/*")) => {}
            Err(error) => return Err(unreadable(file, error)),
        }
    }
    merge_library_chains(members)
}

fn unreadable(path: &Path, error: &walkdir::Error) -> anyhow::Error {
    let cause = match (std::fs::read_link(path), error.io_error()) {
        (Ok(target), Some(error)) if error.kind() == ErrorKind::NotFound => {
            format!("it is a dangling symbolic link to {}", target.display())
        }
        (Ok(target), error)
            if error.is_none_or(|error| error.raw_os_error() == Some(libc::ELOOP)) =>
        {
            format!(
                "it is a symbolic link to {}, which makes a loop",
                target.display()
            )
        }
        (_, Some(error)) => error.to_string(),
        (_, None) => "a symbolic link above it makes a loop".to_owned(),
    };
    failure(
        format!("cannot package {}: {cause}", path.display()),
        "mend or remove it, or add it to `exclude`",
    )
}

/// `name` is a part of `file`.
pub fn text_of<'a>(name: &'a Path, file: &Path) -> Result<&'a str> {
    name.to_str().ok_or_else(|| {
        usage(
            format!("the name of {} is not UTF-8", file.display()),
            "rename the file",
        )
    })
}

/// Directories known by their inode, so that no link or spelling of the path hides them.
pub(super) struct OwnDirs(Vec<(u64, u64)>);

impl OwnDirs {
    pub(super) fn new(directories: &[PathBuf]) -> Self {
        Self(
            directories
                .iter()
                .filter_map(|directory| inode(directory))
                .collect(),
        )
    }

    pub(super) fn includes(&self, directory: &Path) -> bool {
        inode(directory).is_some_and(|inode| self.0.contains(&inode))
    }
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    std::fs::metadata(path)
        .ok()
        .map(|found| (found.dev(), found.ino()))
}

#[cfg(test)]
pub(super) mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    const KEEP_ALL: Filter = Filter {
        is_excluded: &|_| false,
        own_dirs: &[],
    };

    pub fn directory_with(files: &[&str]) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|file| crate::sys::atomic::write(&dir.path().join(file), file).unwrap());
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
        let filter = Filter {
            is_excluded: &|path| path.contains("/tests/"),
            own_dirs: &[dir.path().join("pkg/out")],
        };
        assert_eq!(paths(package_files(&dir.path().join("pkg"), filter)), kept);
        assert_eq!(
            paths(package_files(&dir.path().join("pkg/a.py"), filter)),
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
            let filter = Filter {
                is_excluded: &|path| path == "pkg/link",
                ..KEEP_ALL
            };
            assert_eq!(paths(package_files(&package, filter)), ["pkg/a.py"]);
        }
    }
}
