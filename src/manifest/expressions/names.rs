//! The names that expressions can read, and the check that an expression reads no others.

use anyhow::Result;

use super::functions;
use crate::manifest::place::Place;
use crate::manifest::suggest::suggestion;

/// The tables that expressions can read, each with its members. Any variable may follow `env`. The
/// members of `deps` follow a library's name, as in `deps.cuda.major`.
pub const FACT_TABLES: [(&str, &[&str]); 6] = [
    (
        "project",
        &[
            "name",
            "dist_name",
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
    ("dirs", &["source", "build", "generated", "cmake", "staged"]),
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
            "archs",
        ],
    ),
];
/// The booleans that every project has, beside its features.
const SWITCHES: [&str; 2] = ["debug", "editable"];
/// The functions that Jinja provides.
const JINJA_FUNCTIONS: [&str; 3] = ["range", "dict", "namespace"];
const KEYWORDS: [&str; 13] = [
    "and", "or", "not", "in", "is", "if", "else", "true", "false", "none", "True", "False", "None",
];

/// Whether `name` already means something in expressions, so that no feature can have it.
pub fn is_reserved(name: &str) -> bool {
    members_of(name).is_some() || SWITCHES.contains(&name) || KEYWORDS.contains(&name)
}

pub fn is_function(name: &str) -> bool {
    JINJA_FUNCTIONS.contains(&name) || functions::NAMES.contains(&name)
}

/// The name of a feature or library as an expression spells it, with `_` for `-`.
pub fn as_identifier(name: &str) -> String {
    name.replace('-', "_")
}

/// Checks that each of the dotted `names`, such as `deps.cuda.major`, is defined at some stage.
pub fn check_names(names: &[String], features: &[String], place: &Place) -> Result<()> {
    for name in names {
        let parts: Vec<&str> = name.split('.').collect();
        let first = parts[0];
        let Some(members) = members_of(first) else {
            check_bare_name(first, features, place)?;
            continue;
        };

        let member = match first {
            "env" => None,
            "deps" => parts.get(2),
            _ => parts.get(1),
        };
        if let Some(member) = member
            && !members.contains(member)
        {
            let hint = suggestion(member, members, "names");
            return Err(place.error(format!("`{name}` is not defined"), hint));
        }
    }
    Ok(())
}

/// The members of the entry of [`FACT_TABLES`] that is called `name`, if there is one.
fn members_of(name: &str) -> Option<&'static [&'static str]> {
    let (_, members) = FACT_TABLES.iter().find(|(table, _)| *table == name)?;
    Some(members)
}

/// Checks that `name`, which is not a table of facts, is a switch, a function or a feature.
fn check_bare_name(name: &str, features: &[String], place: &Place) -> Result<()> {
    let is_feature = features
        .iter()
        .any(|feature| as_identifier(feature) == name);
    if is_feature || SWITCHES.contains(&name) || is_function(name) {
        return Ok(());
    }
    let hint = unknown_name_hint(name, features);
    Err(place.error(format!("`{name}` is not defined"), hint))
}

fn unknown_name_hint(name: &str, features: &[String]) -> String {
    // Jinja reads the feature `with-mpi` as `with` minus `mpi`.
    let has_name_as_part = |feature: &&String| feature.split('-').any(|part| part == name);
    if let Some(feature) = features.iter().find(has_name_as_part) {
        let identifier = as_identifier(feature);
        return format!("in an expression, `{feature}` is spelled `{identifier}`");
    }
    if !name.contains(char::is_lowercase) {
        return format!("an environment variable is `env.{name}`");
    }

    let mut known: Vec<String> = features.iter().map(|name| as_identifier(name)).collect();
    known.extend(SWITCHES.map(str::to_owned));
    known.extend(FACT_TABLES.map(|(table, _)| table.to_owned()));
    known.extend(functions::NAMES.map(str::to_owned));
    suggestion(name, &known, "names") + " (features are declared in [tool.xbuild.features])"
}
