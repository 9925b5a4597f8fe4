//! Repairs a package where it is installed. Its files count as the members of a wheel whose root
//! is the directory above the package.

use std::collections::HashSet;
use std::io::BufReader;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::analysis::Analysis;
use super::context::RepairContext;
use super::nvidia_wheels::NvidiaWheels;
use super::provenance::distribution_at;
use super::report::{Copied, RepairReport, Repaired, left_outside};
use super::rewrite::Rewriter;
use super::sbom;
use super::transaction::{TEMPORARY_PREFIX, Transaction};
use crate::loader::InstallLayout;
use crate::manifest::RepairOptions;
use crate::package::{Member, is_library_name};
use crate::spec::record::{RecordRow, parse_record, render_record};
use crate::sys::digest::Digest;
use crate::sys::error::{failure, usage};
use crate::sys::glob;

/// Changes all the files that need it, or none.
pub fn repair_in_place(
    directory: &Path,
    options: &RepairOptions,
    context: &RepairContext,
) -> Result<Repaired> {
    let report = repair_directory(directory, options, context)
        .with_context(|| format!("cannot repair {}", directory.display()))?;
    Ok(Repaired {
        input: directory.into(),
        output: directory.into(),
        input_size: None,
        output_size: None,
        report,
        findings: Vec::new(),
    })
}

fn repair_directory(
    directory: &Path,
    options: &RepairOptions,
    context: &RepairContext,
) -> Result<RepairReport> {
    if options.local_version.is_some() {
        return Err(usage(
            "--local-version applies to wheels only",
            "label the wheel before installing it",
        ));
    }
    let directory = fs_err::canonicalize(directory)?;
    let (site, package) = split_package_dir(&directory)?;
    let copies_dir = options.copies_dir(package)?;
    let options = &options.with_canonical_prefix()?;
    check_copies_dir(site, &copies_dir)?;

    let members = list_members(site, package, &copies_dir)?;
    let layout = InstallLayout::of_installed(site);
    let Some(analysis) = Analysis::of(members.iter(), None, &layout, options, context)? else {
        return Err(failure(
            "it holds no ELF library or executable",
            "give the package that has them",
        ));
    };
    analysis.check_repairable()?;
    let nvidia = NvidiaWheels::needed_by(&analysis.graph, options.cuda_major, None)?;
    let mut report = start_report(&analysis, &nvidia);

    let rewriter = Rewriter {
        graph: &analysis.graph,
        layout: &layout,
        options,
        context,
        package,
        copies_dir: &copies_dir,
        nvidia: &nvidia,
    };
    let is_member = |path: &str| members.iter().any(|member| member.path == path);
    let changes = rewriter.run(is_member, &mut report)?;
    if !changes.is_empty() {
        let warnings = misleading_links(&directory, site, &report.patched);
        report.warnings.extend(warnings);
        // The copies go in first, so that every file can be loaded at every moment.
        let changed = changes.into_iter().rev().map(|it| it.member).collect();
        let owner = DistInfo::owning(site, &members);
        install(site, changed, &report.copied, owner)?;
    }
    Ok(report)
}

/// The directory above a package, and the package's name.
fn split_package_dir(directory: &Path) -> Result<(&Path, &str)> {
    let name = directory.file_name().and_then(|name| name.to_str());
    directory.parent().zip(name).ok_or_else(|| {
        usage(
            "it is not a package directory",
            "give one such as site-packages/torch",
        )
    })
}

/// An installed package's metadata is its installer's, so new requirements are only warned of.
fn start_report(analysis: &Analysis, nvidia: &NvidiaWheels) -> RepairReport {
    let mut warnings = analysis.warnings.clone();
    for requirement in &nvidia.requirements {
        warnings.push(format!("the package now needs {requirement}"));
    }
    RepairReport {
        left_outside: left_outside(&analysis.graph),
        warnings,
        ..RepairReport::default()
    }
}

/// Refuses a directory of copies that is, or lies below, a file or a symbolic link.
fn check_copies_dir(site: &Path, copies_dir: &str) -> Result<()> {
    let copies = site.join(copies_dir);
    let mut ancestors = copies.ancestors();
    let existing = ancestors.find(|dir| dir.symlink_metadata().is_ok());
    let existing = existing.unwrap_or(site);
    if existing.is_dir() && existing.canonicalize().is_ok_and(|real| real == existing) {
        return Ok(());
    }
    Err(failure(
        format!(
            "{} is not a directory of its own, so copies cannot go there",
            existing.display()
        ),
        "choose another place with --lib-dir",
    ))
}

