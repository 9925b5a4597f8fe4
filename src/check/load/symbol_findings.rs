//! Turns unresolved imports into findings: one for each file and cause.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Evidence;
use super::cause::Cause;
use super::diagnosis::Diagnosis;
use super::finding::{Finding, FindingKind, Severity};
use super::locate::{FileId, Home};
use super::python_code::Habit;
use super::suppliers::Suppliers;
use super::symbols::{Lack, Unresolved};
use crate::binary::demangle::demangle;
use crate::sys::lists::abbreviate;

/// How many symbols a finding lists in `symbols`.
const MAX_LISTED: usize = 100;
/// How many symbols, and how many sources, a message names.
const MAX_NAMED: usize = 3;

pub fn findings(
    evidence: &Evidence,
    unresolved: BTreeMap<FileId, Vec<Unresolved>>,
) -> Result<Vec<Finding>> {
    let suppliers = Suppliers::new(evidence, unresolved.values().flatten())?;
    let supplier_of = |import: &Unresolved| suppliers.of(evidence.process, import);
    let mut diagnosis = Diagnosis::new(evidence);
    // The diagnosis has a limit, which the files that matter most should not run into.
    let mut by_file = Vec::from_iter(unresolved);
    by_file.sort_by_key(|(_, imports)| !imports.iter().any(|it| it.load.is_essential()));

    let mut findings = Vec::new();
    for (id, imports) in by_file {
        let undefined: Vec<_> = imports
            .iter()
            .filter(|it| it.lack == Lack::Undefined && supplier_of(it).is_none())
            .collect();
        let mut causes = diagnosis.causes(id, &undefined)?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for import in &imports {
            let (severity, cause) = match supplier_of(import) {
                Some(supplier) => (Severity::Warning, Some(supplier)),
                None => (
                    severity(evidence, id, import)?,
                    causes.remove(import.symbol),
                ),
            };
            groups
                .entry((severity, import.lack, cause))
                .or_default()
                .push(import.symbol);
        }
        for ((severity, lack, cause), symbols) in groups {
            findings.push(finding(evidence, id, severity, lack, cause, &symbols));
        }
    }
    Ok(findings)
}

fn severity(evidence: &Evidence, id: FileId, import: &Unresolved) -> Result<Severity> {
    // Users of a portable wheel have their own copy of a library that it leaves outside.
    let may_differ =
        evidence.process.files()[id].home == Home::Machine && evidence.promise.baseline.is_some();
    let is_certain = import.load.is_essential() && import.always_stops_loading && !may_differ;
    Ok(Severity::error_if(match import.lack {
        Lack::OnlyWithThisPython => false,
        Lack::OutsideStableAbi | Lack::StableSince(_) => is_certain,
        Lack::Undefined => {
            is_certain
                && !(import.load.is_in_python() && evidence.code.has(Habit::SharesSymbols)?)
        }
    }))
}

fn finding(
    evidence: &Evidence,
    id: FileId,
    severity: Severity,
    lack: Lack,
    cause: Option<Cause>,
    symbols: &[&str],
) -> Finding {
    let path = &evidence.process.binary(id).path;
    let listed = &symbols[..symbols.len().min(MAX_LISTED)];
    let names: Vec<_> = symbols
        .iter()
        .map(|it| format!("`{}`", demangle(it)))
        .collect();
    let sources = evidence
        .build
        .map(|build| build.sources_that_want(path, listed));
    let subject = match sources.as_deref() {
        None | Some([]) => format!("{path} uses {}", abbreviate(&names, MAX_NAMED, ", ")),
        Some(sources) => format!(
            "{path} uses {} (in {})",
            abbreviate(&names, MAX_NAMED, ", "),
            abbreviate(sources, MAX_NAMED, ", ")
        ),
    };

    let pythons = &evidence.promise.pythons;
    let (kind, problem, hint) = match lack {
        Lack::Undefined => (
            FindingKind::Symbol,
            "which nothing that it loads defines".to_owned(),
            cause.unwrap_or(Cause::Unknown).to_string(),
        ),
        Lack::OnlyWithThisPython => (
            FindingKind::Symbol,
            "which it gets only because this Python happens to load a library that has it"
                .to_owned(),
            "link that library, so that other Pythons can import it too".to_owned(),
        ),
        Lack::OutsideStableAbi => (
            FindingKind::StableAbi,
            format!("which is not in the stable ABI, and the wheel is for {pythons}"),
            "compile all that is linked in with Py_LIMITED_API, or do not tag the wheel abi3"
                .to_owned(),
        ),
        Lack::StableSince((major, minor)) => (
            FindingKind::StableAbi,
            format!(
                "which joined the stable ABI in {major}.{minor}, and the wheel is for {pythons}"
            ),
            format!(
                "raise `abi3` to {major}.{minor}, or compile all that is linked in with Py_LIMITED_API for the wheel's oldest Python"
            ),
        ),
    };
    Finding {
        symbols: listed.iter().map(|it| (*it).to_owned()).collect(),
        ..Finding::new(severity, kind, path, format!("{subject}, {problem}"), hint)
    }
}
