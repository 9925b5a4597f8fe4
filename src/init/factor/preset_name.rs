//! Finds a name for a preset that tells the reader what it is for.

use serde_json::Value;

use crate::init::proposed_table::{Table, in_any_branch, strings};

/// The keys whose values may name a preset, from the most telling.
const TELLING_KEYS: [&str; 7] = [
    "uses",
    "libraries",
    "defines",
    "language",
    "cflags",
    "cxxflags",
    "include-dirs",
];
const MAX_LENGTH: usize = 20;

/// A name that is not `taken`, for a `preset` that the targets named `members` have and `others`
/// lack: a word that sets their names apart, or else one of the preset's values.
pub fn choose(members: &[&str], others: &[&str], preset: &Table, taken: &Table) -> String {
    let has = |name: &&str, word: &str| words(name).any(|it| it == word);
    let mut candidates = Vec::from_iter(members.iter().take(1).flat_map(|name| words(name)));
    candidates.retain(|word| {
        members.iter().all(|it| has(it, word)) && !others.iter().any(|it| has(it, word))
    });

    for value in TELLING_KEYS.iter().flat_map(|it| in_any_branch(preset, it)) {
        let texts = match value {
            Value::Object(macros) => macros.keys().map(String::as_str).collect(),
            _ => strings(value),
        };
        let plain = texts.into_iter().filter(|text| !text.contains("{{"));
        candidates.extend(plain.map(|it| Vec::from_iter(words(&it.replace('+', "x"))).join("-")));
    }

    let numbered = (2..).map(|number| format!("common-{number}"));
    let mut names = candidates
        .into_iter()
        .chain(["common".to_owned()])
        .chain(numbered);
    let is_free = |name: &String| !taken.contains_key(name) && name != "if" && name != "when";
    names
        .find(|name| (2..=MAX_LENGTH).contains(&name.len()) && is_free(name))
        .expect("the numbers do not end")
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let parts = text.split(|it: char| !it.is_ascii_alphanumeric());
    parts.filter(|it| !it.is_empty()).map(str::to_lowercase)
}
