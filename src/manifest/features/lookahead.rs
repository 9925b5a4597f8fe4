//! What a build needs beyond its `uses`: generators, the programs of commands, and all that its
//! expressions read of `deps` or `run`. Only an `auto` feature asks, since finding out runs those.

use std::collections::BTreeSet;

use anyhow::Result;

use super::needs::{evaluate_where_possible, has_source};
use crate::manifest::expressions::{Evaluator, KeyFilter, Need, has_expression};
use crate::manifest::field::Field;
use crate::manifest::node::{TomlNode, TomlValue};
use crate::manifest::place::Located;
use crate::manifest::settings::SourceKind;
use crate::manifest::tables::{BUILD_TARGET_KEYS, NAMED_TABLE_KEYS, RootTable};

/// The other tables whose expressions every build evaluates.
const UNNAMED_TABLE_KEYS: [&str; 5] = ["header", "template", "command", "files", "metadata"];
const TRANSLATORS: [(SourceKind, &str); 2] =
    [(SourceKind::Swig, "swig"), (SourceKind::Cython, "cython")];

/// The needs under the features that `evaluator` defines. It must have evaluated nothing else.
pub fn beyond_uses(evaluator: &Evaluator) -> Result<BTreeSet<Need>> {
    let mut needs = BTreeSet::new();
    for kind in NAMED_TABLE_KEYS.into_iter().chain(UNNAMED_TABLE_KEYS) {
        let Some(shape) = RootTable::SHAPE.child(kind) else {
            continue;
        };
        let shape = shape.item().unwrap_or(shape);
        for written in evaluator.unevaluated_tables(kind)? {
            if let Some(table) = evaluator.apply_conditions(written, shape, KeyFilter::All)? {
                try_expressions(evaluator, &table);
                needs.extend(tools_of(evaluator, kind, &table)?);
            }
        }
    }
    needs.extend(evaluator.needs_so_far());
    Ok(needs)
}

/// Evaluates every expression in `node`, for the needs that it notes.
fn try_expressions(evaluator: &Evaluator, node: &TomlNode) {
    match &node.value {
        TomlValue::Text(text) if has_expression(text) => {
            // One that is really wrong is reported when the manifest is resolved.
            let _ = evaluator.value_of(text, &node.place);
        }
        TomlValue::List(items) => items.iter().for_each(|it| try_expressions(evaluator, it)),
        _ => node
            .entries()
            .for_each(|(_, entry)| try_expressions(evaluator, &entry.node)),
    }
}

/// What it takes to build `table`, which is of this `kind` and has its conditions applied.
fn tools_of(evaluator: &Evaluator, kind: &str, table: &TomlNode) -> Result<Vec<Need>> {
    let list = |key: &str| -> Vec<Located> { table.get(key).map(Vec::read).unwrap_or_default() };
    let program = |name: &str| Need::Program(name.to_owned());

    let mut needs = Vec::new();
    match kind {
        "cmake" => needs.push(program("cmake")),
        "proto" => needs.extend(tools_of_proto(evaluator, table)),
        "command" => {
            let words = evaluate_where_possible(evaluator, list("run"));
            let is_built = |name: &Located| has_expression(name) || list("uses").contains(name);
            let first = words.first().filter(|it| !it.is_empty() && !is_built(it));
            needs.extend(first.map(|name| program(name)));
        }
        _ if BUILD_TARGET_KEYS.contains(&kind) => {
            let patterns = [list("each"), list("sources")].concat();
            for (source_kind, name) in TRANSLATORS {
                if has_source(evaluator, patterns.clone(), source_kind)? {
                    needs.push(program(name));
                }
            }
            let is_python = |it: &Located| it.ends_with(".py") && !it.starts_with('!');
            if evaluate_where_possible(evaluator, patterns)
                .iter()
                .any(is_python)
            {
                needs.push(program("cython"));
            }
        }
        _ => {}
    }
    Ok(needs)
}

fn tools_of_proto(evaluator: &Evaluator, table: &TomlNode) -> Vec<Need> {
    let grpc = table.get("grpc").and_then(|written| match written.text() {
        Some(text) if has_expression(text) => evaluator.value_of(text, &written.place).ok()?,
        _ => Some(written.clone()),
    });
    let has_services = |language: &str| {
        let is_asked_for = |it: &TomlNode| bool::read(it) || it.text() == Some(language);
        table.get(language).is_some() && grpc.as_ref().is_some_and(is_asked_for)
    };

    let mut needs = vec![Need::Program("protoc".to_owned())];
    for language in ["cpp", "python"].into_iter().filter(|it| has_services(it)) {
        needs.push(Need::Program(format!("grpc_{language}_plugin")));
    }
    // Only a table that has a name can have its C++ code linked.
    if table.get("cpp").is_some() && table.get("name").is_some() {
        needs.push(Need::Library("protobuf".to_owned()));
        needs.extend(has_services("cpp").then(|| Need::Library("grpc++".to_owned())));
    }
    needs
}
