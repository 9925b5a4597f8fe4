//! Repairs a wheel, in memory or from one file to another.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::analysis::Analysis;
use super::compatibility::Compatibility;
use super::context::RepairContext;
use super::nvidia_pins;
use super::nvidia_wheels::{NvidiaRequirement, NvidiaWheels};
use super::provenance::PackageId;
use super::report::{Copied, RepairReport, Repaired, left_outside};
use super::rewrite::Rewriter;
use super::sbom;
use super::tagging::choose_tags;
use crate::loader::InstallLayout;
use crate::manifest::RepairOptions;
use crate::package::{Member, Wheel, WriteOptions};
use crate::spec::requirement::Requirement;
use crate::spec::tags::Tags;
use crate::spec::version::Label;
use crate::sys::atomic::AtomicFile;
use crate::sys::error::{failure, usage};
use crate::target::Gpu;

/// What a wheel turned out to hold.
enum WheelRepair {
    /// No binaries, so it gets at most a version label.
    Pure,
    Native(RepairReport),
}

/// Copies, patches and retags a wheel that was just built. A pure one only gets its label. No
/// member's bytes are made until the wheel is written.
pub fn repair(
    wheel: &mut Wheel,
    options: &RepairOptions,
    context: &RepairContext,
) -> Result<RepairReport> {
    let package = wheel.name().name.escaped();
    match repair_members(wheel, &package, options, context)? {
        WheelRepair::Pure => Ok(RepairReport::default()),
        WheelRepair::Native(report) => Ok(report),
    }
}

/// `package` is the name that the added directories start with.
fn repair_members(
    wheel: &mut Wheel,
    package: &str,
    options: &RepairOptions,
    context: &RepairContext,
) -> Result<WheelRepair> {
    let copies_dir = options.copies_dir(package)?;
    if let Some(label) = options.version_label()? {
        wheel.set_version(label.join_to(&wheel.name().version))?;
    }
    let options = &options.with_canonical_prefix()?;
    let tags = wheel.name().tags.clone();
    let prefix = options.prefix.as_deref();
    let layout = InstallLayout::of_wheel(wheel.name().data_dir(), context.site_packages, prefix);

    let members = wheel.members.iter();
    let analysis = match Analysis::of(members, Some(&tags), &layout, options, context)? {
        Some(analysis) => analysis,
        None if tags.is_pure() => return Ok(WheelRepair::Pure),
        None => {
            return Err(failure(
                "it holds no ELF library or executable",
                "a wheel without native code needs no repair, and should be tagged py3-none-any",
            ));
        }
    };
    analysis.check_repairable()?;
    let mut report = report_with_tags(&analysis, &tags, options)?;

    let graph = &analysis.graph;
    let nvidia = NvidiaWheels::needed_by(graph, options.cuda_major, cuda_major_in_label(wheel))?;
    let rewriter = Rewriter {
        graph,
        layout: &layout,
        options,
        context,
        package,
        copies_dir: &copies_dir,
        nvidia: &nvidia,
    };
    for change in rewriter.run(|path| wheel.members.get(path).is_some(), &mut report)? {
        change.apply_to(&mut wheel.members)?;
    }

    let needed = nvidia_pins::fit(
        &nvidia.requirements,
        wheel,
        graph,
        context,
        &mut report.warnings,
    )?;
    report.requirements = add_requirements(wheel, &needed)?;
    add_sbom(wheel, &report.copied)?;
    if tags.is_pure() && !options.no_update_tags {
        wheel.edit_headers("WHEEL", |headers| headers.set("Root-Is-Purelib", "false"))?;
    }
    wheel.set_tags(tags.with_platforms(&report.tags))?;
    Ok(WheelRepair::Native(report))
}

/// The part of the report that needs no edit: the new tags, and what stays outside.
fn report_with_tags(
    analysis: &Analysis,
    tags: &Tags,
    options: &RepairOptions,
) -> Result<RepairReport> {
    let Analysis { graph, policy, .. } = analysis;
    let compatibility = Compatibility::of(graph, policy, options)?;
    let outside = left_outside(graph);
    // `--no-update-tags` does not waive the checks that choosing makes.
    let mut chosen = choose_tags(&tags.platforms, &compatibility, &outside, policy, options)?;
    if options.no_update_tags {
        chosen.tags = tags.platforms.clone();
    }
    Ok(RepairReport {
        tags: chosen.tags.into_iter().collect(),
        floor: compatibility.floor(),
        left_outside: outside,
        warnings: [analysis.warnings.clone(), chosen.warnings].concat(),
        ..RepairReport::default()
    })
}

fn cuda_major_in_label(wheel: &Wheel) -> Option<u32> {
    let label = Label::of(&wheel.name().version)?;
    Gpu::cuda_major_in_label(&label.to_string())
}

