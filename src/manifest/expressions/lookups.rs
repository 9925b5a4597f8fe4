//! What a build needs of the machine. Code notes its needs as it is evaluated, which tells an
//! `auto` feature what it would add.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;

use super::evaluator::Evaluator;
use super::functions::RunCall;
use crate::manifest::inputs::DependencyLookup;
use crate::sys::error::usage;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// A library as `uses` names it, or a toolkit as [`DependencyLookup::why_missing`] does.
    Library(String),
    Program(String),
    /// A call of `run` has to succeed.
    Output(RunCall),
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library(name) | Self::Program(name) => f.write_str(name),
            Self::Output(run) => f.write_str(&run.program),
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn note_need(&self, need: Need) {
        self.needs.borrow_mut().insert(need);
    }

    /// What this evaluator and its clones have read of `deps` and have run, or have failed to.
    pub fn needs_so_far(&self) -> BTreeSet<Need> {
        self.needs.borrow().clone()
    }

    /// Why the first of `needs` that cannot be had cannot, or `None` if all can.
    pub fn why_unmet(&self, needs: &BTreeSet<Need>) -> Result<Option<String>> {
        for need in needs {
            let why = match need {
                Need::Library(name) => self.tools()?.why_missing(name)?,
                Need::Program(name) => self.why_no_program(name)?,
                Need::Output(run) => self.output_of(run).err().map(|it| format!("{it:#}")),
            };
            if why.is_some() {
                return Ok(why);
            }
        }
        Ok(None)
    }

    pub(super) fn tools(&self) -> Result<&dyn DependencyLookup> {
        self.tools
            .ok_or_else(|| usage("no tools are chosen here", self.too_early_hint))
    }
}
