//! Runs the script for scenarios, and keeps what it answered.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;
use serde_json::Value as Json;

use super::answer::{Answer, Reads, Request, Run};
use super::facts::{self, Part};
use super::scenario::{Axis, Choice, Choices, Origin, Scenario, describe, includes};
use super::variables::Usage;
use crate::init::{Note, Severity};
use crate::sys::env::Env;

/// Runs the script once, in a fresh copy of the project.
pub type Probe<'a> = &'a (dyn Fn(&Request) -> Result<Run> + Sync);

/// No further scenario is begun after this long.
const PATIENCE: Duration = Duration::from_secs(600);
/// A run under a disguise may take this many times as long as the first, and a minute more.
const SLOWDOWN: u64 = 10;

pub struct Observation {
    pub scenario: Scenario,
    /// The choices that the script looked at. Any scenario that makes them gets the same answer.
    pub seen: Choices,
    pub reads: Reads,
    /// The answer, or one line on why there is none.
    pub answer: Result<Answer, String>,
    /// Whether the answer has expressions in place of what programs printed.
    pub marks_outputs: bool,
}

/// All that the script has been asked so far.
pub struct Survey<'a> {
    pub probe: Probe<'a>,
    pub origin: Origin,
    /// The first is the origin's, which has an answer.
    pub observations: Vec<Observation>,
    /// How the script uses each variable that it has been asked about.
    pub usages: BTreeMap<String, Usage>,
    pub notes: Vec<Note>,
    time_limit: u64,
    deadline: Instant,
    /// The scenarios for which there was no time.
    unasked: BTreeSet<Scenario>,
}

impl<'a> Survey<'a> {
    /// Finds a case in which the script succeeds. That starts from a machine with no GPU and no
    /// variables, so that the manifest does not depend on who converts the project.
    pub fn begin(probe: Probe<'a>, mut origin: Origin, env: &Env) -> Result<Self> {
        let started = Instant::now();
        let mut failures = Vec::new();
        // A script whose commands always stop short still has an answer.
        let mut incomplete = None;
        let (origin, run) = loop {
            let run = probe(&origin.request(&Scenario::new()))?;
            let fallback = closer_to_this_machine(&origin, &run.reads, env);
            let why = match &run.answer {
                Ok(answer) => answer.stopped_build.clone(),
                Err(failure) => Some(failure.summary.clone()),
            };
            match (why, fallback) {
                (None, _) => break (origin, run),
                (Some(_), None) => {
                    failures.clear();
                    break incomplete.unwrap_or((origin, run));
                }
                (Some(why), Some(fallback)) => {
                    failures.push(why);
                    if incomplete.is_none() && run.answer.is_ok() {
                        incomplete = Some((origin, run));
                    }
                    origin = fallback;
                }
            }
        };
        let answer = run.answer.map_err(|failure| failure.error)?;

        let mut survey = Self {
            probe,
            notes: origin_notes(&origin, failures.first()),
            origin,
            observations: Vec::new(),
            usages: BTreeMap::new(),
            time_limit: 60 + SLOWDOWN * started.elapsed().as_secs(),
            deadline: Instant::now() + PATIENCE,
            unasked: BTreeSet::new(),
        };
        let first = survey.observation(&Scenario::new(), run.reads, Ok(answer))?;
        survey.observations.push(first);
        Ok(survey)
    }

    pub fn first_answer(&self) -> &Answer {
        let first = self.observations[0].answer.as_ref();
        first.expect("the origin has an answer")
    }

    /// The observations that have an answer, each with it.
    pub fn answered(&self) -> impl Iterator<Item = (&Observation, &Answer)> {
        let observations = self.observations.iter();
        observations.filter_map(|it| Some((it, it.answer.as_ref().ok()?)))
    }

    pub fn answers_mut(&mut self) -> impl Iterator<Item = &mut Answer> {
        let observations = self.observations.iter_mut();
        observations.filter_map(|it| it.answer.as_mut().ok())
    }

    /// The observation that holds for `scenario`, though it may have been made for another.
    pub fn find(&self, scenario: &Scenario) -> Option<&Observation> {
        self.observations.iter().find(|observation| {
            let mut seen = observation.seen.iter();
            seen.all(|(axis, choice)| self.origin.choice(scenario, axis) == choice)
        })
    }

    /// The tables for `scenario`, if it has been asked and did not fail.
    pub fn tables(&self, scenario: &Scenario) -> Option<&Json> {
        Some(&self.find(scenario)?.answer.as_ref().ok()?.tables)
    }

