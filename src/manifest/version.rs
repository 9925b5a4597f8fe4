//! The version, its label and the build number.

use std::path::PathBuf;

use anyhow::Result;
use pep440_rs::{Prerelease, Version};
use regex_lite::RegexBuilder;

use super::apply::Keys;
use super::inputs::{GitDescription, LabelChoice, VersionFlags};
use super::metadata::is_dynamic;
use super::node::Node;
use super::paths::Finder;
use super::place::Located;
use super::scope::Scope;
use super::shape::Field;
use super::tables::VersionTable;
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::spec::version::{self as spec, parse_version};
use crate::spec::wheel_name::BuildTag;
use crate::sys::error::usage;
use crate::target::Target;

/// Where an sdist keeps `project.git_hash`.
pub const GIT_HASH_FILE: &str = ".git-commit";
const SOURCE_KEYS: [&str; 5] = ["env", "file", "pattern", "git", "default"];

pub struct Found {
    pub version: Version,
    pub origin: String,
    pub file: Option<PathBuf>,
}

/// A version is static or has a source, and not both.
pub fn check_sources(project: &Node, tool: &Node) -> Result<()> {
    let tables = tool.in_any_branch("version");
    let source = tables
        .iter()
        .flat_map(|table| SOURCE_KEYS.iter().flat_map(|key| table.in_any_branch(key)))
        .next();
    match (
        project.get("version"),
        is_dynamic(project, "version"),
        source,
    ) {
        (Some(version), true, _) => Err(version.error(
            "`version` is given and also listed in `dynamic`",
            "remove one of the two",
        )),
        (Some(_), false, Some(source)) => Err(source.error(
            "this source is never read, because [project] has a static `version`",
            "replace that with `dynamic = [\"version\"]`",
        )),
        (None, false, _) => Err(project.error(
            "[project] has no `version`",
            "add one, or `dynamic = [\"version\"]` and a source in [tool.xbuild.version]",
        )),
        (None, true, None) => Err(project.get("dynamic").unwrap_or(project).error(
            "`version` is dynamic, but nothing gives it",
            "add [tool.xbuild.version] with `env`, `file` or `git = true`",
        )),
        _ => Ok(()),
    }
}

/// The version before any label of this build.
pub fn find(scope: &Scope, finder: &Finder) -> Result<Found> {
    let found = |version, origin: &str| {
        Ok(Found {
            version,
            origin: origin.to_owned(),
            file: None,
        })
    };
    if let Some(written) = scope
        .manifest
        .project
        .get("version")
        .map(Located::<String>::read)
    {
        return found(written.parse(parse_version)?, "project.version");
    }
    let table: VersionTable = scope.section("version", Keys::Only(&SOURCE_KEYS))?;
    if let (Some(pattern), None) = (&table.pattern, &table.file) {
        return Err(pattern.error("`pattern` has no `file` to search", "add `file`"));
    }
    let mut passed_over = Vec::new();
    if let Some(variable) = &table.env {
        match scope.env.get(variable) {
            Some(text) => {
                let version = parse_version(text)
                    .map_err(|error| error.context(format!("cannot use {variable}")));
                return found(
                    version.map_err(|error| variable.place.blame(error))?,
                    variable,
                );
            }
            None => passed_over.push(format!("{variable} is not set")),
        }
    }
    // A variable may have overridden the file when the sdist was made, and its wheels must have its version.
    let remembered = remembered(scope)?;
    if let (Some(version), Some(_)) = (&remembered, &table.env) {
        return found(version.clone(), "PKG-INFO");
    }
    if let Some(file) = &table.file {
        let has_successor = table.git || table.default.is_some() || remembered.is_some();
        if !has_successor || finder.kind(&finder.absolute(file)).is_some() {
            let (path, text) = finder.read(file)?;
            let version = in_text(&text, file, table.pattern.as_ref())?;
            return Ok(Found {
                version,
                origin: file.value.clone(),
                file: Some(path),
            });
        }
        passed_over.push(format!("{file} does not exist"));
    }
    // An sdist may be unpacked inside some other repository.
    if table.git && (remembered.is_none() || is_repository(scope)) {
        match scope.files.git_description()? {
            Some(description @ GitDescription { tag: Some(_), .. }) => {
                let origin = format!("git tag {}", description.tag.as_deref().unwrap_or_default());
                return found(
                    from_git(&description).map_err(|error| table.place.blame(error))?,
                    &origin,
                );
            }
            Some(_) => passed_over
                .push("git has no tag such as v1.0 (a shallow clone lacks them)".to_owned()),
            None => passed_over.push("this is not a git checkout".to_owned()),
        }
    }
    match (remembered, &table.default) {
        (Some(version), _) => found(version, "PKG-INFO"),
        (None, Some(default)) => found(default.parse(parse_version)?, "version.default"),
        (None, None) => Err(table.place.error(
            format!("no source gives the version: {}", passed_over.join("; ")),
            match table.git {
                true => "run `git fetch --tags --unshallow` or `git tag v0.1.0`, or add a `default` here",
                false => "provide one of them, or add a `default` here",
            },
        )),
    }
}

fn is_repository(scope: &Scope) -> bool {
    scope
        .files
        .kind(&scope.manifest.root().join(".git"))
        .is_some()
}

fn read_if_present(scope: &Scope, name: &str) -> Result<Option<String>> {
    let path = scope.manifest.root().join(name);
    scope
        .files
        .kind(&path)
        .map(|_| scope.files.read_text(&path))
        .transpose()
}

