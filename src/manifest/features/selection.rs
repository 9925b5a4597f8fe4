//! Decides which features are on: by flag, else by variable, else by default.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexMap;

use super::graph::FeatureGraph;
use super::needs::{self, NVCC};
use crate::manifest::Manifest;
use crate::manifest::expressions::{Evaluator, SWITCH_HINT, parse_switch};
use crate::manifest::field::Either;
use crate::manifest::inputs::{DependencyLookup, Facts, FeatureFlags};
use crate::manifest::settings::{Feature, Features};
use crate::sys::error::usage;

const TOO_EARLY_HINT: &str =
    "features settle first: they can read only env, python, platform, editable and dirs.source";

/// Decides every feature of `manifest`.
pub fn select(manifest: &Manifest, facts: &Facts, flags: &FeatureFlags) -> Result<Features> {
    let evaluator = Evaluator::with_facts(manifest, facts, TOO_EARLY_HINT);
    let graph = FeatureGraph::read(&evaluator)?;
    let mut selection = FeatureSelection {
        evaluator,
        dependencies: facts.dependencies,
        graph: &graph,
        decided: IndexMap::new(),
        warnings: Vec::new(),
    };

    selection.apply_explicit_choices(flags)?;
    selection.apply_fixed_defaults()?;
    for name in graph.names() {
        selection.decide_auto(name)?;
    }
    selection.finish()
}

/// The decisions so far. The first decision on a feature stands, so the order of the steps in
/// [`select`] is their precedence.
struct FeatureSelection<'a> {
    evaluator: Evaluator<'a>,
    dependencies: &'a dyn DependencyLookup,
    graph: &'a FeatureGraph,
    decided: IndexMap<&'a str, Feature>,
    warnings: Vec<String>,
}

impl<'a> FeatureSelection<'a> {
    /// Turns a feature on or off, unless it is decided already.
    fn decide(&mut self, name: &'a str, is_on: bool, reason: impl Into<String>) {
        let variable = self.graph.tables[name].env.as_ref();
        self.decided.entry(name).or_insert(Feature {
            name: name.to_owned(),
            is_on,
            reason: reason.into(),
            is_explicit: false,
            variable: variable.map(ToString::to_string),
        });
    }

    fn is_decided(&self, name: &str) -> bool {
        self.decided.contains_key(name)
    }

    fn is_on(&self, name: &str) -> bool {
        self.decided.get(name).is_some_and(|feature| feature.is_on)
    }

    /// Applies the flags, then the variables, then turns on what those features require.
    fn apply_explicit_choices(&mut self, flags: &FeatureFlags) -> Result<()> {
        self.apply_flags(flags)?;
        self.apply_variables()?;

        let mut turned_on = Vec::new();
        for (name, feature) in &mut self.decided {
            feature.is_explicit = true;
            if feature.is_on {
                turned_on.push(*name);
            }
        }
        for name in turned_on {
            self.turn_on_requirements(name)?;
        }
        Ok(())
    }

    fn apply_flags(&mut self, flags: &FeatureFlags) -> Result<()> {
        if let Some(is_on) = flags.cuda {
            self.apply_flag(if is_on { "--cuda" } else { "--cpu" }, "cuda", is_on)?;
        }
        if flags.debug {
            self.apply_flag("--debug", "debug", true)?;
        }
        for name in &flags.on {
            self.apply_flag(&format!("--feature {name}"), name, true)?;
        }
        for name in &flags.off {
            self.apply_flag(&format!("--no-feature {name}"), name, false)?;
        }
        Ok(())
    }

    fn apply_flag(&mut self, flag: &str, written_name: &str, is_on: bool) -> Result<()> {
        let Some(name) = self.graph.find(written_name) else {
            return Err(usage(
                format!("{flag}: this project has no such feature"),
                self.graph.unknown_feature_hint(written_name),
            ));
        };
        if let Some(earlier) = self.decided.get(name)
            && earlier.is_on != is_on
        {
            let message = format!("{flag} contradicts {}", earlier.reason);
            return Err(usage(message, "drop one of them"));
        }
        self.decide(name, is_on, flag);
        Ok(())
    }

    fn apply_variables(&mut self) -> Result<()> {
        for (name, table) in &self.graph.tables {
            if !self.is_decided(name)
                && let Some(variable) = &table.env
                && let Some(value) = self.evaluator.env.get(variable)
            {
                let Some(is_on) = parse_switch(value) else {
                    return Err(variable.error(
                        format!("{variable} is `{value}`, which does not turn `{name}` on or off"),
                        SWITCH_HINT,
                    ));
                };
                self.decide(name, is_on, format!("{variable}={value}"));
            }
        }
        Ok(())
    }

