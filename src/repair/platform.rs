//! The first half of a repair, which changes nothing: read the binaries and find what they need.

use std::collections::BTreeSet;

use anyhow::Result;

use super::binary::{Binary, binaries_among};
use super::graph::{Graph, Home, Node};
use super::layout::Layout;
use super::options::{Host, RepairOptions};
use super::policy::{Libc, PlatformTag, Policy};
use super::report::some_of;
use super::rules::{Patterns, Reason, Rules};
use super::search::Finder;
use crate::package::Member;
use crate::sys::error::{failure, usage};
use crate::sys::glob;

pub struct Survey {
    pub policy: Policy,
    pub graph: Graph,
}

/// The binaries of one system among some members.
pub struct Natives<'a> {
    pub policy: Policy,
    pub binaries: Vec<(&'a Member, Binary)>,
    pub warnings: Vec<String>,
}

impl<'a> Natives<'a> {
    /// The system is the one that `tags` or `plat` name, or else that of the files. `None` if there is no file for it.
    pub fn select(
        mut binaries: Vec<(&'a Member, Binary)>,
        tags: &BTreeSet<String>,
        plat: Option<PlatformTag>,
    ) -> Result<Option<Self>> {
        let platforms = tags.iter().filter(|tag| *tag != "any").map(|tag| {
            let hint = "only Linux wheels can be repaired; use delocate for macOS and delvewheel for Windows";
            PlatformTag::parse(tag)
                .ok_or_else(|| failure(format!("{tag} is not a Linux platform that wheels have tags for"), hint))
        });
        let platforms: Vec<_> = platforms.chain(plat.map(Ok)).collect::<Result<_>>()?;
        let architecture = the_only(platforms.iter().filter_map(|it| it.architecture), |name| {
            name
        })?;
        let of_files = || {
            most_common(
                binaries
                    .iter()
                    .filter_map(|(_, binary)| binary.target.architecture()),
            )
        };
        let Some(architecture) = architecture.or_else(of_files) else {
            return Ok(None);
        };
        let mut foreign = set_aside(&mut binaries, |binary| {
            binary.target.architecture() != Some(architecture)
        });

        let libc = the_only(
            platforms.iter().filter_map(|it| Some(it.promise?.0)),
            Libc::name,
        )?;
        let libc =
            libc.or_else(|| most_common(binaries.iter().filter_map(|(_, binary)| libc_of(binary))));
        let libc = libc.unwrap_or(if is_musl_system() {
            Libc::Musl
        } else {
            Libc::Glibc
        });
        foreign.extend(set_aside(&mut binaries, |binary| {
            libc_of(binary).is_some_and(|other| other != libc)
        }));

        let (system, names) = (
            format!("{architecture} with {}", libc.name()),
            some_of(&foreign, 5, ", "),
        );
        match (binaries.is_empty(), foreign.is_empty()) {
            (true, true) => Ok(None),
            (true, false) => Err(failure(
                format!("none of its binaries is for {system}: {names}"),
                "check the wheel's platform tag, --plat and AUDITWHEEL_PLAT",
            )),
            (false, is_uniform) => {
                let warning =
                    (!is_uniform).then(|| format!("not for {system}, and so left alone: {names}"));
                Ok(Some(Self {
                    policy: Policy::new(libc, architecture)?,
                    binaries,
                    warnings: Vec::from_iter(warning),
                }))
            }
        }
    }

    pub fn finder<'f>(
        &self,
        layout: &'f Layout,
        options: &RepairOptions,
        host: &Host<'f>,
    ) -> Finder<'f> {
        let members = self
            .binaries
            .iter()
            .map(|(member, binary)| (member.path.as_str(), binary));
        Finder::new(members, layout, self.policy, options, host)
    }
}

