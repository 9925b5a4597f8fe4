//! `exclude` and the `sdist` table.
//!
//! scikit-build-core leaves more out of a package than `wheel.exclude` names in the wheel: what the
//! same patterns match from the package's own directory, what the sdist would lack, and so what git
//! ignores. Those rules are tried on the files that are there, and give further patterns.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::WalkBuilder;
use serde_json::Value;
use walkdir::WalkDir;

use super::condition::Condition;
use super::overrides::{Change, unconditional};
use super::packages::Package;
use super::patterns::{below, is_anchored, negated, translate};
use super::{Conversion, set};
use crate::init::Severity;
use crate::init::proposed_table::{child, in_any_branch, items, literal, strings};
use crate::package::tree::{Exclusions, files_on_disk, is_build_product};
use crate::sys::glob::{Glob, IgnoreList};
use crate::sys::lists::{abbreviate, unique};
use crate::sys::paths::member_path;

/// The patterns of settings that apply together, in the manifest's spelling.
#[derive(Default)]
struct FileRules {
    wheel_exclude: Vec<String>,
    sdist_include: Vec<String>,
    /// What the sdist lacks, whatever git says. In the manifest this outranks `include`.
    sdist_exclude: Vec<String>,
    heeds_git: bool,
}

impl FileRules {
    /// Those that always apply.
    fn read(root: &Path, changes: &[Change]) -> Self {
        let list = |key| {
            unconditional(changes, key)
                .map(patterns)
                .unwrap_or_default()
        };
        let include = list("sdist.include");
        let exclude = list("sdist.exclude");
        let taken_back = Vec::from_iter(include.iter().map(|it| negated(it)));
        let mode = unconditional(changes, "sdist.inclusion-mode").and_then(Value::as_str);
        let sdist_exclude = match mode {
            Some("explicit") => [vec!["*".to_owned()], taken_back, exclude].concat(),
            _ if overlap(root, &include, &exclude) => [exclude, taken_back].concat(),
            _ => exclude,
        };
        Self {
            wheel_exclude: list("wheel.exclude"),
            sdist_include: include,
            sdist_exclude,
            heeds_git: !matches!(mode, Some("explicit" | "manual")),
        }
    }
}

/// Whether some file of the project matches both lists.
fn overlap(root: &Path, first: &[String], second: &[String]) -> bool {
    let lists = [first, second].map(list);
    let entries = WalkDir::new(root)
        .into_iter()
        .filter_entry(|it| it.file_name() != ".git");
    let mut files = entries.flatten().filter(|it| !it.file_type().is_dir());
    let matches = |path: &Path| lists.iter().all(|list| list.matches(path));
    !lists.iter().any(IgnoreList::is_empty)
        && files.any(|it| it.path().strip_prefix(root).is_ok_and(matches))
}

fn is_object(path: &str) -> bool {
    path.ends_with(".o")
}

fn patterns(value: &Value) -> Vec<String> {
    strings(value).into_iter().filter_map(translate).collect()
}

/// An invalid pattern is left out here, and reported when the drafted manifest is checked.
fn list(patterns: &[impl AsRef<str>]) -> IgnoreList {
    let mut list = IgnoreList::default();
    for pattern in patterns {
        let _ = list.push(pattern.as_ref());
    }
    list
}

fn written(patterns: &[String]) -> Vec<String> {
    patterns.iter().map(|it| literal(it)).collect()
}

impl Conversion<'_> {
    pub(super) fn convert_file_lists(&mut self, changes: &[Change]) -> Result<()> {
        let rules = FileRules::read(self.root, changes);
        for change in changes {
            let Change {
                key,
                condition,
                value,
            } = change;
            if key == "wheel.exclude" {
                let patterns = patterns(value);
                self.exclude(&patterns, condition);
                if *condition != Condition::Always {
                    let rules = FileRules {
                        wheel_exclude: patterns,
                        ..FileRules::default()
                    };
                    let more = self.try_on_packages(&rules)?.patterns;
                    self.exclude(&more, condition);
                }
            } else if key.starts_with("sdist.") && *condition != Condition::Always {
                let text = format!("`{key}` is left out where it depends on an override");
                self.note(Severity::Stale, text);
            }
        }

        let found = self.try_on_packages(&rules)?;
        self.exclude(&found.patterns, &Condition::Always);
        self.note_ignored_files(found.ignored);
        // xbuild takes an object file in a package for a leftover, unless a `files` table names it.
        for (source, member) in found.objects {
            self.ship(&source.to_string_lossy(), &member, &Condition::Always);
        }

        let lists = [
            ("include", &rules.sdist_include),
            ("exclude", &rules.sdist_exclude),
        ];
        for (key, patterns) in lists.into_iter().filter(|it| !it.1.is_empty()) {
            let sdist = child(&mut self.proposal.tool, "sdist");
            set(sdist, &Condition::Always, key, written(patterns));
        }
        if unconditional(changes, "sdist.inclusion-mode").is_some_and(|it| it == "manual") {
            let text = "the sdist now lacks what git ignores, unless `sdist.include` names it";
            self.note(Severity::Check, text);
        }
        Ok(())
    }

    fn try_on_packages(&self, rules: &FileRules) -> Result<Findings> {
        let mut found = Findings::default();
        let packages = self.packages.iter();
        for package in packages.filter(|it| self.root.join(&it.source).is_dir()) {
            let files = PackageFiles::sort(self.root, package, rules)?;
            found.patterns.extend(files.patterns(package, rules));
            found.ignored.extend(files.ignored);
            for member in files.shipped.into_iter().filter(|it| is_object(it)) {
                let below = Path::new(&member).strip_prefix(&package.dest)?;
                found.objects.push((package.source.join(below), member));
            }
        }
        found.patterns = unique(found.patterns);
        Ok(found)
    }

    /// The project's own patterns were written before `init` added files that the build reads.
    pub(super) fn keep_new_files_in_sdist(&mut self) {
        let sdist = self.proposal.tool.get("sdist");
        let excluded = list(&sdist.map(|it| strings(&it["exclude"])).unwrap_or_default());
        for file in self.proposal.new_files.keys() {
            if excluded.matches(file) {
                let pattern = literal(&format!("!/{}", Glob::escape(file)));
                let sdist = child(&mut self.proposal.tool, "sdist");
                set(sdist, &Condition::Always, "exclude", vec![pattern]);
            }
        }
    }

    fn exclude(&mut self, patterns: &[String], condition: &Condition) {
        let mut patterns = patterns.to_vec();
        // scikit-build-core matches from the top of each scheme, and xbuild from that of the wheel.
        for scheme in in_any_branch(&self.cmake, "scheme")
            .into_iter()
            .flat_map(strings)
        {
            let anchored = patterns
                .iter()
                .filter(|it| is_anchored(it) && scheme != "packages");
            let in_scheme =
                Vec::from_iter(anchored.map(|it| below(&format!("*.data/{scheme}"), it)));
            patterns.extend(in_scheme);
        }
        if !patterns.is_empty() {
            set(
                &mut self.proposal.tool,
                condition,
                "exclude",
                written(&patterns),
            );
        }
    }

    /// They are not excluded, because that would also drop what CMake installs under their names.
    fn note_ignored_files(&mut self, mut files: Vec<String>) {
        let templates = self
            .proposal
            .tool
            .get("template")
            .map(items)
            .unwrap_or_default();
        files.retain(|file| !is_object(file) && !templates.iter().any(|it| it["output"] == *file));
        if !files.is_empty() {
            let text = format!(
                "git ignores {}, and every file in a package now ships; \
                 delete such files, or add them to `exclude`",
                abbreviate(&files, 3, ", ")
            );
            self.note(Severity::Wrong, text);
        }
    }
}

