//! What expressions can read at one stage of resolving, and their evaluation.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use minijinja::value::{Object, Serde, ValueKind};
use minijinja::{ErrorKind, Value};
use pep440_rs::Version;

use super::expression::{Code, describe, parse_switch};
use super::inputs::{DependencyFacts, DependencyLookup, Facts, ProjectFiles};
use super::names::{check_names, spelled};
use super::node::{self, Node};
use super::place::{Document, Place};
use super::{Manifest, version};
use crate::sys::env::Env;

/// Items that one expression may put in a list.
const LIST_LIMIT: usize = 100_000;

#[derive(Clone)]
pub struct Scope<'a> {
    pub manifest: &'a Manifest,
    pub env: &'a Env,
    pub files: &'a dyn ProjectFiles,
    dependencies: Option<&'a dyn DependencyLookup>,
    values: BTreeMap<String, Value>,
    dirs: BTreeMap<&'static str, Value>,
    project: Arc<OnDemand>,
    deps: Arc<OnDemand>,
    /// Why the names that are missing at this stage cannot be read.
    pub stage: &'static str,
    /// A condition that cannot be evaluated yet counts as true.
    pub is_tentative: bool,
}

/// A table that notes which member was asked for in vain, so that it can be looked up and the expression run again.
#[derive(Debug, Default)]
struct OnDemand {
    known: Mutex<BTreeMap<String, Value>>,
    wanted: Mutex<Option<String>>,
}

impl Object for OnDemand {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        let value = self.known.lock().ok()?.get(key).cloned();
        if value.is_none() {
            self.wanted
                .lock()
                .ok()?
                .get_or_insert_with(|| key.to_owned());
        }
        value
    }
}

impl OnDemand {
    fn take_wanted(&self) -> Option<String> {
        self.wanted.lock().ok()?.take()
    }

    fn has(&self, key: &str) -> bool {
        self.known.lock().is_ok_and(|known| known.contains_key(key))
    }

    fn set(&self, key: &str, value: impl Into<Value>) {
        if let Ok(mut known) = self.known.lock() {
            known.insert(key.to_owned(), value.into());
        }
    }
}

impl<'a> Scope<'a> {
    /// Holds `env` and `dirs.source`.
    pub fn new(
        manifest: &'a Manifest,
        env: &'a Env,
        files: &'a dyn ProjectFiles,
        stage: &'static str,
    ) -> Self {
        let mut scope = Self {
            manifest,
            env,
            files,
            dependencies: None,
            values: BTreeMap::from([("env".to_owned(), Value::from_pairs(env.iter()))]),
            dirs: BTreeMap::new(),
            project: Arc::default(),
            deps: Arc::default(),
            stage,
            is_tentative: false,
        };
        scope.set_dir("source", manifest.root());
        scope
    }

    /// Holds `python`, `platform` and `editable` too.
    pub fn with_facts(manifest: &'a Manifest, facts: &Facts<'a>, stage: &'static str) -> Self {
        let mut scope = Self::new(manifest, facts.env, facts.files, stage);
        scope.set("python", Serde(facts.python));
        scope.set("platform", Serde(facts.platform));
        scope.set("editable", facts.editable);
        scope
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.values.insert(spelled(name), value.into());
    }

    pub fn set_dir(&mut self, name: &'static str, path: &Path) {
        self.dirs.insert(name, path_value(path));
        self.set("dirs", Value::from_pairs(self.dirs.clone()));
    }

    pub fn allow_deps(&mut self, dependencies: &'a dyn DependencyLookup) {
        self.dependencies = Some(dependencies);
        self.set("deps", Value::from_dyn_object(self.deps.clone()));
    }

    /// Adds `project.name` and `project.git_hash`.
    pub fn allow_project(&mut self) {
        self.project.set("name", self.manifest.name());
        self.set("project", Value::from_dyn_object(self.project.clone()));
    }

    pub fn set_public_version(&mut self, version: &Version) {
        self.project.set(
            "public_version",
            version.clone().without_local().to_string(),
        );
        for (index, name) in ["major", "minor", "patch"].into_iter().enumerate() {
            self.project
                .set(name, version.release().get(index).copied().unwrap_or(0));
        }
    }

    pub fn set_version(&mut self, version: &Version) {
        self.project.set("version", version.to_string());
    }

    pub fn is_true(&self, condition: &str, place: &Place) -> Result<bool> {
        let value = match self.evaluate(&Code::of_condition(condition, place)?, |_| place.clone()) {
            Err(_) if self.is_tentative => return Ok(true),
            result => result?,
        };
        if value.as_str().and_then(parse_switch) == Some(false) {
            let message =
                format!("this condition is the text `{value}`, which would count as true");
            return Err(place.error(message, "add `| bool` to read it as a switch"));
        }
        Ok(value.is_true())
    }

    /// The value of a string that holds `{{ }}`, or `None` if it comes to nothing.
    pub fn value_of(&self, text: &str, place: &Place) -> Result<Option<Node>> {
        to_node(
            &self.evaluate(&Code::of_string(text, place)?, |_| place.clone())?,
            place,
        )
    }

    /// Renders a template file. Errors point into it.
    pub fn render_file(&self, path: &Path, text: String) -> Result<String> {
        let document = Arc::new(Document {
            path: path.to_owned(),
            text,
        });
        let place = |error: Option<&minijinja::Error>| {
            let span = error
                .and_then(|error| error.range())
                .filter(|span| document.text.get(span.clone()).is_some());
            Place::new(&document, span.unwrap_or_default())
        };
        let code = Code::of_template(&document.text).map_err(|error| {
            let hint = "put text that is not Jinja between {% raw %} and {% endraw %}";
            place(Some(&error)).error(describe(&error), hint)
        })?;
        Ok(self.evaluate(&code, place)?.to_string())
    }

