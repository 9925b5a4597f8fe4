//! The platform tags of a repaired wheel: the best that are true, or a refusal that says why.

use std::collections::BTreeSet;

use anyhow::Result;

use super::compatibility::{Compatibility, SystemFeature};
use super::report::LeftOutside;
use crate::loader::policy::{Level, Policy};
use crate::manifest::RepairOptions;
use crate::sys::error::failure;
use crate::sys::lists::abbreviate;
use crate::target::{Libc, LinuxTag};

#[derive(Default)]
pub struct ChosenTags {
    pub tags: BTreeSet<String>,
    pub warnings: Vec<String>,
}

/// A wheel's own platform tags, held against what its files need.
pub struct TagReview {
    /// The oldest level that the wheel can claim. `None` if no level fits.
    pub best: Option<Level>,
    pub true_tags: Vec<String>,
    /// One for each tag that is not true.
    pub warnings: Vec<String>,
}

/// `earlier` are the tags that the wheel came with. Those that are still true are kept.
pub fn choose_tags(
    earlier: &BTreeSet<String>,
    compatibility: &Compatibility,
    outside: &[LeftOutside],
    policy: &Policy,
    options: &RepairOptions,
) -> Result<ChosenTags> {
    let requested = match options.requested_tag()?.map(|tag| tag.baseline) {
        // `--plat linux` promises nothing, so nothing can stand in its way.
        Some(None) => return Ok(ChosenTags::plain(policy)),
        Some(Some(release)) => Some(release.minor),
        None => None,
    };
    if outside.iter().any(|it| !it.reason.is_portable()) {
        return tag_unportable(outside, requested, policy);
    }

    let review = review_tags(earlier, compatibility, policy, requested);
    let best = match review.best {
        Some(best) if requested.is_none_or(|requested| best <= requested) => best,
        _ => return Err(refusal(compatibility, requested, policy)),
    };
    let mut chosen = ChosenTags {
        tags: review.true_tags.into_iter().collect(),
        warnings: review.warnings,
    };
    if let Some(level) = requested {
        chosen.add(policy.tag(level));
    }
    if requested.is_none() || !options.only_plat {
        chosen.add(policy.tag(best));
    }

    for requirement in compatibility.floor() {
        if requirement.feature == SystemFeature::Unversioned {
            chosen.warnings.push(format!(
                "{requirement}, so the tag is {}; \
                 it was probably linked with a static library for a newer glibc",
                policy.tag(best)
            ));
        }
    }
    Ok(chosen)
}

impl ChosenTags {
    fn plain(policy: &Policy) -> Self {
        Self {
            tags: BTreeSet::from([policy.arch.linux_tag()]),
            warnings: Vec::new(),
        }
    }

    /// Adds a tag in all its spellings.
    fn add(&mut self, tag: LinuxTag) {
        self.tags.insert(tag.to_string());
        self.tags.extend(tag.legacy_alias());
    }
}

/// The plain tag for a wheel that needs libraries which users will not have, or an error if a
/// portable tag was requested.
fn tag_unportable(
    outside: &[LeftOutside],
    requested: Option<Level>,
    policy: &Policy,
) -> Result<ChosenTags> {
    let unportable = outside.iter().filter(|it| !it.reason.is_portable());
    let names: Vec<_> = unportable.map(|it| &it.name).collect();
    let names = abbreviate(&names, 8, ", ");
    let hint = "copy them too, or name them with --exclude if your users will have them";
    if let Some(level) = requested {
        let tag = policy.tag(level);
        let message = format!("cannot tag it {tag} while these stay outside: {names}");
        return Err(failure(message, hint));
    }

    let mut chosen = ChosenTags::plain(policy);
    chosen.warnings.push(format!(
        "the tag is {}, because these stay outside: {names}; {hint}",
        policy.arch.linux_tag()
    ));
    Ok(chosen)
}

/// `requested` is the level of `--plat`.
pub fn review_tags(
    tags: &BTreeSet<String>,
    compatibility: &Compatibility,
    policy: &Policy,
    requested: Option<Level>,
) -> TagReview {
    let claims: Vec<(&String, Level)> = tags
        .iter()
        .filter_map(|tag| Some((tag, LinuxTag::parse(tag)?.baseline?.minor)))
        .collect();
    let oldest_claim = claims.iter().map(|(_, level)| *level).min();
    let best = compatibility.level.map(|needed| match policy.libc {
        Libc::Glibc => needed,
        // musl has no symbol versions, so no file tells which release it needs.
        Libc::Musl => requested.or(oldest_claim).unwrap_or(policy.newest),
    });

    let mut review = TagReview {
        best,
        true_tags: Vec::new(),
        warnings: Vec::new(),
    };
    for (tag, level) in claims {
        let mut above = compatibility.above(level);
        match above.find(|it| !is_met_between_levels(&it.feature, level, policy)) {
            Some(unmet) => {
                let warning = format!("the tag {tag} is not true, since {unmet}");
                review.warnings.push(warning);
            }
            None => review.true_tags.push(tag.clone()),
        }
    }
    review
}

/// Whether a glibc between two of the policy's levels, as in manylinux_2_25, has `feature`.
fn is_met_between_levels(feature: &SystemFeature, glibc_minor: Level, policy: &Policy) -> bool {
    let SystemFeature::Version(version) = feature else {
        return false;
    };
    !policy.has_level(glibc_minor) && policy.version_level(version) <= Some(glibc_minor)
}

fn refusal(
    compatibility: &Compatibility,
    requested: Option<Level>,
    policy: &Policy,
) -> anyhow::Error {
    let headline = match requested {
        Some(level) => format!("cannot tag it {}", policy.tag(level)),
        None => "no portable tag fits".to_owned(),
    };
    let wanted = requested.unwrap_or(policy.newest);
    let unmet: Vec<_> = compatibility.above(wanted).collect();
    let lines: Vec<_> = unmet.iter().map(ToString::to_string).collect();
    let lines = abbreviate(&lines, 12, "\n  ");
    let best = policy.tag_or_plain(compatibility.level);

    let hint = match unmet.first().map(|it| &it.feature) {
        Some(SystemFeature::InstructionSet(_)) => {
            "compile for plain x86-64, or pass --disable-isa-ext-check"
        }
        Some(SystemFeature::ZlibInternals) => {
            "give the wheel its own copy with --include libz.so.1"
        }
        Some(SystemFeature::PythonVariant) => "build against a Python with the usual configuration",
        _ => &format!(
            "build those files for an older glibc, in a manylinux image \
             or with `xbuild wheel --manylinux`, or pass --plat {best}"
        ),
    };
    let message = format!("{headline}:\n  {lines}\nthe best tag within reach is {best}");
    failure(message, hint)
}
