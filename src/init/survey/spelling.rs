//! Declares the features that the script's switches become, and spells conditions in Jinja.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use serde_json::{Map, Value as Json, json};

use super::conditions::{Condition, Model, Term};
use super::observations::Survey;
use super::scenario::{Axis, Choice, NEWEST_TOOLKIT, Scenario};
use super::variables::Usage;
use crate::manifest::is_reserved;

/// What a variable's name may begin with, and a feature's name need not.
const VERBS: [&str; 4] = ["with_", "use_", "enable_", "build_"];

/// The switches that bring CUDA into the build. One that is named for it comes first.
///
/// Their features will require `cuda`. So the runs that had one on without a GPU are dropped, and
/// those that did not look for a GPU count as having one.
pub fn tie_switches_to_cuda(survey: &mut Survey) -> Vec<String> {
    let has_cuda =
        |scenario: &Scenario| Some(survey.find(scenario)?.answer.as_ref().ok()?.has_cuda());
    let mut tied = Vec::new();
    for (name, usage) in &survey.usages {
        if let Usage::Switch { default, flipped } = usage {
            let scenario = Scenario::from([(Axis::Variable(name.clone()), flipped.clone())]);
            if has_cuda(&Scenario::new()) == Some(*default) && has_cuda(&scenario) == Some(!default)
            {
                tied.push(name.clone());
            }
        }
    }
    tied.sort_by_key(|name| !is_named_for_cuda(name));

    let is_off_by_default = !survey.first_answer().has_cuda();
    let is_flipped = |scenario: &Scenario| {
        let mut axes = tied.iter().cloned().map(Axis::Variable);
        is_off_by_default && axes.any(|axis| scenario.contains_key(&axis))
    };
    let with_gpu = |scenario: &Scenario| {
        survey
            .origin
            .with(scenario, &Axis::Cuda, &Choice::Switch(true))
    };
    let superseded = BTreeSet::from_iter(survey.answered().filter_map(|(it, _)| {
        let lacks_gpu = it.seen.get(&Axis::Cuda) == Some(&Choice::Switch(false));
        let has_twin = survey.tables(&with_gpu(&it.scenario)).is_some();
        (is_flipped(&it.scenario) && lacks_gpu && has_twin).then(|| it.scenario.clone())
    }));
    survey
        .observations
        .retain(|it| !superseded.contains(&it.scenario));
    for observation in &mut survey.observations {
        if is_flipped(&observation.scenario) {
            observation.seen.insert(Axis::Cuda, Choice::Switch(true));
            observation
                .scenario
                .insert(Axis::Cuda, Choice::Switch(true));
        }
    }
    tied
}

fn is_named_for_cuda(variable: &str) -> bool {
    variable.contains("CUDA") || variable.contains("GPU")
}

pub struct Spelling<'a> {
    survey: &'a Survey<'a>,
    /// The feature of each variable that has one.
    feature_of: BTreeMap<String, String>,
    /// The entries of the `features` table.
    pub features: Map<String, Json>,
}

impl<'a> Spelling<'a> {
    /// `tied` are the variables of [`tie_switches_to_cuda`]. `taken` are the features so far.
    pub fn new(survey: &'a Survey, model: &Model, tied: &[String], taken: &Json) -> Self {
        let mut spelling = Self {
            survey,
            feature_of: BTreeMap::new(),
            features: Map::new(),
        };
        let is_read = |name: &String| model.reads(&Axis::Variable(name.clone()));
        let looks_for_gpu = model.reads(&Axis::Cuda);
        // A variable is the switch of `cuda` itself unless conditions need to tell the two apart.
        let cuda_variable = tied
            .iter()
            .find(|name| is_named_for_cuda(name) && !(looks_for_gpu && is_read(name)));
        spelling.declare_cuda(model, cuda_variable);

        for (name, usage) in &survey.usages {
            if let Usage::Switch { default, .. } = usage
                && is_read(name)
                && Some(name) != cuda_variable
            {
                let feature = spelling.free_name(name, *default, taken);
                let mut table = json!({ "env": name });
                if *default {
                    table["default"] = true.into();
                } else if tied.contains(name) {
                    table["requires"] = json!(["cuda"]);
                }
                spelling.feature_of.insert(name.clone(), feature.clone());
                spelling.features.insert(feature, table);
            }
        }
        spelling
    }

