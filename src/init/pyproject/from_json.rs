//! Turns JSON into TOML that is laid out as a person would write it.
//!
//! A value stays on its key's line if it fits. Otherwise a list gets a line for each item, and a
//! table a line for each key. Only TOML 1.0 is written, since pip must read the file too.

use serde_json::Value as Json;
use toml_edit::{Array, ArrayOfTables, InlineTable, Item, Key, Table, Value};

use crate::init::proposed_table::Table as JsonTable;

/// The most columns that a line should have.
const WIDTH: usize = 120;
const INDENT: &str = "    ";
/// A condition that is longer than this is not repeated on each line of its branch.
const MAX_REPEATED_CONDITION: usize = 40;
/// From this many tables on, a list of them may be written with a line for each.
const MANY_TABLES: usize = 5;
/// How many of an inline table's lists are considered for spreading over lines.
const MAX_SPREAD_LISTS: usize = 6;
/// The keys whose tables are keyed by a condition or a glob, and read best with dots:
/// `if.cuda.sources = [...]`.
const DOTTED_KEYS: [&str; 2] = ["if", "files"];

/// A field of `[project]`. A long table gets a header, as is usual there.
pub fn project_field(key: &str, json: &Json) -> Item {
    match (json, entry(0, key, json)) {
        (Json::Object(fields), Item::Table(_)) => {
            let nested = fields
                .iter()
                .map(|(key, json)| (key, project_field(key, json)));
            Item::Table(with_header(nested.collect()))
        }
        (_, item) => item,
    }
}

/// `[tool.xbuild]`, whose tables get headers of their own.
pub fn settings(fields: &JsonTable) -> Table {
    let entries = fields.iter().map(|(key, json)| {
        let item = match json {
            Json::Object(presets) if key == "presets" => Item::Table(settings(presets)),
            Json::Object(fields) if key != "if" => Item::Table(section(fields)),
            Json::Array(items) if items.iter().any(Json::is_object) => list_of_tables(items),
            _ => entry(0, key, json),
        };
        (key, item)
    });
    with_header(entries.collect())
}

/// Whether these tables are many and small, and so get about a line each in place of a header each.
pub fn are_written_as_rows(tables: &[Json]) -> bool {
    let rows = Vec::from_iter(tables.iter().map(row));
    let lines: usize = rows.iter().map(line_count).sum();
    rows.len() >= MANY_TABLES && lines <= 2 * rows.len() && rows.iter().all(row_fits)
}

/// Whether `table` can be written without a header.
pub fn can_be_a_row(table: &Json) -> bool {
    row_fits(&row(table))
}

fn list_of_tables(items: &[Json]) -> Item {
    if are_written_as_rows(items) {
        return toml_edit::value(one_item_per_line(items.iter().map(row).collect(), ""));
    }
    let tables = items.iter().filter_map(Json::as_object).map(section);
    Item::ArrayOfTables(ArrayOfTables::from_iter(tables))
}

fn section(fields: &JsonTable) -> Table {
    with_header(entries(0, fields))
}

fn with_header(mut table: Table) -> Table {
    // An implicit table gets a header only if it has plain keys. An empty one must get its header.
    table.set_implicit(!table.is_empty());
    table
}

/// The keys of a table, each of which is written after `column` characters of dotted keys.
fn entries(column: usize, fields: &JsonTable) -> Table {
    let entries = fields.iter();
    entries
        .map(|(key, json)| (key, entry(column, key, json)))
        .collect()
}

fn entry(column: usize, key: &str, json: &Json) -> Item {
    let inline = inline_value(json);
    let key_end = column + key_width(key);
    let fits = key_end + " = ".len() + width(&inline.to_string()) <= WIDTH;
    match json {
        Json::Object(fields) if fields.is_empty() => Item::Value(inline),
        Json::Object(branches) if DOTTED_KEYS.contains(&key) => {
            dotted(branch_entries(key_end + 1, branches, column == 0))
        }
        Json::Object(fields) if !fits => dotted(entries(key_end + 1, fields)),
        Json::Array(items) if !fits => {
            let rows = Array::from_iter(items.iter().map(row));
            toml_edit::value(one_item_per_line(rows, ""))
        }
        _ => Item::Value(inline),
    }
}

/// The branches of an `if`, or the tables of `files`. Their order counts, and a table with a header
/// is written after those without. So once one has a header, the rest do too.
fn branch_entries(column: usize, branches: &JsonTable, may_have_headers: bool) -> Table {
    let mut table = Table::new();
    let mut has_header = false;
    for (condition, branch) in branches {
        let mut item = entry(column, condition, branch);
        if let Json::Object(fields) = branch {
            let is_long = item.is_table() && key_width(condition) > MAX_REPEATED_CONDITION;
            has_header |= may_have_headers && is_long;
            if has_header {
                item = Item::Table(section(fields));
            } else if fields.len() == 1 {
                item = dotted(entries(column + key_width(condition) + 1, fields));
            }
        }
        table.insert(condition, item);
    }
    table
}

fn dotted(mut table: Table) -> Item {
    table.set_dotted(true);
    Item::Table(table)
}

