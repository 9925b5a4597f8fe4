//! The JSON Schema of `[tool.xbuild]`, made from the shapes of its tables.

use serde_json::{Map, Value, json};

use super::shape::{Shape, TableShape};
use super::tables::RootTable;

/// The schema that `xbuild schema` prints.
pub fn json_schema() -> Value {
    let mut definitions = Definitions::default();
    let root = definitions.table_schema(RootTable::TABLE);
    definitions.0["expression"] = json!({
        "description": "A value computed by `{{ ... }}`.",
        "type": "string",
        "pattern": r"\{\{|\{%",
    });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "tool.xbuild",
        "description": "The [tool.xbuild] table of pyproject.toml.",
        "allOf": [root],
        "definitions": definitions.0,
    })
}

/// The schema's named definitions. Every table needs one, because its branches refer back to it.
#[derive(Default)]
struct Definitions(Map<String, Value>);

impl Definitions {
    /// A `$ref` to the definition `name`, whose entry is reserved if it is not written yet.
    fn reference(&mut self, name: &str) -> Value {
        self.0.entry(name).or_insert(Value::Null);
        json!({ "$ref": format!("#/definitions/{name}") })
    }

    /// The schema of a value of this shape. `name` is for its definition, should it need one.
    fn schema(&mut self, shape: Shape, name: &str) -> Value {
        match shape {
            Shape::Text => json!({ "type": "string" }),
            Shape::Scalar => json!({ "type": ["string", "number", "boolean"] }),
            Shape::Bool => self.or_expression(json!({ "type": "boolean" })),
            Shape::Integer => self.or_expression(json!({ "type": "integer", "minimum": 0 })),
            Shape::Choice(choices) => self.or_expression(json!({ "enum": choices })),
            Shape::List(item) => {
                let list = json!({ "type": "array", "items": self.schema(*item, name) });
                match item {
                    Shape::Table(_) => list,
                    _ => self.or_expression(list),
                }
            }
            Shape::Map(values) => self.map_schema(*values, name),
            Shape::Table(table) => self.table_schema(table),
            Shape::Either(first, second) => {
                json!({ "anyOf": [self.schema(*first, name), self.schema(*second, name)] })
            }
        }
    }

    /// A schema that accepts what `literal` does, and a string with `{{ }}` too.
    fn or_expression(&mut self, literal: Value) -> Value {
        json!({ "anyOf": [literal, self.reference("expression")] })
    }

    fn map_schema(&mut self, values: Shape, name: &str) -> Value {
        let itself = self.reference(name);
        let values = self.schema(values, &format!("{name}.entry"));
        self.0[name] = json!({
            "type": "object",
            "properties": { "if": branches_schema(&itself) },
            "additionalProperties": values,
        });
        itself
    }

    fn table_schema(&mut self, table: &TableShape) -> Value {
        let is_defined = self.0.contains_key(table.name);
        let itself = self.reference(table.name);
        if is_defined {
            return itself;
        }

        let mut properties = Map::new();
        for key in table.keys() {
            let mut schema = self.schema(key.shape, &format!("{}.{}", table.name, key.name()));
            // Beside `$ref`, a description would be ignored.
            if schema.get("$ref").is_some() {
                schema = json!({ "allOf": [schema] });
            }
            schema["description"] = key.doc.trim().into();
            properties.insert(key.name(), schema);
        }
        let when = json!({
            "description": "A condition that keeps or drops this table.",
            "type": ["string", "boolean"],
        });
        properties.insert("when".to_owned(), when);
        properties.insert("if".to_owned(), branches_schema(&itself));

        self.0[table.name] = json!({
            "type": "object",
            "properties": properties,
            "additionalProperties": false,
        });
        itself
    }
}

/// The schema of the `if` key in a table whose own schema is `parent`.
fn branches_schema(parent: &Value) -> Value {
    json!({
        "description": "Sub-tables by condition, each merged into this table when it is true.",
        "type": "object",
        "additionalProperties": parent,
    })
}
