//! `python-free` of the `torch` table, which names the sources that use nothing of Python.

use std::path::Path;

use anyhow::Result;

use crate::manifest::Manifest;

use crate::manifest::expressions::{Evaluator, KeyFilter, has_expression};
use crate::manifest::inputs::Dirs;
use crate::manifest::node::TomlNode;
use crate::manifest::path_resolver::{PathPattern, PathResolver};
use crate::manifest::paths::shown;
use crate::manifest::place::Located;
use crate::manifest::settings::{BuildTarget, Settings, SourceKind};
use crate::manifest::tables::{BUILD_TARGET_KEYS, TorchTable};
use crate::manifest::values::non_empty;
use crate::sys::glob::Glob;

const KEY: &str = "python-free";

/// Marks the sources that the key selects.
pub fn apply(
    manifest: &Manifest,
    evaluator: &Evaluator,
    paths: &PathResolver,
    dirs: &Dirs,
    settings: &mut Settings,
) -> Result<()> {
    settings.has_python_free_key = !manifest.tool.nested_in_any_branch("torch", KEY).is_empty();
    let targets = &mut settings.targets;
    let table: TorchTable = evaluator.read_section("torch", KeyFilter::Only(&[KEY]))?;
    let patterns = non_empty(table.python_free);
    let Some(first) = patterns.first() else {
        return Ok(());
    };
    require_torch(first, manifest, targets)?;

    // These patterns only pick among sources, so their `..` must not count as reaching a directory.
    let mut picker = PathResolver::new(paths.root, paths.files);
    picker.build_outputs.clone_from(&paths.build_outputs);

    for written in &patterns {
        let removal = written.strip_prefix('!');
        let pattern = picker.pattern(removal.unwrap_or(written), written)?;
        let sources = targets.iter_mut().flat_map(|it| &mut it.sources);
        let mut has_matched = false;
        for source in sources.filter(|it| pattern.matches(&it.path)) {
            source.is_python_free = removal.is_none();
            has_matched = true;
        }
        if !has_matched && !matches_in_another_variant(&pattern, manifest, &picker, dirs)? {
            return Err(written.error(
                format!("`{written}` in `{KEY}` matches no source"),
                "write it as in the `sources` of an extension, library or executable",
            ));
        }
    }
    refuse_translated_sources(first, paths, targets)
}

/// Fails if a project that its own backend builds has the key.
pub fn refuse_for_own_backend(manifest: &Manifest, backend: &str) -> Result<()> {
    match manifest.tool.nested_in_any_branch("torch", KEY).first() {
        Some(written) => Err(written.error(
            format!(
                "`{KEY}` is for sources that xbuild compiles, and {backend} builds this project"
            ),
            "remove the key and have those sources include <torch/all.h> in place of \
             <torch/extension.h>, or describe them in a [[tool.xbuild.extension]]",
        )),
        None => Ok(()),
    }
}

fn require_torch(written: &Located, manifest: &Manifest, targets: &[BuildTarget]) -> Result<()> {
    let mut used_here = targets.iter().flat_map(|it| &it.uses);
    if used_here.any(|name| name.as_str() == "torch")
        || manifest.outside_uses().iter().any(|name| name == "torch")
    {
        return Ok(());
    }
    Err(written.error(
        format!("`{KEY}` is about torch's headers, and nothing in the manifest uses torch"),
        "add `uses = [\"torch\"]`, or remove the key: \
         all Pythons share a source that does not include Python.h anyway",
    ))
}

/// Whether `pattern` matches a file that `sources` may select with other features, as with CUDA on.
fn matches_in_another_variant(
    pattern: &PathPattern,
    manifest: &Manifest,
    paths: &PathResolver,
    dirs: &Dirs,
) -> Result<bool> {
    // What another variant generates is not known here.
    if [&dirs.generated, &dirs.build]
        .iter()
        .any(|dir| pattern.base().starts_with(dir))
    {
        return Ok(true);
    }
    let mut files = paths.matching(pattern)?;
    if pattern.glob().is_none() && paths.is_directory(pattern.base()) {
        let contents = PathPattern::glob_below(pattern.base(), Glob::new("**/*")?);
        files = paths.matching(&contents)?;
    }
    files.retain(|file| SourceKind::of(file).is_some());

    let mut lists = manifest.tool.nested_in_any_branch("extension", "each");
    for kind in BUILD_TARGET_KEYS {
        lists.extend(manifest.tool.nested_in_any_branch(kind, "sources"));
    }
    for entry in lists.into_iter().flat_map(TomlNode::items) {
        let Some(text) = entry.text().filter(|it| !it.starts_with('!')) else {
            continue;
        };
        // What an expression gives in another variant is not known here.
        let may_select = if has_expression(text) {
            let name = Path::new(text).file_name().unwrap_or_default();
            !files.is_empty() || pattern.matches(&dirs.generated.join(name))
        } else {
            let listed = paths.pattern(text, &entry.place.holding(text.to_owned()))?;
            files.iter().any(|file| listed.matches(file))
        };
        if may_select {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Cython and SWIG write nothing but calls of Python.
fn refuse_translated_sources(
    written: &Located,
    paths: &PathResolver,
    targets: &[BuildTarget],
) -> Result<()> {
    let mut sources = targets.iter().flat_map(|it| &it.sources);
    let translated = sources
        .find(|it| it.is_python_free && matches!(it.kind, SourceKind::Cython | SourceKind::Swig));
    let Some(source) = translated else {
        return Ok(());
    };
    let path = shown(&source.path, paths.root);
    Err(written.error(
        format!("`{KEY}` selects {path}, whose translation always uses Python"),
        format!("add \"!{path}\" to the list"),
    ))
}
