//! Core metadata: the METADATA of a wheel and the PKG-INFO of an sdist.

use super::headers::Headers;
use super::name::Name;
use super::requirement::Requirement;
use super::version::Version;

/// What a release says of itself: the fields of `[project]`, with nothing left to compute.
#[derive(Debug, Clone)]
pub struct Metadata {
    pub name: Name,
    pub version: Version,
    /// The one-line description.
    pub summary: Option<String>,
    pub readme: Option<Readme>,
    pub keywords: Vec<String>,
    pub authors: Vec<Person>,
    pub maintainers: Vec<Person>,
    pub license: Option<License>,
    /// The licence files, relative to the project's root and with `/`. A wheel holds them under
    /// `.dist-info/licenses/`.
    pub license_files: Vec<String>,
    pub classifiers: Vec<String>,
    /// A version range, such as `>=3.9`.
    pub requires_python: Option<String>,
    pub dependencies: Vec<Requirement>,
    /// Each extra with its requirements, which get their `extra ==` marker when rendered.
    pub optional_dependencies: Vec<(Name, Vec<Requirement>)>,
    /// The project's links, each as a title and an address.
    pub urls: Vec<(String, String)>,
    /// The names that only this project provides for import. An empty list declares that there are
    /// none, and `None` declares nothing.
    pub import_names: Option<Vec<String>>,
    /// The namespace packages that the project shares with others.
    pub import_namespaces: Vec<String>,
    /// The fields, such as `Requires-Dist`, that may differ between the sdist and a wheel built
    /// from it.
    pub dynamic: Vec<String>,
}

/// The long description.
#[derive(Debug, Clone)]
pub struct Readme {
    pub text: String,
    /// A media type, such as `text/markdown`.
    pub content_type: String,
}

/// An author or a maintainer.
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
    /// The metadata of a release that states nothing but its name and version.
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

    /// The text of a wheel's METADATA, in which no field is dynamic.
    pub fn render(&self) -> String {
        self.headers().to_string()
    }

    /// The text of an sdist's PKG-INFO.
    pub fn render_for_sdist(&self) -> String {
        let mut headers = self.headers();
        let dynamic = self.dynamic.iter().filter(|field| may_be_dynamic(field));
        headers.set_all("Dynamic", dynamic);
        headers.to_string()
    }

    /// The oldest version of the format that has these fields, so that the most tools accept them.
    /// An sdist needs 2.2, and its wheels must match it.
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
        add_joined(&mut headers, "Keywords", &self.keywords, ",");
        add_people(&mut headers, "Author", &self.authors);
        add_people(&mut headers, "Maintainer", &self.maintainers);

        match &self.license {
            Some(License::Expression(expression)) => headers.add("License-Expression", expression),
            Some(License::Text(text)) => headers.add("License", text),
            None => {}
        }
        headers.set_all("License-File", &self.license_files);
        headers.set_all("Classifier", &self.classifiers);
        for (title, url) in &self.urls {
            headers.add("Project-URL", &format!("{title}, {url}"));
        }
        self.add_requirements(&mut headers);

        match self.import_names.as_deref() {
            None => {}
            Some([]) => headers.add("Import-Name", ""),
            Some(names) => headers.set_all("Import-Name", names),
        }
        headers.set_all("Import-Namespace", &self.import_namespaces);

        if let Some(readme) = &self.readme {
            headers.add("Description-Content-Type", &readme.content_type);
            headers.set_body(&readme.text);
        }
        headers
    }

    fn add_requirements(&self, headers: &mut Headers) {
        headers.set_all("Requires-Python", &self.requires_python);
        for (extra, _) in &self.optional_dependencies {
            headers.add("Provides-Extra", &extra.normalized());
        }
        for requirement in &self.dependencies {
            headers.add("Requires-Dist", &requirement.to_string());
        }
        for (extra, requirements) in &self.optional_dependencies {
            for requirement in requirements {
                headers.add("Requires-Dist", &requirement.for_extra(extra));
            }
        }
    }
}

fn may_be_dynamic(field: &str) -> bool {
    !field.eq_ignore_ascii_case("name") && !field.eq_ignore_ascii_case("version")
}

/// Adds the people who have an email address to `{field}-email`, and the others to `field`.
fn add_people(headers: &mut Headers, field: &str, people: &[Person]) {
    let mut names = Vec::new();
    let mut mailboxes = Vec::new();
    for person in people {
        match (&person.name, &person.email) {
            (name, Some(email)) => mailboxes.push(mailbox(name.as_deref(), email)),
            (Some(name), None) => names.push(name.clone()),
            (None, None) => {}
        }
    }
    add_joined(headers, field, &names, ", ");
    add_joined(headers, &format!("{field}-email"), &mailboxes, ", ");
}

/// `Name <email>`, with the name in quotes if it holds a character that is special in a list of
/// addresses.
fn mailbox(name: Option<&str>, email: &str) -> String {
    const SPECIAL: &str = "()<>@,:;.\"[]\\";
    match name {
        None | Some("") => email.to_owned(),
        Some(name) if name.contains(|c| SPECIAL.contains(c)) => {
            let escaped = name.replace('\\', "\\\\").replace('"', "\\\"");
            format!("\"{escaped}\" <{email}>")
        }
        Some(name) => format!("{name} <{email}>"),
    }
}

/// Adds one field that lists `items`, unless its value would be empty.
fn add_joined(headers: &mut Headers, field: &str, items: &[String], separator: &str) {
    let value = items.join(separator);
    if !value.is_empty() {
        headers.add(field, &value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::version::parse_version;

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
        let metadata = Metadata {
            authors,
            ..minimal()
        };
        let headers = Headers::parse(&metadata.render());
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
