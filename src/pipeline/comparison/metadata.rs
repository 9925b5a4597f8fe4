//! Compares the tags, the core metadata and the entry points of two wheels, whatever their spelling.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::builds::Built;
use super::report::{Comparison, first_change};
use crate::init::Severity;
use crate::package::Wheel;
use crate::spec::headers::Headers;
use crate::spec::name::Name;
use crate::spec::requirement::Requirement;
use crate::spec::tags::Tags;
use crate::spec::version::{Label, Version, parse_specifiers};
use crate::target::Gpu;

const SUBJECT: &str = "METADATA";

/// One kind of metadata.
struct Field {
    /// What a difference calls it.
    title: &'static str,
    /// The headers that may hold it.
    headers: &'static [&'static str],
    /// Gives the items in one header's value, each with one spelling.
    read: fn(&str) -> Vec<String>,
    severity: Severity,
}

const fn field(
    title: &'static str,
    headers: &'static [&'static str],
    read: fn(&str) -> Vec<String>,
    severity: Severity,
) -> Field {
    Field {
        title,
        headers,
        read,
        severity,
    }
}

/// Those that installers act on are `Wrong`. `Platform`, `Provides` and their like are left out,
/// since `[project]` has no key for them.
const FIELDS: [Field; 12] = [
    field("the name", &["Name"], name, Severity::Wrong),
    field(
        "the range of Pythons",
        &["Requires-Python"],
        range,
        Severity::Wrong,
    ),
    field(
        "the requirement",
        &["Requires-Dist"],
        requirement,
        Severity::Wrong,
    ),
    field("the extra", &["Provides-Extra"], name, Severity::Wrong),
    field(
        "the import name",
        &["Import-Name", "Import-Namespace"],
        text,
        Severity::Wrong,
    ),
    field("the summary", &["Summary"], text, Severity::Check),
    field(
        "the licence",
        &["License", "License-Expression"],
        text,
        Severity::Check,
    ),
    field(
        "the author",
        &["Author", "Author-email"],
        people,
        Severity::Check,
    ),
    field(
        "the maintainer",
        &["Maintainer", "Maintainer-email"],
        people,
        Severity::Check,
    ),
    field("the keyword", &["Keywords"], keywords, Severity::Check),
    field("the classifier", &["Classifier"], text, Severity::Check),
    field(
        "the link",
        &["Project-URL", "Home-page", "Download-URL"],
        link,
        Severity::Check,
    ),
];

pub fn compare(old: &Built, new: &Built, comparison: &mut Comparison) -> Result<()> {
    let wheels = [&old.wheel, &new.wheel];
    let versions = wheels.map(|it| without_variant_label(&it.name().version).to_string());
    let versions = versions.each_ref().map(|it| Some(it.as_str()));
    comparison.compare_values(Severity::Wrong, "the version", versions, SUBJECT);
    compare_file_names(wheels, comparison);

    let headers = [old.wheel.headers(SUBJECT)?, new.wheel.headers(SUBJECT)?];
    for field in &FIELDS {
        let [mut old_items, mut new_items] = headers.each_ref().map(|it| field.items(it));
        if new.uses_torch && field.headers == ["Requires-Dist"] {
            allow_pin_of_torch(&mut old_items, &mut new_items);
        }
        if old_items.len() == 1 && new_items.len() == 1 {
            let values = [&old_items, &new_items].map(|it| it.first().map(String::as_str));
            comparison.compare_values(field.severity, field.title, values, SUBJECT);
        } else {
            comparison.compare_sets(
                field.severity,
                field.title,
                [&old_items, &new_items],
                SUBJECT,
            );
        }
    }
    compare_descriptions(&headers, comparison);

    let [old, new] = [entry_points(&old.wheel)?, entry_points(&new.wheel)?];
    comparison.compare_sets(
        Severity::Wrong,
        "the entry point",
        [&old, &new],
        "entry_points.txt",
    );
    Ok(())
}

/// A script's label for its CUDA or torch gives way to xbuild's.
fn without_variant_label(version: &Version) -> Version {
    let label = Label::of(version)
        .map(|it| it.to_string())
        .unwrap_or_default();
    let names_variant = Gpu::cuda_major_in_label(&label).is_some()
        || label.contains("torch")
        || label == Gpu::NONE_LABEL;
    if names_variant {
        version.clone().without_local()
    } else {
        version.clone()
    }
}

