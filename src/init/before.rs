//! What `pyproject.toml` was before `init`, which `init --compare` needs for the project's own build.
//!
//! The manifest tells that in comments, such as `# Before xbuild: requires = ["setuptools"]`.

use std::path::Path;

use anyhow::Result;
use toml_edit::{Array, Document, DocumentMut, Item};

use crate::sys::error::usage;
use crate::sys::text::read_text;

const COMMENT: &str = "# Before xbuild: ";
const BUILD_SYSTEM_KEYS: [&str; 3] = ["requires", "build-backend", "backend-path"];

/// `manifest` with comments on what `[project]` was in `original`, if that has the table: which fields
/// were dynamic, and which others were absent.
pub(super) fn with_old_project(mut manifest: String, original: &str) -> String {
    if let Some((position, comments)) = comments_on_project(&manifest, original) {
        let line_end = if manifest.contains("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        manifest.insert_str(position, &(comments.join(line_end) + line_end));
    }
    manifest
}

/// The start of the line after the table's header, and the comments.
fn comments_on_project(manifest: &str, original: &str) -> Option<(usize, Vec<String>)> {
    let original = Document::parse(original).ok()?;
    let converted = Document::parse(manifest).ok()?;
    let old = original.get("project")?;
    let new = converted.get("project")?.as_table()?;

    let dynamic = Vec::from_iter(fields_in(old.get("dynamic")));
    let mut comments = vec![format!(
        "{COMMENT}dynamic = {}",
        Array::from_iter(dynamic.iter().copied())
    )];
    let mut added = Vec::from_iter(new.iter().map(|(field, _)| field));
    added.retain(|field| {
        old.get(field).is_none() && !dynamic.contains(field) && *field != "dynamic"
    });
    if !added.is_empty() {
        comments.push(format!("{COMMENT}absent = {}", Array::from_iter(added)));
    }

    let header = new.span()?.start;
    Some((header + manifest[header..].find('\n')? + 1, comments))
}

fn fields_in(list: Option<&Item>) -> impl Iterator<Item = &str> {
    let items = list.and_then(Item::as_array).into_iter().flatten();
    items.filter_map(|it| it.as_str())
}

/// The manifest of the project in `root`, and the `pyproject.toml` that it was made from.
pub(super) fn manifest_and_original(root: &Path) -> Result<(String, String)> {
    let path = root.join("pyproject.toml");
    let manifest = if path.exists() {
        read_text(&path)?
    } else {
        String::new()
    };
    let has_script = ["setup.py", "setup.cfg"]
        .iter()
        .any(|it| root.join(it).exists());
    let original = original_of(&manifest, has_script)
        .map_err(|(problem, hint)| usage(format!("{}: {problem}", path.display()), hint))?;
    Ok((manifest, original))
}

/// An error is a problem and its remedy.
fn original_of(manifest: &str, has_script: bool) -> Result<String, (String, &'static str)> {
    let invalid = |error| format!("{error}").trim_end().to_owned();
    let mut document: DocumentMut =
        (manifest.parse()).map_err(|error| (invalid(error), "mend the file first"))?;
    let comments = manifest
        .lines()
        .filter_map(|line| line.trim().strip_prefix(COMMENT));
    let before: DocumentMut = (Vec::from_iter(comments).join("\n").parse()).map_err(|error| {
        (
            invalid(error),
            "mend the comments that start with `# Before xbuild:`",
        )
    })?;

    let tools = document.get_mut("tool").and_then(Item::as_table_like_mut);
    if tools.and_then(|it| it.remove("xbuild")).is_none() {
        let problem = "there is no [tool.xbuild] to compare";
        return Err((problem.to_owned(), "run `xbuild init` without --compare"));
    }
    if before.is_empty() && !has_script {
        let problem = "there is no other build to compare it with";
        let remedy = "keep setup.py, and the comments that start with `# Before xbuild:`";
        return Err((problem.to_owned(), remedy));
    }

    document.remove("build-system");
    for key in BUILD_SYSTEM_KEYS {
        if let Some(value) = before.get(key) {
            document.entry("build-system").or_insert(toml_edit::table())[key] = value.clone();
        }
    }
    let project = document
        .get_mut("project")
        .and_then(Item::as_table_like_mut);
    match (project, before.get("dynamic")) {
        (Some(project), Some(dynamic)) => {
            for field in fields_in(Some(dynamic)).chain(fields_in(before.get("absent"))) {
                project.remove(field);
            }
            project.insert("dynamic", dynamic.clone());
        }
        // `init` wrote the table. Were it kept, the backend would take its word, and agree with it.
        _ if has_script => drop(document.remove("project")),
        _ => {}
    }
    Ok(document.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOL: &str = "[tool.xbuild]\nabi3 = '3.9'\n";

    fn values(text: &str) -> toml::Table {
        let mut table: toml::Table = text.parse().unwrap();
        table.remove("tool");
        table
    }

    #[test]
    fn the_fields_that_were_dynamic_or_absent_are_so_again() {
        let original = "[project] # ours\r\nname = 'a'\r\ndynamic = ['version']\r\n";
        let converted =
            format!("[project] # ours\r\nname = 'a'\r\nversion = '1'\r\nreadme = 'a'\r\n{TOOL}");
        let manifest = with_old_project(converted, original);
        assert_eq!(
            values(&original_of(&manifest, true).unwrap()),
            values(original)
        );
    }

    #[test]
    fn a_table_that_init_wrote_goes() {
        let manifest = format!(
            "[build-system]\n{COMMENT}requires = ['a']\nrequires = ['b']\n[project]\nname = 'a'\n{TOOL}"
        );
        let original = original_of(&manifest, true).unwrap();
        assert_eq!(
            values(&original),
            values("[build-system]\nrequires = ['a']")
        );
    }
}
