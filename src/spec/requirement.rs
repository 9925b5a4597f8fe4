//! PEP 508 requirements: checked, and then kept as typed.

use std::fmt;

use anyhow::Result;

use super::name::{Name, is_name_char};
use super::version::{VersionSpecifiers, parse_specifiers};
use crate::sys::error::usage;

const MARKER_VARIABLES: [&str; 12] = [
    "python_version",
    "python_full_version",
    "os_name",
    "sys_platform",
    "platform_release",
    "platform_system",
    "platform_version",
    "platform_machine",
    "platform_python_implementation",
    "implementation_name",
    "implementation_version",
    "extra",
];
const COMPARISONS: [&str; 8] = ["===", "==", "~=", "!=", "<=", ">=", "<", ">"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Requirement {
    text: String,
    pub name: Name,
    pub specifiers: VersionSpecifiers,
    pub url: Option<String>,
    pub marker: Option<String>,
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_trimmed(text.trim()).map_err(|why| {
            usage(
                format!("`{}` is not a valid requirement: {why}", text.trim()),
                "write it like `numpy>=1.24`, `jax[cuda]==0.4.*` or `tomli; python_version < '3.11'`",
            )
        })
    }

    fn parse_trimmed(text: &str) -> Result<Self> {
        anyhow::ensure!(
            !text.contains(|c: char| c.is_control() && c != '\t'),
            "it must be one line"
        );
        if let Some(space) = text.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
            anyhow::bail!(
                "it holds U+{:04X}, which installers do not take for a space",
                u32::from(space)
            );
        }
        let (name, mut rest) = text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()));
        anyhow::ensure!(!name.is_empty(), "it does not begin with a name");
        if let Some(inside) = rest.trim_start().strip_prefix('[') {
            let (extras, after) = inside
                .split_once(']')
                .ok_or_else(|| anyhow::anyhow!("`[` is not closed"))?;
            if !extras.trim().is_empty() {
                extras
                    .split(',')
                    .try_for_each(|extra| Name::parse(extra.trim()).map(drop))?;
            }
            rest = after;
        }
        let mut url = None;
        if let Some(after) = rest.trim_start().strip_prefix('@').map(str::trim_start) {
            let (address, after) = after.split_at(after.find([' ', '\t']).unwrap_or(after.len()));
            anyhow::ensure!(!address.is_empty(), "no URL follows the `@`");
            anyhow::ensure!(
                after.is_empty() || after.trim_start().starts_with(';'),
                "only a marker may follow a URL"
            );
            (url, rest) = (Some(address.to_owned()), after);
        }
        let (range, marker) = rest
            .split_once(';')
            .map_or((rest, None), |(range, marker)| (range, Some(marker.trim())));
        let range = range.trim();
        let range = range
            .strip_prefix('(')
            .and_then(|inner| inner.strip_suffix(')'))
            .unwrap_or(range);
        marker.map_or(Ok(()), check_marker)?;
        Ok(Self {
            text: text.to_owned(),
            name: Name::parse(name)?,
            specifiers: parse_specifiers(range)?,
            url,
            marker: marker.map(str::to_owned),
        })
    }

    /// The requirement as a `Requires-Dist` that applies only with `extra`.
    pub fn for_extra(&self, extra: &Name) -> String {
        let condition = format!("extra == \"{}\"", extra.normalized());
        match &self.marker {
            Some(marker) => format!(
                "{}({marker}) and {condition}",
                &self.text[..self.text.len() - marker.len()]
            ),
            // Without the space, the `;` would be part of the URL.
            None if self.url.is_some() => format!("{} ; {condition}", self.text),
            None => format!("{}; {condition}", self.text),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A marker is comparisons joined by `and` and `or`, in balanced parentheses.
fn check_marker(marker: &str) -> Result<()> {
    let (mut rest, mut depth) = (marker, 0usize);
    loop {
        while let Some(after) = rest.trim_start().strip_prefix('(') {
            (rest, depth) = (after, depth + 1);
        }
        rest = skip_operand(skip_comparison(skip_operand(rest)?)?)?;
        while let Some(after) = rest.trim_start().strip_prefix(')').filter(|_| depth > 0) {
            (rest, depth) = (after, depth - 1);
        }
        match split_word(rest) {
            ("and" | "or", after) => rest = after,
            ("", "") if depth == 0 => return Ok(()),
            ("", "") => anyhow::bail!("`(` is not closed"),
            _ => anyhow::bail!("expected `and` or `or` before `{}`", rest.trim()),
        }
    }
}

fn skip_operand(text: &str) -> Result<&str> {
    let text = text.trim_start();
    if let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        return Ok(text[1..]
            .split_once(quote)
            .ok_or_else(|| anyhow::anyhow!("a quote is not closed"))?
            .1);
    }
    match split_word(text) {
        (word, after) if MARKER_VARIABLES.contains(&word) => Ok(after),
        ("", _) => anyhow::bail!("the marker lacks a variable or a quoted value"),
        (word, _) => anyhow::bail!("`{word}` is neither a marker variable nor in quotes"),
    }
}

fn skip_comparison(text: &str) -> Result<&str> {
    match split_word(text) {
        ("in", after) => Ok(after),
        ("not", after) if split_word(after).0 == "in" => Ok(split_word(after).1),
        _ => COMPARISONS
            .iter()
            .find_map(|comparison| text.trim_start().strip_prefix(comparison))
            .ok_or_else(|| anyhow::anyhow!("the marker lacks a comparison such as `==`")),
    }
}

fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_requirements_stay_as_typed() {
        for text in [
            "A.b",
            "a [x, y] (>=1.0 , <2)",
            "a[]==1.*",
            "a>=1,",
            "torch==2.1+cu121",
            "a@ git+https://example.org/a;b.git@v1 ; os_name=='posix'",
            "a;(python_version<'3.9'or 'arm' not in platform_machine)and extra==\"it's\"",
        ] {
            assert_eq!(Requirement::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn invalid_requirements_are_refused() {
        for text in [
            "",
            "-e .",
            "a 1.0",
            "a=1",
            "a[x",
            "a[x y]",
            "a @",
            "a @ https://example.org b",
            "a;",
            "a; python_version < 3.9",
            "a; os == 'x'",
            "a; (extra == 'x'",
            "a; extra == 'x')",
            "a; extra == 'x' and",
            "a\nb",
            "a # comment",
            "a\u{a0}>=1",
        ] {
            assert!(Requirement::parse(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn an_extra_binds_looser_than_the_marker() {
        let for_extra = |text| {
            Requirement::parse(text)
                .unwrap()
                .for_extra(&Name::parse("Dev_Tools").unwrap())
        };
        assert_eq!(for_extra("a>=1"), r#"a>=1; extra == "dev-tools""#);
        assert_eq!(
            for_extra("a @ https://example.org/a"),
            r#"a @ https://example.org/a ; extra == "dev-tools""#
        );
        assert_eq!(
            for_extra("a; os_name=='nt' or os_name=='java'"),
            r#"a; (os_name=='nt' or os_name=='java') and extra == "dev-tools""#
        );
    }
}
