//! The settings that put the project's own files in the wheel.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::condition::Condition;
use super::{Conversion, set};
use crate::init::Severity;
use crate::init::proposed_table::{child, literal, strings};
use crate::sys::glob::{self, Glob};
use crate::sys::paths::{member_path, normalize};

/// A directory or a module that ships.
pub struct Package {
    /// Relative to the project.
    pub source: PathBuf,
    /// Its path in the wheel.
    pub dest: String,
}

/// A place in the wheel.
pub struct WheelPath {
    /// As the manifest's `scheme` names it.
    pub scheme: &'static str,
    pub path: String,
}

impl WheelPath {
    /// Reads `demo/lib`, `${SKBUILD_DATA_DIR}/share` or the older `/data/share`. `None` for a part of
    /// the wheel that the manifest has no scheme for.
    pub fn parse(written: &str) -> Option<Self> {
        let (tree, path) = match written.strip_prefix("${SKBUILD_") {
            Some(rest) => rest.split_once("_DIR}")?,
            None => match written.strip_prefix('/') {
                Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
                None => ("platlib", written),
            },
        };
        let scheme = match tree.to_lowercase().as_str() {
            "platlib" | "purelib" => "packages",
            "data" => "data",
            "headers" => "headers",
            "scripts" => "scripts",
            _ => return None,
        };
        let path = Some(path.trim_matches('/')).filter(|it| !it.is_empty());
        Some(Self {
            scheme,
            path: path.unwrap_or(".").to_owned(),
        })
    }
}

impl Conversion<'_> {
    /// The value of `wheel.packages` for a project that gives none.
    pub(super) fn default_packages(&self) -> Value {
        let name = self.document["project"]["name"].as_str();
        let name = name.unwrap_or_default().replace('-', "_");
        for parent in ["src", "python", ""] {
            for dest in [name.replace('.', "_"), name.replace('.', "/")] {
                let source = member_path(parent, &dest);
                let has = |file| self.root.join(&source).join(file).is_file();
                if has("__init__.py") || has("__init__.pyi") {
                    let is_nested = dest.contains('/');
                    return if is_nested {
                        json!({ dest: source })
                    } else {
                        json!([source])
                    };
                }
            }
        }
        json!([])
    }

    /// `value` lists directories and modules, or gives each under its path in the wheel.
    pub(super) fn add_packages(&mut self, value: &Value, condition: &Condition) {
        let entries: Vec<(Option<&str>, &str)> = match value {
            Value::Object(table) => {
                let entries = table.iter();
                entries
                    .filter_map(|(dest, it)| Some((Some(dest.as_str()), it.as_str()?)))
                    .collect()
            }
            _ => strings(value).into_iter().map(|it| (None, it)).collect(),
        };
        for (dest, source) in entries {
            // Patterns are matched against this path, so it must not start with `./`.
            let source = Some(normalize(Path::new(source))).filter(|it| it != Path::new(""));
            let source = source.unwrap_or(".".into());
            let name = source.file_name().unwrap_or_default().to_string_lossy();
            let dest = dest.unwrap_or(&name).trim_matches('/').to_owned();
            // scikit-build-core passes over what is missing.
            if !self.root.join(&source).exists() {
                continue;
            }
            let written = source.to_string_lossy();
            if dest == name && (self.root.join(&source).is_dir() || name.ends_with(".py")) {
                let path = literal(&Glob::escape(&written));
                set(&mut self.proposal.tool, condition, "packages", vec![path]);
            } else {
                self.ship(&written, &dest, condition);
            }
            self.packages.push(Package { source, dest });
        }
    }

    pub(super) fn force_include(&mut self, table: &Value, condition: &Condition) {
        for (source, dest) in table.as_object().into_iter().flatten() {
            self.ship(source, dest.as_str().unwrap_or_default(), condition);
        }
    }

    /// Adds a `files` table that gives the file or directory `source` the path `dest`.
    pub(super) fn ship(&mut self, source: &str, dest: &str, condition: &Condition) {
        let place = WheelPath::parse(dest).filter(|_| !source.starts_with('~'));
        let place = place.and_then(|WheelPath { scheme, path }| {
            if self.root.join(source).is_dir() {
                return Some((scheme, path));
            }
            let (directory, name) = path.rsplit_once('/').unwrap_or((".", &path));
            Path::new(source)
                .ends_with(name)
                .then(|| (scheme, directory.to_owned()))
        });
        let Some((scheme, directory)) = place else {
            let text = format!(
                "{source} does not ship as {dest}: `files` cannot put it there under that name; \
                 move it, or install it from CMakeLists.txt"
            );
            return self.note(Severity::Wrong, text);
        };
        let mut table =
            json!({"from": literal(&Glob::escape(source)), "dest": literal(&directory)});
        if scheme != "packages" {
            table["scheme"] = scheme.into();
        }
        self.add_table("files", table, condition);
    }

    /// Adds a `[[tool.xbuild.<kind>]]` table.
    pub(super) fn add_table(&mut self, kind: &str, mut table: Value, condition: &Condition) {
        if *condition != Condition::Always {
            table["when"] = condition.to_string().into();
        }
        set(
            &mut self.proposal.tool,
            &Condition::Always,
            kind,
            vec![table],
        );
    }

    /// Where the wheel has the project's file at `path`, if that lies in a package.
    pub(super) fn path_in_wheel(&self, path: &str) -> Option<String> {
        let path = normalize(&self.root.join(path));
        self.packages.iter().find_map(|package| {
            let below = path
                .strip_prefix(normalize(&self.root.join(&package.source)))
                .ok()?;
            Some(member_path(&package.dest, below.to_str()?))
        })
    }

    pub(super) fn license_files(&mut self, globs: &[&str], condition: &Condition) {
        // In `[project]`, a glob that matches nothing is an error.
        let mut globs = globs.to_vec();
        globs.retain(|it| {
            glob::expand(self.root, it)
                .iter()
                .any(|path| path.is_file())
        });
        // PEP 639 does not let `[project]` have the key beside the older form of `license`.
        let has_older_form = self.document["project"]["license"].is_object();
        if *condition == Condition::Always && !has_older_form {
            let project = &mut self.proposal.project;
            project.insert("license-files".to_owned(), globs.into());
        } else {
            let metadata = child(&mut self.proposal.tool, "metadata");
            set(metadata, condition, "license-files", globs);
        }
    }
}
