//! The report of `xbuild inspect`.

use std::collections::BTreeMap;

use super::console::{Ui, Verbosity, size};
use super::findings::labelled;
use super::repair::{list_section, outside_row, section};
use crate::binary::elf::GpuCodeKind;
use crate::loader::outside::OutsideReason;
use crate::repair::Inspection;
use crate::sys::lists::abbreviate;

impl Ui {
    /// The report as text.
    pub fn inspection(&self, wheel: &Inspection) -> String {
        let is_verbose = self.verbosity == Verbosity::Verbose;
        let rejects = list_section("PyPI would reject it", &wheel.pypi_rejects)
            .unwrap_or("Nothing found that PyPI would reject".into());
        let parts = [
            Some(heading(wheel)),
            best_tags(wheel),
            floor(wheel, if is_verbose { usize::MAX } else { 8 }),
            external_libraries(wheel),
            system_libraries(wheel),
            section("GPU code", gpu_rows(wheel)),
            largest_members(wheel),
            load_findings(wheel, is_verbose),
            Some(rejects),
            list_section("Warnings", &wheel.warnings),
        ];
        let present: Vec<_> = parts.into_iter().flatten().collect();
        present.join("\n")
    }
}

fn heading(wheel: &Inspection) -> String {
    format!(
        "{}\nSize: {}; {} files, {} once installed\nTags: {}",
        wheel.path.display(),
        size(wheel.size),
        wheel.members,
        size(wheel.installed_size),
        wheel.tags.join(", ")
    )
}

fn best_tags(wheel: &Inspection) -> Option<String> {
    let now = wheel.true_tag.as_ref()?;
    let repaired = wheel.repaired_tag.as_ref()?;
    if now == repaired {
        Some(format!("Best true tag: {now}"))
    } else {
        Some(format!(
            "Best true tag: {now}, and {repaired} once repaired"
        ))
    }
}

/// The first `most` of the requirements that set the tag.
fn floor(wheel: &Inspection, most: usize) -> Option<String> {
    if wheel.floor.is_empty() {
        return None;
    }
    let lines: Vec<_> = wheel.floor.iter().map(ToString::to_string).collect();
    let lines = abbreviate(&lines, most, "\n  ");
    Some(format!("What sets the floor:\n  {lines}"))
}

fn external_libraries(wheel: &Inspection) -> Option<String> {
    let to_copy = wheel.to_copy.iter().map(|library| {
        let source = library.source.display();
        let fate = format!("a repair copies {source} ({})", size(library.size));
        [library.name.clone(), fate]
    });
    let outside = wheel
        .left_outside
        .iter()
        .filter(|library| library.reason != OutsideReason::System)
        .map(outside_row);
    section("External libraries", to_copy.chain(outside))
}

fn system_libraries(wheel: &Inspection) -> Option<String> {
    let names: Vec<_> = wheel
        .left_outside
        .iter()
        .filter(|library| library.reason == OutsideReason::System)
        .map(|library| library.name.as_str())
        .collect();
    (!names.is_empty()).then(|| format!("System libraries: {}", names.join(", ")))
}

/// What is only unknown repeats the list of external libraries, and is for `-v`.
fn load_findings(wheel: &Inspection, is_verbose: bool) -> Option<String> {
    let shown = wheel
        .findings
        .iter()
        .filter(|it| is_verbose || it.is_fault());
    let lines: Vec<_> = shown.map(labelled).collect();
    list_section("Loading", &lines)
}

fn largest_members(wheel: &Inspection) -> Option<String> {
    let rows = wheel.largest.iter().map(|member| {
        [
            member.path.clone(),
            size(member.compressed_size),
            format!("{} once installed", size(member.size)),
        ]
    });
    section("Largest members", rows)
}

/// One row for each architecture, summed over the files.
fn gpu_rows(wheel: &Inspection) -> impl Iterator<Item = [String; 4]> {
    let mut totals = BTreeMap::<_, (u64, Vec<&str>)>::new();
    for found in &wheel.gpu_code {
        let (bytes, files) = totals
            .entry((found.code.kind, found.code.architecture, &found.name))
            .or_default();
        *bytes += found.code.size;
        files.push(&found.file);
    }
    totals.into_iter().map(|((kind, _, name), (bytes, files))| {
        let kind = match kind {
            GpuCodeKind::Cubin => "machine code",
            GpuCodeKind::Ptx => "PTX",
            GpuCodeKind::Lto => "LTO IR",
        };
        [
            name.clone(),
            kind.to_owned(),
            size(bytes),
            abbreviate(&files, 2, ", "),
        ]
    })
}
