//! Takes an answer's tables apart into facts, each of which a manifest can put under a condition.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexSet;
use serde_json::{Map, Value as Json};

use super::answer::leaves;

/// The tables of `[tool.xbuild]` that are settled before conditions can read every name, or that
/// do no harm where they are not needed. They get no conditions.
pub const FIXED_SECTIONS: [&str; 5] = ["features", "version", "torch", "dependency", "sdist"];
/// The `kind` of the facts of `[project]`.
pub const PROJECT: &str = "project";
/// The keys that tell a table from others in its list. The first of these that it has counts.
const NAMING_KEYS: [&str; 8] = [
    "name", "each", "path", "output", "outputs", "dest", "scheme", "source",
];
/// The lists that mean something only as a whole.
const WHOLE_LISTS: [&str; 5] = ["archs", "only-archs", "std", "run", "args"];

/// A table that can have `if` branches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Table {
    /// Its key in `[tool.xbuild]`. Empty for that table itself.
    pub kind: String,
    /// For one of a list of tables: its name, and how many before it have the same.
    pub name: Option<(String, usize)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fact {
    pub table: Table,
    /// The keys that lead from the table to the value.
    pub path: Vec<String>,
    pub part: Part,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// The table is there.
    Exists,
    Whole(Json),
    /// An item of a list, or a flag with its argument, and how many equal ones come before it.
    Words(Vec<String>, usize),
}

impl Fact {
    pub fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    pub fn is_fixed(&self) -> bool {
        FIXED_SECTIONS.contains(&self.table.kind.as_str())
    }

    /// Whether it bears on what is built or installed, and does not only describe the project.
    pub fn affects_build(&self) -> bool {
        match self.table.kind.as_str() {
            PROJECT | "metadata" => self.path[0].ends_with("dependencies"),
            _ => !self.is_fixed(),
        }
    }

    pub fn existence_of(table: &Table) -> Self {
        Self {
            table: table.clone(),
            path: Vec::new(),
            part: Part::Exists,
        }
    }

    /// The strings of its value, and the name of its table.
    pub fn texts(&self) -> Vec<&str> {
        let mut texts = match &self.part {
            Part::Exists => Vec::new(),
            Part::Whole(value) => leaves(value).into_iter().map(|it| it.text).collect(),
            Part::Words(words, _) => words.iter().map(String::as_str).collect(),
        };
        texts.extend(self.table.name.iter().map(|(name, _)| name.as_str()));
        texts
    }

    /// The fact without its table, such as `cflags -msse2`.
    pub fn briefly(&self) -> String {
        match &self.part {
            Part::Exists => self.table.to_string(),
            Part::Whole(Json::Bool(true)) => self.path.join("."),
            Part::Whole(value) => format!("{} = {value}", self.path.join(".")),
            Part::Words(words, _) => format!("{} {}", self.path.join("."), words.join(" ")),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.name, self.kind.as_str()) {
            (Some((name, _)), kind) => write!(f, "the {kind} {name}"),
            (None, "") => write!(f, "[tool.xbuild]"),
            (None, kind) => write!(f, "`{kind}`"),
        }
    }
}

/// The facts of an object with `project` and `tool`, in their order there.
pub fn of(tables: &Json) -> IndexSet<Fact> {
    let mut facts = IndexSet::new();
    let section = |kind: &str| Table {
        kind: kind.to_owned(),
        name: None,
    };
    for (key, value) in entries(&tables["project"]) {
        add(&mut facts, &section(PROJECT), vec![key.clone()], value);
    }
    for (kind, value) in entries(&tables["tool"]) {
        match value {
            Json::Array(items) if items.iter().any(Json::is_object) => {
                for fields in items.iter().filter_map(Json::as_object) {
                    add_listed_table(&mut facts, kind, fields);
                }
            }
            Json::Object(fields) if kind != "if" => {
                for (key, value) in fields {
                    add(&mut facts, &section(kind), vec![key.clone()], value);
                }
            }
            _ => add(&mut facts, &section(""), vec![kind.clone()], value),
        }
    }
    facts
}

pub fn entries(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}

fn add_listed_table(facts: &mut IndexSet<Fact>, kind: &str, fields: &Map<String, Json>) {
    let name = match NAMING_KEYS.iter().find_map(|key| fields.get(*key)) {
        Some(Json::String(name)) => name.clone(),
        other => other.map(Json::to_string).unwrap_or_default(),
    };
    let mut table = Table {
        kind: kind.to_owned(),
        name: None,
    };
    for earlier in 0.. {
        table.name = Some((name.clone(), earlier));
        if facts.insert(Fact::existence_of(&table)) {
            break;
        }
    }
    for (key, value) in fields {
        add(facts, &table, vec![key.clone()], value);
    }
}

