//! `proto` tables.

use std::path::PathBuf;

use anyhow::Result;

use super::name_or_number;
use crate::manifest::field::Either;
use crate::manifest::path_resolver::{PathMatch, PathResolver};
use crate::manifest::paths::confined;
use crate::manifest::place::Located;
use crate::manifest::settings::Proto;
use crate::manifest::tables::{ProtoLanguage, ProtoTable};
use crate::manifest::values::{module_name, required};
use crate::sys::lists::unique;

pub fn read_all(tables: Vec<ProtoTable>, paths: &PathResolver) -> Result<Vec<Proto>> {
    let numbered = tables.into_iter().enumerate();
    numbered
        .map(|(index, table)| read(table, index, paths))
        .collect()
}

fn read(table: ProtoTable, index: usize, paths: &PathResolver) -> Result<Proto> {
    if table.cpp.is_none() && table.python.is_none() {
        return Err(table.place.error(
            "this table generates nothing",
            "add `cpp = \"<include prefix>\"`, `python = \"<package>\"` or both; \
             \"\" adds no prefix",
        ));
    }

    let (has_cpp_services, has_python_services) = services(&table)?;
    let sources = paths.expand_sources(&table.sources)?;
    required(sources.first(), &table.place, "sources")?;

    let name = name_or_number(table.name, &table.place, "proto", index)?;
    let cpp = match table.cpp {
        Some(prefix) => Some(confined(&prefix, "dirs.generated")?.value),
        None => None,
    };
    let python = match table.python {
        Some(package) if package.is_empty() => Some(package.value),
        Some(package) => Some(module_name(package)?.value),
        None => None,
    };
    let mut proto = Proto {
        place: table.place,
        name,
        roots: roots(table.root.0, &sources, paths)?,
        sources: Vec::new(),
        cpp,
        python,
        has_cpp_services,
        has_python_services,
    };
    for PathMatch { path, .. } in sources {
        check_source(&path, &proto)?;
        proto.sources.push(path.value);
    }
    Ok(proto)
}

/// Whether `grpc` asks for services in C++, and whether in Python.
fn services(table: &ProtoTable) -> Result<(bool, bool)> {
    let (has_cpp, has_python) = (table.cpp.is_some(), table.python.is_some());
    let Some(grpc) = &table.grpc else {
        return Ok((false, false));
    };
    let missing_key = match grpc.value {
        Either::First(is_on) => return Ok((is_on && has_cpp, is_on && has_python)),
        Either::Second(ProtoLanguage::Cpp) if has_cpp => return Ok((true, false)),
        Either::Second(ProtoLanguage::Python) if has_python => return Ok((false, true)),
        Either::Second(ProtoLanguage::Cpp) => "cpp",
        Either::Second(ProtoLanguage::Python) => "python",
    };
    Err(grpc.error(
        "gRPC's services need the messages of their language",
        format!("add `{missing_key}` to this table"),
    ))
}

fn roots(
    written: Vec<Located>,
    sources: &[PathMatch],
    paths: &PathResolver,
) -> Result<Vec<PathBuf>> {
    if written.is_empty() {
        return Ok(vec![paths.root.to_owned()]);
    }
    let mut roots = Vec::new();
    for root in written {
        let path = paths.absolute(&root);
        // protoc only warns of a missing root, and then blames the file that imports from it.
        if !paths.exists(&path) && !sources.iter().any(|it| it.path.starts_with(&path)) {
            return Err(root.error(
                format!("`{root}` does not exist"),
                "set `root` to the directories that `import` statements start from",
            ));
        }
        roots.push(path);
    }
    Ok(unique(roots))
}

/// Checks a source that is about to be added to `proto`.
fn check_source(path: &Located<PathBuf>, proto: &Proto) -> Result<()> {
    let shown = path.display();
    if path.extension().is_none_or(|suffix| suffix != "proto") {
        return Err(path.error(
            format!("{shown} is not a .proto file"),
            "end the glob with `*.proto`",
        ));
    }
    if proto.root_of(path).is_none() {
        let roots = Vec::from_iter(proto.roots.iter().map(|it| it.display().to_string()));
        return Err(path.error(
            format!("{shown} is not below `root`, which is {}", roots.join(", ")),
            "set `root` to the directories that `import` statements start from",
        ));
    }
    let name = proto.below_root(path);
    if let Some(other) = proto.sources.iter().find(|it| proto.below_root(it) == name) {
        return Err(path.error(
            format!(
                "{} and {shown} are both `{}` to protoc",
                other.display(),
                name.display()
            ),
            "rename one, or make `root` a directory above both",
        ));
    }
    Ok(())
}
