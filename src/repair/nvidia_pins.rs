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
use crate::spec::tags::Tags;
use crate::spec::version::{Version, VersionSpecifiers, parse_specifiers, parse_version};
use crate::sys::error::failure;

/// The distribution whose extras pin the components of one release of CUDA.
const TOOLKIT: &str = "cuda-toolkit";

/// A requirement that comes with the wheel.
struct Pin {
    requirement: Requirement,
    /// The distribution that has it, such as `torch 2.10.0`.
    owner: String,
    /// An installed release meets it.
    is_installed: bool,
    /// It holds for every user of the wheel. Otherwise a marker decides.
    is_certain: bool,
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
    let pins = pins_of(roots, &installed, &wheel.name().tags);
    needed
        .iter()
        .map(|it| fit_for_all_users(it, &pins, warnings))
        .collect()
}

/// Pins under markers may exclude each other, so each is taken alone, and the lowest bound stands.
fn fit_for_all_users(
    needed: &NvidiaRequirement,
    pins: &[Pin],
    warnings: &mut Vec<String>,
) -> Result<NvidiaRequirement> {
    let relevant = pins.iter().filter(|pin| pin.range_for(needed).is_some());
    let (certain, possible): (Vec<_>, Vec<_>) = relevant.partition(|pin| pin.is_certain);
    let mut fitted = fit_one(needed, &certain, warnings)?;
    for pin in possible {
        let mut notes = Vec::new();
        match fit_one(needed, &[&[pin], &certain[..]].concat(), &mut notes) {
Ok(other) if parse_version(&other.lower)? < parse_version(&fitted.lower)? => {
fitted = other;
warnings.extend(notes);
}
Ok(_) => {}
Err(_) => warnings.push(format!("some users may be unable to install the wheel: it needs {needed}, and {} requires {}", pin.owner, pin.requirement)),
}
    }
    Ok(fitted)
}

/// `roots`, and all that the installed releases of those require in turn.
fn pins_of(roots: Vec<String>, installed: &SiteDirs, tags: &Tags) -> Vec<Pin> {
    let mut pins = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = vec![("the wheel".to_owned(), roots, Vec::new(), true)];
    while let Some((owner, texts, extras, is_owner_certain)) = pending.pop() {
        for requirement in texts.iter().filter_map(|it| Requirement::parse(it).ok()) {
            let is_certain = match applies(&requirement, &extras, tags) {
                Some(false) => continue,
                Some(true) => is_owner_certain,
                None => false,
            };
            let name = requirement.name.normalized();
            let version = installed.installed_version(&name);
            let version = version.filter(|it| requirement.accepts(it));
            let extras = extras_of(&requirement);
            if let (Some(version), Some(distribution)) = (&version, installed.distribution(&name))
                && seen.insert((name.clone(), extras.clone(), is_certain))
            {
                pending.push((
                    format!("{name} {version}"),
                    requires_of(&distribution),
                    extras,
                    is_certain,
                ));
            }
            pins.push(Pin {
                requirement,
                owner: owner.clone(),
                is_installed: version.is_some(),
                is_certain,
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

/// Whether a requirement applies with these extras, for a wheel of these tags. `None` if that may
/// differ among the wheel's users.
fn applies(requirement: &Requirement, extras: &[String], tags: &Tags) -> Option<bool> {
    let Some(marker) = &requirement.marker else {
        return Some(true);
    };
    let machine = ["x86_64", "aarch64"]
        .into_iter()
        .find(|arch| tags.platforms.iter().any(|it| it.ends_with(arch)));
    let python = only_python_version(tags);
    let holds_with = |extra: &str| {
        let value = |variable: &str| match variable {
            "extra" => Some(extra),
            "platform_machine" => machine,
            "platform_system" => Some("Linux"),
            "sys_platform" => Some("linux"),
            "python_version" => python.as_deref(),
            _ => None,
        };
        let is_for_other_extra =
            marker.contains("extra") && (extra.is_empty() || !marker.contains(extra));
        marker::evaluate(marker, &|name| value(name).map(str::to_owned))
            .or(is_for_other_extra.then_some(false))
    };
    let answers = Vec::from_iter(
        extras
            .iter()
            .map(String::as_str)
            .chain([""])
            .map(holds_with),
    );
    if answers.contains(&Some(true)) {
        return Some(true);
    }
    (!answers.contains(&None)).then_some(false)
}

/// `3.12` for a wheel that serves that Python alone.
fn only_python_version(tags: &Tags) -> Option<String> {
    let minor = tags.pythons.first()?.strip_prefix("cp3")?;
    (tags.pythons.len() == 1 && !tags.abis.contains("abi3")).then(|| format!("3.{minor}"))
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
    pins: &[&Pin],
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