fn add(facts: &mut IndexSet<Fact>, table: &Table, path: Vec<String>, value: &Json) {
    let key = path.last().map_or("", String::as_str);
    let fact = |part| Fact {
        table: table.clone(),
        path: path.clone(),
        part,
    };
    let is_list_of_words = |items: &[Json]| {
        !items.is_empty() && items.iter().all(Json::is_string) && !WHOLE_LISTS.contains(&key)
    };
    match value {
        Json::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                let path = path.iter().chain([key]).cloned().collect();
                add(facts, table, path, value);
            }
        }
        Json::Array(items) if is_list_of_words(items) => {
            for words in with_arguments(key, items.iter().filter_map(Json::as_str)) {
                let mut earlier = 0;
                while !facts.insert(fact(Part::Words(words.clone(), earlier))) {
                    earlier += 1;
                }
            }
        }
        _ => drop(facts.insert(fact(Part::Whole(value.clone())))),
    }
}

/// The items of the list `key`, with each flag's argument beside it, as in `-framework IOKit`.
fn with_arguments<'a>(key: &str, items: impl Iterator<Item = &'a str>) -> Vec<Vec<String>> {
    let is_argument_of = |flag: &str, word: &str| {
        let passes_on = ["-Xcompiler", "-Xlinker", "-Xptxas", "-Xclang", "-mllvm"].contains(&flag)
            || matches!(flag, "-Xpreprocessor" | "--compiler-options");
        let is_input = word.ends_with(".a") || word.ends_with(".o") || word.contains("| split");
        passes_on || (flag.starts_with('-') && !word.starts_with('-') && !is_input)
    };
    let mut groups: Vec<Vec<String>> = Vec::new();
    for item in items {
        match groups.last_mut() {
            Some(group)
                if key.ends_with("flags")
                    && group.len() == 1
                    && is_argument_of(&group[0], item) =>
            {
                group.push(item.to_owned());
            }
            _ => groups.push(vec![item.to_owned()]),
        }
    }
    groups
}

/// A list, by its table and its path there.
pub type ListPlace = (Table, Vec<String>);

/// The items whose order matters, in that order, by their list and what they have in common.
pub fn orders(facts: &IndexSet<Fact>) -> BTreeMap<(ListPlace, String), Vec<&[String]>> {
    let mut orders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for fact in facts {
        if let Part::Words(words, _) = &fact.part
            && let Some(family) = family(fact.key(), &words[0])
        {
            let list = (fact.table.clone(), fact.path.clone());
            orders.entry((list, family)).or_default().push(&words[..]);
        }
    }
    orders
}

/// What `item` has in common with the items of its list that it overrides, hides or must follow.
fn family(key: &str, item: &str) -> Option<String> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|it| item.starts_with(it));
    let family = match key {
        "include-dirs" | "library-dirs" | "libraries" => "",
        "sources" | "from" | "inputs" if item.contains(['!', '*']) => {
            let pattern = item.trim_start_matches('!');
            pattern.rsplit_once('/').map_or("", |(dir, _)| dir)
        }
        "ldflags" if !item.starts_with('-') || starts(&["-l", "-L", "-Wl,-B"]) => "",
        "ldflags" if item.contains("archive") || item.contains("as-needed") => "",
        _ if !key.ends_with("flags") => return None,
        _ if starts(&["-I", "-i"]) => "-I",
        _ if starts(&["-O", "-g"]) && !starts(&["-gencode"]) => &item[..2],
        _ => return Some(item.split('=').next()?.replacen("no-", "", 1)),
    };
    Some(family.to_owned())
}

/// Names the first few of `facts`, for a note.
pub fn summary<'a>(facts: impl IntoIterator<Item = &'a Fact>) -> String {
    const SHOWN: usize = 5;
    let facts = Vec::from_iter(facts);
    let comes_with_table = |fact: &Fact| {
        fact.part != Part::Exists && facts.contains(&&Fact::existence_of(&fact.table))
    };
    let named = facts.iter().filter(|fact| !comes_with_table(fact));
    let names = IndexSet::<String>::from_iter(named.map(|fact| fact.briefly()));
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(String::as_str)).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
