//! Writes the facts of all answers as one `[tool.xbuild]`, and checks that it gives each one back.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value as Json, json};

use super::answer::{Answer, MARKED_VERSION};
use super::conditions::{Condition, Model};
use super::facts::{self, FIXED_SECTIONS, Fact, ListPlace, PROJECT, Part, Table, entries};
use super::observations::Survey;
use super::scenario::describe;
use super::spelling::{Spelling, quoted, tie_switches_to_cuda};
use super::variables::Usage;
use crate::init::{Note, Severity};
use crate::manifest::{Preview, ProjectFiles, has_expression};
use crate::sys::env::Env;

/// The fields of `[project]` that `metadata` cannot give, or that are read from a file anyway.
const STATIC_FIELDS: [&str; 3] = ["name", "version", "readme"];

/// The content of `[tool.xbuild]` for all the scenarios of `survey`.
pub fn merged_tool(
    survey: &mut Survey,
    env: &Env,
    files: &dyn ProjectFiles,
) -> Result<Map<String, Json>> {
    let tied = tie_switches_to_cuda(survey);
    let model = Model::learn(survey);
    let mut fixed = fixed_sections(survey);
    let spelling = Spelling::new(survey, &model, &tied, &fixed["features"]);
    add_features(&mut fixed, &spelling, survey);

    let checker = Checker {
        survey,
        spelling: &spelling,
        declared: Vec::from_iter(entries(&fixed["features"]).map(|(name, _)| name.clone())),
        preview: Preview::new(env, files)?,
    };
    // A branch adds to the end of a list. Where that changes its meaning, items get conditions.
    let mut written = write(survey, &model, &spelling, &BTreeSet::new());
    let mut mismatches = checker.mismatches(&written)?;
    if !mismatches.is_empty() {
        let lists = mismatches.into_iter().map(|(list, _)| list).collect();
        written = write(survey, &model, &spelling, &lists);
        mismatches = checker.mismatches(&written)?;
    }
    for ((table, path), case) in mismatches {
        let text = format!(
            "{case}, setup.py gives {table} another `{}` than the manifest, \
             and no condition was found for that",
            path.join(".")
        );
        survey.notes.push(Note::new(Severity::Wrong, text));
    }

    // The tables keep the order that the script's first answer has them in.
    let mut tool = written.tool;
    tool.extend(entries(&fixed).map(|(key, value)| (key.clone(), value.clone())));
    let mut ordered = Map::new();
    for (key, _) in entries(&survey.first_answer().tables["tool"]) {
        ordered.extend(tool.shift_remove_entry(key));
    }
    ordered.extend(tool);
    Ok(ordered)
}

/// Moves the fields of `[project]` that are not the same in all answers, or that `is_computed`, to
/// `metadata`, which can have conditions and expressions.
pub fn make_fields_dynamic(survey: &mut Survey, computed: &BTreeSet<String>) {
    let first = &survey.first_answer().tables["project"];
    let mut varying = IndexMap::new();
    for (observation, answer) in survey.answered() {
        let project = &answer.tables["project"];
        for (field, _) in entries(first).chain(entries(project)) {
            if first[field] != project[field] || computed.contains(field) {
                let case = describe(&observation.scenario);
                varying.entry(field.clone()).or_insert(case);
            }
        }
    }

    let first = first.clone();
    for (field, case) in varying {
        let is_static = STATIC_FIELDS.contains(&field.as_str());
        if is_static {
            let text = format!("{case}, setup.py gives the project another {field}");
            survey.notes.push(Note::new(Severity::Stale, text));
        }
        for answer in survey.answers_mut() {
            let tables = &mut answer.tables;
            if is_static {
                tables["project"][&field] = first[&field].clone();
            } else if let Some(value) = remove(&mut tables["project"], &field) {
                remove(&mut tables["tool"]["metadata"], &format!("{field}-file"));
                tables["tool"]["metadata"][&field] = value;
            }
        }
    }
}

fn remove(object: &mut Json, key: &str) -> Option<Json> {
    object.as_object_mut()?.shift_remove(key)
}

/// The tables that get no conditions, with what any answer has in them. The first answer wins.
fn fixed_sections(survey: &Survey) -> Json {
    fn fill(base: &mut Json, addition: &Json) {
        match (base, addition) {
            (base @ Json::Null, _) => *base = addition.clone(),
            (Json::Object(fields), Json::Object(more)) => {
                for (key, value) in more {
                    fill(fields.entry(key).or_insert(Json::Null), value);
                }
            }
            (Json::Array(items), Json::Array(more)) => {
                let new = Vec::from_iter(more.iter().filter(|it| !items.contains(it)).cloned());
                items.extend(new);
            }
            _ => {}
        }
    }
    let mut fixed = json!({});
    for (observation, answer) in survey.answered() {
        for (kind, table) in entries(&answer.tables["tool"]) {
            if kind == "version" && !observation.scenario.is_empty() {
                if let Some(label) = table.get("local") {
                    fill(&mut fixed[kind]["local"], label);
                }
            } else if FIXED_SECTIONS.contains(&kind.as_str()) {
                fill(&mut fixed[kind], table);
            }
        }
    }
    add_version_variable(&mut fixed, survey);
    fixed
}

