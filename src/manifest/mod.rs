//! Parses, validates and resolves `pyproject.toml`. Touches nothing: files and libraries come through traits.
//!
//! `Manifest::parse` checks all that can be checked without facts. `features` then settles what is on, and
//! `resolve` gives the `Settings` of that variant.

mod apply;
mod check;
mod defines;
mod expression;
mod features;
mod generators;
mod inputs;
mod licenses;
mod metadata;
mod names;
mod node;
mod paths;
mod patterns;
mod place;
mod repair_options;
mod requirements;
mod resolve;
mod schema;
mod scope;
mod settings;
mod shape;
mod tables;
mod targets;
#[cfg(test)]
mod tests;
mod version;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::check::{Syntax, check};
pub use self::inputs::*;
use self::node::Node;
use self::place::Document;
pub use self::place::{Located, Place};
pub use self::repair_options::{NvidiaLibraries, Patcher, RepairFlags, RepairOptions, Unparsed};
pub use self::schema::json_schema;
pub use self::settings::*;
use self::shape::Field;
use self::tables::{BuildSystemTable, ProjectTable, RootTable};
use crate::spec::name::Name;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::lists::unique;
use crate::target::Target;

pub struct Manifest {
    document: Arc<Document>,
    name: Name,
    build_requires: Vec<String>,
    /// `[project]`
    project: Node,
    /// `[tool.xbuild]`
    tool: Node,
    feature_names: Vec<String>,
}

impl Manifest {
    /// `path` is the absolute path of `pyproject.toml`.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let document = Arc::new(Document {
            path: path.to_owned(),
            text: text.to_owned(),
        });
        let top = parse_toml(&document)?;
        check_for_misplaced_tables(&top)?;
        let Some(project) = top.get("project").cloned() else {
            let hint =
                "add one with `name` and `version`, or run `xbuild init` to write it from setup.py";
            return Err(usage(
                format!("{} has no [project] table", path.display()),
                hint,
            ));
        };
        check(&project, ProjectTable::SHAPE, "`project`", Syntax::Literal)?;
        let build_system = top.get("build-system");
        build_system.map_or(Ok(()), |it| {
            check(
                it,
                BuildSystemTable::SHAPE,
                "`build-system`",
                Syntax::Literal,
            )
        })?;

        let tool = top
            .get("tool")
            .and_then(|tools| tools.get("xbuild"))
            .cloned();
        let tool = tool.unwrap_or_else(|| Node::empty_table(&project.place));
        let feature_names = features::declared_names(&tool)?;
        check(
            &tool,
            RootTable::SHAPE,
            "`tool.xbuild`",
            Syntax::Expressions {
                features: &feature_names,
            },
        )?;
        metadata::check_dynamic(&project, &tool)?;
        version::check_sources(&project, &tool)?;

        let name: Located = Field::read(paths::required(
            project.get("name"),
            &project.place,
            "name",
        )?);
        Ok(Self {
            name: name.parse(Name::parse)?,
            build_requires: build_system
                .map(BuildSystemTable::read)
                .unwrap_or_default()
                .requires,
            document,
            project,
            tool,
            feature_names,
        })
    }

    /// The project's directory.
    pub fn root(&self) -> &Path {
        self.document.path.parent().unwrap_or(&self.document.path)
    }

    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    pub fn requires_python(&self) -> Option<&str> {
        self.project.get("requires-python")?.text()
    }

    /// `[build-system].requires`, as written.
    pub fn build_requires(&self) -> &[String] {
        &self.build_requires
    }

    pub fn features(&self, facts: &Facts, flags: &FeatureFlags) -> Result<Features> {
        features::settle(self, facts, flags)
    }

    pub fn resolve(
        &self,
        facts: &Facts,
        features: &Features,
        target: &Target,
        dirs: &Dirs,
        flags: &VersionFlags,
    ) -> Result<Settings> {
        resolve::settings(self, facts, features, target, dirs, flags)
    }

    /// The `archs` of `[tool.xbuild.cuda]` with CUDA on. Features are settled only if a branch gives that key.
    pub fn cuda_archs(&self, facts: &Facts, flags: &FeatureFlags) -> Result<Vec<Located>> {
        if self
            .tool
            .in_any_branch("cuda")
            .iter()
            .all(|table| table.in_any_branch("archs").is_empty())
        {
            return Ok(Vec::new());
        }
        let features = self.features(
            facts,
            &FeatureFlags {
                cuda: Some(true),
                ..flags.clone()
            },
        )?;
        Ok(resolve::cuda_settings(self, facts, &features)?.archs)
    }

    pub fn resolve_sdist(&self, env: &Env, files: &dyn ProjectFiles) -> Result<SdistSettings> {
        resolve::sdist_settings(self, env, files)
    }

    /// What `uses` names in any branch, apart from the project's own tables and names that are computed.
    pub fn outside_uses(&self) -> Vec<String> {
        let own = self.texts_in_tables("name");
        let is_outside = |name: &&str| !own.contains(name) && !name.contains("{{");
        unique(
            self.texts_in_tables("uses")
                .into_iter()
                .filter(is_outside)
                .map(str::to_owned),
        )
    }

    /// The strings that `key` holds, alone or in a list, in any branch of any table that `uses` can name.
    fn texts_in_tables(&self, key: &str) -> Vec<&str> {
        let kinds = features::TARGET_TABLES
            .into_iter()
            .chain(["proto", "cmake"]);
        let tables = kinds
            .flat_map(|kind| self.tool.in_any_branch(kind))
            .flat_map(Node::items);
        let values = tables.flat_map(|table| table.in_any_branch(key));
        values
            .flat_map(|value| [value].into_iter().chain(value.items()))
            .filter_map(Node::text)
            .collect()
    }

    /// The `uses` name that `deps.<written>` stands for, given that expressions spell `-` as `_`.
    fn dependency_named(&self, written: &str) -> String {
        let mut used = self
            .texts_in_tables("uses")
            .into_iter()
            .chain(["cuda-driver"]);
        used.find(|name| names::spelled(name) == written)
            .unwrap_or(written)
            .to_owned()
    }
}