    /// A feature that `name` requires and that has been turned off.
    fn disabled_requirement(&self, name: &'a str) -> Option<&Feature> {
        self.graph
            .requirements(name)
            .into_keys()
            .filter_map(|required| self.decided.get(required))
            .find(|feature| !feature.is_on)
    }

    /// Turns on all that the feature `name`, which is on, requires.
    fn turn_on_requirements(&mut self, name: &'a str) -> Result<()> {
        if let Some(off) = self.disabled_requirement(name) {
            let message = format!(
                "`{name}` ({}) requires `{}`, which is turned off ({})",
                self.decided[name].reason, off.name, off.reason
            );
            let hint = format!("turn `{}` on, or pass --no-feature {name}", off.name);
            return Err(usage(message, hint));
        }
        for (required, dependent) in self.graph.requirements(name) {
            self.decide(required, true, format!("required by {dependent}"));
        }
        Ok(())
    }

    /// Decides every remaining feature whose default is not `"auto"`. Those that are on by default
    /// go first, because they may require one that is off by default.
    fn apply_fixed_defaults(&mut self) -> Result<()> {
        for (name, table) in &self.graph.tables {
            if self.is_decided(name) {
                continue;
            }
            match table.default {
                Some(Either::First(true)) => self.turn_on_by_default(name, "default")?,
                None if name == "cuda" && needs::always_has_cuda_source(&self.evaluator)? => {
                    self.turn_on_by_default(name, "default, as a source is .cu")?;
                }
                _ => {}
            }
        }

        for (name, table) in &self.graph.tables {
            let is_auto = matches!(table.default, Some(Either::Second(_)));
            if !is_auto {
                self.decide(name, false, "default");
            }
        }
        Ok(())
    }

    /// Turns a feature on with all that it requires, or off if one of those is off.
    fn turn_on_by_default(&mut self, name: &'a str, reason: &str) -> Result<()> {
        if let Some(off) = self.disabled_requirement(name) {
            self.decide(name, false, format!("requires {}, which is off", off.name));
            return Ok(());
        }
        self.decide(name, true, reason);
        self.turn_on_requirements(name)
    }

    /// Decides a feature whose default is `"auto"`: on if all that it adds to the build is found.
    fn decide_auto(&mut self, name: &'a str) -> Result<()> {
        if self.is_decided(name) {
            return Ok(());
        }
        for required in self.graph.requirements(name).into_keys() {
            self.decide_auto(required)?;
        }

        let added = self.needs_added_by(name)?;
        let why_off = match self.disabled_requirement(name) {
            Some(off) => Some(format!("it requires {}, which is off", off.name)),
            None => added
                .iter()
                .find_map(|need| self.dependencies.why_missing(need)),
        };
        if let Some(why) = why_off {
            self.warnings.push(format!(
                "the feature `{name}` is off: {why}\n\
                 Pass --feature {name} to insist, or --no-feature {name}."
            ));
            let first_line = why.lines().next().unwrap_or_default();
            self.decide(name, false, format!("auto: {first_line}"));
        } else if added.is_empty() {
            self.decide(name, true, "auto");
        } else {
            let found = Vec::from_iter(added).join(", ");
            self.decide(name, true, format!("auto: found {found}"));
        }
        Ok(())
    }

    /// What must be installed for the feature `name`, beyond what the build needs without it.
    fn needs_added_by(&self, name: &str) -> Result<BTreeSet<String>> {
        let mut added = &self.needs(Some(name))? - &self.needs(None)?;
        // With nothing for nvcc to compile, CUDA still needs a toolkit.
        if name == "cuda" && !added.contains(NVCC) {
            added.insert("cuda".to_owned());
        }
        Ok(added)
    }

    /// What must be installed for the features that are on so far, and for `also_on`.
    fn needs(&self, also_on: Option<&str>) -> Result<BTreeSet<String>> {
        let is_on = |name: &str| self.is_on(name) || also_on == Some(name);
        let mut evaluator = self.evaluator.clone();
        evaluator.failed_conditions_hold = true;
        for name in self.graph.names() {
            evaluator.define(name, is_on(name));
        }
        needs::of_build(&evaluator, is_on("cuda"))
    }

    fn finish(self) -> Result<Features> {
        let names = self.evaluator.manifest.feature_names.iter();
        let cuda = self.is_on("cuda");
        Ok(Features {
            all: names
                .map(|name| self.decided[name.as_str()].clone())
                .collect(),
            cuda,
            debug: self.is_on("debug"),
            needs_nvcc: cuda && self.needs(None)?.contains(NVCC),
            warnings: self.warnings,
        })
    }
}
