//! Reads build targets: extensions, libraries and executables.
//!
//! The three differ only in how they are named and where they go in the wheel. This file reads
//! that and the keys that they share, and `sources` finds the files to compile and gives each its
//! own flags. `only_archs` leaves out those that are for other GPUs.

mod only_archs;
mod sources;

use std::path::PathBuf;

use anyhow::Result;

use self::only_archs::ArchFilters;
pub use self::sources::is_header;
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
}

impl BuildTargetReader<'_> {
    /// The libraries, then the extensions, then the executables of `root`.
    pub fn read_all(&self, root: RootTable) -> Result<Vec<BuildTarget>> {
        let mut build_targets = Vec::new();
        for table in root.library {
            build_targets.push(self.library(table)?);
        }
        for table in root.extension {
            build_targets.push(self.extension(table)?);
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

    fn extension(&self, table: ExtensionTable) -> Result<BuildTarget> {
        let name = module_name(required(table.name, &table.place, "name")?)?;
        let package = name.rsplit_once('.').map_or("", |(package, _)| package);
        let dest = name.place.holding(package.replace('.', "/"));
        self.build_target(BuildTargetKind::Extension, name, Some(dest), table.common)
    }

    fn executable(&self, table: ExecutableTable) -> Result<BuildTarget> {
        let name = file_name(required(table.name, &table.place, "name")?)?;
        let dest = self.dest(table.dest, &name)?;
        let kind = BuildTargetKind::Executable {
            script: table.script,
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

    /// Reads the keys that every kind of build target has.
    fn build_target(
        &self,
        kind: BuildTargetKind,
        name: Located,
        dest: Option<Located>,
        table: BuildTargetTable,
    ) -> Result<BuildTarget> {
        let mut sources = sources::find(table.sources, &table.place, self.paths)?;
        let mut filters = ArchFilters::new();
        for (glob, per_file) in table.files.0 {
            sources::apply_per_file(&glob, per_file, &mut sources, &mut filters, self.paths)?;
        }

        // The default language counts `.cu` files even with CUDA off, so that all variants agree.
        let standards = LanguageStandards::read(table.std.0)?;
        let language = table
            .language
            .unwrap_or_else(|| default_language(&sources, &standards));
        if !self.cuda {
            drop_cuda_sources(&mut sources, &name)?;
        }
        let left_out_by_archs = self.narrow_archs(&filters, &mut sources, &name)?;

        let mut defines = defines::for_command_line(table.defines)?;
        defines.retain(|_, value| value.is_some());
        Ok(BuildTarget {
            place: table.place,
            kind,
            name,
            dest,
            sources,
            left_out_by_archs,
            language,
            uses: distinct(non_empty(table.uses)),
            include_dirs: self.directories(table.include_dirs),
            library_dirs: self.directories(table.library_dirs),
            libraries: non_empty(table.libraries),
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
            runtime_of: None,
        })
    }

    /// Applies `only-archs` to the sources of the build target `name`, and returns those that it
    /// takes out. A wheel without CUDA has no architectures.
    fn narrow_archs(
        &self,
        filters: &ArchFilters,
        sources: &mut Vec<SourceFile>,
        name: &Located,
    ) -> Result<Vec<PathBuf>> {
        if filters.is_empty() {
            return Ok(Vec::new());
        }
        let (left_out, wheel_is) = if self.cuda {
            let wheel = self.evaluator.wheel_archs()?;
            let left_out = only_archs::apply(filters, &wheel, sources)?;
            (left_out, format!("the wheel is for {}", wheel.list))
        } else {
            let left_out = sources.extract_if(.., |it| filters.contains_key(&it.path));
            (
                left_out.map(|it| it.path).collect(),
                "CUDA is off".to_owned(),
            )
        };
        if sources.is_empty() {
            return Err(name.error(
                format!("`only-archs` leaves `{name}` no sources, since {wheel_is}"),
                "leave it out of such wheels, as with \
                 `when = \"cuda and deps.cuda.archs | only_archs('9.0a')\"`, or change --cuda-archs",
            ));
        }
        Ok(left_out)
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
fn default_language(sources: &[SourceFile], standards: &LanguageStandards) -> WrapperLanguage {
    let is_cxx = |source: &SourceFile| matches!(source.kind, SourceKind::Cxx | SourceKind::Cuda);
    if sources.iter().any(is_cxx) || standards.cxx.is_some() {
        WrapperLanguage::Cxx
    } else {
        WrapperLanguage::C
    }
}

/// Takes the `.cu` files out of the sources of the build target `name`, which must have others.
fn drop_cuda_sources(sources: &mut Vec<SourceFile>, name: &Located) -> Result<()> {
    sources.retain(|source| source.kind != SourceKind::Cuda);
    if sources.is_empty() {
        return Err(name.error(
            format!("`{name}` has only .cu sources, and CUDA is off"),
            "add `when = \"cuda\"` to leave it out of CPU builds, or pass --cuda",
        ));
    }
    Ok(())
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
