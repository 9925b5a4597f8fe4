//! `proto` tables.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::name_or_number;
use crate::manifest::path_resolver::{PathMatch, PathResolver};
use crate::manifest::paths::confined;
use crate::manifest::place::Located;
use crate::manifest::settings::Proto;
use crate::manifest::tables::ProtoTable;
use crate::manifest::values::{module_name, required};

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

    let root = match &table.root {
        Some(root) => paths.absolute(root),
        None => paths.root.to_owned(),
    };
    let mut sources = Vec::new();
    for PathMatch { path, .. } in paths.expand_sources(&table.sources)? {
        check_source(&path, &root)?;
        sources.push(path.value);
    }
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
    Ok(Proto {
        place: table.place,
        name,
        root,
        sources,
        cpp,
        python,
    })
}

fn check_source(path: &Located<PathBuf>, root: &Path) -> Result<()> {
    let shown = path.display();
    if path.extension().is_none_or(|suffix| suffix != "proto") {
        return Err(path.error(
            format!("{shown} is not a .proto file"),
            "end the glob with `*.proto`",
        ));
    }
    if !path.starts_with(root) {
        return Err(path.error(
            format!("{shown} is not below `root`, which is {}", root.display()),
            "set `root` to the directory that `import` statements start from",
        ));
    }
    Ok(())
}
