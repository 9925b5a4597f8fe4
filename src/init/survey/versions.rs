//! Makes strings follow the project's version, or that of Python or CUDA, where the script's do.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use pep440_rs::Version;
use rayon::prelude::*;
use serde_json::Value as Json;

use super::answer::{Answer, Leaf, MARKED_VERSION, RaisedVersion, Request, leaves, rewrite_leaves};
use super::doubts::changing_value_note;
use super::facts::{self, Fact, Part, entries};
use super::observations::{Observation, Survey};
use super::scenario::{Axis, Choice};
use crate::init::{Note, Severity};

/// The most places in the project's files to try raising the version in.
const MAX_PLACES: usize = 8;

/// A string, by its key and its text.
type Spelled = (String, String);

/// Runs the script with a raised version, and puts expressions into the strings that change.
/// Returns the fields of `[project]` that got any.
pub fn follow_project_version(survey: &mut Survey) -> Result<BTreeSet<String>> {
    let observations = with_new_numbers(survey);
    let version_table = survey.first_answer().tables["tool"]["version"].clone();
    let version = survey.first_answer().version().to_owned();
    let parsed = version.parse::<Version>().ok();
    let Some(parsed) = parsed.filter(|_| version != MARKED_VERSION) else {
        return Ok(BTreeSet::new());
    };

    let mut templates = HashMap::new();
    let mut notes = Vec::new();
    if let Some((raised, first)) = find_source(survey, &parsed)? {
        let others = observations.par_iter().map(|(observation, _)| {
            if observation.scenario.is_empty() {
                return Ok(Some(first.clone()));
            }
            let run = (survey.probe)(&raising(survey, observation, &raised))?;
            Ok(run.answer.ok())
        });
        let others: Vec<_> = others.collect::<Result<_>>()?;
        for ((_, old), new) in observations.iter().zip(others) {
            if let Some(new) = new {
                compare(old, &new, &mut templates, &mut notes);
            }
        }
        notes.extend(note_of_stage(survey, &raised, &first)?);
        correct_version_file(survey, &version_table, &first.tables["tool"]["version"]);
    }

    let mut fields = BTreeSet::new();
    let template_of = |leaf: &Leaf| templates.get(&spelled(leaf)).filter(|_| may_follow(leaf));
    for answer in survey.answers_mut() {
        for leaf in leaves(&answer.tables) {
            let is_in_project = leaf.pointer.starts_with("/project/");
            if template_of(&leaf).is_some() && is_in_project {
                fields.extend(leaf.pointer.split('/').nth(2).map(str::to_owned));
            } else if template_of(&leaf).is_none() && is_frozen_macro(&leaf, &version) {
                let text = format!(
                    "the macro {} is fixed at {}; if that is the project's version, \
                     write `{{{{ project.version }}}}`",
                    leaf.key, leaf.text
                );
                notes.push(Note::new(Severity::Stale, text));
            }
        }
        rewrite_leaves(&mut answer.tables, |leaf| template_of(leaf).cloned());
    }
    survey.notes.extend(notes);
    Ok(fields)
}

/// The note on what the script does otherwise for a pre-release. `first` is the first answer with
/// the version `raised`.
fn note_of_stage(survey: &Survey, raised: &RaisedVersion, first: &Answer) -> Result<Option<Note>> {
    let origin = &survey.observations[0];
    let stages = match origin.reads.names_alpha_or_beta {
        true => &["rc1.dev0", "a1", "b1"][..],
        false => &["rc1.dev0"],
    };
    let runs = stages.par_iter().map(|stage| {
        let raised = RaisedVersion {
            stage,
            ..raised.clone()
        };
        (survey.probe)(&raising(survey, origin, &raised))
    });
    let runs: Vec<_> = runs.collect::<Result<_>>()?;
    let mut answers = runs.into_iter().filter_map(|run| run.answer.ok());
    // What the numbers change, or the time, has been followed or noted already.
    let changing = &facts::of(&survey.first_answer().tables) ^ &facts::of(&first.tables);
    let is_known = |fact: &Fact| {
        let is_value = matches!(fact.part, Part::Whole(_));
        let has_place = |it: &Fact| it.table == fact.table && it.path == fact.path;
        (is_value && changing.iter().any(has_place))
            || fact.texts().iter().any(|it| it.contains(&raised.new))
    };
    Ok(answers.find_map(|other| note_of_branch(first, &other, is_known)))
}

