//! Reads build targets: extensions, libraries and executables.
//!
//! The three differ only in how they are named and where they go in the wheel. This file reads
//! that and the keys that they share, into which `presets` has already put what they inherit.
//! `sources` finds the files to compile and gives each its own flags, and `each` makes an extension
//! of each of several files. `variant` leaves out the sources that need CUDA, or with `only_archs`
//! other GPUs.

pub mod each;
mod only_archs;
pub mod presets;
mod sources;
mod variant;

use std::mem;
use std::path::PathBuf;

use anyhow::Result;

use self::only_archs::ArchFilters;
pub use self::sources::{is_header, refuse_unmatched_file_keys, unmatched_file_keys};
use super::defines;
use super::expressions::Evaluator;
use super::path_resolver::PathResolver;
use super::paths::wheel_dir;
use super::patterns::symbol_patterns;
use super::place::Located;
use super::settings::{
    BuildTarget, BuildTargetKind, Flags, Linkage, SourceFile, SourceKind, WrapperLanguage,
};
use super::tables::{BuildTargetTable, ExecutableTable, ExtensionTable, LibraryTable, RootTable};
use super::values::{file_name, module_name, non_empty, required};

/// What reading a build target needs to know beside its table.
pub struct BuildTargetReader<'a> {
    pub paths: &'a PathResolver<'a>,
    pub evaluator: &'a Evaluator<'a>,
    /// The `cuda` feature is on.
    pub cuda: bool,
    /// The directory in the wheel for a library or executable without `dest`. `None` if the project
    /// has no package.
    pub default_dest: Option<String>,
    /// The project's packages, by which `each` names its extensions.
    pub packages: &'a [PathBuf],
}

/// What one table says, before that is narrowed to a variant. With `each`, it gives several build
/// targets.
struct Template {
    /// All but the name, `dest`, the sources and the language.
    settings: BuildTarget,
    language: Option<WrapperLanguage>,
    filters: ArchFilters,
}

impl BuildTargetReader<'_> {
    /// The libraries, then the extensions, then the executables of `root`.
    pub fn read_all(&self, root: RootTable) -> Result<Vec<BuildTarget>> {
        let mut build_targets = Vec::new();
        for table in root.library {
            build_targets.push(self.library(table)?);
        }
        for table in root.extension {
            build_targets.extend(self.extensions(table)?);
        }
        for table in root.executable {
            build_targets.push(self.executable(table)?);
        }
        Ok(build_targets)
    }

    fn library(&self, table: LibraryTable) -> Result<BuildTarget> {
        let name = file_name(required(table.name, &table.place, "name")?)?;
        let linkage = table.kind.unwrap_or(Linkage::Shared);
        let dest = match (table.dest, linkage) {
            (None, Linkage::Static) => None,
            (dest, _) => Some(self.dest(dest, &name)?),
        };
        self.build_target(BuildTargetKind::Library(linkage), name, dest, table.common)
    }

    fn extensions(&self, mut table: ExtensionTable) -> Result<Vec<BuildTarget>> {
        let mut extensions = match table.each.take() {
            Some(each) => {
                let patterns = each.place.holding(each.value.0);
                let modules =
                    each::modules(patterns, table.name.as_ref(), self.packages, self.paths)?;
                self.one_for_each(modules, table.common)?
            }
            None => {
                let name = module_name(required(table.name, &table.place, "name")?)?;
                let dest = Some(package_dir(&name));
                vec![self.build_target(BuildTargetKind::Extension, name, dest, table.common)?]
            }
        };
        for extension in &mut extensions {
            extension.is_for_ctypes = table.ctypes;
        }
        Ok(extensions)
    }

    /// An extension for each of `modules` whose file this variant compiles. Each has the table's
    /// `sources` too.
    fn one_for_each(
        &self,
        modules: Vec<each::Module>,
        mut table: BuildTargetTable,
    ) -> Result<Vec<BuildTarget>> {
        let (names, mut sources): (Vec<_>, Vec<_>) =
            modules.into_iter().map(|it| (it.name, it.file)).unzip();
        sources.extend(sources::find_any(
            mem::take(&mut table.sources),
            self.paths,
        )?);
        let template = self.template(BuildTargetKind::Extension, table, &mut sources)?;
        let (files, shared) = sources.split_at(names.len());

        let mut compiled = files.to_vec();
        let left_out = self.narrow_to_variant(&mut compiled, &template.filters)?;
        self.require_sources(&names[0], &compiled, &left_out)?;

        let mut extensions = Vec::new();
        for (name, file) in names.into_iter().zip(files) {
            if compiled.iter().any(|it| it.path == file.path) {
                let others = shared.iter().filter(|it| it.path != file.path);
                let sources = [file].into_iter().chain(others).cloned().collect();
                let dest = Some(package_dir(&name));
                extensions.push(self.instantiate(&template, name, dest, sources)?);
            }
        }
        Ok(extensions)
    }

    fn executable(&self, table: ExecutableTable) -> Result<BuildTarget> {
        let name = file_name(required(table.name, &table.place, "name")?)?;
        let unshipped = table.ship.filter(|it| !it.value);
        let dest = match &unshipped {
            Some(key) if table.script => {
                return Err(key.error("a `script` has to ship", "remove one of the two keys"));
            }
            Some(_) if table.dest.is_none() && self.default_dest.is_none() => ".tools".into(),
            _ => self.dest(table.dest, &name)?,
        };
        let kind = BuildTargetKind::Executable {
            script: table.script,
            ships: unshipped.is_none(),
        };
        self.build_target(kind, name, Some(dest), table.common)
    }

    /// The directory in the wheel of the library or executable `name`, given its `dest` key.
    fn dest(&self, written: Option<Located>, name: &Located) -> Result<Located> {
        match (written, &self.default_dest) {
            (Some(written), _) => wheel_dir(&written),
            (None, Some(package)) => Ok(name.place.holding(package.clone())),
            (None, None) => Err(name.error(
                format!("`{name}` has no `dest`, and there is no package to put it in"),
                "add `dest = \"<its directory in the wheel>\"`",
            )),
        }
    }

    /// The build target of a table that gives just one.
    fn build_target(
        &self,
        kind: BuildTargetKind,
        name: Located,
        dest: Option<Located>,
        mut table: BuildTargetTable,
    ) -> Result<BuildTarget> {
        let mut sources = sources::find(mem::take(&mut table.sources), &table.place, self.paths)?;
        let template = self.template(kind, table, &mut sources)?;
        self.instantiate(&template, name, dest, sources)
    }

    /// Reads the keys that every kind of build target has, and gives `sources` their own settings.
    fn template(
        &self,
        kind: BuildTargetKind,
        table: BuildTargetTable,
        sources: &mut [SourceFile],
    ) -> Result<Template> {
        let mut filters = ArchFilters::new();
        for (glob, per_file) in table.files.0 {
            sources::apply_per_file(&glob, per_file, sources, &mut filters, self.paths)?;
        }
        let standards = LanguageStandards::read(table.std.0)?;
        let mut defines = defines::for_command_line(table.defines)?;
        defines.retain(|_, value| value.is_some());
        let settings = BuildTarget {
            place: table.place,
            kind,
            uses: distinct(non_empty(table.uses)),
            include_dirs: self.directories(table.include_dirs),
            library_dirs: self.directories(table.library_dirs),
            libraries: non_empty(table.libraries),
            whole_archive: distinct(non_empty(table.whole_archive)),
            c_std: standards.c,
            cxx_std: standards.cxx,
            flags: Flags {
                defines,
                cflags: non_empty(table.cflags),
                cxxflags: non_empty(table.cxxflags),
                nvccflags: non_empty(table.nvccflags),
                swigflags: non_empty(table.swigflags),
                cythonflags: non_empty(table.cythonflags),
            },
            ldflags: non_empty(table.ldflags),
            allow_undefined: symbol_patterns(table.allow_undefined)?,
            rdc: table.rdc,
            precompile: table.precompile,
            ..BuildTarget::default()
        };
        Ok(Template {
            settings,
            language: table.language,
            filters,
        })
    }

    /// The build target `name`, with those of `sources` that this variant compiles.
    fn instantiate(
        &self,
        template: &Template,
        name: Located,
        dest: Option<Located>,
        mut sources: Vec<SourceFile>,
    ) -> Result<BuildTarget> {
        // The default language counts `.cu` files even with CUDA off, so that all variants agree.
        let language = template
            .language
            .unwrap_or_else(|| default_language(&sources, &template.settings));
        let left_out_by_archs = self.narrow_to_variant(&mut sources, &template.filters)?;
        self.require_sources(&name, &sources, &left_out_by_archs)?;
        Ok(BuildTarget {
            name,
            dest,
            sources,
            left_out_by_archs,
            language,
            ..template.settings.clone()
        })
    }

    fn directories(&self, written: Vec<Located>) -> Vec<PathBuf> {
        let dirs = non_empty(written);
        dirs.iter().map(|dir| self.paths.absolute(dir)).collect()
    }
}

