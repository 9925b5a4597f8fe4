//! Paths that a manifest names: where they lead, and the files that its globs match.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::inputs::{FileKind, ProjectFiles};
use super::patterns::compile;
use super::place::{Located, Place};
use crate::sys::glob::{self, Glob, Wildcards};
use crate::sys::paths::normalize;

/// The value of a key that has no default.
pub fn required<T>(value: Option<T>, table: &Place, key: &str) -> Result<T> {
    value.ok_or_else(|| {
        table.error(
            format!("this table has no `{key}`"),
            format!("add `{key}`, which is required"),
        )
    })
}

/// A path that stays below the directory that `root` describes, with `/`. `.` becomes `""`.
pub fn confined(written: &Located, root: &str) -> Result<Located> {
    let path = normalize(Path::new(written.as_str()));
    if !path
        .components()
        .all(|component| matches!(component, Component::Normal(_)))
    {
        return Err(written.error(
            format!("`{written}` leads outside {root}"),
            "give a relative path without `..`",
        ));
    }
    if written.contains(|c: char| c.is_control() || c == '\\') {
        let message = format!(
            "{:?} holds a backslash or a control character",
            written.value
        );
        return Err(written.error(message, "separate directories with `/`"));
    }
    Ok(written.place.holding(path.to_string_lossy().into_owned()))
}

pub fn wheel_dir(written: &Located) -> Result<Located> {
    confined(written, "the wheel")
}

/// Like `confined`, for a file.
pub fn confined_file(written: &Located, root: &str) -> Result<Located> {
    let path = confined(written, root)?;
    if path.is_empty() || written.ends_with('/') {
        return Err(written.error(
            format!("`{written}` is a directory"),
            "give the file's whole path",
        ));
    }
    Ok(path)
}

/// A path, or a glob below a directory.
pub struct Selector {
    pub base: PathBuf,
    pub glob: Option<Glob>,
}

impl Selector {
    /// A directory stands for all that is in it.
    pub fn matches(&self, path: &Path) -> bool {
        let matches = |below: &Path| {
            self.glob
                .as_ref()
                .is_none_or(|glob| glob::matches(glob, below, Wildcards::SkipHidden))
        };
        path.strip_prefix(&self.base).is_ok_and(matches)
    }
}

/// A path that a pattern chose.
pub struct Match {
    pub path: Located<PathBuf>,
    /// The directory that the glob started in, or `None` if the path was spelled out.
    pub glob_base: Option<PathBuf>,
}

pub struct Finder<'a> {
    pub root: &'a Path,
    pub files: &'a dyn ProjectFiles,
    /// Files that the build will write. They count as existing.
    pub promised: Vec<PathBuf>,
}