fn add_version_variable(fixed: &mut Json, survey: &Survey) {
    let version = survey.first_answer().version();
    let mut usages = survey.usages.iter();
    if let Some((name, _)) = usages.find(|(_, usage)| **usage == Usage::Version) {
        let has_source = ["file", "git"]
            .iter()
            .any(|key| fixed["version"].get(key).is_some());
        fixed["version"]["env"] = name.as_str().into();
        if !has_source && version != MARKED_VERSION {
            fixed["version"]["default"] = version.into();
        }
    }
}

fn add_features(fixed: &mut Json, spelling: &Spelling, survey: &Survey) {
    let mut features = spelling.features.clone();
    for (name, table) in entries(&fixed["features"]) {
        // That some other scenario links CUDA does not make it the default.
        if name != "cuda" || survey.first_answer().has_cuda() {
            features.entry(name).or_insert(table.clone());
        }
    }
    remove(fixed, "features");
    if !features.is_empty() {
        fixed["features"] = features.into();
    }
}

struct Written {
    /// `[tool.xbuild]`, without the fixed sections.
    tool: Map<String, Json>,
    /// The item and the condition behind each text like `{{ '-Os' if small }}`.
    conditional_items: HashMap<String, (String, String)>,
}

/// Writes the facts of `model`. In the `inline` lists, conditions stand on the items.
fn write(
    survey: &Survey,
    model: &Model,
    spelling: &Spelling,
    inline: &BTreeSet<ListPlace>,
) -> Written {
    let defaults = defaults(survey, model);
    let mut tables: IndexMap<&Table, Json> = IndexMap::new();
    let mut conditional_items = HashMap::new();
    for (fact, condition) in &model.facts {
        if fact.is_fixed() || fact.table.kind == PROJECT {
            continue;
        }
        let mut place = tables.entry(&fact.table).or_insert(json!({}));
        let is_conditional = !condition.is_always() && !defaults.contains(fact);
        let mut test = is_conditional.then(|| spelling.condition(condition));
        let mut words = match &fact.part {
            Part::Exists => continue,
            Part::Words(words, _) => words.clone(),
            Part::Whole(_) => Vec::new(),
        };
        if !words.is_empty()
            && inline.contains(&(fact.table.clone(), fact.path.clone()))
            && let Some(test) = test.take()
        {
            for word in &mut words {
                let text = format!("{{{{ {} if {test} }}}}", as_expression(word));
                let item = std::mem::replace(word, text.clone());
                conditional_items.insert(text, (item, test.clone()));
            }
        }

        if let Some(test) = test {
            place = &mut place["if"][test];
        }
        for key in &fact.path {
            // Answers may disagree on whether a value is a table. The check will tell.
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[key];
        }
        match (&fact.part, place) {
            (Part::Whole(value), place @ Json::Null) => *place = value.clone(),
            (Part::Whole(_), _) => {}
            (_, Json::Array(items)) => items.extend(words.into_iter().map(Json::from)),
            (_, place) => *place = words.into(),
        }
    }

    let mut tool = json!({});
    for (table, mut fields) in tables {
        if let Some(branches) = remove(&mut fields, "if") {
            fields["if"] = branches;
        }
        if let Some(condition) = model.facts.get(&Fact::existence_of(table)) {
            add_when(&mut fields, condition, spelling);
        }
        match (&table.name, &mut tool) {
            (None, Json::Object(root)) if table.kind.is_empty() => {
                root.extend(entries(&fields).map(|(key, value)| (key.clone(), value.clone())));
            }
            (None, tool) => tool[&table.kind] = fields,
            (Some(_), tool) => match &mut tool[&table.kind] {
                Json::Array(list) => list.push(fields),
                list => *list = json!([fields]),
            },
        }
    }
    Written {
        tool: tool.as_object().cloned().unwrap_or_default(),
        conditional_items,
    }
}

