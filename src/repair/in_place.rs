//! Repairing a package where it is installed.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::depend;
use super::layout::Layout;
use super::options::{Host, RepairOptions};
use super::provenance::distribution_at;
use super::report::{RepairReport, left_outside};
use super::rewrite::Rewrite;
use super::sbom;
use super::survey::Survey;
use super::transaction::{TEMPORARY_PREFIX, Transaction};
use super::wheel::Repaired;
use crate::package::{Member, is_library_name};
use crate::spec::record::{RecordRow, parse_record, render_record};
use crate::sys::digest::Digest;
use crate::sys::error::{failure, usage};
use crate::sys::glob;

/// Changes all that needs it, or nothing.
pub fn repair_in_place(directory: &Path, options: &RepairOptions, host: &Host) -> Result<Repaired> {
    let report = repair(directory, options, host)
        .with_context(|| format!("cannot repair {}", directory.display()))?;
    Ok(Repaired {
        input: directory.into(),
        output: directory.into(),
        input_size: None,
        output_size: None,
        report,
    })
}

fn repair(directory: &Path, options: &RepairOptions, host: &Host) -> Result<RepairReport> {
    if options.local_version.is_some() {
        return Err(usage(
            "--local-version applies to wheels only",
            "label the wheel before installing it",
        ));
    }
    let directory = fs_err::canonicalize(directory)?;
    let (Some(site), Some(package)) = (
        directory.parent(),
        directory.file_name().and_then(|name| name.to_str()),
    ) else {
        return Err(usage(
            "it is not a package directory",
            "give one such as site-packages/torch",
        ));
    };
    let lib_dir = options.lib_dir(package)?;
    let options = &options.with_canonical_prefix()?;
    let members = list(site, package, &lib_dir)?;
    let layout = Layout::of_installed(site);
    let survey = Survey::of(members.iter(), &BTreeSet::new(), &layout, options, host)?;
    let survey = survey.ok_or_else(|| {
        failure(
            "it holds no ELF library or executable",
            "give the package that has them",
        )
    })?;
    survey.check_all_found()?;
    let graph = &survey.graph;

    let mut report = RepairReport {
        left_outside: left_outside(graph),
        warnings: graph.warnings.clone(),
        ..RepairReport::default()
    };
    let nvidia = depend::dependencies(graph, options.cuda_major, None)?;
    let needs = nvidia
        .requirements
        .iter()
        .map(|it| format!("the package now needs {}{}", it.distribution, it.bounds));
    report.warnings.extend(needs);
    let rewrite = Rewrite {
        graph,
        layout: &layout,
        options,
        host,
        package,
        lib_dir: &lib_dir,
        nvidia_dirs: &nvidia.dirs,
    };
    let is_taken = |path: &str| members.iter().any(|member| member.path == path);
    let mut changed: Vec<_> = rewrite
        .run(is_taken, &mut report)?
        .into_iter()
        .map(|change| change.member)
        .collect();
    if changed.is_empty() {
        return Ok(report);
    }
    report
        .warnings
        .extend(misleading_links(&directory, site, &report.patched));
    // The copies go in first, so that every file can be loaded at every moment.
    changed.reverse();
    let record = record_of(site, &members);
    if let Some((dist_info, _)) = record.as_ref().filter(|_| !report.copied.is_empty())
        && let Some(distribution) = distribution_at(&site.join(dist_info))
    {
        let path = format!("{dist_info}/{}", sbom::PATH_IN_DIST_INFO);
        let earlier = std::fs::read_to_string(site.join(&path)).ok();
        changed.push(Member::bytes(
            path,
            sbom::render(&distribution, &report.copied, earlier.as_deref())?,
        ));
    }
    install(site, &changed, record)?;
    Ok(report)
}

