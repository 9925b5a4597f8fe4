//! The names that can be read at one stage of resolving, and the evaluation of code against them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use minijinja::Value;
use minijinja::value::Serde;
use pep440_rs::Version;

use super::convert::{path_value, to_node};
use super::deps::EarlyToolkit;
use super::filters::parse_switch;
use super::functions::{self, Calls};
use super::jinja::{JinjaCode, error_message};
use super::lazy_table::LazyTable;
use super::lookups::Need;
use super::names::as_identifier;
use crate::manifest::inputs::{DependencyLookup, Facts, ProjectFiles};
use crate::manifest::node::TomlNode;
use crate::manifest::place::{Document, Place};
use crate::manifest::{Manifest, version};
use crate::sys::env::Env;

/// Evaluates a manifest's conditions and expressions. It starts with few names, and each stage of
/// resolving adds those that it has worked out. Clones share `project` and `deps`.
#[derive(Clone)]
pub struct Evaluator<'a> {
    pub manifest: &'a Manifest,
    pub env: &'a Env,
    pub files: &'a dyn ProjectFiles,
    /// The hint for code that reads a name which only a later stage defines.
    pub too_early_hint: &'static str,
    /// What a condition that fails to evaluate counts as, if it is not to be an error. This serves to
    /// look ahead at what a build may need, before every name is defined.
    pub failed_conditions_give: Option<bool>,
    /// What is read is the same for every wheel, so this machine's programs serve a cross build.
    pub is_for_any_platform: bool,
    /// The variant's libraries and programs. `None` where there is no variant, as for an sdist.
    pub(super) tools: Option<&'a dyn DependencyLookup>,
    /// Set while the features are being decided, and so before a toolkit is chosen.
    pub(super) early_toolkit: Option<EarlyToolkit>,
    pub(super) needs: Rc<RefCell<BTreeSet<Need>>>,
    calls: Arc<Calls>,
    /// The parts of `deps` that are being worked out, and so cannot be read.
    pub(super) pending: Vec<String>,
    /// Every top-level name that is defined, among them the three tables below.
    pub(super) globals: BTreeMap<String, Value>,
    pub(super) dirs: BTreeMap<&'static str, Value>,
    pub(super) project: Arc<LazyTable>,
    pub(super) deps: Arc<LazyTable>,
    /// `deps.cuda`, whose `archs` are worked out only when read.
    pub(super) toolkit: Arc<LazyTable>,
}

impl<'a> Evaluator<'a> {
    /// An evaluator that defines only `env` and `dirs.source`.
    pub fn new(
        manifest: &'a Manifest,
        env: &'a Env,
        files: &'a dyn ProjectFiles,
        too_early_hint: &'static str,
    ) -> Self {
        let mut evaluator = Self {
            manifest,
            env,
            files,
            too_early_hint,
            failed_conditions_give: None,
            is_for_any_platform: false,
            tools: None,
            early_toolkit: None,
            needs: Rc::default(),
            calls: Arc::default(),
            globals: BTreeMap::new(),
            dirs: BTreeMap::new(),
            project: Arc::default(),
            deps: Arc::default(),
            toolkit: Arc::default(),
            pending: Vec::new(),
        };
        evaluator.define("env", Value::from_pairs(env.iter()));
        evaluator.define_dir("source", manifest.root());
        evaluator
    }

    /// Like `new`, with `python`, `platform` and `editable` too.
    pub fn with_facts(
        manifest: &'a Manifest,
        facts: &Facts<'a>,
        too_early_hint: &'static str,
    ) -> Self {
        let mut evaluator = Self::new(manifest, facts.env, facts.files, too_early_hint);
        evaluator.tools = Some(facts.dependencies);
        evaluator.define("python", Serde(facts.python));
        evaluator.define("platform", Serde(facts.platform));
        evaluator.define("editable", facts.editable);
        evaluator
    }

    /// Defines a top-level name, such as a feature's.
    pub fn define(&mut self, name: &str, value: impl Into<Value>) {
        self.globals.insert(as_identifier(name), value.into());
    }

    /// Defines `dirs.<name>`.
    pub fn define_dir(&mut self, name: &'static str, path: &Path) {
        self.dirs.insert(name, path_value(path));
        self.define("dirs", Value::from_pairs(self.dirs.clone()));
    }

    /// Defines `deps`. Each library is looked up when some code first reads it.
    pub fn define_deps(&mut self) {
        self.define("deps", Value::from_dyn_object(self.deps.clone()));
    }

    /// Like `define_deps`, while the features are being decided.
    pub fn define_early_deps(&mut self, toolkit: EarlyToolkit) {
        self.early_toolkit = Some(toolkit);
        self.define_deps();
    }