/// The note on how the answers for two versions differ, apart from the facts that are `explained`.
fn note_of_branch(one: &Answer, other: &Answer, explained: impl Fn(&Fact) -> bool) -> Option<Note> {
    let mut changed = &facts::of(&one.tables) ^ &facts::of(&other.tables);
    changed.retain(|fact| fact.affects_build() && !explained(fact));
    let text = format!(
        "setup.py builds otherwise for a version like {}, and the manifest keeps today's case for {}; \
         write a condition on `project.version`",
        other.version(),
        facts::summary(&changed)
    );
    (!changed.is_empty() && one.stopped_build == other.stopped_build)
        .then(|| Note::new(Severity::Stale, text))
}

/// Several files may state today's version, but only its source states the raised one.
fn correct_version_file(survey: &mut Survey, guessed: &Json, raised: &Json) {
    if !guessed["file"].is_string() || !raised["file"].is_string() {
        return;
    }
    for answer in survey.answers_mut() {
        if let Some(Json::Object(table)) = answer.tables.pointer_mut("/tool/version")
            && table.get("file") == guessed.get("file")
        {
            for key in ["file", "pattern", "format"] {
                match raised.get(key) {
                    Some(value) => table.insert(key.to_owned(), value.clone()),
                    None => table.shift_remove(key),
                };
            }
        }
    }
}

fn spelled(leaf: &Leaf) -> Spelled {
    (leaf.key.to_owned(), leaf.text.to_owned())
}

/// Whether the string has a number, in a place where a version may be.
fn may_follow(leaf: &Leaf) -> bool {
    const PASSED_OVER: [&str; 8] = [
        "/project/name",
        "/project/version",
        "/project/readme",
        "/project/requires-python",
        "/project/classifiers",
        "/project/license",
        "/tool/version",
        "/tool/cuda",
    ];
    leaf.text.contains(|it: char| it.is_ascii_digit())
        && !PASSED_OVER.iter().any(|it| leaf.pointer.starts_with(it))
        && !["sources", "uses", "std", "abi3"].contains(&leaf.key)
}

fn is_frozen_macro(leaf: &Leaf, version: &str) -> bool {
    leaf.pointer.contains("/defines/")
        && version.contains('.')
        && leaf.text.trim_matches('"') == version
}

/// The first answer, and the fewest others that have all the strings with numbers between them.
fn with_new_numbers<'a>(survey: &'a Survey) -> Vec<(&'a Observation, &'a Answer)> {
    let mut known = HashSet::new();
    let brings_new = |(observation, answer): &(&Observation, &Answer)| {
        let count = known.len();
        known.extend(
            leaves(&answer.tables)
                .iter()
                .filter(|it| may_follow(it))
                .map(spelled),
        );
        known.len() > count || observation.scenario.is_empty()
    };
    survey.answered().filter(brings_new).collect()
}

fn raising(survey: &Survey, observation: &Observation, raised: &RaisedVersion) -> Request {
    Request {
        raised_version: Some(raised.clone()),
        ..survey.request_of(observation)
    }
}

