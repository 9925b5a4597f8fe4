//! A build target's `sources`, and the `files` tables that give some of them flags of their own.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::only_archs::{self, ArchFilters};
use crate::manifest::defines;
use crate::manifest::path_resolver::{PathMatch, PathPattern, PathResolver};
use crate::manifest::paths::shown;
use crate::manifest::patterns::compile_glob;
use crate::manifest::place::{Located, Place};
use crate::manifest::settings::{Flags, SourceFile, SourceKind};
use crate::manifest::tables::{FileLanguage, PerFileTable};
use crate::manifest::values::non_empty;
use crate::sys::glob::{self, Glob, Wildcards};

/// The suffixes of headers, which a glob such as `native/*` passes over.
const HEADER_SUFFIXES: [&str; 11] = [
    "h", "hh", "hpp", "hxx", "h++", "cuh", "inl", "inc", "pxd", "pxi", "swg",
];

/// The files that the `sources` key of the build target at `table` selects: at least one.
pub fn find(
    patterns: Vec<Located>,
    table: &Place,
    paths: &PathResolver,
) -> Result<Vec<SourceFile>> {
    let sources = find_any(patterns, paths)?;
    if sources.is_empty() {
        return Err(table.error(
            "this target has no sources",
            "list the files to compile in `sources`",
        ));
    }
    Ok(sources)
}

/// Like [`find`], but there may be none.
pub fn find_any(patterns: Vec<Located>, paths: &PathResolver) -> Result<Vec<SourceFile>> {
    let patterns = non_empty(patterns);
    let sources = as_sources(paths.expand_with_output_globs(&patterns)?, &patterns, paths)?;
    Ok(sources.into_iter().map(|source| source.value).collect())
}

/// The files to compile that `patterns` select, each at the place of its pattern. All must be known
/// before any command has run.
pub fn expand(patterns: Vec<Located>, paths: &PathResolver) -> Result<Vec<Located<SourceFile>>> {
    let patterns = non_empty(patterns);
    as_sources(paths.expand_sources(&patterns)?, &patterns, paths)
}

/// Those of `matches`, which `patterns` selected, that are to be compiled.
fn as_sources(
    matches: Vec<PathMatch>,
    patterns: &[Located],
    paths: &PathResolver,
) -> Result<Vec<Located<SourceFile>>> {
    // A glob such as `native/*` may catch a script, which is not meant for Cython.
    let mut for_python = Vec::new();
    for written in patterns {
        if written.ends_with(".py") && !written.starts_with('!') {
            for_python.push(paths.pattern(written, written)?);
        }
    }

    let mut sources = Vec::new();
    for PathMatch { path, glob_base } in matches {
        let kind = match SourceKind::of(&path) {
            Some(kind) => kind,
            None if is_python(&path) && for_python.iter().any(|it| it.matches(&path)) => {
                SourceKind::Cython
            }
            None if is_header(&path) && glob_base.is_some() => continue,
            None => return Err(not_a_source(&path, paths)),
        };
        sources.push(path.place.holding(SourceFile {
            path: path.value,
            kind,
            ..SourceFile::default()
        }));
    }
    Ok(sources)
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "py")
}

pub fn is_header(path: &Path) -> bool {
    let suffix = path.extension().unwrap_or_default();
    HEADER_SUFFIXES.iter().any(|header| suffix == *header)
}

fn not_a_source(path: &Located<PathBuf>, paths: &PathResolver) -> anyhow::Error {
    let shown = shown(path, paths.root);
    if is_header(path) {
        path.error(
            format!("`{shown}` is a header, not a source"),
            "remove it: headers are tracked on their own, and found through `include-dirs`",
        )
    } else if paths.is_directory(path) {
        path.error(
            format!("`{shown}` is a directory"),
            format!("write `{shown}/*.cc`"),
        )
    } else if is_python(path) {
        path.error(
            format!("this glob matches the Python file `{shown}`"),
            format!(
                "leave it out with \"!{shown}\"; for Cython, list a path or glob that ends in .py"
            ),
        )
    } else {
        path.error(
            format!("xbuild cannot compile `{shown}`"),
            "sources end in .c, .cc, .cpp, .cxx, .cu, .S, .pyx, .py or .i; `!glob` leaves files out",
        )
    }
}

