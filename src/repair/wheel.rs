//! Repairing a wheel, in memory or from one file to another.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::depend::{self, Dependency};
use super::grade::Grade;
use super::layout::Layout;
use super::options::{Host, RepairOptions};
use super::provenance::Package;
use super::report::{RepairReport, left_outside};
use super::rewrite::Rewrite;
use super::sbom;
use super::survey::Survey;
use super::tagging::choose_tags;
use crate::package::{Member, Wheel, WriteOptions};
use crate::spec::requirement::Requirement;
use crate::spec::version::Label;
use crate::sys::atomic::AtomicFile;
use crate::sys::error::{failure, usage};

/// Copies, patches and retags. No member's bytes are made until the wheel is written. A pure wheel only gets its label.
pub fn repair(wheel: &mut Wheel, options: &RepairOptions, host: &Host) -> Result<RepairReport> {
    let package = wheel.name().name.escaped();
    Ok(repair_as(wheel, &package, options, host)?.unwrap_or_default())
}

/// `None` for a pure wheel.
fn repair_as(
    wheel: &mut Wheel,
    package: &str,
    options: &RepairOptions,
    host: &Host,
) -> Result<Option<RepairReport>> {
    let lib_dir = options.lib_dir(package)?;
    if let Some(label) = options.label()? {
        wheel.set_version(label.join_to(&wheel.name().version))?;
    }
    let options = &options.with_canonical_prefix()?;
    let tags = wheel.name().tags.clone();
    let layout = Layout::of_wheel(
        wheel.name().data_dir(),
        host.site_packages,
        options.prefix.as_deref(),
    );
    let Some(survey) = Survey::of(
        wheel.members.iter(),
        &tags.platforms,
        &layout,
        options,
        host,
    )?
    else {
        let hint = "a wheel without native code needs no repair, and should be tagged py3-none-any";
        return if tags.is_pure() {
            Ok(None)
        } else {
            Err(failure("it holds no ELF library or executable", hint))
        };
    };
    survey.check_all_found()?;
    let Survey { policy, graph } = &survey;

    let grade = Grade::of(graph, policy, !options.disable_isa_ext_check)?;
    let (left_outside, mut warnings) = (left_outside(graph), graph.warnings.clone());
    let mut platforms = choose_tags(
        &tags.platforms,
        &grade,
        &left_outside,
        policy,
        options,
        &mut warnings,
    )?;
    if options.no_update_tags {
        platforms = tags.platforms.clone();
    }
    let tag_list = platforms.iter().cloned().collect();
    let mut report = RepairReport {
        tags: tag_list,
        floor: grade.floor(),
        left_outside,
        warnings,
        ..RepairReport::default()
    };

    let nvidia = depend::dependencies(graph, options.cuda_major, cuda_major_in_label(wheel))?;
    let rewrite = Rewrite {
        graph,
        layout: &layout,
        options,
        host,
        package,
        lib_dir: &lib_dir,
        nvidia_dirs: &nvidia.dirs,
    };
    for change in rewrite.run(|path| wheel.members.get(path).is_some(), &mut report)? {
        change.apply_to(&mut wheel.members)?;
    }
    report.requirements = add_requirements(wheel, &nvidia.requirements)?;
    add_sbom(wheel, &report)?;
    if tags.is_pure() && !options.no_update_tags {
        wheel.edit_headers("WHEEL", |headers| headers.set("Root-Is-Purelib", "false"))?;
    }
    wheel.set_tags(tags.with_platforms(platforms))?;
    Ok(Some(report))
}

/// 13 for `+cu130`, and 12 for `+cuda12.8`.
fn cuda_major_in_label(wheel: &Wheel) -> Option<u32> {
    let label = Label::of(&wheel.name().version)?.to_string();
    label.split('.').find_map(|part| {
        part.strip_prefix("cu")?
            .trim_start_matches("da")
            .get(..2)?
            .parse()
            .ok()
    })
}

