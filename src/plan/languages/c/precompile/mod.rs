//! Precompiles the headers that many C++ sources of a build target start with.
//!
//! `includes` reads the `#include` lines at the top of each source, and `grouping` finds the
//! sources that start alike. This file drops the groups that gcc cannot serve, and `step` adds an
//! optional step for each of the rest. Just before that step runs, `precheck` and `pragmas` look at
//! the preprocessed headers for anything that precompiling would change.
//!
//! The groups follow from the sources alone, never from the number of cores or the state of the
//! cache, so that a wheel's bytes do too.

mod grouping;
mod includes;
mod pragmas;
mod precheck;
mod step;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::step::{PRECOMPILED_DIR, PrecompiledHeaders};
use super::invocation::Invocation;
use crate::detect::CompilerFamily;
use crate::manifest::{SourceFile, SourceKind};
use crate::plan::build_target::BuildTargetContext;
use crate::plan::{Planner, starts_with_any};

/// The smallest group under `precompile = true`. Precompiling costs about what three sources save.
const FEWEST_IF_REQUESTED: usize = 3;

/// The smallest group otherwise. Sources wait for their precompiled headers, and most machines
/// have the cores to compile fewer than eight all at once.
const FEWEST_BY_DEFAULT: usize = 8;

/// The starts of flags that put something before a source's first line, change how that is read,
/// or record the paths of headers without regard to prefix maps.
const INCOMPATIBLE_FLAGS: [&str; 15] = [
    "-include",
    "--include",
    "-imacros",
    "--imacros",
    "-I-",
    "-x",
    "@",
    "-fmodules",
    "-save-temps",
    "-no-integrated-cpp",
    "-finput-charset",
    "-fsanitize",
    "-fprofile",
    "-fauto-profile",
    "--coverage",
];

/// Adds the steps that precompile, and returns the precompiled headers of each source with some.
pub fn add_steps(
    planner: &mut Planner,
    context: &BuildTargetContext,
    sources: &[SourceFile],
) -> Result<HashMap<PathBuf, PrecompiledHeaders>> {
    let mut by_source = HashMap::new();
    let fewest = match context.build_target.precompile {
        None => FEWEST_BY_DEFAULT,
        Some(true) => FEWEST_IF_REQUESTED,
        Some(false) => return Ok(by_source),
    };

    for alike in candidates_by_flags(planner, sources) {
        if alike.len() < fewest {
            continue;
        }
        if !can_precompile(planner, &Invocation::of(planner, context, alike[0])?) {
            continue;
        }
        let header_lists: Vec<_> = alike
            .iter()
            .map(|source| leading_headers(planner, &source.path))
            .collect();
        for group in grouping::by_common_prefix(&header_lists, fewest) {
            let headers = group.prefix;
            if headers.iter().any(|it| may_include_next(planner, it)) {
                continue;
            }
            let precompiled = step::add(planner, context, alike[group.members[0]], headers)?;
            for index in group.members {
                by_source.insert(alike[index].path.clone(), precompiled.clone());
            }
        }
    }
    Ok(by_source)
}

/// The C++ sources that exist already, in lists that each have the same flags and include path.
fn candidates_by_flags<'s>(
    planner: &Planner,
    sources: &'s [SourceFile],
) -> Vec<Vec<&'s SourceFile>> {
    let mut lists: Vec<Vec<&SourceFile>> = Vec::new();
    for source in sources {
        if source.kind != SourceKind::Cxx || planner.is_in_build_dir(&source.path) {
            continue;
        }
        let is_alike = |other: &SourceFile| {
            other.flags == source.flags && other.is_python_free == source.is_python_free
        };
        match lists.iter_mut().find(|list| is_alike(list[0])) {
            Some(list) => list.push(source),
            None => lists.push(vec![source]),
        }
    }
    lists
}

/// Whether the compiler and its flags allow precompiled headers.
fn can_precompile(planner: &Planner, invocation: &Invocation) -> bool {
    let compiler = &invocation.compiler;
    let flags = &invocation.step.command[1..];
    compiler.family == CompilerFamily::Gcc
        // The project's headers are precompiled by their absolute paths, which only a map can hide.
        && compiler.maps_file_names
        // A launcher would not see, or not send along, what was precompiled.
        && planner.launcher(compiler).words.is_empty()
        && !flags.iter().any(|flag| is_incompatible(flag))
}

fn is_incompatible(flag: &str) -> bool {
    match flag.strip_prefix("-Wp,") {
        Some(for_preprocessor) => for_preprocessor.split(',').any(is_incompatible),
        None => starts_with_any(flag, &INCOMPATIBLE_FLAGS),
    }
}

/// The headers that `source` starts with, as far as a file in another directory can include the
/// same ones. Each is spelled for an `#include` in such a file.
fn leading_headers(planner: &Planner, source: &Path) -> Vec<String> {
    // The compiler reports a source that cannot be read, and takes more encodings than UTF-8.
    let text = planner.inputs.files.read_text(source).unwrap_or_default();
    includes::leading_includes(&text)
        .into_iter()
        .map_while(|header| spelled_from_anywhere(planner, source, header))
        .collect()
}

/// A spelling that reaches from any directory what `header` reaches from `source`, if there is one.
fn spelled_from_anywhere(planner: &Planner, source: &Path, header: &str) -> Option<String> {
    let Some(name) = unquoted(header) else {
        return Some(header.to_owned());
    };
    let beside_source = source.parent()?.join(name);
    if planner.is_file(&beside_source) {
        let path = beside_source.to_str()?;
        return includes::is_literal_name(path).then(|| format!("\"{path}\""));
    }
    (!name.contains("..")).then(|| header.to_owned())
}

/// Whether `header` is named by its absolute path and may use `#include_next`. That goes on from
/// where on the include path the header was found, which an absolute path does not say.
fn may_include_next(planner: &Planner, header: &str) -> bool {
    let Some(path) = absolute_path(header) else {
        return false;
    };
    match planner.inputs.files.read_text(path) {
        Ok(text) => text.contains("include_next"),
        Err(_) => true,
    }
}

/// The name in `"name"`. `None` for `<name>`.
fn unquoted(header: &str) -> Option<&str> {
    header.strip_prefix('"')?.strip_suffix('"')
}

/// The path in `"/absolute/path"`. `None` for any other spelling of a header.
fn absolute_path(header: &str) -> Option<&Path> {
    let path = Path::new(unquoted(header)?);
    path.is_absolute().then_some(path)
}
