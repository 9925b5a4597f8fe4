//! Settles which features are on: flag, else variable, else default.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::Manifest;
use super::apply::Keys;
use super::expression::{SWITCH_HINT, has_expression, parse_switch};
use super::inputs::{Facts, FeatureFlags};
use super::names::{is_reserved, spelled, suggestion};
use super::node::Node;
use super::paths::Finder;
use super::place::Located;
use super::scope::Scope;
use super::settings::{Feature, Features, SourceKind};
use super::shape::{Either, Field};
use super::tables::{FeatureTable, TargetTable};
use crate::sys::error::usage;

const STAGE: &str =
    "features settle first: they can read only env, python, platform, editable and dirs.source";
pub const TARGET_TABLES: [&str; 3] = ["library", "extension", "executable"];

/// Every feature that any branch declares, after `cuda`.
pub fn declared_names(tool: &Node) -> Result<Vec<String>> {
    fn collect(table: &Node, names: &mut Vec<String>) -> Result<()> {
        for (name, entry) in table.entries().filter(|(name, _)| *name != "if") {
            if name == "debug" {
                if let Some((key, entry)) = entry.node.entries().find(|(key, _)| *key != "env") {
                    return Err(entry.key.error(
                        format!("`debug` cannot have `{key}`"),
                        "it takes only `env`",
                    ));
                }
                continue;
            }
            let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
            if is_reserved(name) {
                return Err(entry.key.error(
                    format!("`{name}` is a reserved name"),
                    "call the feature something else",
                ));
            } else if !name.starts_with(|c: char| c.is_ascii_alphabetic())
                || !name.chars().all(is_word)
            {
                let hint = "use letters, digits, `-` and `_`, starting with a letter";
                return Err(entry
                    .key
                    .error(format!("`{name}` cannot name a feature"), hint));
            }
            match names.iter().find(|known| spelled(known) == spelled(name)) {
                None => names.push(name.clone()),
                Some(known) if known == name => {}
                Some(known) => {
                    let message =
                        format!("`{name}` and `{known}` are the same name in expressions");
                    return Err(entry.key.error(message, "keep one of them"));
                }
            }
        }
        table
            .branches()
            .try_for_each(|(_, branch)| collect(&branch.node, names))
    }
    let mut names = vec!["cuda".to_owned()];
    tool.in_any_branch("features")
        .into_iter()
        .try_for_each(|table| collect(table, &mut names))?;
    Ok(names)
}

pub fn settle(manifest: &Manifest, facts: &Facts, flags: &FeatureFlags) -> Result<Features> {
    let scope = Scope::with_facts(manifest, facts, STAGE);
    let names = manifest
        .feature_names
        .iter()
        .map(String::as_str)
        .chain(["debug"]);
    let mut tables: IndexMap<String, FeatureTable> = names
        .map(|name| (name.into(), Default::default()))
        .collect();
    tables.extend(
        scope
            .root(&["features"])?
            .features
            .0
            .into_iter()
            .map(|(name, table)| (name.value, table)),
    );

    let mut settler = Settler {
        scope,
        facts,
        tables: &tables,
        decided: IndexMap::new(),
        warnings: Vec::new(),
    };
    settler.check_requires()?;
    settler.apply_flags(flags)?;
    settler.apply_variables()?;
    settler
        .decided
        .values_mut()
        .for_each(|feature| feature.is_explicit = true);
    for feature in settler
        .decided
        .clone()
        .into_values()
        .filter(|feature| feature.is_on)
    {
        settler.turn_on_required(&feature.name)?;
    }
    settler.apply_defaults()?;
    for name in tables.keys() {
        settler.settle_auto(name)?;
    }

    let (cuda, debug) = (settler.is_on("cuda"), settler.is_on("debug"));
    Ok(Features {
        all: manifest
            .feature_names
            .iter()
            .map(|name| settler.decided[name].clone())
            .collect(),
        cuda,
        debug,
        needs_nvcc: cuda && settler.needs(None)?.contains("nvcc"),
        warnings: settler.warnings,
    })
}

struct Settler<'a> {
    scope: Scope<'a>,
    facts: &'a Facts<'a>,
    tables: &'a IndexMap<String, FeatureTable>,
    decided: IndexMap<String, Feature>,
    warnings: Vec<String>,
}

impl<'a> Settler<'a> {
    fn decide(&mut self, name: &str, is_on: bool, reason: impl Into<String>) {
        let variable = self
            .tables
            .get(name)
            .and_then(|table| Some(table.env.as_ref()?.to_string()));
        let feature = Feature {
            name: name.to_owned(),
            is_on,
            reason: reason.into(),
            is_explicit: false,
            variable,
        };
        self.decided.entry(name.to_owned()).or_insert(feature);
    }

    fn is_on(&self, name: &str) -> bool {
        self.decided.get(name).is_some_and(|feature| feature.is_on)
    }

