//! `dependency` tables, which say how to find a library that has no `.pc` file.
//!
//! An `auto` feature may go by such a library, so they are read before the features are decided.

use std::path::PathBuf;

use anyhow::Result;

use super::Manifest;
use super::expressions::{Evaluator, as_identifier};
use super::inputs::Facts;
use super::place::Located;
use super::tables::DependencyTable;
use super::values::{file_name, non_empty, required};
use crate::spec::library_request::LibraryRequest;
use crate::spec::version::{VersionSpecifiers, parse_specifiers};
use crate::sys::paths::normalize;
use crate::target::FrameworkKind;

const TOO_EARLY_HINT: &str = "a dependency table is read before the features, so it can read only \
    env, python, platform, editable and dirs.source; its library is looked for only where it is used";

/// How to find a library. It has `cmake`, `header` or both.
#[derive(Debug, Clone, Hash)]
pub struct DeclaredLibrary {
    pub name: String,
    pub cmake: Option<CmakePackage>,
    pub header: Option<LibraryHeader>,
    pub versions: Option<VersionSpecifiers>,
    pub root: Option<PathBuf>,
}

#[derive(Debug, Clone, Hash)]
pub struct CmakePackage {
    pub name: String,
    pub components: Vec<String>,
    pub targets: Vec<String>,
}

#[derive(Debug, Clone, Hash)]
pub struct LibraryHeader {
    /// Its path below an include directory.
    pub path: String,
    pub libraries: Vec<String>,
    pub version_macros: Vec<String>,
}

impl Manifest {
    /// The libraries of the `dependency` tables. None of them is looked for yet.
    pub fn declared_libraries(&self, facts: &Facts) -> Result<Vec<DeclaredLibrary>> {
        let evaluator = Evaluator::with_facts(self, facts, TOO_EARLY_HINT);
        let mut libraries: Vec<DeclaredLibrary> = Vec::new();
        for table in evaluator.read_root(&["dependency"])?.dependency {
            let name = file_name(required(table.name.clone(), &table.place, "name")?)?;
            self.check_name(&name, &libraries)?;
            libraries.push(self.declared_library(name.value, table)?);
        }
        Ok(libraries)
    }

    fn check_name(&self, name: &Located, earlier: &[DeclaredLibrary]) -> Result<()> {
        if LibraryRequest::split(name).is_some() || FrameworkKind::named(name).is_some() {
            return Err(name.error(
                format!("xbuild finds `{name}` itself, since the wheel's variant depends on it"),
                "remove this table, or give it another name",
            ));
        }
        let identifier = as_identifier(name);
        let is_taken = earlier
            .iter()
            .any(|it| as_identifier(&it.name) == identifier)
            || self
                .strings_in_named_tables("name")
                .contains(&name.as_str());
        if is_taken {
            return Err(name.error(format!("`{name}` names two tables"), "rename one"));
        }
        let has_versions = |entry: &&str| {
            let rest = entry.strip_prefix(name.as_str()).unwrap_or_default();
            rest.trim_start().starts_with(['<', '>', '=', '!', '~'])
        };
        match self
            .strings_in_named_tables("uses")
            .into_iter()
            .find(has_versions)
        {
            Some(entry) => Err(name.error(
                format!("`uses` has `{entry}`, but only this table can choose the version"),
                format!("set `version` here, and write \"{name}\" in `uses`"),
            )),
            None => Ok(()),
        }
    }

    fn declared_library(&self, name: String, table: DependencyTable) -> Result<DeclaredLibrary> {
        let given = |key: Option<Located>| key.filter(|it| !it.is_empty());
        let cmake = given(table.cmake);
        let header = given(table.header);
        let version = given(table.version);
        if cmake.is_none() && header.is_none() {
            return Err(table.place.error(
                format!("this table does not say how to find `{name}`"),
                "add `cmake` or `header`; a library with a .pc file needs no table",
            ));
        }
        if let Some(header) = header.as_ref().filter(|it| it.starts_with('/')) {
            let hint = "write it as in an #include, and its directory as `root`";
            return Err(header.error(format!("`{header}` is an absolute path"), hint));
        }
        let components = only_with(table.components, "components", &cmake, "cmake")?;
        let targets = only_with(table.targets, "targets", &cmake, "cmake")?;
        let libraries = only_with(table.libraries, "libraries", &header, "header")?;
        let version_macros = only_with(table.version_macros, "version-macros", &header, "header")?;
        if let (Some(version), Some(_), []) = (&version, &header, &version_macros[..]) {
            return Err(version.error(
                "nothing tells the version of a library that is found by its header",
                "add `version-macros`, such as [\"X_VERSION_MAJOR\", \"X_VERSION_MINOR\"]",
            ));
        }

        Ok(DeclaredLibrary {
            name,
            cmake: cmake.map(|name| CmakePackage {
                name: name.value,
                components,
                targets,
            }),
            header: header.map(|path| LibraryHeader {
                path: path.value,
                libraries,
                version_macros,
            }),
            versions: version.map(|it| it.parse(parse_specifiers)).transpose()?,
            root: given(table.root).map(|it| normalize(&self.root().join(it.value))),
        })
    }
}

/// The items of the list `key`, which means something only beside the key `other_key`.
fn only_with(
    list: Vec<Located>,
    key: &str,
    other: &Option<Located>,
    other_key: &str,
) -> Result<Vec<String>> {
    let list = non_empty(list);
    if let (Some(first), None) = (list.first(), other) {
        return Err(first.error(
            format!("`{key}` is read only with `{other_key}`"),
            format!("add `{other_key}`, or remove `{key}`"),
        ));
    }
    Ok(list.into_iter().map(|it| it.value).collect())
}
