//! docs/manifest.md says what the model says.

use super::super::expressions::FACT_TABLES;
use super::super::field::Field;
use super::super::shape::{Key, Shape, TableShape};
use super::super::tables::RootTable;
use super::*;

const PAGE: &str = include_str!("../../../docs/manifest.md");

/// Adds every table that a value of this shape can hold, each once.
fn collect(shape: Shape, tables: &mut Vec<&'static TableShape>) {
    match shape {
        Shape::List(inner) | Shape::Map(inner) => collect(*inner, tables),
        Shape::Table(table) if !tables.iter().any(|known| known.name == table.name) => {
            tables.push(table);
            if let Some(shared) = table.shares {
                collect(Shape::Table(shared), tables);
            }
            for key in table.own_keys {
                collect(key.shape, tables);
            }
        }
        _ => {}
    }
}

#[test]
fn every_table_is_documented_with_exactly_its_keys() {
    let mut tables = Vec::new();
    collect(RootTable::SHAPE, &mut tables);
    let row = |key: &Key| {
        format!(
            "| `{}` | {} | {} |\n",
            key.name(),
            key.shape.describe(),
            key.doc.trim()
        )
    };
    let expected = tables.iter().map(|table| {
        let rows: String = table.own_keys.iter().map(row).collect();
        format!(
            "<!-- {} -->\n| Key | Type | Meaning |\n|---|---|---|\n{rows}\n",
            table.name
        )
    });
    // The blank line shows that a table has no further rows. The last one ends with the page.
    let page = format!("{PAGE}\n");
    let missing: String = expected.filter(|table| !page.contains(table)).collect();
    assert!(
        missing.is_empty(),
        "docs/manifest.md should hold:\n\n{missing}"
    );
}

#[test]
fn every_name_is_documented() {
    for (fact, members) in FACT_TABLES {
        let first_cell = format!("| `{}` |", fact.replace("deps", "deps.<name>"));
        let row = PAGE.lines().find(|line| line.starts_with(&first_cell));
        assert!(
            members
                .iter()
                .all(|member| row.unwrap().contains(&format!("`{member}`"))),
            "{fact}"
        );
    }
}

#[test]
fn every_example_is_valid() {
    let examples: Vec<&str> = PAGE
        .split("```toml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(examples.len() > 8);
    for example in examples {
        let text = if example.contains("[project]") {
            example.to_owned()
        } else {
            format!("{PROJECT}{example}")
        };
        whole(&text).manifest().unwrap();
    }
}
