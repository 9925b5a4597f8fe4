//! The files of one archive: each path valid, used once, and in order.

use std::collections::BTreeMap;

use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

use super::{Member, limits};
use crate::sys::error::{failure, usage};
use crate::sys::text::breaks_lines;

const CLASH_HINT: &str = "exclude or rename one, or give it another `dest`";

/// The members of one archive, by path. No path is unsafe, used twice, or both file and directory.
#[derive(Debug, Clone, Default)]
pub struct Members(BTreeMap<String, Member>);

impl Members {
    /// Every file below `dir`, with none left out. Links are followed.
    pub fn of_directory(dir: &Path) -> Result<Self> {
        let mut members = Self::default();
        for entry in WalkDir::new(dir).follow_links(true) {
            let entry = entry?;
            if !entry.file_type().is_dir() {
                let path = entry.path().strip_prefix(dir)?.to_string_lossy();
                members.insert(Member::file(path, entry.path())?)?;
            }
        }
        Ok(members)
    }

    /// Adds a member. A second one for the same path must have the same bytes.
    pub fn insert(&mut self, member: Member) -> Result<()> {
        let Some(first) = self.0.get_mut(&member.path) else {
            return self.replace(member);
        };
        let has_same_bytes = first.content.size() == member.content.size()
            && first.content.digest()? == member.content.digest()?;
        if !has_same_bytes {
            let message = format!(
                "two different files would be {}: {} and {}",
                member.path, first.content, member.content
            );
            return Err(usage(message, CLASH_HINT));
        }
        first.executable |= member.executable;
        Ok(())
    }

    /// Inserts each of `members`.
    pub fn extend(&mut self, members: impl IntoIterator<Item = Member>) -> Result<()> {
        for member in members {
            self.insert(member)?;
        }
        Ok(())
    }

    /// Adds a member, in place of any that has its path.
    pub fn replace(&mut self, member: Member) -> Result<()> {
        check_member_path(&member.path)?;
        for (parent_end, _) in member.path.match_indices('/') {
            if let Some(file) = self.get(&member.path[..parent_end]) {
                return Err(both_file_and_directory(file, &member));
            }
        }
        if let Some(inner) = self.under(&member.path).next() {
            return Err(both_file_and_directory(&member, inner));
        }
        self.0.insert(member.path.clone(), member);
        Ok(())
    }

    pub fn remove(&mut self, path: &str) -> Option<Member> {
        self.0.remove(path)
    }

    pub fn retain(&mut self, keep: impl Fn(&Member) -> bool) {
        self.0.retain(|_, member| keep(member));
    }

    pub fn get(&self, path: &str) -> Option<&Member> {
        self.0.get(path)
    }

    /// The members in the order of their paths.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Member> + Clone {
        self.0.values()
    }

    /// The members that lie in `directory`, at any depth.
    pub fn under(&self, directory: &str) -> impl Iterator<Item = &Member> + use<'_> {
        // `0` is the character after `/`.
        self.0
            .range(format!("{directory}/")..format!("{directory}0"))
            .map(|(_, member)| member)
    }

    /// Moves every member under the directory `from` to the directory `to`.
    pub fn rename_directory(&mut self, from: &str, to: &str) -> Result<()> {
        let mut moved: Vec<_> = self.under(from).cloned().collect();
        for member in &mut moved {
            self.remove(&member.path);
            member.path.replace_range(..from.len(), to);
        }
        self.extend(moved)
    }
}

impl IntoIterator for Members {
    type Item = Member;
    type IntoIter = std::collections::btree_map::IntoValues<String, Member>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_values()
    }
}

/// The error for a member, `inner`, whose path leads through that of another, `file`.
fn both_file_and_directory(file: &Member, inner: &Member) -> anyhow::Error {
    let message = format!(
        "{} would be both a file, from {}, and the directory of {}, from {}",
        file.path, file.content, inner.path, inner.content
    );
    usage(message, CLASH_HINT)
}

/// Fails unless `path` is relative, in normal form, and safe to unpack.
pub(super) fn check_member_path(path: &str) -> Result<()> {
    let max_length = limits::MAX_PATH_LENGTH;
    let fault = if path.starts_with('/') || path.split('/').any(|part| part == "..") {
        "it escapes the directory that it is unpacked into"
    } else if path.split('/').any(|part| part.is_empty() || part == ".") {
        "one of its parts is empty or `.`"
    } else if path.contains(|c: char| c == '\\' || c == '\t' || breaks_lines(c)) {
        "it holds a backslash, a line break or a control character"
    } else if path.len() > max_length {
        &format!("it is longer than the limit of {max_length} bytes")
    } else {
        return Ok(());
    };
    Err(failure(
        format!("{path:?} cannot be a member's path: {fault}"),
        "rename or exclude the file",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identical_sources_merge_and_different_ones_are_both_named() {
        let dir = tempfile::tempdir().unwrap();
        let file = |name: &str, text: &str| {
            std::fs::write(dir.path().join(name), text).unwrap();
            Member::file("pkg/a.py", &dir.path().join(name)).unwrap()
        };
        let mut members = Members::default();
        members
            .extend([
                file("first", "one"),
                file("same", "one"),
                Member::bytes("pkg/a.py", "one"),
            ])
            .unwrap();
        assert_eq!(members.iter().len(), 1);
        let message = members
            .insert(file("other", "two"))
            .unwrap_err()
            .to_string();
        for part in ["pkg/a.py", "/first", "/other"] {
            assert!(message.contains(part), "{message}");
        }
    }

    #[test]
    fn a_path_cannot_be_both_file_and_directory() {
        for [first, second] in [["a/b", "a/b/c/d"], ["a/b/c/d", "a/b"]] {
            let mut members = Members::default();
            members
                .extend([first, "a/b.py", "a/b0"].map(|path| Member::bytes(path, "")))
                .unwrap();
            let message = members
                .insert(Member::bytes(second, ""))
                .unwrap_err()
                .to_string();
            assert!(message.starts_with("a/b would be both"), "{message}");
        }
    }

    #[test]
    fn unsafe_paths_are_refused() {
        for path in [
            "",
            "/a",
            "../a",
            "a/../../b",
            "a//b",
            "./a",
            "a/",
            "a\\b",
            "a\nb",
            &"a".repeat(2000),
        ] {
            assert!(
                Members::default().insert(Member::bytes(path, "")).is_err(),
                "{path:?}"
            );
        }
    }
}
