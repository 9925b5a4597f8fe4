//! Judges the libraries that a wheel's binaries need.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::Evidence;
use super::finding::{Finding, FindingKind, Severity};
use super::locate::{FileId, Found, Home};
use super::process::{Load, Need, RootKind};
use super::promise::Pythons;
use super::python_code::Habit;
use crate::loader::file_name;
use crate::loader::outside::{OutsideReason, never_copied};
use crate::run_path::expand_origin;
use crate::sys::paths::normalize;

/// What is wrong with a needed name, apart from who needs it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Trouble {
    severity: Severity,
    /// Follows "`file` needs".
    what: String,
    hint: &'static str,
}

impl Trouble {
    fn new(severity: Severity, what: String, hint: &'static str) -> Self {
        Self {
            severity,
            what,
            hint,
        }
    }

    fn unknown(what: String) -> Self {
        Self::new(Severity::Unknown, what, "")
    }
}

pub fn findings(evidence: &Evidence) -> Result<Vec<Finding>> {
    let process = evidence.process;
    let needs = process.loads.iter().flat_map(|load| &load.needs);
    let reachable = needs.filter_map(|need| match need.found {
        Found::Reachable(id) => Some(id),
        _ => None,
    });
    let modules = process.loads.iter().filter(|load| load.is_essential());
    let loaded_somehow: HashSet<_> = reachable.chain(modules.map(|load| load.root)).collect();

    let mut needed_by = BTreeMap::<_, BTreeSet<_>>::new();
    for load in &process.loads {
        for need in load.needs.iter().filter(|need| process.is_judged(need.by)) {
            if let Some(trouble) = judge_need(evidence, load, need, &loaded_somehow)? {
                let files = needed_by.entry(trouble).or_default();
                files.insert(process.binary(need.by).path.as_str());
            }
        }
    }

    let mut findings = Vec::new();
    for (trouble, files) in needed_by {
        let first = files.first().copied().unwrap_or_default();
        let subject = match files.len() {
            1 => format!("{first} needs"),
            count => format!("{first} and {} more need", count - 1),
        };
        let message = format!("{subject} {}", trouble.what);
        findings.push(Finding::new(
            trouble.severity,
            FindingKind::Library,
            first,
            message,
            trouble.hint,
        ));
    }
    Ok(findings)
}

/// `loaded_somehow` has the files that the loader finds from some root.
fn judge_need(
    evidence: &Evidence,
    load: &Load,
    need: &Need,
    loaded_somehow: &HashSet<FileId>,
) -> Result<Option<Trouble>> {
    let name = &need.name;
    if is_unportable_libpython(evidence, load, need) {
        return Ok(Some(Trouble::new(
            Severity::Warning,
            format!("{name}, which many Pythons do not have"),
            "do not link libpython: the interpreter supplies its symbols",
        )));
    }
    Ok(match &need.found {
        Found::Reachable(id) => judge_reachable(evidence, need, *id),
        Found::OffPath(id) if evidence.process.files()[*id].home == Home::Wheel => {
            judge_member_off_path(evidence, load, name, *id, loaded_somehow)?
        }
        Found::OffPath(id) => judge_other_off_path(evidence, name, *id),
        Found::Unusable(member) => {
            let why = evidence.process.locator.binaries.why_unusable(member);
            Some(Trouble::new(
                error_unless_preloaded(evidence, load)?,
                format!("{name}, and {member} {why}"),
                "ship the library itself, built for the wheel's platform; a wheel cannot hold links",
            ))
        }
        Found::Absent => judge_absent(evidence, load, need),
    })
}

/// Whether a module needs a libpython that some of the wheel's Pythons will lack.
fn is_unportable_libpython(evidence: &Evidence, load: &Load, need: &Need) -> bool {
    let promise = evidence.promise;
    let home = need
        .found
        .file()
        .map(|id| evidence.process.files()[id].home);
    never_copied(file_name(&need.name)) == Some(OutsideReason::Python)
        && load.kind == RootKind::Module
        && home != Some(Home::Wheel)
        && (promise.baseline.is_some() || !matches!(promise.pythons, Pythons::One(_)))
}

fn error_unless_preloaded(evidence: &Evidence, load: &Load) -> Result<Severity> {
    Ok(Severity::error_if(
        load.is_essential() && !evidence.code.has(Habit::LoadsFilesItself)?,
    ))
}