/// Finds the place where the version can be raised, and gives the first answer with it raised.
fn find_source(survey: &Survey, version: &Version) -> Result<Option<(RaisedVersion, Answer)>> {
    // A number changes its count of digits, so that padding shows. The major one only grows.
    let raised_number = |(index, number): (usize, &u64)| match (index, number) {
        (0, _) => number + 20,
        (_, 0..10) => 25 + 2 * index as u64,
        _ => 5 + 2 * index.min(2) as u64,
    };
    let release = version.release();
    let first = &survey.observations[0];
    let mut raised = RaisedVersion {
        old: Version::new(release.iter()).to_string(),
        new: Version::new(release.iter().enumerate().map(raised_number)).to_string(),
        files: first.reads.files.clone(),
        place: 0,
        stage: "",
    };
    loop {
        let run = (survey.probe)(&raising(survey, first, &raised))?;
        if let Ok(answer) = run.answer
            && answer.version() != survey.first_answer().version()
        {
            return Ok(Some((raised, answer)));
        }
        raised.place += 1;
        if raised.place >= run.reads.version_places.min(MAX_PLACES) {
            return Ok(None);
        }
    }
}

/// Adds a template for each string that differs between the answers, or else a note.
fn compare(
    old: &Answer,
    new: &Answer,
    templates: &mut HashMap<Spelled, String>,
    notes: &mut Vec<Note>,
) {
    let pieces = pieces(old, new);
    let mut changed_texts = HashSet::new();
    for leaf in leaves(&old.tables).iter().filter(|it| may_follow(it)) {
        let raised = new.tables.pointer(&leaf.pointer).and_then(|it| it.as_str());
        if raised == Some(leaf.text) {
            continue;
        }
        match raised.and_then(|it| align(leaf.text, it, &pieces, &mut HashSet::new())) {
            Some(template) => drop(templates.insert(spelled(leaf), template)),
            None => notes.push(changing_value_note(leaf.key, leaf.text)),
        }
        changed_texts.extend([leaf.text].into_iter().chain(raised));
    }
    let has_changed_text = |fact: &Fact| fact.texts().iter().any(|it| changed_texts.contains(it));
    notes.extend(note_of_branch(old, new, has_changed_text));
}

/// An expression, with its value for the old version and for the new one.
struct Piece {
    expression: String,
    old: String,
    new: String,
}

/// The ways in which scripts spell a version or its parts. The likelier come first.
fn pieces(old: &Answer, new: &Answer) -> Vec<Piece> {
    // With CUDA, xbuild adds a label that the script's version did not have.
    let whole = if old.has_cuda() {
        "project.public_version"
    } else {
        "project.version"
    };
    let pairs = spellings(old.version(), whole).into_iter();
    let pairs = pairs.zip(spellings(new.version(), whole));
    let pieces = pairs.map(|((expression, old), (_, new))| Piece {
        expression,
        old,
        new,
    });
    pieces.filter(|piece| piece.old != piece.new).collect()
}

/// Each expression with its value for `version`.
fn spellings(version: &str, whole: &str) -> Vec<(String, String)> {
    let release = version.parse::<Version>().map(|it| it.release().to_vec());
    let release = release.unwrap_or_default();
    let number = |index: usize| u128::from(release.get(index).copied().unwrap_or(0));
    let [major, minor, patch] = [0, 1, 2].map(number);
    let public = version.split('+').next().unwrap_or(version);

    let mut found = vec![
        (whole.to_owned(), version.to_owned()),
        ("project.public_version".to_owned(), public.to_owned()),
    ];
    for (high, low) in [(1_000_000, 1000), (10_000, 100), (1000, 10), (100, 10)] {
        let sum = format!("project.major * {high} + project.minor * {low} + project.patch");
        found.push((sum, (major * high + minor * low + patch).to_string()));
    }
    for (name, number) in [("major", major), ("minor", minor), ("patch", patch)] {
        let padded = |format: &str| format!("'%{format}' | format(project.{name})");
        found.extend([
            (format!("project.{name}"), number.to_string()),
            (padded("03d"), format!("{number:03}")),
            (padded("02d"), format!("{number:02}")),
            (padded("02x"), format!("{number:02x}")),
            (padded("02X"), format!("{number:02X}")),
        ]);
    }
    let joined = format!("{major}{minor}{patch}")
        .parse::<u128>()
        .unwrap_or(0);
    let expression = "(project.major ~ project.minor ~ project.patch) | int";
    found.push((expression.to_owned(), joined.to_string()));
    found
}

