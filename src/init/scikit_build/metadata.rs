//! The providers of dynamic fields: `[tool.scikit-build.metadata]` and `[[tool.dynamic-metadata]]`.
//!
//! Where the manifest can read what a provider reads, the field goes on following its source. Any
//! other field gets the value that it has today.

use regex_lite::Regex;
use serde_json::{Value, json};

use super::Conversion;
use super::condition::Condition;
use super::generate::substitute;
use super::overrides::Change;
use crate::init::Severity;
use crate::init::proposed_table::{Table, append, child, items, literal, strings};
use crate::sys::lists::unique;
use crate::sys::text::read_text;

/// How the names start of the providers that come with scikit-build-core and with dynamic-metadata.
const KNOWN_PREFIXES: [&str; 3] = [
    "scikit_build_core.metadata.",
    "dynamic_metadata.plugins.",
    "dynamic_metadata.",
];
/// The file for a readme that was put together from pieces, less its suffix.
const JOINED_README: &str = "README-pypi";

/// One use of a provider, for one field.
pub struct Provider {
    /// Without its prefix, such as `regex`. Empty for one that is not known.
    pub name: String,
    /// It may name one entry of a table, as `optional-dependencies.test` does.
    pub field: String,
    pub settings: Value,
}

impl Provider {
    /// The uses in one entry of either table. `dynamic` are the fields that a stranger may give.
    fn in_entry(settings: &Value, field: Option<&str>, dynamic: &[&str]) -> Vec<Self> {
        let written = settings["provider"].as_str();
        let written = written.filter(|_| settings["provider-path"].is_null());
        let name = written.and_then(|it| {
            KNOWN_PREFIXES
                .iter()
                .find_map(|start| it.strip_prefix(start))
        });
        let name = name.unwrap_or_default();
        let keys = settings.as_object().into_iter().flat_map(Table::keys);
        let fields = match (field.or(settings["field"].as_str()), name) {
            (Some(field), _) => vec![field],
            (None, "setuptools_scm") => vec!["version"],
            (None, "fancy_pypi_readme" | "readme_fragment") => vec!["readme"],
            (None, "pin_installed") => vec!["dependencies"],
            (None, "static" | "fields") => keys
                .map(String::as_str)
                .filter(|it| *it != "provider")
                .collect(),
            (None, _) => dynamic.to_vec(),
        };
        let provider = |field: &str| Self {
            name: name.to_owned(),
            field: field.to_owned(),
            settings: settings.clone(),
        };
        fields.into_iter().map(provider).collect()
    }

    fn project_field(&self) -> &str {
        self.field.split('.').next().unwrap_or_default()
    }
}

