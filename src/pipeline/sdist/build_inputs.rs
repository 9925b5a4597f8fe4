//! Adds to an sdist all that some variant's build reads, or says why it cannot be there.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::references::{self, Reference};
use super::selection::FileSelection;
use crate::manifest::{Located, NamedPath, PathRole, Place, is_header};
use crate::package::tree::{Exclusions, files_on_disk, is_build_product};
use crate::package::{is_foreign_dir, is_library_name};
use crate::sys::error::failure;
use crate::sys::git::{empty_submodules, repository_of};
use crate::sys::paths::normalize;

const ALLOW_MISSING_HINT: &str =
    "if the sdist is meant to lack it, list it in `allow-missing` of [tool.xbuild.sdist]";

pub fn add_to(selection: &mut FileSelection) -> Result<()> {
    let named = &selection.settings.named.paths;
    let include_dirs = named.iter().filter(|it| it.role == PathRole::IncludeDir);
    let mut search = InputSearch {
        include_dirs: include_dirs.map(|it| it.path.value.clone()).collect(),
        empty_submodules: empty_submodules(selection.root)?,
        unread: Vec::new(),
        queued: HashSet::new(),
        listed_dirs: HashSet::new(),
        selection,
    };
    search.include_dirs.sort();
    search.include_dirs.dedup();

    for path in named {
        search.add_named(path)?;
    }
    while let Some(input) = search.unread.pop() {
        search.follow_references(&input)?;
    }
    search.check_submodules_below(search.selection.root)?;

    for tested in named.iter().filter(|it| it.role == PathRole::TestedFor) {
        warn_if_left_out(selection, &tested.path);
    }
    Ok(())
}

/// What a build only looks for is not added, since it may be a developer's own. `exists('.git')` is
/// meant to be false in an sdist.
fn warn_if_left_out(selection: &mut FileSelection, path: &Located<PathBuf>) {
    let is_held = selection.files.keys().any(|it| it.starts_with(&path.value));
    if !is_held && !path.ends_with(".git") {
        selection.warnings.push(format!(
            "{}: the sdist lacks `{}`, so a build from it will not find that; `include` in \
             [tool.xbuild.sdist] adds files; {ALLOW_MISSING_HINT}",
            path.place,
            selection.shown(path).display()
        ));
    }
}

/// A file that a build may read.
#[derive(Clone)]
struct Input {
    /// The path at which the build looks for it, in normal form.
    path: PathBuf,
    /// The path to read it from.
    on_disk: PathBuf,
    /// The manifest's entry that leads to the file.
    place: Place,
    /// Some variant needs it. Otherwise that is a guess, which `exclude` overrules.
    is_needed: bool,
    /// A compiler reads it, if perhaps only under some `#if`.
    is_compiled: bool,
}

impl Input {
    fn new(path: &Path, place: &Place, is_needed: bool) -> Self {
        Self {
            path: path.to_owned(),
            on_disk: path.to_owned(),
            place: place.clone(),
            is_needed,
            is_compiled: false,
        }
    }
}

struct InputSearch<'s, 'a> {
    selection: &'s mut FileSelection<'a>,
    /// Those of all build targets, since targets inherit them from each other.
    include_dirs: Vec<PathBuf>,
    empty_submodules: Vec<PathBuf>,
    /// The files whose references have yet to be followed.
    unread: Vec<Input>,
    /// The path, `is_needed` and `is_compiled` of every file that has been in `unread`.
    queued: HashSet<(PathBuf, bool, bool)>,
    /// The directories that have been added, each with whether only its headers were.
    listed_dirs: HashSet<(PathBuf, bool)>,
}

impl InputSearch<'_, '_> {
    fn add_named(&mut self, NamedPath { path, role }: &NamedPath) -> Result<()> {
        self.check_not_in_submodule(path)?;
        let place = &path.place;
        let shown = self.selection.shown(path);
        let shown = shown.display();
        match role {
            PathRole::Missing => Err(path.error(
                format!("the sdist would lack `{shown}`: there is no such file"),
                format!("an sdist serves every variant; {ALLOW_MISSING_HINT}"),
            )),
            PathRole::NotBuiltYet => {
                self.selection.warnings.push(format!(
                    "{place}: the sdist lacks `{shown}`, so whoever builds from it must make that \
                     first; {ALLOW_MISSING_HINT}"
                ));
                Ok(())
            }
            PathRole::IncludeDir | PathRole::TestedFor => Ok(()),
            PathRole::CmakeDir if !path.is_dir() => Ok(()),
            PathRole::CmakeDir => self.add_unignored(path, place, false),
            PathRole::Mentioned => self.add_mentioned(path, place),
            PathRole::Package => self.add_contents(path, place, true),
            _ if path.is_dir() => self.add_contents(path, place, false),
            PathRole::Source => self.add_source(Input {
                is_compiled: true,
                ..Input::new(path, place, true)
            }),
            PathRole::Input => self.add(&Input::new(path, place, true)).map(drop),
        }
    }