    fn declare_cuda(&mut self, model: &Model, variable: Option<&String>) {
        let survey = self.survey;
        let mut table = Map::new();
        if let Some(name) = variable {
            table.insert("env".to_owned(), name.as_str().into());
            if model.reads(&Axis::Variable(name.clone())) {
                self.feature_of.insert(name.clone(), "cuda".to_owned());
            }
        }
        let on = Choice::Switch(true);
        let with_gpu = survey.find(&Scenario::from([(Axis::Cuda, on.clone())]));
        let with_gpu = with_gpu.and_then(|it| it.answer.as_ref().ok());
        let has_conditions = model.facts.values().any(|it| !it.is_always());
        if survey.origin.is_own(&Axis::Cuda, &on)
            || (survey.first_answer().has_cuda() && has_conditions)
        {
            table.insert("default".to_owned(), true.into());
        } else if model.reads(&Axis::Cuda) && with_gpu.is_some_and(|it| it.has_cuda()) {
            table.insert("default".to_owned(), "auto".into());
        }
        if !table.is_empty() {
            self.features.insert("cuda".to_owned(), table.into());
        }
    }

    /// A name for the feature of `variable`: `nccl` for `DEMO_WITH_NCCL`, if that is free.
    fn free_name(&self, variable: &str, default: bool, taken: &Json) -> String {
        let project = self.survey.first_answer().tables["project"]["name"].as_str();
        let project = project.unwrap_or_default().to_lowercase();
        let project = project.replace(['-', '.'], "_");
        let full = variable.to_lowercase();
        let prefixes = [format!("{project}_"), format!("py{project}_")];
        let own = prefixes.iter().find_map(|it| full.strip_prefix(it));
        let own = own.unwrap_or(&full);
        let bare = VERBS.iter().find_map(|verb| own.strip_prefix(verb));

        let is_free = |name: &String| {
            let is_built_in = is_reserved(&name.replace('-', "_")) || name == "cuda";
            let is_allowed = !is_built_in || (name == "debug" && !default);
            let is_declared = self.features.contains_key(name) || taken.get(name).is_some();
            is_allowed && !is_declared && name.starts_with(|it: char| it.is_ascii_alphabetic())
        };
        let plain = [bare.unwrap_or(own), own, &full].map(str::to_owned);
        let numbered = (2..).map(|number| format!("with_{own}_{number}"));
        let names = plain.into_iter().chain([format!("with_{own}")]);
        let mut names = names.chain(numbered).map(|name| name.replace('_', "-"));
        names.find(is_free).expect("there is no end to the names")
    }

    pub fn condition(&self, condition: &Condition) -> String {
        let terms = IndexSet::<String>::from_iter(condition.0.iter().map(|it| self.term(it)));
        let is_alone = terms.len() == 1;
        let terms = terms.into_iter().map(|term| {
            if is_alone || !term.contains(" and ") {
                term
            } else {
                format!("({term})")
            }
        });
        Vec::from_iter(terms).join(" or ")
    }

    fn term(&self, term: &Term) -> String {
        let mut tests = IndexSet::new();
        for (axis, choices) in term {
            // `deps.cuda` can be read only with CUDA on.
            if *axis == Axis::Toolkit {
                tests.insert("cuda".to_owned());
            }
            tests.insert(self.test(axis, choices));
        }
        Vec::from_iter(tests).join(" and ")
    }

    /// The test that `axis` has one of `choices`.
    fn test(&self, axis: &Axis, choices: &BTreeSet<Choice>) -> String {
        let feature = |name: &str, is_on: bool| {
            let negation = if is_on { "" } else { "not " };
            format!("{negation}{}", name.replace('-', "_"))
        };
        match axis {
            Axis::Os => one_of("platform.os", words(choices), true),
            Axis::Arch => one_of("platform.arch", words(choices), true),
            Axis::Cuda => feature("cuda", choices.contains(&Choice::Switch(true))),
            Axis::Python | Axis::Toolkit => ranges(axis, choices, &self.survey.choices(axis)),
            Axis::Variable(name) => match (self.survey.usages.get(name), self.feature_of.get(name))
            {
                (Some(Usage::Switch { default, flipped }), Some(feature_name)) => {
                    feature(feature_name, choices.contains(flipped) != *default)
                }
                (usage, _) => {
                    let ignores_case = usage == Some(&Usage::Text { ignores_case: true });
                    text_test(name, ignores_case, choices, &self.survey.choices(axis))
                }
            },
        }
    }

