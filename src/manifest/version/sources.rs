//! Finds the base version: `project.version`, or the first source of `[tool.xbuild.version]` that
//! gives one.

use std::path::PathBuf;

use anyhow::{Context, Result};
use pep440_rs::Version;

use super::unpacked_sdist::{has_own_repository, sdist_version};
use super::{file, git_tag, own_tags};
use crate::manifest::expressions::{Evaluator, KeyFilter};
use crate::manifest::field::Field;
use crate::manifest::metadata::is_dynamic;
use crate::manifest::node::TomlNode;
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::place::Located;
use crate::manifest::tables::VersionTable;
use crate::spec::version::parse_version;

/// The keys of `[tool.xbuild.version]` that say where the base version comes from.
const SOURCE_KEYS: [&str; 8] = [
    "env",
    "file",
    "pattern",
    "format",
    "remove",
    "git",
    "tag-prefix",
    "default",
];

/// The project's version, before a variant adds its label.
pub struct BaseVersion {
    pub version: Version,
    /// Where the version came from, for reports.
    pub origin: String,
    /// The file that the `file` key named, if the version was read from it. An sdist must hold it.
    pub file: Option<PathBuf>,
    pub warning: Option<String>,
}

impl BaseVersion {
    fn new(version: Version, origin: &str) -> Self {
        Self {
            version,
            origin: origin.to_owned(),
            file: None,
            warning: None,
        }
    }
}

/// Checks that the version is either static or dynamic with a source, and not both.
pub fn check_sources(project: &TomlNode, tool: &TomlNode) -> Result<()> {
    let first_source = tool
        .in_any_branch("version")
        .into_iter()
        .flat_map(|table| SOURCE_KEYS.iter().flat_map(|key| table.in_any_branch(key)))
        .next();
    let is_dynamic = is_dynamic(project, "version");
    match (project.get("version"), first_source) {
        (Some(version), _) if is_dynamic => Err(version.error(
            "`version` is given and also listed in `dynamic`",
            "remove one of the two",
        )),
        (Some(_), Some(source)) => Err(source.error(
            "this source is never read, because [project] has a static `version`",
            "replace that with `dynamic = [\"version\"]`",
        )),
        (None, _) if !is_dynamic => Err(project.error(
            "[project] has no `version`",
            "add one, or `dynamic = [\"version\"]` and a source in [tool.xbuild.version]",
        )),
        (None, None) => Err(project.get("dynamic").unwrap_or(project).error(
            "`version` is dynamic, but nothing gives it",
            "add [tool.xbuild.version] with `env`, `file` or `git = true`",
        )),
        (Some(_), None) | (None, Some(_)) => Ok(()),
    }
}

pub fn base_version(evaluator: &Evaluator, paths: &PathResolver) -> Result<BaseVersion> {
    if let Some(node) = evaluator.manifest.project.get("version") {
        let version = Located::<String>::read(node).parse(parse_version)?;
        return Ok(BaseVersion::new(version, "project.version"));
    }

    // An unpacked sdist never uses `default`, which may run a program that needs the checkout.
    let is_sdist = sdist_version(evaluator.manifest, evaluator.files).is_ok_and(|it| it.is_some());
    let mut keys = SOURCE_KEYS.to_vec();
    keys.retain(|key| !is_sdist || *key != "default");
    let mut reader = evaluator.clone();
    reader.is_for_any_platform = true;
    let table: VersionTable = reader.read_section("version", KeyFilter::Only(&keys))?;
    if let (Some(pattern), None) = (&table.pattern, &table.file) {
        return Err(pattern.error("`pattern` has no `file` to search", "add `file`"));
    }
    if let (Some(key), None) = (
        table.format.as_ref().or(table.remove.as_ref()),
        &table.pattern,
    ) {
        return Err(key.error("this is for what `pattern` finds", "add `pattern`"));
    }
    if let (Some(prefix), false) = (&table.tag_prefix, table.git) {
        return Err(prefix.error("`tag-prefix` is read only with git", "add `git = true`"));
    }
    let search = VersionSearch {
        evaluator,
        paths,
        table: &table,
        misses: Vec::new(),
        has_other_tags: false,
    };
    search.run()
}

/// Tries the sources of a dynamic version in turn. Each `try_` method gives `None` if its source is
/// not configured or has no answer.
struct VersionSearch<'a> {
    evaluator: &'a Evaluator<'a>,
    paths: &'a PathResolver<'a>,
    table: &'a VersionTable,
    /// Why each configured source so far had no answer.
    misses: Vec<String>,
    /// git has tags, but none is a version of this project.
    has_other_tags: bool,
}

