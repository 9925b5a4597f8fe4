//! Compiles and runs Jinja, within limits that stop a runaway expression.

use std::io;
use std::sync::LazyLock;

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Expression, Template, UndefinedBehavior, Value,
};

use super::{depth, filters};
use crate::manifest::place::Place;

/// The most steps that one expression or template may take.
const FUEL: u64 = 5_000_000;
const RECURSION_LIMIT: usize = 100;
/// The most bytes that one template may write.
const OUTPUT_LIMIT: usize = 64 << 20;
/// The stack for a template that can nest a value once more in each round of a loop. minijinja
/// prints, compares and drops values by recursion. Only the pages that are used take memory.
const STACK_FOR_LOOPS: usize = 512 << 20;

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_syntax(syntax.unwrap_or_default());
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_fuel(Some(FUEL));
    jinja.set_recursion_limit(RECURSION_LIMIT);
    // Jinja's `debug` function would pass for the `debug` switch wherever that is not set.
    jinja.remove_global("debug");
    jinja.add_filter("quote", filters::quote);
    jinja.add_filter("shell", filters::shell);
    jinja.add_filter("split", filters::split);
    jinja.add_filter("bool", filters::to_bool);
    jinja.add_filter("only_archs", filters::only_archs);
    jinja.add_test("version", filters::is_version);
    jinja
});

/// Whether a string of the manifest holds Jinja, and so needs evaluating.
pub fn has_expression(text: &str) -> bool {
    text.contains("{{") || (text.contains("{%") && text.contains("%}"))
}

/// Compiled Jinja.
pub enum JinjaCode<'a> {
    /// One expression, whose value keeps its type.
    Expression {
        compiled: Expression<'static, 'static>,
        source: &'a str,
    },
    /// Text with Jinja in it, whose value is a string.
    Template(Template<'a, 'a>),
}

impl<'a> JinjaCode<'a> {
    /// Compiles a string of the manifest: as an expression if it is one `{{ }}` and nothing else,
    /// and otherwise as a template.
    pub fn of_string(text: &'a str, place: &Place) -> Result<Self> {
        let compiled = match sole_expression(text) {
            Some(source) => Self::of_expression(source),
            None => Self::of_template(text),
        };
        let hint = "a literal `{{` is written `{{ '{{' }}`";
        compiled.map_err(|error| place.error(error_message(&error), hint))
    }

    /// Compiles the condition of a `when` or an `if`. Braces around the whole of it are allowed.
    pub fn of_condition(text: &'a str, place: &Place) -> Result<Self> {
        let hint = "a condition looks like `cuda and not debug` or `platform.os == 'linux'`";
        let source = sole_expression(text.trim()).unwrap_or(text);
        if source.contains("}}") {
            return Err(place.error("a condition is one expression, and needs no braces", hint));
        }
        Self::of_expression(source).map_err(|error| place.error(error_message(&error), hint))
    }

    pub(super) fn of_template(text: &'a str) -> Result<Self, Error> {
        depth::check_template(text)?;
        JINJA.template_from_str(text).map(Self::Template)
    }

    fn of_expression(source: &'a str) -> Result<Self, Error> {
        depth::check_expression(source)?;
        let compiled = JINJA.compile_expression_owned(source.to_owned())?;
        Ok(Self::Expression { compiled, source })
    }

    /// The dotted names that the code reads, such as `deps.cuda.major`, sorted.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(match self {
            Self::Expression { compiled, .. } => compiled.undeclared_variables(true),
            Self::Template(template) => template.undeclared_variables(true),
        });
        names.sort();
        names
    }

    /// Whether the code reads the top-level `name`.
    pub(super) fn reads(&self, name: &str) -> bool {
        let source = match self {
            Self::Expression { source, .. } => source,
            Self::Template(template) => template.source(),
        };
        // Searching the text first spares most code a second parse.
        source.contains(name) && self.names().iter().any(|it| it == name)
    }

    /// Calls `work`, which runs this code. It must not return Jinja's error, which holds values.
    pub(super) fn with_enough_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        match self {
            // Only a namespace carries a value from one round to the next.
            Self::Template(template) if template.source().contains("namespace(") => {
                stacker::grow(STACK_FOR_LOOPS, work)
            }
            _ => work(),
        }
    }

    pub(super) fn run(&self, context: &Value) -> Result<Value, Error> {
        match self {
            Self::Expression { compiled, source } => {
                let value = compiled.eval(context.clone())?;
                if !value.is_undefined() {
                    return Ok(value);
                }
                // Both a missing name and `a if b` with no `else` are undefined. The first is an
                // error and the second is none, and only printing tells them apart.
                JINJA.render_str(&format!("{{{{ {source} }}}}"), context.clone())?;
                Ok(Value::from(()))
            }
            Self::Template(template) => {
                let mut output = BoundedOutput(Vec::new());
                template.render_captured_to(context.clone(), &mut output)?;
                Ok(Value::from(String::from_utf8_lossy(&output.0).into_owned()))
            }
        }
    }
}

/// What is between the braces, if `text` is one `{{ }}` with no whitespace control.
fn sole_expression(text: &str) -> Option<&str> {
    let inner = text.strip_prefix("{{")?.strip_suffix("}}")?;
    let controls_whitespace = inner.starts_with(['-', '+']) || inner.ends_with(['-', '+']);
    if inner.contains("}}") || controls_whitespace {
        return None;
    }
    Some(inner)
}

/// A buffer that refuses to grow past [`OUTPUT_LIMIT`].
struct BoundedOutput(Vec<u8>);

impl io::Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > OUTPUT_LIMIT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The message of a Jinja error, without the place that minijinja appends.
pub fn error_message(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("this takes more than {FUEL} steps to evaluate"),
        (ErrorKind::WriteFailure, _) => format!("this writes more than {} MiB", OUTPUT_LIMIT >> 20),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    }
}
