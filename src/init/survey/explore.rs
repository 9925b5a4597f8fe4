//! Chooses the scenarios to ask about.
//!
//! Each axis that the script reads is first varied alone, in the scenario that showed the read. Then
//! the changes are combined. An answer that the earlier ones do not predict means that some changes
//! interact, and further runs find out which.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexSet;
use pep440_rs::{Version, VersionSpecifiers};

use super::answer::{MARKED_VERSION, VariableRead};
use super::conditions::Model;
use super::facts::{self, Fact};
use super::observations::Survey;
use super::scenario::{Axis, Choice, NEWEST_TOOLKIT, Scenario};
use super::variables::{Usage, possible_switches, values_to_try};
use crate::init::{Note, Severity};

const PYTHON_MINORS: std::ops::RangeInclusive<u32> = 8..=15;
const OLDER_TOOLKITS: [(u32, u32); 10] = [
    (11, 8),
    (12, 0),
    (12, 1),
    (12, 2),
    (12, 3),
    (12, 4),
    (12, 5),
    (12, 6),
    (12, 8),
    (12, 9),
];
/// Up to this many changes that have an effect, every combination is asked.
const MAX_FOR_ALL_COMBINATIONS: usize = 4;
/// Up to this many, every pair is. Beyond that, pairs meet in a few large combinations.
const MAX_FOR_PAIRS: usize = 7;

/// An axis, and the scenario in which it is varied.
type Variation = (Axis, Scenario);

pub fn explore(survey: &mut Survey) -> Result<()> {
    let mut variations: Vec<Variation> = Vec::new();
    let mut combined = 0;
    loop {
        let new = new_variations(survey, &variations);
        if !new.is_empty() {
            vary(survey, &new)?;
            variations.extend(new);
        } else if combined < variations.len() {
            combined = variations.len();
            combine(survey, &variations)?;
        } else {
            return Ok(());
        }
    }
}

/// The axes that have been read, and are not among `known`.
fn new_variations(survey: &Survey, known: &[Variation]) -> Vec<Variation> {
    let mut new: Vec<Variation> = Vec::new();
    for (observation, _) in survey.answered() {
        for axis in observation.seen.keys() {
            let is_known = known.iter().chain(&new).any(|(other, _)| other == axis);
            // The script fails with any other choice than these of the origin.
            let is_needed = match axis {
                Axis::Cuda => !survey.origin.is_own(axis, &Choice::Switch(false)),
                Axis::Variable(_) => survey.origin.chosen.contains_key(axis),
                _ => false,
            };
            if !is_known && !is_needed {
                new.push((axis.clone(), observation.scenario.clone()));
            }
        }
    }
    new
}

fn vary(survey: &mut Survey, variations: &[Variation]) -> Result<()> {
    // The answers to some choices call for others.
    loop {
        let wanted = variations.iter().flat_map(|it| scenarios_of(survey, it));
        let wanted = Vec::from_iter(wanted);
        if !survey.ask(wanted)? {
            break;
        }
    }
    for (axis, context) in variations {
        if let Axis::Variable(name) = axis
            && !survey.usages.contains_key(name)
        {
            settle_usage(survey, name, context);
        }
    }
    Ok(())
}

/// The scenarios that a variation calls for, given the answers so far.
fn scenarios_of(survey: &Survey, (axis, context): &Variation) -> Vec<Scenario> {
    let choices = match axis {
        Axis::Os => ["linux", "macos"].map(Choice::word).into(),
        Axis::Arch => ["x86_64", "aarch64"].map(Choice::word).into(),
        Axis::Cuda => [false, true].map(Choice::Switch).into(),
        Axis::Python | Axis::Toolkit => versions_to_try(survey, axis, context),
        Axis::Variable(name) => match survey.usages.get(name) {
            Some(Usage::Switch { flipped, .. }) => vec![flipped.clone()],
            Some(Usage::Version | Usage::Label) => Vec::new(),
            _ => {
                let read = marked_read(survey, name, context);
                let values = read.map(values_to_try).unwrap_or_default();
                [vec![Choice::AnyText], values].concat()
            }
        },
    };
    let with_choice = |choice| survey.origin.with(context, axis, choice);
    choices.iter().map(with_choice).collect()
}

/// The oldest and the newest, those that the script names, and one between any two that differ.
fn versions_to_try(survey: &Survey, axis: &Axis, context: &Scenario) -> Vec<Choice> {
    let own = survey.origin.choice(context, axis);
    let mut all = match axis {
        Axis::Python => supported_pythons(survey),
        _ => OLDER_TOOLKITS
            .into_iter()
            .chain([NEWEST_TOOLKIT])
            .map(|(major, minor)| Choice::Version(major, minor))
            .collect(),
    };
    all.push(own.clone());
    all.sort();
    all.dedup();

    let named = survey.find(context).map(|it| &it.reads.python_minors[..]);
    let is_named = |choice: &Choice| {
        let mut minors = named.unwrap_or_default().iter();
        minors.any(|minor| *choice == Choice::Version(3, *minor))
    };
    let scenario = |index: usize| survey.origin.with(context, axis, &all[index]);
    let asked = Vec::from_iter((0..all.len()).filter(|it| survey.find(&scenario(*it)).is_some()));

    let mut wanted = BTreeSet::from([0, all.len() - 1]);
    wanted.extend((0..all.len()).filter(|index| is_named(&all[*index])));
    for pair in asked.windows(2) {
        if survey.tables(&scenario(pair[0])) != survey.tables(&scenario(pair[1])) {
            wanted.insert(pair[0].midpoint(pair[1]));
        }
    }
    wanted.extend(asked);
    wanted.into_iter().map(|index| all[index].clone()).collect()
}