/// The regular files of the package and of the directory of copies. A link is seen through the file that it leads to.
fn list(site: &Path, package: &str, lib_dir: &str) -> Result<Vec<Member>> {
    let copies = site.join(lib_dir);
    let existing = copies
        .ancestors()
        .find(|dir| dir.symlink_metadata().is_ok())
        .unwrap_or(site);
    if !existing.is_dir() || existing.canonicalize().ok().as_deref() != Some(existing) {
        let message = format!(
            "{} is not a directory of its own, so copies cannot go there",
            existing.display()
        );
        return Err(failure(message, "choose another place with --lib-dir"));
    }
    let mut walks = vec![WalkDir::new(site.join(package))];
    if copies.is_dir() && !Path::new(lib_dir).starts_with(package) {
        walks.push(WalkDir::new(copies).max_depth(1));
    }
    let mut members = Vec::new();
    for entry in walks.into_iter().flat_map(WalkDir::sort_by_file_name) {
        let entry = entry?;
        // A killed repair may have left half-written files.
        let is_wanted = entry.file_type().is_file()
            && !entry
                .file_name()
                .to_string_lossy()
                .starts_with(TEMPORARY_PREFIX);
        if let Some(path) = entry
            .path()
            .strip_prefix(site)?
            .to_str()
            .filter(|_| is_wanted)
        {
            members.push(Member::file(path, entry.path())?);
        }
    }
    Ok(members)
}

/// To the loader, `$ORIGIN` is the directory of the link that a library was opened through.
fn misleading_links(package: &Path, site: &Path, patched: &[String]) -> Vec<String> {
    let warning = |link: &Path| {
        let real = link
            .canonicalize()
            .ok()
            .filter(|real| real.parent() != link.parent())?;
        let member = patched
            .iter()
            .find(|member| is_library_name(member) && site.join(member) == real)?;
        let link = link.strip_prefix(site).ok()?.display();
        Some(format!(
            "{member} may not find its libraries when opened through {link}; replace that link with a copy"
        ))
    };
    let entries = WalkDir::new(package)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    entries
        .filter(|entry| entry.file_type().is_symlink())
        .filter_map(|entry| warning(entry.path()))
        .collect()
}

/// The `.dist-info` directory that lists the most of these files, and its RECORD.
fn record_of(site: &Path, members: &[Member]) -> Option<(String, Vec<RecordRow>)> {
    let paths: HashSet<_> = members.iter().map(|member| member.path.as_str()).collect();
    let read = |record: PathBuf| {
        let rows = parse_record(&std::fs::read(&record).ok()?).ok()?;
        let listed = rows
            .iter()
            .filter(|row| paths.contains(row.path.as_str()))
            .count();
        Some((
            listed,
            record.parent()?.file_name()?.to_str()?.to_owned(),
            rows,
        ))
        .filter(|_| listed > 0)
    };
    let best = glob::expand(site, "*.dist-info/RECORD")
        .into_iter()
        .filter_map(read)
        .max_by_key(|(listed, ..)| *listed);
    best.map(|(_, dist_info, rows)| (dist_info, rows))
}

fn install(
    site: &Path,
    changed: &[Member],
    mut record: Option<(String, Vec<RecordRow>)>,
) -> Result<()> {
    let mut transaction = Transaction::default();
    let mut stage = |member: &Member| -> Result<PathBuf> {
        let path = site.join(&member.path);
        let permissions = path
            .metadata()
            .map_or(PermissionsExt::from_mode(member.mode()), |old| {
                old.permissions()
            });
        let content: Box<dyn Read> = member.content.open()?;
        Ok(transaction.stage(
            &path,
            io::BufReader::with_capacity(256 << 10, content),
            permissions,
        )?)
    };
    for member in changed {
        let staged = stage(member)?;
        // RECORD follows, so that uninstalling removes the copies too.
        if let Some((_, rows)) = &mut record {
            let row = RecordRow::new(
                &member.path,
                Digest::of_file(&staged)?,
                member.content.size(),
            );
            match rows.iter_mut().find(|old| old.path == member.path) {
                Some(old) => *old = row,
                None => rows.push(row),
            }
        }
    }
    if let Some((dist_info, rows)) = record {
        stage(&Member::bytes(
            format!("{dist_info}/RECORD"),
            render_record(rows)?,
        ))?;
    }
    Ok(transaction.commit()?)
}
