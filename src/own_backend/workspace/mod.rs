//! The copy of a checkout in which a backend may write what it likes.
//!
//! The whole checkout is copied, because git compares all of it for a version, and because projects
//! build in directories beside their own. `selection` says what is left out or only linked, going by
//! the project's `sources`, and `git` how the repository comes along. A few directories above are there
//! too, with links for entries.

mod git;
mod scratch;
mod selection;
mod sources;

use std::fs::FileTimes;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err::os::unix::fs::symlink;
use rayon::prelude::*;
use walkdir::WalkDir;

pub use self::scratch::Scratch;
use self::selection::{Selection, Treatment};
use crate::exec::{self, CopiedFiles, Observation};
use crate::plan::Roots;

use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::observe::{Entry, FileState, list_dir};
use crate::sys::paths::{normalize, relative};

/// How many directories above the checkout a relative path may climb.
const LEVELS_ABOVE: usize = 3;
/// The directory, in the one that the workspace is given, that stands for the highest of those.
const TREE_DIR: &str = "tree";
/// Names the copy for a backend, so that an xbuild below it can tell that it is going in circles.
const COPY_VARIABLE: &str = "XBUILD_BACKEND_PROJECT";

pub struct Workspace {
    /// The project's directory in the copy.
    pub project: PathBuf,
    /// The user's own.
    pub original: PathBuf,
    /// The top of the copy, and the directory that it stands for.
    tree: PathBuf,
    highest: PathBuf,
    pub copied: CopiedFiles,
    /// The objects and libraries among the user's files that git ignores.
    pub earlier_products: Vec<PathBuf>,
    /// Stands for a repository above the copy. It is among the backend's own paths.
    pub boundary: PathBuf,
}

/// A workspace that is being made.
struct Copier<'a> {
    workspace: Workspace,
    /// The directory that the workspace is given.
    dir: &'a Path,
    checkout: &'a Path,
    /// The original and the copy of each regular file. They are written last, in parallel.
    files: Vec<(PathBuf, PathBuf)>,
}

impl Workspace {
    /// Copies the checkout of `project` into `dir`, without xbuild's `own_dirs`.
    pub fn copy(project: &Path, dir: &Path, own_dirs: &[PathBuf], env: &Env) -> Result<Self> {
        if env
            .path(COPY_VARIABLE)
            .is_some_and(|it| is_same_dir(&it, project))
        {
            return Err(usage(
                "the project's backend runs xbuild, which would run that backend again",
                "describe the native parts in [tool.xbuild], or build them without xbuild",
            ));
        }
        let top = git::top_of_checkout(project, env);
        let highest = top.ancestors().take(LEVELS_ABOVE + 1).last().unwrap_or(top);
        let tree = dir.join(TREE_DIR);
        let mut workspace = Self {
            project: PathBuf::new(),
            original: project.to_owned(),
            copied: CopiedFiles {
                places: vec![(tree.clone(), highest.to_owned())],
                ..CopiedFiles::default()
            },
            tree,
            highest: highest.to_owned(),
            earlier_products: Vec::new(),
            boundary: dir.join(".git"),
        };
        workspace.project = workspace.copy_of(project);
        // hatchling looks upwards for a `.gitignore` as far as this, and would find the build directory's.
        fs_err::create_dir_all(&workspace.boundary)?;

        let selection = Selection::new(project, top, [own_dirs, &[dir.to_owned()]].concat(), env)?;
        workspace
            .copied
            .left_out
            .extend(selection.absent_own_dirs());
        let mut copier = Copier {
            workspace,
            dir,
            checkout: top,
            files: Vec::new(),
        };
        let copied = copier.copy_dir(highest, &selection).and_then(|()| {
            copier
                .files
                .par_iter()
                .try_for_each(|(from, to)| Ok(copy_file(from, to)?))
        });
        copied.with_context(|| format!("cannot copy {} for its backend", top.display()))?;
        Ok(copier.workspace)
    }

    /// `env` as a process in the copy needs it.
    pub fn with_variables(&self, env: Env) -> Env {
        git::with_variables(env, &self.tree)
            .with(COPY_VARIABLE, &self.project)
            .with("PWD", &self.project)
    }

    /// Keeps an edit of the project's file `name` in the copy from making a version from git dirty.
    pub fn hide_changes_from_git(&self, name: &str, env: &Env) {
        let mut git = self.with_variables(env.clone()).command("git");
        git.args(["update-index", "--skip-worktree", name]);
        // This fails if git does not track the file, and then there is nothing to hide.
        let _ = git.current_dir(&self.project).output();
    }

    /// Each directory of the copy from the project's upwards, with the one that it stands for.
    pub fn levels(&self) -> impl Iterator<Item = (&Path, &Path)> {
        let copies = self
            .project
            .ancestors()
            .take_while(|it| it.starts_with(&self.tree));
        copies.zip(self.original.ancestors())
    }

    /// The user's path for one in the copy.
    pub fn original_of(&self, path: &Path) -> Option<PathBuf> {
        Some(
            self.highest
                .iter()
                .chain(path.strip_prefix(&self.tree).ok()?)
                .collect(),
        )
    }

