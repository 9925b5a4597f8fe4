//! The licence and its files (PEP 639).

use anyhow::Result;
use indexmap::IndexSet;
use spdx::{Expression, ParseMode};

use super::inputs::FileKind;
use super::metadata::Described;
use super::paths::{Finder, Selector, confined_file};
use super::place::Located;
use super::shape::Either;
use super::tables::ProjectFields;
use crate::spec::metadata::License;
use crate::sys::glob::Glob;

/// What ships when `license-files` is not given.
const USUAL_NAMES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "NOTICE", "AUTHORS"];

pub fn describe(fields: &ProjectFields, finder: &Finder, described: &mut Described) -> Result<()> {
    let mut paths = IndexSet::new();
    described.metadata.license = match &fields.license {
        None => None,
        Some(Either::First(text)) => {
            if let Some(classifier) = fields
                .classifiers
                .iter()
                .find(|it| it.starts_with("License ::"))
            {
                described.warnings.push(format!(
                    "{}: `license` replaces this classifier; remove it",
                    classifier.place
                ));
            }
            Some(License::Expression(expression(text)?))
        }
        Some(Either::Second(table)) => Some(License::Text(match (&table.file, &table.text) {
            _ if fields.license_files.is_some() => {
                let hint = "write `license` as an SPDX expression, such as license = \"MIT\"";
                return Err(table
                    .place
                    .error("`license` cannot be a table beside `license-files`", hint));
            }
            (Some(file), None) => {
                paths.extend(
                    Some(finder.absolute(file)).filter(|path| path.starts_with(finder.root)),
                );
                described.read(file, finder)?
            }
            (None, Some(text)) => text.clone(),
            _ => {
                return Err(table.place.error(
                    "`license` needs either `file` or `text`",
                    "give exactly one of them",
                ));
            }
        })),
    };
    for glob in fields.license_files.iter().flatten() {
        confined_file(glob, "the project")?;
        let selector = finder.selector(glob, glob)?;
        let mut found = finder.matching(&selector)?;
        found.retain(|path| finder.kind(path) == Some(FileKind::File));
        if found.is_empty() {
            return Err(glob.error(
                format!("`{glob}` matches no file"),
                "add the file, or remove it from this list",
            ));
        }
        // They must be UTF-8.
        found
            .iter()
            .try_for_each(|path| finder.files.read_text(path).map(drop))?;
        paths.extend(found);
    }
    if fields.license_files.is_none() {
        let found = finder.matching(&Selector {
            base: finder.root.to_owned(),
            glob: Some(Glob::new("[LCNA]*")?),
        })?;
        paths.extend(found.into_iter().filter(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            USUAL_NAMES.iter().any(|usual| name.starts_with(usual))
                && !name.ends_with('~')
                && finder.kind(path).is_some()
        }));
    }
    let relative = paths
        .iter()
        .filter_map(|path| path.strip_prefix(finder.root).ok());
    described.metadata.license_files = relative
        .map(|path| path.to_string_lossy().into_owned())
        .collect();
    described.files.extend(paths);
    Ok(())
}

/// The expression with its identifiers and operators in their proper case.
fn expression(written: &Located) -> Result<String> {
    let spaced = written.replace('(', " ( ").replace(')', " ) ");
    let words: Vec<String> = spaced.split_whitespace().map(proper_case).collect();
    let text = words.join(" ").replace("( ", "(").replace(" )", ")");
    let mode = ParseMode {
        allow_deprecated: true,
        allow_postfix_plus_on_gpl: true,
        ..ParseMode::STRICT
    };
    match Expression::parse_mode(&text, mode) {
        Ok(_) => Ok(text),
        Err(error) => {
            let hint = match Expression::canonicalize(written) {
                Ok(Some(near)) if Expression::parse(&near).is_ok() => format!("did you mean \"{near}\"?"),
                _ => {
                    "write one such as \"MIT\", \"Apache-2.0 OR BSD-3-Clause\" or \"LicenseRef-Proprietary\"".to_owned()
                }
            };
            Err(written.error(
                format!(
                    "`{written}` is not an SPDX licence expression: {}",
                    error.reason
                ),
                hint,
            ))
        }
    }
}

fn proper_case(word: &str) -> String {
    let (name, plus) = word
        .strip_suffix('+')
        .map_or((word, ""), |name| (name, "+"));
    let licenses = spdx::identifiers::LICENSES
        .iter()
        .map(|license| license.name);
    let exceptions = spdx::identifiers::EXCEPTIONS
        .iter()
        .map(|exception| exception.name);
    let mut known = ["AND", "OR", "WITH"]
        .into_iter()
        .chain(licenses)
        .chain(exceptions);
    format!(
        "{}{plus}",
        known
            .find(|known| known.eq_ignore_ascii_case(name))
            .unwrap_or(name)
    )
}
