//! The values for `landing.html`, the page that tells people which index to install from.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::distribution::DistributionFile;
use super::{FilesByLabel, FilesByProject};
use crate::spec::headers::Headers;
use crate::spec::wheel_name::WheelName;
use crate::target::Gpu;

pub fn data(by_label: &FilesByLabel, variants: &FilesByLabel, url: Option<&str>) -> Value {
    // The newest CUDA comes first, and the index with no GPU last.
    let mut indexes: Vec<_> = by_label.iter().collect();
    indexes.sort_by_key(|(label, _)| (*label == Gpu::NONE_LABEL, Reverse(numbers_in(label))));
    let indexes: Vec<_> = indexes
        .into_iter()
        .map(|(label, projects)| index_data(label, projects))
        .collect();
    json!({
        "title": title(by_label),
        "url": url.map(|url| format!("{}/", url.trim_end_matches('/'))),
        "indexes": indexes,
        "variants": Vec::from_iter(variants.values().flat_map(FilesByProject::keys)),
    })
}

/// The name of the project, if the site has only one.
fn title<'a>(by_label: &'a FilesByLabel) -> &'a str {
    let mut names: Vec<_> = by_label.values().flat_map(FilesByProject::keys).collect();
    names.dedup();
    match names[..] {
        [name] => name,
        _ => "Package indexes",
    }
}

fn index_data(label: &str, projects: &FilesByProject) -> Value {
    let projects: Vec<_> = projects
        .iter()
        .filter_map(|(name, files)| newest_release_data(name, files))
        .collect();
    json!({ "label": label, "meaning": meaning_of(label), "projects": projects })
}

/// What a label stands for in words, if it is one of xbuild's own.
fn meaning_of(label: &str) -> Option<String> {
    if label == Gpu::NONE_LABEL {
        return Some("no CUDA label".to_owned());
    }
    match Gpu::from_label(label)? {
        Gpu::Cuda(major, minor) => Some(format!("CUDA {major}.{minor}")),
    }
}

/// Describes a project's newest final release, or else its newest of all.
fn newest_release_data(name: &str, files: &[&DistributionFile]) -> Option<Value> {
    let newest_final = files.iter().rfind(|file| file.version.is_stable());
    let newest = newest_final.or(files.last())?;
    let wheels: Vec<_> = files
        .iter()
        .filter(|file| file.version == newest.version)
        .filter_map(|file| WheelName::parse(&file.file_name).ok())
        .collect();
    let pythons = sorted_tags(wheels.iter().flat_map(|wheel| &wheel.tags.pythons));
    let platforms = sorted_tags(wheels.iter().flat_map(|wheel| &wheel.tags.platforms));
    Some(json!({
        "name": name,
        "version": newest.version,
        "summary": Headers::parse(&newest.metadata).get("Summary"),
        "pythons": pythons,
        "platforms": platforms,
    }))
}

/// Each of `tags` once, in the order of their numbers.
fn sorted_tags<'a>(tags: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut tags: Vec<_> = tags.collect();
    tags.sort_by_key(|tag| (numbers_in(tag), *tag));
    tags.dedup();
    tags
}

/// The numbers in `text`, as a key that sorts `cu92` before `cu128`, and `cp39` before `cp310`.
fn numbers_in(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}
