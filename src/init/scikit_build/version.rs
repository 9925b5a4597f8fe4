//! The providers of the version, which become `[tool.xbuild.version]`.

use regex_lite::{Captures, Regex, RegexBuilder};
use serde_json::{Value, json};

use super::Conversion;
use super::condition::Condition;
use super::metadata::{Provider, format_with};
use crate::init::Severity;
use crate::init::proposed_table::{child, literal};
use crate::sys::text::read_text;

/// What the `regex` provider looks for unless it is told.
const USUAL_PATTERN: &str = r#"(?i)^(?:__version__|VERSION)(?: ?: ?str)? *= *["']v?(.+?)["']"#;
/// The module that setuptools-scm writes.
const SCM_TEMPLATE: &str = include_str!("../setup_probe/scm_version.py.in");
/// The fields of a template for that module.
const SCM_FIELDS: [(&str, &str); 2] = [
    ("version", "project.version"),
    ("version!r", "project.version | quote"),
];
/// The settings of setuptools-scm that decide which version a commit has.
const SCM_SCHEMES: [&str; 5] = [
    "git_describe_command",
    "local_scheme",
    "tag_regex",
    "version_scheme",
    "scm",
];

impl Conversion<'_> {
    /// `None`, with nothing changed, if the manifest cannot read what `provider` does.
    pub(super) fn follow_version(&mut self, provider: &Provider) -> Option<()> {
        let settings = &provider.settings;
        let source = match provider.name.as_str() {
            "setuptools_scm" => self.version_from_git(),
            "regex" => self.version_by_regex(settings)?,
            "from_file" => json!({"file": literal(settings["path"].as_str()?)}),
            "ast" => {
                let name = regex_lite::escape(settings["name"].as_str()?);
                let pattern = format!(r#"^{name}\s*(?::[^=]+)?=\s*["'](.+?)["']"#);
                let file = settings["input"].as_str()?;
                // Of several assignments the provider takes the last, and the manifest the first.
                (self.count_matches(&pattern, file)? == 1).then_some(())?;
                json!({"file": literal(file), "pattern": pattern})
            }
            _ => return None,
        };
        let table = child(&mut self.proposal.tool, "version");
        table.extend(source.as_object()?.clone());
        Some(())
    }

    fn version_by_regex(&self, settings: &Value) -> Option<Value> {
        let file = settings["input"].as_str()?;
        let result = settings["result"].as_str().unwrap_or("{value}");
        let (pattern, result) = match settings["regex"].as_str() {
            Some(regex) => (without_back_references(regex), result.to_owned()),
            None if result == "{value}" => (USUAL_PATTERN.to_owned(), "{0}".to_owned()),
            None => return None,
        };
        (self.count_matches(&pattern, file)? > 0).then_some(())?;

        let mut source = json!({"file": literal(file), "pattern": literal(&pattern)});
        let format = with_groups_from_one(&result)?;
        let regex = Regex::new(&pattern).ok()?;
        let first_name = regex.capture_names().nth(1)?;
        if format != "{1}" && first_name.is_none_or(|name| format != format!("{{{name}}}")) {
            source["format"] = format.into();
        }
        if let Some(remove) = settings["remove"].as_str().filter(|it| !it.is_empty()) {
            Regex::new(remove).ok()?;
            source["remove"] = literal(remove).into();
        }
        Some(source)
    }

    /// `None` for a regular expression that only Python can read.
    fn count_matches(&self, pattern: &str, file: &str) -> Option<usize> {
        let regex = RegexBuilder::new(pattern).multi_line(true).build().ok()?;
        Some(
            regex
                .find_iter(&read_text(&self.root.join(file)).ok()?)
                .count(),
        )
    }

    fn version_from_git(&mut self) -> Value {
        let tools = &self.document["tool"];
        let settings = tools
            .get("setuptools_scm")
            .unwrap_or(&tools["vcs-versioning"]);
        let mut source = json!({"git": true});
        if let Some(prefix) = settings["tag"]["prefix"].as_str() {
            source["tag-prefix"] = literal(prefix).into();
        }
        if let Some(version) = settings["fallback_version"].as_str() {
            source["default"] = version.into();
        }
        for key in SCM_SCHEMES.into_iter().filter(|it| !settings[it].is_null()) {
            let text = format!(
                "`{key}` of setuptools-scm is not converted, so other tags may count, or commits \
                 between tags get other versions; see [tool.xbuild.version]"
            );
            self.note(Severity::Check, text);
        }

        let root = settings["root"].as_str().unwrap_or(".");
        for (key, start) in [("version_file", "."), ("write_to", root)] {
            if let Some(file) = settings[key].as_str() {
                let path = if start == "." {
                    file.to_owned()
                } else {
                    format!("{start}/{file}")
                };
                self.write_version_to(&path, settings[format!("{key}_template")].as_str());
            }
        }
        source
    }

    fn write_version_to(&mut self, path: &str, format: Option<&str>) {
        let template = match format {
            Some(format) => format_with(format, &SCM_FIELDS),
            None if path.ends_with(".py") => Some(SCM_TEMPLATE.to_owned()),
            None => Some("{{ project.version }}".to_owned()),
        };
        match template {
            Some(template) => self.generate_in_sources(template, path, &Condition::Always),
            None => {
                let text = format!("{path} is no longer written; add a `template` for it");
                self.note(Severity::Wrong, text);
            }
        }
    }
}

/// The manifest's patterns cannot refer back to a group. For a version, that is done to close a quote.
fn without_back_references(regex: &str) -> String {
    let escape = Regex::new(r"\\(.)|\(\?P=\w+\)").expect("the pattern is valid");
    let replaced = escape.replace_all(regex, |groups: &Captures| {
        match groups.get(1).map(|it| it.as_str()) {
            Some("Z") => r"\z".to_owned(),
            Some(other) if other.parse::<u8>().is_err() => groups[0].to_owned(),
            _ => r#"["']"#.to_owned(),
        }
    });
    replaced.into_owned()
}

/// The provider's `result` counts groups from 0, and the manifest's `format` from 1.
fn with_groups_from_one(result: &str) -> Option<String> {
    let placeholder = Regex::new(r"\{(\d*)\}").expect("the pattern is valid");
    let mut unnumbered = 0_usize..;
    let format = placeholder.replace_all(result, |groups: &Captures| {
        let index = groups[1].parse().ok().or_else(|| unnumbered.next());
        format!("{{{}}}", index.unwrap_or_default().saturating_add(1))
    });
    let plain = Regex::new(r"^(?:[^{}]|\{\w+\})*$").expect("the pattern is valid");
    plain.is_match(&format).then(|| format.into_owned())
}