fn compare_file_names([old, new]: [&Wheel; 2], comparison: &mut Comparison) {
    const SUBJECT: &str = "the wheel's name";
    let [old, new] = [old.name(), new.name()];
    if !serve_alike(&old.tags, &new.tags) {
        let tags = [old, new].map(|it| it.tags.to_string());
        let tags = tags.each_ref().map(|it| Some(it.as_str()));
        comparison.compare_values(Severity::Wrong, "the tag", tags, SUBJECT);
    }
    let numbers = [old, new].map(|it| it.build.as_ref().map(ToString::to_string));
    let numbers = numbers.each_ref().map(Option::as_deref);
    comparison.compare_values(Severity::Check, "the build number", numbers, SUBJECT);
}

/// The platform is xbuild's to say, whichever backend builds.
fn serve_alike(old: &Tags, new: &Tags) -> bool {
    match (old.is_pure(), new.is_pure()) {
        (true, true) => true,
        // Binaries that are not modules serve any Python, though setuptools names the one that runs it.
        (false, false) if new.abis.contains("none") => !old.abis.contains("abi3"),
        (false, false) => old.pythons == new.pythons && old.abis == new.abis,
        _ => false,
    }
}

/// A binary that links torch loads only in that release, so `init` narrows the requirement to it.
fn allow_pin_of_torch(old: &mut BTreeSet<String>, new: &mut BTreeSet<String>) {
    let is_on_torch = |text: &String| {
        Requirement::parse(text).is_ok_and(|it| it.name.as_str() == "torch" && it.marker.is_none())
    };
    if new.iter().any(|it| is_on_torch(it) && it.contains("==")) {
        old.retain(|it| !is_on_torch(it));
        new.retain(|it| !is_on_torch(it));
    }
}

fn compare_descriptions(headers: &[Headers; 2], comparison: &mut Comparison) {
    let bodies = headers.each_ref().map(|it| {
        let text = it
            .body()
            .trim_start_matches(['\r', '\n', '\u{feff}'])
            .trim();
        if text == "UNKNOWN" { "" } else { text }
    });
    let [old, new] = bodies.map(|text| {
        let lines = text.lines().map(str::trim_end);
        Vec::from_iter(lines.filter(|it| !it.is_empty()))
    });
    if let Some(change) = first_change(&old, &new) {
        comparison.add(
            Severity::Check,
            format!("in the long description, {change}"),
            SUBJECT,
        );
    }

    let types = headers.each_ref().map(|it| {
        let value = it.get("Description-Content-Type")?;
        Some(value.split(';').next()?.trim().to_lowercase())
    });
    // The manifest has to name one, and takes it from the file's suffix.
    if types[0].is_some() && !old.is_empty() {
        let types = types.each_ref().map(Option::as_deref);
        comparison.compare_values(
            Severity::Check,
            "the long description's type",
            types,
            SUBJECT,
        );
    }
}

/// Each as `[group] name = reference`.
fn entry_points(wheel: &Wheel) -> Result<BTreeSet<String>> {
    let mut entries = BTreeSet::new();
    let Some(member) = wheel.members.get(&wheel.dist_info("entry_points.txt")) else {
        return Ok(entries);
    };
    let text = member.read_text()?;
    let mut group = "";
    for line in text.lines().map(str::trim) {
        match line.split_once('=') {
            _ if line.starts_with('[') => group = line,
            Some((name, reference)) => {
                let reference = String::from_iter(reference.split_whitespace());
                entries.insert(format!("{group} {} = {reference}", name.trim()));
            }
            None => {}
        }
    }
    Ok(entries)
}

impl Field {
    fn items(&self, headers: &Headers) -> BTreeSet<String> {
        let values = self.headers.iter().flat_map(|name| headers.get_all(name));
        // distutils wrote this for a field that was not given.
        let items = values
            .filter(|it| it != "UNKNOWN")
            .flat_map(|it| (self.read)(&it));
        items.filter(|it| !it.is_empty()).collect()
    }
}