    /// The choices for `axis` with which the script has answered, in order.
    pub fn choices(&self, axis: &Axis) -> BTreeSet<Choice> {
        let scenarios = self.answered().map(|(it, _)| &it.scenario);
        let choices = scenarios.map(|scenario| self.origin.choice(scenario, axis));
        choices.cloned().collect()
    }

    /// Whether the script has failed in a scenario that is part of this one.
    pub fn is_bound_to_fail(&self, scenario: &Scenario) -> bool {
        let mut failed = self.observations.iter().filter(|it| it.answer.is_err());
        failed.any(|it| it.scenario != *scenario && includes(scenario, &it.scenario))
    }

    /// Runs the script for those of `scenarios` that are new, side by side. Says if there were any.
    pub fn ask(&mut self, scenarios: impl IntoIterator<Item = Scenario>) -> Result<bool> {
        let mut new = BTreeSet::from_iter(scenarios);
        new.retain(|it| self.find(it).is_none() && !self.unasked.contains(it));
        let observe = |scenario: &Scenario| {
            if Instant::now() > self.deadline {
                return Ok(None);
            }
            let run = (self.probe)(&self.request(scenario))?;
            let answer = run.answer.map_err(|failure| failure.summary);
            self.observation(scenario, run.reads, answer).map(Some)
        };
        let observations: Vec<_> = Vec::from_iter(&new)
            .into_par_iter()
            .map(observe)
            .collect::<Result<_>>()?;
        for (scenario, observation) in new.iter().zip(observations) {
            match observation {
                Some(observation) => self.observations.push(observation),
                None => drop(self.unasked.insert(scenario.clone())),
            }
        }
        Ok(!new.is_empty())
    }

    fn request(&self, scenario: &Scenario) -> Request {
        let request = Request {
            time_limit: self.time_limit,
            ..self.origin.request(scenario)
        };
        if scenario.is_empty() {
            request
        } else {
            self.confined(request)
        }
    }

    /// `request`, for a run that may not download or write outside its copy, unless the script always does.
    fn confined(&self, request: Request) -> Request {
        let always = &self.observations[0].reads;
        Request {
            is_offline: !always.downloads,
            stays_in_copy: !always.leaves_copy,
            ..request
        }
    }

    /// The request that gives the answer of `observation` again.
    pub fn request_of(&self, observation: &Observation) -> Request {
        Request {
            marks_outputs: observation.marks_outputs,
            ..self.request(&observation.scenario)
        }
    }

    /// The same, for a run in which the script is misled. It may then set about installing something.
    pub fn doubting(&self, observation: &Observation) -> Request {
        self.confined(self.request_of(observation))
    }

    fn observation(
        &self,
        scenario: &Scenario,
        reads: Reads,
        mut answer: Result<Answer, String>,
    ) -> Result<Observation> {
        let was_complete = |first: &Observation| {
            let first = first.answer.as_ref();
            first.is_ok_and(|it| it.stopped_build.is_none())
        };
        if self.observations.first().is_some_and(was_complete)
            && let Some(why) = answer.as_ref().ok().and_then(|it| it.stopped_build.clone())
        {
            answer = Err(why);
        }

        let mut marks_outputs = false;
        if let Ok(answer) = &mut answer
            && !reads.flag_queries.is_empty()
        {
            marks_outputs = self.follow_outputs(scenario, &reads, answer)?;
        }

        let seen: Choices = Axis::all_read(&reads)
            .into_iter()
            .map(|axis| (axis.clone(), self.origin.choice(scenario, &axis).clone()))
            .collect();
        let mut relevant = scenario.clone();
        relevant.retain(|axis, _| seen.contains_key(axis));
        // A run that was cut short may not have told what it looked at.
        let is_untold = answer.is_err() && relevant.is_empty();
        Ok(Observation {
            seen: if is_untold { scenario.clone() } else { seen },
            scenario: if is_untold {
                scenario.clone()
            } else {
                relevant
            },
            reads,
            answer,
            marks_outputs,
        })
    }

    /// Replaces `answer` by one that runs programs such as `pg_config` itself, if that is faithful.
    fn follow_outputs(
        &self,
        scenario: &Scenario,
        reads: &Reads,
        answer: &mut Answer,
    ) -> Result<bool> {
        let request = Request {
            marks_outputs: true,
            ..self.request(scenario)
        };
        if let Ok(marked) = (self.probe)(&request)?.answer
            && marked.stopped_build == answer.stopped_build
            && differ_only_in_outputs(answer, &marked, &reads.flag_outputs)
        {
            *answer = marked;
            return Ok(true);
        }
        let line = &reads.flag_queries[0];
        let text = format!(
            "{line} reads flags or a path from a program, and the manifest keeps this machine's; \
             `uses` or `{{{{ run(...) }}}}` would follow them"
        );
        answer.notes.push(Note::new(Severity::Stale, text));
        Ok(false)
    }

