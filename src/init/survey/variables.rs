//! Decides from a run with a marker in a variable which other values to try.

use super::answer::VariableRead;
use super::scenario::Choice;
use crate::manifest::parse_switch;

/// A variable that is compared with more words is asked about only these many.
const MAX_WORDS: usize = 8;

/// What a variable is to the script.
#[derive(Clone, Debug, PartialEq)]
pub enum Usage {
    /// It turns something on or off, and `flipped` is the value that changes the default.
    Switch { default: bool, flipped: Choice },
    /// It is compared with words, or its text is used.
    Text { ignores_case: bool },
    /// It gives the project's version.
    Version,
    /// It gives the label of that version.
    Label,
}

/// The script's words for on and off, which include those of distutils' `strtobool`.
fn as_switch(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "t" => Some(true),
        "f" | "" => Some(false),
        other => parse_switch(other),
    }
}

/// If the variable is a switch, the ways in which it may be one. The likelier comes first.
pub fn possible_switches(read: &VariableRead) -> Option<Vec<Usage>> {
    let states: Option<Vec<bool>> = read.compared.iter().map(|it| as_switch(it)).collect();
    let states = states.filter(|_| !read.is_copied)?;
    if states.is_empty() && !read.is_number {
        return Some(vec![Usage::Switch {
            default: false,
            flipped: Choice::AnyText,
        }]);
    }

    let switch = |default: bool| {
        let mut words = read.compared.iter().filter(|word| !word.is_empty());
        let word = words.find(|word| as_switch(word) == Some(!default));
        let usual = if default { "0" } else { "1" };
        Usage::Switch {
            default,
            flipped: Choice::word(word.map_or(usual, String::as_str)),
        }
    };
    let knows_only_off = !states.is_empty() && !states.contains(&true);
    Some(
        match read
            .default
            .as_deref()
            .filter(|it| !it.is_empty())
            .and_then(as_switch)
        {
            Some(default) => vec![switch(default)],
            None => vec![switch(knows_only_off), switch(!knows_only_off)],
        },
    )
}

/// The values to try, besides the marker.
pub fn values_to_try(read: &VariableRead) -> Vec<Choice> {
    if let Some(switches) = possible_switches(read) {
        let flipped = |usage| match usage {
            Usage::Switch { flipped, .. } => Some(flipped),
            _ => None,
        };
        return switches.into_iter().filter_map(flipped).collect();
    }
    let words = read.compared.iter().filter(|word| !word.is_empty());
    words.take(MAX_WORDS).map(|it| Choice::word(it)).collect()
}
