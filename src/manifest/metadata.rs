//! `[project]` and `[tool.xbuild.metadata]`, to core metadata and entry points.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::apply::{Keys, merge};
use super::expression::has_expression;
use super::licenses;
use super::names::suggestion;
use super::node::{Node, Value};
use super::paths::Finder;
use super::place::Located;
use super::requirements::RequirementsFile;
use super::scope::Scope;
use super::shape::{Either, Field, Key, Map, Shape};
use super::tables::{MetadataTable, PersonTable, ProjectFields, ReadmeTable};
use super::targets::words;
use crate::spec::entry_points::{CONSOLE_SCRIPTS, EntryPoints, GUI_SCRIPTS, is_dotted_identifier};
use crate::spec::metadata::{Metadata, Person, Readme};
use crate::spec::name::Name;
use crate::spec::requirement::Requirement;
use crate::spec::version::{Version, parse_specifiers};
use crate::sys::lists::unique;

pub struct Described {
    pub metadata: Metadata,
    pub entry_points: EntryPoints,
    /// The files that it was read from.
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

pub fn is_dynamic(project: &Node, field: &str) -> bool {
    project
        .get("dynamic")
        .is_some_and(|fields| fields.items().iter().any(|it| it.text() == Some(field)))
}

/// The `[project]` field that a key of `[tool.xbuild.metadata]` adds to.
fn field_of(key: &str) -> &str {
    key.strip_suffix("-file").unwrap_or(key)
}

/// The two tables agree on what is dynamic.
pub fn check_dynamic(project: &Node, tool: &Node) -> Result<()> {
    let tables = tool.in_any_branch("metadata");
    let mut given = Vec::new();
    for key in MetadataTable::TABLE.keys().map(Key::name) {
        let Some(value) = tables
            .iter()
            .flat_map(|table| table.in_any_branch(&key))
            .next()
        else {
            continue;
        };
        let field = field_of(&key).to_owned();
        if !is_dynamic(project, &field) {
            let hint = format!("add \"{field}\" to `dynamic` in [project]");
            return Err(value.error(
                format!("this adds to `{field}`, which [project] does not list as dynamic"),
                hint,
            ));
        }
        given.push(field);
    }
    for field in project
        .get("dynamic")
        .map(Vec::<Located>::read)
        .unwrap_or_default()
    {
        let is_static = project.get(&field).is_some();
        match ProjectFields::SHAPE.child(&field) {
            None if *field == "version" => {}
            None => {
                let known: Vec<_> = ProjectFields::TABLE
                    .keys()
                    .map(Key::name)
                    .chain(["version".into()])
                    .collect();
                return Err(field.error(
                    format!("`{field}` cannot be dynamic"),
                    suggestion(&field, &known, "fields"),
                ));
            }
            Some(Shape::Text | Shape::Either(..)) if is_static => {
                let hint = "only lists and tables of entries can be both; remove one of the two";
                return Err(field.error(
                    format!("`{field}` is given and also listed in `dynamic`"),
                    hint,
                ));
            }
            Some(_) if !is_static && !given.contains(&field) => {
                let hint = format!(
                    "give `{field}` in [tool.xbuild.metadata], or remove it from `dynamic`"
                );
                return Err(
                    field.error(format!("`{field}` is dynamic, but nothing gives it"), hint)
                );
            }
            Some(_) => {}
        }
    }
    Ok(())
}

pub fn for_wheel(scope: &Scope, finder: &Finder, version: Version) -> Result<Described> {
    describe(scope, finder, version, Keys::All)
}

/// Leaves out, and marks as dynamic, whatever a condition or expression has a say in.
pub fn for_sdist(scope: &Scope, finder: &Finder, version: Version) -> Result<Described> {
    let tool = &scope.manifest.tool;
    let plain = tool
        .get("metadata")
        .filter(|table| table.get("when").is_none());
    let varies = |key: &str| {
        let is_fixed = |value: &Node| {
            let is_plain = plain
                .and_then(|table| table.get(key))
                .is_some_and(|plain| std::ptr::eq(plain, value));
            is_plain
                && !value.has_text(&|text| has_expression(text) || text == "if" || text == "when")
        };
        !tool
            .in_any_branch("metadata")
            .iter()
            .flat_map(|table| table.in_any_branch(key))
            .all(is_fixed)
    };
    let keys: Vec<String> = MetadataTable::TABLE.keys().map(Key::name).collect();
    let (varying, fixed): (Vec<&str>, Vec<&str>) =
        keys.iter().map(String::as_str).partition(|key| varies(key));
    let mut described = describe(scope, finder, version, Keys::Only(&fixed))?;
    for header in varying.iter().flat_map(|key| headers_of(field_of(key))) {
        if !described
            .metadata
            .dynamic
            .iter()
            .any(|known| known == header)
        {
            described.metadata.dynamic.push((*header).to_owned());
        }
    }
    Ok(described)
}

fn headers_of(field: &str) -> &'static [&'static str] {
    match field {
        "description" => &["Summary"],
        "readme" => &["Description", "Description-Content-Type"],
        "requires-python" => &["Requires-Python"],
        "license" => &["License", "License-Expression", "License-File"],
        "license-files" => &["License-File"],
        "authors" => &["Author", "Author-email"],
        "maintainers" => &["Maintainer", "Maintainer-email"],
        "keywords" => &["Keywords"],
        "classifiers" => &["Classifier"],
        "urls" => &["Project-URL"],
        "dependencies" => &["Requires-Dist"],
        "optional-dependencies" => &["Provides-Extra", "Requires-Dist"],
        "import-names" => &["Import-Name"],
        "import-namespaces" => &["Import-Namespace"],
        _ => &[],
    }
}

