//! The fields of `[project]` that become one-line headers and refer to no file.

use anyhow::Result;

use crate::manifest::field::Map;
use crate::manifest::place::Located;
use crate::manifest::tables::{PersonTable, ProjectFields};
use crate::manifest::values::non_empty;
use crate::spec::entry_points::is_dotted_identifier;
use crate::spec::metadata::{Metadata, Person};
use crate::spec::version::parse_specifiers;
use crate::sys::lists::unique;
use crate::sys::text::breaks_lines;

/// `text`, trimmed and checked to be one line. A line break would start another header.
pub fn one_line(text: &Located) -> Result<String> {
    let line = text.trim();
    if line.contains(breaks_lines) {
        return Err(text.error("this must be one line", "remove the line break"));
    }
    Ok(line.to_owned())
}

/// Like [`one_line`], for a field that may be left out. An empty one counts as left out.
pub fn optional_line(text: Option<&Located>) -> Result<Option<String>> {
    let line = text.map(one_line).transpose()?;
    Ok(line.filter(|line| !line.is_empty()))
}

/// Each of `items` as [`one_line`], without empty ones and repeats.
pub fn distinct_lines(items: &[Located]) -> Result<Vec<String>> {
    let lines = items.iter().map(one_line).collect::<Result<Vec<_>>>()?;
    Ok(unique(non_empty(lines)))
}

/// `requires-python` as written, checked to be a range of versions.
pub fn requires_python(range: Option<&Located>) -> Result<Option<String>> {
    if let Some(range) = range {
        range.parse(parse_specifiers)?;
    }
    optional_line(range)
}

/// The `authors` or the `maintainers`.
pub fn people(tables: &[PersonTable]) -> Result<Vec<Person>> {
    tables.iter().map(person).collect()
}

fn person(table: &PersonTable) -> Result<Person> {
    if table.name.is_none() && table.email.is_none() {
        let hint = "give a `name`, an `email` or both";
        return Err(table.place.error("this names nobody", hint));
    }
    if let Some(email) = &table.email
        && !is_email_address(email.trim())
    {
        return Err(email.error(
            format!("`{email}` is not an email address"),
            "give one address, with no name",
        ));
    }
    Ok(Person {
        name: table.name.as_ref().map(one_line).transpose()?,
        email: table.email.as_ref().map(one_line).transpose()?,
    })
}

fn is_email_address(text: &str) -> bool {
    let has_both_parts = text
        .rsplit_once('@')
        .is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
    has_both_parts && !text.contains(|c: char| c.is_whitespace() || "<>,".contains(c))
}

/// The project's links, each as its title and its URL.
pub fn urls(written: &Map<Located>) -> Result<Vec<(String, String)>> {
    let mut urls = Vec::new();
    for (title, url) in &written.0 {
        if title.contains(',') {
            return Err(title.error(
                "a link's label cannot hold a comma",
                "the comma would end the label in METADATA",
            ));
        }
        urls.push((one_line(title)?, one_line(url)?));
    }
    Ok(urls)
}

/// Fills in `import-names` and `import-namespaces` (PEP 794), which may share no name.
pub fn add_import_names(fields: &ProjectFields, core: &mut Metadata) -> Result<()> {
    let mut seen = Vec::new();
    if let Some(names) = &fields.import_names {
        core.import_names = Some(import_names(names, &mut seen)?);
    }
    if let Some(namespaces) = &fields.import_namespaces {
        core.import_namespaces = import_names(namespaces, &mut seen)?;
    }
    Ok(())
}

/// A list of import names in normal form. Each name is added to `seen`, and must be new there.
fn import_names<'a>(list: &'a [Located], seen: &mut Vec<&'a str>) -> Result<Vec<String>> {
    let mut normalized = Vec::new();
    for written in list {
        let (name, option) = match written.split_once(';') {
            Some((name, option)) => (name.trim(), Some(option.trim())),
            None => (written.trim(), None),
        };
        if !is_dotted_identifier(name) || option.is_some_and(|option| option != "private") {
            return Err(written.error(
                format!("`{written}` is not an import name"),
                "write a module's dotted name, optionally followed by `; private`",
            ));
        }
        if seen.contains(&name) {
            return Err(written.error(
                format!("`{name}` is listed twice"),
                "list it once, in either `import-names` or `import-namespaces`",
            ));
        }

        seen.push(name);
        normalized.push(match option {
            Some(_) => format!("{name}; private"),
            None => name.to_owned(),
        });
    }
    Ok(normalized)
}
