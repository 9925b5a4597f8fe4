//! `xbuild init`: writes the manifest of an existing project, or starts a new project.
//!
//! `draft` first gets a `ProposedManifest`. For a setuptools project, `setup_probe` makes one by
//! running `setup.py`, to which `torch` adds and which `factor` shortens. `scikit_build` and
//! `other_backend` read other backends' settings, and for an empty directory `starter` makes one along
//! with sample sources. Then `pyproject` merges it into whatever `pyproject.toml` holds already.
//! Nothing is written until `Draft::write`. `before` keeps in the manifest's comments what the file
//! was, for a later comparison.

mod before;
mod drafted_files;
mod factor;
mod note;
mod other_backend;
mod proposed_table;
mod pyproject;
mod scikit_build;
mod setup_probe;
mod starter;
mod survey;
mod torch;

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::drafted_files::DraftedFiles;
pub use self::note::{Note, Severity};
use self::pyproject::Pyproject;
use crate::fetch::Toolbox;
use crate::manifest::{Manifest, ProjectFiles};
use crate::sys::atomic;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::text::read_text;

/// The arguments of `xbuild init`.
pub struct InitRequest {
    /// The project's directory.
    pub root: PathBuf,
    /// The name of a new project, if it is not that of the directory.
    pub name: Option<String>,
    /// Whether a new project gets a CUDA kernel.
    pub cuda: bool,
    /// The Python that runs `setup.py`, as `--python` names it.
    pub python: Option<String>,
}

/// What a project's manifest should say. `setup_probe/report.py` writes this as JSON.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ProposedManifest {
    /// The fields of `[project]`.
    project: Map<String, Value>,
    /// The fields of `[tool.xbuild]`.
    tool: Map<String, Value>,
    /// What to add to `[build-system].requires`.
    requires: Vec<String>,
    /// The text of each file that the manifest needs, by its path in the project.
    new_files: IndexMap<String, String>,
    /// The globs of which the script makes an extension for each file, with the lines that do so.
    extension_globs: IndexMap<String, String>,
    /// What could not be carried over.
    notes: Vec<Note>,
}

/// What `init` is about to write.
#[derive(Default)]
pub struct Draft {
    /// The whole new text of `pyproject.toml`.
    pub manifest: String,
    /// The text of each file that does not exist yet, by its path in the project.
    pub new_files: IndexMap<String, String>,
    /// The project has a build already, with which the manifest's can be compared.
    pub is_conversion: bool,
    /// What could not be carried over, for the user to check.
    pub notes: Vec<Note>,
}

/// What a directory holds before `init`.
#[derive(PartialEq)]
enum ExistingProject {
    None,
    Setuptools,
    ScikitBuild,
    OtherBackend,
}

