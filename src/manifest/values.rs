//! Checks and clean-ups of single values that several tables share.

use anyhow::Result;

use super::place::{Located, Place};
use crate::spec::entry_points::is_dotted_identifier;

/// The value of a key that has no default, or an error at the `table` that lacks it.
pub fn required<T>(value: Option<T>, table: &Place, key: &str) -> Result<T> {
    value.ok_or_else(|| {
        table.error(
            format!("this table has no `{key}`"),
            format!("add `{key}`, which is required"),
        )
    })
}

/// `items` without the empty strings that optional variables leave behind.
pub fn non_empty<T: AsRef<str>>(mut items: Vec<T>) -> Vec<T> {
    items.retain(|item| !item.as_ref().is_empty());
    items
}

/// `name`, checked to be the dotted name of a Python module or package.
pub fn module_name(name: Located) -> Result<Located> {
    if !is_dotted_identifier(&name) {
        return Err(name.error(
            format!("`{name}` is not a module's name"),
            "write it as it is imported: `demo._core`",
        ));
    }
    Ok(name)
}

/// `name`, checked to be safe as the name of a file or directory.
pub fn file_name(name: Located) -> Result<Located> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+.".contains(c);
    if name.is_empty() || name.starts_with(['.', '-']) || !name.chars().all(is_plain) {
        return Err(name.error(
            format!("`{name}` cannot be used as a name"),
            "use letters, digits and `_-+.`; a directory goes in `dest`",
        ));
    }
    Ok(name)
}