fn describe(scope: &Scope, finder: &Finder, version: Version, keys: Keys) -> Result<Described> {
    let additions = scope.section_node("metadata", MetadataTable::SHAPE, keys)?;
    let mut merged = scope.manifest.project.clone();
    check_only_adds(&merged, &additions)?;
    merge(&mut merged, additions, "", MetadataTable::SHAPE);
    let MetadataTable {
        fields,
        dependencies_file,
        optional_dependencies_file,
        ..
    } = MetadataTable::read(&merged);

    let metadata = Metadata::new(scope.manifest.name.clone(), version);
    let mut it = Described {
        metadata,
        entry_points: entry_points(&fields)?,
        files: Vec::new(),
        warnings: Vec::new(),
    };
    it.metadata.summary = fields
        .description
        .as_ref()
        .map(one_line)
        .transpose()?
        .filter(|text| !text.is_empty());
    it.metadata.readme = fields
        .readme
        .as_ref()
        .map(|readme| it.readme(readme, finder))
        .transpose()?;
    if let Some(range) = &fields.requires_python {
        range.parse(parse_specifiers)?;
        it.metadata.requires_python = Some(one_line(range)?).filter(|range| !range.is_empty());
    }
    licenses::describe(&fields, finder, &mut it)?;
    it.metadata.authors = fields.authors.iter().map(person).collect::<Result<_>>()?;
    it.metadata.maintainers = fields
        .maintainers
        .iter()
        .map(person)
        .collect::<Result<_>>()?;
    it.metadata.keywords = distinct_lines(&fields.keywords)?;
    it.metadata.classifiers = distinct_lines(&fields.classifiers)?;
    it.metadata.urls = fields
        .urls
        .0
        .iter()
        .map(|(label, url)| link(label, url))
        .collect::<Result<_>>()?;
    it.metadata.dependencies =
        it.requirements(&fields.dependencies, &dependencies_file.0, finder)?;
    let listed = fields
        .optional_dependencies
        .0
        .iter()
        .map(|(extra, list)| (extra, &list[..], &[][..]));
    let from_files = optional_dependencies_file
        .0
        .iter()
        .map(|(extra, files)| (extra, &[][..], &files.0[..]));
    for (extra, list, files) in listed.chain(from_files) {
        let (name, requirements) = (
            extra.parse(Name::parse)?,
            it.requirements(list, files, finder)?,
        );
        match it
            .metadata
            .optional_dependencies
            .iter_mut()
            .find(|(known, _)| *known == name)
        {
            Some((known, earlier)) if known.as_str() == name.as_str() => {
                earlier.extend(requirements)
            }
            Some((known, _)) => {
                return Err(extra.error(
                    format!("`{extra}` and `{known}` are one extra"),
                    "merge them",
                ));
            }
            None => it.metadata.optional_dependencies.push((name, requirements)),
        }
    }
    import_names(&fields, &mut it.metadata)?;
    Ok(it)
}

