//! Explains why code failed. Jinja says only that something is undefined, not what or why.

use minijinja::{Error, ErrorKind};

use super::evaluator::Evaluator;
use super::jinja::{JinjaCode, error_message};
use super::names::{check_names, is_function};
use crate::manifest::place::Place;

impl Evaluator<'_> {
    /// The error to show for `error`, which running `code` gave.
    pub(super) fn explain(&self, error: &Error, code: &JinjaCode, place: &Place) -> anyhow::Error {
        if error.kind() != ErrorKind::UndefinedError {
            return place.error(error_message(error), "");
        }

        // The names in a template file have not been checked yet.
        let names = code.names();
        if let Err(misspelt) = check_names(&names, &self.manifest.feature_names, place) {
            return misspelt;
        }

        // Several names may be undefined, some of them with a default. Prefer the one that failed.
        let undefined: Vec<(&String, String)> = names
            .iter()
            .filter_map(|name| Some((name, self.why_undefined(name)?)))
            .collect();
        let failed = undefined.iter().find(|(name, _)| points_at(error, name));
        match failed.or(undefined.first()) {
            Some((name, hint)) => place.error(format!("`{name}` is not defined here"), hint),
            None => place.error(error_message(error), ""),
        }
    }

    /// Why the dotted `name` cannot be read at this stage, or `None` if it can.
    fn why_undefined(&self, name: &str) -> Option<String> {
        let too_early = || Some(self.too_early_hint.to_owned());
        let parts: Vec<&str> = name.split('.').collect();
        match parts[..] {
            [function] if is_function(function) => None,
            [first, ..] if !self.globals.contains_key(first) => too_early(),
            ["env", variable, ..] if !self.env.iter().any(|(name, _)| name == variable) => Some(
                format!("set {variable}, or make it optional: `env.{variable} | default('')`"),
            ),
            ["dirs", "cmake"] if !self.dirs.contains_key("cmake") => {
                Some("only a cmake table can read it".to_owned())
            }
            ["dirs", "staged"] if !self.dirs.contains_key("staged") => {
                Some("only a command table can read it".to_owned())
            }
            ["dirs", dir] if !self.dirs.contains_key(dir) => too_early(),
            ["project", "git_hash"] => None,
            ["project", member] if self.project.get(member).is_none() => too_early(),
            ["deps", dependency, member] => {
                let value = self.deps.get(dependency)?.get_attr(member).ok()?;
                if value.is_undefined() {
                    Some(format!("{dependency} has no known `{member}`"))
                } else {
                    None
                }
            }
            _ => None,
        }
    }
}

/// Whether the code that `error` marks holds the dotted `name`, or is the end of it.
fn points_at(error: &Error, name: &str) -> bool {
    let (Some(source), Some(span)) = (error.template_source(), error.range()) else {
        return false;
    };
    source
        .get(span)
        .is_some_and(|marked| marked.contains(name) || name.ends_with(marked))
}
