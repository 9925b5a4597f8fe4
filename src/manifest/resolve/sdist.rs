//! The settings of the sdist. It serves every variant, so no feature or fact of a build is defined,
//! and where a condition has a say, every branch counts.

use std::path::PathBuf;

use anyhow::Result;

use super::packages;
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

const TOO_EARLY_HINT: &str = "an sdist serves every variant, \
    so its version and contents can depend only on env and project";
const OUTSIDE_PATH_WARNING: &str = "[tool.xbuild] names a path that begins with `../`, \
    and an sdist holds nothing outside the project";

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

    let mut warnings = metadata.warnings;
    if manifest.tool.has_text(&|text| text.starts_with("../")) {
        warnings.push(OUTSIDE_PATH_WARNING.to_owned());
    }

    let always_excluded = manifest.tool.get("exclude").map(literal_items);
    Ok(SdistSettings {
        metadata: metadata.core,
        packages: packages_of_any_variant(manifest, &paths)?,
        wheel_exclude: ignore_list(&always_excluded.unwrap_or_default())?,
        include: ignore_list(&table.include)?,
        exclude: ignore_list(&table.exclude)?,
        required: metadata.files.into_iter().chain(base.file).collect(),
        remembered: git_stand_ins,
        warnings,
    })
}

/// The packages that any branch lists, and the default one if some variant may list none.
fn packages_of_any_variant(manifest: &Manifest, paths: &PathResolver) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for list in manifest.tool.in_any_branch("packages") {
        for written in literal_items(list) {
            found.extend(paths.matching(&paths.pattern(&written, &written)?)?);
        }
    }
    if manifest.tool.get("packages").is_none()
        && let Some(default) = packages::by_project_name(manifest, paths)
    {
        found.push(default);
    }
    Ok(found)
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
