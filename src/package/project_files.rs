//! Every file of a project that is not ignored.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::{DirEntry, WalkBuilder};

use super::tree::{OwnDirs, is_cache};

/// A directory that holds one of these is an environment or another tool's build tree.
const MARKERS: [&str; 4] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt"];

#[derive(Debug, Default)]
pub struct ProjectListing {
    /// Relative to the root, and sorted. Links are followed.
    pub files: Vec<PathBuf>,
    /// Why anything else was passed over, such as a dangling link.
    pub warnings: Vec<String>,
}

/// What `.gitignore` files leave of `root`, whether or not it is in a repository, outside `own_dirs`.
pub fn project_files(root: &Path, own_dirs: &[PathBuf]) -> Result<ProjectListing> {
    fs_err::read_dir(root)?;
    if root
        .ancestors()
        .any(|directory| directory.join(".git").exists())
    {
        let listing = walk(
            walker(root, own_dirs)
                .git_ignore(true)
                .git_exclude(true)
                .parents(true),
            root,
        );
        // An sdist may be unpacked in an ignored directory of an unrelated repository, whose rules are not its own.
        let manifest = Path::new("pyproject.toml");
        if listing
            .files
            .iter()
            .any(|file| file == manifest || !root.join(manifest).exists())
        {
            return Ok(listing);
        }
    }
    Ok(walk(
        walker(root, own_dirs).git_ignore(true).require_git(false),
        root,
    ))
}

/// The same, with no regard to `.gitignore`.
pub fn all_files(root: &Path, own_dirs: &[PathBuf]) -> Vec<PathBuf> {
    walk(&walker(root, own_dirs), root).files
}

/// The user's global ignore file is left out, so that every machine lists the same files.
fn walker(root: &Path, own_dirs: &[PathBuf]) -> WalkBuilder {
    let own_dirs = OwnDirs::new(own_dirs);
    let is_wanted = move |entry: &DirEntry| {
        let is_directory = entry.file_type().is_some_and(|kind| kind.is_dir());
        let is_foreign = || {
            MARKERS
                .iter()
                .any(|marker| entry.path().join(marker).exists())
        };
        !(is_cache(&entry.file_name().to_string_lossy())
            || is_directory && (own_dirs.includes(entry.path()) || is_foreign()))
    };
    let mut builder = WalkBuilder::new(root);
    builder
        .standard_filters(false)
        .follow_links(true)
        .filter_entry(is_wanted);
    builder
}

fn walk(builder: &WalkBuilder, root: &Path) -> ProjectListing {
    let mut listing = ProjectListing::default();
    for entry in builder.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                listing
                    .files
                    .extend(entry.path().strip_prefix(root).map(Path::to_owned));
            }
            Ok(_) => {}
            Err(error) => listing.warnings.push(format!(
                "left out a file or a link that cannot be followed: {error}"
            )),
        }
    }
    listing.files.sort();
    listing
}

#[cfg(test)]
mod tests {
    use super::super::tree::tests::directory_with;
    use super::*;

    fn listed(root: &Path) -> Vec<String> {
        let files = project_files(root, &[root.join("dist")]).unwrap().files;
        files
            .iter()
            .map(|file| file.display().to_string())
            .collect()
    }

    #[test]
    fn ignored_files_environments_and_outputs_are_left_out() {
        let dir = directory_with(&[
            "a.log",
            "dist/a.whl",
            "env/pyvenv.cfg",
            "pyproject.toml",
            "src/.clang-format",
        ]);
        std::fs::write(dir.path().join(".gitignore"), "\u{feff}*.log\r\n").unwrap();
        assert_eq!(
            listed(dir.path()),
            [".gitignore", "pyproject.toml", "src/.clang-format"]
        );
    }

    #[test]
    fn the_rules_of_a_repository_apply_unless_they_ignore_the_project_itself() {
        let dir = directory_with(&[".git/HEAD", "sub/a.log", "sub/pyproject.toml"]);
        std::fs::write(dir.path().join(".gitignore"), "*.log\n").unwrap();
        assert_eq!(listed(&dir.path().join("sub")), ["pyproject.toml"]);
        std::fs::write(dir.path().join(".gitignore"), "*\n").unwrap();
        assert_eq!(listed(&dir.path().join("sub")), ["a.log", "pyproject.toml"]);
    }
}
