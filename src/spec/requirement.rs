//! PEP 508 requirements: checked, and then kept as typed.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};

use super::name::{Name, is_name_char};
use super::version::{Version, VersionSpecifiers, parse_specifiers};
use crate::sys::error::usage;

const MARKER_VARIABLES: [&str; 18] = [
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
    // The spellings from before PEP 508, which installers still take.
    "os.name",
    "sys.platform",
    "platform.version",
    "platform.machine",
    "platform.python_implementation",
    "python_implementation",
];
/// The comparison operators, each before any that is its prefix.
const OPERATORS: [&str; 8] = ["===", "==", "~=", "!=", "<=", ">=", "<", ">"];

/// A dependency, as `name[extras] specifiers ; marker` or `name[extras] @ url ; marker`. It prints
/// as typed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Requirement {
    text: String,
    pub name: Name,
    /// The versions that are accepted. The list is empty if all are. It cannot hold a clause such
    /// as `===foo`, whose text is no version; [`Self::accepts`] heeds those too.
    pub specifiers: VersionSpecifiers,
    pub url: Option<String>,
    /// The condition after the `;`, as typed.
    pub marker: Option<String>,
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        Self::parse_trimmed(text).map_err(|why| {
            usage(
                format!("`{text}` is not a valid requirement: {why}"),
                "write it like `numpy>=1.24`, `jax[cuda]==0.4.*` or \
                 `tomli; python_version < '3.11'`",
            )
        })
    }

    fn parse_trimmed(text: &str) -> Result<Self> {
        check_characters(text)?;
        let Parts {
            name,
            url,
            range,
            marker,
        } = Parts::of(text)?;
        if let Some(marker) = marker {
            check_marker(marker)?;
        }
        let version_clauses: Vec<_> = range
            .split(',')
            .filter(|clause| arbitrary_text(clause).is_none())
            .collect();
        Ok(Self {
            text: text.to_owned(),
            name: Name::parse(name)?,
            specifiers: parse_specifiers(&version_clauses.join(","))?,
            url: url.map(str::to_owned),
            marker: marker.map(str::to_owned),
        })
    }

    /// Whether the release `version` meets the requirement.
    pub fn accepts(&self, version: &str) -> bool {
        let range = Parts::of(&self.text).map_or("", |parts| parts.range);
        let mut texts = range.split(',').filter_map(arbitrary_text);
        let is_in_range = match version.parse() {
            Ok(version) => self.specifiers.contains(&version),
            Err(_) => self.specifiers.is_empty(),
        };
        is_in_range && texts.all(|text| text.eq_ignore_ascii_case(version))
    }

    /// The same requirement on another distribution.
    pub(crate) fn on(&self, name: &Name) -> Self {
        let after_name = &self.text[self.name.as_str().len()..];
        Self {
            text: format!("{}{after_name}", name.as_str()),
            name: name.clone(),
            ..self.clone()
        }
    }

    /// The requirement as a `Requires-Dist` that applies only with `extra`.
    pub fn for_extra(&self, extra: &Name) -> String {
        let condition = format!("extra == \"{}\"", extra.normalized());
        match &self.marker {
            Some(marker) => {
                let before_marker = &self.text[..self.text.len() - marker.len()];
                format!("{before_marker}({marker}) and {condition}")
            }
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

/// The parts of a requirement's text, which are not checked yet.
struct Parts<'a> {
    name: &'a str,
    url: Option<&'a str>,
    range: &'a str,
    marker: Option<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Result<Self> {
        let (name, rest) = split_word(text);
        ensure!(!name.is_empty(), "it does not begin with a name");
        let (url, rest) = split_url(skip_extras(rest)?)?;
        let (range, marker) = match rest.split_once(';') {
            Some((range, marker)) => (range, Some(marker.trim())),
            None => (rest, None),
        };
        Ok(Self {
            name,
            url,
            range: without_parentheses(range.trim()),
            marker,
        })
    }
}

/// The text that a clause such as `===foo` asks for, if that is not a version.
fn arbitrary_text(clause: &str) -> Option<&str> {
    let text = clause.trim().strip_prefix("===")?.trim_start();
    let is_one_word = !text.is_empty() && !text.contains([' ', '\t', ')']);
    (is_one_word && text.parse::<Version>().is_err()).then_some(text)
}

fn check_characters(text: &str) -> Result<()> {
    ensure!(
        !text.contains(|c: char| c.is_control() && c != '\t'),
        "it must be one line"
    );
    if let Some(space) = text.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
        let code_point = u32::from(space);
        bail!("it holds U+{code_point:04X}, which installers do not take for a space");
    }
    Ok(())
}

