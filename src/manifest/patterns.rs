//! Lists of globs that select paths, as `exclude` does.

use std::path::Path;

use anyhow::Result;
use glob::{MatchOptions, Pattern};

use super::place::Located;

/// `*` stays within one directory.
pub const GLOB_OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// Globs read as in `.gitignore`: one with no `/` matches at any depth, a directory stands for all that is in it,
/// `!` takes paths back out, and the last that matches decides.
#[derive(Debug, Clone, Default)]
pub struct Patterns {
    rules: Vec<Rule>,
}

#[derive(Debug, Clone)]
struct Rule {
    glob: Pattern,
    selects: bool,
    only_directories: bool,
}

impl Patterns {
    pub fn new(written: &[Located]) -> Result<Self> {
        let rule = |written: &Located| {
            let text = written.strip_prefix('!').unwrap_or(written);
            let name = text.trim_end_matches('/');
            let glob = match name.contains('/') {
                true => name
                    .trim_start_matches("./")
                    .trim_start_matches('/')
                    .to_owned(),
                false => format!("**/{name}"),
            };
            let glob = compile(&glob, written)?;
            Ok(Rule {
                glob,
                selects: !written.starts_with('!'),
                only_directories: text.ends_with('/'),
            })
        };
        Ok(Self {
            rules: written.iter().map(rule).collect::<Result<_>>()?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether the file at this relative path is selected.
    pub fn matches(&self, file: impl AsRef<Path>) -> bool {
        let applies = |rule: &&Rule| {
            let mut paths = file
                .as_ref()
                .ancestors()
                .skip(usize::from(rule.only_directories));
            paths.any(|path| {
                !path.as_os_str().is_empty() && rule.glob.matches_path_with(path, GLOB_OPTIONS)
            })
        };
        self.rules
            .iter()
            .rev()
            .find(applies)
            .is_some_and(|rule| rule.selects)
    }
}

pub(super) fn compile(glob: &str, written: &Located) -> Result<Pattern> {
    Pattern::new(glob).map_err(|error| {
        let hint =
            "`**` must be a whole path component, and a literal `[`, `*` or `?` is written `[[]`, `[*]` or `[?]`";
        written.error(format!("`{written}` is not a valid glob: {}", error.msg), hint)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(written: &[&str]) -> Patterns {
        Patterns::new(&written.iter().map(|&text| text.into()).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_bare_name_matches_at_any_depth_and_a_path_only_from_the_top() {
        assert!(patterns(&["*.c"]).matches("pkg/sub/a.c"));
        assert!(patterns(&["pkg/*.c"]).matches("pkg/a.c"));
        assert!(!patterns(&["pkg/*.c"]).matches("pkg/sub/a.c"));
        assert!(!patterns(&["/a.c"]).matches("pkg/a.c"));
    }

    #[test]
    fn a_directory_stands_for_its_contents() {
        for written in ["**/tests/**", "tests", "tests/", "pkg/tests"] {
            assert!(
                patterns(&[written]).matches("pkg/tests/data/a.txt"),
                "{written}"
            );
            assert!(!patterns(&[written]).matches("pkg/tests.py"), "{written}");
        }
        assert!(!patterns(&["tests/"]).matches("pkg/tests"));
    }

    #[test]
    fn the_last_matching_pattern_decides() {
        let patterns = patterns(&["*.h", "!pkg/api.h"]);
        assert!(patterns.matches("pkg/private.h"));
        assert!(!patterns.matches("pkg/api.h"));
    }
}