/// PEP 808 lets a backend extend a static table, but not change its entries.
fn check_only_adds(fixed: &Node, additions: &Node) -> Result<()> {
    for (key, addition) in additions.entries() {
        match fixed.get(key) {
            Some(value) if matches!(value.value, Value::Text(_)) => {
                let message = format!("`{key}` is already given at {}", value.place);
                return Err(addition.key.error(
                    message,
                    "static entries cannot be changed: give it only here",
                ));
            }
            Some(value) => check_only_adds(value, &addition.node)?,
            None => {}
        }
    }
    Ok(())
}

impl Described {
    fn requirements(
        &mut self,
        listed: &[Located],
        files: &[Located],
        finder: &Finder,
    ) -> Result<Vec<Requirement>> {
        let listed = listed
            .iter()
            .filter(|text| !text.is_empty())
            .map(|text| text.parse(Requirement::parse));
        let mut all = listed.collect::<Result<Vec<_>>>()?;
        for file in files {
            let read = RequirementsFile::read(file, finder)?;
            all.extend(read.requirements);
            self.files.extend(read.files);
            self.warnings.extend(read.warnings);
        }
        let mut seen = std::collections::HashSet::new();
        all.retain(|requirement| seen.insert(requirement.to_string()));
        Ok(all)
    }

    pub fn read(&mut self, file: &Located, finder: &Finder) -> Result<String> {
        let (path, text) = finder.read(file)?;
        self.files.push(path);
        Ok(text)
    }

    fn readme(
        &mut self,
        written: &Either<Located, ReadmeTable>,
        finder: &Finder,
    ) -> Result<Readme> {
        let table = match written {
            Either::First(file) => {
                return Ok(Readme {
                    content_type: type_of(file)?,
                    text: self.read(file, finder)?,
                });
            }
            Either::Second(table) => table,
        };
        if let Some(charset) = table
            .charset
            .as_ref()
            .filter(|it| !it.replace('-', "").eq_ignore_ascii_case("utf8"))
        {
            return Err(charset.error(
                format!("the charset `{charset}` is not supported"),
                "save the file as UTF-8",
            ));
        }
        let text = match (&table.file, &table.text) {
            (Some(file), None) => self.read(file, finder)?,
            (None, Some(text)) => text.clone(),
            _ => {
                return Err(table.place.error(
                    "`readme` needs either `file` or `text`",
                    "give exactly one of them",
                ));
            }
        };
        let hint = "use text/markdown, text/x-rst or text/plain";
        let content_type = match (&table.content_type, &table.file) {
            (Some(given), _) => {
                let essence = given
                    .split(';')
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .to_ascii_lowercase();
                if !["text/markdown", "text/x-rst", "text/plain"].contains(&essence.as_str()) {
                    return Err(
                        given.error(format!("`{given}` is not a readme's content type"), hint)
                    );
                }
                one_line(given)?
            }
            (None, Some(file)) => type_of(file)?,
            (None, None) => return Err(table.place.error("`readme` has no `content-type`", hint)),
        };
        Ok(Readme { text, content_type })
    }
}

fn type_of(file: &Located) -> Result<String> {
    match Path::new(file.as_str())
        .extension()
        .map(|suffix| suffix.to_string_lossy().to_lowercase())
        .as_deref()
    {
        Some("md" | "markdown") => Ok("text/markdown".to_owned()),
        Some("rst") => Ok("text/x-rst".to_owned()),
        Some("txt") | None => Ok("text/plain".to_owned()),
        Some(_) => Err(file.error(
            format!("the format of `{file}` is not known"),
            format!("write readme = {{ file = \"{file}\", content-type = \"text/plain\" }}"),
        )),
    }
}

