//! Judges the symbol versions that a wheel's binaries need, such as `GLIBC_2.28`.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::Evidence;
use super::finding::{Finding, FindingKind, Severity};
use super::locate::{FileId, Home};
use crate::binary::elf::VersionNeed;
use crate::loader::policy::{Level, NEVER};
use crate::target::Libc;

/// No system that runs a current Python is older, so a tag below this level misleads nobody.
const OLDEST_IN_USE: Level = 17;

pub fn findings(evidence: &Evidence) -> Result<Vec<Finding>> {
    // musl's loader ignores versions.
    if evidence.promise.platform.libc != Some(Libc::Glibc) {
        return Ok(Vec::new());
    }
    let process = evidence.process;
    // For each file, need and library that was loaded for it: whether an essential root did that.
    let mut pairs = BTreeMap::<_, bool>::new();
    for load in &process.loads {
        for id in process.judged_files(load) {
            for library in &process.binary(id).linking.needed {
                let key = (id, library.as_str(), load.file_named(library));
                *pairs.entry(key).or_default() |= load.is_essential();
            }
        }
    }

    let mut defined = HashMap::new();
    let mut findings = Vec::new();
    for ((id, library, provider), is_essential) in pairs {
        let binary = process.binary(id);
        let needs = binary.linking.version_needs.iter();
        let needs: Vec<_> = needs.filter(|need| need.library == library).collect();
        let home = provider.map(|id| process.files()[id].home);
        let is_promised = evidence.promise.baseline.is_some()
            && evidence.promise.is_system_library(library)
            && home != Some(Home::Wheel);
        if is_promised {
            if process.files()[id].home == Home::Wheel {
                findings.extend(beyond_the_tag(evidence, id, &needs, is_essential));
            }
        } else if let Some(provider) =
            provider.filter(|_| !needs.is_empty() && home != Some(Home::StandIn))
        {
            let versions: &HashSet<String> = match defined.entry(provider) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let versions = process
                        .binary(provider)
                        .with_elf(|elf| elf.defined_versions())?;
                    new.insert(versions.into_iter().map(|(_, name)| name).collect())
                }
            };
            // The loader accepts a library that has no versions at all.
            let mut lacking = needs
                .iter()
                .filter(|need| !versions.contains(&need.version));
            if let Some(need) = lacking.next().filter(|_| !versions.is_empty()) {
                findings.push(not_defined(evidence, id, need, provider, is_essential));
            }
        }
    }
    Ok(findings)
}

/// The newest of `needs`, if the oldest system of the wheel's tag lacks it.
fn beyond_the_tag(
    evidence: &Evidence,
    id: FileId,
    needs: &[&VersionNeed],
    is_essential: bool,
) -> Option<Finding> {
    let policy = &evidence.promise.policy;
    let baseline = evidence.promise.baseline?;
    let levels = needs
        .iter()
        .filter_map(|need| Some((policy.version_level(&need.version)?, need)));
    let (level, need) = levels.max_by_key(|(level, _)| *level)?;
    if level <= baseline.max(OLDEST_IN_USE) {
        return None;
    }
    // A tag's number is glibc's version. Systems differ in their other libraries.
    let is_certain = is_essential && need.version.starts_with("GLIBC_") && level != NEVER;
    let path = &evidence.process.binary(id).path;
    Some(Finding::new(
        Severity::error_if(is_certain),
        FindingKind::Version,
        path,
        format!(
            "{path} needs {} of {}, which {} does not promise",
            need.version,
            need.library,
            policy.tag(baseline)
        ),
        "build it with --manylinux, or let `xbuild repair` give the wheel a tag that is true",
    ))
}

fn not_defined(
    evidence: &Evidence,
    id: FileId,
    need: &VersionNeed,
    provider: FileId,
    is_essential: bool,
) -> Finding {
    let process = evidence.process;
    // Where the wheel is used, a library of the machine may be a newer one.
    let may_differ = matches!(process.files()[provider].home, Home::System | Home::Machine)
        && (evidence.promise.is_of_build() || evidence.promise.baseline.is_some());
    let path = &process.binary(id).path;
    Finding::new(
        Severity::error_if(is_essential && !may_differ),
        FindingKind::Version,
        path,
        format!(
            "{path} needs the version {} of {}, which {} does not have",
            need.version,
            need.library,
            process.binary(provider).path
        ),
        "it was linked with a newer library than the loader finds; link with that one, or ship the newer one",
    )
}