impl Conversion<'_> {
    pub(super) fn convert_metadata(&mut self, changes: &[Change]) {
        let dynamic = strings(&self.document["project"]["dynamic"]);
        let mut providers = Vec::new();
        for Change {
            key,
            condition,
            value,
        } in changes
        {
            match key.strip_prefix("metadata.") {
                Some(field) if *condition == Condition::Always => {
                    providers.extend(Provider::in_entry(value, Some(field), &dynamic));
                }
                Some(_) => self.note(
                    Severity::Stale,
                    format!("an override of `{key}` is left out"),
                ),
                None => {}
            }
        }
        let entries = self.document["tool"].get("dynamic-metadata");
        for entry in entries.map(items).unwrap_or_default() {
            providers.extend(Provider::in_entry(entry, None, &dynamic));
        }

        for field in dynamic {
            let mut of_field =
                Vec::from_iter(providers.iter().filter(|it| it.project_field() == field));
            // A stranger that names no field is taken to leave alone those that others give.
            if of_field.iter().any(|it| !it.name.is_empty()) {
                of_field.retain(|it| !it.name.is_empty() || !it.settings["field"].is_null());
            }
            let followed = match (field, &of_field[..]) {
                ("import-names" | "import-namespaces", []) => self.add_import_names(field),
                (_, []) => Some(()),
                ("version", [only]) => self.follow_version(only),
                ("readme", [only]) => self.follow_readme(only),
                ("version" | "readme", _) => None,
                _ => self.follow_field(&of_field),
            };
            if followed.is_none() {
                self.computed_fields.push(field.to_owned());
            }
        }
    }

    /// `None`, with nothing changed, unless the manifest can do what all the `providers` do.
    fn follow_field(&mut self, providers: &[&Provider]) -> Option<()> {
        let additions = providers.iter().map(|provider| {
            let Provider {
                name,
                field,
                settings,
            } = provider;
            let file = || settings["path"].as_str().map(literal);
            match (name.as_str(), field.split_once('.')) {
                ("from_file", None) if field == "dependencies" => {
                    Some(("dependencies-file", json!([file()?])))
                }
                ("from_file", Some(("optional-dependencies", extra))) => {
                    Some(("optional-dependencies-file", json!({ extra: file()? })))
                }
                ("static", None) => Some((
                    field.as_str(),
                    map_texts(&settings[field], &|it| Some(literal(it)))?,
                )),
                ("fields", None) => {
                    Some((field.as_str(), map_texts(&settings[field], &format_string)?))
                }
                ("template", None) => Some((
                    field.as_str(),
                    map_texts(&settings["result"], &format_string)?,
                )),
                _ => None,
            }
        });
        for (key, value) in additions.collect::<Option<Vec<_>>>()? {
            let metadata = child(&mut self.proposal.tool, "metadata");
            super::set(metadata, &Condition::Always, key, value);
        }
        Some(())
    }

    /// A readme can be followed if it is one whole file, and nothing is substituted in it.
    fn follow_readme(&mut self, provider: &Provider) -> Option<()> {
        let (settings, fragment) = match provider.name.as_str() {
            "fancy_pypi_readme" => {
                let hooks = &self.document["tool"]["hatch"]["metadata"]["hooks"];
                let settings = &hooks["fancy-pypi-readme"];
                let has_substitutions = settings["substitutions"].get(0).is_some();
                match items(&settings["fragments"]) {
                    [only] if !has_substitutions => (settings, only),
                    _ => return None,
                }
            }
            "readme_fragment" => (&provider.settings, &provider.settings),
            _ => return self.follow_field(&[provider]),
        };
        let file = fragment["path"].as_str()?;
        let mut keys = fragment.as_object()?.keys();
        let is_whole = keys.all(|it| ["path", "provider", "content-type"].contains(&it.as_str()));
        if !is_whole || read_text(&self.root.join(file)).ok()?.contains("$HFPR_") {
            return None;
        }
        let content_type = settings["content-type"].as_str().unwrap_or("text/markdown");
        let readme = json!({"file": file, "content-type": content_type});
        self.proposal.project.insert("readme".to_owned(), readme);
        Some(())
    }

    /// scikit-build-core takes these from the packages. Those above a nested one are namespaces.
    fn add_import_names(&mut self, field: &str) -> Option<()> {
        let mut names = Vec::new();
        for package in &self.packages {
            let source = self.root.join(&package.source);
            if source.is_dir() && !source.join("__init__.py").is_file() {
                let text = format!(
                    "list the modules of {} in `{field}`",
                    package.source.display()
                );
                self.note(Severity::Wrong, text);
                return Some(());
            }
            let name = package.dest.trim_end_matches(".py").replace('/', ".");
            if field == "import-names" {
                names.push(name);
            } else {
                names.extend(
                    name.match_indices('.')
                        .map(|(end, _)| name[..end].to_owned()),
                );
            }
        }
        self.give_field(field, unique(names).into());
        Some(())
    }

    /// Gives each of the computed fields its value in `project`, a complete `[project]`.
    pub(super) fn freeze_computed_fields(&mut self, project: &Value) {
        for field in std::mem::take(&mut self.computed_fields) {
            let Some(mut value) = project.get(&field).cloned() else {
                continue;
            };
            let mut place = "[project]".to_owned();
            if let ("readme", Some(text)) = (field.as_str(), value["text"].as_str()) {
                let is_rst = value["content-type"] == "text/x-rst";
                let file = format!("{JOINED_README}.{}", if is_rst { "rst" } else { "md" });
                if !self.root.join(&file).exists() {
                    self.proposal
                        .new_files
                        .insert(file.clone(), text.to_owned());
                    value = json!({"file": file, "content-type": value["content-type"]});
                    place = file;
                }
            }
            let text = format!("`{field}` was computed by a plug-in, and is now fixed in {place}");
            self.note(Severity::Stale, text);
            self.give_field(&field, value);
        }
    }

    /// States a field. If `[project]` has some of its entries already, the others are added to them.
    fn give_field(&mut self, field: &str, mut value: Value) {
        let stated = &self.document["project"][field];
        if stated.is_null() {
            self.proposal.project.insert(field.to_owned(), value);
            return;
        }
        remove_entries(&mut value, stated);
        let value = map_texts(&value, &|it| Some(literal(it))).unwrap_or_default();
        let metadata = child(&mut self.proposal.tool, "metadata");
        match value {
            Value::Array(list) => append(metadata, field, list),
            other => metadata.extend([(field.to_owned(), other)]),
        }
    }
}

fn remove_entries(value: &mut Value, stated: &Value) {
    match value {
        Value::Array(list) => list.retain(|it| !items(stated).contains(it)),
        Value::Object(table) => table.retain(|key, entry| {
            let is_stated = *entry == stated[key];
            remove_entries(entry, &stated[key]);
            !is_stated
        }),
        _ => {}
    }
}

/// `value` with each of its strings converted. `None` if one cannot be.
fn map_texts(value: &Value, convert: &dyn Fn(&str) -> Option<String>) -> Option<Value> {
    match value {
        Value::String(text) => convert(text).map(Value::from),
        Value::Array(list) => list.iter().map(|it| map_texts(it, convert)).collect(),
        Value::Object(table) => {
            let entries = table
                .iter()
                .map(|(key, it)| Some((convert(key)?, map_texts(it, convert)?)));
            entries.collect::<Option<Table>>().map(Value::from)
        }
        _ => None,
    }
}

/// The Jinja for a format string that reads nothing but the project's name and version.
fn format_string(text: &str) -> Option<String> {
    format_with(
        text,
        &[
            ("project[name]", "project.name"),
            ("project[version]", "project.version"),
        ],
    )
}

/// The Jinja for one of Python's format strings, given the expression for each of its fields.
pub fn format_with(text: &str, expressions: &[(&str, &str)]) -> Option<String> {
    let placeholder = Regex::new(r"\{\{|\}\}|\{([^{}]*)\}").expect("the pattern is valid");
    let mut is_known = true;
    let jinja = substitute(text, &placeholder, |groups| {
        let Some(name) = groups.get(1) else {
            return groups[0][..1].to_owned();
        };
        let found = expressions.iter().find(|it| it.0 == name.as_str());
        is_known &= found.is_some();
        format!("{{{{ {} }}}}", found.map_or("", |it| it.1))
    });
    is_known.then_some(jinja)
}
