//! Finds a name for a preset that tells the reader what it is for.

use serde_json::Value;

use crate::init::proposed_table::{Table, in_any_branch, strings};

/// The keys whose values may name a preset, from the most telling.
const TELLING_KEYS: [&str; 7] = [
    "uses",
    "libraries",
    "language",
    "cflags",
    "cxxflags",
    "defines",
    "include-dirs",
];
const MAX_LENGTH: usize = 20;

/// The words that tell a build target from others.
pub struct Traits {
    /// Those of its name, and then the values that its `when` compares with.
    words: Vec<String>,
}

impl Traits {
    pub fn of(table: &Table) -> Self {
        let text = |key| table.get(key).and_then(Value::as_str).unwrap_or_default();
        let compared = text("when").split("== '").skip(1);
        let values = compared.filter_map(|it| it.split('\'').next()).map(as_name);
        Self {
            words: words(text("name")).chain(values).collect(),
        }
    }
}

/// A name that is not `taken`, for a `preset` that `members` have and `others` lack: a word that the
/// members have and few others do, or else one of the preset's values.
pub fn choose(members: &[&Traits], others: &[&Traits], preset: &Table, taken: &Table) -> String {
    let count = |users: &[&Traits], word| users.iter().filter(|it| it.words.contains(word)).count();
    let telling = members
        .iter()
        .take(1)
        .flat_map(|it| &it.words)
        .filter(|word| {
            let elsewhere = count(others, word);
            count(members, word) == members.len()
                && elsewhere <= members.len()
                && elsewhere * 2 <= others.len()
        });
    let mut candidates = Vec::from_iter(telling.cloned());
    // The rarest word tells the most.
    candidates.sort_by_key(|word| others.iter().filter(|it| it.words.contains(word)).count());
    if members.len() > others.len() {
        candidates.push("common".to_owned());
    }

    for value in TELLING_KEYS.iter().flat_map(|it| in_any_branch(preset, it)) {
        let texts = match value {
            Value::Object(macros) => macros.keys().map(String::as_str).collect(),
            _ => strings(value),
        };
        let plain = texts.into_iter().filter(|text| !text.contains("{{"));
        candidates.extend(plain.map(as_name));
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

fn as_name(text: &str) -> String {
    Vec::from_iter(words(&text.replace('+', "x"))).join("-")
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let parts = text.split(|it: char| !it.is_ascii_alphanumeric());
    parts.filter(|it| !it.is_empty()).map(str::to_lowercase)
}
