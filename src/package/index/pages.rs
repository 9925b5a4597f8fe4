//! The text of a site's pages. The HTML of an index is rendered from its JSON, so the two agree.

use std::path::{Path, PathBuf};

use anyhow::Result;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::distribution::DistributionFile;
use super::{FilesByLabel, FilesByProject, landing};
use crate::spec::headers::Headers;
use crate::sys::digest::Digest;

/// The version of the simple repository API that the pages follow.
const API_VERSION: &str = "1.1";
const SIMPLE_TEMPLATE: &str = include_str!("simple.html");
const LANDING_TEMPLATE: &str = include_str!("landing.html");
/// Both templates hold this tag, which tells our pages from others in the same site.
const GENERATOR_TAG: &str = r#"<meta name="generator" content="xbuild">"#;

pub struct SitePage {
    /// Where the page goes, relative to the site.
    pub path: PathBuf,
    pub text: String,
}

/// Every page of the site, each before any page that links to it.
pub fn render(
    by_label: &FilesByLabel,
    variants: &FilesByLabel,
    url: Option<&str>,
) -> Result<Vec<SitePage>> {
    let jinja = Environment::new();
    let mut pages = Vec::new();
    for (label, projects) in by_label.iter().chain(variants) {
        let index = Path::new(label);
        for (name, files) in projects {
            let data = project_data(name, files);
            pages.extend(api_pages(&jinja, &index.join(name), &data)?);
        }
        pages.extend(api_pages(&jinja, index, &project_list_data(projects))?);
    }
    pages.push(SitePage {
        path: "index.html".into(),
        text: render_html(
            &jinja,
            LANDING_TEMPLATE,
            &landing::data(by_label, variants, url),
        )?,
    });
    Ok(pages)
}

/// Whether `path` is an HTML page that xbuild wrote.
pub fn is_our_html(path: &Path) -> bool {
    path.ends_with("index.html")
        && std::fs::read_to_string(path).is_ok_and(|text| text.contains(GENERATOR_TAG))
}

/// One response of the simple repository API, as HTML and as JSON.
fn api_pages(jinja: &Environment, directory: &Path, data: &Value) -> Result<[SitePage; 2]> {
    Ok([
        SitePage {
            path: directory.join("index.html"),
            text: render_html(jinja, SIMPLE_TEMPLATE, data)?,
        },
        SitePage {
            path: directory.join("index.json"),
            text: serde_json::to_string_pretty(data)? + "\n",
        },
    ])
}

fn render_html(jinja: &Environment, template: &str, data: &Value) -> Result<String> {
    // A template whose name ends in `.html` escapes every value.
    Ok(jinja.render_named_str("page.html", template, Serde(data))? + "\n")
}

fn project_list_data(projects: &FilesByProject) -> Value {
    let names: Vec<_> = projects
        .keys()
        .map(|name| json!({ "name": name }))
        .collect();
    json!({ "meta": { "api-version": API_VERSION }, "projects": names })
}

fn project_data(name: &str, files: &[&DistributionFile]) -> Value {
    let mut versions: Vec<_> = files.iter().map(|file| &file.version).collect();
    versions.dedup();
    let files: Vec<_> = files.iter().map(|file| file_data(file)).collect();
    json!({
        "meta": { "api-version": API_VERSION },
        "name": name,
        "versions": versions,
        "files": files,
    })
}

/// Object stores read a `+` as a space. All else in a valid file name is safe in a URL.
pub fn url_of(path: &str) -> String {
    path.replace('+', "%2B")
}

fn file_data(file: &DistributionFile) -> Value {
    let mut data = json!({
        "filename": file.file_name,
        "url": url_of(&file.file_name),
        "hashes": { "sha256": file.digest },
        "size": file.size,
    });
    if let Some(range) = Headers::parse(&file.metadata).get("Requires-Python") {
        data["requires-python"] = range.into();
    }
    if file.is_wheel() {
        data["core-metadata"] = json!({ "sha256": Digest::of(&file.metadata) });
    }
    data
}
