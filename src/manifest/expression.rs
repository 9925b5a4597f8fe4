//! The expression language: Jinja, with xbuild's filters and limits.

use std::fmt::Write;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Expression, Template, UndefinedBehavior, Value,
};
use pep440_rs::{Version, VersionSpecifiers};

use super::place::Place;

/// Steps that one expression or template may take.
const FUEL: u64 = 5_000_000;
const RECURSION_LIMIT: usize = 100;
/// Bytes that one template may write.
const OUTPUT_LIMIT: usize = 64 << 20;

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_syntax(
        SyntaxConfig::builder()
            .keep_trailing_newline(true)
            .build()
            .unwrap_or_default(),
    );
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_fuel(Some(FUEL));
    jinja.set_recursion_limit(RECURSION_LIMIT);
    jinja.remove_global("debug");
    jinja.add_filter("quote", quote);
    jinja.add_filter("bool", to_bool);
    jinja.add_test("version", is_version);
    jinja
});

pub fn has_expression(text: &str) -> bool {
    text.contains("{{") || (text.contains("{%") && text.contains("%}"))
}

/// ON/OFF, 1/0, true/false or yes/no, in either case.
pub fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "on" | "1" | "true" | "yes" | "y" => Some(true),
        "off" | "0" | "false" | "no" | "n" => Some(false),
        _ => None,
    }
}

pub const SWITCH_HINT: &str = "use ON or OFF, 1 or 0, true or false, yes or no";

pub enum Code<'a> {
    /// Its value keeps its type.
    Expression(Expression<'static, 'static>, &'a str),
    Text(Template<'a, 'a>),
}

impl<'a> Code<'a> {
    pub fn of_string(text: &'a str, place: &Place) -> Result<Self> {
        match sole_expression(text) {
            Some(source) => Self::of_expression(source),
            None => Self::of_template(text),
        }
        .map_err(|error| place.error(describe(&error), "a literal `{{` is written `{{ '{{' }}`"))
    }

    pub fn of_condition(text: &'a str, place: &Place) -> Result<Self> {
        let hint = "a condition looks like `cuda and not debug` or `platform.os == 'linux'`";
        let source = sole_expression(text.trim()).unwrap_or(text);
        if source.contains("}}") {
            return Err(place.error("a condition is one expression, and needs no braces", hint));
        }
        Self::of_expression(source).map_err(|error| place.error(describe(&error), hint))
    }

    fn of_expression(source: &'a str) -> Result<Self, Error> {
        Ok(Self::Expression(
            JINJA.compile_expression_owned(source.to_owned())?,
            source,
        ))
    }

    pub fn of_template(text: &'a str) -> Result<Self, Error> {
        JINJA.template_from_str(text).map(Self::Text)
    }

    /// The dotted names that it reads.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(match self {
            Self::Expression(expression, _) => expression.undeclared_variables(true),
            Self::Text(template) => template.undeclared_variables(true),
        });
        names.sort();
        names
    }

    pub fn run(&self, context: &Value) -> Result<Value, Error> {
        match self {
            Self::Expression(expression, source) => match expression.eval(context.clone())? {
                // `a if b` with no `else` is nothing, while a missing name is an error. Only printing tells them apart.
                value if value.is_undefined() => JINJA
                    .render_str(&format!("{{{{ {source} }}}}"), context.clone())
                    .map(|_| Value::from(())),
                value => Ok(value),
            },
            Self::Text(template) => {
                let mut output = BoundedOutput(Vec::new());
                template.render_captured_to(context.clone(), &mut output)?;
                Ok(Value::from(String::from_utf8_lossy(&output.0).into_owned()))
            }
        }
    }
}

fn sole_expression(text: &str) -> Option<&str> {
    let inner = text.strip_prefix("{{")?.strip_suffix("}}")?;
    (!inner.contains("}}") && !inner.starts_with(['-', '+']) && !inner.ends_with(['-', '+']))
        .then_some(inner)
}

struct BoundedOutput(Vec<u8>);

impl std::io::Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > OUTPUT_LIMIT {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The library's message, without the place that it appends.
pub fn describe(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("this takes more than {FUEL} steps to evaluate"),
        (ErrorKind::WriteFailure, _) => format!("this writes more than {} MiB", OUTPUT_LIMIT >> 20),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

fn defined(value: &Value) -> Result<&Value, Error> {
    if value.is_undefined() {
        Err(ErrorKind::UndefinedError.into())
    } else {
        Ok(value)
    }
}

/// A string literal that C and Python both read back as the same text.
fn quote(value: &Value) -> Result<String, Error> {
    let mut literal = String::from('"');
    for character in defined(value)?.to_string().chars() {
        match character {
            '"' | '\\' => literal.extend(['\\', character]),
            '\n' => literal.push_str("\\n"),
            '\t' => literal.push_str("\\t"),
            // `??` would start a trigraph.
            _ if character.is_ascii_control() || (character == '?' && literal.ends_with('?')) => {
                let _ = write!(literal, "\\{:03o}", u32::from(character));
            }
            _ => literal.push(character),
        }
    }
    Ok(literal + "\"")
}

fn to_bool(value: &Value) -> Result<bool, Error> {
    match defined(value)?.as_str().filter(|text| !text.is_empty()) {
        Some(text) => parse_switch(text)
            .ok_or_else(|| invalid(format!("`{text}` is not a switch: {SWITCH_HINT}"))),
        None => Ok(value.is_true()),
    }
}

fn is_version(value: &Value, specifiers: &str) -> Result<bool, Error> {
    if defined(value)?.kind() == ValueKind::Number && !value.is_integer() {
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
