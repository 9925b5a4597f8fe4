//! `dist-name`, by which the variants of one project are published as distributions of their own.

use anyhow::Result;

use crate::manifest::expressions::Evaluator;
use crate::manifest::inputs::DistNameChoice;
use crate::spec::metadata::Metadata;
use crate::spec::name::Name;

/// The name of this variant's distribution.
pub fn read(evaluator: &Evaluator, choice: &DistNameChoice) -> Result<Name> {
    let of_project = || evaluator.manifest.name.clone();
    Ok(match choice {
        DistNameChoice::Given(name) => name.clone(),
        DistNameChoice::Project => of_project(),
        DistNameChoice::Auto => match evaluator.read_root(&["dist-name"])?.dist_name {
            Some(written) if !written.is_empty() => written.parse(Name::parse)?,
            _ => of_project(),
        },
    })
}

/// Gives `metadata` that name. An extra that requires others of the project, as `demo[plot]` does,
/// goes on meaning this distribution, and would otherwise install a second copy.
pub fn rename(metadata: &mut Metadata, name: Name) {
    let extras = metadata.optional_dependencies.iter_mut();
    for requirement in extras.flat_map(|(_, requirements)| requirements) {
        if requirement.name == metadata.name && name != metadata.name {
            *requirement = requirement.on(&name);
        }
    }
    metadata.name = name;
}
