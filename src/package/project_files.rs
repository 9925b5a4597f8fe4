//! Lists the files of a project, as an sdist should hold them.
//!
//! A parameter named `own_dirs` holds xbuild's build and output directories, which are not entered.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::{DirEntry, WalkBuilder};

use super::tree::{DirectorySet, is_tool_state};

/// A directory that holds one of these is an environment or another tool's build tree.
const FOREIGN_DIR_MARKERS: [&str; 4] =
    ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt"];

#[derive(Debug, Default)]
pub struct ProjectListing {
    /// The files, relative to the project's root and sorted. Links are followed.
    pub files: Vec<PathBuf>,
    /// Why anything else was passed over, such as a dangling link.
    pub warnings: Vec<String>,
}

/// The files under `root` that no `.gitignore` excludes, whether or not `root` is in a repository.
pub fn project_files(root: &Path, own_dirs: &[PathBuf]) -> Result<ProjectListing> {
    // A root that cannot be read is an error, where the walk would only warn.
    fs_err::read_dir(root)?;

    let is_in_repository = root.ancestors().any(|dir| dir.join(".git").exists());
    if is_in_repository {
        let mut with_repository_rules = walker(root, own_dirs);
        with_repository_rules
            .git_ignore(true)
            .git_exclude(true)
            .parents(true);
        let listing = list(&with_repository_rules, root);
        // An sdist may be unpacked in an ignored directory of an unrelated repository, whose rules
        // are not its own.
        if !ignores_the_project(&listing, root) {
            return Ok(listing);
        }
    }

    let mut with_own_rules = walker(root, own_dirs);
    with_own_rules.git_ignore(true).require_git(false);
    Ok(list(&with_own_rules, root))
}

/// The files under `root`, including those that a `.gitignore` excludes.
pub fn all_files(root: &Path, own_dirs: &[PathBuf]) -> Vec<PathBuf> {
    list(&walker(root, own_dirs), root).files
}

/// Whether the rules that gave `listing` left out everything, or the project's own manifest.
fn ignores_the_project(listing: &ProjectListing, root: &Path) -> bool {
    let manifest = Path::new("pyproject.toml");
    let lists_manifest = listing.files.iter().any(|file| file == manifest);
    listing.files.is_empty() || (!lists_manifest && root.join(manifest).exists())
}

/// A walker that reads no ignore files yet. The user's global one is never turned on, so that every
/// machine lists the same files.
fn walker(root: &Path, own_dirs: &[PathBuf]) -> WalkBuilder {
    let own_dirs = DirectorySet::new(own_dirs);
    let mut builder = WalkBuilder::new(root);
    builder
        .standard_filters(false)
        .follow_links(true)
        .filter_entry(move |entry| !is_skipped(entry, &own_dirs));
    builder
}

fn is_skipped(entry: &DirEntry, own_dirs: &DirectorySet) -> bool {
    if is_tool_state(&entry.file_name().to_string_lossy()) {
        return true;
    }
    let is_directory = entry.file_type().is_some_and(|kind| kind.is_dir());
    is_directory && (own_dirs.contains(entry.path()) || is_foreign_dir(entry.path()))
}

/// Whether `directory` is an environment or another tool's build tree.
pub fn is_foreign_dir(directory: &Path) -> bool {
    FOREIGN_DIR_MARKERS
        .iter()
        .any(|marker| directory.join(marker).exists())
}

fn list(walker: &WalkBuilder, root: &Path) -> ProjectListing {
    let mut listing = ProjectListing::default();
    for entry in walker.build() {
        match entry {
            Ok(entry) => {
                if entry.file_type().is_some_and(|kind| kind.is_file())
                    && let Ok(relative) = entry.path().strip_prefix(root)
                {
                    listing.files.push(relative.to_owned());
                }
            }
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
    use super::*;
    use crate::package::tree::tests::directory_with;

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
