//! The order and spelling of a run path's entries.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;

use super::Route;
use crate::sys::error::failure;
use crate::sys::paths::{normalize, relative};
use crate::target::Os;

/// The directories that one binary must have the loader search, in order.
///
/// Installed directories may start anywhere, as long as the binary's own directory does too.
#[derive(Default)]
pub struct RunPath(Vec<RunPathEntry>);

enum RunPathEntry {
    Existing(String),
    Literal(String),
    Installed(PathBuf),
}

impl RunPath {
    /// Keeps an entry that the file has. It leads to the same place even if the file moves.
    pub fn keep(&mut self, entry: &str) {
        self.0.push(RunPathEntry::Existing(entry.to_owned()));
    }

    /// Adds an entry exactly as it is spelled.
    pub fn add_literal(&mut self, entry: &str) {
        self.0.push(RunPathEntry::Literal(entry.to_owned()));
    }

    /// Reaches an installed directory through `$ORIGIN`.
    pub fn reach(&mut self, installed: PathBuf) {
        self.0.push(RunPathEntry::Installed(installed));
    }

    /// Adds the entry that `route` calls for, if any.
    pub fn add_route(&mut self, route: Route) {
        match route {
            Route::FromOrigin(installed) => self.reach(installed),
            Route::Absolute(dir) => self.add_literal(&dir.to_string_lossy()),
            Route::LoaderDefault | Route::Forbidden => {}
        }
    }

    /// The directories that were given to `reach`.
    pub fn installed_dirs(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter_map(|entry| match entry {
            RunPathEntry::Installed(dir) => Some(dir.as_path()),
            _ => None,
        })
    }

    /// The entries for a binary that is installed in `origin`, each once.
    pub fn spell(&self, os: Os, origin: &Path) -> Vec<String> {
        self.spell_after_move(os, origin, origin)
    }

    /// The entries for an ELF file of a finished wheel, which may move from `old_origin`. Nothing
    /// corrects these later, so one that the loader would split in two is an error.
    pub fn spell_for_wheel(&self, old_origin: &Path, origin: &Path) -> Result<Vec<String>> {
        let entries = self.spell_after_move(Os::Linux, old_origin, origin);
        let splits = |entry: &&String| starts_at_origin(entry) && entry.contains(':');
        if let Some(entry) = entries.iter().find(splits) {
            return Err(failure(
                format!("a search path cannot hold {entry}, because of its `:`"),
                "rename that directory",
            ));
        }
        Ok(entries)
    }

    fn spell_after_move(&self, os: Os, old_origin: &Path, origin: &Path) -> Vec<String> {
        let token = match os {
            Os::Linux => "$ORIGIN",
            Os::Macos => "@loader_path",
        };
        let mut entries = IndexSet::new();
        let mut reached = HashSet::new();
        for entry in &self.0 {
            let dir = match entry {
                RunPathEntry::Installed(dir) => normalize(dir),
                RunPathEntry::Literal(text) => {
                    entries.insert(text.clone());
                    continue;
                }
                RunPathEntry::Existing(text) => match expand_origin(text, old_origin) {
                    Some(dir) if origin != old_origin => normalize(&dir),
                    // The file's own spelling stays, so that a file that is right keeps its bytes.
                    dir => {
                        entries.insert(text.clone());
                        reached.extend(dir.as_deref().map(normalize));
                        continue;
                    }
                },
            };
            if reached.insert(dir.clone()) {
                entries.insert(from_origin(token, origin, &dir));
            }
        }
        entries.into_iter().collect()
    }
}

/// The entry that leads from the directory `from` to `to`, such as `$ORIGIN/../lib`.
fn from_origin(token: &str, from: &Path, to: &Path) -> String {
    let path = relative(from, to);
    if path.as_os_str().is_empty() {
        token.to_owned()
    } else {
        format!("{token}/{}", path.display())
    }
}

/// Whether an entry or a needed name starts with `$ORIGIN` or `${ORIGIN}`.
pub fn starts_at_origin(entry: &str) -> bool {
    after_origin(entry).is_some()
}

/// The path that an entry starting with `$ORIGIN` names, for a file in `origin`.
pub fn expand_origin(entry: &str, origin: &Path) -> Option<PathBuf> {
    let mut path = origin.as_os_str().to_owned();
    path.push(after_origin(entry)?);
    Some(path.into())
}

fn after_origin(entry: &str) -> Option<&str> {
    let rest = entry
        .strip_prefix("$ORIGIN")
        .or_else(|| entry.strip_prefix("${ORIGIN}"))?;
    let is_longer_name = rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    (!is_longer_name).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_existing_entry_keeps_its_spelling_until_the_file_moves() {
        let mut run_path = RunPath::default();
        run_path.keep("${ORIGIN}/./lib");
        run_path.reach("/site/pkg/lib".into());
        run_path.add_route(Route::Absolute("/opt/lib".into()));
        let spell = |origin: &str| run_path.spell_for_wheel("/site/pkg".as_ref(), origin.as_ref());
        assert_eq!(spell("/site/pkg").unwrap(), ["${ORIGIN}/./lib", "/opt/lib"]);
        assert_eq!(spell("/site").unwrap(), ["$ORIGIN/pkg/lib", "/opt/lib"]);
    }

    #[test]
    fn origin_paths_climb_and_descend() {
        let way = |from, to| from_origin("$ORIGIN", Path::new(from), Path::new(to));
        assert_eq!(way("pkg/sub", "torch/lib"), "$ORIGIN/../../torch/lib");
        assert_eq!(way("", "pkg.libs"), "$ORIGIN/pkg.libs");
        assert_eq!(way("pkg", "pkg/."), "$ORIGIN");
    }

    #[test]
    fn macos_has_its_own_word_for_the_origin() {
        let mut run_path = RunPath::default();
        run_path.reach("torch/lib".into());
        let entries = run_path.spell(Os::Macos, "pkg".as_ref());
        assert_eq!(entries, ["@loader_path/../torch/lib"]);
    }
}
