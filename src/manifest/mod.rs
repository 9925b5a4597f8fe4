//! Parses, validates and resolves `pyproject.toml`. It touches nothing: files, programs and
//! installed libraries are reached through the traits in `inputs`.
//!
//! A manifest is read in three stages:
//!
//! 1. [`Manifest::parse`] turns the text into `node`s, which know their `place` in the file, and
//!    `check`s every branch of it, whatever its condition. `tables` declares each key once, and the
//!    checker, the readers and the JSON `schema` all work from the `shape` that this gives.
//! 2. [`Manifest::features`] decides which features are on, once `declared_libraries` has told
//!    detection of the `dependency` tables.
//! 3. [`Manifest::resolve`] gives the [`Settings`] of one variant. `expressions` applies conditions
//!    and `{{ }}` to give plain tables, from which `version`, `metadata`, `build_targets` and
//!    `generators` each make their part, with `path_resolver` to find the files that they name.
//!    `output_globs` are those among them that a command has yet to write.
//!
//! A project that its `own_backend` builds goes through the same stages, with few keys or none.

mod build_targets;
mod check;
mod declared_libraries;
mod defines;
mod expressions;
mod features;
mod field;
mod generators;
mod inputs;
mod metadata;
mod node;
mod output_globs;
mod own_backend;
mod parse;
mod path_resolver;
mod paths;
mod patterns;
mod place;
mod preview;

mod repair_options;
mod resolve;
mod schema;
mod settings;
mod shape;
mod suggest;
mod tables;
#[cfg(test)]
pub mod tests;
mod values;
mod version;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

pub use self::build_targets::{is_header, refuse_unmatched_file_keys};
pub use self::declared_libraries::{CmakePackage, DeclaredLibrary, LibraryHeader};
use self::expressions::as_identifier;
pub use self::expressions::{has_expression, is_reserved, parse_switch};
pub use self::inputs::*;
use self::node::TomlNode;
pub use self::output_globs::OutputGlob;
pub use self::own_backend::{BuildFiles, OwnBackend};
use self::place::Document;
pub use self::place::{Located, Place};
pub use self::preview::Preview;
pub use self::repair_options::{
    NvidiaLibraries, PatcherChoice, RepairFlags, RepairOptions, Unparsed,
};
pub use self::resolve::PrebuiltSettings;
pub use self::resolve::ReleaseSettings;
pub use self::resolve::packages::PACKAGE_MARKERS;
pub use self::schema::json_schema;

pub use self::settings::*;
pub use self::suggest::suggestion;
use self::tables::NAMED_TABLE_KEYS;
use crate::spec::name::Name;
use crate::sys::env::Env;
use crate::sys::lists::unique;
use crate::target::Target;

/// A `pyproject.toml` whose keys and types are valid, with no condition or expression applied yet.
#[derive(Clone)]
pub struct Manifest {
    document: Arc<Document>,
    name: Name,
    build_requires: Vec<String>,
    /// The `[project]` table.
    project: TomlNode,
    /// The `[tool.xbuild]` table, which is empty if the file has none. Each build target holds a copy
    /// of its defaults and presets.
    tool: TomlNode,
    /// `cuda`, then every feature that any branch declares. `debug` is not among them.
    feature_names: Vec<String>,
    own_backend: Option<OwnBackend>,
    /// The frameworks that an own backend seems to build against.
    backend_uses: Vec<String>,
    warning: Option<String>,
}