    /// Defines `project.name`, and `project.git_hash`, which is looked up when first read.
    pub fn define_project(&mut self) {
        self.project.insert("name", self.manifest.name());
        self.define("project", Value::from_dyn_object(self.project.clone()));
    }

    /// Defines `project.public_version`, `project.major`, `project.minor` and `project.patch`.
    pub fn define_public_version(&mut self, version: &Version) {
        let public = version.clone().without_local();
        self.project.insert("public_version", public.to_string());
        for (index, name) in ["major", "minor", "patch"].into_iter().enumerate() {
            let number = version.release().get(index).copied().unwrap_or(0);
            self.project.insert(name, number);
        }
    }

    /// Defines `project.dist_name`.
    pub fn define_dist_name(&mut self, name: &str) {
        self.project.insert("dist_name", name);
    }

    /// Defines `project.version`.
    pub fn define_version(&mut self, version: &Version) {
        self.project.insert("version", version.to_string());
    }

    /// Whether the condition of a `when` or an `if` holds.
    pub fn is_true(&self, condition: &str, place: &Place) -> Result<bool> {
        let code = JinjaCode::of_condition(condition, place)?;
        let value = match self.evaluate(&code, |_| place.clone()) {
            Ok(value) => value,
            Err(error) => return self.failed_conditions_give.ok_or(error),
        };
        if value.as_str().and_then(parse_switch) == Some(false) {
            return Err(place.error(
                format!("this condition is the text `{value}`, which would count as true"),
                "add `| bool` to read it as a switch",
            ));
        }
        Ok(value.is_true())
    }

    /// The value of a string that holds `{{ }}`, or `None` if that is Jinja's `none`.
    pub fn value_of(&self, text: &str, place: &Place) -> Result<Option<TomlNode>> {
        let code = JinjaCode::of_string(text, place)?;
        let value = self.evaluate(&code, |_| place.clone())?;
        to_node(&value, place)
    }

    /// Renders the template file at `path`, whose content is `text`. Errors point into that file.
    pub fn render_file(&self, path: &Path, text: String) -> Result<String> {
        let document = Arc::new(Document {
            path: path.to_owned(),
            text,
        });
        let place_of = |error: Option<&minijinja::Error>| {
            Place::reported(&document, error.and_then(minijinja::Error::range))
        };
        let code = JinjaCode::of_template(&document.text).map_err(|error| {
            let hint = "put text that is not Jinja between {% raw %} and {% endraw %}";
            place_of(Some(&error)).error(error_message(&error), hint)
        })?;
        Ok(self.evaluate(&code, place_of)?.to_string())
    }

    /// Runs `code`, again after each member of a lazy table that it turns out to read, and after
    /// each function that it calls. `place_of` gives the place to show in an error, from Jinja's own
    /// error if the run had one.
    fn evaluate(
        &self,
        code: &JinjaCode,
        place_of: impl Fn(Option<&minijinja::Error>) -> Place,
    ) -> Result<Value> {
        let context = self.context_for(code);
        code.with_enough_stack(|| {
            loop {
                let result = code.run(&context);
                let missing_member = self.project.take_first_miss();
                let missing_dependency = self.deps.take_first_miss();
                let missing_of_toolkit = self.toolkit.take_first_miss();
                let unanswered = self.calls.take_unanswered();

                if missing_member.as_deref() == Some("git_hash") {
                    let hash = version::git_hash(self.manifest, self.files)?;
                    self.project.insert("git_hash", hash.unwrap_or_default());
                } else if let Some(name) = missing_dependency {
                    self.load_dependency(&name)
                        .with_context(|| format!("cannot read `deps.{name}`"))
                        .map_err(|error| place_of(result.as_ref().err()).annotate_error(error))?;
                } else if missing_of_toolkit.as_deref() == Some("archs") {
                    self.load_archs(&place_of(result.as_ref().err()))?;
                } else if let Some(call) = unanswered {
                    // This comes last: a missing member may have given the call wrong arguments.
                    let answer = self
                        .answer(&call)
                        .map_err(|error| place_of(result.as_ref().err()).annotate_error(error))?;
                    self.calls.insert(call, answer);
                } else {
                    return result
                        .map_err(|error| self.explain(&error, code, &place_of(Some(&error))));
                }
            }
        })
    }

    /// The names that are defined, and the functions that `code` calls. A feature hides a function of
    /// its name.
    fn context_for(&self, code: &JinjaCode) -> Value {
        let mut names = self.globals.clone();
        let is_feature = |name: &str| {
            let mut features = self.manifest.feature_names.iter();
            features.any(|feature| as_identifier(feature) == name)
        };
        for name in functions::NAMES {
            if code.reads(name) && !is_feature(name) {
                names.insert(name.to_owned(), self.calls.function(name));
            }
        }
        Value::from_pairs(names)
    }
}