fn supported_pythons(survey: &Survey) -> Vec<Choice> {
    let required = survey.first_answer().tables["project"]["requires-python"].as_str();
    let required = required.and_then(|text| text.parse::<VersionSpecifiers>().ok());
    let is_supported = |minor: &u32| {
        let late_release = Version::new([3, u64::from(*minor), 99]);
        required.iter().all(|it| it.contains(&late_release))
    };
    let minors = PYTHON_MINORS.filter(is_supported);
    minors.map(|minor| Choice::Version(3, minor)).collect()
}

/// What the script did with a marker in the variable, once that has been asked.
fn marked_read<'a>(survey: &'a Survey, name: &str, context: &Scenario) -> Option<&'a VariableRead> {
    let axis = Axis::Variable(name.to_owned());
    let scenario = survey.origin.with(context, &axis, &Choice::AnyText);
    survey.find(&scenario)?.reads.variables.get(name)
}

/// Decides what a variable is, and forgets the runs with values that the manifest will not have.
fn settle_usage(survey: &mut Survey, name: &str, context: &Scenario) {
    let axis = Axis::Variable(name.to_owned());
    let read = marked_read(survey, name, context)
        .cloned()
        .unwrap_or_default();
    let tables_with = |choice: &Choice| survey.tables(&survey.origin.with(context, &axis, choice));
    let marked_tables = tables_with(&Choice::AnyText);
    let version = marked_tables.and_then(|it| it["project"]["version"].as_str());
    let before_marker = version.and_then(|it| it.strip_suffix(MARKED_VERSION));
    // A script may insist on one of its words. That is no failure to tell of.
    let rejects_other_text = marked_tables.is_none() && !read.compared.is_empty();

    let has_effect = |usage: &&Usage| matches!(usage, Usage::Switch { flipped, .. } if tables_with(flipped) != survey.tables(context));
    let usage = match possible_switches(&read) {
        _ if before_marker == Some("") => Usage::Version,
        _ if before_marker.is_some_and(|it| it.ends_with('+')) => Usage::Label,
        Some(switches) => switches
            .iter()
            .find(has_effect)
            .unwrap_or(&switches[0])
            .clone(),
        None => Usage::Text {
            ignores_case: read.ignores_case,
        },
    };
    let unset_tables = survey.tables(context);
    let is_more_than_converted = match &usage {
        Usage::Switch { flipped, .. } => {
            marked_tables.is_some()
                && ![unset_tables, tables_with(flipped)].contains(&marked_tables)
        }
        Usage::Text { .. } => {
            let mut answers = read
                .compared
                .iter()
                .map(|it| tables_with(&Choice::word(it)));
            let has_effect = answers.any(|it| it.is_some() && it != unset_tables);
            read.is_searched && !read.is_copied && has_effect
        }
        Usage::Version | Usage::Label => false,
    };
    let is_matched =
        read.is_matched && !read.is_copied && !matches!(usage, Usage::Version | Usage::Label);
    if is_more_than_converted || is_matched {
        let known = match usage {
            Usage::Switch { .. } => "tells only on from off",
            _ => "compares only its whole value",
        };
        let text = format!(
            "{} tells more values of {name} apart than the manifest, which {known}; \
             write a condition on `env.{name}`",
            read.line
        );
        survey.notes.push(Note::new(Severity::Stale, text));
    }
    survey.observations.retain(|observation| {
        let Some(choice) = observation.scenario.get(&axis) else {
            return true;
        };
        match &usage {
            Usage::Switch { flipped, .. } => choice == flipped,
            Usage::Text { .. } => *choice != Choice::AnyText || !rejects_other_text,
            Usage::Version | Usage::Label => false,
        }
    });
    if usage == Usage::Label {
        let text = format!(
            "{} takes the version's label from {name}; pass `--local-version` instead",
            read.line
        );
        survey.notes.push(Note::new(Severity::Check, text));
    }
    survey.usages.insert(name.to_owned(), usage);
}