fn add_requirements(wheel: &mut Wheel, dependencies: &[Dependency]) -> Result<Vec<String>> {
    if dependencies.is_empty() {
        return Ok(Vec::new());
    }
    let declared = wheel.headers("METADATA")?.get_all("Requires-Dist");
    let declared: Vec<_> = declared
        .iter()
        .filter_map(|text| Requirement::parse(text).ok())
        .collect();
    let mut added = Vec::new();
    for Dependency {
        distribution,
        bounds,
        is_exact,
    } in dependencies
    {
        let new = Requirement::parse(&format!("{distribution}{bounds}"))?;
        // Bounds that only the SONAME gave say no more than any that the wheel has.
        let says_as_much = |old: &Requirement| {
            old.specifiers == new.specifiers || !is_exact && !old.specifiers.is_empty()
        };
        if !declared
            .iter()
            .any(|old| old.name == new.name && old.marker.is_none() && says_as_much(old))
        {
            added.push(new.to_string());
        }
    }
    wheel.edit_headers("METADATA", |headers| {
        added
            .iter()
            .for_each(|text| headers.add("Requires-Dist", text))
    })?;
    Ok(added)
}

fn add_sbom(wheel: &mut Wheel, report: &RepairReport) -> Result<()> {
    let path = wheel.dist_info(sbom::PATH_IN_DIST_INFO);
    let earlier = wheel
        .members
        .get(&path)
        .map(Member::read_text)
        .transpose()?;
    if report.copied.is_empty() && earlier.is_none() {
        return Ok(());
    }
    let (name, version) = (
        wheel.name().name.normalized(),
        wheel.name().version.to_string(),
    );
    let distribution = Package {
        ecosystem: "pypi".into(),
        name,
        version,
    };
    wheel.members.replace(Member::bytes(
        path,
        sbom::render(&distribution, &report.copied, earlier.as_deref())?,
    ))
}

#[derive(Serialize)]
pub struct Repaired {
    pub input: PathBuf,
    pub output: PathBuf,
    /// `None` for an installed package.
    pub input_size: Option<u64>,
    pub output_size: Option<u64>,
    #[serde(flatten)]
    pub report: RepairReport,
}

/// Where and how the repaired wheels of one command are written.
pub struct Destination<'a> {
    pub directory: &'a Path,
    pub write: WriteOptions<'a>,
    /// The command's inputs, and its outputs so far. None is ever overwritten.
    pub protected: Vec<PathBuf>,
}

pub fn repair_file(
    input: &Path,
    destination: &mut Destination,
    options: &RepairOptions,
    host: &Host,
) -> Result<Repaired> {
    let mut wheel = Wheel::read(input, destination.write.threads)?;
    let name_before = wheel.name().clone();
    // As auditwheel does, this spells the directory of copies like the file name, normalised or not.
    let report =
        repair_as(&mut wheel, name_before.name.as_str(), options, host).and_then(|report| {
            match report {
                None if !options.allow_pure_python_wheel => Err(failure(
                    "it is a pure Python wheel",
                    "pass --allow-pure-python-wheel to let such wheels through",
                )),
                report => Ok(report),
            }
        });
    let report = report.with_context(|| format!("cannot repair {}", input.display()))?;

    let passes_through = report.is_none() && name_before == *wheel.name();
    let report = report.unwrap_or_default();
    let output = match input.file_name().filter(|_| passes_through) {
        Some(name) => destination.directory.join(name),
        None => destination.directory.join(wheel.name().to_string()),
    };
    let is_output = |path: &Path| {
        output
            .canonicalize()
            .is_ok_and(|output| path.canonicalize().ok() == Some(output))
    };
    if report.changes_files() || name_before != *wheel.name() || !is_output(input) {
        if destination.protected.iter().any(|path| is_output(path)) {
            let message = format!(
                "the repaired {} would overwrite {}",
                input.display(),
                output.display()
            );
            return Err(usage(
                message,
                "choose another directory with -w, or repair such wheels one at a time",
            ));
        }
        if passes_through {
            let mut copy = AtomicFile::create(&output)?;
            std::io::copy(&mut fs_err::File::open(input)?, copy.file())?;
            copy.commit()?;
        } else {
            wheel.write(destination.directory, destination.write)?;
        }
    }
    destination.protected.push(output.clone());
    let [input_size, output_size] =
        [input, &output].map(|path| path.metadata().ok().map(|found| found.len()));
    Ok(Repaired {
        input: input.to_owned(),
        output,
        input_size,
        output_size,
        report,
    })
}
