//! Finds what the answers owe to this machine or this moment, where no condition can say it.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::answer::{Doubt, Reads, Request, leaves, rewrite_leaves};
use super::facts::{self, Fact, PROJECT};
use super::observations::Survey;
use crate::init::{Note, Severity};

/// Notes what depends on trials of the compiler, on what the machine has, and on programs whose
/// output is not followed.
pub fn note_dependence_on_programs(survey: &mut Survey) -> Result<()> {
    let trials = [Doubt::TrialsFail, Doubt::TrialsPass];
    if let Some(found) = dependence(survey, |reads| &reads.trials, &trials)? {
        let decided = match (found.facts.is_empty(), found.has_failed) {
            (false, _) => Some(facts::summary(&found.facts)),
            // A trial that must pass hides what the others decide.
            (true, true) if found.lines.len() > 1 => Some("what it builds".to_owned()),
            (true, _) => None,
        };
        survey.notes.extend(decided.map(|decided| {
            let text = format!(
                "{} tries the compiler or looks for a library, and the manifest keeps \
                 this machine's result for {decided}",
                found.lines[0]
            );
            Note::new(Severity::Stale, text)
        }));
    }

    let lookups = [Doubt::NothingFound, Doubt::AllFound];
    if let Some(found) = dependence(survey, |reads| &reads.lookups, &lookups)?
        && !found.facts.is_empty()
    {
        let text = format!(
            "{} looks for a file, a program or a library, and the manifest keeps \
             this machine's result for {}; `exists`, `has_program` or `has_library` can ask anew",
            found.lines[0],
            facts::summary(&found.facts)
        );
        survey.notes.push(Note::new(Severity::Stale, text));
    }

    if let Some(found) = dependence(survey, |reads| &reads.other_queries, &[Doubt::OtherOutput])?
        && !found.facts.is_empty()
    {
        let text = format!(
            "{} reads a version or a program's output, and the manifest keeps \
             this machine's result for {}",
            found.lines[0],
            facts::summary(&found.facts)
        );
        survey.notes.push(Note::new(Severity::Stale, text));
    }
    Ok(())
}

struct Dependence {
    /// The lines of the project that ask.
    lines: IndexSet<String>,
    /// The facts that come or go with another reply.
    facts: IndexSet<Fact>,
    has_failed: bool,
}

/// Runs the script with `doubts`, in the first scenario that reaches each of the `lines`.
fn dependence(
    survey: &Survey,
    lines_of: impl Fn(&Reads) -> &Vec<String>,
    doubts: &[Doubt],
) -> Result<Option<Dependence>> {
    let mut lines = IndexSet::new();
    let mut runs = Vec::new();
    for (observation, answer) in survey.answered() {
        let known = lines.len();
        lines.extend(lines_of(&observation.reads).iter().cloned());
        if lines.len() > known {
            runs.extend(doubts.iter().map(|doubt| (observation, answer, *doubt)));
        }
    }
    let doubted = runs.par_iter().map(|(observation, _, doubt)| {
        (survey.probe)(&Request {
            doubt: Some(*doubt),
            // A script that misses something may set about installing it.
            stays_in_copy: !survey.observations[0].reads.leaves_copy,
            is_offline: !survey.observations[0].reads.downloads,
            ..survey.request_of(observation)
        })
    });
    let doubted: Vec<_> = doubted.collect::<Result<_>>()?;

    let mut found = Dependence {
        lines,
        facts: IndexSet::new(),
        has_failed: false,
    };
    for ((_, answer, _), run) in runs.iter().zip(doubted) {
        match run.answer {
            Ok(other) if other.stopped_build == answer.stopped_build => {
                let changed = &facts::of(&answer.tables) ^ &facts::of(&other.tables);
                found.facts.extend(changed);
            }
            _ => found.has_failed = true,
        }
    }
    // A value that the manifest asks the program for follows it already.
    let is_followed = |fact: &Fact| fact.briefly().contains("run(");
    let followed = found.facts.iter().filter(|it| is_followed(it));
    let followed = BTreeSet::from_iter(followed.map(|it| it.path.clone()));
    found.facts.retain(|fact| {
        let is_value = matches!(fact.part, facts::Part::Whole(_)) && followed.contains(&fact.path);
        fact.table.kind != PROJECT && !fact.is_fixed() && !is_followed(fact) && !is_value
    });
    Ok((!runs.is_empty()).then_some(found))
}

/// Gives all answers the first one's value for what changes from run to run, such as the time.
pub fn steady_changing_values(survey: &mut Survey) -> Result<()> {
    let first = survey.first_answer().tables.clone();
    if survey.answered().all(|(_, answer)| answer.tables == first) {
        return Ok(());
    }
    let Ok(again) = (survey.probe)(&survey.request_of(&survey.observations[0]))?.answer else {
        return Ok(());
    };
    for leaf in leaves(&first) {
        let other = again
            .tables
            .pointer(&leaf.pointer)
            .and_then(|it| it.as_str());
        let Some(other) = other.filter(|other| *other != leaf.text) else {
            continue;
        };
        let pairs = leaf.text.chars().zip(other.chars());
        let common = pairs.take_while(|(a, b)| a == b && !a.is_ascii_digit());
        let prefix = String::from_iter(common.map(|(character, _)| character));
        let is_macro = leaf.pointer.contains("/defines/");
        for answer in survey.answers_mut() {
            rewrite_leaves(&mut answer.tables, |it| {
                let is_same_place = it.pointer == leaf.pointer || (is_macro && it.key == leaf.key);
                (is_same_place && it.text.starts_with(&prefix)).then(|| leaf.text.to_owned())
            });
        }
        survey.notes.push(changing_value_note(leaf.key, leaf.text));
    }
    Ok(())
}

pub fn changing_value_note(key: &str, text: &str) -> Note {
    let text = format!(
        "setup.py computes `{key}` anew for each build or release; it is now fixed at {text}"
    );
    Note::new(Severity::Stale, text)
}
