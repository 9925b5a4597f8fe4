//! What has to be installed beside a wheel to test it, and where that is taken from.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::tester::Tester;
use crate::fetch::{TestRequirements, Toolbox};
use crate::package::{Wheel, WriteOptions};
use crate::spec::requirement::Requirement;
use crate::spec::tags::Tags;
use crate::sys::lists::unique;

/// The wheel's dependencies, and `requires` of the manifest's `test` table.
pub fn of<'a>(wheel: &'a Wheel, requires: &'a [Requirement]) -> Result<TestRequirements<'a>> {
    let texts = wheel.headers("METADATA")?.get_all("Requires-Dist");
    let dependencies = texts.iter().map(|text| Requirement::parse(text));
    Ok(TestRequirements {
        project: &wheel.name().name,
        dependencies: dependencies.collect::<Result<_>>()?,
        requires,
    })
}

/// The site directories that supply the requirements: a fetched one, or the Python's own.
pub fn sites(
    requirements: &TestRequirements,
    wheel: &Wheel,
    tester: &Tester,
    toolbox: &Toolbox,
) -> Result<Vec<PathBuf>> {
    let python = &tester.python;
    let has_all =
        tester.emulated.is_none() && requirements.unmet_in(&python.site_dirs).count() == 0;
    if toolbox.may_fetch() || !has_all {
        let stand_in = |directory: &Path| write_metadata_only(wheel, directory);
        if let Some(sites) =
            toolbox.test_requirements(requirements, python, &tester.target, stand_in)?
        {
            return Ok(sites);
        }
    }
    let sites = python
        .site_dirs
        .paths()
        .chain(python.interpreter.site_dirs.paths());
    Ok(unique(sites.map(Path::to_owned)))
}

/// Writes a wheel for any platform that has only the metadata of `wheel`.
fn write_metadata_only(wheel: &Wheel, directory: &Path) -> Result<PathBuf> {
    let mut copy = wheel.clone();
    let kept = ["METADATA", "WHEEL"].map(|file| copy.dist_info(file));
    copy.members.retain(|member| kept.contains(&member.path));
    copy.set_tags(Tags::pure())?;
    let options = WriteOptions {
        threads: 1,
        timestamp: 0,
        level: None,
        reuse: None,
    };
    Ok(copy.write(directory, options)?.path)
}
