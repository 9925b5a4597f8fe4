//! `xbuild init`: writes the manifest of a setuptools project, or starts a new project.

mod pyproject;
mod setup_probe;
mod starter;

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::pyproject::Pyproject;
use crate::fetch::Toolbox;
use crate::manifest::{Manifest, ProjectFiles};
use crate::sys::atomic;
use crate::sys::env::Env;
use crate::sys::error::usage;

pub struct InitRequest {
    pub root: PathBuf,
    pub name: Option<String>,
    pub cuda: bool,
    /// `--python`
    pub python: Option<String>,
}

/// What a project's manifest should say.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Description {
    /// The fields of `[project]`.
    project: Map<String, Value>,
    /// `[tool.xbuild]`
    tool: Map<String, Value>,
    /// For `[build-system].requires`.
    requires: Vec<String>,
    /// Text by path in the project.
    new_files: IndexMap<String, String>,
    notes: Vec<String>,
}

/// What `init` is about to write.
pub struct Draft {
    pub manifest_path: PathBuf,
    pub manifest: String,
    /// Files that do not exist yet, with their text.
    pub new_files: Vec<(PathBuf, String)>,
    /// What could not be carried over.
    pub notes: Vec<String>,
}

pub fn draft(
    request: &InitRequest,
    toolbox: &Toolbox,
    env: &Env,
    files: &dyn ProjectFiles,
) -> Result<Draft> {
    let root = &request.root;
    let manifest_path = root.join("pyproject.toml");
    let mut pyproject = Pyproject::read(&manifest_path)?;
    let is_setuptools_project =
        root.join("setup.py").exists() || has_setup_cfg(root)? || pyproject.is_for_setuptools();
    let is_new = !is_setuptools_project && !pyproject.has_project();
    if !is_new && (request.cuda || request.name.is_some()) {
        let message = format!(
            "{} holds a project already, and --cuda and --name are for new ones",
            root.display()
        );
        return Err(usage(
            message,
            "drop the flag: its name and CUDA sources are converted as they are",
        ));
    }
    let description = if is_setuptools_project {
        let python = toolbox.pythons(request.python.as_slice())?.remove(0);
        let requires = [pyproject.build_requires(), vec!["setuptools".to_owned()]].concat();
        setup_probe::run(
            root,
            &*toolbox.with_build_requirements(&python, &requires)?,
            env,
        )?
    } else if pyproject.has_project() {
        from_another_backend(root)
    } else {
        starter::new_project(request)?
    };
    let new_files = description
        .new_files
        .iter()
        .map(|(path, text)| (root.join(path), text.clone()))
        .collect();
    let mended = pyproject.mend_readme(root);
    let (manifest, mut notes) = pyproject.with(description);
    notes.extend(mended);
    let check = || Manifest::parse(&manifest_path, &manifest)?.resolve_sdist(env, files);
    if let Some(Err(error)) = (!is_new).then(check) {
        notes.push(format!(
            "the manifest needs an edit before it builds: {error:#}"
        ));
    }
    Ok(Draft {
        manifest_path,
        manifest,
        new_files,
        notes,
    })
}

impl Draft {
    /// The manifest comes last, so that a failure leaves no project that looks finished.
    pub fn write(&self) -> Result<Vec<&Path>> {
        let files = self.new_files.iter().map(|(path, text)| (path, text));
        let files: Vec<_> = files
            .chain([(&self.manifest_path, &self.manifest)])
            .collect();
        files
            .iter()
            .try_for_each(|(path, text)| atomic::write(path, text))?;
        Ok(files.into_iter().map(|(path, _)| path.as_path()).collect())
    }
}

/// Linters keep their settings in `setup.cfg` too.
fn has_setup_cfg(root: &Path) -> Result<bool> {
    let path = root.join("setup.cfg");
    Ok(path.exists()
        && crate::sys::text::read_text(&path)?
            .lines()
            .any(|line| line.trim() == "[metadata]"))
}

fn from_another_backend(root: &Path) -> Description {
    let mut description = Description::default();
    if root.join("CMakeLists.txt").exists() {
        description
            .tool
            .insert("cmake".to_owned(), json!([{ "source": ".", "dest": "." }]));
    }
    description
        .notes
        .push("the other backend's own settings: only setuptools' are converted".to_owned());
    description
}