/// The first answer's values that need no condition, since every other answer replaces them.
fn defaults(survey: &Survey, model: &Model) -> IndexSet<Fact> {
    let answers = Vec::from_iter(survey.answered().map(|(_, it)| (it, facts::of(&it.tables))));
    let is_replaced = |fact: &Fact| {
        // A list in a branch would be appended.
        let replaces = |other: &Fact| {
            let is_single = matches!(&other.part, Part::Whole(value) if !value.is_array());
            other.table == fact.table
                && other.path == fact.path
                && (is_single || other.key().ends_with("archs"))
        };
        let table = Fact::existence_of(&fact.table);
        let has_table = |(answer, facts): &&(&Answer, IndexSet<Fact>)| match fact.table.name {
            Some(_) => facts.contains(&table),
            None => fact.table.kind != "cuda" || answer.reads_cuda_table(),
        };
        let mut answers = answers.iter().filter(has_table);
        answers.all(|(_, facts)| facts.iter().any(replaces))
    };
    let conditional = answers[0]
        .1
        .iter()
        .filter(|it| !model.facts[*it].is_always());
    conditional.filter(|it| is_replaced(it)).cloned().collect()
}

fn add_when(table: &mut Json, condition: &Condition, spelling: &Spelling) {
    let Some(fields) = table.as_object_mut().filter(|_| !condition.is_always()) else {
        return;
    };
    let test = spelling.condition(condition);
    let test = match fields.shift_remove("when") {
        Some(Json::String(own)) => format!("({own}) and ({test})"),
        _ => test,
    };
    fields.shift_insert(fields.len().min(1), "when".to_owned(), test.into());
}

/// A string of the manifest as one Jinja expression.
fn as_expression(text: &str) -> String {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("{{")
        && let Some((code, after)) = after.split_once("}}")
    {
        pieces.extend((!before.is_empty()).then(|| quoted(before)));
        pieces.push(format!("({})", code.trim()));
        rest = after;
    }
    pieces.extend((!rest.is_empty() || !has_expression(text)).then(|| quoted(rest)));
    pieces.join(" ~ ")
}

/// Applies the written conditions as a build would, and compares the result with each answer.
struct Checker<'a> {
    survey: &'a Survey<'a>,
    spelling: &'a Spelling<'a>,
    /// All features. Those that no variable switches count as on.
    declared: Vec<String>,
    preview: Preview<'a>,
}

impl Checker<'_> {
    /// Each value that comes out wrong, with the first scenario in which it does.
    fn mismatches(&self, written: &Written) -> Result<IndexMap<ListPlace, String>> {
        let mut mismatches = IndexMap::new();
        for (observation, answer) in self.survey.answered() {
            let mut names =
                Map::from_iter(self.declared.iter().map(|it| (it.clone(), true.into())));
            names.extend(
                self.spelling
                    .names_in(&observation.scenario, answer.has_cuda()),
            );

            let mut expected = self.preview.tables(&answer.tables["tool"], &names)?;
            let mut found = self.preview.tables(&written.tool.clone().into(), &names)?;
            self.apply_item_conditions(&mut found, written, &names)?;
            if !answer.reads_cuda_table() {
                remove(&mut found, "cuda");
            }
            for section in FIXED_SECTIONS {
                remove(&mut expected, section);
            }

            let case = match describe(&observation.scenario) {
                case if case.is_empty() => "on this machine".to_owned(),
                case => case,
            };
            for place in differences(expected, found) {
                mismatches.entry(place).or_insert(case.clone());
            }
        }
        Ok(mismatches)
    }

    fn apply_item_conditions(
        &self,
        json: &mut Json,
        written: &Written,
        names: &Map<String, Json>,
    ) -> Result<()> {
        match json {
            Json::Array(items) => {
                for mut item in std::mem::take(items) {
                    self.apply_item_conditions(&mut item, written, names)?;
                    match item
                        .as_str()
                        .and_then(|it| written.conditional_items.get(it))
                    {
                        Some((word, test)) if self.preview.holds(test, names)? => {
                            items.push(word.as_str().into());
                        }
                        Some(_) => {}
                        None => items.push(item),
                    }
                }
            }
            Json::Object(fields) => {
                for value in fields.values_mut() {
                    self.apply_item_conditions(value, written, names)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The places where two tables of `[tool.xbuild]` mean different things.
fn differences(one: Json, other: Json) -> BTreeSet<ListPlace> {
    let one = facts::of(&json!({ "tool": one }));
    let other = facts::of(&json!({ "tool": other }));
    let is_empty = |fact: &&Fact| matches!(&fact.part, Part::Whole(it) if *it == json!([]) || *it == json!({}));
    let changed = one.symmetric_difference(&other).filter(|it| !is_empty(it));
    let mut places = BTreeSet::from_iter(changed.map(|it| (it.table.clone(), it.path.clone())));

    let other_orders = facts::orders(&other);
    for (family, order) in facts::orders(&one) {
        if other_orders.get(&family) != Some(&order) {
            places.insert(family.0);
        }
    }
    places
}
