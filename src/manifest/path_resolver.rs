//! Finds the files that a manifest's paths and globs name.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::inputs::{FileKind, ProjectFiles};
use super::output_globs::OutputGlob;
use super::patterns::compile_glob;
use super::place::Located;
use super::settings::SourceKind;
use crate::sys::glob::{self, Glob, Wildcards};
use crate::sys::paths::normalize;

/// A path, or a glob below a directory.
#[derive(Debug, Clone)]
pub struct PathPattern {
    /// The absolute path up to the first component with a wildcard.
    base: PathBuf,
    /// The rest, from that component on. `None` if the path is spelled out.
    glob: Option<Glob>,
}

impl PathPattern {
    pub fn glob_below(base: &Path, glob: Glob) -> Self {
        Self {
            base: base.to_owned(),
            glob: Some(glob),
        }
    }

    pub fn spelled_out(path: &Path) -> Self {
        Self {
            base: path.to_owned(),
            glob: None,
        }
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    pub fn glob(&self) -> Option<&Glob> {
        self.glob.as_ref()
    }

    /// Whether some file is likely to be covered by both patterns. Two globs are compared by a sample
    /// of each, and a glob that descends without limit may reach any directory below its base.
    pub fn overlaps(&self, other: &Self) -> bool {
        let reaches = |a: &Self, b: &Self| {
            let text = a.glob.as_ref().map(Glob::as_str);
            let sample = a
                .base
                .join(text.unwrap_or_default().replace(['*', '?'], "x"));
            let descends = text.is_some_and(|it| it.contains('/'));
            b.matches(&sample) || (descends && b.glob.is_none() && b.base.starts_with(&a.base))
        };
        reaches(self, other) || reaches(other, self)
    }

    /// Whether the pattern covers `path`. A directory that is spelled out covers all that is in it.
    pub fn matches(&self, path: &Path) -> bool {
        let Ok(below) = path.strip_prefix(&self.base) else {
            return false;
        };
        match &self.glob {
            Some(glob) => glob::matches(glob, below, Wildcards::SkipHidden),
            None => true,
        }
    }
}

/// A path that a list of patterns selected.
pub struct PathMatch {
    /// The absolute path, at the place of the pattern that selected it.
    pub path: Located<PathBuf>,
    /// The directory that the glob started in, or `None` if the path was spelled out.
    pub glob_base: Option<PathBuf>,
}

/// Resolves paths and globs against the project's files and those that the build will write.
pub struct PathResolver<'a> {
    /// The project's directory, where relative paths start.
    pub root: &'a Path,
    pub files: &'a dyn ProjectFiles,
    /// The files that the build will write. Patterns match them as if they existed already.
    pub build_outputs: Vec<PathBuf>,
    /// The directories and globs among the outputs of commands, whose files are not known yet.
    pub unlisted_outputs: Vec<PathPattern>,
    /// What `Settings::above_project` will hold.
    above_project: RefCell<BTreeSet<PathBuf>>,
    /// What `Settings::output_globs` will hold.
    output_globs: RefCell<Vec<OutputGlob>>,
    unmatched_file_keys: RefCell<Vec<Located>>,
}

impl<'a> PathResolver<'a> {
    /// A resolver that knows of no build outputs yet.
    pub fn new(root: &'a Path, files: &'a dyn ProjectFiles) -> Self {
        Self {
            root,
            files,
            build_outputs: Vec::new(),
            unlisted_outputs: Vec::new(),
            above_project: RefCell::default(),
            output_globs: RefCell::default(),
            unmatched_file_keys: RefCell::default(),
        }
    }

    pub fn absolute(&self, written: &str) -> PathBuf {
        let joined = self.root.join(written);
        let path = normalize(&joined);
        if joined.starts_with(self.root) && !path.starts_with(self.root) {
            self.above_project.borrow_mut().insert(self.top_of(&path));
        }
        path
    }

    /// The start of `path`, up to its first name that is not on the way to the project. A wildcard
    /// in that name could stand for any entry of the directory before it.
    fn top_of(&self, path: &Path) -> PathBuf {
        let mut top = PathBuf::new();
        for name in path.iter().take_while(|name| !has_wildcard(name)) {
            top.push(name);
            if !self.root.starts_with(&top) {
                break;
            }
        }
        top
    }

    /// The places outside the project that the paths so far have reached by way of `..`.
    pub fn above_project(&self) -> Vec<PathBuf> {
        self.above_project.borrow().iter().cloned().collect()
    }

    /// The globs so far that search the outputs of commands.
    pub fn output_globs(&self) -> Vec<OutputGlob> {
        self.output_globs.borrow().clone()
    }