fn one_line(text: &Located) -> Result<String> {
    let breaks_lines =
        |c: char| (c.is_control() && c != '\t') || c == '\u{2028}' || c == '\u{2029}';
    match text.trim() {
        line if line.contains(breaks_lines) => {
            Err(text.error("this must be one line", "remove the line break"))
        }
        line => Ok(line.to_owned()),
    }
}

fn distinct_lines(items: &[Located]) -> Result<Vec<String>> {
    let lines = items.iter().map(one_line).collect::<Result<Vec<_>>>()?;
    Ok(unique(words(lines)))
}

fn person(table: &PersonTable) -> Result<Person> {
    let is_address = |text: &str| {
        let has_parts = text
            .rsplit_once('@')
            .is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
        has_parts && !text.contains(|c: char| c.is_whitespace() || "<>,".contains(c))
    };
    if let Some(email) = table
        .email
        .as_ref()
        .filter(|email| !is_address(email.trim()))
    {
        return Err(email.error(
            format!("`{email}` is not an email address"),
            "give one address, with no name",
        ));
    } else if table.name.is_none() && table.email.is_none() {
        return Err(table
            .place
            .error("this names nobody", "give a `name`, an `email` or both"));
    }
    let line = |text: &Option<Located>| text.as_ref().map(one_line).transpose();
    Ok(Person {
        name: line(&table.name)?,
        email: line(&table.email)?,
    })
}

fn link(label: &Located, url: &Located) -> Result<(String, String)> {
    if label.contains(',') {
        return Err(label.error(
            "a link's label cannot hold a comma",
            "the comma would end the label in METADATA",
        ));
    }
    Ok((one_line(label)?, one_line(url)?))
}

fn entry_points(fields: &ProjectFields) -> Result<EntryPoints> {
    let mut points = EntryPoints::default();
    let mut add = |group: &str, entries: &Map<Located>| {
        entries.0.iter().try_for_each(|(name, target)| {
            target.parse(|target| points.insert(group, name, target))
        })
    };
    add(CONSOLE_SCRIPTS, &fields.scripts)?;
    add(GUI_SCRIPTS, &fields.gui_scripts)?;
    for (group, entries) in &fields.entry_points.0 {
        if let Some(key) = [(CONSOLE_SCRIPTS, "scripts"), (GUI_SCRIPTS, "gui-scripts")]
            .iter()
            .find(|it| it.0 == **group)
        {
            return Err(group.error(
                format!("`{group}` cannot be an entry point group"),
                format!("use `{}`", key.1),
            ));
        }
        add(group, entries)?;
    }
    Ok(points)
}

/// PEP 794.
fn import_names(fields: &ProjectFields, metadata: &mut Metadata) -> Result<()> {
    let mut seen = Vec::new();
    let mut read = |written: &Located| {
        let (name, option) = written
            .split_once(';')
            .map_or((written.as_str(), None), |(name, it)| (name, Some(it)));
        let name = name.trim().to_owned();
        if !is_dotted_identifier(&name) || option.is_some_and(|option| option.trim() != "private") {
            let hint = "write a module's dotted name, optionally followed by `; private`";
            return Err(written.error(format!("`{written}` is not an import name"), hint));
        } else if seen.contains(&name) {
            let hint = "list it once, in either `import-names` or `import-namespaces`";
            return Err(written.error(format!("`{name}` is listed twice"), hint));
        }
        seen.push(name.clone());
        Ok(if option.is_some() {
            name + "; private"
        } else {
            name
        })
    };
    metadata.import_names = fields
        .import_names
        .as_ref()
        .map(|it| it.iter().map(&mut read).collect())
        .transpose()?;
    metadata.import_namespaces = fields
        .import_namespaces
        .iter()
        .flatten()
        .map(read)
        .collect::<Result<_>>()?;
    Ok(())
}
