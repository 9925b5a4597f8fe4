use std::collections::HashMap;
use std::sync::Mutex;

use super::*;
use crate::exec::Jobserver;
use crate::plan::{Graph, OptionalInput, OptionalStep, Roots, Step, Threads};

/// Runs nothing. A step's description says how it behaves, and steps with the same one are
/// duplicates.
#[derive(Default)]
struct FakeRunner {
    attempts: Mutex<Vec<String>>,
}

impl Runner for FakeRunner {
    fn batch_checker(&self) -> impl Fn(&StepNode) -> Result<CheckResult> + Sync {
        |node| {
            let name = &node.step.description;
            let reason = String::new();
            anyhow::ensure!(name != "unreadable", "cannot be checked");
            if self.attempts.lock().unwrap().contains(name) {
                return Ok(CheckResult::Restored { reason });
            }
            Ok(CheckResult::Dirty {
                reason,
                duplicate_key: Digest::of(name),
            })
        }
    }

    fn run(&self, node: &StepNode, _grant: &Grant) -> RunResult {
        let name = &node.step.description;
        assert_ne!(name, "panics");
        let mut attempts = self.attempts.lock().unwrap();
        let cause = anyhow::anyhow!("failed");
        let error = match name.as_str() {
            "broken" => Some(StepError::Failed(cause)),
            "huge" => Some(StepError::OutOfMemory(cause)),
            "large" if !attempts.contains(name) => Some(StepError::OutOfMemory(cause)),
            _ => None,
        };
        attempts.push(name.clone());
        RunResult {
            error,
            ..RunResult::default()
        }
    }
}

/// Each start, with its threads and all threads then in use.
#[derive(Default)]
struct Log {
    starts: Mutex<Vec<(String, usize, usize)>>,
    running: Mutex<HashMap<String, usize>>,
    warnings: Mutex<Vec<String>>,
}

impl StepListener for Log {
    fn started(&self, step: &StepReport, _: RunProgress) {
        let mut running = self.running.lock().unwrap();
        running.insert(step.description.clone(), step.threads);
        self.starts.lock().unwrap().push((
            step.description.clone(),
            step.threads,
            running.values().sum(),
        ));
    }

    fn finished(&self, step: &StepReport, _: RunProgress) {
        self.running.lock().unwrap().remove(&step.description);
    }

    fn warn(&self, message: &str) {
        self.warnings.lock().unwrap().push(message.to_owned());
    }
}

impl Log {
    fn order(&self) -> Vec<String> {
        self.starts
            .lock()
            .unwrap()
            .iter()
            .map(|(name, ..)| name.clone())
            .collect()
    }

    fn most_threads(&self) -> usize {
        self.starts
            .lock()
            .unwrap()
            .iter()
            .map(|(.., total)| *total)
            .max()
            .unwrap()
    }
}

fn step(name: &str, seconds: f64, inputs: &[&str]) -> Step {
    let inputs = inputs.iter().map(Into::into).collect();
    Step {
        description: name.into(),
        cost: Cost::guess(seconds, 1000),
        inputs,
        ..Step::default()
    }
}

fn graph(name: &str, mut steps: Vec<Step>) -> Graph {
    for step in &mut steps {
        step.outputs = vec![format!("{name}{}", step.description).into()];
    }
    Graph {
        name: name.into(),
        steps,
        ..Graph::default()
    }
}

fn build(
    graphs: &[&Graph],
    jobs: usize,
    mebibytes: u64,
    jobserver: Jobserver,
) -> (BuildReport, Log) {
    let graph = BuildGraph::join(graphs).unwrap();
    let costs = graph.nodes.iter().map(|node| node.step.cost).collect();
    let limits = Limits {
        jobs,
        memory: mebibytes << 20,
    };
    let mut slots = Slots::new(limits, jobserver).unwrap();
    let log = Log::default();
    let report = run(
        &graph,
        costs,
        &FakeRunner::default(),
        &mut slots,
        AfterFailure::StopWheel,
        &log,
    );
    (report, log)
}