    /// Notes the key of a `files` table that matches nothing so far.
    pub fn note_unmatched_file_key(&self, key: &Located) {
        self.unmatched_file_keys.borrow_mut().push(key.clone());
    }

    pub fn unmatched_file_keys(&self) -> Vec<Located> {
        self.unmatched_file_keys.borrow().clone()
    }

    /// What is at `path` now, or will be once the build has written its outputs.
    pub fn kind(&self, path: &Path) -> Option<FileKind> {
        let mut outputs = self.build_outputs.iter();
        match outputs.find(|output| output.starts_with(path)) {
            Some(output) if output == path => Some(FileKind::File),
            Some(_) => Some(FileKind::Directory),
            None if self.holds_unlisted_outputs(path) => Some(FileKind::Directory),
            None if !path.file_name().is_some_and(has_wildcard) && self.may_be_written(path) => {
                Some(FileKind::File)
            }
            None => self.files.kind(path),
        }
    }

    pub fn holds_unlisted_outputs(&self, dir: &Path) -> bool {
        self.unlisted_outputs
            .iter()
            .any(|it| it.base.starts_with(dir))
    }

    /// Whether `path` matches an unlisted output, or lies below an output that must be a directory then.
    fn may_be_written(&self, path: &Path) -> bool {
        self.unlisted_outputs.iter().any(|it| it.matches(path))
            || self.build_outputs.iter().any(|it| path.starts_with(it))
    }

    /// Whether `pattern` is a glob whose matches are not known until a command has run.
    pub fn needs_unlisted_outputs(&self, pattern: &PathPattern) -> bool {
        pattern.glob.is_some()
            && !self.root.starts_with(&pattern.base)
            && (self.unlisted_outputs.iter().any(|it| it.overlaps(pattern))
                || self
                    .build_outputs
                    .iter()
                    .any(|it| pattern.base.starts_with(it)))
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.kind(path).is_some()
    }

    pub fn is_directory(&self, path: &Path) -> bool {
        self.kind(path) == Some(FileKind::Directory)
    }

