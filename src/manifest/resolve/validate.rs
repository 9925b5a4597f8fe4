//! Checks that concern several tables at once.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use crate::manifest::Manifest;
use crate::manifest::place::Located;
use crate::manifest::settings::{BuildTarget, BuildTargetKind, CmakeProject, Settings};

/// Checks that no file on disk is among `outputs` twice, or inside another of them.
pub fn check_written_once(outputs: &[Located<PathBuf>]) -> Result<()> {
    // A command starts with an empty output directory, which would lose another writer's file.
    let all: HashSet<_> = outputs.iter().map(|it| it.value.as_path()).collect();
    for path in outputs {
        if let Some(dir) = path.ancestors().skip(1).find(|dir| all.contains(dir)) {
            return Err(path.error(
                format!(
                    "this is written inside {}, which is an output itself",
                    dir.display()
                ),
                "give each its own directory",
            ));
        }
    }

    let as_text: Vec<Located> = outputs
        .iter()
        .map(|path| path.place.holding(path.to_string_lossy().into_owned()))
        .collect();
    check_distinct(&as_text, "is written twice")
}

/// Checks that no two tables share a name or a path in the wheel, and that `uses` names only what
/// can be linked.
pub fn check_names(settings: &Settings) -> Result<()> {
    check_distinct(settings.table_names(), "names two tables")?;

    let rendered = settings.generated.iter();
    let paths_in_wheel = rendered.filter_map(|file| file.output.as_ref());
    check_distinct(paths_in_wheel, "is written twice")?;

    for project in &settings.cmake {
        check_cmake_uses(project, settings)?;
    }
    check_uses_are_linkable(&settings.targets)
}

/// Checks that a CMake project uses no `proto` table, and nothing that waits for the project itself.
fn check_cmake_uses(project: &CmakeProject, settings: &Settings) -> Result<()> {
    let is_proto = |name: &&Located| settings.protos.iter().any(|it| it.name == **name);
    if let Some(name) = project.uses.iter().find(is_proto) {
        return Err(name.error(
            format!("CMake cannot compile the code of the proto table `{name}`"),
            "use it in a [[tool.xbuild.library]], and name that library here",
        ));
    }

    let mut seen = Vec::new();
    let mut pending: Vec<_> = project.uses.iter().collect();
    while let Some(name) = pending.pop() {
        if *name == project.name {
            return Err(name.error(
                format!("the CMake project `{name}` uses itself, directly or through other tables"),
                "move what they share into a third table; if an installed library is meant, \
                 rename this one",
            ));
        }
        if !seen.contains(&name) {
            seen.push(name);
            let build_targets = settings.targets.iter().map(|it| (&it.name, &it.uses));
            let projects = settings.cmake.iter().map(|it| (&it.name, &it.uses));
            let used = build_targets.chain(projects).find(|(own, _)| *own == name);
            pending.extend(used.into_iter().flat_map(|(_, uses)| uses));
        }
    }
    Ok(())
}

fn check_uses_are_linkable(build_targets: &[BuildTarget]) -> Result<()> {
    for name in build_targets.iter().flat_map(|user| &user.uses) {
        if let Some(used) = build_targets.iter().find(|other| other.name == *name)
            && !matches!(used.kind, BuildTargetKind::Library(_))
        {
            return Err(name.error(
                format!(
                    "`{name}` is an extension or executable of this project, \
                     which nothing can link to"
                ),
                "move the shared code into a [[tool.xbuild.library]]; \
                 if another library is meant, rename this target",
            ));
        }
    }
    Ok(())
}

/// Refuses the first of `items` that repeats an earlier one. `problem` ends the message.
fn check_distinct<'a>(items: impl IntoIterator<Item = &'a Located>, problem: &str) -> Result<()> {
    let mut places = HashMap::new();
    for item in items {
        if let Some(first) = places.insert(&item.value, &item.place) {
            return Err(item.error(
                format!("`{item}` {problem}"),
                format!("the other is at {first}: change one"),
            ));
        }
    }
    Ok(())
}

/// Checks that the wheel will hold something beside its metadata.
pub fn check_not_empty(settings: &Settings, manifest: &Manifest) -> Result<()> {
    let is_empty = settings.packages.is_empty()
        && settings.targets.is_empty()
        && settings.protos.is_empty()
        && settings.cmake.is_empty()
        && settings.files.is_empty()
        && settings.generated.iter().all(|file| file.output.is_none());
    if !is_empty {
        return Ok(());
    }

    let name = manifest.name.escaped();
    let name_key = manifest.project.get("name").unwrap_or(&manifest.project);
    Err(name_key.error(
        format!(
            "the wheel would be empty: there is no src/{name}, {name} or python/{name}, \
             and nothing to build"
        ),
        "set `packages` in [tool.xbuild]; `packages = []` makes a wheel of metadata alone",
    ))
}
