//! Decides which features are on: by flag, else by variable, else by default.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexMap;

use super::graph::FeatureGraph;
use super::lookahead;
use super::needs::{self, NVCC};
use crate::manifest::Manifest;
use crate::manifest::expressions::{EarlyToolkit, Evaluator, Need, SWITCH_HINT, parse_switch};
use crate::manifest::field::Either;
use crate::manifest::inputs::{Facts, FeatureFlags};
use crate::manifest::settings::{Feature, Features};
use crate::sys::error::{failure, usage};
use crate::sys::lists::unique;

const TOO_EARLY_HINT: &str = "features settle first: they can read env, python, platform, editable, \
    dirs.source and deps; `needs` can read the features in `requires` too, and with cuda among \
    them, CUDA's part of deps";

/// Decides every feature of `manifest`.
pub fn select(manifest: &Manifest, facts: &Facts, flags: &FeatureFlags) -> Result<Features> {
    let evaluator = Evaluator::with_facts(manifest, facts, TOO_EARLY_HINT);
    let mut with_deps = evaluator.clone();
    with_deps.define_early_deps(EarlyToolkit::None);
    let graph = FeatureGraph::read(&with_deps)?;
    let mut selection = FeatureSelection {
        evaluator,
        facts: *facts,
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

/// Fails unless the `needs` of every feature that is on hold for the tools that were chosen.
pub fn check_conditions(evaluator: &Evaluator, features: &Features) -> Result<()> {
    for feature in features.all.iter().filter(|it| it.is_on) {
        let Feature { name, reason, .. } = feature;
        for condition in &feature.needs {
            if !evaluator.is_true(condition, &condition.place)? {
                let message = format!("the feature `{name}` is on ({reason}), and this is false");
                return Err(failure(
                    condition.place.annotate(message),
                    format!("provide what it needs, or pass --no-feature {name}"),
                ));
            }
        }
    }
    Ok(())
}

/// The decisions so far. The first decision on a feature stands, so the order of the steps in
/// [`select`] is their precedence.
struct FeatureSelection<'a> {
    evaluator: Evaluator<'a>,
    facts: Facts<'a>,
    graph: &'a FeatureGraph,
    decided: IndexMap<&'a str, Feature>,
    warnings: Vec<String>,
}

/// What a build with an `auto` feature on would come to.
enum Trial {
    /// All of this, which the feature adds to the build's needs, is there.
    Finds(BTreeSet<Need>),
    /// It would fail, for this reason.
    Lacks(String),
}

impl<'a> FeatureSelection<'a> {
    /// Turns a feature on or off, unless it is decided already.
    fn decide(&mut self, name: &'a str, is_on: bool, reason: impl Into<String>) {
        let table = &self.graph.tables[name];
        self.decided.entry(name).or_insert(Feature {
            name: name.to_owned(),
            is_on,
            reason: reason.into(),
            is_explicit: false,
            variable: table.env.as_ref().map(ToString::to_string),
            needs: table.needs.0.clone(),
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

        match self.try_out(name)? {
            Trial::Lacks(why) => {
                self.warnings.push(format!(
                    "the feature `{name}` is off: {why}\n\
                     Pass --feature {name} to insist, or --no-feature {name}."
                ));
                let first_line = why.lines().next().unwrap_or_default();
                self.decide(name, false, format!("auto: {first_line}"));
            }
            Trial::Finds(added) if added.is_empty() => self.decide(name, true, "auto"),
            Trial::Finds(added) => {
                let found = unique(added.iter().map(Need::to_string)).join(", ");
                self.decide(name, true, format!("auto: found {found}"));
            }
        }
        Ok(())
    }

    fn try_out(&self, name: &'a str) -> Result<Trial> {
        if let Some(off) = self.disabled_requirement(name) {
            let why = format!("it requires {}, which is off", off.name);
            return Ok(Trial::Lacks(why));
        }
        // The conditions come first: they may guard what the feature's tables run or read.
        if let Some(why) = self.false_condition(name)? {
            return Ok(Trial::Lacks(why));
        }
        let added = self.needs_added_by(name)?;
        let why_unmet = self.evaluator.why_unmet(&added)?;
        Ok(why_unmet.map_or(Trial::Finds(added), Trial::Lacks))
    }

    /// Why a condition in the `needs` of the feature `name` does not hold, or `None` if all do.
    fn false_condition(&self, name: &'a str) -> Result<Option<String>> {
        let mut evaluator = self.evaluator_with_deps(Some(name))?;
        for known in self.graph.requirements(name).into_keys().chain([name]) {
            evaluator.define(known, true);
        }
        for condition in &self.graph.tables[name].needs.0 {
            match evaluator.is_true(condition, &condition.place) {
                Ok(true) => {}
                Ok(false) => return Ok(Some(format!("`{condition}` is false"))),
                // A library that is not there makes the condition false. Any other fault is an error.
                Err(error) => {
                    let why_unmet = evaluator.why_unmet(&evaluator.needs_so_far())?;
                    return why_unmet.map(Some).ok_or(error);
                }
            }
        }
        Ok(None)
    }

    /// What must be installed for the feature `name`, beyond what the build needs without it.
    fn needs_added_by(&self, name: &str) -> Result<BTreeSet<Need>> {
        let mut added = &self.all_needs(Some(name))? - &self.all_needs(None)?;
        if name == "cuda" {
            // With nothing for nvcc to compile, CUDA still needs a toolkit.
            let toolkit = Need::Library("cuda".to_owned());
            if added.contains(&Need::Library(NVCC.to_owned())) {
                added.remove(&toolkit);
            } else {
                added.insert(toolkit);
            }
        }
        Ok(added)
    }

    /// What must be installed for the features that are on so far, and for `also_on`.
    fn all_needs(&self, also_on: Option<&str>) -> Result<BTreeSet<Need>> {
        let evaluator = self.looking_ahead(self.evaluator_with_deps(also_on)?, also_on);
        let used = needs::of_build(&evaluator, self.would_be_on("cuda", also_on))?;

        // A branch that may be off must neither run its programs nor turn the feature off.
        let mut evaluator = self.looking_ahead(self.evaluator_with_deps(also_on)?, also_on);
        evaluator.failed_conditions_give = Some(false);
        let mut needs = lookahead::beyond_uses(&evaluator)?;
        needs.extend(used.into_iter().map(Need::Library));
        Ok(needs)
    }

    /// Whether nvcc may have to run. The toolkit follows from this, so `deps` has no say in it.
    fn needs_nvcc(&self, also_on: Option<&str>) -> Result<bool> {
        let evaluator = self.looking_ahead(self.evaluator.clone(), also_on);
        Ok(self.would_be_on("cuda", also_on) && needs::of_build(&evaluator, true)?.contains(NVCC))
    }

    /// A new evaluator, which has noted no needs, and reads `deps` as it would be with `also_on`.
    fn evaluator_with_deps(&self, also_on: Option<&str>) -> Result<Evaluator<'a>> {
        let mut evaluator =
            Evaluator::with_facts(self.evaluator.manifest, &self.facts, TOO_EARLY_HINT);
        evaluator.define_early_deps(if self.would_be_on("cuda", also_on) {
            let needs_nvcc = self.needs_nvcc(also_on)?;
            EarlyToolkit::Expected { needs_nvcc }
        } else {
            EarlyToolkit::None
        });
        Ok(evaluator)
    }

    /// `evaluator` with every feature defined. Those that are still to be decided are off.
    fn looking_ahead(&self, mut evaluator: Evaluator<'a>, also_on: Option<&str>) -> Evaluator<'a> {
        evaluator.failed_conditions_give = Some(true);
        for name in self.graph.names() {
            evaluator.define(name, self.would_be_on(name, also_on));
        }
        evaluator
    }

    fn would_be_on(&self, name: &str, also_on: Option<&str>) -> bool {
        self.is_on(name) || also_on == Some(name)
    }

    fn finish(self) -> Result<Features> {
        let names = self.evaluator.manifest.feature_names.iter();
        Ok(Features {
            all: names
                .map(|name| self.decided[name.as_str()].clone())
                .collect(),
            cuda: self.is_on("cuda"),
            debug: self.is_on("debug"),
            needs_nvcc: self.needs_nvcc(None)?,
            warnings: self.warnings,
        })
    }
}
