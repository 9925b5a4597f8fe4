//! Projects whose backend is neither setuptools nor scikit-build-core.
//!
//! One that only gathers Python files is converted, since `[project]` says nearly all about it. One
//! whose backend builds something is left as it is, since xbuild can drive that backend.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::pyproject::{Pyproject, project_name};
use super::{Note, ProposedManifest, Severity};
use crate::manifest::{BuildFiles, Manifest};
use crate::sys::error::usage;
use crate::sys::process::shell_line;
use crate::sys::text::read_text;

/// The backends that build nothing unless they are given a hook.
const PURE_BACKENDS: [&str; 5] = ["flit_core", "hatchling", "pdm", "poetry", "uv_build"];
/// The files of build systems that those backends do not run by themselves.
const FOREIGN_BUILD_FILES: [&str; 3] = ["CMakeLists.txt", "meson.build", "Cargo.toml"];
/// The backends that have setuptools run the project's `setup.py`.
const SETUPTOOLS_WRAPPERS: [&str; 3] =
    ["jupyter_packaging.", "pbr.", "scikit_build_core.setuptools"];

/// Fails if a manifest could not replace the project's backend.
pub(super) fn refuse_unless_convertible(root: &Path, pyproject: &Pyproject) -> Result<()> {
    let Some(backend) = pyproject.backend() else {
        return Ok(());
    };
    if runs_setuptools(root, backend, pyproject)? {
        return Ok(());
    }
    let files = BuildFiles {
        names: files_that_backend_may_use(root, backend)?,
        ..BuildFiles::default()
    };
    // An invalid `[project]` is reported once the manifest is drafted.
    let manifest = Manifest::parse_beside(&root.join("pyproject.toml"), &pyproject.text(), &files);
    if !manifest.is_ok_and(|it| it.own_backend().is_some()) {
        return Ok(());
    }
    Err(usage(
        format!(
            "{} is built by {backend}, whose build cannot be converted, so nothing was changed",
            root.display()
        ),
        format!(
            "it needs no manifest: `{}` builds it as it is; see docs/own-backend.md",
            shell_line(["xbuild", "wheel", "--fetch", &root.to_string_lossy()])
        ),
    ))
}

/// Whether `backend` is setuptools, or seems to wrap it.
pub(super) fn runs_setuptools(root: &Path, backend: &str, pyproject: &Pyproject) -> Result<bool> {
    let is_in_tree = !pyproject.to_json()?["build-system"]["backend-path"].is_null();
    let requires = pyproject.build_requires();
    let requires_it = requires.iter().any(|it| project_name(it) == "setuptools");
    let has_script = root.join("setup.py").exists();
    let is_wrapper = SETUPTOOLS_WRAPPERS.iter().any(|it| backend.starts_with(it));
    Ok(backend.starts_with("setuptools")
        || (is_in_tree && (requires_it || has_script))
        || (is_wrapper && has_script))
}

/// The names in the project's directory, less those that `backend` is known to pass over.
fn files_that_backend_may_use(root: &Path, backend: &str) -> Result<Vec<String>> {
    let is_pure = PURE_BACKENDS.iter().any(|it| backend.starts_with(it));
    let mut names = Vec::new();
    for entry in fs_err::read_dir(root)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let is_passed_over = match name.as_str() {
            // Most projects have only their development environments in it.
            "hatch.toml" => !read_text(&root.join(&name))?.contains("hooks"),
            name => is_pure && FOREIGN_BUILD_FILES.contains(&name),
        };
        if !is_passed_over {
            names.push(name);
        }
    }
    Ok(names)
}

/// The proposal for a project whose `[project]` is complete, and whose backend builds nothing.
pub(super) fn convert(root: &Path) -> ProposedManifest {
    let note = "the other backend's own settings, such as its lists of files, are not converted";
    let mut proposal = ProposedManifest {
        notes: vec![Note::new(Severity::Check, note)],
        ..ProposedManifest::default()
    };
    if root.join("CMakeLists.txt").exists() {
        let cmake = json!([{ "source": ".", "dest": "." }]);
        proposal.tool.insert("cmake".to_owned(), cmake);
        let text = "the `cmake` table builds CMakeLists.txt, which the other backend did not; \
                    remove it if the wheel needs nothing of that";
        proposal.notes.push(Note::new(Severity::Check, text));
    }
    proposal
}