/// An item of a list that has a line for each. An inline table can go on to another line only
/// within a list, so a long one spreads those of its lists that make it fit in the fewest lines.
fn row(json: &Json) -> Value {
    let inline = inline_value(json);
    let list_count = lists_in(&mut inline.clone()).len().min(MAX_SPREAD_LISTS);
    let spread = |chosen: usize| {
        let mut value = inline.clone();
        for (index, list) in lists_in(&mut value).into_iter().enumerate() {
            if index < list_count && chosen & (1 << index) != 0 {
                *list = one_item_per_line(list.clone(), INDENT);
            }
        }
        value
    };
    let fitting = (0..1 << list_count).map(spread).filter(row_fits);
    fitting.min_by_key(line_count).unwrap_or(inline)
}

fn lists_in(value: &mut Value) -> Vec<&mut Array> {
    match value {
        Value::Array(list) => vec![list],
        Value::InlineTable(table) => {
            // The names of presets belong beside the target's.
            let fields = table.iter_mut().filter(|(key, _)| key.get() != "presets");
            fields.flat_map(|(_, value)| lists_in(value)).collect()
        }
        _ => Vec::new(),
    }
}

fn row_fits(row: &Value) -> bool {
    let text = format!("{INDENT}{row},");
    text.lines().all(|line| width(line) <= WIDTH)
}

fn line_count(value: &Value) -> usize {
    value.to_string().lines().count()
}

/// `indent` is that of the line on which the list starts.
fn one_item_per_line(mut list: Array, indent: &str) -> Array {
    for item in list.iter_mut() {
        item.decor_mut().set_prefix(format!("\n{indent}{INDENT}"));
    }
    list.set_trailing_comma(true);
    list.set_trailing(format!("\n{indent}"));
    list
}

fn inline_value(json: &Json) -> Value {
    match json {
        Json::Bool(flag) => (*flag).into(),
        Json::String(text) => text.into(),
        Json::Array(items) => Array::from_iter(items.iter().map(inline_value)).into(),
        Json::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, json)| (key, inline_field(key, json)));
            InlineTable::from_iter(fields).into()
        }
        Json::Number(_) | Json::Null => match json.as_i64() {
            Some(number) => number.into(),
            None => json.to_string().into(),
        },
    }
}

/// The value of `key` within an inline table.
fn inline_field(key: &str, json: &Json) -> Value {
    let mut value = inline_value(json);
    if let Some(branches) = value.as_inline_table_mut()
        && DOTTED_KEYS.contains(&key)
    {
        branches.set_dotted(!branches.is_empty());
        for (_, branch) in branches.iter_mut() {
            if let Some(branch) = branch.as_inline_table_mut() {
                branch.set_dotted(branch.len() == 1);
            }
        }
    }
    value
}

fn key_width(key: &str) -> usize {
    width(&Key::new(key).display_repr())
}

fn width(text: &str) -> usize {
    text.chars().count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toml_edit::DocumentMut;

    use super::*;

    /// The text for `tool`, checked to say the same in the same order of conditions.
    fn written(tool: &Json) -> String {
        let text = DocumentMut::from(settings(tool.as_object().unwrap())).to_string();
        assert_eq!(toml::from_str::<Json>(&text).unwrap(), *tool, "{text}");
        assert!(text.lines().all(|line| width(line) <= WIDTH), "{text}");
        text
    }

    #[test]
    fn many_small_targets_get_a_line_each() {
        let small = |name| json!({"name": name, "sources": ["a.c"], "if": {"x": {"std": "c11"}}});
        let mut targets = Vec::from(["a", "b", "c", "d"].map(small));
        assert!(written(&json!({"extension": targets})).contains("[[extension]]"));

        let sources = ["x", "y"].map(|letter| letter.repeat(50));
        targets.push(json!({"name": "e", "sources": sources, "cflags": ["-g"]}));
        let text = written(&json!({"extension": targets}));
        let lines = Vec::from_iter(text.lines());
        let first = r#"    { name = "a", sources = ["a.c"], if.x.std = "c11" },"#;
        assert_eq!(lines[1], first);
        assert_eq!(lines[5], r#"    { name = "e", sources = ["#);
        assert_eq!(lines[8..], [r#"    ], cflags = ["-g"] },"#, "]"]);
    }

    #[test]
    fn branches_keep_their_order_however_they_are_written() {
        let long = "platform.os == 'linux' and platform.arch == 'x86_64'";
        let flags = ["-a", "-b"].map(|flag| flag.repeat(20));
        let branches = json!({
            "cuda": {"uses": ["cublas"]},
            "mpi": {"uses": ["mpi"], "defines": {"MPI": true}},
            long: {"cflags": flags, "std": "c11"},
            "debug": {"cflags": ["-g"]},
        });
        let text = written(&json!({"defaults": {"if": branches}}));
        let expected = format!(
            "[defaults]\nif.cuda.uses = [\"cublas\"]\n\
             if.mpi = {{ uses = [\"mpi\"], defines = {{ MPI = true }} }}\n\n\
             [defaults.if.\"{long}\"]\ncflags = {flags:?}\nstd = \"c11\"\n\n\
             [defaults.if.debug]\ncflags = [\"-g\"]\n"
        );
        assert_eq!(text, expected);
    }

    #[test]
    fn a_long_table_gets_a_line_for_each_key() {
        let (a, b) = ("A".repeat(60), "B".repeat(60));
        let text = written(&json!({"presets": {"x": {"defines": {&a: true, &b: 1}}}}));
        let expected = format!("[presets.x]\ndefines.{a} = true\ndefines.{b} = 1\n");
        assert_eq!(text, expected);
    }
}
