//! Gathers small extensions that have the same `when` under one `if`, so that each fits on a line.

use indexmap::IndexMap;
use serde_json::Value;

use crate::init::proposed_table::{Table, append, branch};
use crate::init::pyproject::are_written_as_rows;

pub fn gather_extensions(tool: &mut Table) {
    let Some(Value::Array(extensions)) = tool.get_mut("extension") else {
        return;
    };
    let mut groups = IndexMap::<_, Vec<Value>>::new();
    for extension in extensions.iter().filter_map(Value::as_object) {
        let mut table = extension.clone();
        if let Some(Value::String(condition)) = table.shift_remove("when") {
            groups.entry(condition).or_default().push(table.into());
        }
    }
    groups.retain(|_, tables| are_written_as_rows(tables));
    extensions.retain(|it| {
        it["when"]
            .as_str()
            .is_none_or(|it| !groups.contains_key(it))
    });
    if extensions.is_empty() {
        tool.shift_remove("extension");
    }
    if groups.is_empty() {
        return;
    }

    // The branches go after the other extensions.
    let branches = tool.shift_remove("if");
    tool.extend(branches.map(|it| ("if".to_owned(), it)));
    for (condition, tables) in groups {
        append(branch(tool, &condition), "extension", tables);
    }
}