    /// Adds a file, and returns whether the sdist holds it.
    fn add(&mut self, input: &Input) -> Result<bool> {
        let selection = &mut *self.selection;
        let path = &input.path;
        if selection.files.contains_key(path) {
            return Ok(true);
        }
        if selection.may_be_missing(path) {
            return Ok(false);
        }
        if selection.is_excluded(path) && !input.is_needed {
            if input.is_compiled {
                selection.warnings.push(format!(
                    "{}: the sdist lacks `{}`, which is included under some `#if`: `exclude` \
                     matches it; {ALLOW_MISSING_HINT}",
                    input.place,
                    selection.shown(path).display()
                ));
            }
            return Ok(false);
        }
        if selection.is_excluded(path) {
            let shown = selection.shown(path);
            return Err(input.place.error(
                format!(
                    "the sdist would lack `{}`, which this needs: `exclude` matches it",
                    shown.display()
                ),
                format!(
                    "add \"!{}\" to `exclude`; {ALLOW_MISSING_HINT}",
                    shown.display()
                ),
            ));
        }
        selection.add_input(path, &input.on_disk);

        // A wheel names a library by its SONAME if links beside it give it several names.
        if is_library_name(&path.to_string_lossy())
            && let Ok(real) = input.on_disk.canonicalize()
            && let beside = path.with_file_name(real.file_name().unwrap_or_default())
            && beside.canonicalize().is_ok_and(|it| it == real)
        {
            self.add(&Input::new(&beside, &input.place, false))?;
        }
        Ok(true)
    }

    /// Adds a file that may refer to others.
    fn add_source(&mut self, input: Input) -> Result<()> {
        let key = (input.path.clone(), input.is_needed, input.is_compiled);
        if self.add(&input)? && self.queued.insert(key) {
            self.unread.push(input);
        }
        Ok(())
    }

    /// Adds a package, or a directory that is used whole, with the files that git ignores.
    /// `exclude` may thin it out, but not empty it.
    fn add_contents(&mut self, path: &Path, place: &Place, is_package: bool) -> Result<()> {
        self.check_submodules_below(path)?;
        let wheel_exclude = &self.selection.settings.wheel_exclude;
        let exclusions = Exclusions {
            is_excluded: &|it| wheel_exclude.matches(it) || (is_package && is_build_product(it)),
            own_dirs: self.selection.own_dirs,
        };
        let files = files_on_disk(path, exclusions)?;
        let is_needed = files.iter().all(|file| self.selection.is_excluded(file));
        for file in &files {
            self.add(&Input::new(file, place, is_needed))?;
        }
        Ok(())
    }

    /// Adds a directory's files, or only its headers, by the rules of the project's own directory.
    fn add_unignored(&mut self, dir: &Path, place: &Place, only_headers: bool) -> Result<()> {
        if !self.listed_dirs.insert((dir.to_owned(), only_headers)) {
            return Ok(());
        }
        self.check_submodules_below(dir)?;
        let files = if dir.starts_with(self.selection.root) {
            let selected = self.selection.files.keys();
            selected.filter(|it| it.starts_with(dir)).cloned().collect()
        } else {
            self.selection.unignored_files(dir)?
        };
        for file in files {
            if is_header(&file) || !only_headers {
                self.add_source(Input::new(&file, place, false))?;
            }
        }
        Ok(())
    }