fn outcomes(report: &BuildReport) -> Vec<Outcome> {
    report.steps.iter().map(|step| step.outcome).collect()
}

fn many(count: usize) -> Graph {
    graph(
        "",
        (0..count)
            .map(|number| step(&number.to_string(), 1.0, &[]))
            .collect(),
    )
}

#[test]
fn the_longest_chain_starts_first() {
    let steps = vec![
        step("short", 1.0, &[]),
        step("long", 5.0, &[]),
        step("gen", 0.1, &[]),
        step("big", 9.0, &["gen"]),
    ];
    let (_, log) = build(&[&graph("", steps)], 1, 9000, Jobserver::Absent);
    assert_eq!(log.order(), ["gen", "big", "long", "short"]);
}

#[test]
fn jobs_memory_and_the_jobserver_each_bound_the_run() {
    assert_eq!(
        build(&[&many(9)], 4, 99000, Jobserver::Absent)
            .1
            .most_threads(),
        4
    );
    assert_eq!(
        build(&[&many(9)], 4, 2500, Jobserver::Absent)
            .1
            .most_threads(),
        2
    );
    assert_eq!(
        build(&[&many(9)], 4, 10, Jobserver::Absent)
            .1
            .most_threads(),
        1
    );
    assert_eq!(
        build(&[&many(9)], 4, 99000, Jobserver::Unreachable)
            .1
            .most_threads(),
        1
    );
    let client = jobserver::Client::new(1).unwrap();
    assert!(
        build(&[&many(9)], 4, 99000, Jobserver::Joined(client.clone()))
            .1
            .most_threads()
            <= 2
    );
    assert_eq!(client.available().unwrap(), 1, "the token goes back");
}

#[test]
fn architectures_share_only_free_cores_and_free_memory() {
    let kernel = Step {
        threads: Threads::Flag {
            name: "--threads",
            most: 3,
        },
        ..step("kernel", 3.0, &[])
    };
    let threads = |others: usize, mebibytes: u64| {
        let steps = [vec![kernel.clone()], many(others).steps].concat();
        build(&[&graph("", steps)], 4, mebibytes, Jobserver::Absent)
            .0
            .steps[0]
            .threads
    };
    assert_eq!(threads(0, 99000), 3);
    assert_eq!(threads(0, 2500), 2);
    assert_eq!(threads(30, 99000), 1);
}

#[test]
fn a_step_shared_by_two_wheels_runs_once() {
    let one = graph("a", vec![step("x", 1.0, &[])]);
    let two = graph("b", vec![step("x", 1.0, &[])]);
    assert_eq!(
        outcomes(&build(&[&one, &two], 4, 9000, Jobserver::Absent).0),
        [Outcome::Ran, Outcome::Cached]
    );
}

#[test]
fn a_failure_stops_only_its_own_wheel() {
    let one = graph("a", vec![step("broken", 9.0, &[]), step("x", 1.0, &[])]);
    let two = graph("b", vec![step("x", 1.0, &[])]);
    let (report, _) = build(&[&one, &two], 1, 9000, Jobserver::Absent);
    assert_eq!(
        outcomes(&report),
        [Outcome::Failed, Outcome::Pending, Outcome::Ran]
    );
}

#[test]
fn a_step_killed_for_memory_is_retried_alone_once() {
    let steps = [vec![step("large", 9.0, &[])], many(6).steps].concat();
    let (report, log) = build(&[&graph("", steps)], 3, 9000, Jobserver::Absent);
    assert_eq!(report.count(Outcome::Ran), 7);
    assert!(report.steps[0].error.is_none());
    assert_eq!(
        log.starts
            .lock()
            .unwrap()
            .iter()
            .rfind(|start| start.0 == "large")
            .unwrap()
            .2,
        1
    );
    assert!(log.warnings.lock().unwrap()[0].contains("large was killed"));

    let (report, log) = build(
        &[&graph("", vec![step("huge", 1.0, &[])])],
        3,
        9000,
        Jobserver::Absent,
    );
    assert_eq!(
        (outcomes(&report), log.order().len()),
        (vec![Outcome::Failed], 2)
    );
}

