//! Looks ahead at what a build will need, while its features are still being decided.
//!
//! Most names are not defined that early. An expression that cannot be evaluated is passed over
//! here; if it is really wrong, resolving reports it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::expressions::{Evaluator, KeyFilter, has_expression};
use crate::manifest::field::Field;
use crate::manifest::node::TomlNode;
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::place::Located;
use crate::manifest::settings::SourceKind;
use crate::manifest::tables::{
    BUILD_TARGET_KEYS, BuildTargetTable, ExtensionTable, NAMED_TABLE_KEYS,
};

/// The need for a CUDA toolkit with its compiler.
pub const NVCC: &str = "nvcc";

/// The outside libraries that the build `uses` under the features that `evaluator` defines, and
/// [`NVCC`] if that is to run.
pub fn of_build(evaluator: &Evaluator, has_cuda: bool) -> Result<BTreeSet<String>> {
    let mut needs = BTreeSet::new();
    let mut own_names = BTreeSet::new();
    for kind in NAMED_TABLE_KEYS {
        // The `sources` of a proto table are for protoc, and say nothing of nvcc.
        let keys = match kind {
            "proto" => KeyFilter::Only(&[]),
            _ => KeyFilter::Only(&["uses", "each", "sources", "files"]),
        };
        for written in evaluator.unevaluated_tables(kind)? {
            own_names.extend(written.in_any_branch("name").into_iter().map(String::read));
            let shape = ExtensionTable::SHAPE;
            let Some(active) = evaluator.apply_conditions(written, shape, keys)? else {
                continue;
            };

            let table = BuildTargetTable::read(&active);
            if has_cuda && (kind == "cmake" || has_source_for_nvcc(evaluator, &active)?) {
                needs.insert(NVCC.to_owned());
            }
            for name in evaluate_where_possible(evaluator, table.uses) {
                if !name.is_empty() && !has_expression(&name) {
                    needs.insert(name.value);
                }
            }
        }
    }
    Ok(&needs - &own_names)
}

/// Whether some build target has a source for nvcc under no condition at all.
pub fn always_has_cuda_source(evaluator: &Evaluator) -> Result<bool> {
    for kind in BUILD_TARGET_KEYS {
        let Some(tables) = evaluator.manifest.tool.get(kind) else {
            continue;
        };
        for table in tables.items() {
            if has_source_for_nvcc(evaluator, table)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether a build target's `table` has a `.cu` source or a `language = "cuda"` under no condition.
fn has_source_for_nvcc(evaluator: &Evaluator, table: &TomlNode) -> Result<bool> {
    for key in ["each", "sources"] {
        let lists = table.unconditional(key).into_iter();
        if has_source(
            evaluator,
            lists.flat_map(Vec::read).collect(),
            SourceKind::Cuda,
        )? {
            return Ok(true);
        }
    }
    let per_file = table.unconditional("files").into_iter();
    let languages = per_file
        .flat_map(TomlNode::entries)
        .flat_map(|(_, entry)| entry.node.unconditional("language"));
    let languages = evaluate_where_possible(evaluator, languages.map(Located::read).collect());
    Ok(languages.iter().any(|language| language.as_str() == "cuda"))
}

/// Whether the patterns of a `sources` key select a file of the `wanted` kind.
pub fn has_source(
    evaluator: &Evaluator,
    patterns: Vec<Located>,
    wanted: SourceKind,
) -> Result<bool> {
    let patterns = evaluate_where_possible(evaluator, patterns);

    // The disk is read only when the patterns' own suffixes leave the answer open.
    let rules_it_out = |pattern: &Located| {
        SourceKind::of(Path::new(pattern.as_str())).is_some_and(|kind| kind != wanted)
    };
    if patterns.iter().all(rules_it_out) {
        return Ok(false);
    }

    let paths = PathResolver::new(evaluator.manifest.root(), evaluator.files);
    let mut sources: Vec<PathBuf> = Vec::new();
    for written in &patterns {
        if let Some(removal) = written.strip_prefix('!') {
            let pattern = paths.pattern(removal, written)?;
            sources.retain(|path| !pattern.matches(path));
        } else if has_expression(written) {
            // The suffix of `{{ dirs.generated }}/a.cu` tells its kind all the same.
            sources.push(written.as_str().into());
        } else {
            sources.extend(paths.matching(&paths.pattern(written, written)?)?);
        }
    }
    let is_wanted = |path: &PathBuf| SourceKind::of(path) == Some(wanted);
    Ok(sources.iter().any(is_wanted))
}

/// `items` with each expression replaced by its value, or left as written if it fails.
pub fn evaluate_where_possible(evaluator: &Evaluator, items: Vec<Located>) -> Vec<Located> {
    let mut evaluated = Vec::new();
    for item in items {
        if !has_expression(&item) {
            evaluated.push(item);
            continue;
        }
        match evaluator.value_of(&item, &item.place) {
            Ok(Some(value)) => evaluated.extend(Vec::<Located>::read(&value)),
            Ok(None) => {}
            Err(_) => evaluated.push(item),
        }
    }
    evaluated
}