    /// The absolute path of `written`, checked to be on disk already and to be of this kind.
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
                self.not_found_hint(written),
            )),
        }
    }

    /// The absolute path and the text of the file that `written` names.
    pub fn read(&self, written: &Located) -> Result<(PathBuf, String)> {
        let path = self.existing(written, FileKind::File)?;
        let text = self.files.read_text(&path)?;
        Ok((path, text))
    }

    /// Parses `text`, which is `written` or what follows its `!`. A component with a wildcard in it
    /// is taken literally if something has that very name.
    pub fn pattern(&self, text: &str, written: &Located) -> Result<PathPattern> {
        let path = self.absolute(text);
        let mut base = PathBuf::new();
        for component in &path {
            let next = base.join(component);
            if has_wildcard(component) && !self.exists(&next) {
                let rest = path.strip_prefix(&base)?.to_string_lossy();
                return Ok(PathPattern::glob_below(
                    &base,
                    compile_glob(&rest, written)?,
                ));
            }
            base = next;
        }
        Ok(PathPattern { base, glob: None })
    }

    /// The paths that `pattern` matches, sorted. Only one that is spelled out can be a directory.
    pub fn matching(&self, pattern: &PathPattern) -> Result<Vec<PathBuf>> {
        match &pattern.glob {
            Some(glob) => {
                let mut found = self.files.glob(&pattern.base, glob)?;
                let outputs = self.build_outputs.iter();
                found.extend(outputs.filter(|path| pattern.matches(path)).cloned());
                found.sort();
                Ok(found)
            }
            None if self.exists(&pattern.base) => Ok(vec![pattern.base.clone()]),
            None => Ok(Vec::new()),
        }
    }

    /// The paths that a list of patterns selects. Each adds its matches, or with `!` removes them.
    /// One that matches nothing is an error, whose remedy is `hint` if that is given.
    pub fn expand(&self, patterns: &[Located], hint: Option<&str>) -> Result<Vec<PathMatch>> {
        self.select(patterns, hint, |written, _| {
            Err(written.error(
                format!("the files of `{written}` are not known until a command has run"),
                "name each file here, or each in the command's `outputs`",
            ))
        })
    }

    /// Like `expand`, for files that a step must read. It refuses the dangling links that a glob
    /// can match.
    pub fn expand_sources(&self, patterns: &[Located]) -> Result<Vec<PathMatch>> {
        let matches = self.expand(patterns, None)?;
        self.refuse_dangling_links(&matches)?;
        Ok(matches)
    }

    /// Like `expand_sources`, but a glob may also search the outputs of commands. It then matches
    /// the sources among those that are there now, and is added to `output_globs`.
    pub fn expand_with_output_globs(&self, patterns: &[Located]) -> Result<Vec<PathMatch>> {
        let mut globs = Vec::new();
        let mut matches = self.select(patterns, None, |written, pattern| {
            let glob = OutputGlob::search(written, pattern.clone(), self.files)?;
            let declared = self.build_outputs.iter().filter(|it| pattern.matches(it));
            let found = glob.on_disk().filter(|it| self.may_be_written(it));
            let suffix = Path::new(written.as_str()).extension();
            let is_source = |it: &&PathBuf| {
                SourceKind::of(it).is_some() || (suffix.is_some() && it.extension() == suffix)
            };
            let sources = found.chain(declared).filter(is_source);
            let sources = BTreeSet::from_iter(sources.cloned());
            globs.push(glob);
            Ok(sources.into_iter().collect())
        })?;
        self.refuse_dangling_links(&matches)?;

        for mut glob in globs {
            let selected = matches.iter().map(|it| it.path.value.clone());
            glob.sources = selected.filter(|it| glob.pattern.matches(it)).collect();
            if glob.sources.is_empty() {
                let path = glob.stand_in();
                glob.sources.insert(path.value.clone());
                let glob_base = Some(glob.pattern.base.clone());
                matches.push(PathMatch { path, glob_base });
            }
            self.output_globs.borrow_mut().push(glob);
        }
        Ok(matches)
    }

    /// Does the work of `expand`. `search_outputs` gives the matches of a glob that needs them.
    fn select(
        &self,
        patterns: &[Located],
        hint: Option<&str>,
        mut search_outputs: impl FnMut(&Located, &PathPattern) -> Result<Vec<PathBuf>>,
    ) -> Result<Vec<PathMatch>> {
        let mut selected: IndexMap<PathBuf, PathMatch> = IndexMap::new();
        for written in patterns {
            if let Some(removal) = written.strip_prefix('!') {
                let pattern = self.pattern(removal, written)?;
                let count_before = selected.len();
                selected.retain(|path, _| !pattern.matches(path));
                // Removing nothing is fine if the files exist: another variant may select them.
                if selected.len() == count_before && !self.needs_unlisted_outputs(&pattern) {
                    self.at_least_one_match(&pattern, written, hint)?;
                }
                continue;
            }

            let pattern = self.pattern(written, written)?;
            let found = if self.needs_unlisted_outputs(&pattern) {
                search_outputs(written, &pattern)?
            } else {
                self.at_least_one_match(&pattern, written, hint)?
            };
            for path in found {
                selected.entry(path.clone()).or_insert(PathMatch {
                    path: written.place.holding(path),
                    glob_base: pattern.glob.as_ref().map(|_| pattern.base.clone()),
                });
            }
        }
        Ok(selected.into_values().collect())
    }

    fn refuse_dangling_links(&self, matches: &[PathMatch]) -> Result<()> {
        match matches.iter().find(|it| !self.exists(&it.path)) {
            Some(PathMatch { path, .. }) => Err(path.error(
                format!("{} is a symbolic link that leads nowhere", path.display()),
                "mend it, or remove it with a `!` pattern",
            )),
            None => Ok(()),
        }
    }

    /// Like `expand_sources`, with each directory replaced by the files in it.
    pub fn expand_to_files(&self, patterns: &[Located]) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for PathMatch { path, glob_base } in self.expand_sources(patterns)? {
            if glob_base.is_none() && self.is_directory(&path) {
                let contents = PathPattern::glob_below(&path, Glob::new("**/*")?);
                files.extend(self.matching(&contents)?);
            } else {
                files.push(path.value);
            }
        }
        Ok(files)
    }

    /// Like `matching`, but finding nothing is an error at `written`.
    fn at_least_one_match(
        &self,
        pattern: &PathPattern,
        written: &Located,
        hint: Option<&str>,
    ) -> Result<Vec<PathBuf>> {
        // An empty string would otherwise name the whole project.
        if !written.is_empty() {
            let found = self.matching(pattern)?;
            if !found.is_empty() {
                return Ok(found);
            }
        }

        let problem = match pattern.glob {
            Some(_) => "matches no file",
            None => "does not exist",
        };
        let hint = hint.map_or_else(|| self.not_found_hint(written), str::to_owned);
        Err(written.error(format!("`{written}` {problem}"), hint))
    }

    fn not_found_hint(&self, written: &str) -> String {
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

fn has_wildcard(name: &OsStr) -> bool {
    name.to_string_lossy().contains(['*', '?', '['])
}
