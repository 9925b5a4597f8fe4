//! Core metadata: the METADATA of a wheel and the PKG-INFO of an sdist.

use super::headers::Headers;
use super::name::Name;
use super::requirement::Requirement;
use super::version::Version;

#[derive(Debug, Clone)]
pub struct Metadata {
    pub name: Name,
    pub version: Version,
    pub summary: Option<String>,
    pub readme: Option<Readme>,
    pub keywords: Vec<String>,
    pub authors: Vec<Person>,
    pub maintainers: Vec<Person>,
    pub license: Option<License>,
    /// Relative to the project's root, with `/`. A wheel holds them under `.dist-info/licenses/`.
    pub license_files: Vec<String>,
    pub classifiers: Vec<String>,
    pub requires_python: Option<String>,
    pub dependencies: Vec<Requirement>,
    /// Each extra with its requirements, which get their `extra ==` marker when rendered.
    pub optional_dependencies: Vec<(Name, Vec<Requirement>)>,
    /// Label and address.
    pub urls: Vec<(String, String)>,
    /// An empty list declares that nothing can be imported; `None` declares nothing.
    pub import_names: Option<Vec<String>>,
    pub import_namespaces: Vec<String>,
    /// Fields, such as `Requires-Dist`, that may differ between the sdist and a wheel built from it.
    pub dynamic: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Readme {
    pub text: String,
    pub content_type: String,
}

#[derive(Debug, Clone, Default)]
pub struct Person {
    pub name: Option<String>,
    pub email: Option<String>,
}

#[derive(Debug, Clone)]
pub enum License {
    /// An SPDX expression.
    Expression(String),
    /// Free text, from the older `license = { ... }` table.
    Text(String),
}

impl Metadata {
    pub fn new(name: Name, version: Version) -> Self {
        Self {
            name,
            version,
            summary: None,
            readme: None,
            keywords: Vec::new(),
            authors: Vec::new(),
            maintainers: Vec::new(),
            license: None,
            license_files: Vec::new(),
            classifiers: Vec::new(),
            requires_python: None,
            dependencies: Vec::new(),
            optional_dependencies: Vec::new(),
            urls: Vec::new(),
            import_names: None,
            import_namespaces: Vec::new(),
            dynamic: Vec::new(),
        }
    }

    /// The text of a wheel's METADATA, in which nothing is left open.
    pub fn render(&self) -> String {
        self.headers().to_string()
    }

    /// The text of an sdist's PKG-INFO.
    pub fn render_for_sdist(&self) -> String {
        let mut headers = self.headers();
        let may_be_dynamic =
            |field: &&String| !["name", "version"].contains(&field.to_ascii_lowercase().as_str());
        headers.set_all("Dynamic", self.dynamic.iter().filter(may_be_dynamic));
        headers.to_string()
    }

    /// The oldest that has these fields, so that the most tools accept them. An sdist needs 2.2, and its wheels
    /// must match it.
    fn metadata_version(&self) -> &'static str {
        if self.import_names.is_some() || !self.import_namespaces.is_empty() {
            "2.5"
        } else if matches!(self.license, Some(License::Expression(_)))
            || !self.license_files.is_empty()
        {
            "2.4"
        } else {
            "2.2"
        }
    }

