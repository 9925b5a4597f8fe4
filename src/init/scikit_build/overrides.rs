//! Turns the settings and their overrides into changes that merge as `if` branches do.
//!
//! An override replaces a list or a table unless it says `inherit`, where a branch adds to it. So
//! what an override replaces gets the opposite of the override's condition.

use serde_json::Value;

use super::condition::Condition;
use super::override_tests::TestReader;
use super::{Conversion, unconverted};
use crate::init::Severity;
use crate::init::proposed_table::{Table, items};

/// The settings whose value is a table that an override may add to.
const TABLES: [&str; 4] = [
    "cmake.define",
    "sdist.force-include",
    "wheel.force-include",
    "wheel.packages",
];

/// A value for one setting. It adds to an earlier list or table, and replaces any other value.
#[derive(Clone)]
pub struct Change {
    /// The setting's dotted name, such as `cmake.args`.
    pub key: String,
    pub condition: Condition,
    pub value: Value,
}

/// The settings in `table` that matter, by their dotted names and in today's spelling.
pub fn flatten(table: &Value) -> Table {
    let mut settings = Table::new();
    for (name, value) in table.as_object().into_iter().flatten() {
        match value {
            _ if name == "if" || name == "inherit" => {}
            Value::Object(group) => {
                let entries = group.iter();
                settings.extend(entries.map(|(key, it)| (format!("{name}.{key}"), it.clone())));
            }
            _ => settings.extend([(name.clone(), value.clone())]),
        }
    }
    settings.retain(|key, _| !unconverted::is_without_effect(key));
    let renamed = settings
        .into_iter()
        .map(|(key, value)| match (key.as_str(), &value) {
            ("cmake.targets", _) => ("build.targets".to_owned(), value),
            ("cmake.minimum-version", Value::String(oldest)) => {
                ("cmake.version".to_owned(), format!(">={oldest}").into())
            }
            _ => (key, value),
        });
    renamed.collect()
}

/// The value of a setting where no override applies.
pub fn unconditional<'a>(changes: &'a [Change], key: &str) -> Option<&'a Value> {
    let mut changes = changes.iter().rev();
    let change = changes.find(|it| it.key == key && it.condition == Condition::Always)?;
    Some(&change.value)
}

impl Conversion<'_> {
    /// All the settings, in the order in which they apply.
    pub(super) fn changes(&mut self) -> Vec<Change> {
        let table = &self.document["tool"]["scikit-build"];
        let mut settings =
            Table::from_iter([("wheel.packages".to_owned(), self.default_packages())]);
        settings.extend(flatten(table));
        let mut changes = Vec::from_iter(settings.into_iter().map(|(key, value)| Change {
            key,
            condition: Condition::Always,
            value,
        }));

        for entry in items(&table["overrides"]) {
            let settings = flatten(entry);
            let mut reader = TestReader {
                declared: &table["config-setting"],
                notes: Vec::new(),
            };
            let condition = reader.condition(&entry["if"]);
            if !settings.is_empty() {
                for note in reader.notes {
                    self.note(note.severity, note.text);
                }
            }
            if condition == Condition::Never {
                continue;
            }
            for (key, value) in settings {
                let inherit = key
                    .split('.')
                    .fold(&entry["inherit"], |table, it| &table[it]);
                let inherit = match key.as_str() {
                    // A build requirement does no harm where it is not needed.
                    "build.requires" => "append",
                    _ => inherit.as_str().unwrap_or("none"),
                };
                let condition = condition.clone();
                self.apply(
                    &mut changes,
                    Change {
                        key,
                        condition,
                        value,
                    },
                    inherit,
                );
            }
        }
        changes.retain(|change| change.condition != Condition::Never);
        changes
    }

    /// Adds an override's `change`. `inherit` is "none", "append" or "prepend".
    fn apply(&mut self, changes: &mut Vec<Change>, mut change: Change, mut inherit: &str) {
        let earlier = changes.iter_mut();
        let mut earlier = Vec::from_iter(
            earlier.filter(|it| it.key == change.key && it.condition != Condition::Never),
        );
        let is_collection = change.value.is_array() || TABLES.contains(&change.key.as_str());

        if let [base] = &earlier[..]
            && base.condition == Condition::Always
            && is_collection
        {
            if inherit == "prepend" {
                change.value = joined(change.value, &base.value);
                inherit = "none";
            }
            if let Some(more) = beyond(&base.value, &change.value).filter(|_| inherit == "none") {
                change.value = more;
                inherit = "append";
            }
        } else if inherit == "prepend" && !earlier.is_empty() {
            let key = &change.key;
            let text = format!("what an override prepends to `{key}` now comes last");
            self.note(Severity::Check, text);
        }

        let is_always = change.condition == Condition::Always;
        if inherit == "none" && (is_collection || is_always) {
            for old in &mut earlier {
                old.condition = Condition::all([old.condition.clone(), change.condition.negated()]);
            }
        } else if is_always && earlier.iter().any(|it| it.condition != Condition::Always) {
            // A table's own keys merge before its branches, and this must come after them.
            change.condition = Condition::expression("true");
        } else if let (true, Some(base)) = (is_always, earlier.first_mut()) {
            base.value = joined(base.value.take(), &change.value);
            return;
        }
        changes.push(change);
    }
}

/// Two lists or two tables as one.
fn joined(mut first: Value, second: &Value) -> Value {
    match (&mut first, second.clone()) {
        (Value::Array(list), Value::Array(more)) => list.extend(more),
        (Value::Object(table), Value::Object(more)) => table.extend(more),
        (_, other) => return other,
    }
    first
}

/// What has to be added to `base` to give `whole`, if adding can give it.
fn beyond(base: &Value, whole: &Value) -> Option<Value> {
    match (base, whole) {
        (Value::Array(base), Value::Array(whole)) => Some(whole.strip_prefix(&base[..])?.into()),
        (Value::Object(base), Value::Object(whole)) => {
            let mut more = whole.clone();
            more.retain(|key, value| base.get(key) != Some(value));
            base.keys()
                .all(|key| whole.contains_key(key))
                .then(|| more.into())
        }
        _ => None,
    }
}
