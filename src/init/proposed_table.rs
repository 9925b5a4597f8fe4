//! Reads and edits the tables of a `ProposedManifest`, which are JSON until they are written.

use serde_json::{Map, Value};

pub type Table = Map<String, Value>;

/// The keys of `[tool.xbuild]` that list build targets.
pub const TARGET_KINDS: [&str; 3] = ["library", "extension", "executable"];

/// A table or one of its `if` branches.
pub struct Layer<'a> {
    /// The conditions of the branches that lead here, from the outermost.
    pub conditions: Vec<&'a str>,
    pub table: &'a Table,
}

/// `table` and then its branches at every depth, in the order in which they merge.
pub fn layers(table: &Table) -> Vec<Layer<'_>> {
    let mut found = vec![Layer {
        conditions: Vec::new(),
        table,
    }];
    let branches = table.get("if").and_then(Value::as_object);
    for (condition, branch) in branches.into_iter().flatten() {
        for mut layer in branch.as_object().map(layers).unwrap_or_default() {
            layer.conditions.insert(0, condition);
            found.push(layer);
        }
    }
    found
}

/// The values that `key` has in `table` and in its branches.
pub fn in_any_branch<'a>(table: &'a Table, key: &str) -> Vec<&'a Value> {
    let layers = layers(table).into_iter();
    layers.filter_map(|layer| layer.table.get(key)).collect()
}

/// The items of a list. Any other value is a list of one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        other => std::slice::from_ref(other),
    }
}

/// The strings in a list, or the one string that stands for it.
pub fn strings(value: &Value) -> Vec<&str> {
    items(value).iter().filter_map(Value::as_str).collect()
}

/// The table under `key`, which is made if there is none.
pub fn child<'a>(table: &'a mut Table, key: &str) -> &'a mut Table {
    let value = table.entry(key).or_insert(Value::Null);
    if !value.is_object() {
        *value = Table::new().into();
    }
    value.as_object_mut().expect("it was just made a table")
}

/// The branch of `table` for `condition`, which is made if there is none.
pub fn branch<'a>(table: &'a mut Table, condition: &str) -> &'a mut Table {
    child(child(table, "if"), condition)
}

/// Adds to the list under `key`, which is made if there is none.
pub fn append(table: &mut Table, key: &str, more: impl IntoIterator<Item = impl Into<Value>>) {
    let list = table.entry(key).or_insert(Value::Array(Vec::new()));
    if let Value::Array(list) = list {
        list.extend(more.into_iter().map(Into::into));
    }
}

/// `text`, escaped so that neither the manifest nor a template reads its braces as Jinja.
pub fn literal(text: &str) -> String {
    let mut escaped = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match characters.next_if(|next| character == '{' && "{%#".contains(*next)) {
            Some(next) => escaped += &format!("{{{{ '{{{next}' }}}}"),
            None => escaped.push(character),
        }
    }
    escaped
}

/// `text` as a string within an expression.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}
