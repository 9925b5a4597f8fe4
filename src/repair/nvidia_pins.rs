//! Fits the requirements of `--nvidia depend` to what the wheel's other dependencies allow.
//!
//! torch pins each of NVIDIA's wheels, so a lower bound above its pin makes a wheel that cannot be
//! installed. Releases of one SONAME differ only in the functions that they add. So the bound comes
//! down to the pin, and the load check tells whether that release has all that the wheel calls.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::context::RepairContext;
use super::link_graph::LinkGraph;
use super::nvidia_wheels::NvidiaRequirement;
use crate::detect::{Distribution, SiteDir, SiteDirs};
use crate::package::Wheel;
use crate::spec::headers::Headers;
use crate::spec::marker;
use crate::spec::requirement::Requirement;
use crate::spec::version::{Version, VersionSpecifiers, parse_specifiers, parse_version};
use crate::sys::error::failure;

/// The distribution whose extras pin the components of one release of CUDA.
const TOOLKIT: &str = "cuda-toolkit";

/// A requirement that holds wherever the wheel is installed.
struct Pin {
    requirement: Requirement,
    /// The distribution that has it, such as `torch 2.10.0`.
    owner: String,
    /// An installed release meets it.
    is_installed: bool,
}

/// `needed`, each with a lower bound that the pins allow. Fails if they allow no release that has
/// the library.
pub fn fit(
    needed: &[NvidiaRequirement],
    wheel: &Wheel,
    graph: &LinkGraph,
    context: &RepairContext,
    warnings: &mut Vec<String>,
) -> Result<Vec<NvidiaRequirement>> {
    if needed.is_empty() {
        return Ok(Vec::new());
    }
    let mut roots = wheel.headers("METADATA")?.get_all("Requires-Dist");
    // A wheel that links torch is installed beside it, whether or not it says so.
    let mut outside = graph.outside();
    if outside.any(|it| it.name.starts_with("libtorch") || it.name.starts_with("libc10")) {
        let declared = roots.iter().filter_map(|it| Requirement::parse(it).ok());
        let is_declared = declared
            .filter(|it| it.marker.is_none())
            .any(|it| it.name.normalized() == "torch");
        roots.extend((!is_declared).then(|| "torch".to_owned()));
    }
    let site_dir = |path: &PathBuf| SiteDir {
        path: path.clone(),
        is_temporary: false,
    };
    let installed = context.site_packages.iter().map(site_dir).collect();
    let platforms = Vec::from_iter(wheel.name().tags.platforms.iter().cloned());
    let pins = pins_of(roots, &installed, &platforms);
    needed
        .iter()
        .map(|it| fit_one(it, &pins, warnings))
        .collect()
}

/// `roots`, and all that the installed releases of those require in turn.
fn pins_of(roots: Vec<String>, installed: &SiteDirs, platforms: &[String]) -> Vec<Pin> {
    let mut pins = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = vec![("the wheel".to_owned(), roots, Vec::new())];
    while let Some((owner, texts, extras)) = pending.pop() {
        for requirement in texts.iter().filter_map(|it| Requirement::parse(it).ok()) {
            if !applies(&requirement, &extras, platforms) {
                continue;
            }
            let name = requirement.name.normalized();
            let version = installed.installed_version(&name);
            let version = version.filter(|it| requirement.accepts(it));
            let extras = extras_of(&requirement);
            if let (Some(version), Some(distribution)) = (&version, installed.distribution(&name))
                && seen.insert((name.clone(), extras.clone()))
            {
                pending.push((
                    format!("{name} {version}"),
                    requires_of(&distribution),
                    extras,
                ));
            }
            pins.push(Pin {
                requirement,
                owner: owner.clone(),
                is_installed: version.is_some(),
            });
        }
    }
    pins
}

fn requires_of(distribution: &Distribution) -> Vec<String> {
    let text = std::fs::read_to_string(distribution.metadata_dir.join("METADATA"));
    Headers::parse(&text.unwrap_or_default()).get_all("Requires-Dist")
}

fn extras_of(requirement: &Requirement) -> Vec<String> {
    let text = requirement.to_string();
    let after_name = text[requirement.name.as_str().len()..].trim_start();
    let list = after_name
        .strip_prefix('[')
        .and_then(|it| it.split_once(']'));
    let extras = list.into_iter().flat_map(|(list, _)| list.split(','));
    extras
        .map(|it| it.trim().to_lowercase().replace('_', "-"))
        .collect()
}

