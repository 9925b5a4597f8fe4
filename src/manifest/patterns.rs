//! Compiles the manifest's patterns, with errors that show where each was written.

use anyhow::Result;

use super::place::Located;
use super::values::non_empty;
use crate::sys::glob::{Glob, GlobError, IgnoreList};

/// Compiles `glob`, which is all or part of what the user wrote as `written`.
pub fn compile_glob(glob: &str, written: &Located) -> Result<Glob> {
    Glob::new(glob).map_err(|error| invalid(written, &error))
}

/// Compiles a list of patterns that is read as in `.gitignore`.
pub fn ignore_list(lines: &[Located]) -> Result<IgnoreList> {
    let mut list = IgnoreList::default();
    for line in lines {
        list.push(line).map_err(|error| invalid(line, &error))?;
    }
    Ok(list)
}

/// The patterns of `allow-undefined`, checked to be globs.
pub fn symbol_patterns(written: Vec<Located>) -> Result<Vec<String>> {
    let check = |pattern: Located| match Glob::new(&pattern) {
        Ok(_) => Ok(pattern.to_string()),
        Err(error) => Err(invalid(&pattern, &error)),
    };
    non_empty(written).into_iter().map(check).collect()
}

fn invalid(written: &Located, error: &GlobError) -> anyhow::Error {
    written.error(
        format!("`{written}` is not a valid glob: {}", error.msg),
        "`**` must be a whole path component, \
         and a literal `[`, `*` or `?` is written `[[]`, `[*]` or `[?]`",
    )
}
