//! The files of one archive: each path valid, used once, and in order.

use std::collections::BTreeMap;

use anyhow::Result;

use super::limits;
use super::member::Member;
use crate::sys::error::{failure, usage};

#[derive(Debug, Clone, Default)]
pub struct Members(BTreeMap<String, Member>);

impl Members {
    /// Adds a member. A second one for the same path must have the same bytes.
    pub fn insert(&mut self, member: Member) -> Result<()> {
        let Some(first) = self.0.get_mut(&member.path) else {
            return self.replace(member);
        };
        if first.content.size() != member.content.size()
            || first.content.digest()? != member.content.digest()?
        {
            return Err(usage(
                format!(
                    "two different files would be {}: {} and {}",
                    member.path, first.content, member.content
                ),
                "exclude or rename one, or give it another `dest`",
            ));
        }
        first.executable |= member.executable;
        Ok(())
    }

    pub fn extend(&mut self, members: impl IntoIterator<Item = Member>) -> Result<()> {
        members
            .into_iter()
            .try_for_each(|member| self.insert(member))
    }

    /// Adds a member, in place of any that has its path.
    pub fn replace(&mut self, member: Member) -> Result<()> {
        check_path(&member.path)?;
        let as_parent = member
            .path
            .match_indices('/')
            .find_map(|(end, _)| self.get(&member.path[..end]));
        let clash = as_parent
            .map(|file| (file, &member))
            .or_else(|| Some((&member, self.under(&member.path).next()?)));
        if let Some((file, inner)) = clash {
            return Err(usage(
                format!(
                    "{} would be both a file, from {}, and the directory of {}, from {}",
                    file.path, file.content, inner.path, inner.content
                ),
                "exclude or rename one, or give it another `dest`",
            ));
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

    /// In the order of their paths.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Member> + Clone {
        self.0.values()
    }

    /// All that lie in `directory`, at any depth.
    pub fn under(&self, directory: &str) -> impl Iterator<Item = &Member> + use<'_> {
        // `0` is the character after `/`.
        self.0
            .range(format!("{directory}/")..format!("{directory}0"))
            .map(|(_, member)| member)
    }

    pub fn rename_directory(&mut self, from: &str, to: &str) -> Result<()> {
        let moved: Vec<_> = self.under(from).cloned().collect();
        moved
            .iter()
            .for_each(|member| drop(self.remove(&member.path)));
        self.extend(moved.into_iter().map(|member| Member {
            path: format!("{to}{}", &member.path[from.len()..]),
            ..member
        }))
    }
}

impl IntoIterator for Members {
    type Item = Member;
    type IntoIter = std::collections::btree_map::IntoValues<String, Member>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_values()
    }
}

pub(super) fn check_path(path: &str) -> Result<()> {
    let fault = if path.starts_with('/') || path.split('/').any(|part| part == "..") {
        "it escapes the directory that it is unpacked into"
    } else if path.split('/').any(|part| part.is_empty() || part == ".") {
        "one of its parts is empty or `.`"
    } else if path.contains(|c: char| c == '\\' || c.is_control()) {
        "it holds a backslash or a control character"
    } else if path.len() > limits::PATH_LENGTH {
        &format!(
            "it is longer than the limit of {} bytes",
            limits::PATH_LENGTH
        )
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
        assert!(
            ["pkg/a.py", "/first", "/other"]
                .iter()
                .all(|part| message.contains(part)),
            "{message}"
        );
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
