//! Learns from the observations under which condition each fact holds.
//!
//! A condition starts as all that the script looked at in a run that gave the fact. It is then
//! widened for as long as it takes in no run that lacked the fact.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::facts::{self, Fact, Part};
use super::observations::{Observation, Survey};
use super::scenario::{Axis, Choice, Choices, Origin, Scenario};

/// Holds if each of its axes has one of the choices.
pub type Term = BTreeMap<Axis, BTreeSet<Choice>>;

/// Holds if any of its terms does.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition(pub Vec<Term>);

impl Condition {
    pub fn always() -> Self {
        Self(vec![Term::new()])
    }

    pub fn is_always(&self) -> bool {
        self.0.iter().any(Term::is_empty)
    }

    fn holds(&self, origin: &Origin, scenario: &Scenario) -> bool {
        let is_met = |(axis, choices): (&Axis, &BTreeSet<Choice>)| {
            choices.contains(origin.choice(scenario, axis))
        };
        self.0.iter().any(|term| term.iter().all(is_met))
    }
}

/// Every fact of any answer, with its condition. That of a fact in a listed table takes for granted
/// that the table is there.
pub struct Model {
    pub facts: IndexMap<Fact, Condition>,
}

impl Model {
    pub fn learn(survey: &Survey) -> Self {
        let mut runs = Vec::from_iter(survey.answered().map(|(observation, answer)| {
            (
                observation,
                facts::of(&answer.tables),
                answer.reads_cuda_table(),
            )
        }));
        runs.sort_by_key(|(observation, ..)| observation.scenario.len());

        let learner = Learner {
            survey,
            alike: alike_choices(survey),
        };
        let mut learnt: HashMap<Vec<Option<bool>>, Condition> = HashMap::new();
        let mut model = IndexMap::new();
        for fact in in_merged_order(runs.iter().map(|(_, facts, _)| facts)) {
            let table = Fact::existence_of(&fact.table);
            let presence = Vec::from_iter(runs.iter().map(|(_, facts, has_cuda)| {
                let is_read = match &fact.table.name {
                    Some(_) => fact.part == Part::Exists || facts.contains(&table),
                    None => fact.table.kind != "cuda" || *has_cuda,
                };
                is_read.then(|| facts.contains(fact))
            }));
            let condition = learnt.entry(presence).or_insert_with_key(|presence| {
                let runs_with = |wanted: bool| {
                    let found = runs.iter().zip(presence);
                    let found = found.filter(|(_, is_present)| **is_present == Some(wanted));
                    Vec::from_iter(found.map(|((observation, ..), _)| *observation))
                };
                learner.condition(&runs_with(true), &runs_with(false))
            });
            model.insert(fact.clone(), condition.clone());
        }
        Self { facts: model }
    }

    pub fn predict(&self, origin: &Origin, scenario: &Scenario) -> IndexSet<Fact> {
        let holds = |fact: &Fact| {
            let condition = self.facts.get(fact);
            condition.is_none_or(|it| it.holds(origin, scenario))
        };
        let facts = self.facts.keys();
        let facts = facts.filter(|it| holds(it) && holds(&Fact::existence_of(&it.table)));
        facts.cloned().collect()
    }

    /// Whether any condition reads `axis`.
    pub fn reads(&self, axis: &Axis) -> bool {
        let conditional = self.facts.iter().filter(|(fact, _)| !fact.is_fixed());
        let mut terms = conditional.flat_map(|(_, condition)| &condition.0);
        terms.any(|term| term.contains_key(axis))
    }
}

/// The facts of all answers, each as late as the answer that brings it allows.
fn in_merged_order<'a>(answers: impl Iterator<Item = &'a IndexSet<Fact>>) -> IndexSet<&'a Fact> {
    let mut merged = IndexSet::new();
    for facts in answers {
        let mut new = Vec::new();
        for fact in facts {
            let Some(index) = merged.get_index_of(fact) else {
                new.push(fact);
                continue;
            };
            for (offset, fact) in new.drain(..).enumerate() {
                merged.shift_insert(index + offset, fact);
            }
        }
        merged.extend(new);
    }
    merged
}

