//! The report of `xbuild inspect`.

use std::collections::BTreeMap;

use super::console::{Ui, Verbosity, size};
use super::repair::{outside_row, section};
use crate::binary::elf::GpuCodeKind;
use crate::repair::{Inspection, Reason, some_of};

impl Ui {
    pub fn inspection(&self, wheel: &Inspection) -> String {
        let most = if self.verbosity == Verbosity::Verbose {
            usize::MAX
        } else {
            8
        };
        let (packed, installed) = (size(wheel.size), size(wheel.installed_size));
        let mut parts = vec![
            wheel.path.display().to_string(),
            format!(
                "Size: {packed}; {} files, {installed} once installed",
                wheel.members
            ),
            format!("Tags: {}", wheel.tags.join(", ")),
        ];
        parts.extend(wheel.true_tag.iter().zip(&wheel.repaired_tag).map(
            |(now, repaired)| match now == repaired {
                true => format!("Best true tag: {now}"),
                false => format!("Best true tag: {now}, and {repaired} once repaired"),
            },
        ));
        let floor: Vec<_> = wheel.floor.iter().map(ToString::to_string).collect();
        parts.extend(
            (!floor.is_empty())
                .then(|| format!("What sets the floor:\n  {}", some_of(&floor, most, "\n  "))),
        );

        let to_copy = wheel.to_copy.iter().map(|library| {
            [
                library.name.clone(),
                format!(
                    "a repair copies {} ({})",
                    library.source.display(),
                    size(library.size)
                ),
            ]
        });
        let (system, others): (Vec<_>, Vec<_>) = wheel
            .left_outside
            .iter()
            .partition(|it| it.reason == Reason::System);
        parts.extend(section(
            "External libraries",
            to_copy.chain(others.into_iter().map(outside_row)),
        ));
        let system: Vec<_> = system.iter().map(|library| library.name.as_str()).collect();
        parts.extend(
            (!system.is_empty()).then(|| format!("System libraries: {}", system.join(", "))),
        );

        parts.extend(section("GPU code", gpu_rows(wheel)));
        let largest = wheel.largest.iter().map(|member| {
            [
                member.path.clone(),
                size(member.compressed_size),
                format!("{} once installed", size(member.size)),
            ]
        });
        parts.extend(section("Largest members", largest));
        let rejects = section(
            "PyPI would reject it",
            wheel.pypi_rejects.iter().map(|reason| [reason.clone()]),
        );
        parts.push(rejects.unwrap_or("Nothing found that PyPI would reject".into()));
        parts.extend(section(
            "Warnings",
            wheel.warnings.iter().map(|warning| [warning.clone()]),
        ));
        parts.join("\n")
    }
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
            some_of(&files, 2, ", "),
        ]
    })
}
