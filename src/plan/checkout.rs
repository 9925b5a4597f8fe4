//! Finds the directories outside the project that belong to its checkout, as in a monorepo.

use std::path::{Path, PathBuf};

use super::PlanInputs;

/// What the manifest names above the project and, for CMake or another backend, every directory on
/// the way up to the checkout's top. What those will name is not known beforehand.
pub fn parts_above_project(inputs: &PlanInputs) -> Vec<PathBuf> {
    let mut tops = Vec::new();
    for project in &inputs.settings.cmake {
        tops.extend([marked_top(inputs), highest_named(inputs, &project.source)]);
    }
    if inputs.settings.own_backend.is_some() {
        tops.push(marked_top(inputs));
    }
    let mut parts = inputs.settings.above_project.clone();
    for top in tops.into_iter().flatten() {
        let above = inputs.source.ancestors().skip(1);
        parts.extend(above.filter(|it| it.starts_with(top)).map(Path::to_owned));
    }
    parts
}

/// The top of the repository or of the unpacked sdist that holds the project.
fn marked_top<'a>(inputs: &PlanInputs<'a>) -> Option<&'a Path> {
    let has = |dir: &Path, name| inputs.files.kind(&dir.join(name)).is_some();
    let mut dirs = inputs.source.ancestors();
    if has(inputs.source, "PKG-INFO") {
        dirs.skip(1).find(|dir| has(dir, "PKG-INFO"))
    } else {
        dirs.find(|dir| has(dir, ".git"))
    }
}

/// The directory to which the most `..` in a row lead in the `CMakeLists.txt` of `cmake_source`.
/// A copy of a checkout may have no other sign of its top.
fn highest_named<'s>(inputs: &PlanInputs, cmake_source: &'s Path) -> Option<&'s Path> {
    // CMake reports a file that cannot be read.
    let text = inputs
        .files
        .read_bytes(&cmake_source.join("CMakeLists.txt"));
    let text = String::from_utf8_lossy(&text.unwrap_or_default()).into_owned();
    let paths = text.split(|c: char| c.is_whitespace() || "\"();".contains(c));
    let climbs = paths.map(|path| path.split('/').filter(|part| *part == "..").count());
    cmake_source.ancestors().nth(climbs.max()?)
}
