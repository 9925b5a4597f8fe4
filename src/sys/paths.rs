//! Path arithmetic that does not look at the disk.

use std::path::{Component, Path, PathBuf};

/// Removes `.`, and `..` together with the name before it.
pub fn normalize(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match (component, result.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => {
                result.pop();
            }
            _ => result.push(component),
        }
    }
    result
}

/// The relative path from the directory `from` to `to`. It is empty when they are the same.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let from = normalize(from);
    let to = normalize(to);
    let shared = from
        .components()
        .zip(to.components())
        .take_while(|(a, b)| a == b)
        .count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}

/// The path of `name` in a directory of an archive, where `""` and `"."` are the root.
pub fn member_path(directory: &str, name: &str) -> String {
    match (directory.trim_end_matches('/'), name) {
        ("" | ".", only) | (only, "") => only.to_owned(),
        (directory, name) => format!("{directory}/{name}"),
    }
}

/// `path` with the links in its directory resolved. `None` if that directory does not exist.
pub fn with_real_parent(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalize_keeps_leading_parents() {
        assert_eq!(normalize(Path::new("../a/./b/../c")), Path::new("../a/c"));
        assert_eq!(normalize(Path::new("/../a")), Path::new("/a"));
    }

    #[test]
    fn member_paths_have_no_empty_part() {
        let joined = [("", "a"), (".", "a"), ("a", ""), ("a/", "b")]
            .map(|(dir, name)| member_path(dir, name));
        assert_eq!(joined, ["a", "a", "a", "a/b"]);
    }
}
