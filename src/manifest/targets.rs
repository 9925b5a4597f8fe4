//! Extensions, libraries and executables.

use std::path::Path;

use anyhow::Result;

use super::defines;
use super::inputs::FileKind;
use super::paths::{Finder, Match, Selector, required, wheel_dir};
use super::patterns::compile;
use super::place::Located;
use super::settings::{
    BuildTarget, BuildTargetKind, Flags, Linkage, Source, SourceKind, WrapperLanguage,
};
use super::tables::{PerFileTable, RootTable, TargetTable};
use crate::spec::entry_points::is_dotted_identifier;
use crate::sys::glob::{self, Wildcards};

/// Files that a glob such as `native/*` passes over.
const HEADER_SUFFIXES: [&str; 11] = [
    "h", "hh", "hpp", "hxx", "h++", "cuh", "inl", "inc", "pxd", "pxi", "swg",
];

pub struct TargetReader<'a> {
    pub finder: &'a Finder<'a>,
    pub cuda: bool,
    /// The first package's directory in the wheel.
    pub default_dest: Option<String>,
}

impl TargetReader<'_> {
    pub fn read_all(&self, tables: RootTable) -> Result<Vec<BuildTarget>> {
        let mut targets = Vec::new();
        for table in tables.library {
            let name = file_name(required(table.name, &table.place, "name")?)?;
            let linkage = table.kind.unwrap_or(Linkage::Shared);
            let dest = match (table.dest, linkage) {
                (None, Linkage::Static) => None,
                (dest, _) => Some(self.dest(dest, &name)?),
            };
            targets.push(BuildTarget {
                kind: BuildTargetKind::Library(linkage),
                dest,
                ..self.read(name, table.target)?
            });
        }
        for table in tables.extension {
            let name = module_name(required(table.name, &table.place, "name")?)?;
            let package = name.rsplit_once('.').map_or("", |(package, _)| package);
            let dest = Some(name.place.holding(package.replace('.', "/")));
            targets.push(BuildTarget {
                kind: BuildTargetKind::Extension,
                dest,
                ..self.read(name, table.target)?
            });
        }
        for table in tables.executable {
            let name = file_name(required(table.name, &table.place, "name")?)?;
            let dest = Some(self.dest(table.dest, &name)?);
            let kind = BuildTargetKind::Executable {
                script: table.script,
            };
            targets.push(BuildTarget {
                kind,
                dest,
                ..self.read(name, table.target)?
            });
        }
        Ok(targets)
    }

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

    fn read(&self, name: Located, table: TargetTable) -> Result<BuildTarget> {
        let mut sources = self.sources(&table)?;
        for (glob, settings) in table.files.0 {
            self.apply_per_file(&glob, settings, &mut sources)?;
        }
        let (c_std, cxx_std) = standards(table.std.0)?;
        let has_cxx = sources
            .iter()
            .any(|source| matches!(source.kind, SourceKind::Cxx | SourceKind::Cuda));
        let language = table.language.unwrap_or(if has_cxx || cxx_std.is_some() {
            WrapperLanguage::Cxx
        } else {
            WrapperLanguage::C
        });
        sources.retain(|source| self.cuda || source.kind != SourceKind::Cuda);
        if sources.is_empty() {
            let hint = "add `when = \"cuda\"` to leave it out of CPU builds, or pass --cuda";
            return Err(name.error(
                format!("`{name}` has only .cu sources, and CUDA is off"),
                hint,
            ));
        }
        let mut defines = defines::for_command_line(table.defines)?;
        defines.retain(|_, value| value.is_some());
        let mut uses: Vec<Located> = Vec::new();
        for name in table.uses.into_iter().filter(|name| !name.is_empty()) {
            if !uses.contains(&name) {
                uses.push(name);
            }
        }
        let dirs = |dirs: Vec<Located>| {
            dirs.iter()
                .filter(|dir| !dir.is_empty())
                .map(|dir| self.finder.absolute(dir))
                .collect()
        };
        Ok(BuildTarget {
            place: table.place,
            name,
            sources,
            language,
            uses,
            include_dirs: dirs(table.include_dirs),
            library_dirs: dirs(table.library_dirs),
            libraries: words(table.libraries),
            c_std,
            cxx_std,
            flags: Flags {
                defines,
                cflags: words(table.cflags),
                cxxflags: words(table.cxxflags),
                nvccflags: words(table.nvccflags),
                swigflags: words(table.swigflags),
                cythonflags: words(table.cythonflags),
            },
            ldflags: words(table.ldflags),
            rdc: table.rdc,
            precompile: table.precompile,
            ..BuildTarget::default()
        })
    }

    fn sources(&self, table: &TargetTable) -> Result<Vec<Source>> {
        let patterns: Vec<Located> = table
            .sources
            .iter()
            .filter(|pattern| !pattern.is_empty())
            .cloned()
            .collect();
        let mut sources = Vec::new();
        for Match { path, glob_base } in self.finder.expand_sources(&patterns)? {
            let shown = path
                .strip_prefix(self.finder.root)
                .unwrap_or(&path)
                .display();
            let is_header = path
                .extension()
                .is_some_and(|suffix| HEADER_SUFFIXES.iter().any(|it| suffix == *it));
            match SourceKind::of(&path) {
                Some(kind) => sources.push(Source {
                    path: path.value,
                    kind,
                    ..Source::default()
                }),
                None if is_header && glob_base.is_some() => {}
                None if is_header => {
                    let hint = "remove it: headers are tracked on their own, and found through `include-dirs`";
                    return Err(path.error(format!("`{shown}` is a header, not a source"), hint));
                }
                None if self.finder.kind(&path) == Some(FileKind::Directory) => {
                    return Err(path.error(
                        format!("`{shown}` is a directory"),
                        format!("write `{shown}/*.cc`"),
                    ));
                }
                None => {
                    let hint = "sources end in .c, .cc, .cpp, .cxx, .cu, .S, .pyx or .i; `!glob` leaves files out";
                    return Err(path.error(format!("xbuild cannot compile `{shown}`"), hint));
                }
            }
        }
        if sources.is_empty() {
            return Err(table.place.error(
                "this target has no sources",
                "list the files to compile in `sources`",
            ));
        }
        Ok(sources)
    }

    fn apply_per_file(
        &self,
        glob: &Located,
        settings: PerFileTable,
        sources: &mut [Source],
    ) -> Result<()> {
        let selector = self.finder.selector(glob, glob)?;
        let by_name = (!glob.contains('/'))
            .then(|| compile(glob, glob))
            .transpose()?;
        let is_chosen = |path: &Path| {
            let name = path.file_name().unwrap_or_default();
            selector.matches(path)
                || by_name
                    .as_ref()
                    .is_some_and(|glob| glob::matches(glob, name, Wildcards::WithinName))
        };
        // A match on disk is a source that some other set of features compiles.
        let anywhere = || compile(&format!("**/{glob}"), glob);
        if !sources.iter().any(|source| is_chosen(&source.path)) {
            let on_disk = match by_name {
                Some(_) => self.finder.matching(&Selector {
                    base: self.finder.root.into(),
                    glob: Some(anywhere()?),
                }),
                None => self.finder.matching(&selector),
            };
            if on_disk?.is_empty() {
                return Err(glob.error(
                    format!("`{glob}` matches no file"),
                    "write it as in `sources`",
                ));
            }
        }
        let defines = defines::for_command_line(settings.defines)?;
        let archs: Vec<_> = settings
            .archs
            .0
            .into_iter()
            .filter(|arch| !arch.is_empty())
            .collect();
        for source in sources.iter_mut().filter(|source| is_chosen(&source.path)) {
            source.flags.defines.extend(defines.clone());
            source.flags.cflags.extend(words(settings.cflags.clone()));
            source
                .flags
                .cxxflags
                .extend(words(settings.cxxflags.clone()));
            source
                .flags
                .nvccflags
                .extend(words(settings.nvccflags.clone()));
            source
                .flags
                .swigflags
                .extend(words(settings.swigflags.clone()));
            source
                .flags
                .cythonflags
                .extend(words(settings.cythonflags.clone()));
            if !archs.is_empty() {
                source.archs.clone_from(&archs);
            }
        }
        Ok(())
    }
}

