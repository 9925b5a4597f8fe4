//! Reads a version from the text of the file that `version.file` names.

use anyhow::Result;
use pep440_rs::Version;
use regex_lite::{Captures, Regex, RegexBuilder};

use crate::manifest::place::Located;
use crate::manifest::tables::VersionTable;
use crate::spec::version::parse_version;

/// The version on the first line of `text` that is neither blank nor a comment.
pub fn version_on_first_line(text: &str, file: &Located) -> Result<Version> {
    let first_line = text
        .split(['\n', '\r'])
        .map(|line| line.split('#').next().unwrap_or_default().trim())
        .find(|line| !line.is_empty() && !line.starts_with("//"));
    let Some(line) = first_line else {
        return Err(file.error(
            format!("{file} holds no version"),
            "write one in it, such as 1.0",
        ));
    };
    parse_version(line).map_err(|_| {
        let shown: String = line.chars().take(80).collect();
        file.error(
            format!("{file} begins with {shown:?}, which is not a valid version"),
            "put the version alone on a line, \
             or add a `pattern` such as '__version__ = \"(.+)\"'",
        )
    })
}

/// The version that the regular expression `pattern` finds in `text`. That is its first group, unless
/// `table` has a `format`.
pub fn version_by_pattern(
    text: &str,
    file: &Located,
    pattern: &Located,
    table: &VersionTable,
) -> Result<Version> {
    let hint = "the pattern's first group, in parentheses, is the version";
    let regex = compile(pattern, hint)?;
    // The whole match counts as a group too.
    if regex.captures_len() < 2 {
        return Err(pattern.error("this pattern has no group", hint));
    }

    let found = regex.captures(text).and_then(|groups| match &table.format {
        Some(format) => Some(fill_in(format, &regex, &groups)),
        None => groups.get(1).map(|group| Ok(group.as_str().to_owned())),
    });
    let Some(mut version) = found.transpose()? else {
        return Err(pattern.error(format!("this pattern matches nothing in {file}"), hint));
    };
    if let Some(remove) = &table.remove {
        version = compile(remove, "")?.replace_all(&version, "").into_owned();
    }
    let blamed = table.format.as_ref().unwrap_or(pattern);
    parse_version(&version).map_err(|error| blamed.place.blame(error))
}

fn compile(pattern: &Located, hint: &str) -> Result<Regex> {
    let regex = RegexBuilder::new(pattern).multi_line(true).build();
    regex.map_err(|error| pattern.error(format!("invalid regular expression: {error}"), hint))
}

/// `format` with the text of a group for each `{1}` or `{name}`. A group that took no part is empty.
fn fill_in(format: &Located, regex: &Regex, groups: &Captures) -> Result<String> {
    let mut filled = String::new();
    let mut rest = format.as_str();
    while let Some((before, after)) = rest.split_once('{')
        && let Some((name, after)) = after.split_once('}')
    {
        let by_name = || regex.capture_names().position(|it| it == Some(name));
        let index = name.parse().ok().or_else(by_name);
        let Some(index) = index.filter(|it| *it < groups.len()) else {
            let hint = "write a group's number, as in {1}, or its name from (?P<name>...)";
            return Err(format.error(format!("`pattern` has no group `{name}`"), hint));
        };
        filled += before;
        filled += groups.get(index).map_or("", |group| group.as_str());
        rest = after;
    }
    Ok(filled + rest)
}