/// Adds the requirements that METADATA lacks, and returns those.
fn add_requirements(wheel: &mut Wheel, needed: &[NvidiaRequirement]) -> Result<Vec<String>> {
    if needed.is_empty() {
        return Ok(Vec::new());
    }
    let declared = wheel.headers("METADATA")?.get_all("Requires-Dist");
    let unconditional: Vec<_> = declared
        .iter()
        .filter_map(|text| Requirement::parse(text).ok())
        .filter(|requirement| requirement.marker.is_none())
        .collect();

    let mut added = Vec::new();
    for nvidia in needed {
        let new = Requirement::parse(&nvidia.to_string())?;
        // Bounds that only the SONAME gave say no more than any that the wheel has.
        let says_as_much = |old: &Requirement| {
            old.specifiers == new.specifiers || !nvidia.is_exact && !old.specifiers.is_empty()
        };
        let mut same_name = unconditional.iter().filter(|old| old.name == new.name);
        if !same_name.any(says_as_much) {
            added.push(new.to_string());
        }
    }

    wheel.edit_headers("METADATA", |headers| {
        for requirement in &added {
            headers.add("Requires-Dist", requirement);
        }
    })?;
    Ok(added)
}

/// Writes the SBOM, or brings that of an earlier repair up to date.
fn add_sbom(wheel: &mut Wheel, copied: &[Copied]) -> Result<()> {
    let path = wheel.dist_info(sbom::PATH_IN_DIST_INFO);
    let earlier = wheel.members.get(&path);
    let earlier = earlier.map(Member::read_text).transpose()?;
    if copied.is_empty() && earlier.is_none() {
        return Ok(());
    }
    let name = wheel.name();
    let distribution = PackageId::pypi(&name.name, name.version.to_string());
    let text = sbom::render(&distribution, copied, earlier.as_deref())?;
    wheel.members.replace(Member::bytes(path, text))
}

/// Where and how the repaired wheels of one command are written.
pub struct WheelOutput<'a> {
    pub directory: &'a Path,
    pub write: WriteOptions<'a>,
    /// The command's inputs, and its outputs so far. None is ever overwritten.
    pub protected: Vec<PathBuf>,
}

impl WheelOutput<'_> {
    fn check_unprotected(&self, path: &Path, input: &Path) -> Result<()> {
        if self.protected.iter().any(|it| is_same_file(it, path)) {
            return Err(usage(
                format!(
                    "the repaired {} would overwrite {}",
                    input.display(),
                    path.display()
                ),
                "choose another directory with -w, or repair such wheels one at a time",
            ));
        }
        Ok(())
    }
}

/// Repairs the wheel at `input` into a new file.
pub fn repair_file(
    input: &Path,
    output: &mut WheelOutput,
    options: &RepairOptions,
    context: &RepairContext,
) -> Result<Repaired> {
    let mut wheel = Wheel::read(input, output.write.threads)?;
    let old_name = wheel.name().clone();
    // As in auditwheel, the directory of copies is spelled like the file name, normalised or not.
    let repair = repair_members(&mut wheel, old_name.name.as_str(), options, context)
        .and_then(|repair| refuse_if_pure(repair, options))
        .with_context(|| format!("cannot repair {}", input.display()))?;

    let keeps_name = old_name == *wheel.name();
    let passes_through = keeps_name && matches!(repair, WheelRepair::Pure);
    let report = match repair {
        WheelRepair::Pure => RepairReport::default(),
        WheelRepair::Native(report) => report,
    };
    let path = match input.file_name() {
        Some(name) if passes_through => output.directory.join(name),
        _ => output.directory.join(wheel.name().to_string()),
    };

    // The output may replace the input, from which the members are read.
    let findings = context.load_findings(&wheel);
    let is_in_place_already = keeps_name && !report.changes_files() && is_same_file(input, &path);
    if !is_in_place_already {
        output.check_unprotected(&path, input)?;
        if passes_through {
            let mut copy = AtomicFile::create(&path)?;
            std::io::copy(&mut fs_err::File::open(input)?, copy.file())?;
            copy.commit()?;
        } else {
            wheel.write(output.directory, output.write)?;
        }
    }
    output.protected.push(path.clone());

    let size_of = |path: &Path| path.metadata().ok().map(|found| found.len());
    Ok(Repaired {
        input: input.to_owned(),
        input_size: size_of(input),
        output_size: size_of(&path),
        output: path,
        report,
        findings,
    })
}

fn refuse_if_pure(repair: WheelRepair, options: &RepairOptions) -> Result<WheelRepair> {
    match repair {
        WheelRepair::Pure if !options.allow_pure_python_wheel => Err(failure(
            "it is a pure Python wheel",
            "pass --allow-pure-python-wheel to let such wheels through",
        )),
        repair => Ok(repair),
    }
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    match (first.canonicalize(), second.canonicalize()) {
        (Ok(first), Ok(second)) => first == second,
        _ => false,
    }
}
