//! The platform tags of a repaired wheel: the best that are true, or a refusal that says why.

use std::collections::BTreeSet;

use anyhow::Result;

use super::grade::{Grade, Need};
use super::options::RepairOptions;
use super::policy::{Level, Libc, PlatformTag, Policy};
use super::report::{LeftOutside, some_of};
use crate::sys::error::failure;

/// `earlier` are the tags that the wheel came with. Those that are still true are kept.
pub fn choose_tags(
    earlier: &BTreeSet<String>,
    grade: &Grade,
    outside: &[LeftOutside],
    policy: &Policy,
    options: &RepairOptions,
    warnings: &mut Vec<String>,
) -> Result<BTreeSet<String>> {
    let requested = options
        .requested_tag()?
        .and_then(|plat| plat.promise)
        .map(|(_, level)| level);
    let unportable: Vec<_> = outside
        .iter()
        .filter(|it| !it.reason.is_portable())
        .map(|it| &it.name)
        .collect();
    if options.requested_tag()?.is_some() && requested.is_none() {
        return Ok(BTreeSet::from([policy.plain_tag()]));
    }
    if !unportable.is_empty() {
        let (names, plain) = (some_of(&unportable, 8, ", "), policy.plain_tag());
        let hint = "copy them too, or name them with --exclude if your users will have them";
        if let Some(level) = requested {
            let message = format!(
                "cannot tag it {} while these stay outside: {names}",
                policy.tag(level)
            );
            return Err(failure(message, hint));
        }
        warnings.push(format!(
            "the tag is {plain}, because these stay outside: {names}; {hint}"
        ));
        return Ok(BTreeSet::from([plain]));
    }
    let Verdict {
        best,
        still_true,
        warnings: untrue,
    } = judge_tags(earlier, grade, policy, requested);
    let Some(best) = best.filter(|best| requested.is_none_or(|requested| *best <= requested))
    else {
        return Err(refusal(grade, requested, policy));
    };
    let best_unless_barred = Some(best).filter(|_| !options.only_plat || requested.is_none());
    let tags = requested
        .into_iter()
        .chain(best_unless_barred)
        .flat_map(|level| policy.tags(level));
    let tags = tags.chain(still_true).collect();
    warnings.extend(untrue);
    let unversioned = grade
        .floor()
        .into_iter()
        .filter(|demand| demand.needs == Need::Unversioned);
    warnings.extend(unversioned.map(|demand| {
        format!(
            "{demand}, so the tag is {}; it was probably linked with a static library for a newer glibc",
            policy.tag(best)
        )
    }));
    Ok(tags)
}

pub struct Verdict {
    pub best: Option<Level>,
    /// Those of the earlier tags that hold. Each of the others has a warning.
    pub still_true: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn judge_tags(
    earlier: &BTreeSet<String>,
    grade: &Grade,
    policy: &Policy,
    requested: Option<Level>,
) -> Verdict {
    let promises = earlier
        .iter()
        .filter_map(|tag| Some((tag, PlatformTag::parse(tag)?.promise?.1)));
    let best = grade.level.map(|needed| match policy.libc {
        Libc::Glibc => needed,
        // musl has no symbol versions, so no file tells which release it needs.
        Libc::Musl => requested
            .or(promises.clone().map(|(_, level)| level).min())
            .unwrap_or(policy.newest),
    });
    let mut verdict = Verdict {
        best,
        still_true: Vec::new(),
        warnings: Vec::new(),
    };
    for (tag, level) in promises {
        match grade
            .above(level)
            .find(|demand| !is_within(&demand.needs, level, policy))
        {
            Some(demand) => verdict
                .warnings
                .push(format!("the tag {tag} is not true, since {demand}")),
            None => verdict.still_true.push(tag.clone()),
        }
    }
    verdict
}

/// A tag may name a glibc between two levels, such as manylinux_2_25.
fn is_within(need: &Need, level: Level, policy: &Policy) -> bool {
    matches!(need, Need::Version(version) if policy.level_for(level) != Some(level) && policy.version_level(version) <= Some(level))
}

fn refusal(grade: &Grade, requested: Option<Level>, policy: &Policy) -> anyhow::Error {
    let demands: Vec<_> = grade.above(requested.unwrap_or(policy.newest)).collect();
    let lines: Vec<_> = demands.iter().map(ToString::to_string).collect();
    let wanted = requested.map_or("no portable tag fits".into(), |it| {
        format!("cannot tag it {}", policy.tag(it))
    });
    let reach = grade
        .level
        .map_or(policy.plain_tag(), |level| policy.tag(level));
    let hint = match demands.first().map(|demand| &demand.needs) {
        Some(Need::InstructionSet(_)) => {
            "compile for plain x86-64, or pass --disable-isa-ext-check".into()
        }
        Some(Need::ZlibInternals) => "give the wheel its own copy with --include libz.so.1".into(),
        Some(Need::PythonVariant) => "build against a Python with the usual configuration".into(),
        _ => format!(
            "build those files for an older glibc, in a manylinux image or with `xbuild wheel --manylinux`, or pass --plat {reach}"
        ),
    };
    failure(
        format!(
            "{wanted}:\n  {}\nthe best tag within reach is {reach}",
            some_of(&lines, 12, "\n  ")
        ),
        hint,
    )
}