impl Finder<'_> {
    pub fn absolute(&self, written: &str) -> PathBuf {
        normalize(&self.root.join(written))
    }

    pub fn kind(&self, path: &Path) -> Option<FileKind> {
        match self
            .promised
            .iter()
            .find(|promised| promised.starts_with(path))
        {
            Some(promised) if promised == path => Some(FileKind::File),
            Some(_) => Some(FileKind::Directory),
            None => self.files.kind(path),
        }
    }

    pub fn existing(&self, written: &Located, kind: FileKind) -> Result<PathBuf> {
        let path = self.absolute(written);
        match self.files.kind(&path) {
            Some(found) if found == kind => Ok(path),
            Some(FileKind::File) => {
                Err(written.error(format!("`{written}` is a file"), "name a directory"))
            }
            Some(FileKind::Directory) => {
                Err(written.error(format!("`{written}` is a directory"), "name a file"))
            }
            None => Err(written.error(
                format!("`{written}` does not exist"),
                self.hint_for(written),
            )),
        }
    }

    /// The path and text of a file.
    pub fn read(&self, written: &Located) -> Result<(PathBuf, String)> {
        let path = self.existing(written, FileKind::File)?;
        let text = self.files.read_text(&path)?;
        Ok((path, text))
    }

    /// A name with `[` or `*` in it is taken literally if something has that name.
    pub fn selector(&self, pattern: &str, written: &Located) -> Result<Selector> {
        let path = self.absolute(pattern);
        let mut base = PathBuf::new();
        let mut components = path.components();
        while let Some(component) = components.clone().next() {
            let next = base.join(component);
            let is_wild = component
                .as_os_str()
                .to_string_lossy()
                .contains(['*', '?', '[']);
            if is_wild && self.kind(&next).is_none() {
                return Ok(Selector {
                    base,
                    glob: Some(compile(&components.as_path().to_string_lossy(), written)?),
                });
            }
            base = next;
            components.next();
        }
        Ok(Selector { base, glob: None })
    }

    /// In sorted order. A path that is spelled out may be a directory.
    pub fn matching(&self, selector: &Selector) -> Result<Vec<PathBuf>> {
        let Some(glob) = &selector.glob else {
            return Ok(self
                .kind(&selector.base)
                .map(|_| selector.base.clone())
                .into_iter()
                .collect());
        };
        let mut found = self.files.glob(&selector.base, glob)?;
        found.extend(
            self.promised
                .iter()
                .filter(|path| selector.matches(path))
                .cloned(),
        );
        found.sort();
        Ok(found)
    }

    /// Each pattern adds its matches, or with `!` removes them. One that matches nothing is an error.
    pub fn expand(&self, patterns: &[Located], hint: Option<&str>) -> Result<Vec<Match>> {
        let mut chosen: IndexMap<PathBuf, Match> = IndexMap::new();
        for written in patterns {
            let removal = written.strip_prefix('!');
            let selector = self.selector(removal.unwrap_or(written), written)?;
            let count = chosen.len();
            if removal.is_some() {
                chosen.retain(|path, _| !selector.matches(path));
            }
            if chosen.len() < count {
                continue;
            }
            let found = if written.is_empty() {
                Vec::new()
            } else {
                self.matching(&selector)?
            };
            if found.is_empty() {
                let problem = if selector.glob.is_some() {
                    "matches no file"
                } else {
                    "does not exist"
                };
                let hint = hint.map_or_else(|| self.hint_for(written), str::to_owned);
                return Err(written.error(format!("`{written}` {problem}"), hint));
            }
            for path in found.into_iter().filter(|_| removal.is_none()) {
                let glob_base = selector.glob.as_ref().map(|_| selector.base.clone());
                chosen.entry(path.clone()).or_insert(Match {
                    path: written.place.holding(path),
                    glob_base,
                });
            }
        }
        Ok(chosen.into_values().collect())
    }

    /// Like `expand`, for files that a step must read. A glob matches a dangling link too.
    pub fn expand_sources(&self, patterns: &[Located]) -> Result<Vec<Match>> {
        let found = self.expand(patterns, None)?;
        match found.iter().find(|it| self.kind(&it.path).is_none()) {
            Some(Match { path, .. }) => Err(path.error(
                format!("{} is a symbolic link that leads nowhere", path.display()),
                "mend it, or remove it with a `!` pattern",
            )),
            None => Ok(found),
        }
    }

    /// Like `expand`, with each directory replaced by the files in it.
    pub fn expand_to_files(&self, patterns: &[Located]) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for Match { path, glob_base } in self.expand_sources(patterns)? {
            if glob_base.is_none() && self.kind(&path) == Some(FileKind::Directory) {
                files.extend(self.matching(&Selector {
                    base: path.value,
                    glob: Some(Glob::new("**/*")?),
                })?);
            } else {
                files.push(path.value);
            }
        }
        Ok(files)
    }

    fn hint_for(&self, written: &str) -> String {
        if written.contains('\\') {
            "separate directories with `/`".to_owned()
        } else if written.contains('{') && written.contains(',') {
            "globs have no {a,b}: write one pattern for each".to_owned()
        } else {
            format!(
                "paths start at {}; a file that a command writes must be in its `outputs`",
                self.root.display()
            )
        }
    }
}