    fn evaluate(
        &self,
        code: &Code,
        place: impl Fn(Option<&minijinja::Error>) -> Place,
    ) -> Result<Value> {
        let context = Value::from_pairs(self.values.clone());
        loop {
            let result = code.run(&context);
            let place = || place(result.as_ref().err());
            let (member, dependency) = (self.project.take_wanted(), self.deps.take_wanted());
            if member.as_deref() == Some("git_hash") {
                self.project
                    .set("git_hash", version::git_hash(self)?.unwrap_or_default());
            } else if let Some(name) = dependency {
                let found = self
                    .describe(&name)
                    .with_context(|| format!("cannot read `deps.{name}`"));
                self.deps.set(
                    &name,
                    dependency_value(found.map_err(|error| place().needed(error))?),
                );
            } else {
                return match &result {
                    Ok(value) => Ok(value.clone()),
                    Err(error) => Err(self.explain(error, code, &place())),
                };
            }
        }
    }

    pub fn describe(&self, name: &str) -> Result<DependencyFacts> {
        let dependencies = self
            .dependencies
            .ok_or_else(|| anyhow::anyhow!(self.stage))?;
        dependencies.describe(&self.manifest.dependency_named(name))
    }

    fn explain(&self, error: &minijinja::Error, code: &Code, place: &Place) -> anyhow::Error {
        let names = code.names();
        if error.kind() == ErrorKind::UndefinedError
            && let Err(misspelt) = check_names(&names, &self.manifest.feature_names, place)
        {
            return misspelt;
        }
        let mut missing: Vec<_> = names
            .iter()
            .filter_map(|name| Some((name, self.why_undefined(name)?)))
            .collect();
        // Several may be missing, with a default for some. Prefer the one that the library stumbled on.
        let stumbled_on = error
            .template_source()
            .zip(error.range())
            .and_then(|(source, span)| source.get(span));
        missing.sort_by_key(|(name, _)| {
            !stumbled_on.is_some_and(|text| text.contains(*name) || name.ends_with(text))
        });
        match missing
            .into_iter()
            .next()
            .filter(|_| error.kind() == ErrorKind::UndefinedError)
        {
            Some((name, hint)) => place.error(format!("`{name}` is not defined here"), hint),
            None => place.error(describe(error), ""),
        }
    }

    fn why_undefined(&self, name: &str) -> Option<String> {
        let parts: Vec<&str> = name.split('.').collect();
        let stage = || Some(self.stage.to_owned());
        match parts[..] {
            ["range" | "dict" | "namespace"] => None,
            [first, ..] if !self.values.contains_key(first) => stage(),
            ["env", variable, ..] if !self.env.iter().any(|(name, _)| name == variable) => Some(
                format!("set {variable}, or make it optional: `env.{variable} | default('')`"),
            ),
            ["dirs", "cmake"] if !self.dirs.contains_key("cmake") => {
                Some("only a cmake table can read it".to_owned())
            }
            ["dirs", dir] if !self.dirs.contains_key(dir) => stage(),
            ["project", member] if member != "git_hash" && !self.project.has(member) => stage(),
            ["deps", dependency, member] => {
                let facts = self.deps.known.lock().ok()?.get(dependency)?.clone();
                facts
                    .get_attr(member)
                    .ok()?
                    .is_undefined()
                    .then(|| format!("{dependency} has no known `{member}`"))
            }
            _ => None,
        }
    }
}

fn path_value(path: &Path) -> Value {
    Value::from(path.to_string_lossy().into_owned())
}

fn dependency_value(found: DependencyFacts) -> Value {
    let version = found
        .version
        .as_deref()
        .and_then(|version| version.split('+').next());
    let number = |index| {
        let part = version?.split('.').nth(index).unwrap_or("0");
        part.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse::<u64>()
            .ok()
            .map(Value::from)
    };
    let paths = |paths: &[std::path::PathBuf]| {
        Value::from(paths.iter().map(|it| path_value(it)).collect::<Vec<_>>())
    };
    let members = [
        ("version", version.map(Value::from)),
        ("major", number(0)),
        ("minor", number(1)),
        ("root", found.root.as_deref().map(path_value)),
        ("include_dirs", Some(paths(&found.include_dirs))),
        ("library_dirs", Some(paths(&found.library_dirs))),
        ("cxxflags", Some(Value::from(found.cxxflags))),
        ("ldflags", Some(Value::from(found.ldflags))),
        ("cxx11_abi", found.cxx11_abi.map(Value::from)),
    ];
    Value::from_pairs(
        members
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?))),
    )
}

fn to_node(value: &Value, place: &Place) -> Result<Option<Node>> {
    let converted = match value.kind() {
        ValueKind::None => return Ok(None),
        ValueKind::Bool => node::Value::Bool(value.is_true()),
        ValueKind::Number => node::Value::Number(value.to_string()),
        ValueKind::String => node::Value::Text(value.to_string()),
        ValueKind::Seq | ValueKind::Iterable => {
            let items: Vec<Value> = value.try_iter()?.take(LIST_LIMIT + 1).collect();
            if items.len() > LIST_LIMIT {
                return Err(place.error(format!("this list has more than {LIST_LIMIT} items"), ""));
            }
            let nodes = items
                .iter()
                .filter_map(|item| to_node(item, place).transpose());
            node::Value::List(nodes.collect::<Result<_>>()?)
        }
        ValueKind::Undefined => return Err(place.error("an item of this list is not defined", "")),
        _ => {
            let message = "this expression is not a string, number, boolean or list";
            return Err(place.error(message, "name one member of it, as in `deps.cuda.version`"));
        }
    };
    Ok(Some(place.holding(converted)))
}