    /// The user's files in or beside the checkout that the backend has written, relative to the project.
    pub fn written_by(&self, observation: &Observation, roots: &Roots) -> Vec<PathBuf> {
        // Below `/`, every file would count.
        let near = self
            .levels()
            .map(|(_, dir)| dir)
            .filter(|dir| *dir != Path::new("/"))
            .last();
        let written = observation
            .paths
            .written_outside
            .iter()
            .filter_map(|(path, _)| roots.resolve(path));
        let written = written.filter(|path| near.is_some_and(|dir| path.starts_with(dir)));
        written
            .map(|path| relative(&self.original, &path))
            .collect()
    }

    /// The regular files that the copy started with, by their original paths.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let states = self.copied.states.iter();
        states
            .filter(|(_, state)| matches!(state.entry, Entry::File { .. }))
            .map(|(path, _)| path.as_path())
    }

    /// Those of [`Self::files`] whose copies have been written since.
    pub fn rewritten_files(&self) -> impl Iterator<Item = &Path> {
        let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
        self.files().filter(move |original| {
            modified(&self.copy_of(original)).is_some_and(|it| Some(it) != modified(original))
        })
    }

    fn copy_of(&self, original: &Path) -> PathBuf {
        let below = original.strip_prefix(&self.highest).unwrap_or(original);
        self.tree.iter().chain(below).collect()
    }
}

impl Copier<'_> {
    fn copy_dir(&mut self, dir: &Path, selection: &Selection) -> Result<()> {
        let entries = self.begin_dir(dir, &self.workspace.copy_of(dir))?;
        for path in &entries {
            let copy = self.workspace.copy_of(path);
            match selection.treatment(path, &entries) {
                Treatment::LeaveOut => self.leave_out(path),
                Treatment::Link => {
                    self.note(path);
                    symlink(path, copy)?;
                }
                Treatment::Repository => self.copy_repository(path, &copy)?,
                Treatment::CopyDir => self.copy_dir(path, selection)?,
                Treatment::CopyEntry => self.copy_entry(path, copy)?,
            }
            if selection.is_in_copied_tree(path) && selection.is_earlier_product(path) {
                self.workspace.earlier_products.push(path.clone());
            }
        }
        Ok(())
    }

    /// Makes the directory `copy`, and returns the paths of the entries that it is to get.
    fn begin_dir(&mut self, dir: &Path, copy: &Path) -> Result<Vec<PathBuf>> {
        fs_err::create_dir_all(copy)?;
        self.note(dir);
        let listing = list_dir(dir);
        let mut entries = Vec::from_iter(listing.iter().map(|(name, _)| dir.join(name)));
        // A directory above the project may be one that can be entered and not listed.
        let on_the_way = self
            .workspace
            .original
            .ancestors()
            .find(|it| it.parent() == Some(dir));
        if let Some(next) = on_the_way.filter(|next| !entries.iter().any(|it| it == next)) {
            entries.push(next.to_owned());
        }
        self.workspace
            .copied
            .listings
            .insert(dir.to_owned(), listing);
        Ok(entries)
    }

    /// Copies a file or a link. Sockets and their like are passed over.
    fn copy_entry(&mut self, path: &Path, copy: PathBuf) -> Result<()> {
        let state = self.note(path);
        match (state.link, state.entry) {
            (Some(target), _) => symlink(self.target_in_copy(path, &target), copy)?,
            (None, Entry::File { .. }) => self.files.push((path.to_owned(), copy)),
            _ => {}
        }
        Ok(())
    }

    /// What the copy of a link points at, so that it stays in the copy where it can.
    fn target_in_copy(&self, link: &Path, target: &Path) -> PathBuf {
        let dir = link.parent().unwrap_or(link);
        let end = normalize(&dir.join(target));
        if end.starts_with(self.checkout) && target.is_absolute() {
            relative(dir, &end)
        } else if end.starts_with(&self.workspace.highest) {
            target.to_owned()
        } else {
            dir.join(target)
        }
    }

    fn note(&mut self, path: &Path) -> FileState {
        let state = FileState::of(path);
        self.workspace
            .copied
            .states
            .insert(path.to_owned(), state.clone());
        state
    }

    fn leave_out(&mut self, path: &Path) {
        self.workspace.copied.left_out.insert(path.to_owned());
    }
}

/// Times are kept, because Cython, make and git go by them.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let mut original = match fs_err::File::open(from) {
        Ok(file) => file,
        // The backend could not have read it either.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound
            ) =>
        {
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    let metadata = original.metadata()?;
    let mut copy = fs_err::File::create(to)?;
    io::copy(original.file_mut(), copy.file_mut())?;
    // The original may be in a tree that is read-only.
    copy.set_permissions(PermissionsExt::from_mode(
        metadata.permissions().mode() & 0o777 | 0o200,
    ))?;
    copy.file()
        .set_times(FileTimes::new().set_modified(metadata.modified()?))
}

fn is_real_dir(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

fn is_same_dir(one: &Path, other: &Path) -> bool {
    one.canonicalize()
        .ok()
        .is_some_and(|it| Some(it) == other.canonicalize().ok())
}

/// Removes the directory of a workspace, in which tools may have left read-only directories.
pub fn remove(dir: &Path) -> io::Result<()> {
    exec::remove(dir).or_else(|_| {
        for entry in WalkDir::new(dir)
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_dir())
        {
            fs_err::set_permissions(entry.path(), PermissionsExt::from_mode(0o700))?;
        }
        exec::remove(dir)
    })
}
