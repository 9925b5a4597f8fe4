//! The files that go into an sdist, and the rules of git and of the manifest that choose them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::SdistSettings;
use crate::package::tree::is_build_product;
use crate::package::{all_files, project_files};
use crate::pipeline::ManifestFile;
use crate::spec::name::Name;
use crate::spec::wheel_name::WheelName;
use crate::sys::env::Env;
use crate::sys::git::Checkout;
use crate::sys::lists::unique;
use crate::sys::paths::relative;

/// The choice of the files that go into an sdist. All paths are absolute.
pub struct FileSelection<'a> {
    /// The project's directory.
    pub root: &'a Path,
    /// The directory that the sdist's top stands for: `root`, or one above it.
    pub top: PathBuf,
    /// xbuild's build and output directories, which are never searched.
    pub own_dirs: &'a [PathBuf],
    pub manifest: &'a ManifestFile,
    pub settings: &'a SdistSettings,
    /// Each file by the path at which a build looks for it, with the path to read it from. The two
    /// differ after `link/..`, because the sdist holds a copy of what a link leads to.
    pub files: BTreeMap<PathBuf, PathBuf>,
    pub warnings: Vec<String>,
    /// The project's files that were added although git ignores them.
    ignored: Vec<PathBuf>,
    env: &'a Env,
}

impl<'a> FileSelection<'a> {
    /// Applies the rules in order. Each overrides those before it.
    pub fn of_project(
        root: &'a Path,
        manifest: &'a ManifestFile,
        own_dirs: &'a [PathBuf],
        settings: &'a SdistSettings,
        env: &'a Env,
    ) -> Result<Self> {
        let mut selection = Self {
            root,
            manifest,
            top: settings.named.top.clone(),
            own_dirs,
            settings,
            files: BTreeMap::new(),
            warnings: settings.warnings.clone(),
            ignored: Vec::new(),
            env,
        };
        for file in selection.unignored_files(root)? {
            selection.insert(&file, &file);
        }
        selection.add_included_files();
        for file in settings
            .required
            .iter()
            .chain([&root.join(manifest.name())])
        {
            selection.insert(file, file);
        }
        Ok(selection)
    }

    /// The files below `dir` that git tracks or does not ignore, less leftovers and exclusions.
    pub fn unignored_files(&mut self, dir: &Path) -> Result<Vec<PathBuf>> {
        let listing = project_files(dir, self.own_dirs)?;
        self.warnings.extend(listing.warnings);
        let mut files = listing.files;
        match Checkout::at(dir, self.env).map(|checkout| checkout.tracked_though_ignored()) {
            Some(Ok(tracked)) => files.extend(tracked),
            // git fails in a worktree that was copied or mounted without its repository.
            Some(Err(error)) => self.warnings.push(format!(
                "ignored files are left out even if git tracks them: {error:#}"
            )),
            None => {}
        }
        let files = files.into_iter().map(|file| dir.join(file));
        let is_kept = |file: &PathBuf| !self.is_leftover(file) && !self.is_excluded(file);
        Ok(files.filter(is_kept).collect())
    }

    /// Adds the files that the manifest's `include` matches, ignored or not.
    fn add_included_files(&mut self) {
        for start in &self.settings.include_starts {
            let files = if start.is_file() {
                vec![start.clone()]
            } else {
                let below = all_files(start, self.own_dirs);
                below.iter().map(|file| start.join(file)).collect()
            };
            for file in files {
                if self.settings.include.matches(self.shown(&file)) && !self.is_excluded(&file) {
                    self.insert(&file, &file);
                }
            }
        }
    }

    /// Adds a file that a build reads at `path`, whether or not git ignores it.
    pub fn add_input(&mut self, path: &Path, on_disk: &Path) {
        if path.starts_with(self.root) && path.exists() && !self.files.contains_key(path) {
            self.ignored.push(self.shown(path));
        }
        self.insert(path, on_disk);
    }

    fn insert(&mut self, path: &Path, on_disk: &Path) {
        self.reach(path);
        self.files.insert(path.to_owned(), on_disk.to_owned());
    }

    /// Raises the sdist's top until `path` is at or below it.
    pub fn reach(&mut self, path: &Path) {
        while !path.starts_with(&self.top) && self.top.pop() {}
    }

    /// `path` as the manifest's patterns and messages have it: relative to the project.
    pub fn shown(&self, path: &Path) -> PathBuf {
        relative(self.root, path)
    }

    pub fn is_excluded(&self, file: &Path) -> bool {
        self.settings.exclude.matches(self.shown(file))
    }

    pub fn may_be_missing(&self, file: &Path) -> bool {
        self.settings.allow_missing.matches(self.shown(file))
    }

    /// Whether a build left `file` behind, outside the directories that are known to hold outputs.
    fn is_leftover(&self, file: &Path) -> bool {
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_in_package = || {
            self.settings
                .named
                .packages()
                .any(|it| file.starts_with(it))
        };
        let metadata = &self.settings.metadata;
        let may_be_renamed_wheel = self.settings.has_dist_name
            && WheelName::parse(&file_name)
                .is_ok_and(|it| it.version.release() == metadata.version.release());
        is_distribution_of(&metadata.name, &file_name)
            || may_be_renamed_wheel
            || (is_build_product(&file_name) && is_in_package())
    }

    pub fn into_warnings(mut self) -> Vec<String> {
        if let Some(example) = self.ignored.first() {
            let amount = match self.ignored.len() {
                1 => "a file".to_owned(),
                count => format!("{count} files"),
            };
            self.warnings.push(format!(
                "the sdist holds {amount} that git ignores, such as {}, because a build may \
                 read it; `include` in [tool.xbuild.sdist] says that this is meant, and \
                 `exclude` leaves it out",
                example.display()
            ));
        }
        unique(self.warnings)
    }
}

/// Whether `file_name` is that of a wheel or an sdist of `project`, whole or half written.
fn is_distribution_of(project: &Name, file_name: &str) -> bool {
    let Some((name, _)) = file_name.trim_start_matches('.').split_once('-') else {
        return false;
    };
    let is_archive = [".whl", ".tar.gz", ".partial"]
        .iter()
        .any(|suffix| file_name.ends_with(suffix));
    is_archive && Name::parse(name).is_ok_and(|name| name == *project)
}