impl VersionSearch<'_> {
    fn run(mut self) -> Result<BaseVersion> {
        if let Some(found) = self.try_variable()? {
            return Ok(found);
        }

        // The variable may have overridden the other sources when the sdist was made, and wheels
        // built from the sdist must have its version.
        let manifest = self.evaluator.manifest;
        let of_sdist = sdist_version(manifest, self.evaluator.files)?;
        if let Some(version) = &of_sdist
            && self.table.env.is_some()
        {
            return Ok(BaseVersion::new(version.clone(), "PKG-INFO"));
        }

        let has_fallback = self.table.git || self.table.default.is_some() || of_sdist.is_some();
        if let Some(found) = self.try_file(has_fallback)? {
            return Ok(found);
        }

        // An sdist may be unpacked inside some other repository, whose tags are not the project's.
        if self.table.git
            && (of_sdist.is_none() || has_own_repository(manifest, self.evaluator.files))
            && let Some(found) = self.try_git()?
        {
            return Ok(found);
        }

        if let Some(version) = of_sdist {
            return Ok(BaseVersion::new(version, "PKG-INFO"));
        }
        match &self.table.default {
            Some(default) => Ok(BaseVersion {
                warning: self.has_other_tags.then(|| {
                    format!(
                        "the version is the default, because {}; \
                         `tag-prefix` in [tool.xbuild.version] says which tags count",
                        self.misses.join("; ")
                    )
                }),
                ..BaseVersion::new(default.parse(parse_version)?, "version.default")
            }),
            None => Err(self.no_version_error()),
        }
    }

    fn try_variable(&mut self) -> Result<Option<BaseVersion>> {
        let Some(variable) = &self.table.env else {
            return Ok(None);
        };
        let Some(text) = self.evaluator.env.get(variable) else {
            self.misses.push(format!("{variable} is not set"));
            return Ok(None);
        };
        let version = parse_version(text)
            .with_context(|| format!("cannot use {variable}"))
            .map_err(|error| variable.place.blame(error))?;
        Ok(Some(BaseVersion::new(version, variable)))
    }

    /// Reads the version file. Unless a later source may answer, a missing file is an error.
    fn try_file(&mut self, has_fallback: bool) -> Result<Option<BaseVersion>> {
        let Some(written) = &self.table.file else {
            return Ok(None);
        };
        if has_fallback && !self.paths.exists(&self.paths.absolute(written)) {
            self.misses.push(format!("{written} does not exist"));
            return Ok(None);
        }

        let (path, text) = self.paths.read(written)?;
        let version = match &self.table.pattern {
            Some(pattern) => file::version_by_pattern(&text, written, pattern, self.table)?,
            None => file::version_on_first_line(&text, written)?,
        };
        Ok(Some(BaseVersion {
            version,
            origin: written.value.clone(),
            file: Some(path),
            warning: None,
        }))
    }

    fn try_git(&mut self) -> Result<Option<BaseVersion>> {
        let files = self.evaluator.files;
        let Some(all) = files.git_tags()? else {
            let miss = "this is not a git checkout, or git tracks none of its files";
            self.misses.push(miss.to_owned());
            return Ok(None);
        };
        let prefix = self.table.tag_prefix.as_ref();
        let own = match prefix {
            Some(prefix) => own_tags::with_prefix(&all, prefix),
            None => own_tags::by_name(&all, &self.evaluator.manifest.name),
        };
        if own.tags.is_empty() {
            let example = prefix.map_or("v", |prefix| prefix.as_str());
            let cause = match all.tags.last() {
                Some(other) => format!("only others, such as {}", other.name),
                None => "a shallow clone lacks them".to_owned(),
            };
            let miss = format!("git has no tag such as {example}1.0 ({cause})");
            self.misses.push(miss);
            self.has_other_tags = !all.tags.is_empty();
            return Ok(None);
        }

        let (tag, version) = git_tag::nearest(&own.tags, files)?;
        let warning = format!(
            "the version comes from the git tag {tag}, which does not bear this project's name; \
             say which tags count with `tag-prefix` in [tool.xbuild.version]"
        );
        Ok(Some(BaseVersion {
            warning: own.is_guess.then_some(warning),
            ..BaseVersion::new(version, &format!("git tag {tag}"))
        }))
    }

    fn no_version_error(&self) -> anyhow::Error {
        let hint = if self.has_other_tags {
            "run `git fetch --tags --unshallow` or `git tag v0.1.0`, \
             or say with `tag-prefix` how this project's tags begin"
        } else if self.table.git {
            "run `git fetch --tags --unshallow` or `git tag v0.1.0`, or add a `default` here"
        } else {
            "provide one of them, or add a `default` here"
        };
        let message = format!("no source gives the version: {}", self.misses.join("; "));
        self.table.place.error(message, hint)
    }
}
