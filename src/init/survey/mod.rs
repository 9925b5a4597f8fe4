//! Asks `setup.py` about every case that it tells apart, and merges its answers into one manifest.
//!
//! A `scenario` is a case: a system, a processor, a Python, a GPU or none, and the values of
//! `variables`. `explore` chooses which to ask about, going by what the script reads, and each `answer`
//! joins the `observations`. `doubts`, `versions` and `listings` ask further, with a falsified machine, a
//! raised version and more files. The answers are then taken apart into `facts`, for which `conditions`
//! are learnt. `merge` writes those in the manifest's `spelling`, and checks the result against every
//! answer.

mod answer;
mod conditions;
mod doubts;
mod explore;
mod facts;
mod listings;
mod merge;
mod observations;
mod scenario;
mod spelling;
#[cfg(test)]
mod tests;
mod variables;
mod versions;

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexMap;

pub use self::answer::{Answer, Failure, Reads, Request, Run, rewrite_leaves};
pub use self::listings::unfollowed_note;
use self::observations::{Probe, Survey};
pub use self::scenario::Origin;
use self::scenario::{Axis, Choice, Scenario, describe};
use self::variables::Usage;
use super::pyproject::project_name;
use super::{Note, ProposedManifest, Severity};
use crate::manifest::ProjectFiles;
use crate::sys::env::Env;

/// The manifest for the script that `probe` runs.
pub(super) fn propose(
    probe: Probe,
    origin: Origin,
    env: &Env,
    files: &dyn ProjectFiles,
) -> Result<ProposedManifest> {
    let mut survey = Survey::begin(probe, origin, env)?;
    explore::explore(&mut survey)?;
    record_required_version_variable(&mut survey);
    let failures = survey.failure_notes();
    doubts::note_dependence_on_machine(&mut survey)?;
    let twinned = listings::Twinned::ask(&survey)?;
    doubts::steady_changing_values(&mut survey)?;

    let mut computed_fields = versions::follow_project_version(&mut survey)?;
    for axis in [Axis::Python, Axis::Toolkit] {
        computed_fields.extend(versions::follow_axis(&mut survey, &axis));
        note_open_end(&mut survey, &axis);
    }
    let extension_globs = twinned.follow(&mut survey);
    merge::make_fields_dynamic(&mut survey, &computed_fields);
    let tool = merge::merged_tool(&mut survey, env, files)?;

    let new_files = new_files(&mut survey);
    let mut notes = notes_of_answers(&survey);
    for note in survey.notes.iter().chain(&failures) {
        if !notes.contains(note) {
            notes.push(note.clone());
        }
    }
    let project = survey.first_answer().tables["project"].as_object();
    Ok(ProposedManifest {
        project: project.cloned().unwrap_or_default(),
        tool,
        requires: requirements(&survey),
        new_files,
        extension_globs,
        notes,
    })
}

/// The build requirements of all answers. Two cases may ask for versions of a project that exclude
/// each other, so only the first to name it counts.
fn requirements(survey: &Survey) -> Vec<String> {
    let subject = |requirement: &str| {
        let (_, marker) = requirement.split_once(';').unwrap_or_default();
        (project_name(requirement), marker.to_owned())
    };
    let mut all: Vec<String> = Vec::new();
    for (_, answer) in survey.answered() {
        let named = BTreeSet::from_iter(all.iter().map(|it| subject(it)));
        let new = answer
            .requires
            .iter()
            .filter(|it| !named.contains(&subject(it)));
        all.extend(new.cloned());
    }
    all
}

/// Records the variable that gives the version, if the script does not run without it.
fn record_required_version_variable(survey: &mut Survey) {
    if survey.first_answer().version() != answer::MARKED_VERSION {
        return;
    }
    for (axis, choice) in &survey.origin.chosen {
        if let (Axis::Variable(name), Choice::AnyText) = (axis, choice)
            && name.to_uppercase().contains("VERSION")
        {
            survey.usages.insert(name.clone(), Usage::Version);
        }
    }
}

/// Notes it if the last three versions all differ, since the next one will then differ too.
fn note_open_end(survey: &mut Survey, axis: &Axis) {
    let choices = survey.choices(axis);
    let scenario = |choice| survey.origin.with(&Scenario::new(), axis, choice);
    let last = choices.iter().rev().take(3);
    let tables = Vec::from_iter(last.filter_map(|it| survey.tables(&scenario(it))));
    if let [newest, before, earlier] = tables[..]
        && newest != before
        && before != earlier
        && let Some(choice) = choices.last()
    {
        let changed = &facts::of(newest) - &facts::of(before);
        let text = format!(
            "setup.py answers otherwise for each version, and later ones get what it says {}: {}",
            describe(&Scenario::from([(axis.clone(), choice.clone())])),
            facts::summary(&changed)
        );
        survey.notes.push(Note::new(Severity::Stale, text));
    }
}

/// The files that any answer adds to the project.
fn new_files(survey: &mut Survey) -> IndexMap<String, String> {
    let mut files = IndexMap::new();
    let mut differing = IndexMap::new();
    for (observation, answer) in survey.answered() {
        for (path, text) in &answer.new_files {
            if files.entry(path.clone()).or_insert(text.clone()) != text {
                let case = describe(&observation.scenario);
                differing.entry(path.clone()).or_insert(case);
            }
        }
    }
    for (path, case) in differing {
        let text = format!("{case}, setup.py writes another text than {path} gives");
        survey.notes.push(Note::new(Severity::Stale, text));
    }
    files
}

/// The notes of all runs. One that the origin lacks names the simplest scenario that has it.
fn notes_of_answers(survey: &Survey) -> Vec<Note> {
    let mut answers = Vec::from_iter(survey.answered());
    answers.sort_by_key(|(observation, _)| observation.scenario.len());
    let mut known = BTreeSet::new();
    let mut notes = Vec::new();
    for (observation, answer) in answers {
        let scenario = &observation.scenario;
        for note in answer.notes.iter().filter(|it| known.insert(&it.text)) {
            notes.push(if scenario.is_empty() {
                note.clone()
            } else {
                let text = format!("{}: {}", describe(scenario), note.text);
                Note::new(note.severity.max(Severity::Stale), text)
            });
        }
    }
    notes
}
