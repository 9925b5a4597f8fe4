//! Decides which git tags are versions of this project, in a repository that may hold others.
//!
//! A tag is a version, or a name and then a version: `v1.2`, `demo-1.2`, `python/v1.2`, `demo@1.2`.

use std::collections::HashMap;
use std::path::Path;

use pep440_rs::Version;

use crate::manifest::inputs::{GitTag, GitTags};
use crate::spec::name::Name;
use crate::spec::version::parse_version;

const SEPARATORS: [char; 4] = ['-', '_', '/', '@'];
/// Words that name no project, as in `release/1.2`.
const FILLER_WORDS: [&str; 7] = [
    "release", "releases", "rel", "version", "versions", "ver", "v",
];

/// A tag that states a version.
#[derive(Clone)]
pub struct VersionTag<'a> {
    pub tag: &'a GitTag,
    pub version: Version,
    /// The [`words`] before the version.
    owner: String,
}

/// The tags that count, and whether that is only a guess.
#[derive(Default)]
pub struct OwnTags<'a> {
    pub tags: Vec<VersionTag<'a>>,
    /// The tags bear some other name than the project's, and count only because no others exist.
    pub is_guess: bool,
}

/// The tags that are `prefix` and then a version.
pub fn with_prefix<'a>(all: &'a GitTags, prefix: &str) -> OwnTags<'a> {
    let parse = |tag: &'a GitTag| {
        Some(VersionTag {
            tag,
            version: parse_version(tag.name.strip_prefix(prefix)?).ok()?,
            owner: String::new(),
        })
    };
    OwnTags {
        tags: without_moving_tags(all.tags.iter().filter_map(parse).collect()),
        is_guess: false,
    }
}

/// The tags that belong to `project`, as far as their names tell.
pub fn by_name<'a>(all: &'a GitTags, project: &Name) -> OwnTags<'a> {
    let name = words(project.as_str());
    let directory = &all.project_dir;
    let last_part = Path::new(directory.file_name().unwrap_or_default());
    let mut own_names = vec![name.clone()];
    own_names.extend([directory, last_part].map(|path| words(&path.to_string_lossy())));
    let is_at_top = directory.as_os_str().is_empty();

    let tags = all.tags.iter().filter_map(|tag| parse(tag, &own_names));
    let tags: Vec<VersionTag> = tags.collect();
    let has_one_owner = tags.windows(2).all(|pair| pair[0].owner == pair[1].owner);

    // The first rule that accepts a tag decides. At the top, the directory's name is empty, so the
    // first takes unnamed tags too. Below it, those may be the versions of the whole repository.
    let rules: [&dyn Fn(&str) -> bool; 3] = [
        &|owner| own_names.iter().any(|own| own == owner),
        &|owner| owner.is_empty(),
        &|owner| ["", without_language(&name)].contains(&without_language(owner)),
    ];
    for accepts in rules {
        let accepted: Vec<_> = tags
            .iter()
            .filter(|it| accepts(&it.owner))
            .cloned()
            .collect();
        if !accepted.is_empty() {
            return OwnTags {
                tags: without_moving_tags(accepted),
                is_guess: false,
            };
        }
    }
    if is_at_top && has_one_owner && all.is_complete {
        return OwnTags {
            tags: without_moving_tags(tags),
            is_guess: true,
        };
    }
    OwnTags::default()
}

/// Splits `tag` into a name and a version. `own_names` may hold numbers, which no other name does:
/// `v2.1-cuda-12.4` and `v1_2_3` are not releases of projects called `v2.1-cuda` and `v1_2`.
fn parse<'a>(tag: &'a GitTag, own_names: &[String]) -> Option<VersionTag<'a>> {
    let separators = tag.name.match_indices(SEPARATORS);
    let mut starts = std::iter::once(0).chain(separators.map(|(at, _)| at + 1));
    starts.find_map(|start| {
        let (prefix, rest) = tag.name.split_at(start);
        let version = parse_version(rest).ok()?;
        let owner = words(prefix);
        let is_name = own_names.contains(&owner)
            || !prefix
                .split(SEPARATORS)
                .any(|word| parse_version(word).is_ok());
        // `build-123` only counts builds.
        let is_counter = start > 0 && !rest.contains('.') && !rest.starts_with(['v', 'V']);
        (is_name && !is_counter).then_some(VersionTag {
            tag,
            version,
            owner,
        })
    })
}

/// The words of `text` that may name a project, in lower case and joined by `-`.
fn words(text: &str) -> String {
    let text = text.to_lowercase();
    let words = text.split(|c| c == '.' || SEPARATORS.contains(&c));
    let words = words.filter(|word| !word.is_empty() && !FILLER_WORDS.contains(word));
    words.collect::<Vec<_>>().join("-")
}

/// `demo` for `pydemo`, `python-demo`, `demo-py` or `libdemo`: a library and its bindings often
/// share their tags.
fn without_language(name: &str) -> &str {
    let without_start = ["python", "py", "lib"].map(|affix| name.strip_prefix(affix));
    let without_end = ["-python", "-py"].map(|affix| name.strip_suffix(affix));
    let stem = without_start
        .into_iter()
        .chain(without_end)
        .flatten()
        .next();
    stem.unwrap_or(name).trim_matches('-')
}

/// Drops each tag that only stands for a later and more specific one, as `v1` does for `v1.2.3`.
fn without_moving_tags(mut tags: Vec<VersionTag>) -> Vec<VersionTag> {
    let mut highest_of_series: HashMap<Vec<u64>, Version> = HashMap::new();
    for VersionTag { version, .. } in &tags {
        for length in 1..version.release().len() {
            let series = version.release()[..length].to_vec();
            let highest = highest_of_series.entry(series).or_insert(version.clone());
            *highest = std::cmp::max(version, highest).clone();
        }
    }
    tags.retain(|tag| {
        let highest = highest_of_series.get(tag.version.release());
        highest.is_none_or(|highest| *highest < tag.version)
    });
    tags
}