/// Works out the manifest, and any other files, without writing them.
pub fn draft(
    request: &InitRequest,
    toolbox: &Toolbox,
    env: &Env,
    files: &dyn ProjectFiles,
) -> Result<Draft> {
    let root = &request.root;
    let manifest_path = root.join("pyproject.toml");
    let mut pyproject = Pyproject::read(&manifest_path)?;
    let existing = ExistingProject::find(root, &pyproject)?;
    if existing != ExistingProject::None && (request.cuda || request.name.is_some()) {
        let root = root.display();
        return Err(usage(
            format!("{root} holds a project already, and --cuda and --name are for new ones"),
            "drop the flag: its name and CUDA sources are converted as they are",
        ));
    }

    let mut proposal = match existing {
        ExistingProject::None => starter::new_project(request)?,
        ExistingProject::Setuptools => {
            setup_probe::convert(request, &pyproject, toolbox, env, files)?
        }
        ExistingProject::ScikitBuild => scikit_build::convert(request, &pyproject, toolbox, env)?,
        ExistingProject::OtherBackend => other_backend::convert(root),
    };
    if existing == ExistingProject::Setuptools {
        let note = scikit_build::note_of_plugin_settings(&pyproject)?;
        proposal.notes.extend(note);
        torch::tie_to_torch(&mut proposal, &pyproject);
        let mut globs = std::mem::take(&mut proposal.extension_globs);
        factor::apply(&mut proposal.tool, &mut globs, root, files);
        let notes = globs
            .iter()
            .map(|(glob, line)| survey::unfollowed_note(glob, line));
        proposal.notes.extend(notes);
    }
    let mut notes = proposal.notes.clone();
    if let Some(note) = pyproject.mend_readme(root) {
        notes.push(Note::new(Severity::Check, note));
    }
    let had_project = pyproject.has_project();
    let mut manifest = pyproject.merged_with(&proposal);
    if had_project {
        manifest = before::with_old_project(manifest, &read_text(&manifest_path)?);
    }

    if existing != ExistingProject::None {
        let parsed = Manifest::parse(&manifest_path, &manifest);
        let files = DraftedFiles {
            root,
            new_files: &proposal.new_files,
            existing: files,
        };
        if let Err(error) = parsed.and_then(|parsed| parsed.resolve_sdist(env, &files)) {
            let text = format!("the manifest needs an edit before it builds: {error:#}");
            notes.push(Note::new(Severity::Wrong, text));
        }
    }
    notes.sort_by_key(|note| note.severity);

    Ok(Draft {
        manifest,
        new_files: proposal.new_files,
        is_conversion: existing != ExistingProject::None,
        notes,
    })
}

impl Draft {
    /// The manifest that the project in `root` has already, and the `pyproject.toml` that it replaced.
    pub fn as_written(root: &Path) -> Result<(Self, String)> {
        let (manifest, original) = before::manifest_and_original(root)?;
        let draft = Self {
            manifest,
            is_conversion: true,
            ..Self::default()
        };
        Ok((draft, original))
    }

    /// Writes the files into `root`, which is the project's directory or a copy of it. Returns their paths.
    pub fn write(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = self.new_files.keys();
        if let Some(taken) = paths.find(|it| root.join(it).symlink_metadata().is_ok()) {
            return Err(usage(
                format!("the manifest needs a new file {taken}, and that name is taken"),
                "move the file away, and run `xbuild init` again",
            ));
        }
        // The manifest comes last, so that a failure leaves no project that looks finished.
        let manifest = (&"pyproject.toml".to_owned(), &self.manifest);
        let mut written = Vec::new();
        for (path, text) in self.new_files.iter().chain([manifest]) {
            atomic::write(&root.join(path), text)?;
            written.push(root.join(path));
        }
        Ok(written)
    }
}

impl ExistingProject {
    fn find(root: &Path, pyproject: &Pyproject) -> Result<Self> {
        if scikit_build::is_backend_of(root, pyproject)? {
            return Ok(Self::ScikitBuild);
        }
        other_backend::refuse_unless_convertible(root, pyproject)?;
        let has_setup_py = root.join("setup.py").exists();
        let has_backend = match pyproject.backend() {
            Some(backend) => other_backend::runs_setuptools(root, backend, pyproject)?,
            None => false,
        };
        let is_declared = pyproject.is_for_setuptools() || (has_backend && pyproject.has_project());
        if has_setup_py || setup_cfg_has_metadata(root)? || is_declared {
            Ok(Self::Setuptools)
        } else if pyproject.has_project() {
            Ok(Self::OtherBackend)
        } else {
            Ok(Self::None)
        }
    }
}

/// Whether there is a `setup.cfg` that describes a project. Linters keep their settings there too.
fn setup_cfg_has_metadata(root: &Path) -> Result<bool> {
    let path = root.join("setup.cfg");
    if !path.exists() {
        return Ok(false);
    }
    let text = read_text(&path)?;
    Ok(text.lines().any(|line| line.trim() == "[metadata]"))
}
