//! Turns JSON into TOML that is laid out as a person would write it.

use serde_json::{Map, Value as Json};
use toml_edit::{Array, ArrayOfTables, InlineTable, Item, Table, Value};

/// A list or table that is longer than this on one line is written on several.
const MAX_INLINE_LENGTH: usize = 90;

/// How the objects in a table, and its lists of objects, are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Nesting {
    /// Under headers of their own: `[table.key]` and `[[table.key]]`.
    Sections,
    /// After their keys, unless they are long.
    Inline,
}

pub fn table(fields: &Map<String, Json>, nesting: Nesting) -> Table {
    let mut table: Table = fields
        .iter()
        .map(|(key, json)| (key, item(key, json, nesting)))
        .collect();
    // An implicit table gets a header only if it has plain keys. An empty one must get its header.
    table.set_implicit(!fields.is_empty());
    table
}

/// The TOML for the field `key` of a table.
pub fn item(key: &str, json: &Json, nesting: Nesting) -> Item {
    let inline = inline_value(json);
    let is_long = inline.to_string().len() > MAX_INLINE_LENGTH;
    let wants_section = nesting == Nesting::Sections;
    match (json, inline) {
        (Json::Object(branches), _) if key == "if" => Item::Table(dotted_branches(branches)),
        (Json::Object(fields), _) if wants_section || is_long => {
            Item::Table(table(fields, Nesting::Inline))
        }
        (Json::Array(items), _) if wants_section && items.iter().any(Json::is_object) => {
            let objects = items.iter().filter_map(Json::as_object);
            let tables = objects.map(|fields| table(fields, Nesting::Inline));
            Item::ArrayOfTables(ArrayOfTables::from_iter(tables))
        }
        (_, Value::Array(list)) if is_long => toml_edit::value(one_item_per_line(list)),
        (_, inline) => Item::Value(inline),
    }
}

/// The branches of an `if`, written with dotted keys: `if.cuda.sources = [...]`.
fn dotted_branches(branches: &Map<String, Json>) -> Table {
    let mut branches = table(branches, Nesting::Sections);
    branches.set_dotted(true);
    for (_, branch) in branches.iter_mut() {
        if let Some(branch) = branch.as_table_mut() {
            branch.set_dotted(true);
        }
    }
    branches
}

fn one_item_per_line(mut list: Array) -> Array {
    for item in list.iter_mut() {
        item.decor_mut().set_prefix("\n    ");
    }
    list.set_trailing_comma(true);
    list.set_trailing("\n");
    list
}

fn inline_value(json: &Json) -> Value {
    match json {
        Json::Bool(flag) => (*flag).into(),
        Json::String(text) => text.into(),
        Json::Array(items) => Array::from_iter(items.iter().map(inline_value)).into(),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(key, json)| (key, inline_value(json)));
            InlineTable::from_iter(fields).into()
        }
        Json::Number(_) | Json::Null => json.to_string().into(),
    }
}
