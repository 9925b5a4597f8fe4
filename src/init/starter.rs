//! A new project: a package with one extension, in C++ or CUDA.

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::json;

use super::{Description, InitRequest};
use crate::spec::entry_points::is_dotted_identifier;
use crate::spec::name::Name;
use crate::sys::error::usage;

pub(super) fn new_project(request: &InitRequest) -> Result<Description> {
    let directory = request
        .root
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let written = request
        .name
        .clone()
        .unwrap_or_else(|| directory.split_whitespace().collect::<Vec<_>>().join("-"));
    let name = Name::parse(&written)
        .ok()
        .filter(|name| is_dotted_identifier(&name.escaped()))
        .ok_or_else(|| {
            let hint = "pass --name, with ASCII letters, digits and `-`, starting with a letter";
            usage(
                format!("`{written}` cannot name a project and its package"),
                hint,
            )
        })?;
    let package = name.escaped();

    let mut sources = vec![
        (
            format!("src/{package}/__init__.py"),
            include_str!("starter/package.py.in"),
        ),
        (
            "native/module.cc".to_owned(),
            include_str!("starter/module.cc.in"),
        ),
        ("native/add.h".to_owned(), include_str!("starter/add.h.in")),
        (
            "native/add.cc".to_owned(),
            include_str!("starter/add.cc.in"),
        ),
    ];
    let mut extension =
        json!({ "name": format!("{package}._core"), "sources": ["native/*.cc"], "std": "c++17" });
    if request.cuda {
        sources.push((
            "native/add.cu".to_owned(),
            include_str!("starter/add.cu.in"),
        ));
        extension["sources"] = json!(["native/*.cc", "native/*.cu"]);
        extension["if"] = json!({ "cuda": { "sources": ["!native/add.cc"] } });
    }
    let exists = |path: &str| request.root.join(path).symlink_metadata().is_ok();
    if let Some((taken, _)) = sources.iter().find(|(path, _)| exists(path)) {
        let hint =
            "start in an empty directory, or describe these sources in pyproject.toml yourself";
        return Err(usage(
            format!("{taken} exists already, and there is no setup.py to convert"),
            hint,
        ));
    }
    let readme = include_str!("starter/README.md.in")
        .replace("@NAME@", name.as_str())
        .replace("@PACKAGE@", &package);
    let readme = readme.replace("@FLAGS@", if request.cuda { " --cuda --fetch" } else { "" });
    let extras = [
        ("README.md".to_owned(), readme.as_str()),
        (".gitignore".to_owned(), "/build/\n/dist/\n__pycache__/\n"),
    ];
    let files: IndexMap<_, _> = sources
        .into_iter()
        .chain(extras)
        .filter(|(path, _)| !exists(path))
        .collect();
    Ok(serde_json::from_value(json!({
        "project": { "name": name.as_str(), "version": "0.1.0", "readme": "README.md", "requires-python": ">=3.8" },
        "tool": { "extension": [extension] },
        "new_files": files,
    }))?)
}
