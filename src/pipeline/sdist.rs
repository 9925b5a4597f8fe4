//! From a project to its source distribution. This needs no Python, compiler or toolkit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::configure::{BUILD_DIR, OUT_DIR, read_manifest};
use super::project_files::DiskFiles;
use crate::manifest::SdistSettings;
use crate::package::tree::{Exclusions, is_build_product, package_files, utf8_part};
use crate::package::{Member, MemberContent, Members, all_files, project_files, write_sdist};
use crate::spec::name::Name;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::git::Checkout;

/// An sdist that has been written, as `xbuild sdist --json` reports it.
#[derive(Debug, Serialize)]
pub struct Sdist {
    pub path: PathBuf,
    /// The files that were packed, relative to the project's root.
    pub files: Vec<String>,
    pub warnings: Vec<String>,
}

/// Writes the sdist of `project` into `out`, or else its `dist`. Both paths are absolute.
pub fn make_sdist(
    project: &Path,
    out: Option<PathBuf>,
    threads: usize,
    env: &Env,
) -> Result<Sdist> {
    let manifest = read_manifest(project)?;
    let root = manifest.root();
    let out = out.unwrap_or_else(|| root.join(OUT_DIR));
    let own_dirs = vec![
        root.join(BUILD_DIR),
        root.join(OUT_DIR),
        root.join("wheelhouse"),
        out.clone(),
    ];
    let settings = manifest.resolve_sdist(env, &DiskFiles::new(root, env, own_dirs.clone()))?;

    let mut selection = FileSelection {
        root,
        own_dirs: &own_dirs,
        settings: &settings,
        files: BTreeSet::new(),
        warnings: settings.warnings.clone(),
    };
    selection.select(env)?;

    let members = selection.members()?;
    let files = members.iter().map(|member| member.path.clone()).collect();
    let timestamp = env.source_date_epoch()?;
    let path = write_sdist(&settings.metadata, members, &out, timestamp, threads)?;
    Ok(Sdist {
        path,
        files,
        warnings: selection.warnings,
    })
}

/// The choice of the files that go into an sdist.
struct FileSelection<'a> {
    root: &'a Path,
    /// xbuild's build and output directories, which are never searched.
    own_dirs: &'a [PathBuf],
    settings: &'a SdistSettings,
    /// The files chosen so far, relative to `root`.
    files: BTreeSet<PathBuf>,
    warnings: Vec<String>,
}

impl FileSelection<'_> {
    /// Applies the rules in order. Each overrides those before it.
    fn select(&mut self, env: &Env) -> Result<()> {
        let settings = self.settings;
        self.add_unignored_files()?;
        self.add_tracked_files(env);
        self.files
            .retain(|file| !is_leftover(file, self.root, settings));
        self.add_ignored_package_files()?;
        self.add_included_files();
        self.files.retain(|file| !settings.exclude.matches(file));
        self.add_required_files()
    }

    /// Adds the files that no `.gitignore` excludes.
    fn add_unignored_files(&mut self) -> Result<()> {
        let listing = project_files(self.root, self.own_dirs)?;
        self.files.extend(listing.files);
        self.warnings.extend(listing.warnings);
        Ok(())
    }

    /// Adds the files that git tracks although a `.gitignore` excludes them.
    fn add_tracked_files(&mut self, env: &Env) {
        let Some(checkout) = Checkout::at(self.root, env) else {
            return;
        };
        match checkout.tracked_though_ignored() {
            Ok(tracked) => self.files.extend(tracked),
            // git fails in a worktree that was copied or mounted without its repository.
            Err(error) => self.warnings.push(format!(
                "ignored files are left out even if git tracks them: {error:#}"
            )),
        }
    }

    /// Adds, with a warning, the files that a wheel ships although git ignores them. Without them,
    /// a wheel built from the sdist would differ from one built from the project.
    fn add_ignored_package_files(&mut self) -> Result<()> {
        let mut ignored = self.files_of_packages()?;
        // The manifest has settled the files that `exclude` or `include` matches.
        ignored.retain(|file| {
            !self.files.contains(file)
                && !self.settings.exclude.matches(file)
                && !self.settings.include.matches(file)
        });

        if let Some(example) = ignored.first() {
            let amount = match ignored.len() {
                1 => "a file".to_owned(),
                count => format!("{count} files"),
            };
            self.warnings.push(format!(
                "the sdist holds {amount} that git ignores, such as {}, because the wheel does; \
                 list in `exclude` what neither should",
                example.display()
            ));
        }
        self.files.extend(ignored);
        Ok(())
    }

    /// The files below `root`, and relative to it, that a wheel takes from the packages.
    fn files_of_packages(&self) -> Result<Vec<PathBuf>> {
        let exclusions = Exclusions {
            is_excluded: &|path| self.settings.wheel_exclude.matches(path),
            own_dirs: self.own_dirs,
        };
        let mut files = Vec::new();
        for package in &self.settings.packages {
            for member in package_files(package, exclusions)? {
                if let MemberContent::File { path, .. } = member.content
                    && let Ok(relative) = path.strip_prefix(self.root)
                {
                    files.push(relative.to_owned());
                }
            }
        }
        Ok(files)
    }

    /// Adds the files that the manifest's `include` matches, ignored or not.
    fn add_included_files(&mut self) {
        let include = &self.settings.include;
        if !include.is_empty() {
            let files = all_files(self.root, self.own_dirs).into_iter();
            self.files
                .extend(files.filter(|file| include.matches(file)));
        }
    }

    /// Adds the manifest, and the files that its metadata is read from.
    fn add_required_files(&mut self) -> Result<()> {
        let manifest = self.root.join("pyproject.toml");
        for file in self.settings.required.iter().chain([&manifest]) {
            let Ok(relative) = file.strip_prefix(self.root) else {
                let file = file.display();
                return Err(usage(
                    format!("an sdist cannot hold {file}, which is outside the project"),
                    "link to it from inside",
                ));
            };
            self.files.insert(relative.to_owned());
        }
        Ok(())
    }

    /// The chosen files, and the generated ones that stand in for the git repository.
    fn members(&self) -> Result<Members> {
        let mut members = Members::default();
        for file in &self.files {
            let path = utf8_part(file, file)?;
            members.insert(Member::file(path, &self.root.join(file))?)?;
        }
        for (path, text) in &self.settings.remembered {
            members.replace(Member::bytes(path, text.as_str()))?;
        }
        Ok(members)
    }
}

/// Whether a build left `file` behind, outside the directories that are known to hold outputs.
fn is_leftover(file: &Path, root: &Path, settings: &SdistSettings) -> bool {
    let file_name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_in_package = || {
        let path = root.join(file);
        settings.packages.iter().any(|dir| path.starts_with(dir))
    };
    is_distribution_of(&settings.metadata.name, &file_name)
        || (is_build_product(&file_name) && is_in_package())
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