/// The version of the sdist that this project was unpacked from.
fn remembered(scope: &Scope) -> Result<Option<Version>> {
    let Some(headers) = read_if_present(scope, "PKG-INFO")?.map(|text| Headers::parse(&text))
    else {
        return Ok(None);
    };
    let is_ours = headers
        .get("Name")
        .and_then(|name| Name::parse(&name).ok())
        .as_ref()
        == Some(&scope.manifest.name);
    let version = headers
        .get("Version")
        .filter(|_| is_ours)
        .map(|version| parse_version(&version));
    version
        .transpose()
        .map_err(|error| error.context("cannot use PKG-INFO"))
}

pub fn git_hash(scope: &Scope) -> Result<Option<String>> {
    if is_repository(scope) {
        return scope.files.git_hash();
    }
    match read_if_present(scope, GIT_HASH_FILE)? {
        Some(text) => Ok(Some(text.trim().to_owned())),
        None if remembered(scope)?.is_some() => Ok(None),
        None => scope.files.git_hash(),
    }
}

fn in_text(text: &str, file: &Located, pattern: Option<&Located>) -> Result<Version> {
    let Some(pattern) = pattern else {
        let lines = text
            .split(['\n', '\r'])
            .map(|line| line.split('#').next().unwrap_or_default().trim());
        let line = lines
            .into_iter()
            .find(|line| !line.is_empty() && !line.starts_with("//"));
        let line = line.ok_or_else(|| {
            file.error(
                format!("{file} holds no version"),
                "write one in it, such as 1.0",
            )
        })?;
        return parse_version(line).map_err(|_| {
            let hint = r#"put the version alone on a line, or add a `pattern` such as '__version__ = "(.+)"'"#;
            let shown: String = line.chars().take(80).collect();
            file.error(format!("{file} begins with {shown:?}, which is not a valid version"), hint)
        });
    };
    let hint = "the pattern's first group, in parentheses, is the version";
    let regex = RegexBuilder::new(pattern).multi_line(true).build();
    let regex = regex
        .map_err(|error| pattern.error(format!("invalid regular expression: {error}"), hint))?;
    if regex.captures_len() < 2 {
        return Err(pattern.error("this pattern has no group", hint));
    }
    let group = regex.captures(text).and_then(|groups| groups.get(1));
    let group = group
        .ok_or_else(|| pattern.error(format!("this pattern matches nothing in {file}"), hint))?;
    parse_version(group.as_str()).map_err(|error| pattern.place.blame(error))
}

/// The tag itself on a clean checkout of it. Otherwise a development release of the version that follows it.
fn from_git(description: &GitDescription) -> Result<Version> {
    let tag = description.tag.as_deref().unwrap_or_default();
    let starts = [0].into_iter().chain(
        tag.match_indices(['-', '_', '/'])
            .map(|(index, _)| index + 1),
    );
    let tagged = starts
        .into_iter()
        .find_map(|start| parse_version(&tag[start..]).ok())
        .ok_or_else(|| {
            usage(
                format!("the git tag `{tag}` is not a valid version"),
                "tag releases like v1.2.3 or v1.2.3rc1",
            )
        })?;
    if description.distance == 0 && !description.is_dirty {
        return Ok(tagged);
    }
    let mut next = tagged.clone().without_local();
    let mut dev = description.distance;
    match (tagged.dev(), tagged.post(), tagged.pre()) {
        (Some(number), ..) => dev = dev.saturating_add(number),
        (_, Some(post), _) => next = next.with_post(Some(post.saturating_add(1))),
        (_, _, Some(pre)) => {
            next = next.with_pre(Some(Prerelease {
                number: pre.number.saturating_add(1),
                ..pre
            }))
        }
        _ => {
            let mut release = tagged.release().to_vec();
            release.resize(release.len().max(3), 0);
            release
                .last_mut()
                .into_iter()
                .for_each(|last| *last = last.saturating_add(1));
            next = next.with_release(release);
        }
    }
    let hash: String = description.hash.chars().take(9).collect();
    let label = spec::Label::parse(&format!(
        "g{hash}{}",
        if description.is_dirty { ".dirty" } else { "" }
    ))?;
    Ok(label.join_to(&next.with_dev(Some(dev))))
}

pub fn labelled(
    version: Version,
    scope: &Scope,
    target: &Target,
    flags: &VersionFlags,
) -> Result<Version> {
    let label = match &flags.label {
        LabelChoice::Given(text) => {
            spec::Label::parse(text).map_err(|error| error.context("cannot use --local-version"))?
        }
        LabelChoice::Auto => {
            let Some(default) = target.default_label() else {
                return Ok(version);
            };
            let table: VersionTable = scope.section("version", Keys::Only(&["local"]))?;
            match table.local {
                Some(text) if text.is_empty() => return Ok(version),
                Some(text) => text.parse(spec::Label::parse)?,
                None => spec::Label::parse(&default)?,
            }
        }
        LabelChoice::None => return Ok(version),
    };
    Ok(label.join_to(&version))
}

pub fn build_number(scope: &Scope, flags: &VersionFlags) -> Result<Option<String>> {
    let written = match &flags.build_number {
        Some(flag) => Some(Located::from(flag.as_str())),
        None => {
            let table: VersionTable = scope.section("version", Keys::Only(&["build-number"]))?;
            table.build_number.map(|number| {
                number
                    .place
                    .holding(number.spelled("true", "false").trim().to_owned())
            })
        }
    };
    let number = written.filter(|number| !number.is_empty());
    Ok(number
        .map(|number| number.parse(BuildTag::parse))
        .transpose()?
        .map(|tag| tag.to_string()))
}