    /// Adds what a tool's argument or a CMake file seems to name. That is only a guess, so it takes
    /// nothing of another tool's, and nothing from beyond the repository.
    fn add_mentioned(&mut self, path: &Path, place: &Place) -> Result<()> {
        let root = self.selection.root;
        let own_dirs = self.selection.own_dirs;
        let mut dirs = path.ancestors().take_while(|dir| !root.starts_with(dir));
        if dirs.any(|dir| is_foreign_dir(dir) || own_dirs.iter().any(|own| own == dir)) {
            return Ok(());
        }
        let is_above = root.starts_with(path) && path != root;
        let is_too_far = repository_of(root).map_or(is_above, |top| !path.starts_with(top));
        let shown = self.selection.shown(path);
        let shown = shown.display();
        if is_too_far {
            if !self.selection.may_be_missing(path) {
                self.selection.warnings.push(format!(
                    "{place}: the build may read `{shown}`, which is in no git repository with \
                     the project; `include` in [tool.xbuild.sdist] adds files from there"
                ));
            }
            return Ok(());
        }
        if is_above && self.selection.settings.exclude.is_empty() {
            self.selection.warnings.push(format!(
                "{place}: the sdist holds all of `{shown}`, which the build names; \
                 `exclude` in [tool.xbuild.sdist] leaves parts out"
            ));
        }

        if path.is_dir() {
            self.add_unignored(path, place, false)
        } else {
            self.add_source(Input::new(path, place, false))
        }
    }

    fn follow_references(&mut self, input: &Input) -> Result<()> {
        let dir = input.path.parent().unwrap_or(&input.path);
        for reference in references::in_file(&input.on_disk, input.is_compiled)? {
            match reference {
                Reference::Included(name) => self.add_included(&name, input)?,
                Reference::IncludedIf(name) => {
                    let optional = Input {
                        is_needed: false,
                        ..input.clone()
                    };
                    self.add_included(&name, &optional)?;
                }
                Reference::FromProject(name) => {
                    let root = self.selection.root;
                    self.add_if_present(root, root, &name, input)?;
                }
                Reference::AnyHeader => {
                    let mut dirs = self.include_dirs.clone();
                    dirs.push(dir.to_owned());
                    for dir in dirs.iter().filter(|dir| dir.is_dir()) {
                        self.add_unignored(dir, &input.place, true)?;
                    }
                }
                Reference::Mentioned(name) => {
                    let path = normalize(&dir.join(name));
                    self.check_not_in_submodule(&path)?;
                    if path.is_file() || (path.is_dir() && !path.starts_with(self.selection.root)) {
                        self.add_mentioned(&path, &input.place)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds each file that `includer` may mean by `name`. Which comes first depends on the variant.
    fn add_included(&mut self, name: &Path, includer: &Input) -> Result<()> {
        let dir = includer.path.parent().unwrap_or(&includer.path);
        let dir_on_disk = includer.on_disk.parent().unwrap_or(dir);
        self.add_if_present(dir, dir_on_disk, name, includer)?;
        for dir in self.include_dirs.clone() {
            self.add_if_present(&dir, &dir, name, includer)?;
        }
        Ok(())
    }

    fn add_if_present(
        &mut self,
        dir: &Path,
        dir_on_disk: &Path,
        name: &Path,
        includer: &Input,
    ) -> Result<()> {
        if name.is_absolute() {
            return Ok(());
        }
        let input = Input {
            path: normalize(&dir.join(name)),
            on_disk: dir_on_disk.join(name),
            ..includer.clone()
        };
        if !input.on_disk.is_file() {
            return self.check_not_in_submodule(&input.path);
        }
        let path = input.path.clone();
        self.add_source(input)?;

        // The way to the file may lead higher than the file lies.
        if self.selection.files.contains_key(&path) {
            let up = name
                .components()
                .take_while(|it| *it == Component::ParentDir);
            self.selection
                .reach(&normalize(&dir.join(PathBuf::from_iter(up))));
        }
        Ok(())
    }

    fn check_not_in_submodule(&self, path: &Path) -> Result<()> {
        self.check_submodules(|submodule| path.starts_with(submodule))
    }

    fn check_submodules_below(&self, dir: &Path) -> Result<()> {
        self.check_submodules(|submodule| {
            submodule.starts_with(dir) && !self.selection.is_excluded(&submodule.join("*"))
        })
    }

    /// Refuses a submodule that is not checked out, if the sdist should hold files of it.
    fn check_submodules(&self, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let mut wanted = self.empty_submodules.iter().filter(|it| is_wanted(it));
        match wanted.find(|it| !self.selection.may_be_missing(&it.join("*"))) {
            None => Ok(()),
            Some(submodule) => Err(failure(
                format!(
                    "the git submodule {} is not checked out, so the sdist would lack it",
                    self.selection.shown(submodule).display()
                ),
                format!("run `git submodule update --init --recursive`; {ALLOW_MISSING_HINT}"),
            )),
        }
    }
}
