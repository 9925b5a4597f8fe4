//! The text of an index's pages.

use std::path::{Path, PathBuf};

use anyhow::Result;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::Catalogue;
use super::distribution::{Distribution, UNLABELLED};
use crate::spec::headers::Headers;
use crate::spec::wheel_name::WheelName;
use crate::sys::digest::Digest;

const API_VERSION: &str = "1.1";
/// Each template holds this, which tells our pages from others in the same site.
const GENERATOR: &str = r#"<meta name="generator" content="xbuild">"#;

/// Each page's path in the site, and its text. The HTML of an index is rendered from its JSON, so the two agree.
pub fn render(catalogue: &Catalogue, url: Option<&str>) -> Result<Vec<(PathBuf, String)>> {
    // Templates named `.html` escape every value.
    let jinja = Environment::new();
    let html = |template, data: &Value| {
        jinja
            .render_named_str("page.html", template, Serde(data))
            .map(|text| text + "\n")
    };
    let mut pages = Vec::new();
    let mut add = |directory: &Path, data: Value| -> Result<()> {
        pages.push((
            directory.join("index.html"),
            html(include_str!("simple.html"), &data)?,
        ));
        pages.push((
            directory.join("index.json"),
            serde_json::to_string_pretty(&data)? + "\n",
        ));
        Ok(())
    };
    for (label, projects) in catalogue {
        for (name, files) in projects {
            add(&Path::new(label).join(name), project_data(name, files))?;
        }
        let names: Vec<_> = projects
            .keys()
            .map(|name| json!({ "name": name }))
            .collect();
        add(
            Path::new(label),
            json!({ "meta": { "api-version": API_VERSION }, "projects": names }),
        )?;
    }
    pages.push((
        "index.html".into(),
        html(include_str!("landing.html"), &landing_data(catalogue, url))?,
    ));
    Ok(pages)
}

pub fn is_our_html(path: &Path) -> bool {
    path.ends_with("index.html")
        && std::fs::read_to_string(path).is_ok_and(|text| text.contains(GENERATOR))
}

fn project_data(name: &str, files: &[&Distribution]) -> Value {
    let mut versions: Vec<_> = files.iter().map(|file| &file.version).collect();
    versions.dedup();
    let files: Vec<_> = files.iter().map(|file| file_data(file)).collect();
    json!({ "meta": { "api-version": API_VERSION }, "name": name, "versions": versions, "files": files })
}

fn file_data(file: &Distribution) -> Value {
    // Object stores read a `+` as a space. All else in a valid file name is safe in a URL.
    let url = file.file_name.replace('+', "%2B");
    let mut data = json!({ "filename": file.file_name, "url": url, "hashes": { "sha256": file.digest }, "size": file.size });
    if let Some(range) = Headers::parse(&file.metadata).get("Requires-Python") {
        data["requires-python"] = range.into();
    }
    if file.is_wheel() {
        data["core-metadata"] = json!({ "sha256": Digest::of(&file.metadata) });
    }
    data
}

fn landing_data(catalogue: &Catalogue, url: Option<&str>) -> Value {
    let mut labels: Vec<_> = catalogue.keys().collect();
    labels.sort_by_key(|label| (*label == UNLABELLED, std::cmp::Reverse(numbers_in(label))));
    let index = |label: &String| {
        let projects: Vec<_> = catalogue[label]
            .iter()
            .filter_map(|(name, files)| newest_release(name, files))
            .collect();
        json!({ "label": label, "meaning": meaning_of(label), "projects": projects })
    };
    let mut names: Vec<_> = catalogue
        .values()
        .flat_map(|projects| projects.keys())
        .collect();
    names.dedup();
    json!({
        "title": if let [name] = names[..] { name } else { "Package indexes" },
        "url": url.map(|url| format!("{}/", url.trim_end_matches('/'))),
        "indexes": labels.into_iter().map(index).collect::<Vec<_>>(),
    })
}

/// The newest final release, or else the newest of all.
fn newest_release(name: &str, files: &[&Distribution]) -> Option<Value> {
    let newest = files
        .iter()
        .rfind(|file| file.version.is_stable())
        .or(files.last())?;
    let wheels = files.iter().filter(|file| file.version == newest.version);
    let wheels: Vec<_> = wheels
        .filter_map(|file| WheelName::parse(&file.file_name).ok())
        .collect();
    let distinct = |mut tags: Vec<&String>| {
        tags.sort_by_key(|tag| (numbers_in(tag), *tag));
        tags.dedup();
        json!(tags)
    };
    Some(json!({
        "name": name,
        "version": newest.version,
        "summary": Headers::parse(&newest.metadata).get("Summary"),
        "pythons": distinct(wheels.iter().flat_map(|wheel| &wheel.tags.pythons).collect()),
        "platforms": distinct(wheels.iter().flat_map(|wheel| &wheel.tags.platforms).collect()),
    }))
}

/// Orders `cu92` before `cu128`, and `cp39` before `cp310`.
fn numbers_in(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

fn meaning_of(label: &str) -> Option<String> {
    if label == UNLABELLED {
        return Some("no CUDA label".to_owned());
    }
    let number: u32 = label.strip_prefix("cu")?.parse().ok()?;
    Some(format!("CUDA {}.{}", number / 10, number % 10))
}
