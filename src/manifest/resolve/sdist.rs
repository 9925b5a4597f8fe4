//! The settings of the sdist. It serves every variant, so no feature or fact of a build is defined,
//! and where a condition has a say, every branch counts.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::named_paths;
use crate::manifest::expressions::{Evaluator, has_expression};
use crate::manifest::field::Field;
use crate::manifest::inputs::ProjectFiles;
use crate::manifest::node::TomlNode;
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::patterns::ignore_list;
use crate::manifest::place::Located;
use crate::manifest::settings::SdistSettings;
use crate::manifest::{Manifest, metadata, version};
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::lists::unique;
use crate::sys::paths::normalize;

const TOO_EARLY_HINT: &str = "an sdist serves every variant, \
    so its version and contents can depend only on env and project";

pub fn sdist_settings(
    manifest: &Manifest,
    env: &Env,
    files: &dyn ProjectFiles,
) -> Result<SdistSettings> {
    let paths = PathResolver::new(manifest.root(), files);
    let mut evaluator = Evaluator::new(manifest, env, files, TOO_EARLY_HINT);
    evaluator.define_project();

    let base = version::base_version(&evaluator, &paths)?;
    evaluator.define_public_version(&base.version);
    evaluator.define_version(&base.version);
    let metadata = metadata::for_sdist(&evaluator, &paths, base.version)?;
    let table = evaluator.read_root(&["sdist"])?.sdist;

    let mut git_stand_ins = Vec::new();
    if may_read_git_hash(manifest, &paths)
        && let Some(hash) = version::git_hash(manifest, files)?
    {
        git_stand_ins.push((version::GIT_HASH_FILE.to_owned(), hash + "\n"));
    }

    let required: Vec<PathBuf> = metadata.files.into_iter().chain(base.file).collect();
    check_not_absolute(&required, manifest)?;

    let always_excluded = manifest.tool.get("exclude").map(literal_items);
    let allow_missing = ignore_list(&table.allow_missing)?;
    Ok(SdistSettings {
        metadata: metadata.core,
        has_dist_name: !manifest.tool.in_any_branch("dist-name").is_empty(),
        named: named_paths::of_any_variant(manifest, &paths, &allow_missing)?,
        wheel_exclude: ignore_list(&always_excluded.unwrap_or_default())?,
        include: ignore_list(&table.include)?,
        include_starts: include_starts(&table.include, &paths),
        exclude: ignore_list(&table.exclude)?,
        allow_missing,
        required,
        remembered: git_stand_ins,
        warnings: metadata.warnings.into_iter().chain(base.warning).collect(),
    })
}

/// Refuses a file of the metadata that is written as an absolute path, which no sdist can serve.
fn check_not_absolute(files: &[PathBuf], manifest: &Manifest) -> Result<()> {
    for file in files
        .iter()
        .filter(|file| !file.starts_with(manifest.root()))
    {
        let is_file = |text: &str| Path::new(text) == file;
        if manifest.project.has_text(&is_file) || manifest.tool.has_text(&is_file) {
            let file = file.display();
            return Err(usage(
                format!("an sdist cannot hold {file}, which is outside the project"),
                "write the path from the project's directory, as in `../README.md`",
            ));
        }
    }
    Ok(())
}

/// Where the patterns of `include` can match: the project, and what those with `../` start at.
fn include_starts(include: &[Located], paths: &PathResolver) -> Vec<PathBuf> {
    let start = |pattern: &Located| {
        if !pattern.starts_with("../") {
            return paths.root.to_owned();
        }
        let literal = pattern
            .split('/')
            .take_while(|it| !it.contains(['*', '?', '[']));
        normalize(&paths.root.join(PathBuf::from_iter(literal)))
    };
    unique(include.iter().map(start))
}

/// The strings of `list` that hold no expression.
fn literal_items(list: &TomlNode) -> Vec<Located> {
    let is_literal = |item: &&TomlNode| item.text().is_some_and(|text| !has_expression(text));
    list.items()
        .iter()
        .filter(is_literal)
        .map(Field::read)
        .collect()
}

/// Whether any variant might read `project.git_hash`, in the manifest or in a template.
fn may_read_git_hash(manifest: &Manifest, paths: &PathResolver) -> bool {
    let mentions_hash = |text: &str| text.contains("git_hash");
    if manifest.tool.has_text(&mentions_hash) {
        return true;
    }

    let inputs = manifest.tool.nested_in_any_branch("template", "input");
    inputs.into_iter().filter_map(TomlNode::text).any(|input| {
        // A template whose path is computed cannot be searched, so it may.
        has_expression(input)
            || paths
                .read(&input.into())
                .is_ok_and(|(_, text)| mentions_hash(&text))
    })
}
