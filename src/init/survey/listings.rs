//! Gives the manifest a glob wherever the script would take a file that the project adds.

use anyhow::Result;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde_json::Value as Json;

use super::answer::{Answer, Leaf, Listings, Request, leaves};
use super::facts::{self, Fact};
use super::observations::{Observation, Survey};
use crate::init::{Note, Severity};

/// The keys whose values are lists of files.
const LIST_KEYS: [&str; 2] = ["sources", "from"];
/// What the name of each added file has in it.
const TWIN_MARKER: &str = "xbuildtwin";

/// What the runs with added files have shown, by the files that an answer names.
pub struct Twinned(IndexMap<Vec<String>, Listings>);

impl Twinned {
    /// Runs the script with a twin beside each file that it lists.
    pub fn ask(survey: &Survey) -> Result<Self> {
        // Answers that name the same files need one run between them.
        let mut cases = IndexMap::new();
        for case @ (_, answer) in survey.answered() {
            cases.entry(named_files(answer)).or_insert(case);
        }
        let cases = Vec::from_iter(cases).into_par_iter();
        let found = cases.map(|(files, (observation, plain))| {
            Ok((files, with_twins(survey, observation, plain)?))
        });
        let found: Vec<_> = found.collect::<Result<_>>()?;
        Ok(Self(found.into_iter().collect()))
    }

    /// Puts the globs into the answers. Returns the patterns of which each file is an extension, with
    /// the lines that list them.
    pub fn follow(self, survey: &mut Survey) -> IndexMap<String, String> {
        for answer in survey.answers_mut() {
            if let Some(listings) = self.0.get(&named_files(answer)) {
                replace_lists(&mut answer.tables["tool"], listings);
            }
        }
        let mut one_table_each = IndexMap::new();
        let mut unfollowed = IndexMap::new();
        for listings in self.0.into_values() {
            one_table_each.extend(listings.one_table_each);
            // One note serves all the patterns of a line.
            for (pattern, line) in listings.unfollowed {
                unfollowed.entry(line).or_insert(pattern);
            }
        }
        let notes = unfollowed
            .iter()
            .map(|(line, pattern)| unfollowed_note(pattern, line));
        survey.notes.extend(notes);
        one_table_each
    }
}

/// The listings of `observation`, whose answer is `plain`, once the script has been shown twins.
fn with_twins(survey: &Survey, observation: &Observation, plain: &Answer) -> Result<Listings> {
    let Some((pattern, line)) = plain.listings.used.first() else {
        return Ok(plain.listings.clone());
    };
    let run = (survey.probe)(&Request {
        twinned: plain.listings.used.keys().cloned().collect(),
        ..survey.doubting(observation)
    })?;
    let (is_followed, mut listings) = match run.answer {
        Ok(twinned) if twinned.stopped_build == plain.stopped_build => {
            (differ_only_in_files(plain, &twinned), twinned.listings)
        }
        _ => (false, plain.listings.clone()),
    };
    if !is_followed && listings.unfollowed.is_empty() {
        listings.unfollowed.insert(pattern.clone(), line.clone());
    }
    Ok(listings)
}

pub fn unfollowed_note(pattern: &str, line: &str) -> Note {
    let text = format!(
        "{line} treats the files {pattern} by a rule that the manifest lacks; \
         when you add such a file, run `xbuild init --compare` or check the manifest"
    );
    Note::new(Severity::Stale, text)
}

/// False if the script also takes a macro from the files, or gives some of them flags.
fn differ_only_in_files(plain: &Answer, twinned: &Answer) -> bool {
    let is_of_files = |fact: &Fact| {
        LIST_KEYS.contains(&fact.key())
            || ["exclude", "packages"].contains(&fact.key())
            || fact.table.to_string().to_lowercase().contains(TWIN_MARKER)
    };
    let changed = &facts::of(&plain.tables) ^ &facts::of(&twinned.tables);
    changed
        .iter()
        .all(|fact| is_of_files(fact) || !fact.affects_build())
}

fn named_files(answer: &Answer) -> Vec<String> {
    let is_file = |leaf: &Leaf| LIST_KEYS.contains(&leaf.key);
    let files = leaves(&answer.tables["tool"]).into_iter().filter(is_file);
    files.map(|leaf| leaf.text.to_owned()).collect()
}

fn replace_lists(tool: &mut Json, listings: &Listings) {
    let kinds = tool.as_object_mut().into_iter().flatten();
    let tables = kinds.filter_map(|(_, it)| it.as_array_mut()).flatten();
    for table in tables {
        for key in LIST_KEYS {
            if let Some(list) = table.get_mut(key)
                && let Some((_, globs)) =
                    (listings.lists.iter()).find(|(plain, _)| *list == Json::from(&plain[..]))
            {
                *list = globs[..].into();
            }
        }
    }
}
