//! The two dialects of patterns: path globs, and lists of them read as in `.gitignore`.
//!
//! A path glob has `*`, `?`, `[a-z]`, `[!a-z]` and `**`, is case-sensitive, and has neither braces
//! nor backslash escapes. Callers differ only in the [`Wildcards`] that they ask for.

use std::path::{Path, PathBuf};

use ::glob::MatchOptions;
pub use ::glob::{Pattern as Glob, PatternError as GlobError};

/// What `*`, `?` and `[...]` may match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wildcards {
    /// Anything but `/`.
    WithinName,
    /// Neither `/` nor the dot that starts a hidden name such as an editor's lock, as in a shell.
    SkipHidden,
    /// `/` too, as in Python's `fnmatch`, which auditwheel uses.
    AcrossDirectories,
}

/// Whether `glob` matches the whole of `path`.
pub fn matches(glob: &Glob, path: impl AsRef<Path>, wildcards: Wildcards) -> bool {
    let options = MatchOptions {
        case_sensitive: true,
        require_literal_separator: wildcards != Wildcards::AcrossDirectories,
        require_literal_leading_dot: wildcards == Wildcards::SkipHidden,
    };
    glob.matches_path_with(path.as_ref(), options)
}

/// The paths on disk that `pattern` matches, in sorted order, with [`Wildcards::WithinName`].
/// A relative pattern starts in `directory`. An invalid one, or an unreadable directory, matches
/// nothing.
pub fn expand(directory: &Path, pattern: &str) -> Vec<PathBuf> {
    let literal_start = Glob::escape(&directory.to_string_lossy());
    let pattern = Path::new(&literal_start).join(pattern);
    match ::glob::glob(&pattern.to_string_lossy()) {
        Ok(paths) => paths.flatten().collect(),
        Err(_) => Vec::new(),
    }
}

/// Globs read as in `.gitignore`: one with no `/` matches at any depth, a directory stands for all
/// that is in it, `!` takes paths back out, and the last that matches decides.
///
/// Unlike in git, `!` also works below a directory that an earlier line chose. The `ignore` crate
/// is not used, because it would give `#`, `\` and braces a meaning that path globs lack.
#[derive(Debug, Clone, Default)]
pub struct IgnoreList {
    lines: Vec<IgnoreLine>,
}

#[derive(Debug, Clone)]
struct IgnoreLine {
    written: String,
    glob: Glob,
    /// The line starts with `!`.
    is_negated: bool,
    /// The line ends with `/`.
    only_directories: bool,
}

impl IgnoreList {
    /// Adds a line, which overrides the earlier ones.
    pub fn push(&mut self, line: &str) -> Result<(), GlobError> {
        let text = line.strip_prefix('!').unwrap_or(line);
        let name = text.trim_end_matches('/');
        let glob = if name.contains('/') {
            Glob::new(name.trim_start_matches("./").trim_start_matches('/'))?
        } else {
            Glob::new(&format!("**/{name}"))?
        };
        self.lines.push(IgnoreLine {
            written: line.to_owned(),
            glob,
            is_negated: line.starts_with('!'),
            only_directories: text.ends_with('/'),
        });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The lines as they were pushed.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|line| line.written.as_str())
    }

    /// Whether the list selects the file at this relative path.
    pub fn matches(&self, file: impl AsRef<Path>) -> bool {
        let deciding = self.lines.iter().rfind(|line| line.covers(file.as_ref()));
        deciding.is_some_and(|line| !line.is_negated)
    }
}

impl IgnoreLine {
    /// Whether the line matches `file` or a directory above it.
    fn covers(&self, file: &Path) -> bool {
        file.ancestors()
            .skip(usize::from(self.only_directories))
            .filter(|path| !path.as_os_str().is_empty())
            .any(|path| matches(&self.glob, path, Wildcards::WithinName))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(lines: &[&str]) -> IgnoreList {
        let mut list = IgnoreList::default();
        for line in lines {
            list.push(line).unwrap();
        }
        list
    }

    #[test]
    fn the_caller_says_what_a_wildcard_may_match() {
        let glob = Glob::new("a/*").unwrap();
        let matched = |wildcards| ["a/b", "a/.b", "a/b/c"].map(|it| matches(&glob, it, wildcards));
        assert_eq!(matched(Wildcards::SkipHidden), [true, false, false]);
        assert_eq!(matched(Wildcards::WithinName), [true, true, false]);
        assert_eq!(matched(Wildcards::AcrossDirectories), [true, true, true]);
    }

    #[test]
    fn a_bare_name_matches_at_any_depth_and_a_path_only_from_the_top() {
        assert!(list(&["*.c"]).matches("pkg/sub/a.c"));
        assert!(list(&["pkg/*.c"]).matches("pkg/a.c"));
        assert!(!list(&["pkg/*.c"]).matches("pkg/sub/a.c"));
        assert!(!list(&["/a.c"]).matches("pkg/a.c"));
    }

    #[test]
    fn a_directory_stands_for_its_contents() {
        for line in ["**/tests/**", "tests", "tests/", "pkg/tests"] {
            assert!(list(&[line]).matches("pkg/tests/data/a.txt"), "{line}");
            assert!(!list(&[line]).matches("pkg/tests.py"), "{line}");
        }
        assert!(!list(&["tests/"]).matches("pkg/tests"));
    }

    #[test]
    fn the_last_matching_line_decides() {
        let list = list(&["*.h", "!pkg/api.h"]);
        assert!(list.matches("pkg/private.h"));
        assert!(!list.matches("pkg/api.h"));
    }

    #[test]
    fn the_order_of_lines_counts_below_a_directory_too() {
        assert!(!list(&["data/", "!keep.txt"]).matches("data/keep.txt"));
        assert!(list(&["!keep.txt", "data/"]).matches("data/keep.txt"));
    }
}