    fn headers(&self) -> Headers {
        let mut headers = Headers::default();
        headers.add("Metadata-Version", self.metadata_version());
        headers.add("Name", self.name.as_str());
        headers.add("Version", &self.version.to_string());
        headers.set_all("Summary", &self.summary);
        headers.set_all("Keywords", joined(self.keywords.iter().cloned(), ","));
        for (field, people) in [("Author", &self.authors), ("Maintainer", &self.maintainers)] {
            let names = people
                .iter()
                .filter(|person| person.email.is_none())
                .filter_map(|person| person.name.clone());
            headers.set_all(field, joined(names, ", "));
            headers.set_all(
                &format!("{field}-email"),
                joined(people.iter().filter_map(Person::address), ", "),
            );
        }
        match &self.license {
            Some(License::Expression(expression)) => headers.add("License-Expression", expression),
            Some(License::Text(text)) => headers.add("License", text),
            None => {}
        }
        headers.set_all("License-File", &self.license_files);
        headers.set_all("Classifier", &self.classifiers);
        headers.set_all(
            "Project-URL",
            self.urls
                .iter()
                .map(|(label, url)| format!("{label}, {url}")),
        );
        headers.set_all("Requires-Python", &self.requires_python);
        headers.set_all(
            "Provides-Extra",
            self.optional_dependencies
                .iter()
                .map(|(extra, _)| extra.normalized()),
        );
        let optional = self.optional_dependencies.iter();
        let optional = optional
            .flat_map(|(extra, list)| list.iter().map(|requirement| requirement.for_extra(extra)));
        headers.set_all(
            "Requires-Dist",
            self.dependencies
                .iter()
                .map(Requirement::to_string)
                .chain(optional),
        );
        match self.import_names.as_deref() {
            Some([]) => headers.add("Import-Name", ""),
            names => headers.set_all("Import-Name", names.unwrap_or_default()),
        }
        headers.set_all("Import-Namespace", &self.import_namespaces);
        if let Some(readme) = &self.readme {
            headers.add("Description-Content-Type", &readme.content_type);
            headers.set_body(&readme.text);
        }
        headers
    }
}

impl Person {
    /// `Name <email>`, quoted where the name holds something that an address list gives a meaning to.
    fn address(&self) -> Option<String> {
        let email = self.email.as_ref()?;
        Some(match self.name.as_deref() {
            None | Some("") => email.clone(),
            Some(name) if name.contains(|c| "()<>@,:;.\"[]\\".contains(c)) => {
                format!(
                    "\"{}\" <{email}>",
                    name.replace('\\', "\\\\").replace('"', "\\\"")
                )
            }
            Some(name) => format!("{name} <{email}>"),
        })
    }
}

fn joined(items: impl Iterator<Item = String>, separator: &str) -> Option<String> {
    Some(items.collect::<Vec<_>>().join(separator)).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::super::version::parse_version;
    use super::*;

    fn minimal() -> Metadata {
        Metadata::new(
            Name::parse("Demo").unwrap(),
            parse_version("1.0+cu130").unwrap(),
        )
    }

    #[test]
    fn the_metadata_version_is_the_lowest_that_serves() {
        assert_eq!(
            minimal().render(),
            "Metadata-Version: 2.2\nName: Demo\nVersion: 1.0+cu130\n"
        );
        let licensed = Metadata {
            license: Some(License::Expression("MIT".into())),
            ..minimal()
        };
        assert!(licensed.render().starts_with("Metadata-Version: 2.4\n"));
        let no_imports = Metadata {
            import_names: Some(vec![]),
            ..minimal()
        }
        .render();
        assert!(
            no_imports.starts_with("Metadata-Version: 2.5\n")
                && no_imports.ends_with("Import-Name: \n")
        );
    }

    #[test]
    fn people_split_by_whether_they_have_an_address() {
        let person = |name: Option<&str>, email: Option<&str>| Person {
            name: name.map(String::from),
            email: email.map(String::from),
        };
        let authors = vec![
            person(Some("Équipe"), None),
            person(Some("Demo, \"Inc\""), Some("a@example.org")),
            person(None, Some("b@example.org")),
        ];
        let headers = Headers::parse(
            &Metadata {
                authors,
                ..minimal()
            }
            .render(),
        );
        assert_eq!(headers.get("Author").unwrap(), "Équipe");
        assert_eq!(
            headers.get("Author-email").unwrap(),
            r#""Demo, \"Inc\"" <a@example.org>, b@example.org"#
        );
    }

    #[test]
    fn only_an_sdist_has_dynamic_fields() {
        let metadata = Metadata {
            dynamic: vec!["Version".into(), "Requires-Dist".into()],
            readme: Some(Readme {
                text: "Dynamic: no\n".into(),
                content_type: "text/plain".into(),
            }),
            ..minimal()
        };
        assert_eq!(
            Headers::parse(&metadata.render_for_sdist()).get_all("Dynamic"),
            ["Requires-Dist"]
        );
        assert_eq!(Headers::parse(&metadata.render()).get("Dynamic"), None);
    }
}
