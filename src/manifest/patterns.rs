//! Compiles the manifest's patterns, with errors that show where each was written.

use anyhow::Result;

use super::place::Located;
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

fn invalid(written: &Located, error: &GlobError) -> anyhow::Error {
    written.error(
        format!("`{written}` is not a valid glob: {}", error.msg),
        "`**` must be a whole path component, \
         and a literal `[`, `*` or `?` is written `[[]`, `[*]` or `[?]`",
    )
}