    /// The notes on the scenarios that have no answer: one for each set of axes that is to blame.
    pub fn failure_notes(&self) -> Vec<Note> {
        let mut blamed = BTreeSet::new();
        let mut notes = Vec::new();
        for observation in &self.observations {
            let scenario = &observation.scenario;
            if let Err(why) = &observation.answer
                && !self.is_bound_to_fail(scenario)
                && blamed.insert(Vec::from_iter(scenario.keys()))
            {
                let case = describe(scenario);
                let text = format!("setup.py fails {case}, so that case was not converted: {why}");
                notes.push(Note::new(Severity::Stale, text));
            }
        }
        if let Some(first) = self.unasked.first() {
            let text = format!(
                "setup.py is too slow to ask about every case: {} were not converted, such as {}",
                self.unasked.len(),
                describe(first)
            );
            notes.push(Note::new(Severity::Stale, text));
        }
        notes
    }
}

/// The next origin to try when the script fails in this one.
fn closer_to_this_machine(origin: &Origin, reads: &Reads, env: &Env) -> Option<Origin> {
    let none = Scenario::new();
    let with = |axis: Axis, choice| {
        let mut next = origin.clone();
        next.chosen.insert(axis, choice);
        Some(next)
    };
    let cuda = origin.choice(&none, &Axis::Cuda);
    if reads.cuda && *cuda == Choice::Switch(false) {
        return with(Axis::Cuda, Choice::Switch(true));
    }
    for name in reads.variables.keys() {
        let axis = Axis::Variable(name.clone());
        match (origin.choice(&none, &axis), env.get(name)) {
            (Choice::Unset, Some(_)) => return with(axis, Choice::AnyText),
            (Choice::AnyText, Some(value)) => return with(axis, Choice::word(value)),
            _ => {}
        }
    }
    // The script may need a real toolkit, or reach one in a way that goes unseen.
    let may_need_toolkit = reads.cuda || env.which("nvcc").is_some();
    if may_need_toolkit && *cuda != Choice::Unset {
        return with(Axis::Cuda, Choice::Unset);
    }
    None
}

/// The notes on what the script would not do without. `why` is how it failed at first.
fn origin_notes(origin: &Origin, why: Option<&String>) -> Vec<Note> {
    let Some(why) = why else {
        return Vec::new();
    };
    let note = |(axis, choice): (&Axis, &Choice)| match (axis, choice) {
        (Axis::Cuda, Choice::Switch(true)) => Some(Note::new(
            Severity::Check,
            format!("setup.py fails without CUDA, so check what `--cpu` builds: {why}"),
        )),
        (Axis::Cuda, Choice::Unset) => Some(Note::new(
            Severity::Stale,
            "setup.py needs a real CUDA toolkit, and the manifest keeps this machine's case",
        )),
        (Axis::Variable(name), Choice::Word(_)) => Some(Note::new(
            Severity::Stale,
            format!("setup.py fails without {name}, and the manifest keeps its present value"),
        )),
        (Axis::Variable(name), _) => Some(Note::new(
            Severity::Check,
            format!("setup.py fails without {name}, and was converted for one that is set"),
        )),
        _ => None,
    };
    origin.chosen.iter().filter_map(note).collect()
}

/// Whether `marked` lacks only what programs printed, and has only expressions for them besides.
fn differ_only_in_outputs(plain: &Answer, marked: &Answer, outputs: &[String]) -> bool {
    let plain = facts::of(&plain.tables);
    let marked = facts::of(&marked.tables);
    let was_printed = |text: &str| {
        let mut outputs = outputs.iter().filter(|output| !output.is_empty());
        outputs.any(|output| output.contains(text) || text.contains(output.as_str()))
    };
    // Flags such as -fopenmp and -lcudart become `uses`, and the latter brings a feature.
    let follows_from_flags = |fact: &facts::Fact| fact.key() == "uses" || fact.is_fixed();
    let is_printed = |fact: &facts::Fact| match &fact.part {
        Part::Words(words, _) => words.iter().all(|word| was_printed(word)),
        Part::Whole(value) => was_printed(value.as_str().unwrap_or(fact.key())),
        Part::Exists => false,
    };
    let mut lost = plain.difference(&marked);
    let mut gained = marked.difference(&plain);
    lost.all(|it| follows_from_flags(it) || is_printed(it))
        && gained.all(|it| follows_from_flags(it) || it.briefly().contains("run("))
}