fn parse_toml(document: &Arc<Document>) -> Result<Node> {
    let table = DeTable::parse(&document.text).map_err(|error| {
        let span = error
            .span()
            .filter(|span| document.text.get(span.clone()).is_some())
            .unwrap_or_default();
        let line = document.text[..span.start]
            .rsplit('\n')
            .next()
            .unwrap_or_default();
        let whole_line = document.text[span.start - line.len()..]
            .split('\n')
            .next()
            .unwrap_or_default();
        let hint = if whole_line.contains(['“', '”', '‘', '’']) {
            "use plain quotes, not typographic ones"
        } else if whole_line.contains('\u{a0}') {
            "this line holds a no-break space, as copying from a web page leaves: retype its spaces"
        } else if whole_line.contains('\r') {
            "save the file with LF or CRLF line ends, not CR alone"
        } else if whole_line.starts_with("```") {
            "remove the Markdown fence"
        } else if line.trim_start().starts_with("if.") && !line.contains(['=', '"']) {
            "a condition with spaces or dots needs quotes: if.\"cuda and mpi\".<key> = ..."
        } else if error.message().contains("escape") {
            "a backslash stays as it is between 'single quotes'"
        } else {
            ""
        };
        Place::new(document, span).error(format!("invalid TOML: {}", error.message()), hint)
    })?;
    Ok(Node::from_toml(
        document,
        &Spanned::new(table.span(), DeValue::Table(table.into_inner())),
    ))
}

/// Other tools own the rest of the file, so only a near miss of `tool.xbuild` is an error.
fn check_for_misplaced_tables(top: &Node) -> Result<()> {
    let is_ours = |key: &str| RootTable::SHAPE.child(key).is_some();
    let has_our_keys = |node: &Node| {
        node.entries().next().is_some() && node.entries().all(|(key, _)| is_ours(key))
    };
    for (outer, entry) in top.entries() {
        if outer == "xbuild" || (outer != "tool" && entry.node.get("xbuild").is_some()) {
            return Err(entry.key.error(
                format!("unknown table `{outer}`"),
                "did you mean [tool.xbuild]?",
            ));
        }
        for (name, tool) in entry
            .node
            .entries()
            .filter(|(name, _)| outer == "tool" && *name != "xbuild")
        {
            let is_near = strsim::damerau_levenshtein(&name.to_lowercase(), "xbuild") <= 1
                || name == "xbuild-wheel";
            if is_near && has_our_keys(&tool.node) {
                return Err(tool.key.error(
                    format!("unknown table `tool.{name}`"),
                    "did you mean [tool.xbuild]?",
                ));
            }
        }
    }
    Ok(())
}