    /// The names that conditions read, as a build in `scenario` would define them.
    pub fn names_in(&self, scenario: &Scenario, has_cuda: bool) -> Map<String, Json> {
        let origin = &self.survey.origin;
        let word = |axis: &Axis| match origin.choice(scenario, axis) {
            Choice::Word(word) => Some(word.as_str()),
            Choice::AnyText => Some("any text"),
            _ => None,
        };
        let version = |axis: &Axis| match origin.choice(scenario, axis) {
            Choice::Version(major, minor) => (*major, *minor),
            _ => NEWEST_TOOLKIT,
        };
        let (major, minor) = version(&Axis::Toolkit);
        let has_gpu = *origin.choice(scenario, &Axis::Cuda) == Choice::Switch(true);
        let looks_for_gpu = self.survey.choices(&Axis::Cuda).len() > 1;

        let mut names = Map::new();
        let mut define = |name: &str, value: Json| names.insert(name.to_owned(), value);
        define(
            "platform",
            json!({ "os": word(&Axis::Os), "arch": word(&Axis::Arch) }),
        );
        define("python", json!({ "minor": version(&Axis::Python).1 }));
        define(
            "deps",
            json!({ "cuda": { "version": format!("{major}.{minor}") } }),
        );
        define("cuda", (has_gpu || (has_cuda && !looks_for_gpu)).into());
        let mut variables = Map::new();
        for (name, usage) in &self.survey.usages {
            let value = word(&Axis::Variable(name.clone()));
            variables.extend(value.map(|value| (name.clone(), value.into())));
            if let (Usage::Switch { default, .. }, Some(feature)) =
                (usage, self.feature_of.get(name))
            {
                define(feature, (value.is_some() != *default).into());
            }
        }
        define("env", variables.into());
        names
    }
}

/// A string literal of Jinja.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// The texts of `choices`. That of a variable which is not set is empty.
fn words<'a>(choices: impl IntoIterator<Item = &'a Choice>) -> Vec<String> {
    let word = |choice: &Choice| match choice {
        Choice::Word(word) => word.clone(),
        _ => String::new(),
    };
    choices.into_iter().map(word).collect()
}

fn one_of(subject: &str, words: Vec<String>, is_among: bool) -> String {
    let words = IndexSet::<String>::from_iter(words.iter().map(|word| quoted(word)));
    let list = Vec::from_iter(words.iter().map(String::as_str)).join(", ");
    match (words.len(), is_among) {
        (1, true) => format!("{subject} == {list}"),
        (1, false) => format!("{subject} != {list}"),
        (_, true) => format!("{subject} in [{list}]"),
        (_, false) => format!("{subject} not in [{list}]"),
    }
}

fn text_test(
    name: &str,
    ignores_case: bool,
    choices: &BTreeSet<Choice>,
    all: &BTreeSet<Choice>,
) -> String {
    let is_among = !choices.contains(&Choice::AnyText);
    let mut words = if is_among {
        words(choices)
    } else {
        words(all.difference(choices))
    };
    let mut subject = format!("env.{name} | default('')");
    if ignores_case {
        subject += " | lower";
        words = words.iter().map(|word| word.to_lowercase()).collect();
    }
    one_of(&subject, words, is_among)
}

/// The test for the versions `choices`. A range that reaches an end of `all` is open there.
fn ranges(axis: &Axis, choices: &BTreeSet<Choice>, all: &BTreeSet<Choice>) -> String {
    let bound = |operator: &str, choice: &Choice| match (axis, choice) {
        (Axis::Python, Choice::Version(_, minor)) => format!("python.minor {operator} {minor}"),
        (_, Choice::Version(major, minor)) => format!("{operator}{major}.{minor}"),
        _ => unreachable!("an ordered axis has only versions"),
    };
    let all = Vec::from_iter(all);
    let stretches = Vec::from_iter(all.chunk_by(|a, b| choices.contains(a) == choices.contains(b)));
    let mut tests = Vec::new();
    for (index, stretch) in stretches.iter().enumerate() {
        if choices.contains(stretch[0]) {
            let lower = (index > 0).then(|| bound(">=", stretch[0]));
            let upper = stretches.get(index + 1).map(|next| bound("<", next[0]));
            let bounds = Vec::from_iter(lower.into_iter().chain(upper));
            tests.push(match axis {
                _ if bounds.is_empty() => "true".to_owned(),
                Axis::Python => bounds.join(" and "),
                _ => format!("deps.cuda.version is version('{}')", bounds.join(",")),
            });
        }
    }
    match &tests[..] {
        [only] => only.clone(),
        _ => format!("({})", tests.join(" or ")),
    }
}