/// Checks any `[extras]` that begin `text`, and returns what follows them.
fn skip_extras(text: &str) -> Result<&str> {
    let Some(inside) = text.trim_start().strip_prefix('[') else {
        return Ok(text);
    };
    let (extras, rest) = inside.split_once(']').context("`[` is not closed")?;
    if !extras.trim().is_empty() {
        for extra in extras.split(',') {
            Name::parse(extra.trim())?;
        }
    }
    Ok(rest)
}

/// Splits `text` into the URL of any `@ url` that begins it, and the rest.
fn split_url(text: &str) -> Result<(Option<&str>, &str)> {
    let Some(after_at) = text.trim_start().strip_prefix('@') else {
        return Ok((None, text));
    };
    let after_at = after_at.trim_start();
    let (url, rest) = after_at.split_at(after_at.find([' ', '\t']).unwrap_or(after_at.len()));
    ensure!(!url.is_empty(), "no URL follows the `@`");
    ensure!(
        rest.is_empty() || rest.trim_start().starts_with(';'),
        "only a marker may follow a URL"
    );
    Ok((Some(url), rest))
}

fn without_parentheses(text: &str) -> &str {
    let inside = text.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
    inside.unwrap_or(text)
}

/// Checks that `marker` is comparisons joined by `and` and `or`, in balanced parentheses.
fn check_marker(marker: &str) -> Result<()> {
    let mut rest = marker;
    let mut depth = 0usize;
    loop {
        while let Some(after) = rest.trim_start().strip_prefix('(') {
            rest = after;
            depth += 1;
        }
        rest = skip_operand(rest)?;
        rest = skip_operator(rest)?;
        rest = skip_operand(rest)?;
        while depth > 0
            && let Some(after) = rest.trim_start().strip_prefix(')')
        {
            rest = after;
            depth -= 1;
        }
        match split_word(rest) {
            ("and" | "or", after) => rest = after,
            ("", "") if depth == 0 => return Ok(()),
            ("", "") => bail!("`(` is not closed"),
            _ => bail!("expected `and` or `or` before `{}`", rest.trim()),
        }
    }
}

/// What follows the marker variable or the quoted value that must begin `text`.
fn skip_operand(text: &str) -> Result<&str> {
    let text = text.trim_start();
    if let Some(quote @ ('"' | '\'')) = text.chars().next() {
        let value_and_rest = text[1..].split_once(quote);
        let (_value, rest) = value_and_rest.context("a quote is not closed")?;
        return Ok(rest);
    }
    match split_word(text) {
        (word, rest) if MARKER_VARIABLES.contains(&word) => Ok(rest),
        ("", _) => bail!("the marker lacks a variable or a quoted value"),
        (word, _) => bail!("`{word}` is neither a marker variable nor in quotes"),
    }
}

/// What follows the comparison operator that must begin `text`.
fn skip_operator(text: &str) -> Result<&str> {
    let (first_word, after_first) = split_word(text);
    match (first_word, split_word(after_first)) {
        ("in", _) => Ok(after_first),
        ("not", ("in", rest)) => Ok(rest),
        _ => OPERATORS
            .iter()
            .find_map(|operator| text.trim_start().strip_prefix(operator))
            .context("the marker lacks a comparison such as `==`"),
    }
}

/// Splits `text` into the word that begins it after any spaces, which may be empty, and the rest.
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
    fn arbitrary_equality_accepts_only_its_own_text() {
        let accepts = |text, version| Requirement::parse(text).unwrap().accepts(version);
        assert!(accepts("a===foo", "Foo") && !accepts("a===foo", "1.0"));
        assert!(accepts("a>=1", "1.0") && !accepts("a>=1", "foo"));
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
