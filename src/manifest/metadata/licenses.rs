//! `license` and `license-files` (PEP 639).

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;

use super::MetadataReader;
use crate::manifest::field::Either;
use crate::manifest::inputs::FileKind;
use crate::manifest::path_resolver::{PathPattern, PathResolver};
use crate::manifest::paths::confined_file;
use crate::manifest::place::Located;
use crate::manifest::tables::{LicenseTable, ProjectFields};
use crate::spec::license;
use crate::spec::metadata::{License, Metadata};
use crate::sys::glob::Glob;

/// Without `license-files`, the files at the top of the project whose names start so are shipped.
const USUAL_NAMES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "NOTICE", "AUTHORS"];

impl MetadataReader<'_> {
    /// Fills in the licence and the list of licence files. PEP 639 forbids a table beside
    /// `license-files` only where `[project]` itself `lists_files`.
    pub(super) fn add_license(
        &mut self,
        fields: &ProjectFields,
        lists_files: bool,
        core: &mut Metadata,
    ) -> Result<()> {
        core.license = match &fields.license {
            None => None,
            Some(Either::First(expression)) => {
                self.warn_of_license_classifier(&fields.classifiers);
                Some(License::Expression(expression.parse(license::normalize)?))
            }
            Some(Either::Second(table)) if lists_files => {
                return Err(table.place.error(
                    "`license` cannot be a table beside `license-files`",
                    "write `license` as an SPDX expression, such as license = \"MIT\"",
                ));
            }
            Some(Either::Second(table)) => Some(License::Text(self.license_text(table)?)),
        };

        let files = license_files(fields, self.paths)?;
        core.license_files = files
            .iter()
            .filter_map(|path| path.strip_prefix(self.paths.root).ok())
            .map(|path| path.to_string_lossy().into_owned())
            .collect();
        self.files.extend(files);
        Ok(())
    }

    fn warn_of_license_classifier(&mut self, classifiers: &[Located]) {
        let is_license = |classifier: &&Located| classifier.starts_with("License ::");
        if let Some(Located { place, .. }) = classifiers.iter().find(is_license) {
            let warning = format!("{place}: `license` replaces this classifier; remove it");
            self.warnings.push(warning);
        }
    }

    /// The text that the older form of `license`, a table, gives.
    fn license_text(&mut self, table: &LicenseTable) -> Result<String> {
        match (&table.file, &table.text) {
            (Some(file), None) => self.read_file(file),
            (None, Some(text)) => Ok(text.clone()),
            _ => Err(table.place.error(
                "`license` needs either `file` or `text`",
                "give exactly one of them",
            )),
        }
    }
}

/// The licence files to ship: `license.file` if it is in the project, then those that
/// `license-files` matches, or without that key those with the usual names.
fn license_files(fields: &ProjectFields, paths: &PathResolver) -> Result<IndexSet<PathBuf>> {
    let mut files = IndexSet::new();
    if let Some(Either::Second(table)) = &fields.license
        && let Some(written) = &table.file
    {
        let path = paths.absolute(written);
        if path.starts_with(paths.root) {
            files.insert(path);
        }
    }

    match &fields.license_files {
        Some(globs) => {
            for glob in globs {
                files.extend(files_matching(glob, paths)?);
            }
        }
        None => files.extend(files_with_usual_names(paths)?),
    }
    Ok(files)
}

/// The files that one item of `license-files` matches, of which there must be at least one.
fn files_matching(glob: &Located, paths: &PathResolver) -> Result<Vec<PathBuf>> {
    confined_file(glob, "the project")?;
    let mut files = paths.matching(&paths.pattern(glob, glob)?)?;
    files.retain(|path| paths.kind(path) == Some(FileKind::File));
    if files.is_empty() {
        return Err(glob.error(
            format!("`{glob}` matches no file"),
            "add the file, or remove it from this list",
        ));
    }

    // Licence files must be UTF-8, which reading them checks.
    for path in &files {
        paths.files.read_text(path)?;
    }
    Ok(files)
}

fn files_with_usual_names(paths: &PathResolver) -> Result<Vec<PathBuf>> {
    let by_initial = PathPattern::glob_below(paths.root, Glob::new("[LCNA]*")?);
    let mut files = paths.matching(&by_initial)?;
    files.retain(|path| has_usual_name(path) && paths.exists(path));
    Ok(files)
}

fn has_usual_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_backup = name.ends_with('~');
    USUAL_NAMES.iter().any(|usual| name.starts_with(usual)) && !is_backup
}
