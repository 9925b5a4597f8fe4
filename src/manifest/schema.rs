//! The JSON Schema of `[tool.xbuild]`.

use serde_json::{Map, Value, json};

use super::shape::{Shape, TableShape};
use super::tables::RootTable;

pub fn json_schema() -> Value {
    let mut definitions = Map::new();
    let root = table(RootTable::TABLE, &mut definitions);
    definitions["expression"] = json!({
        "description": "A value computed by `{{ ... }}`.",
        "type": "string",
        "pattern": r"\{\{|\{%",
    });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "tool.xbuild",
        "description": "The [tool.xbuild] table of pyproject.toml.",
        "allOf": [root],
        "definitions": definitions,
    })
}

fn reference(name: &str, definitions: &mut Map<String, Value>) -> Value {
    definitions.entry(name).or_insert(Value::Null);
    json!({ "$ref": format!("#/definitions/{name}") })
}

fn branches(parent: &Value) -> Value {
    json!({
        "description": "Sub-tables by condition, each merged into this table when it is true.",
        "type": "object",
        "additionalProperties": parent,
    })
}

fn table(table: &TableShape, definitions: &mut Map<String, Value>) -> Value {
    let is_new = !definitions.contains_key(table.name);
    let itself = reference(table.name, definitions);
    if is_new {
        let mut properties = Map::new();
        for key in table.keys() {
            let schema = value(
                key.shape,
                &format!("{}.{}", table.name, key.name()),
                definitions,
            );
            // Beside `$ref`, a description would be ignored.
            let mut schema = if schema.get("$ref").is_some() {
                json!({ "allOf": [schema] })
            } else {
                schema
            };
            schema["description"] = key.doc.trim().into();
            properties.insert(key.name(), schema);
        }
        let when = json!({ "description": "A condition that keeps or drops this table.", "type": ["string", "boolean"] });
        properties.extend([
            ("when".to_owned(), when),
            ("if".to_owned(), branches(&itself)),
        ]);
        definitions[table.name] =
            json!({ "type": "object", "properties": properties, "additionalProperties": false });
    }
    itself
}

/// `name` serves for a definition, should the shape need to refer to itself.
fn value(shape: Shape, name: &str, definitions: &mut Map<String, Value>) -> Value {
    let literal = match shape {
        Shape::Text => return json!({ "type": "string" }),
        Shape::Scalar => return json!({ "type": ["string", "number", "boolean"] }),
        Shape::Table(shape) => return table(shape, definitions),
        Shape::List(item @ Shape::Table(_)) => {
            return json!({ "type": "array", "items": value(*item, name, definitions) });
        }
        Shape::Either(first, second) => {
            return json!({ "anyOf": [value(*first, name, definitions), value(*second, name, definitions)] });
        }
        Shape::Map(values) => {
            let itself = reference(name, definitions);
            let values = value(*values, &format!("{name}.entry"), definitions);
            let properties = json!({ "if": branches(&itself) });
            definitions[name] = json!({ "type": "object", "properties": properties, "additionalProperties": values });
            return itself;
        }
        Shape::Bool => json!({ "type": "boolean" }),
        Shape::Integer => json!({ "type": "integer", "minimum": 0 }),
        Shape::Choice(choices) => json!({ "enum": choices }),
        Shape::List(item) => json!({ "type": "array", "items": value(*item, name, definitions) }),
    };
    json!({ "anyOf": [literal, reference("expression", definitions)] })
}
