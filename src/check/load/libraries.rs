//! Judges the libraries that a wheel's binaries need.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::Evidence;
use super::finding::{Finding, FindingKind, Severity};
use super::locate::{FileId, Found, Home};
use super::process::{Load, Need};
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
    hint: String,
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
    let Evidence {
        process,
        promise,
        code,
        ..
    } = evidence;
    let name = &need.name;
    let trouble = |severity, what: String, hint: &str| {
        let hint = hint.to_owned();
        Ok(Some(Trouble {
            severity,
            what,
            hint,
        }))
    };
    let certain_unless_preloaded = || -> Result<_> {
        Ok(Severity::error_if(
            load.is_essential() && !code.has(Habit::LoadsFilesItself)?,
        ))
    };
    if never_copied(file_name(name)) == Some(OutsideReason::Python) && load.is_in_python() {
        let is_in_wheel = need
            .found
            .file()
            .is_some_and(|id| process.files()[id].home == Home::Wheel);
        let is_for_many = promise.baseline.is_some() || !matches!(promise.pythons, Pythons::One(_));
        if is_for_many && load.is_essential() && !is_in_wheel {
            return trouble(
                Severity::Warning,
                format!("{name}, which many Pythons do not have"),
                "do not link libpython: the interpreter supplies its symbols",
            );
        }
    }

    let home = need.found.file().map(|id| process.files()[id].home);
    let path = need.found.file().map_or("", |id| &process.binary(id).path);
    match (&need.found, home) {
        (Found::Reachable(_), Some(Home::Machine))
            if promise.baseline.is_some() && process.files()[need.by].home == Home::Wheel =>
        {
            trouble(
                Severity::Unknown,
                format!("{name}, which this machine has and the wheel's tag does not promise"),
                "",
            )
        }
        (Found::Reachable(_), _) | (_, Some(Home::Python)) => Ok(None),

        (Found::OffPath(id), Some(Home::Wheel)) => {
            // The loader takes a library that is loaded already, wherever it lies.
            let severity = match loaded_somehow.contains(id) && !name.contains('/') {
                true if load.is_essential() && load.is_in_python() => Severity::Warning,
                true if load.is_in_python() => return Ok(None),
                _ => certain_unless_preloaded()?,
            };
            trouble(
                severity,
                format!("{name}, and no run path leads to {path}"),
                "add that directory to the run path, relative to $ORIGIN, as `xbuild repair` does",
            )
        }
        (Found::OffPath(_), Some(Home::Distribution)) => trouble(
            Severity::Unknown,
            format!("{name}, which is found only if something has loaded {path} before"),
            "",
        ),
        (Found::OffPath(_), _) => trouble(
            Severity::Unknown,
            format!("{name}, which was linked from {path}, where the loader does not look"),
            "",
        ),

        (Found::Unusable(member), _) => trouble(
            certain_unless_preloaded()?,
            format!(
                "{name}, and {member} {}",
                process.locator.binaries.why_unusable(member)
            ),
            "ship the library itself, built for the wheel's platform; a wheel cannot hold links",
        ),
        (Found::Absent, _) if is_renamed_copy(name) && is_own_copy(evidence, need) => trouble(
            Severity::error_if(load.is_essential()),
            format!("{name}, a copy that a repair made and that is no longer in the wheel"),
            "repair the original wheel again",
        ),
        (Found::Absent, _) if names_place_in_wheel(evidence, need) => trouble(
            Severity::error_if(load.is_essential()),
            format!("{name}, and the wheel has no such file"),
            "ship the library, and see that `exclude` does not match it",
        ),
        // A loader has only versioned symbols, which need no checking.
        (Found::Absent, _) if name.starts_with("ld") && promise.is_system_library(name) => Ok(None),
        (Found::Absent, _) => trouble(
            Severity::Unknown,
            format!("{name}, which is neither in the wheel nor found on this machine"),
            "",
        ),
    }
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
