//! Gives the manifest a glob wherever the script would take a file that the project adds.

use anyhow::Result;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde_json::Value as Json;

use super::answer::{Answer, Leaf, Listings, Request, leaves};
use super::observations::Survey;
use crate::init::{Note, Severity};

/// The keys whose values are lists of files.
const LIST_KEYS: [&str; 2] = ["sources", "from"];

/// Runs the script with a twin beside each file that it lists. Returns the patterns of which each
/// file is an extension, with the lines that list them.
pub fn follow(survey: &mut Survey) -> Result<IndexMap<String, String>> {
    // Answers that name the same files need one run between them.
    let mut requests = IndexMap::new();
    for (observation, answer) in survey.answered() {
        if !answer.listings.used.is_empty() {
            requests.entry(named_files(answer)).or_insert(Request {
                twinned: answer.listings.used.keys().cloned().collect(),
                ..survey.doubting(observation)
            });
        }
    }
    let runs = Vec::from_iter(requests.values()).into_par_iter();
    let runs: Vec<_> = runs.map(survey.probe).collect::<Result<_>>()?;

    let mut one_table_each = IndexMap::new();
    let mut unfollowed = IndexMap::new();
    for (files, run) in requests.keys().zip(runs) {
        let mut alike = Vec::from_iter(survey.answers_mut().filter(|it| named_files(it) == *files));
        let Some(plain) = alike.first() else {
            continue;
        };
        match run.answer {
            Ok(twinned) if twinned.stopped_build == plain.stopped_build => {
                for answer in &mut alike {
                    replace_lists(&mut answer.tables["tool"], &twinned.listings);
                }
                one_table_each.extend(twinned.listings.one_table_each);
                unfollowed.extend(twinned.listings.unfollowed);
            }
            _ => unfollowed.extend(
                plain
                    .listings
                    .used
                    .first()
                    .map(|(a, b)| (a.clone(), b.clone())),
            ),
        }
    }
    let notes = unfollowed.iter();
    let notes = notes.map(|(pattern, line)| unfollowed_note(pattern, line));
    survey.notes.extend(notes);
    Ok(one_table_each)
}

pub fn unfollowed_note(pattern: &str, line: &str) -> Note {
    let text = format!(
        "{line} chooses among the files {pattern} by a rule that the manifest lacks; \
         when you add such a file, see that `sources`, `each` or `from` treats it alike"
    );
    Note::new(Severity::Stale, text)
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