/// Drops the empty strings that optional variables leave behind.
pub fn words(mut words: Vec<String>) -> Vec<String> {
    words.retain(|word| !word.is_empty());
    words
}

pub fn module_name(name: Located) -> Result<Located> {
    if !is_dotted_identifier(&name) {
        return Err(name.error(
            format!("`{name}` is not a module's name"),
            "write it as it is imported: `demo._core`",
        ));
    }
    Ok(name)
}

/// A name that becomes a file or directory of its own.
pub fn file_name(name: Located) -> Result<Located> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+.".contains(c);
    if name.is_empty() || name.starts_with(['.', '-']) || !name.chars().all(is_plain) {
        let hint = "use letters, digits and `_-+.`; a directory goes in `dest`";
        return Err(name.error(format!("`{name}` cannot be used as a name"), hint));
    }
    Ok(name)
}

/// The standards for C and for C++.
fn standards(written: Vec<Located>) -> Result<(Option<Located>, Option<Located>)> {
    let (mut c, mut cxx) = (None, None);
    for standard in written.into_iter().filter(|standard| !standard.is_empty()) {
        let rest = standard
            .strip_prefix("gnu")
            .or_else(|| standard.strip_prefix('c'))
            .unwrap_or_default();
        let year = rest.strip_prefix("++").unwrap_or(rest);
        if !matches!(year.as_bytes(), [b'0'..=b'9', b'0'..=b'9' | b'a'..=b'z']) {
            let hint = "write it as after -std=, such as \"c11\", \"c++17\" or \"gnu++20\"";
            return Err(standard.error(format!("`{standard}` is not a language standard"), hint));
        }
        *(if rest.starts_with("++") {
            &mut cxx
        } else {
            &mut c
        }) = Some(standard.clone());
    }
    Ok((c, cxx))
}