/// Gives the settings of the table `files.<glob>` to the `sources` that `glob` matches, and notes
/// its `only-archs` in `filters`.
pub fn apply_per_file(
    glob: &Located,
    table: PerFileTable,
    sources: &mut [SourceFile],
    filters: &mut ArchFilters,
    paths: &PathResolver,
) -> Result<()> {
    let pattern = PerFilePattern::new(glob, paths)?;
    // A match on disk is enough: it may be a source that another set of features compiles.
    if !sources.iter().any(|source| pattern.matches(&source.path))
        && !pattern.matches_on_disk(paths)?
    {
        paths.note_unmatched_file_key(glob);
    }

    let archs = non_empty(table.archs.0);
    let filter = match table.only_archs {
        Some(entries) => only_archs::parse(entries.0, &glob.place)?,
        None => None,
    };
    if let (Some(filter), false) = (&filter, archs.is_empty()) {
        return Err(filter.error(
            "`only-archs` narrows the wheel's architectures, and `archs` replaces them",
            "remove one of the two",
        ));
    }
    let flags = Flags {
        defines: defines::for_command_line(table.defines)?,
        cflags: non_empty(table.cflags),
        cxxflags: non_empty(table.cxxflags),
        nvccflags: non_empty(table.nvccflags),
        swigflags: non_empty(table.swigflags),
        cythonflags: non_empty(table.cythonflags),
    };
    for source in sources {
        if pattern.matches(&source.path) {
            append_flags(&mut source.flags, flags.clone());
            if let Some(language) = &table.language {
                set_language(source, language, paths)?;
            }
            if !archs.is_empty() {
                source.archs.clone_from(&archs);
                filters.remove(&source.path);
            }
            if let Some(filter) = &filter {
                source.archs.clear();
                filters.insert(source.path.clone(), filter.clone());
            }
        }
    }
    Ok(())
}

/// The keys of `files` tables that match nothing yet, though a command may write what they mean.
/// Without a glob over a command's outputs, such a key is an error at once.
pub fn unmatched_file_keys(paths: &PathResolver) -> Result<Vec<Located>> {
    let globs = paths.output_globs();
    let mut unmatched = Vec::new();
    for key in paths.unmatched_file_keys() {
        let pattern = PerFilePattern::new(&key, paths)?;
        let mut generated = globs.iter().flat_map(|it| &it.sources);
        if !generated.any(|it| pattern.matches(it)) {
            unmatched.push(key);
        }
    }
    if globs.is_empty() {
        refuse_unmatched_file_keys(&unmatched)?;
    }
    Ok(unmatched)
}

pub fn refuse_unmatched_file_keys(keys: &[Located]) -> Result<()> {
    keys.first().map_or(Ok(()), |key| {
        let message = format!("`{key}` matches no file");
        Err(key.error(message, "write it as in `sources`"))
    })
}

fn set_language(
    source: &mut SourceFile,
    language: &Located<FileLanguage>,
    paths: &PathResolver,
) -> Result<()> {
    source.kind = match (language.value, source.kind) {
        (FileLanguage::Cuda, SourceKind::C | SourceKind::Cxx | SourceKind::Cuda) => {
            SourceKind::Cuda
        }
        (FileLanguage::Cuda, _) => {
            return Err(language.error(
                format!("nvcc cannot compile `{}`", shown(&source.path, paths.root)),
                "narrow the glob to C and C++ files",
            ));
        }
    };
    Ok(())
}

fn append_flags(flags: &mut Flags, more: Flags) {
    flags.defines.extend(more.defines);
    flags.cflags.extend(more.cflags);
    flags.cxxflags.extend(more.cxxflags);
    flags.nvccflags.extend(more.nvccflags);
    flags.swigflags.extend(more.swigflags);
    flags.cythonflags.extend(more.cythonflags);
}

/// The key of a `files` table. It matches as in `sources`, and if it has no `/`, it also matches a
/// file's name in any directory.
struct PerFilePattern<'a> {
    written: &'a Located,
    by_path: PathPattern,
    by_name: Option<Glob>,
}

impl<'a> PerFilePattern<'a> {
    fn new(written: &'a Located, paths: &PathResolver) -> Result<Self> {
        let by_path = paths.pattern(written, written)?;
        let by_name = if written.contains('/') {
            None
        } else {
            Some(compile_glob(written, written)?)
        };
        Ok(Self {
            written,
            by_path,
            by_name,
        })
    }

    fn matches(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        let matches_name = |glob| glob::matches(glob, name, Wildcards::WithinName);
        self.by_path.matches(path) || self.by_name.as_ref().is_some_and(matches_name)
    }

    fn matches_on_disk(&self, paths: &PathResolver) -> Result<bool> {
        let found = if self.by_name.is_some() {
            let anywhere = compile_glob(&format!("**/{}", self.written), self.written)?;
            paths.matching(&PathPattern::glob_below(paths.root, anywhere))?
        } else {
            paths.matching(&self.by_path)?
        };
        Ok(!found.is_empty())
    }
}