/// Whether a requirement may apply with these extras, for a wheel of these platform tags.
fn applies(requirement: &Requirement, extras: &[String], platforms: &[String]) -> bool {
    let Some(marker) = &requirement.marker else {
        return true;
    };
    let machine = ["x86_64", "aarch64"]
        .into_iter()
        .find(|arch| platforms.iter().any(|it| it.ends_with(arch)));
    let holds_with = |extra: &str| {
        let value = |variable: &str| match variable {
            "extra" => Some(extra),
            "platform_machine" => machine,
            "platform_system" => Some("Linux"),
            "sys_platform" => Some("linux"),
            _ => None,
        };
        // A marker on the Python, say, holds for some users, unless it is for another extra.
        let may_hold = !marker.contains("extra") || (!extra.is_empty() && marker.contains(extra));
        marker::evaluate(marker, &|name| value(name).map(str::to_owned)).unwrap_or(may_hold)
    };
    holds_with("") || extras.iter().any(|it| holds_with(it))
}

impl Pin {
    /// The releases of `needed`'s distribution that this allows. `None` if it is about another.
    /// The list is empty if they are pinned, and there is no telling to what.
    fn range_for(&self, needed: &NvidiaRequirement) -> Option<VersionSpecifiers> {
        let Requirement {
            name, specifiers, ..
        } = &self.requirement;
        if specifiers.is_empty() {
            return None;
        }
        if name.normalized() == needed.distribution {
            return Some(specifiers.clone());
        }
        // An installed `cuda-toolkit` has given its own pins.
        let component = needed.component;
        let is_ours = |extra: &String| extra == component.name || extra == "all";
        if name.normalized() != TOOLKIT
            || self.is_installed
            || component.is_separate
            || !extras_of(&self.requirement).iter().any(is_ours)
        {
            return None;
        }
        let [clause] = &specifiers[..] else {
            return None;
        };
        let [major, minor, ..] = clause.version().release() else {
            return None;
        };
        let is_same_cuda =
            component.distribution(u32::try_from(*major).ok()?) == needed.distribution;
        if !is_same_cuda || !clause.to_string().starts_with("==") {
            return None;
        }
        let is_numbered_as_toolkit =
            component.version_macros.is_none() && component.name != "cufile";
        if is_numbered_as_toolkit {
            parse_specifiers(&format!("=={major}.{minor}.*")).ok()
        } else {
            Some(VersionSpecifiers::empty())
        }
    }
}

fn fit_one(
    needed: &NvidiaRequirement,
    pins: &[Pin],
    warnings: &mut Vec<String>,
) -> Result<NvidiaRequirement> {
    let ranges = Vec::from_iter(
        pins.iter()
            .filter_map(|pin| Some((pin, pin.range_for(needed)?))),
    );
    let [lower, oldest, upper] =
        [&needed.lower, &needed.oldest, &needed.upper].map(|it| parse_version(it));
    let (lower, oldest, upper) = (lower?, oldest?, upper?);

    // If any release is allowed, then so is one at a bound or just above it.
    let bounds = ranges
        .iter()
        .flat_map(|(_, range)| range.iter().map(|it| it.version()));
    let just_above =
        |version: &Version| Version::new(version.release().iter().chain(&[0, 0, 0, 1]));
    let allowed = bounds
        .chain([&lower, &oldest])
        .flat_map(|bound| [bound.clone(), just_above(bound)])
        .filter(|it| (&oldest..&upper).contains(&it))
        .filter(|it| ranges.iter().all(|(_, range)| range.contains(it)));
    let newest = allowed.max();

    let is_untold = ranges.iter().any(|(_, range)| range.is_empty());
    let mut in_the_way = ranges
        .iter()
        .filter(|(_, range)| range.is_empty() || !range.contains(&lower));
    let Some((pin, _)) = in_the_way.next() else {
        return Ok(needed.clone());
    };
    let written = pin.requirement.to_string();
    let conflict = format!(
        "{} requires {}",
        pin.owner,
        written.split(';').next().unwrap_or_default().trim()
    );
    let fitted = match newest {
        None => {
            return Err(failure(
                format!("the wheel could not be installed: it needs {needed}, and {conflict}"),
                "build against that release, as with --cuda=VERSION or a version in `uses`, \
                 or use --nvidia bundle",
            ));
        }
        Some(_) if is_untold => needed.oldest.clone(),
        Some(newest) if newest >= lower => return Ok(needed.clone()),
        Some(newest) => {
            let numbers = newest
                .release()
                .iter()
                .take(needed.lower.split('.').count());
            Vec::from_iter(numbers.map(u64::to_string)).join(".")
        }
    };
    if fitted != needed.lower {
        let unchecked = if pin.is_installed && !is_untold {
            ""
        } else {
            "; that release is not installed here, so nothing checks that it has the functions that the wheel calls"
        };
        warnings.push(format!(
            "{conflict}, so the wheel accepts {} {fitted} though it was linked against {}{unchecked}",
            needed.distribution, needed.lower
        ));
    }
    Ok(NvidiaRequirement {
        lower: fitted,
        ..needed.clone()
    })
}