fn judge_reachable(evidence: &Evidence, need: &Need, id: FileId) -> Option<Trouble> {
    let files = evidence.process.files();
    let is_unpromised = evidence.promise.baseline.is_some()
        && files[id].home == Home::Machine
        && files[need.by].home == Home::Wheel;
    is_unpromised.then(|| {
        Trouble::unknown(format!(
            "{}, which this machine has and the wheel's tag does not promise",
            need.name
        ))
    })
}

fn judge_member_off_path(
    evidence: &Evidence,
    load: &Load,
    name: &str,
    id: FileId,
    loaded_somehow: &HashSet<FileId>,
) -> Result<Option<Trouble>> {
    // The loader takes a library that is loaded already, wherever it lies.
    let may_be_loaded = loaded_somehow.contains(&id) && !name.contains('/');
    let severity = match load.kind {
        RootKind::OtherLibrary if may_be_loaded => return Ok(None),
        RootKind::Module if may_be_loaded => Severity::Warning,
        _ => error_unless_preloaded(evidence, load)?,
    };
    let path = &evidence.process.binary(id).path;
    Ok(Some(Trouble::new(
        severity,
        format!("{name}, and no run path leads to {path}"),
        "add that directory to the run path, relative to $ORIGIN, as `xbuild repair` does",
    )))
}

fn judge_other_off_path(evidence: &Evidence, name: &str, id: FileId) -> Option<Trouble> {
    let path = &evidence.process.binary(id).path;
    let what = match evidence.process.files()[id].home {
        Home::Python => return None,
        Home::Distribution => {
            format!("{name}, which is found only if something has loaded {path} before")
        }
        _ => format!("{name}, which was linked from {path}, where the loader does not look"),
    };
    Some(Trouble::unknown(what))
}

fn judge_absent(evidence: &Evidence, load: &Load, need: &Need) -> Option<Trouble> {
    let name = &need.name;
    let severity = Severity::error_if(load.is_essential());
    if is_renamed_copy(name) && is_own_copy(evidence, need) {
        return Some(Trouble::new(
            severity,
            format!("{name}, a copy that a repair made and that is no longer in the wheel"),
            "repair the original wheel again",
        ));
    }
    if names_place_in_wheel(evidence, need) {
        return Some(Trouble::new(
            severity,
            format!("{name}, and the wheel has no such file"),
            "ship the library, and see that `exclude` does not match it",
        ));
    }
    // A loader has only versioned symbols, which need no checking.
    if name.starts_with("ld") && evidence.promise.is_system_library(name) {
        return None;
    }
    Some(Trouble::unknown(format!(
        "{name}, which is neither in the wheel nor found on this machine"
    )))
}

/// Whether a name such as `$ORIGIN/lib/libfoo.so` leads into one of the wheel's regular packages.
fn names_place_in_wheel(evidence: &Evidence, need: &Need) -> bool {
    let locator = &evidence.process.locator;
    let layout = locator.layout();
    let origin = layout.dir_of(&evidence.process.binary(need.by).path);
    let package = expand_origin(&need.name, &origin).and_then(|path| {
        let path = normalize(&path);
        Some(
            path.strip_prefix(&layout.site_packages)
                .ok()?
                .iter()
                .next()?
                .to_str()?
                .to_owned(),
        )
    });
    let members = &locator.binaries.wheel.members;
    package.is_some_and(|it| members.get(&format!("{it}/__init__.py")).is_some())
}

/// Whether a name has the digest that auditwheel and xbuild give a copy: `libz-1a2b3c4d.so.1`.
fn is_renamed_copy(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    let digest = stem.rsplit_once('-').map_or("", |(_, digest)| digest);
    digest.len() == 8 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether the file that has `need` looks in no `.libs` directory but this wheel's.
fn is_own_copy(evidence: &Evidence, need: &Need) -> bool {
    let wheel = evidence.process.locator.binaries.wheel;
    let own = format!("{}.libs", wheel.name().name.escaped());
    let search_path = evidence.process.binary(need.by).linking.search_path();
    let is_own = |dir: &&str| *dir == "$ORIGIN" || file_name(dir).eq_ignore_ascii_case(&own);
    !search_path.is_empty() && search_path.iter().all(is_own)
}