impl Survey {
    /// `None` if the members hold no binary.
    pub fn of<'a>(
        members: impl Iterator<Item = &'a Member>,
        tags: &BTreeSet<String>,
        layout: &Layout,
        options: &RepairOptions,
        host: &Host,
    ) -> Result<Option<Self>> {
        let exclude = Patterns::new("--exclude", &options.exclude)?;
        let binaries = binaries_among(members, host.env, &|path| exclude.matches(path))?;
        let Some(natives) = Natives::select(binaries, tags, options.requested_tag()?)? else {
            return Ok(None);
        };
        let (policy, finder) = (natives.policy, natives.finder(layout, options, host));
        if let Some((_, level)) = options
            .requested_tag()?
            .and_then(|plat| plat.promise)
            .filter(|(_, it)| policy.level_for(*it) != Some(*it))
        {
            let hint = format!(
                "the tags run from {} to {}",
                policy.tag(policy.oldest),
                policy.tag(policy.newest)
            );
            return Err(usage(format!("there is no {}", policy.tag(level)), hint));
        }
        let rules = Rules::new(policy, exclude, options)?;
        let node = |(member, binary): (&Member, _)| {
            Node::new(
                binary,
                Home::Member {
                    path: member.path.clone(),
                    is_executable: member.executable,
                },
            )
        };
        let nodes = natives.binaries.into_iter().map(node).collect();
        let mut graph = Graph::resolve(nodes, &options.include, &finder, &rules, host)?;
        graph
            .warnings
            .extend(natives.warnings.into_iter().chain(rules.warnings()));
        Ok(Some(Self { policy, graph }))
    }

    pub fn check_all_found(&self) -> Result<()> {
        let missing = self
            .graph
            .outside()
            .filter(|(_, _, reason, _)| *reason == Reason::NotFound);
        let lines: Vec<_> = missing
            .map(|(node, name, ..)| format!("{name}, needed by {}", node.binary.label))
            .collect();
        let hint = "add the directory to LD_LIBRARY_PATH, or name the library with --exclude if your users will have it";
        match lines.as_slice() {
            [] => Ok(()),
            [line] => Err(failure(format!("cannot find {line}"), hint)),
            _ => Err(failure(
                format!(
                    "cannot find these libraries:\n  {}",
                    some_of(&lines, 20, "\n  ")
                ),
                hint,
            )),
        }
    }
}

fn libc_of(binary: &Binary) -> Option<Libc> {
    binary
        .linking
        .interpreter
        .iter()
        .chain(&binary.linking.needed)
        .find_map(|name| Libc::of_library(name))
}

/// Alpine's name for its C library, which a glibc system with musl installed beside it lacks.
fn is_musl_system() -> bool {
    !glob::expand("/lib".as_ref(), "libc.musl-*.so.1").is_empty()
}

fn set_aside(
    binaries: &mut Vec<(&Member, Binary)>,
    is_foreign: impl Fn(&Binary) -> bool,
) -> Vec<String> {
    binaries
        .extract_if(.., |(_, binary)| is_foreign(binary))
        .map(|(_, binary)| binary.label)
        .collect()
}

fn the_only<T: Copy + PartialEq>(
    mut values: impl Iterator<Item = T>,
    name: fn(T) -> &'static str,
) -> Result<Option<T>> {
    let Some(first) = values.next() else {
        return Ok(None);
    };
    match values.find(|other| *other != first) {
        None => Ok(Some(first)),
        Some(other) => Err(usage(
            format!(
                "one wheel cannot be for both {} and {}",
                name(first),
                name(other)
            ),
            "check the wheel's platform tag, --plat and AUDITWHEEL_PLAT",
        )),
    }
}

/// Of several that are as common, the first.
fn most_common<T: PartialEq>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts: Vec<(T, usize)> = Vec::new();
    for value in values {
        match counts.iter_mut().find(|(known, _)| *known == value) {
            Some((_, count)) => *count += 1,
            None => counts.push((value, 1)),
        }
    }
    counts
        .into_iter()
        .rev()
        .max_by_key(|(_, count)| *count)
        .map(|(value, _)| value)
}
