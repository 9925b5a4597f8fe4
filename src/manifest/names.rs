//! The names that expressions can read, and suggestions for misspelt ones.

use anyhow::Result;

use super::place::Place;

/// Each table of facts and what it holds. Any variable may follow `env`; for `deps`, these follow the library's name.
pub const FACTS: [(&str, &[&str]); 6] = [
    (
        "project",
        &[
            "name",
            "version",
            "public_version",
            "major",
            "minor",
            "patch",
            "git_hash",
        ],
    ),
    (
        "python",
        &[
            "executable",
            "version",
            "major",
            "minor",
            "ext_suffix",
            "include_dir",
        ],
    ),
    ("platform", &["os", "arch"]),
    ("env", &[]),
    ("dirs", &["source", "build", "generated", "cmake"]),
    (
        "deps",
        &[
            "version",
            "major",
            "minor",
            "root",
            "include_dirs",
            "library_dirs",
            "cxxflags",
            "ldflags",
            "cxx11_abi",
        ],
    ),
];
const SWITCHES: [&str; 2] = ["debug", "editable"];
const FUNCTIONS: [&str; 3] = ["range", "dict", "namespace"];
const KEYWORDS: [&str; 13] = [
    "and", "or", "not", "in", "is", "if", "else", "true", "false", "none", "True", "False", "None",
];

pub fn is_reserved(name: &str) -> bool {
    FACTS.iter().any(|(fact, _)| *fact == name)
        || SWITCHES.contains(&name)
        || KEYWORDS.contains(&name)
}

/// How an expression spells a name.
pub fn spelled(name: &str) -> String {
    name.replace('-', "_")
}

/// `read` holds dotted names, such as `deps.cuda.major`.
pub fn check_names(read: &[String], features: &[String], place: &Place) -> Result<()> {
    read.iter().try_for_each(|name| {
        let parts: Vec<&str> = name.split('.').collect();
        let Some((fact, members)) = FACTS.iter().find(|(fact, _)| *fact == parts[0]) else {
            return check_switch(parts[0], features, place);
        };
        match parts.get(if *fact == "deps" { 2 } else { 1 }) {
            Some(member) if !members.is_empty() && !members.contains(member) => Err(place.error(
                format!("`{name}` is not defined"),
                suggestion(member, members, "names"),
            )),
            _ => Ok(()),
        }
    })
}

fn check_switch(name: &str, features: &[String], place: &Place) -> Result<()> {
    if SWITCHES.contains(&name)
        || FUNCTIONS.contains(&name)
        || features.iter().any(|it| spelled(it) == name)
    {
        return Ok(());
    }
    let hint = match features
        .iter()
        .find(|feature| feature.split('-').any(|part| part == name))
    {
        Some(feature) => format!(
            "in an expression, `{feature}` is spelled `{}`",
            spelled(feature)
        ),
        None if name.chars().all(|c| !c.is_lowercase()) => {
            format!("an environment variable is `env.{name}`")
        }
        None => {
            let facts = SWITCHES
                .into_iter()
                .chain(FACTS.map(|(fact, _)| fact))
                .map(str::to_owned);
            let known: Vec<String> = features
                .iter()
                .map(|feature| spelled(feature))
                .chain(facts)
                .collect();
            suggestion(name, &known, "names") + " (features are declared in [tool.xbuild.features])"
        }
    };
    Err(place.error(format!("`{name}` is not defined"), hint))
}

/// The nearest of `known` if any is near, else all of them.
pub fn suggestion(written: &str, known: &[impl AsRef<str>], what: &str) -> String {
    let plain = |name: &str| {
        name.chars()
            .take(100)
            .filter(|c| !"-_".contains(*c))
            .collect::<String>()
            .to_lowercase()
    };
    let written = plain(written);
    let likeness = |name: &str| {
        let name = plain(name);
        let is_part = written.len().min(name.len()) >= 3
            && (name.contains(&written) || written.contains(&name));
        strsim::normalized_damerau_levenshtein(&written, &name) + if is_part { 0.3 } else { 0.0 }
    };
    let scored = known
        .iter()
        .rev()
        .map(|name| (likeness(name.as_ref()), name.as_ref()));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= 0.5 => format!("did you mean `{name}`?"),
        _ => format!(
            "the {what} are: {}",
            known
                .iter()
                .map(AsRef::as_ref)
                .collect::<Vec<_>>()
                .join(", ")
        ),
    }
}
