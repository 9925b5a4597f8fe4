//! A tree that `git archive` wrote. git fills in its `.git_archival.txt`, a convention of
//! setuptools-scm, if `.gitattributes` marks that file `export-subst`.

use std::path::Path;

use anyhow::Result;

use super::{GitDescription, GitTag, GitTags, is_hash};
use crate::sys::text::read_text;

const ARCHIVAL_FILE: &str = ".git_archival.txt";

pub struct Archive {
    pub(super) hash: String,
    pub(super) tags: GitTags,
    /// The `describe-name` field.
    description: GitDescription,
}

impl Archive {
    /// The archive whose top is `top`, as the project in `dir` sees it. `None` if there is no
    /// such file there, or git has not filled it in.
    pub(super) fn read(top: &Path, dir: &Path) -> Result<Option<Self>> {
        let path = top.join(ARCHIVAL_FILE);
        if !path.is_file() {
            return Ok(None);
        }
        let text = read_text(&path)?;
        let field = |name: &str| {
            let mut fields = text.lines().filter_map(|line| line.split_once(':'));
            let value = fields.find(|(key, _)| key.trim() == name).unzip().1;
            // A git before 2.35 leaves the placeholders that it does not know.
            let is_filled = |value: &&str| !value.contains("$Format") && !value.contains("%(");
            value.filter(is_filled).unwrap_or_default().trim()
        };

        // Any field may be left out. The shortest form of the file has only `ref-names`.
        let described_hash = field("describe-name")
            .rsplit_once("-g")
            .unwrap_or_default()
            .1;
        let hash = [field("node"), described_hash]
            .into_iter()
            .find(|it| is_hash(it));
        let hash = hash.unwrap_or_default().to_owned();
        let description = GitDescription::parse(field("describe-name"));
        let tag = |name: &str, commit: &str| GitTag {
            name: name.to_owned(),
            commit: commit.to_owned(),
            original_name: String::new(),
        };
        let mut tags: Vec<GitTag> = field("ref-names")
            .split(", ")
            .filter_map(|name| Some(tag(name.strip_prefix("tag: ")?, "HEAD")))
            .collect();
        if !description.tag.is_empty() {
            let commit = if description.distance == 0 {
                "HEAD"
            } else {
                ""
            };
            tags.push(tag(&description.tag, commit));
        }
        if hash.is_empty() && tags.is_empty() {
            return Ok(None);
        }

        Ok(Some(Self {
            hash,
            tags: GitTags {
                tags,
                is_complete: false,
                project_dir: dir.strip_prefix(top)?.to_owned(),
            },
            description,
        }))
    }

    pub(super) fn describe(&self, names: &[String]) -> GitDescription {
        // Every tag but that of the description is on the archived commit itself.
        match names.iter().find(|name| **name != self.description.tag) {
            Some(name) => GitDescription {
                tag: name.clone(),
                ..GitDescription::default()
            },
            None => self.description.clone(),
        }
    }
}