/// What rules come to for the files that are in the packages.
#[derive(Default)]
struct Findings {
    /// Further patterns for `exclude`.
    patterns: Vec<String>,
    /// The files that git ignores.
    ignored: Vec<String>,
    /// The object files that ship, each with its path in the wheel.
    objects: Vec<(PathBuf, String)>,
}

/// The files of a package that `wheel.exclude` leaves, by their paths in the wheel.
#[derive(Default)]
struct PackageFiles {
    shipped: Vec<String>,
    /// Those that scikit-build-core's settings leave out.
    excluded: Vec<String>,
    /// Those that it leaves out because git ignores them.
    ignored: Vec<String>,
}

impl PackageFiles {
    fn sort(root: &Path, package: &Package, rules: &FileRules) -> Result<Self> {
        let directory = root.join(&package.source);
        let [wheel_exclude, sdist_include, sdist_exclude] = [
            &rules.wheel_exclude,
            &rules.sdist_include,
            &rules.sdist_exclude,
        ]
        .map(|it| list(it));
        let unignored = unignored_files(root, &directory);
        let exclusions = Exclusions {
            is_excluded: &|path| {
                wheel_exclude.matches(path) || (is_build_product(path) && !is_object(path))
            },
            own_dirs: &[],
        };

        let mut files = Self::default();
        for file in files_on_disk(&directory, exclusions)? {
            let in_package = file.strip_prefix(&directory)?;
            let in_project = package.source.join(in_package);
            let is_ignored =
                rules.heeds_git && !package.source.starts_with("..") && !unignored.contains(&file);
            let kind = if wheel_exclude.matches(in_package) || sdist_exclude.matches(&in_project) {
                &mut files.excluded
            } else if is_ignored && !sdist_include.matches(&in_project) {
                &mut files.ignored
            } else {
                &mut files.shipped
            };
            kind.push(member_path(&package.dest, &in_package.to_string_lossy()));
        }
        Ok(files)
    }

    /// Patterns for the excluded files: the project's own where they match no other file, so that
    /// they hold for new files too, and otherwise the files' paths.
    fn patterns(&self, package: &Package, rules: &FileRules) -> Vec<String> {
        let dest = Glob::escape(&package.dest);
        let source = format!("{}/", package.source.display());
        let of_wheel = rules.wheel_exclude.iter().map(|it| below(&dest, it));
        let of_sdist = rules.sdist_exclude.iter().filter_map(|pattern| {
            match pattern.trim_start_matches('/').strip_prefix(&source) {
                Some(rest) => Some(format!("{dest}/{rest}")),
                None if !is_anchored(pattern) || pattern.starts_with("**/") => {
                    Some(below(&dest, pattern))
                }
                None => None,
            }
        });
        let mut patterns = Vec::from_iter(of_wheel.chain(of_sdist).filter(|pattern| {
            let list = list(&[pattern]);
            let matches = |files: &[String]| files.iter().any(|it| list.matches(it));
            matches(&self.excluded) && !matches(&self.shipped)
        }));
        let covered = list(&patterns);
        let others = self.excluded.iter().filter(|it| !covered.matches(it));
        patterns.extend(others.map(|it| Glob::escape(it)));
        patterns
    }
}

/// The files below `directory` that no `.gitignore` of the project ignores.
fn unignored_files(root: &Path, directory: &Path) -> HashSet<PathBuf> {
    let directory = directory.to_owned();
    let walk = WalkBuilder::new(root)
        .standard_filters(false)
        .git_ignore(true)
        .git_exclude(true)
        .require_git(false)
        .follow_links(true)
        .filter_entry(move |it| {
            it.path().starts_with(&directory) || directory.starts_with(it.path())
        })
        .build();
    walk.flatten().map(ignore::DirEntry::into_path).collect()
}
