//! Lends the phases of a step's command its environment, its process group and its threads.

use anyhow::Result;

use super::CommandRunner;
use crate::exec::graph::StepNode;
use crate::exec::process::{CommandOutput, StdoutUse};
use crate::exec::schedule::Grant;
use crate::phases::{Context, PhaseOutput, PhaseRunner, Phased, PhasedCommand, RunsWhole};
use crate::plan::Cost;
use crate::sys::digest::Digest;

pub struct InPhases<'a> {
    pub runner: &'a CommandRunner<'a>,
    pub node: &'a StepNode<'a>,
    pub grant: &'a Grant,
}

impl InPhases<'_> {
    pub fn execute(
        &self,
        command: &dyn PhasedCommand,
        argv: &[String],
        toolchain: Digest,
    ) -> Result<Phased, RunsWhole> {
        let session = self.runner.session;
        let context = Context {
            runner: self,
            cache: session.cache,
            toolchain,
            env: session.env,
            cwd: &self.node.roots.source,
        };
        command.run(argv, context)
    }
}

impl PhaseRunner for InPhases<'_> {
    fn run(&self, argv: &[String], variables: &[(String, String)]) -> Result<PhaseOutput> {
        let output = (self.runner).execute(self.node, argv, variables, StdoutUse::Show)?;
        Ok(PhaseOutput {
            status: output.status,
            stdout: Vec::new(),
            stderr: output.printed.into_bytes(),
            seconds: output.cost.seconds,
            bytes: output.cost.bytes,
        })
    }

    fn hold_cores(&self, _busy: usize, wanted: usize) -> usize {
        self.grant.hold(wanted)
    }

    fn show(&self, running: &[&str]) {
        self.grant.show_phases(running.join(", "));
    }
}

impl From<&Phased> for CommandOutput {
    fn from(phased: &Phased) -> Self {
        Self {
            status: phased.status(),
            stdout: String::new(),
            printed: phased.printed_once(),
            cost: Cost {
                seconds: phased.seconds(),
                bytes: phased.bytes(),
            },
        }
    }
}
