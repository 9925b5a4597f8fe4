//! Takes a build target's table apart into settings, and puts settings together again.
//!
//! Tables merge key by key, and `defines` macro by macro. So each key and each macro has a sequence
//! of settings that is independent of the others. Moving the start of such a sequence into a table
//! that merges earlier leaves the sequence, and so the result, as it was.

use indexmap::IndexMap;
use serde_json::Value;

use crate::init::proposed_table::{Table, append, branch, child, items, layers};

/// The lists that targets may share the start of.
const SHARED_LISTS: [&str; 11] = [
    "uses",
    "include-dirs",
    "library-dirs",
    "libraries",
    "cflags",
    "cxxflags",
    "nvccflags",
    "ldflags",
    "swigflags",
    "cythonflags",
    "allow-undefined",
];
/// The other keys that targets may share, each as a whole.
const SHARED_VALUES: [&str; 6] = ["defines", "std", "language", "rdc", "precompile", "ctypes"];

/// A value that a table gives to a key, or a few items that it adds to a list.
#[derive(Clone, PartialEq)]
pub struct Setting {
    conditions: Vec<String>,
    key: String,
    /// The entry of `defines` that this is.
    macro_name: Option<String>,
    value: Value,
}

impl Setting {
    /// About how many characters it takes to write.
    pub fn size(&self) -> usize {
        let conditions: usize = self.conditions.iter().map(String::len).sum();
        let name = self.macro_name.as_ref().unwrap_or(&self.key);
        conditions + name.len() + self.value.to_string().len()
    }

    fn is_list_part(&self) -> bool {
        self.value.is_array() && SHARED_LISTS.contains(&self.key.as_str())
    }

    fn sequence(&self) -> SequenceName {
        // `F` and `F(x)` define the same macro.
        let name = self.macro_name.as_ref().and_then(|it| it.split('(').next());
        (self.key.clone(), name.map(str::to_owned))
    }
}

/// A key, and for `defines` a macro.
pub type SequenceName = (String, Option<String>);

/// The settings of a table, by sequence. Each has its position in the table.
#[derive(Clone, Default)]
pub struct Settings(IndexMap<SequenceName, Vec<(usize, Setting)>>);

impl Settings {
    /// `None` if the table has a branch with a `when`, which would be parted from what it guards.
    pub fn of(table: &Table) -> Option<Self> {
        let mut settings = Self::default();
        let mut position = 0;
        for layer in layers(table) {
            if !layer.conditions.is_empty() && layer.table.contains_key("when") {
                return None;
            }
            for (key, value) in layer.table.iter().filter(|(key, _)| *key != "if") {
                for (macro_name, value) in parts(key, value) {
                    let setting = Setting {
                        conditions: layer.conditions.iter().map(|&it| it.to_owned()).collect(),
                        key: key.clone(),
                        macro_name,
                        value,
                    };
                    let sequence = settings.0.entry(setting.sequence()).or_default();
                    sequence.push((position, setting));
                    position += 1;
                }
            }
        }
        Some(settings)
    }

    pub fn to_table(&self) -> Table {
        let mut in_order = Vec::from_iter(self.0.values().flatten());
        in_order.sort_by_key(|(position, _)| position);
        let mut table = Table::new();
        for (_, setting) in in_order {
            let conditions = setting.conditions.iter();
            let layer = conditions.fold(&mut table, |table, it| branch(table, it));
            let value = setting.value.clone();
            if let Some(name) = &setting.macro_name {
                child(layer, &setting.key).insert(name.clone(), value);
            } else if setting.is_list_part() {
                append(layer, &setting.key, items(&value).to_vec());
            } else {
                layer.insert(setting.key.clone(), value);
            }
        }
        table
    }

    pub fn size(&self) -> usize {
        self.0.values().flatten().map(|(_, it)| it.size()).sum()
    }

    pub fn sequences(&self) -> impl Iterator<Item = &SequenceName> {
        self.0.keys()
    }

    /// How many settings at the start of a sequence can be shared with `other`.
    pub fn shared_length(&self, other: &Self, name: &SequenceName) -> usize {
        let (Some(ours), Some(theirs)) = (self.0.get(name), other.0.get(name)) else {
            return 0;
        };
        let pairs = ours.iter().zip(theirs);
        let equal = pairs
            .take_while(|(ours, theirs)| ours.1 == theirs.1)
            .count();
        let only_appends = ours.iter().chain(theirs).all(|(_, it)| it.is_list_part());
        let is_whole = equal == ours.len() && equal == theirs.len();
        let key = name.0.as_str();
        let is_shared = SHARED_LISTS.contains(&key) || SHARED_VALUES.contains(&key);
        if is_shared && (only_appends || is_whole) {
            equal
        } else {
            0
        }
    }

    /// What this and each of `others` start their sequences with.
    pub fn shared_with(&self, others: &[&Self]) -> Self {
        let mut shared = self.clone();
        shared.0.retain(|name, sequence| {
            let lengths = others.iter().map(|other| self.shared_length(other, name));
            sequence.truncate(lengths.min().unwrap_or_default());
            !sequence.is_empty()
        });
        shared
    }

    /// Removes what `shared_with` returned.
    pub fn remove(&mut self, shared: &Self) {
        self.0.retain(|name, sequence| {
            sequence.drain(..shared.0.get(name).map_or(0, Vec::len));
            !sequence.is_empty()
        });
    }
}

/// The values of the settings that a key makes, each with its macro's name if it has one.
fn parts(key: &str, value: &Value) -> Vec<(Option<String>, Value)> {
    match value {
        Value::Object(macros) if key == "defines" => {
            let macros = macros.clone().into_iter();
            macros.map(|(name, value)| (Some(name), value)).collect()
        }
        Value::Array(list) if SHARED_LISTS.contains(&key) => {
            let is_flags = key.ends_with("flags");
            let groups = list.chunk_by(|flag, next| is_flags && is_value_of(flag, next));
            groups.map(|group| (None, group.into())).collect()
        }
        _ => vec![(None, value.clone())],
    }
}

/// Whether `next` belongs to `flag`, as in `-include a.h`. A reader expects them in one list.
fn is_value_of(flag: &Value, next: &Value) -> bool {
    let passes_on = [
        "-Xclang",
        "-Xcompiler",
        "-Xlinker",
        "-Xpreprocessor",
        "-Xptxas",
    ];
    flag.as_str().is_some_and(|it| passes_on.contains(&it))
        || next.as_str().is_some_and(|it| !it.starts_with(['-', '{']))
}
