//! Turns `[project]` and `[tool.xbuild.metadata]` into core metadata and entry points.
//!
//! `[project]` is static, and `[tool.xbuild.metadata]` adds to the fields that it lists as
//! `dynamic`. This file merges the two into one set of fields and reads them in turn: the short
//! ones through `fields`, and `readme`, `licenses`, `dependencies` and `entry_points` through a
//! file each. Every file that is read on the way is noted, because an sdist must hold it.

mod dependencies;
mod dynamic;
mod entry_points;
mod fields;
mod licenses;
mod readme;
mod requirements_file;

use std::path::PathBuf;

use anyhow::Result;

pub use self::dynamic::{check_dynamic, is_dynamic};
pub use self::requirements_file::RequirementsFile;
use super::expressions::{Evaluator, KeyFilter, merge};
use super::field::Field;
use super::path_resolver::PathResolver;
use super::place::Located;
use super::shape::Key;
use super::tables::MetadataTable;
use crate::spec::entry_points::EntryPoints;
use crate::spec::metadata::Metadata;
use crate::spec::version::Version;
use crate::sys::lists::unique;
use crate::sys::text::check_text_size;

/// What a manifest says about the project itself.
pub struct ProjectMetadata {
    pub core: Metadata,
    pub entry_points: EntryPoints,
    /// The readme, licence and requirements files that the metadata was read from.
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// The metadata of one variant's wheel.
pub fn for_wheel(
    evaluator: &Evaluator,
    paths: &PathResolver,
    version: Version,
) -> Result<ProjectMetadata> {
    read(evaluator, paths, version, KeyFilter::All)
}

/// The metadata of the sdist. Whatever a condition or an expression has a say in is left out, and
/// marked as `Dynamic`.
pub fn for_sdist(
    evaluator: &Evaluator,
    paths: &PathResolver,
    version: Version,
) -> Result<ProjectMetadata> {
    let keys: Vec<String> = MetadataTable::TABLE.keys().map(Key::name).collect();
    let (varying, fixed): (Vec<&str>, Vec<&str>) = keys
        .iter()
        .map(String::as_str)
        .partition(|key| dynamic::may_vary(&evaluator.manifest.tool, key));

    let mut metadata = read(evaluator, paths, version, KeyFilter::Only(&fixed))?;
    let manifest = evaluator.manifest;
    let from_wheels = dynamic::wheels_add_dependencies(&manifest.project, &manifest.tool)
        .then_some("dependencies");
    let headers = varying
        .into_iter()
        .chain(from_wheels)
        .flat_map(dynamic::headers_of);
    metadata.core.dynamic = unique(headers.map(ToString::to_string));
    Ok(metadata)
}

/// Reads `[project]`, with the additions that these `keys` of `[tool.xbuild.metadata]` make.
fn read(
    evaluator: &Evaluator,
    paths: &PathResolver,
    version: Version,
    keys: KeyFilter,
) -> Result<ProjectMetadata> {
    let table = merged_table(evaluator, keys)?;
    let given = &table.fields;
    let entry_points = entry_points::read(given)?;

    let mut reader = MetadataReader {
        paths,
        files: Vec::new(),
        warnings: Vec::from_iter(dynamic::static_dependencies_warning(evaluator.manifest)),
    };
    let mut core = Metadata::new(evaluator.manifest.name.clone(), version);
    core.summary = fields::optional_line(given.description.as_ref())?;
    if let Some(readme) = &given.readme {
        core.readme = Some(reader.readme(readme)?);
    }
    core.requires_python = fields::requires_python(given.requires_python.as_ref())?;
    let lists_files = evaluator.manifest.project.get("license-files").is_some();
    reader.add_license(given, lists_files, &mut core)?;
    core.authors = fields::people(&given.authors)?;
    core.maintainers = fields::people(&given.maintainers)?;
    core.keywords = fields::distinct_lines(&given.keywords)?;
    core.classifiers = fields::distinct_lines(&given.classifiers)?;
    core.urls = fields::urls(&given.urls)?;
    core.dependencies = reader.requirements(&given.dependencies, &table.dependencies_file.0)?;
    core.optional_dependencies = reader.extras(&table)?;
    fields::add_import_names(given, &mut core)?;
    check_text_size(
        "the project's metadata, with its readme and licence,",
        core.render().len(),
    )?;

    Ok(ProjectMetadata {
        core,
        entry_points,
        files: reader.files,
        warnings: reader.warnings,
    })
}

/// `[project]`, with these `keys` of `[tool.xbuild.metadata]` merged into it.
fn merged_table(evaluator: &Evaluator, keys: KeyFilter) -> Result<MetadataTable> {
    let additions = evaluator.section_node("metadata", MetadataTable::SHAPE, keys)?;
    let mut merged = evaluator.manifest.project.clone();
    dynamic::check_only_adds(&merged, &additions)?;
    merge(&mut merged, additions, "", MetadataTable::SHAPE);
    Ok(MetadataTable::read(&merged))
}

/// Reads the fields that refer to files, and collects those files and any warnings.
struct MetadataReader<'a> {
    paths: &'a PathResolver<'a>,
    files: Vec<PathBuf>,
    warnings: Vec<String>,
}

impl MetadataReader<'_> {
    fn read_file(&mut self, written: &Located) -> Result<String> {
        let (path, text) = self.paths.read(written)?;
        self.files.push(path);
        Ok(text)
    }
}