impl Manifest {
    /// Parses and checks `text`, which is the `pyproject.toml` at the absolute `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        Self::parse_beside(path, text, &BuildFiles::default())
    }

    /// Like `parse`, for a project that may need its own backend because of `files`.
    pub fn parse_beside(path: &Path, text: &str, files: &BuildFiles) -> Result<Self> {
        parse::manifest(path, text, files)
    }

    /// The backend that builds the project, unless xbuild does.
    pub fn own_backend(&self) -> Option<&OwnBackend> {
        self.own_backend.as_ref()
    }

    /// The project's directory.
    pub fn root(&self) -> &Path {
        self.document.path.parent().unwrap_or(&self.document.path)
    }

    /// `project.name`, as written. A project without one goes by its directory's name.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// `project.requires-python`, if it is static.
    pub fn requires_python(&self) -> Option<&str> {
        self.project.get("requires-python")?.text()
    }

    /// `[build-system].requires`, as written.
    pub fn build_requires(&self) -> &[String] {
        &self.build_requires
    }

    /// Decides which features are on.
    pub fn features(&self, facts: &Facts, flags: &FeatureFlags) -> Result<Features> {
        let mut features = features::select(self, facts, flags)?;
        features.needs_nvcc |= features.cuda && self.own_backend.is_some();
        Ok(features)
    }

    /// The settings of the variant that has these features and is built for `target`.
    pub fn resolve(
        &self,
        facts: &Facts,
        features: &Features,
        target: &Target,
        dirs: &Dirs,
        flags: &VersionFlags,
    ) -> Result<Settings> {
        match &self.own_backend {
            Some(backend) => {
                resolve::own_backend_settings(self, backend, facts, features, target, dirs, flags)
            }
            None => resolve::settings(self, facts, features, target, dirs, flags),
        }
    }

    /// The settings of the sdist, which serves every variant.
    pub fn resolve_sdist(&self, env: &Env, files: &dyn ProjectFiles) -> Result<SdistSettings> {
        resolve::sdist_settings(self, env, files)
    }

    /// Where the project's wheels are published, if it says.
    pub fn prebuilt(
        &self,
        env: &Env,
        files: &dyn ProjectFiles,
    ) -> Result<Option<PrebuiltSettings>> {
        resolve::prebuilt_settings(self, env, files)
    }

    /// The `archs` of `[tool.xbuild.cuda]` with CUDA on. Deciding the features can be slow or fail,
    /// so that is done only if some branch has the key.
    pub fn cuda_archs(&self, facts: &Facts, flags: &FeatureFlags) -> Result<Vec<Located>> {
        if self.tool.nested_in_any_branch("cuda", "archs").is_empty() {
            return Ok(Vec::new());
        }
        let with_cuda = FeatureFlags {
            cuda: Some(true),
            ..flags.clone()
        };
        let features = self.features(facts, &with_cuda)?;
        Ok(resolve::cuda_settings(self, facts, &features)?.archs)
    }

    /// The names that `uses` lists in any branch, apart from the project's own tables and names
    /// that an expression computes.
    pub fn outside_uses(&self) -> Vec<String> {
        let own_names = self.strings_in_named_tables("name");
        let mut used = self.strings_in_named_tables("uses");
        used.retain(|name| !own_names.contains(name) && !name.contains("{{"));
        unique(
            used.into_iter()
                .map(str::to_owned)
                .chain(self.backend_uses.clone()),
        )
    }

    /// The `uses` name that `deps.<identifier>` stands for, since expressions spell `-` as `_`.
    fn dependency_named<'a>(&'a self, identifier: &'a str) -> &'a str {
        let mut names = self.strings_in_named_tables("uses");
        names.push("cuda-driver");
        let declared = self.tool.nested_in_any_branch("dependency", "name");
        names.extend(declared.into_iter().filter_map(TomlNode::text));
        names
            .into_iter()
            .find(|name| as_identifier(name) == identifier)
            .unwrap_or(identifier)
    }

    /// The strings that `key` holds, alone or in a list, in any branch of any table that `uses` can
    /// name.
    fn strings_in_named_tables(&self, key: &str) -> Vec<&str> {
        NAMED_TABLE_KEYS
            .into_iter()
            .flat_map(|kind| self.tool.nested_in_any_branch(kind, key))
            .flat_map(TomlNode::items)
            .filter_map(TomlNode::text)
            .collect()
    }
}
