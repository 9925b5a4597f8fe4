//! The first step of a repair, which changes nothing: read the binaries and find what they need.

use anyhow::Result;

use super::context::RepairContext;
use super::copy_rules::{CopyRules, LibraryGlobs};
use super::link_graph::LinkGraph;
use super::platform::{PlatformBinaries, PlatformClaims, libc_contradiction};
use super::resolve::resolve;
use crate::loader::outside::OutsideReason;
use crate::loader::policy::Policy;
use crate::loader::{InstallLayout, LibrarySearch, is_foreign, read_binaries};
use crate::manifest::RepairOptions;
use crate::package::Member;
use crate::spec::tags::Tags;
use crate::sys::error::{failure, usage};
use crate::sys::lists::abbreviate;
use crate::target::{LinuxTag, Platform};

/// What the binaries of a wheel or an installed package need, and where that is.
pub struct Analysis {
    pub policy: Policy,
    pub graph: LinkGraph,
    pub warnings: Vec<String>,
    /// A sentence for each module whose suffix is for another C library than it needs.
    pub misnamed_modules: Vec<String>,
    /// Each library that was not found, with the file that needs it.
    missing: Vec<String>,
}

impl Analysis {
    /// `None` if the members hold no binary. An installed package has no `tags`.
    pub fn of<'a>(
        members: impl Iterator<Item = &'a Member>,
        tags: Option<&Tags>,
        layout: &InstallLayout,
        options: &RepairOptions,
        context: &RepairContext,
    ) -> Result<Option<Self>> {
        let exclude = LibraryGlobs::new("--exclude", &options.exclude)?;
        let elf = read_binaries(members, context.env, |path| exclude.matches(path))?;
        let malformed = elf.malformed.iter();
        let mut data: Vec<_> = malformed.map(|(path, _)| (*path).to_owned()).collect();
        let mut misnamed_modules = Vec::new();
        for binary in elf.binaries.iter().map(|it| &it.binary) {
            match libc_contradiction(binary) {
                Some(_) if exclude.matches(&binary.path) => data.push(binary.path.clone()),
                Some(problem) => misnamed_modules.push(problem),
                None => {}
            }
        }

        let claims = PlatformClaims {
            tags,
            requested: options.requested_tag()?,
            built_for: context.built_for,
        };
        let Some(selected) = PlatformBinaries::select(elf.binaries, claims)? else {
            return Ok(None);
        };
        let policy = selected.policy;
        check_tag_exists(claims.requested, &policy)?;

        let search = LibrarySearch::new(
            &selected.binaries,
            layout,
            selected.platform(),
            options.search_dirs(context),
            context.env.cwd(),
        );
        let rules = CopyRules::new(policy, exclude, options)?;
        let resolved = resolve(
            selected.binaries,
            &options.include,
            &search,
            &rules,
            context,
        )?;

        let mut warnings = resolved.warnings;
        warnings.extend(selected.warning);
        warnings.extend(rules.unmatched_globs(&resolved.spellings, &data));
        Ok(Some(Self {
            policy,
            missing: describe_missing(&resolved.graph, &search),
            graph: resolved.graph,
            warnings,
            misnamed_modules,
        }))
    }

    /// Fails if the files could not be made to load.
    pub fn check_repairable(&self) -> Result<()> {
        if !self.misnamed_modules.is_empty() {
            return Err(failure(
                abbreviate(&self.misnamed_modules, 20, "\n"),
                "build it with a compiler for the C library that its Python has; \
                 if it is only data, name its path with --exclude",
            ));
        }

        let message = match self.missing.as_slice() {
            [] => return Ok(()),
            [line] => format!("cannot find {line}"),
            lines => format!(
                "cannot find these libraries:\n  {}",
                abbreviate(lines, 20, "\n  ")
            ),
        };
        let platform = Platform::linux(self.policy.arch, self.policy.libc);
        let remedy = if is_foreign(platform) {
            format!("add a directory with a build for {platform} to AUDITWHEEL_LD_LIBRARY_PATH")
        } else {
            "add the directory to LD_LIBRARY_PATH".to_owned()
        };
        Err(failure(
            message,
            format!("{remedy}, or name the library with --exclude if your users will have it"),
        ))
    }
}

/// Some processors lack the oldest levels, and `--plat` may have left the processor out.
fn check_tag_exists(requested: Option<LinuxTag>, policy: &Policy) -> Result<()> {
    match requested.and_then(|tag| tag.baseline) {
        Some(release) if !policy.has_level(release.minor) => Err(usage(
            format!("there is no {}", policy.tag(release.minor)),
            format!(
                "the tags run from {} to {}",
                policy.tag(policy.oldest),
                policy.tag(policy.newest)
            ),
        )),
        _ => Ok(()),
    }
}

fn describe_missing(graph: &LinkGraph, search: &LibrarySearch) -> Vec<String> {
    let mut lines = Vec::new();
    for outside in graph.outside() {
        if outside.reason == OutsideReason::NotFound {
            let library = search.describe_missing(outside.name);
            lines.push(format!("{library}, needed by {}", outside.needed_by.path));
        }
    }
    lines
}