/// The scenarios that the variations gave: those with an answer of their own, and the others.
fn changes(survey: &Survey, variations: &[Variation]) -> (Vec<Scenario>, Vec<Scenario>) {
    let mut effective = Vec::new();
    let mut idle = Vec::new();
    for (axis, context) in variations {
        let mut answers = Vec::from_iter(survey.tables(context));
        let choices = survey.choices(axis);
        for choice in &choices {
            let scenario = survey.origin.with(context, axis, choice);
            // The oldest and the newest version stand for those between them.
            let is_end = [choices.first(), choices.last()].contains(&Some(choice));
            match survey.tables(&scenario) {
                Some(tables) if !answers.contains(&tables) => {
                    answers.push(tables);
                    effective.push(scenario);
                }
                Some(_) if scenario != *context && (is_end || !axis.is_ordered()) => {
                    idle.push(scenario);
                }
                _ => {}
            }
        }
    }
    (effective, idle)
}

/// One scenario with each of `parts` that agrees with those before it.
fn union<'a>(parts: impl IntoIterator<Item = &'a Scenario>) -> Scenario {
    let mut all = Scenario::new();
    for part in parts {
        let agrees = |(axis, choice)| all.get(axis).is_none_or(|it| it == choice);
        if part.iter().all(agrees) {
            all.extend(part.clone());
        }
    }
    all
}

fn combine(survey: &mut Survey, variations: &[Variation]) -> Result<()> {
    let (effective, idle) = changes(survey, variations);
    let count = effective.len();
    let subset = |is_in: &dyn Fn(usize) -> bool| {
        union((0..count).filter(|it| is_in(*it)).map(|it| &effective[it]))
    };

    let mut small = Vec::new();
    let mut large = vec![union(&effective), union(effective.iter().rev())];
    if count <= MAX_FOR_PAIRS {
        for (index, first) in effective.iter().enumerate() {
            small.extend(effective[..index].iter().map(|it| union([first, it])));
        }
    } else {
        // One change may hide another, so each also meets others in its absence.
        for bit in (0..=count.ilog2()).map(|it| 1 << it) {
            large.push(subset(&|index| index & bit == 0));
            large.push(subset(&|index| index & bit != 0));
        }
    }
    if count <= MAX_FOR_ALL_COMBINATIONS {
        large.extend((0..1 << count).map(|bits: usize| subset(&|index| bits >> index & 1 == 1)));
    }

    // A change with no effect of its own may have one beside another, as in `if fast and is_arm`.
    let none = Scenario::new();
    let all = union(&effective);
    let companions = match count {
        0..=MAX_FOR_PAIRS => Vec::from_iter(&effective),
        _ => vec![&all],
    };
    for companion in companions.into_iter().chain([&none]) {
        large.push(union([companion].into_iter().chain(&idle)));
        large.push(union([companion].into_iter().chain(idle.iter().rev())));
    }

    check_predictions(survey, small)?;
    check_predictions(survey, large)
}

/// Asks about `scenarios`, and finds the changes to blame for each answer that is a surprise.
fn check_predictions(survey: &mut Survey, mut scenarios: Vec<Scenario>) -> Result<()> {
    scenarios.retain(|it| survey.find(it).is_none() && !survey.is_bound_to_fail(it));
    scenarios.sort_by_key(|it| (it.len(), it.clone()));
    scenarios.dedup();
    if scenarios.is_empty() {
        return Ok(());
    }
    let model = Model::learn(survey);
    survey.ask(scenarios.clone())?;

    let mut explained: Vec<Surprise> = Vec::new();
    for scenario in scenarios {
        let mut surprise = Surprise::of(survey, &model, &scenario);
        surprise.leave_out(&explained);
        if surprise.is_none() || survey.is_bound_to_fail(&scenario) {
            continue;
        }
        let without = |axis: &Axis| {
            let mut rest = scenario.clone();
            rest.remove(axis);
            rest
        };
        survey.ask(scenario.keys().map(without))?;
        let mut blamed = scenario.clone();
        blamed.retain(|axis, _| !Surprise::of(survey, &model, &without(axis)).includes(&surprise));
        survey.ask([blamed.clone()])?;

        // Only one of the versions was in the combination, and the others may act otherwise there.
        let ordered = blamed.keys().filter(|axis| axis.is_ordered());
        let again = Vec::from_iter(ordered.map(|axis| (axis.clone(), blamed.clone())));
        vary(survey, &again)?;
        explained.push(surprise);
    }
    Ok(())
}

/// How an answer departs from what was predicted.
#[derive(Default)]
struct Surprise {
    has_failed: bool,
    facts: IndexSet<Fact>,
}

impl Surprise {
    fn of(survey: &Survey, model: &Model, scenario: &Scenario) -> Self {
        let Some(tables) = survey.tables(scenario) else {
            return Self {
                has_failed: survey.find(scenario).is_some(),
                ..Self::default()
            };
        };
        let predicted = model.predict(&survey.origin, scenario);
        Self {
            has_failed: false,
            facts: &predicted ^ &facts::of(tables),
        }
    }

    fn is_none(&self) -> bool {
        !self.has_failed && self.facts.is_empty()
    }

    fn leave_out(&mut self, known: &[Self]) {
        self.facts
            .retain(|fact| !known.iter().any(|it| it.facts.contains(fact)));
    }

    fn includes(&self, other: &Self) -> bool {
        self.has_failed == other.has_failed && self.facts.is_superset(&other.facts)
    }
}
