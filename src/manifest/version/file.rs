//! Reads a version from the text of the file that `version.file` names.

use anyhow::Result;
use pep440_rs::Version;
use regex_lite::RegexBuilder;

use crate::manifest::place::Located;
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

/// The version that the first group of the regular expression `pattern` finds in `text`.
pub fn version_by_pattern(text: &str, file: &Located, pattern: &Located) -> Result<Version> {
    let hint = "the pattern's first group, in parentheses, is the version";
    let regex = RegexBuilder::new(pattern)
        .multi_line(true)
        .build()
        .map_err(|error| pattern.error(format!("invalid regular expression: {error}"), hint))?;
    // The whole match counts as a group too.
    if regex.captures_len() < 2 {
        return Err(pattern.error("this pattern has no group", hint));
    }

    let Some(group) = regex.captures(text).and_then(|groups| groups.get(1)) else {
        return Err(pattern.error(format!("this pattern matches nothing in {file}"), hint));
    };
    parse_version(group.as_str()).map_err(|error| pattern.place.blame(error))
}
