//! What xbuild adds to Jinja: the filters `quote`, `shell`, `bool` and `only_archs`, a `split`
//! that heeds quotes, and the test `version`.

use std::fmt::Write;
use std::str::FromStr;
use std::sync::Arc;

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};
use pep440_rs::{Version, VersionSpecifiers};

use super::functions::{Function, RUN};
use crate::spec::arch_filter::{self, ArchFilter};
use crate::spec::cuda_archs::{Arch, Code, Spelling};
use crate::sys::process::shell_line;

/// The remedy for text that [`parse_switch`] does not accept.
pub const SWITCH_HINT: &str = "use ON or OFF, 1 or 0, true or false, yes or no";

/// Reads ON/OFF, 1/0, true/false or yes/no, in upper or lower case.
pub fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "on" | "1" | "true" | "yes" | "y" => Some(true),
        "off" | "0" | "false" | "no" | "n" => Some(false),
        _ => None,
    }
}

/// `value | quote`: a string literal that C and Python both read back as the same text.
pub fn quote(value: &Value) -> Result<String, Error> {
    check_defined(value)?;
    let mut literal = String::from('"');
    for character in value.to_string().chars() {
        let would_start_trigraph = character == '?' && literal.ends_with('?');
        match character {
            '"' => literal.push_str("\\\""),
            '\\' => literal.push_str("\\\\"),
            '\n' => literal.push_str("\\n"),
            '\t' => literal.push_str("\\t"),
            _ if character.is_ascii_control() || would_start_trigraph => {
                let _ = write!(literal, "\\{:03o}", u32::from(character));
            }
            _ => literal.push(character),
        }
    }
    Ok(literal + "\"")
}

/// `list | shell`: the items as one command line, each quoted if a shell would misread it.
pub fn shell(value: &Value) -> Result<String, Error> {
    check_defined(value)?;
    if value.kind() == ValueKind::String {
        return Ok(shell_line([value.to_string()]));
    }
    Ok(shell_line(value.try_iter()?.map(|item| item.to_string())))
}

/// `text | split`. In code that calls `run`, and with no separator, it reads quotes and backslashes
/// as a shell does, since programs quote the flags that they print. Elsewhere it is Jinja's own.
pub fn split(
    state: &State,
    text: &Value,
    separator: Option<Arc<str>>,
    most_splits: Option<i64>,
) -> Result<Value, Error> {
    let run = state.lookup(RUN);
    let calls_run = run.is_some_and(|it| it.downcast_object_ref::<Function>().is_some());
    match (text.as_str(), &separator, most_splits) {
        (Some(line), None, None) if calls_run => shlex::split(&line.replace("\r\n", "\n"))
            .map(Value::from)
            .ok_or_else(|| {
                invalid(format!(
                    "`{line}` has an unclosed quote; `split(' ')` and `lines` take quotes as text"
                ))
            }),
        _ => minijinja::filters::split(text, separator, most_splits),
    }
}

/// `value | bool`: reads text as a switch, and anything else as Jinja's `if` would.
pub fn to_bool(value: &Value) -> Result<bool, Error> {
    check_defined(value)?;
    match value.as_str() {
        None | Some("") => Ok(value.is_true()),
        Some(text) => parse_switch(text)
            .ok_or_else(|| invalid(format!("`{text}` is not a switch: {SWITCH_HINT}"))),
    }
}

/// `deps.cuda.archs | only_archs('9.0a')`: what the key `only-archs` would keep of a list.
pub fn only_archs(state: &State, archs: &Value, filter: &Value) -> Result<Vec<String>, Error> {
    check_defined(archs)?;
    check_defined(filter)?;
    let code = Code {
        machine: true,
        ptx: false,
    };
    let mut given = Vec::new();
    for item in archs.try_iter()? {
        let arch = Arch::parse(&item.to_string(), Spelling::Torch);
        let arch = arch.ok_or_else(|| invalid(format!("`{item}` is not a GPU architecture")))?;
        given.push((arch, code));
    }
    let text = match filter.as_str() {
        Some(text) => text.to_owned(),
        None if filter.is_number() => filter.to_string(),
        None => Vec::from_iter(filter.try_iter()?.map(|it| it.to_string())).join(";"),
    };

    // An sdist is made without a toolkit, and serves the newest.
    let of_toolkit = |member| {
        let toolkit = state.lookup("deps")?.get_attr("cuda").ok()?;
        u32::try_from(toolkit.get_attr(member).ok()?).ok()
    };
    let cuda = of_toolkit("major").zip(of_toolkit("minor"));
    let kept = ArchFilter::parse(&text)
        .and_then(|filter| filter.keep(given, cuda.unwrap_or((u32::MAX, 0))))
        .map_err(|error| {
            let (message, remedy) = arch_filter::explain(error);
            invalid(format!("{message}; {remedy}"))
        })?;
    let kept = kept.iter().flat_map(|list| list.iter());
    Ok(kept.map(|(arch, _)| arch.to_string()).collect())
}

/// `value is version('>=12.8')`: compares versions as PEP 440 does.
pub fn is_version(value: &Value, specifiers: &str) -> Result<bool, Error> {
    check_defined(value)?;
    // As a number, 3.10 has already become 3.1.
    if value.kind() == ValueKind::Number && !value.is_integer() {
        return Err(invalid(format!("the version {value} needs quotes")));
    }

    let text = value.to_string();
    let version =
        Version::from_str(&text).map_err(|_| invalid(format!("`{text}` is not a version")))?;
    let specifiers = VersionSpecifiers::from_str(specifiers).map_err(|_| {
        invalid(format!(
            "`{specifiers}` is not a comparison such as '>=12.8' or '>=2,<3'"
        ))
    })?;
    Ok(specifiers.contains(&version))
}

fn check_defined(value: &Value) -> Result<(), Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    Ok(())
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}