/// Marks a step as optional. The fake runner calls none of this.
struct Unconditional;

impl OptionalStep for Unconditional {
    fn precheck(&self) -> &[String] {
        &[]
    }

    fn reason_to_skip(&self, _: &str, _: &Roots) -> Option<String> {
        None
    }

    fn remark_on_failure(&self, _: &str, _: &str) -> String {
        String::new()
    }
}

/// `x` and `y` may use what the step `optional` makes.
fn with_optional_step(name: &str, others: Vec<Step>) -> Graph {
    let dir = format!("{name}optional").into();
    let input = Some(OptionalInput {
        dir,
        ..OptionalInput::default()
    });
    let user = |name| Step {
        optional_input: input.clone(),
        ..step(name, 1.0, &[])
    };
    let optional = Step {
        optional: Some(std::sync::Arc::new(Unconditional)),
        ..step("optional", 1.0, &[])
    };
    graph(
        name,
        [vec![optional, user("x"), user("y")], others].concat(),
    )
}

#[test]
fn an_optional_step_runs_first_and_only_for_a_step_that_has_to_run() {
    let (report, log) = build(
        &[
            &with_optional_step("a", vec![step("long", 9.0, &[])]),
            &with_optional_step("b", vec![]),
        ],
        1,
        9000,
        Jobserver::Absent,
    );
    assert_eq!(log.order(), ["optional", "long", "x", "y"]);
    assert_eq!(
        outcomes(&report)[4..],
        [Outcome::Pending, Outcome::Cached, Outcome::Cached]
    );
}

#[test]
fn a_failure_frees_the_duplicates_of_steps_that_wait_for_an_optional_step() {
    let mut one = with_optional_step("a", vec![step("broken", 9.0, &[])]);
    one.steps[0].inputs = vec!["abroken".into()];
    let (report, _) = build(
        &[&one, &with_optional_step("b", vec![])],
        1,
        9000,
        Jobserver::Absent,
    );
    assert_eq!(
        outcomes(&report)[3..],
        [Outcome::Failed, Outcome::Ran, Outcome::Ran, Outcome::Ran]
    );
}

#[test]
fn a_failed_check_cancels_the_rest_of_its_batch_and_frees_their_duplicates() {
    let steps = ["x", "unreadable", "y"].map(|name| step(name, 1.0, &[]));
    let one = graph("a", steps.to_vec());
    let two = graph("b", vec![step("x", 1.0, &[])]);
    let (report, _) = build(&[&two, &one], 1, 9000, Jobserver::Absent);
    assert_eq!(
        outcomes(&report),
        [
            Outcome::Ran,
            Outcome::Pending,
            Outcome::Failed,
            Outcome::Pending
        ]
    );

    let (report, _) = build(&[&one, &two], 1, 9000, Jobserver::Absent);
    assert_eq!(
        outcomes(&report),
        [
            Outcome::Pending,
            Outcome::Failed,
            Outcome::Pending,
            Outcome::Ran
        ]
    );
}

#[test]
fn a_panic_in_the_runner_fails_its_step() {
    let steps = vec![step("panics", 1.0, &[])];
    let (report, _) = build(&[&graph("", steps)], 1, 9000, Jobserver::Absent);
    assert_eq!(outcomes(&report), [Outcome::Failed]);
}

#[test]
fn a_cycle_of_steps_is_named() {
    let cycle = graph(
        "",
        vec![
            step("c", 1.0, &["a"]),
            step("a", 1.0, &["b"]),
            step("b", 1.0, &["a"]),
        ],
    );
    let error = BuildGraph::join(&[&cycle]).err().unwrap();
    assert_eq!(
        error.to_string(),
        "steps wait for each other: `a` needs `b` needs `a`"
    );
}