/// A template that gives `old` for the old version and `new` for the new one. `dead_ends` holds the
/// lengths of the pairs of rests for which there is none.
fn align(
    old: &str,
    new: &str,
    pieces: &[Piece],
    dead_ends: &mut HashSet<(usize, usize)>,
) -> Option<String> {
    let mut template = String::new();
    let mut rests = (old, new);
    while rests.0 != rests.1 {
        if !dead_ends.insert((rests.0.len(), rests.1.len())) {
            return None;
        }
        for piece in pieces {
            if let Some(old) = rests.0.strip_prefix(&piece.old)
                && let Some(new) = rests.1.strip_prefix(&piece.new)
                && let Some(rest) = align(old, new, pieces, dead_ends)
            {
                // A brace just before the expression would be taken for its own.
                let open = if template.ends_with('{') {
                    " {{-"
                } else {
                    "{{"
                };
                return Some(format!("{template}{open} {} }}}}{rest}", piece.expression));
            }
        }
        let character = rests.0.chars().next()?;
        rests = (
            &rests.0[character.len_utf8()..],
            rests.1.strip_prefix(character)?,
        );
        template.push(character);
    }
    Some(template + rests.0)
}

/// Puts expressions into the strings that spell whichever version of Python or CUDA a run was shown.
/// Returns the fields of `[project]` that got any.
pub fn follow_axis(survey: &mut Survey, axis: &Axis) -> BTreeSet<String> {
    let prefix = if *axis == Axis::Python {
        "python"
    } else {
        "deps.cuda"
    };
    let [major_code, minor_code] = ["major", "minor"].map(|it| format!("{{{{ {prefix}.{it} }}}}"));
    // Each template of `leaf`, with the text that it replaces there.
    let candidates = |observation: &Observation, leaf: &Leaf| {
        let Some(Choice::Version(major, minor)) = observation.seen.get(axis) else {
            return Vec::new();
        };
        let forms = [
            (
                format!("{major}.{minor}"),
                format!("{major_code}.{minor_code}"),
            ),
            (
                format!("{major}{minor}"),
                format!("{major_code}{minor_code}"),
            ),
            (major.to_string(), major_code.clone()),
            (minor.to_string(), minor_code.clone()),
        ];
        let forms = forms
            .into_iter()
            .filter(|(text, _)| leaf.text.contains(text));
        let template = |(text, code): (String, String)| {
            ((leaf.key.to_owned(), leaf.text.replace(&text, &code)), text)
        };
        forms.map(template).collect()
    };

    // One version may be named for its own sake, and so may two, as in a choice between them.
    let mut texts: HashMap<Spelled, HashSet<String>> = HashMap::new();
    for (observation, answer) in survey.answered() {
        for leaf in leaves(&answer.tables).iter().filter(|it| may_follow(it)) {
            for (template, text) in candidates(observation, leaf) {
                texts.entry(template).or_default().insert(text);
            }
        }
    }
    let mut fields = BTreeSet::new();
    for index in 0..survey.observations.len() {
        let observation = &survey.observations[index];
        let Ok(mut tables) = observation.answer.as_ref().map(|it| it.tables.clone()) else {
            continue;
        };
        rewrite_leaves(&mut tables, |leaf| {
            let mut templates = candidates(observation, leaf).into_iter().map(|it| it.0);
            let followed = templates.find(|it| texts.get(it).is_some_and(|texts| texts.len() > 2));
            followed.map(|(_, template)| template)
        });
        if let Ok(answer) = &mut survey.observations[index].answer {
            let changed = entries(&tables["project"])
                .filter(|(field, value)| answer.tables["project"][field] != **value);
            fields.extend(changed.map(|(field, _)| field.clone()));
            answer.tables = tables;
        }
    }
    fields
}
