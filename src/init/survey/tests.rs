//! Surveys stand-in scripts, and holds the result to every case, also those that were not asked.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;
use serde_json::{Map, Value as Json, json};

use super::answer::VariableRead;
use super::{Answer, Failure, Origin, Reads, Request, Run, facts, propose};
use crate::init::ProposedManifest;
use crate::manifest::Preview;
use crate::pipeline::project_files::DiskFiles;
use crate::sys::env::Env;

/// The machine as a script sees it.
struct Machine<'a> {
    request: &'a Request,
    reads: Reads,
}

impl Machine<'_> {
    fn is_macos(&mut self) -> bool {
        self.reads.os = true;
        self.request.os.is_some()
    }

    fn is_arm(&mut self) -> bool {
        self.reads.arch = true;
        self.request.arch.is_some()
    }

    fn python(&mut self) -> u32 {
        self.reads.python = true;
        self.request.python_minor.unwrap_or(11)
    }

    fn is_on(&mut self, name: &str) -> bool {
        let read = VariableRead {
            compared: vec!["1".to_owned()],
            ..VariableRead::default()
        };
        self.reads.variables.insert(name.to_owned(), read);
        self.request.variables.get(name).is_some_and(|it| it == "1")
    }
}

/// Gives the flags of the one extension, or `None` to fail.
type Script<'a> = &'a (dyn Fn(&mut Machine) -> Option<Vec<&'static str>> + Sync);

fn run(script: Script, request: &Request) -> Run {
    let mut machine = Machine {
        request,
        reads: Reads::default(),
    };
    let answer = script(&mut machine).map(|flags| {
        let mut extension = json!({ "name": "demo", "sources": ["a.c"] });
        if !flags.is_empty() {
            extension["cflags"] = flags.into();
        }
        Answer {
            tables: json!({ "project": { "name": "demo" }, "tool": { "extension": [extension] } }),
            ..Answer::default()
        }
    });
    Run {
        reads: machine.reads,
        answer: answer.ok_or_else(|| Failure {
            summary: "no".to_owned(),
            error: anyhow::anyhow!("no"),
        }),
    }
}

/// The proposal, and the number of runs that it took.
fn survey(script: Script) -> (ProposedManifest, usize) {
    let env = Env::capture().unwrap();
    let files = DiskFiles::new(Path::new("/"), &env, Vec::new());
    let runs = AtomicUsize::new(0);
    let probe = |request: &Request| {
        runs.fetch_add(1, Ordering::Relaxed);
        Ok(run(script, request))
    };
    let origin = Origin::new("linux", "x86_64", 11);
    let proposal = propose(&probe, origin, &env, &files).unwrap();
    (proposal, runs.into_inner())
}

/// Checks the proposal for `script` on all systems and processors, these Pythons, and A and B.
fn check_every_case(script: Script, pythons: &[u32]) -> ProposedManifest {
    let (proposal, _) = survey(script);
    let env = Env::capture().unwrap();
    let files = DiskFiles::new(Path::new("/"), &env, Vec::new());
    let preview = Preview::new(&env, &files).unwrap();
    let tool = Json::from(proposal.tool.clone());
    for (bits, minor) in (0..16).flat_map(|bits| pythons.iter().map(move |it| (bits, *it))) {
        let [macos, arm, a, b] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
        let set = [("A", a), ("B", b)].into_iter().filter(|(_, is_on)| *is_on);
        let request = Request {
            os: macos.then(|| "macos".to_owned()),
            arch: arm.then(|| "aarch64".to_owned()),
            python_minor: Some(minor),
            variables: set.map(|(name, _)| (name.into(), "1".into())).collect(),
            ..Request::default()
        };
        let platform = json!({
            "os": if macos { "macos" } else { "linux" },
            "arch": if arm { "aarch64" } else { "x86_64" },
        });
        let names = json!({ "platform": platform, "python": { "minor": minor }, "a": a, "b": b });
        let names: Map<_, _> = serde_json::from_value(names).unwrap();
        if let Ok(expected) = run(script, &request).answer {
            let found = json!({ "extension": preview.tables(&tool, &names).unwrap()["extension"] });
            let found = json!({ "project": { "name": "demo" }, "tool": found });
            assert_eq!(
                facts::of(&found),
                facts::of(&expected.tables),
                "{request:?}\n{tool}"
            );
        }
    }
    proposal
}

fn flags(candidates: &[(&'static str, bool)]) -> Option<Vec<&'static str>> {
    let chosen = candidates.iter().filter(|(_, is_chosen)| *is_chosen);
    Some(chosen.map(|(flag, _)| *flag).collect())
}

fn conditions(proposal: &ProposedManifest) -> Vec<&str> {
    let branches = facts::entries(&proposal.tool["extension"][0]["if"]);
    branches.map(|(condition, _)| condition.as_str()).collect()
}

#[test]
fn a_script_that_looks_at_nothing_runs_once() {
    assert_eq!(survey(&|_| flags(&[])).1, 1);
}

#[test]
fn changes_that_have_an_effect_only_together_are_found() {
    let script = |machine: &mut Machine| {
        let all = [machine.is_on("A"), machine.is_on("B"), machine.is_arm()];
        machine.is_macos();
        flags(&[("-all", all == [true; 3])])
    };
    let proposal = check_every_case(&script, &[11]);
    assert_eq!(
        conditions(&proposal),
        ["platform.arch == 'aarch64' and a and b"]
    );
}

#[test]
fn a_variable_that_only_one_system_reads_is_tied_to_it() {
    let script = |machine: &mut Machine| flags(&[("-x", machine.is_macos() && machine.is_on("A"))]);
    let proposal = check_every_case(&script, &[11]);
    assert_eq!(conditions(&proposal), ["platform.os == 'macos' and a"]);
}

#[test]
fn versions_become_ranges_also_beside_another_change() {
    let script = |machine: &mut Machine| {
        let (minor, is_macos) = (machine.python(), machine.is_macos());
        flags(&[
            ("-old", minor < 10),
            ("-middle", (11..13).contains(&minor)),
            ("-late", is_macos && minor >= 14),
        ])
    };
    check_every_case(&script, &[8, 9, 10, 11, 12, 13, 14, 15, 16]);
}

#[test]
fn a_flag_that_a_later_one_overrides_keeps_its_place() {
    let (proposal, _) = survey(&|machine| flags(&[("-Os", machine.is_on("A")), ("-O1", true)]));
    let extension = &proposal.tool["extension"][0];
    assert_eq!(extension["cflags"], json!(["{{ '-Os' if a }}", "-O1"]));
    assert_eq!(proposal.notes, []);
}

#[test]
fn a_combination_that_fails_is_named_alone() {
    let script = |machine: &mut Machine| {
        let (a, b, is_arm) = (machine.is_on("A"), machine.is_on("B"), machine.is_arm());
        flags(&[("-a", a), ("-b", b), ("-arm", is_arm)]).filter(|_| !(a && b))
    };
    let proposal = check_every_case(&script, &[11]);
    let notes = Vec::from_iter(proposal.notes.iter().map(|it| it.text.as_str()));
    assert_eq!(
        notes,
        ["setup.py fails with A=1, with B=1, so that case was not converted: no"]
    );
}

#[test]
fn many_variables_take_few_runs() {
    const NAMES: [&str; 12] = ["A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K", "L"];
    let (proposal, runs) = survey(&|machine| {
        let mut chosen = NAMES.map(|name| (name, machine.is_on(name))).to_vec();
        chosen.push(("-both", chosen[2].1 && chosen[9].1));
        flags(&chosen).map(|flags| flags.into_iter().filter(|it| *it != "L").collect())
    });
    assert!(
        conditions(&proposal).contains(&"c and j"),
        "{:?}",
        proposal.tool
    );
    assert!(runs < 70, "{runs}");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(8))]

    /// Each of four switches has a flag of its own, and one more flag follows any truth table.
    #[test]
    fn any_function_of_four_changes_is_learnt(table: u16) {
        let script = |machine: &mut Machine| {
            let bits = [machine.is_macos(), machine.is_arm(), machine.is_on("A"), machine.is_on("B")];
            let row = bits.iter().fold(0, |row, bit| 2 * row + u32::from(*bit));
            let own = ["-w", "-x", "-y", "-z"].into_iter().zip(bits);
            flags(&Vec::from_iter(own.chain([("-table", table >> row & 1 == 1)])))
        };
        prop_assert_eq!(check_every_case(&script, &[11]).notes, []);
    }
}
