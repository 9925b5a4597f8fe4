//! What a string with `{{ }}` may come to in any variant, found without knowing any variant.
//!
//! The code is run with stand-ins for the names that it reads, in every combination.

use std::sync::Arc;

use anyhow::Result;
use minijinja::value::{Object, Serde};
use minijinja::{Error, State, Value};
use serde_json::{Value as Json, json};

use super::call_arguments::call_arguments;
use super::convert::to_node;
use super::functions::{self, READ, RUN};
use super::jinja::JinjaCode;
use crate::manifest::node::TomlNode;
use crate::manifest::place::Located;

/// The most combinations of stand-ins that one string is run with.
const MAX_COMBINATIONS: usize = 4096;

/// The strings that `written` may give. They have `*` where a part cannot be known, such as a
/// library's version. `dirs.source` is `.`, and the build's own directories are absolute.
/// `file_texts` are what its calls of `read` may give.
pub fn possible_values(
    written: &Located,
    project_name: &str,
    file_texts: &[String],
) -> Result<Vec<Located>> {
    let code = JinjaCode::of_string(written, &written.place)?;
    let mut contexts = vec![json!({})];
    for name in code.names() {
        let mut values = stand_ins(&name, written, project_name);
        if name == READ {
            values.extend(file_texts.iter().map(|text| json!(text)));
        }
        let combinations = values.iter().flat_map(|value| {
            let contexts = contexts.iter();
            contexts.map(|context| with_value(context.clone(), &name, value))
        });
        contexts = combinations.take(MAX_COMBINATIONS).collect();
    }

    let mut texts = Vec::new();
    for context in &contexts {
        let context = with_functions(context, written);
        // A stand-in of the wrong type fails, where another one fits.
        if let Some(value) = code.with_enough_stack(|| code.run(&context).ok())
            && let Ok(Some(node)) = to_node(&value, &written.place)
        {
            let items = node.items().iter().filter_map(TomlNode::text);
            texts.extend(items.map(str::to_owned));
        }
    }
    // A path that begins with something unknown, such as a library's root, may be anywhere.
    texts.retain(|text| !text.starts_with('*') || written.starts_with('*'));
    texts.sort();
    texts.dedup();
    let located = texts.into_iter().map(|text| written.place.holding(text));
    Ok(located.collect())
}

/// Whether `text` calls `read` and reads no other name, so that all variants give it one value.
pub fn depends_only_on_files(text: &str) -> bool {
    let reads_nothing_else = |code: JinjaCode| code.names() == [READ];
    !call_arguments(text).is_empty() && JinjaCode::of_template(text).is_ok_and(reads_nothing_else)
}

/// A function that gives one answer to every call.
#[derive(Debug)]
struct FixedAnswer(Value);

impl Object for FixedAnswer {
    fn call(self: &Arc<Self>, _: &mut State<'_, '_>, _: &[Value]) -> Result<Value, Error> {
        Ok(self.0.clone())
    }
}

/// `context` as Jinja's, in which the stand-in for each function that `code` calls is its answer.
fn with_functions(context: &Json, code: &str) -> Value {
    let entries = context.as_object().into_iter().flatten();
    Value::from_pairs(entries.map(|(name, stand_in)| {
        let value = Value::from(Serde(stand_in));
        if is_called(name, code) {
            (name.as_str(), Value::from_object(FixedAnswer(value)))
        } else {
            (name.as_str(), value)
        }
    }))
}

/// Whether `code` calls one of xbuild's functions by this name, which a feature may have too.
fn is_called(name: &str, code: &str) -> bool {
    let mut after_name = code.split(name).skip(1);
    functions::NAMES.contains(&name) && after_name.any(|it| it.trim_start().starts_with('('))
}

/// The values to try for the dotted `name`, which `code` reads. Null leaves the name undefined.
fn stand_ins(name: &str, code: &str, project_name: &str) -> Vec<Json> {
    let is_output = [RUN, READ].contains(&name) && is_called(name, code);
    match name {
        "dirs.source" => vec![json!(".")],
        "dirs.build" | "dirs.generated" | "dirs.cmake" | "dirs.staged" => vec![json!("/build")],
        "project.name" => vec![json!(project_name)],
        "platform.os" => vec![json!("linux"), json!("macos")],
        "platform.arch" => vec![json!("x86_64"), json!("aarch64")],
        "deps.cuda.archs" => {
            // No architecture, an unknown one, each that the code names, all of those, and any.
            let named = Vec::from_iter(code.split(['\'', '"']).skip(1).step_by(2));
            let any = Vec::from_iter((50..130).map(|it| format!("{}.{}", it / 10, it % 10)));
            let mut lists = vec![json!([]), json!(["*"]), json!(named)];
            lists.extend(named.iter().map(|it| json!([it])));
            lists.extend(code.contains("only_archs").then(|| json!(any)));
            lists
        }
        _ if !name.contains('.') && !is_output => vec![Json::Null, json!(true), json!(false)],
        _ => {
            // The code's own literals, and a value on either side of them, reach each branch of a
            // comparison.
            let mut values = vec![Json::Null, json!("*"), json!(0), json!(9999), json!("1")];
            let strings = code.split(['\'', '"']).skip(1).step_by(2);
            values.extend(strings.map(Json::from));
            let numbers = code.split(|c: char| !c.is_ascii_digit());
            values.extend(numbers.flat_map(str::parse::<u32>).map(Json::from));
            values
        }
    }
}

/// `context` with `value` under the dotted `name`.
fn with_value(mut context: Json, name: &str, value: &Json) -> Json {
    let mut table = &mut context;
    let mut parts = name.split('.').peekable();
    while let Some(part) = parts.next() {
        if !table.is_object() {
            *table = json!({});
        }
        if parts.peek().is_some() {
            table = &mut table[part];
        } else if !value.is_null() {
            table[part] = value.clone();
        }
    }
    context
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_branch_of_an_expression_is_reached() {
        for (written, expected) in [
            ("{{ 'a.c' if cuda and not debug else 'b.c' }}", "a.c b.c"),
            ("{% if mpi %}a{% else %}b{% endif %}.c", "a.c b.c"),
            ("{{ ['a.c', 'b.c'] if deps.cuda.major == 12 }}", "a.c b.c"),
            ("{{ 'a.c' if env.FAST | bool else 'b.c' }}", "a.c b.c"),
            (
                "{{ 'src/' ~ platform.os ~ '.c' }}",
                "src/linux.c src/macos.c",
            ),
            ("{{ dirs.source }}/../{{ project.name }}", "./../demo"),
            (
                "{{ 'a.cu' if '9.0' in deps.cuda.archs else 'b.cu' }}",
                "a.cu b.cu",
            ),
            (
                "{{ 'a.cu' if deps.cuda.archs | only_archs('>8.0') else 'b.cu' }}",
                "a.cu b.cu",
            ),
            ("{{ 'a.c' if exists('x') else 'b.c' }}", "a.c b.c"),
            ("{{ 'a.c' if run('p') == 'yes' else 'b.c' }}", "a.c b.c"),
            ("py{{ python.minor }}.c", "py*.c py0.c py1.c py9999.c"),
        ] {
            let values = possible_values(&written.into(), "demo", &[]).unwrap();
            let values: Vec<&str> = values.iter().map(|value| value.as_str()).collect();
            assert_eq!(values.join(" "), expected, "{written}");
        }
    }
}