/// The standards that the `std` key chooses. Of two for one language, the later counts.
#[derive(Default)]
struct LanguageStandards {
    c: Option<Located>,
    cxx: Option<Located>,
}

impl LanguageStandards {
    fn read(written: Vec<Located>) -> Result<Self> {
        let mut standards = Self::default();
        for standard in non_empty(written) {
            let after_dialect = standard
                .strip_prefix("gnu")
                .or_else(|| standard.strip_prefix('c'))
                .unwrap_or_default();
            // A draft has a letter in its year, as `c++2b` does.
            let year = after_dialect.strip_prefix("++").unwrap_or(after_dialect);
            if !matches!(year.as_bytes(), [b'0'..=b'9', b'0'..=b'9' | b'a'..=b'z']) {
                return Err(standard.error(
                    format!("`{standard}` is not a language standard"),
                    "write it as after -std=, such as \"c11\", \"c++17\" or \"gnu++20\"",
                ));
            }

            if after_dialect.starts_with("++") {
                standards.cxx = Some(standard);
            } else {
                standards.c = Some(standard);
            }
        }
        Ok(standards)
    }
}

/// The language of SWIG's and Cython's output, for a build target with no `language` key.
fn default_language(sources: &[SourceFile], settings: &BuildTarget) -> WrapperLanguage {
    let is_cxx = |source: &SourceFile| matches!(source.kind, SourceKind::Cxx | SourceKind::Cuda);
    if sources.iter().any(is_cxx) || settings.cxx_std.is_some() {
        WrapperLanguage::Cxx
    } else {
        WrapperLanguage::C
    }
}

/// The directory in the wheel of the extension with this dotted `name`.
fn package_dir(name: &Located) -> Located {
    let package = name.rsplit_once('.').map_or("", |(package, _)| package);
    name.place.holding(package.replace('.', "/"))
}

/// `names` without repeats. Each stays where it first occurs.
fn distinct(names: Vec<Located>) -> Vec<Located> {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}
