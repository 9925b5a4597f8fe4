//! The directories that differ between two builds of the same thing, and names that stand for them.
//!
//! Such a directory is a *root*. A *portable path* begins with a root's name, as `<source>/a.cc`
//! does, or is absolute if it lies under none. Cache keys and stored results hold portable paths,
//! so a fresh clone, a new virtual environment or another Python finds what an earlier build made.
//!
//! The parts of a monorepo that lie outside the project are roots too. Each is named by the way to it,
//! as `<source>/../cpp`, and commands reach it by that relative path.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::sys::paths::relative;

/// The name of the project's root directory.
pub const SOURCE: &str = "<source>";
/// The name of the wheel's build directory.
const BUILD: &str = "<build>";

/// The roots of one wheel's build.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Roots {
    pub source: PathBuf,
    pub build: PathBuf,
    /// Every root with its name. The deepest comes first, so that the first match is the closest.
    named: Vec<(String, PathBuf)>,
}

impl Roots {
    pub fn new(source: &Path, build: &Path) -> Self {
        let roots = Self {
            source: source.to_owned(),
            build: build.to_owned(),
            named: Vec::new(),
        };
        roots.with(SOURCE, source).with(BUILD, build)
    }

    /// Adds a root, unless the directory already has a name or is one of the system's.
    pub fn with(mut self, name: &str, path: &Path) -> Self {
        // `/usr` and the like hold much besides the thing that is being named.
        let is_shared = ["/", "/usr", "/usr/local"]
            .iter()
            .any(|shared| path == Path::new(shared));
        if !is_shared && self.named.iter().all(|(_, known)| known != path) {
            self.named.push((name.to_owned(), path.to_owned()));
            self.named
                .sort_by_key(|(_, path)| std::cmp::Reverse(path.components().count()));
        }
        self
    }

    /// Adds a root that lies outside the project and moves with it.
    pub fn with_part_of_checkout(self, path: &Path) -> Self {
        let name = format!("{SOURCE}/{}", relative(&self.source, path).display());
        self.with(&name, path)
    }

    /// Whether a portable path, or the name of a root, leads out of the project by way of `..`.
    pub fn is_above_project(name: &str) -> bool {
        name.strip_prefix(SOURCE)
            .is_some_and(|rest| rest == "/.." || rest.starts_with("/../"))
    }

    /// The name and the path of each root, deepest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &Path)> {
        self.named
            .iter()
            .map(|(name, path)| (name.as_str(), path.as_path()))
    }

    pub fn get(&self, name: &str) -> Option<&Path> {
        self.iter()
            .find(|(known, _)| *known == name)
            .map(|(_, path)| path)
    }

    /// `path` with the closest root above it replaced by that root's name.
    pub fn portable(&self, path: &Path) -> String {
        let under = self
            .iter()
            .find_map(|(name, root)| Some((name, path.strip_prefix(root).ok()?)));
        match under {
            Some((name, rest)) if rest.as_os_str().is_empty() => name.to_owned(),
            Some((name, rest)) => format!("{name}/{}", rest.display()),
            None => path.display().to_string(),
        }
    }

    /// The inverse of `portable`. `None` when this build has no such root.
    pub fn resolve(&self, portable: &str) -> Option<PathBuf> {
        if !portable.starts_with('<') {
            return Some(portable.into());
        }
        // The name of a part of the checkout starts with the project's, so the longest one counts.
        let candidates = self.iter().filter_map(|(name, root)| {
            let rest = portable.strip_prefix(name)?;
            Some((
                root,
                rest.strip_prefix('/').or(rest.is_empty().then_some(""))?,
            ))
        });
        let (root, rest) = candidates.min_by_key(|(_, rest)| rest.len())?;
        Some(root.join(rest))
    }

    /// Text with every root in it replaced by its name.
    pub fn portable_text(&self, text: &str) -> String {
        self.iter().fold(text.to_owned(), |text, (name, root)| {
            text.replace(&*root.to_string_lossy(), name)
        })
    }

    /// A path as commands and messages give it: relative where it moves with the project.
    pub fn spell(&self, path: &Path) -> String {
        match path.strip_prefix(&self.source).map(Path::to_string_lossy) {
            Ok(inside) if inside.is_empty() => ".".to_owned(),
            Ok(inside) if inside.starts_with(['-', '@']) => format!("./{inside}"),
            Ok(inside) => inside.into_owned(),
            Err(_) => match self.portable(path) {
                portable if Self::is_above_project(&portable) => {
                    portable[SOURCE.len() + 1..].to_owned()
                }
                _ => path.display().to_string(),
            },
        }
    }

    /// A portable path as messages give it.
    pub fn spell_portable(&self, portable: &str) -> String {
        self.resolve(portable)
            .map_or_else(|| portable.to_owned(), |path| self.spell(&path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_root_names_a_path() {
        let roots =
            Roots::new(Path::new("/p"), Path::new("/p/build/x")).with("<cuda>", Path::new("/usr"));
        for (path, portable) in [
            ("/p/build/x/a.o", "<build>/a.o"),
            ("/p", "<source>"),
            ("/pp/a", "/pp/a"),
            ("/usr/a.h", "/usr/a.h"),
        ] {
            assert_eq!(roots.portable(Path::new(path)), portable);
            assert_eq!(roots.resolve(portable).unwrap(), Path::new(path));
        }
        assert_eq!(roots.resolve("<cuda>/a.h"), None);
    }

    #[test]
    fn a_part_of_the_checkout_is_named_by_the_way_to_it() {
        let roots = Roots::new(Path::new("/r/a/p"), Path::new("/r/out"))
            .with_part_of_checkout(Path::new("/r"));
        let source = Path::new("/r/cpp/x.c");
        assert_eq!(roots.portable(source), "<source>/../../cpp/x.c");
        assert_eq!(roots.resolve("<source>/../../cpp/x.c").unwrap(), source);
        assert_eq!(roots.spell(source), "../../cpp/x.c");
        assert_eq!(roots.spell(Path::new("/r/out/x.o")), "/r/out/x.o");
    }

    #[test]
    fn a_file_name_is_never_taken_for_a_flag() {
        assert_eq!(
            Roots::new(Path::new("/p"), Path::new("/b")).spell(Path::new("/p/-o.c")),
            "./-o.c"
        );
    }
}