    /// The name as declared.
    fn find(&self, written: &str) -> Option<&'a str> {
        self.tables
            .keys()
            .map(String::as_str)
            .find(|name| spelled(name) == spelled(written))
    }

    fn hint_for(&self, written: &str) -> String {
        suggestion(written, &self.scope.manifest.feature_names, "features")
    }

    /// All that a feature requires, directly or not, each with the feature that asks for it.
    fn required_by(&self, name: &'a str) -> IndexMap<&'a str, &'a str> {
        let mut found = IndexMap::new();
        let mut pending = vec![name];
        while let Some(asker) = pending.pop() {
            for required in self.tables[asker]
                .requires
                .iter()
                .filter_map(|written| self.find(written))
            {
                if !found.contains_key(required) {
                    found.insert(required, asker);
                    pending.push(required);
                }
            }
        }
        found
    }

    fn check_requires(&self) -> Result<()> {
        for (name, table) in self.tables {
            if let Some(unknown) = table
                .requires
                .iter()
                .find(|written| self.find(written).is_none())
            {
                return Err(unknown.error(
                    format!("there is no feature `{unknown}`"),
                    self.hint_for(unknown),
                ));
            }
            if let Some(asker) = self.required_by(name).get(name.as_str()) {
                let message = format!("the feature `{name}` requires itself, through `{asker}`");
                return Err(table
                    .place
                    .error(message, "break the circle, or make them one feature"));
            }
        }
        Ok(())
    }

    fn apply_flags(&mut self, flags: &FeatureFlags) -> Result<()> {
        let on = flags
            .on
            .iter()
            .map(|name| (name.as_str(), true, format!("--feature {name}")));
        let off = flags
            .off
            .iter()
            .map(|name| (name.as_str(), false, format!("--no-feature {name}")));
        let cuda = flags.cuda.map(|is_on| {
            (
                "cuda",
                is_on,
                if is_on { "--cuda" } else { "--cpu" }.to_owned(),
            )
        });
        let debug = flags.debug.then(|| ("debug", true, "--debug".to_owned()));
        for (written, is_on, flag) in cuda.into_iter().chain(debug).chain(on).chain(off) {
            let Some(name) = self.find(written) else {
                return Err(usage(
                    format!("{flag}: this project has no such feature"),
                    self.hint_for(written),
                ));
            };
            if let Some(earlier) = self
                .decided
                .get(name)
                .filter(|earlier| earlier.is_on != is_on)
            {
                return Err(usage(
                    format!("{flag} contradicts {}", earlier.reason),
                    "drop one of them",
                ));
            }
            self.decide(name, is_on, flag);
        }
        Ok(())
    }

    fn apply_variables(&mut self) -> Result<()> {
        for (name, table) in self.tables {
            let Some(variable) = table
                .env
                .as_ref()
                .filter(|_| !self.decided.contains_key(name))
            else {
                continue;
            };
            let Some(value) = self.scope.env.get(variable) else {
                continue;
            };
            let is_on = parse_switch(value).ok_or_else(|| {
                variable.error(
                    format!("{variable} is `{value}`, which does not turn `{name}` on or off"),
                    SWITCH_HINT,
                )
            })?;
            self.decide(name, is_on, format!("{variable}={value}"));
        }
        Ok(())
    }

    /// A requirement of this feature that has been turned off.
    fn obstacle(&self, name: &str) -> Option<&Feature> {
        let required = self.required_by(self.find(name)?);
        required
            .keys()
            .filter_map(|name| self.decided.get(*name))
            .find(|feature| !feature.is_on)
    }

    fn turn_on_required(&mut self, name: &str) -> Result<()> {
        if let Some(off) = self.obstacle(name) {
            let on = &self.decided[name].reason;
            let message = format!(
                "`{name}` ({on}) requires `{}`, which is turned off ({})",
                off.name, off.reason
            );
            return Err(usage(
                message,
                format!("turn `{}` on, or pass --no-feature {name}", off.name),
            ));
        }
        for (required, asker) in self
            .find(name)
            .map(|name| self.required_by(name))
            .unwrap_or_default()
        {
            self.decide(required, true, format!("required by {asker}"));
        }
        Ok(())
    }

    fn apply_defaults(&mut self) -> Result<()> {
        for (name, table) in self.tables {
            let reason = match table.default {
                _ if self.decided.contains_key(name) => continue,
                Some(Either::First(true)) => "default",
                None if name == "cuda" && self.has_unconditional_cuda_source()? => {
                    "default, as a source is .cu"
                }
                _ => continue,
            };
            if let Some(off) = self.obstacle(name) {
                self.decide(name, false, format!("requires {}, which is off", off.name));
            } else {
                self.decide(name, true, reason);
                self.turn_on_required(name)?;
            }
        }
        for (name, _) in self
            .tables
            .iter()
            .filter(|(_, table)| !matches!(table.default, Some(Either::Second(_))))
        {
            self.decide(name, false, "default");
        }
        Ok(())
    }

    fn settle_auto(&mut self, name: &'a str) -> Result<()> {
        if self.decided.contains_key(name) {
            return Ok(());
        }
        for required in self.required_by(name).into_keys() {
            self.settle_auto(required)?;
        }
        let mut needs = &self.needs(Some(name))? - &self.needs(None)?;
        if name == "cuda" && !needs.contains("nvcc") {
            needs.insert("cuda".to_owned());
        }
        let missing = match self.obstacle(name) {
            Some(off) => Some(format!("it requires {}, which is off", off.name)),
            None => needs
                .iter()
                .find_map(|need| self.facts.dependencies.why_missing(need)),
        };
        match missing {
            Some(why) => {
                self.warnings.push(format!(
                    "the feature `{name}` is off: {why}\nPass --feature {name} to insist, or --no-feature {name}."
                ));
                self.decide(
                    name,
                    false,
                    format!("auto: {}", why.lines().next().unwrap_or_default()),
                );
            }
            None if needs.is_empty() => self.decide(name, true, "auto"),
            None => self.decide(
                name,
                true,
                format!("auto: found {}", Vec::from_iter(needs).join(", ")),
            ),
        }
        Ok(())
    }

    /// The outside libraries that the build uses, and `nvcc` if it is to run, were `supposed` on too.
    fn needs(&self, supposed: Option<&str>) -> Result<BTreeSet<String>> {
        let mut scope = self.scope.clone();
        scope.is_tentative = true;
        for name in self.tables.keys() {
            scope.set(name, self.is_on(name) || supposed == Some(name));
        }
        let has_cuda = self.is_on("cuda") || supposed == Some("cuda");
        let mut needs = BTreeSet::new();
        let mut own_names = BTreeSet::new();
        for kind in TARGET_TABLES.into_iter().chain(["proto", "cmake"]) {
            for written in scope.written(kind)? {
                own_names.extend(written.in_any_branch("name").into_iter().map(String::read));
                let keys = Keys::Only(if kind == "proto" {
                    &[]
                } else {
                    &["uses", "sources"]
                });
                let Some(chosen) = scope.choose(written, TargetTable::SHAPE, keys)? else {
                    continue;
                };
                let target = TargetTable::read(&chosen);
                if has_cuda && (kind == "cmake" || has_cuda_source(&scope, target.sources)?) {
                    needs.insert("nvcc".to_owned());
                }
                let uses = evaluated(&scope, target.uses)
                    .into_iter()
                    .map(|name| name.value);
                needs.extend(uses.filter(|name| !has_expression(name)));
            }
        }
        needs.remove("");
        Ok(&needs - &own_names)
    }

    fn has_unconditional_cuda_source(&self) -> Result<bool> {
        let tables = TARGET_TABLES
            .iter()
            .filter_map(|kind| self.scope.manifest.tool.get(kind))
            .flat_map(Node::items);
        for sources in tables
            .filter(|table| table.get("when").is_none())
            .filter_map(|table| table.get("sources"))
        {
            if has_cuda_source(&self.scope, Vec::read(sources))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Evaluates what can be by now. The rest stays as written: it reads what is not known yet, or resolving reports it.
fn evaluated(scope: &Scope, items: Vec<Located>) -> Vec<Located> {
    let evaluate =
        |item: Located| match has_expression(&item).then(|| scope.value_of(&item, &item.place)) {
            Some(Ok(computed)) => computed.as_ref().map(Vec::read).unwrap_or_default(),
            _ => vec![item],
        };
    items.into_iter().flat_map(evaluate).collect()
}

/// The disk is read only when the patterns' own suffixes leave the answer open.
fn has_cuda_source(scope: &Scope, patterns: Vec<Located>) -> Result<bool> {
    let patterns = evaluated(scope, patterns);
    let kind = |pattern: &Located| SourceKind::of(Path::new(pattern.as_str()));
    if patterns
        .iter()
        .all(|pattern| kind(pattern).is_some_and(|kind| kind != SourceKind::Cuda))
    {
        return Ok(false);
    }
    let finder = Finder {
        root: scope.manifest.root(),
        files: scope.files,
        promised: Vec::new(),
    };
    let mut found: Vec<PathBuf> = Vec::new();
    for pattern in &patterns {
        match (pattern.strip_prefix('!'), has_expression(pattern)) {
            (None, true) => found.push(pattern.as_str().into()),
            (None, false) => found.extend(finder.matching(&finder.selector(pattern, pattern)?)?),
            (Some(removal), _) => {
                let selector = finder.selector(removal, pattern)?;
                found.retain(|path| !selector.matches(path));
            }
        }
    }
    Ok(found
        .iter()
        .any(|path| SourceKind::of(path) == Some(SourceKind::Cuda)))
}