/// The pairs of choices that gave the same answer wherever both were asked.
fn alike_choices(survey: &Survey) -> BTreeSet<(Axis, Choice, Choice)> {
    let mut verdicts = BTreeMap::new();
    for (observation, answer) in survey.answered() {
        for (axis, choice) in &observation.seen {
            for other in survey.choices(axis) {
                let scenario = survey.origin.with(&observation.scenario, axis, &other);
                if let Some(tables) = survey.tables(&scenario) {
                    let pair = (axis.clone(), choice.clone(), other);
                    *verdicts.entry(pair).or_insert(true) &= *tables == answer.tables;
                }
            }
        }
    }
    verdicts.retain(|_, are_alike| *are_alike);
    verdicts.into_keys().collect()
}

struct Learner<'a> {
    survey: &'a Survey<'a>,
    alike: BTreeSet<(Axis, Choice, Choice)>,
}

impl Learner<'_> {
    /// A short condition that holds in the runs `with` a fact, and in none `without` it.
    fn condition(&self, with: &[&Observation], without: &[&Observation]) -> Condition {
        if without.is_empty() {
            return Condition::always();
        }
        let mut terms: Vec<Term> = Vec::new();
        for observation in with {
            if !terms.iter().any(|term| covers(term, &observation.seen)) {
                terms.push(self.widened(&observation.seen, with, without));
            }
        }
        for index in (0..terms.len()).rev() {
            let term = terms.remove(index);
            let is_covered = |it: &&Observation| terms.iter().any(|term| covers(term, &it.seen));
            if !with.iter().all(is_covered) {
                terms.insert(index, term);
            }
        }
        Condition(terms)
    }

    fn widened(&self, seen: &Choices, with: &[&Observation], without: &[&Observation]) -> Term {
        let is_sound = |term: &Term| !without.iter().any(|it| overlaps(term, &it.seen));
        let single = |(axis, choice): (&Axis, &Choice)| (axis.clone(), [choice.clone()].into());
        let mut term = Term::from_iter(seen.iter().map(single));

        // What the run had in common with the origin is least likely to be the cause.
        let mut axes = Vec::from_iter(seen);
        axes.sort_by_key(|(axis, choice)| !self.survey.origin.is_own(axis, choice));
        for (axis, _) in &axes {
            let mut wider = term.clone();
            wider.remove(axis);
            if is_sound(&wider) {
                term = wider;
            }
        }

        let remaining = Vec::from_iter(term.keys().cloned());
        for axis in &remaining {
            let all = self.survey.choices(axis);
            // The second pass fills the gaps between versions that the first has added.
            for choice in all.iter().chain(&all) {
                let mut alone = term.clone();
                alone.insert(axis.clone(), [choice.clone()].into());
                let has_evidence = with.iter().any(|it| covers(&alone, &it.seen))
                    || self.goes_with(axis, choice, &term[axis]);
                if has_evidence && is_sound(&alone) {
                    term.entry(axis.clone()).or_default().insert(choice.clone());
                }
            }
        }
        term
    }

    /// Whether `choice` is likely to give what the `known` ones do.
    fn goes_with(&self, axis: &Axis, choice: &Choice, known: &BTreeSet<Choice>) -> bool {
        let is_between = known.first() < Some(choice) && Some(choice) < known.last();
        let is_alike = |other: &Choice| {
            let pair = (axis.clone(), other.clone(), choice.clone());
            self.alike.contains(&pair)
        };
        (axis.is_ordered() && is_between) || known.iter().any(is_alike)
    }
}

/// Whether `term` holds in every scenario that makes the choices `seen`.
fn covers(term: &Term, seen: &Choices) -> bool {
    term.iter()
        .all(|(axis, choices)| seen.get(axis).is_some_and(|it| choices.contains(it)))
}

/// Whether `term` holds in some scenario that makes the choices `seen`.
fn overlaps(term: &Term, seen: &Choices) -> bool {
    term.iter()
        .all(|(axis, choices)| seen.get(axis).is_none_or(|it| choices.contains(it)))
}
