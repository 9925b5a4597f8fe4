//! A new project: a package with one extension, in C++ or CUDA. Its files are in `starter/`.

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{InitRequest, ProposedManifest};
use crate::spec::entry_points::is_dotted_identifier;
use crate::spec::name::Name;
use crate::sys::error::usage;

const PACKAGE_INIT: &str = include_str!("starter/package.py.in");
const NATIVE_SOURCES: [(&str, &str); 3] = [
    ("native/module.cc", include_str!("starter/module.cc.in")),
    ("native/add.h", include_str!("starter/add.h.in")),
    ("native/add.cc", include_str!("starter/add.cc.in")),
];
const CUDA_SOURCE: &str = include_str!("starter/add.cu.in");
const README: &str = include_str!("starter/README.md.in");
const GITIGNORE: &str = "/build/\n/dist/\n__pycache__/\n";

pub(super) fn new_project(request: &InitRequest) -> Result<ProposedManifest> {
    let name = project_name(request)?;
    let package = name.escaped();
    let exists = |path: &str| request.root.join(path).symlink_metadata().is_ok();

    let mut files = source_files(&package, request.cuda);
    if let Some(taken) = files.keys().find(|path| exists(path)) {
        return Err(usage(
            format!("{taken} exists already, and there is no setup.py to convert"),
            "start in an empty directory, or describe these sources in pyproject.toml yourself",
        ));
    }
    // A new repository often has these two already, and they are then left alone.
    let readme = readme_text(&name, request.cuda);
    for (path, text) in [("README.md", readme.as_str()), (".gitignore", GITIGNORE)] {
        if !exists(path) {
            files.insert(path.to_owned(), text);
        }
    }

    Ok(serde_json::from_value(json!({
        "project": {
            "name": name.as_str(),
            "version": "0.1.0",
            "readme": "README.md",
            "requires-python": ">=3.8",
        },
        "tool": { "extension": [extension_table(&package, request.cuda)] },
        "new_files": files,
    }))?)
}

/// The name that was asked for, or else the directory's. It must also serve for the package.
fn project_name(request: &InitRequest) -> Result<Name> {
    let text = request.name.clone().unwrap_or_else(|| {
        let directory = request.root.file_name().unwrap_or_default();
        let directory = directory.to_string_lossy();
        directory.split_whitespace().collect::<Vec<_>>().join("-")
    });
    match Name::parse(&text) {
        Ok(name) if is_dotted_identifier(&name.escaped()) => Ok(name),
        _ => Err(usage(
            format!("`{text}` cannot name a project and its package"),
            "pass --name, with ASCII letters, digits and `-`, starting with a letter",
        )),
    }
}

/// The text of each source file, by its path in the project.
fn source_files<'a>(package: &str, has_cuda: bool) -> IndexMap<String, &'a str> {
    let mut files = IndexMap::new();
    files.insert(format!("src/{package}/__init__.py"), PACKAGE_INIT);
    for (path, text) in NATIVE_SOURCES {
        files.insert(path.to_owned(), text);
    }
    if has_cuda {
        files.insert("native/add.cu".to_owned(), CUDA_SOURCE);
    }
    files
}

/// The manifest's table for the extension. In a CUDA build, the kernel replaces `add.cc`.
fn extension_table(package: &str, has_cuda: bool) -> Value {
    let mut table = json!({
        "name": format!("{package}._core"),
        "sources": ["native/*.cc"],
        "std": "c++17",
    });
    if has_cuda {
        table["sources"] = json!(["native/*.cc", "native/*.cu"]);
        table["if"] = json!({ "cuda": { "sources": ["!native/add.cc"] } });
    }
    table
}

fn readme_text(name: &Name, has_cuda: bool) -> String {
    README
        .replace("@NAME@", name.as_str())
        .replace("@PACKAGE@", &name.escaped())
        .replace("@FLAGS@", if has_cuda { " --cuda --fetch" } else { "" })
}
