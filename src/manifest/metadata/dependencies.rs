//! `dependencies` and `optional-dependencies`, from lists and from requirements files.

use std::collections::HashSet;

use anyhow::Result;

use super::MetadataReader;
use super::requirements_file::RequirementsFile;
use crate::manifest::place::Located;
use crate::manifest::tables::MetadataTable;
use crate::spec::name::Name;
use crate::spec::requirement::Requirement;

/// Each extra with its requirements, in file order.
type Extras = Vec<(Name, Vec<Requirement>)>;

impl MetadataReader<'_> {
    /// The requirements that are `listed`, then those in `files`, without repeats.
    pub(super) fn requirements(
        &mut self,
        listed: &[Located],
        files: &[Located],
    ) -> Result<Vec<Requirement>> {
        let mut requirements = Vec::new();
        for text in listed.iter().filter(|text| !text.is_empty()) {
            requirements.push(text.parse(Requirement::parse)?);
        }
        for written in files {
            let file = RequirementsFile::read(written, self.paths)?;
            requirements.extend(file.requirements);
            self.files.extend(file.files);
            self.warnings.extend(file.warnings);
        }

        let mut seen = HashSet::new();
        requirements.retain(|requirement| seen.insert(requirement.to_string()));
        Ok(requirements)
    }

    /// The extras of `optional-dependencies` and of `optional-dependencies-file` together.
    pub(super) fn extras(&mut self, table: &MetadataTable) -> Result<Extras> {
        let mut extras = Extras::new();
        for (extra, listed) in &table.fields.optional_dependencies.0 {
            self.add_to_extra(&mut extras, extra, listed, &[])?;
        }
        for (extra, files) in &table.optional_dependencies_file.0 {
            self.add_to_extra(&mut extras, extra, &[], &files.0)?;
        }
        Ok(extras)
    }

    fn add_to_extra(
        &mut self,
        extras: &mut Extras,
        extra: &Located,
        listed: &[Located],
        files: &[Located],
    ) -> Result<()> {
        let name = extra.parse(Name::parse)?;
        let requirements = self.requirements(listed, files)?;

        // Names compare in their normal form, so `a_b` finds `a-b`.
        match extras.iter_mut().find(|(known, _)| *known == name) {
            None => extras.push((name, requirements)),
            Some((known, earlier)) if known.as_str() == name.as_str() => {
                earlier.extend(requirements);
            }
            Some((known, _)) => {
                let message = format!("`{extra}` and `{known}` are one extra");
                return Err(extra.error(message, "merge them"));
            }
        }
        Ok(())
    }
}
