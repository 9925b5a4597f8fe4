//! Gives each file of an sdist its path in the archive.
//!
//! Usually the project's directory is the archive's top. If a build reads files from above it, the
//! top stands for a directory above them all, so that every relative path holds as it is written.
//! Frontends look for `pyproject.toml` at the top, so a small one there leads to the project.
//! For the same reason, a second manifest takes the place of the project's `pyproject.toml`.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use toml::{Table, Value};

use super::selection::FileSelection;
use crate::package::tree::utf8_part;
use crate::package::{Member, Members};
use crate::pipeline::project::MANIFEST_FILE;
use crate::sys::error::usage;
use crate::sys::paths::member_path;
use crate::sys::text::read_text;

/// The key of `[tool.xbuild]` that leads from an sdist's top to its project.
const PROJECT_DIR_KEY: &str = "project-dir";

/// The chosen files, and the generated ones that stand in for the git repository.
pub fn members(selection: &FileSelection) -> Result<Members> {
    let mut members = Members::default();
    for (path, on_disk) in &selection.files {
        let path = utf8_part(path.strip_prefix(&selection.top)?, path)?;
        members.insert(Member::file(path, on_disk)?)?;
    }

    let project_dir = utf8_part(selection.root.strip_prefix(&selection.top)?, selection.root)?;
    for (name, text) in &selection.settings.remembered {
        members.replace(Member::bytes(member_path(project_dir, name), text.as_str()))?;
    }
    if let Some(name) = selection.manifest.second() {
        let manifest = second_manifest(selection, name)?;
        members.replace(Member::bytes(
            member_path(project_dir, MANIFEST_FILE),
            manifest,
        ))?;
    }
    if !project_dir.is_empty() {
        add_top_files(selection, project_dir, &mut members)?;
    }
    Ok(members)
}

/// The text of the second manifest `name`, which has to serve frontends as `pyproject.toml`.
fn second_manifest(selection: &FileSelection, name: &str) -> Result<String> {
    refuse_if_read(&selection.root.join(MANIFEST_FILE), selection)?;
    let text = read_text(&selection.root.join(name))?;
    if !text.parse::<Table>()?.contains_key("build-system") {
        return Err(usage(
            format!("{name} has no [build-system], so no installer could build its sdist"),
            "add that table, with `build-backend = \"xbuild_wheel\"`",
        ));
    }
    Ok(text)
}

/// Fails if a build reads the `pyproject.toml` that the sdist's own has `replaced`.
fn refuse_if_read(replaced: &Path, selection: &FileSelection) -> Result<()> {
    let settings = selection.settings;
    let named = settings.named.paths.iter().map(|it| &it.path.value);
    if named.chain(&settings.required).any(|path| path == replaced) {
        return Err(usage(
            format!(
                "the sdist cannot hold {}, because its own {MANIFEST_FILE} goes there",
                selection.shown(replaced).display()
            ),
            "link to that file from inside the project, under another name, and read the link",
        ));
    }
    Ok(())
}

/// Adds what the standards want at the top of an sdist whose project lies in `project_dir`.
fn add_top_files(
    selection: &FileSelection,
    project_dir: &str,
    members: &mut Members,
) -> Result<()> {
    let settings = selection.settings;
    refuse_if_read(&selection.top.join(MANIFEST_FILE), selection)?;
    let manifest = read_text(&selection.root.join(selection.manifest.name()))?;
    members.replace(Member::bytes(
        MANIFEST_FILE,
        top_manifest(&manifest, project_dir)?,
    ))?;
    for file in &settings.metadata.license_files {
        members.replace(Member::file(file, &selection.root.join(file))?)?;
    }
    // The project reads its version from the PKG-INFO beside it.
    let pkg_info = settings.metadata.render_for_sdist();
    members.replace(Member::bytes(
        member_path(project_dir, "PKG-INFO"),
        pkg_info,
    ))
}

/// The `pyproject.toml` for the top: the `[build-system]` of `manifest`, and the way to the rest.
fn top_manifest(manifest: &str, project_dir: &str) -> Result<String> {
    let mut top: Table = manifest.parse()?;
    top.retain(|key, _| key == "build-system");
    let build_system = top.get_mut("build-system");
    if let Some(Value::Array(dirs)) = build_system.and_then(|it| it.get_mut("backend-path")) {
        for dir in dirs {
            *dir = member_path(project_dir, dir.as_str().unwrap_or_default()).into();
        }
    }
    Ok(format!(
        "# Written by xbuild. The project's own {MANIFEST_FILE} is in the directory below.\n\
         [tool.xbuild]\n{PROJECT_DIR_KEY} = {}\n\n{top}",
        Value::from(project_dir)
    ))
}

/// The project's directory, from the top of an sdist, if `manifest` is one that only leads there.
pub fn nested_project(manifest: &str) -> Option<PathBuf> {
    let top: Table = manifest.parse().ok()?;
    let dir = top.get("tool")?.get("xbuild")?.get(PROJECT_DIR_KEY)?;
    let dir = Path::new(dir.as_str()?);
    let is_below = dir
        .components()
        .all(|it| matches!(it, Component::Normal(_)));
    (is_below && !top.contains_key("project")).then(|| dir.to_owned())
}
