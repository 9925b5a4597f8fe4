//! Finds what the answers owe to this machine or this moment, where no condition can say it.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::answer::{Doubt, Reads, Request, leaves, rewrite_leaves};
use super::facts::{self, Fact};
use super::observations::Survey;
use crate::init::{Note, Severity};
use crate::sys::lists::unique;

/// Something that the script may ask this machine, and that only a note can tell of.
struct Question {
    /// The lines that ask it.
    lines: fn(&Reads) -> &Vec<String>,
    /// The ways to give another reply.
    doubts: &'static [Doubt],
    /// What follows the first line in the note.
    action: &'static str,
    remedy: &'static str,
    /// Whether each line gets runs and a note of its own.
    is_asked_by_line: bool,
    /// Given how many lines ask, whether a run that fails may have hidden an effect.
    is_failure_noted: fn(usize) -> bool,
}

const QUESTIONS: [Question; 7] = [
    Question {
        lines: |reads| &reads.trials,
        doubts: &[Doubt::TrialsFail, Doubt::TrialsPass],
        is_asked_by_line: false,
        action: "tries the compiler or looks for a library",
        remedy: "",
        // A trial that must pass hides what the others decide.
        is_failure_noted: |lines| lines > 1,
    },
    Question {
        lines: |reads| &reads.lookups,
        doubts: &[Doubt::NothingFound, Doubt::AllFound],
        is_asked_by_line: false,
        action: "looks for a file, a program or a library",
        remedy: "; `exists`, `has_program` or `has_library` can ask anew",
        is_failure_noted: |_| false,
    },
    Question {
        lines: |reads| &reads.other_queries,
        doubts: &[Doubt::OtherOutput],
        is_asked_by_line: false,
        action: "reads a version or a program's output",
        remedy: "",
        is_failure_noted: |_| false,
    },
    Question {
        lines: |reads| &reads.host_facts,
        doubts: &[Doubt::OtherHost],
        is_asked_by_line: false,
        action: "asks for the computer's size, name or user",
        remedy: "; choose what suits all who install the wheel",
        is_failure_noted: |_| false,
    },
    Question {
        lines: |reads| &reads.compiler_names,
        doubts: &[Doubt::OtherCompiler],
        is_asked_by_line: false,
        action: "tells gcc from clang",
        remedy: "; a condition on `env.CC` or `platform.os` can choose",
        is_failure_noted: |_| false,
    },
    Question {
        lines: |reads| &reads.installed_imports,
        doubts: &[Doubt::ImportsFail],
        is_asked_by_line: true,
        action: "if it is installed",
        remedy: "; add it to [build-system].requires, or make that a feature",
        is_failure_noted: |_| false,
    },
    Question {
        lines: |reads| &reads.missing_imports,
        doubts: &[Doubt::ImportsPass],
        is_asked_by_line: true,
        action: "if it is installed, which it is not",
        remedy: "; if a release is built with it, install it and convert again",
        // The script made more use of the module than a stand-in bears.
        is_failure_noted: |_| true,
    },
];

/// Notes what depends on this machine's replies to [`QUESTIONS`].
pub fn note_dependence_on_machine(survey: &mut Survey) -> Result<()> {
    let mut asked = Vec::new();
    for question in &QUESTIONS {
        if question.is_asked_by_line {
            let lines = survey
                .answered()
                .flat_map(|(it, _)| (question.lines)(&it.reads));
            asked.extend(
                unique(lines.cloned())
                    .into_iter()
                    .map(|line| (question, Some(line))),
            );
        } else {
            asked.push((question, None));
        }
    }
    let found = asked
        .par_iter()
        .map(|(question, line)| dependence(survey, question, line.as_ref()));
    let found: Vec<_> = found.collect::<Result<_>>()?;
    for ((question, _), found) in asked.into_iter().zip(found) {
        let decided = if !found.facts.is_empty() {
            facts::summary(&found.facts)
        } else if found.has_failed && (question.is_failure_noted)(found.lines.len()) {
            "what it builds".to_owned()
        } else {
            continue;
        };
        let Question { action, remedy, .. } = question;
        let text = format!(
            "{} {action}, and the manifest keeps this machine's result for {decided}{remedy}",
            found.lines[0]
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

/// Runs the script with the question's doubts, in the first scenario that reaches each of its lines,
/// or the `only_line`.
fn dependence(
    survey: &Survey,
    question: &Question,
    only_line: Option<&String>,
) -> Result<Dependence> {
    let mut lines = IndexSet::new();
    let mut runs = Vec::new();
    for (observation, answer) in survey.answered() {
        let known = lines.len();
        let reached = (question.lines)(&observation.reads).iter();
        lines.extend(
            reached
                .filter(|it| only_line.is_none_or(|only| only == *it))
                .cloned(),
        );
        if lines.len() > known {
            let doubts = question.doubts.iter();
            runs.extend(doubts.map(|doubt| (observation, answer, *doubt)));
        }
    }
    let doubted = runs.par_iter().map(|(observation, _, doubt)| {
        (survey.probe)(&Request {
            doubt: Some(*doubt),
            doubted_line: only_line.cloned(),
            ..survey.doubting(observation)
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
        fact.affects_build() && !is_followed(fact) && !is_value
    });
    Ok(found)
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