/// The regular files of the package and of the directory of copies. A link is left out, since the
/// file that it leads to is listed.
fn list_members(site: &Path, package: &str, copies_dir: &str) -> Result<Vec<Member>> {
    let mut walks = vec![WalkDir::new(site.join(package))];
    let copies = site.join(copies_dir);
    if copies.is_dir() && !Path::new(copies_dir).starts_with(package) {
        walks.push(WalkDir::new(copies).max_depth(1));
    }

    let mut members = Vec::new();
    for entry in walks.into_iter().flat_map(WalkDir::sort_by_file_name) {
        let entry = entry?;
        // A killed repair may have left half-written files.
        let name = entry.file_name().to_string_lossy();
        if entry.file_type().is_file()
            && !name.starts_with(TEMPORARY_PREFIX)
            && let Some(path) = entry.path().strip_prefix(site)?.to_str()
        {
            members.push(Member::file(path, entry.path())?);
        }
    }
    Ok(members)
}

/// A warning for each symbolic link to a patched library from another directory. To the loader,
/// `$ORIGIN` is the directory of the link that a library was opened through.
fn misleading_links(package_dir: &Path, site: &Path, patched: &[String]) -> Vec<String> {
    let entries = WalkDir::new(package_dir).sort_by_file_name().into_iter();
    entries
        .flatten()
        .filter(|entry| entry.file_type().is_symlink())
        .filter_map(|entry| link_warning(entry.path(), site, patched))
        .collect()
}

fn link_warning(link: &Path, site: &Path, patched: &[String]) -> Option<String> {
    let real = link.canonicalize().ok()?;
    if real.parent() == link.parent() {
        return None;
    }
    let member = patched
        .iter()
        .find(|member| is_library_name(member) && site.join(member) == real)?;
    let link = link.strip_prefix(site).ok()?.display();
    Some(format!(
        "{member} may not find its libraries when opened through {link}; \
         replace that link with a copy"
    ))
}

/// The `.dist-info` directory of an installed distribution.
struct DistInfo {
    dir_name: String,
    record: Vec<RecordRow>,
}

impl DistInfo {
    /// The distribution that lists the most of these files, if any lists one.
    fn owning(site: &Path, members: &[Member]) -> Option<Self> {
        let paths: HashSet<_> = members.iter().map(|member| member.path.as_str()).collect();
        let count_listed = |dist_info: &Self| {
            let rows = dist_info.record.iter();
            rows.filter(|row| paths.contains(row.path.as_str())).count()
        };
        glob::expand(site, "*.dist-info/RECORD")
            .iter()
            .filter_map(|record| Self::read(record))
            .max_by_key(count_listed)
            .filter(|best| count_listed(best) > 0)
    }

    fn read(record: &Path) -> Option<Self> {
        Some(Self {
            dir_name: record.parent()?.file_name()?.to_str()?.to_owned(),
            record: parse_record(&std::fs::read(record).ok()?).ok()?,
        })
    }

    /// The SBOM with `copied` added. `None` if there is nothing to add, or METADATA is unreadable.
    fn sbom(&self, site: &Path, copied: &[Copied]) -> Result<Option<Member>> {
        let distribution = distribution_at(&site.join(&self.dir_name));
        let Some(distribution) = distribution.filter(|_| !copied.is_empty()) else {
            return Ok(None);
        };
        let path = format!("{}/{}", self.dir_name, sbom::PATH_IN_DIST_INFO);
        let earlier = std::fs::read_to_string(site.join(&path)).ok();
        let text = sbom::render(&distribution, copied, earlier.as_deref())?;
        Ok(Some(Member::bytes(path, text)))
    }

    fn set_row(&mut self, row: RecordRow) {
        match self.record.iter_mut().find(|old| old.path == row.path) {
            Some(old) => *old = row,
            None => self.record.push(row),
        }
    }
}

/// Writes `changed` in order. The owner's RECORD follows, so that uninstalling removes the copies.
fn install(
    site: &Path,
    mut changed: Vec<Member>,
    copied: &[Copied],
    mut owner: Option<DistInfo>,
) -> Result<()> {
    if let Some(owner) = &owner {
        changed.extend(owner.sbom(site, copied)?);
    }

    let mut transaction = Transaction::default();
    for member in &changed {
        let staged = stage(&mut transaction, site, member)?;
        if let Some(owner) = &mut owner {
            let digest = Digest::of_file(&staged)?;
            owner.set_row(RecordRow::new(&member.path, digest, member.content.size()));
        }
    }
    if let Some(DistInfo { dir_name, record }) = owner {
        let record = Member::bytes(format!("{dir_name}/RECORD"), render_record(record)?);
        stage(&mut transaction, site, &record)?;
    }
    Ok(transaction.commit()?)
}

/// Stages a member with the permissions of the file that it replaces. Returns the staged file.
fn stage(transaction: &mut Transaction, site: &Path, member: &Member) -> Result<PathBuf> {
    let path = site.join(&member.path);
    let permissions = match path.metadata() {
        Ok(old) => old.permissions(),
        Err(_) => PermissionsExt::from_mode(member.mode()),
    };
    let content = BufReader::with_capacity(256 << 10, member.content.open()?);
    Ok(transaction.stage(&path, content, permissions)?)
}