fn text(value: &str) -> Vec<String> {
    vec![Vec::from_iter(value.split_whitespace()).join(" ")]
}

fn name(value: &str) -> Vec<String> {
    vec![Name::parse(value).map_or(value.to_owned(), |it| it.normalized())]
}

fn range(value: &str) -> Vec<String> {
    let Ok(specifiers) = parse_specifiers(value) else {
        return text(value);
    };
    let clauses = BTreeSet::from_iter(specifiers.iter().map(ToString::to_string));
    vec![Vec::from_iter(clauses).join(",")]
}

/// Names and addresses, which `[project]` pairs up and `setup()` keeps apart.
fn people(value: &str) -> Vec<String> {
    let parts = value.split([',', ';', '<', '>']);
    parts
        .flat_map(|it| text(&it.replace(['"', '\\'], "")))
        .collect()
}

fn keywords(value: &str) -> Vec<String> {
    value.split([',', ' ']).map(str::to_owned).collect()
}

/// The address alone, as `Home-page` has no label.
fn link(value: &str) -> Vec<String> {
    text(value.split_once(", ").map_or(value, |(_, address)| address))
}

fn requirement(value: &str) -> Vec<String> {
    let Ok(parsed) = Requirement::parse(value) else {
        return text(value);
    };
    let mut spelled = parsed.name.normalized();
    let before_marker = value.split([';', '@']).next().unwrap_or(value);
    if let Some((_, rest)) = before_marker.split_once('[') {
        let extras = rest.split(']').next().unwrap_or(rest).split(',');
        let extras = BTreeSet::from_iter(extras.flat_map(|it| name(it.trim())));
        spelled += &format!("[{}]", Vec::from_iter(extras).join(","));
    }
    match &parsed.url {
        Some(url) => spelled += &format!(" @ {url} "),
        None => spelled += &range(&parsed.specifiers.to_string())[0],
    }
    if let Some(marker) = &parsed.marker {
        spelled += &format!("; {}", plain_marker(marker));
    }
    vec![spelled]
}

/// A checked marker with one kind of quotes and blanks, and only the parentheses that it needs.
fn plain_marker(marker: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""[^"]*"|'[^']*'|[\w.]+|[<>=!~]+|[()]"#).expect("the pattern is valid")
    });
    // The tokens within each open parenthesis, and whether `or` joins any of them.
    let mut open = Vec::new();
    let mut current = (Vec::<String>::new(), false);
    for token in TOKEN.find_iter(marker).map(|it| it.as_str()) {
        match token {
            "(" => open.push(std::mem::take(&mut current)),
            ")" => {
                let (inner, has_or) =
                    std::mem::replace(&mut current, open.pop().unwrap_or_default());
                let inner = inner.join(" ");
                current
                    .0
                    .push(if has_or { format!("({inner})") } else { inner });
            }
            _ if token.starts_with(['"', '\'']) => {
                let value = &token[1..token.len() - 1];
                let is_extra = current.0.iter().nth_back(1).is_some_and(|it| it == "extra");
                let value = if is_extra { &name(value)[0] } else { value };
                current.0.push(format!("\"{value}\""));
            }
            _ => {
                current.1 |= token == "or";
                current.0.push(token.replace('.', "_"));
            }
        }
    }
    match &current.0[..] {
        [only]
            if only.starts_with('(') && only.matches('(').count() == 1 && only.ends_with(')') =>
        {
            only[1..only.len() - 1].to_owned()
        }
        tokens => tokens.join(" "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_has_one_spelling() {
        for (one, other) in [
            ("A_b[y, X] (>=1, <2)", "a-b[x,y]<2,>=1"),
            (
                "a; (os_name=='nt') and extra == 'A_b'",
                r#"a ; os.name == "nt" and extra=="a-b""#,
            ),
            (
                "a; ((os_name=='a' or os_name=='b'))",
                "a; os_name=='a' or os_name=='b'",
            ),
        ] {
            assert_eq!(requirement(one), requirement(other));
        }
    }

    #[test]
    fn parentheses_that_matter_stay() {
        assert_ne!(
            requirement("a; (os_name=='a' or os_name=='b') and extra=='c'"),
            requirement("a; os_name=='a' or os_name=='b' and extra=='c'")
        );
    }
}
