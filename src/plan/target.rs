//! Extensions, libraries and executables: from their sources to what is linked.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;

use super::usage::{Usage, Used};
use super::{Planner, unique};
use crate::manifest::{BuildTarget, BuildTargetKind, Flags, Source, SourceKind};

/// What all sources of a target share.
pub struct Scope<'a> {
    pub target: &'a BuildTarget,
    pub usage: Usage<'a>,
    pub include_dirs: Vec<PathBuf>,
    /// Generated files that must be there before anything compiles.
    pub after: Vec<PathBuf>,
}

/// The last part of an extension's name. SWIG's proxy module takes the plain name, so its binary gets an underscore.
pub fn module_name(target: &BuildTarget) -> String {
    let last = target.name.rsplit('.').next().unwrap_or_default();
    let is_swig = target
        .sources
        .iter()
        .any(|source| source.kind == SourceKind::Swig);
    if is_swig && !last.starts_with('_') {
        format!("_{last}")
    } else {
        last.to_owned()
    }
}

impl<'a> Planner<'a> {
    pub(super) fn target(&mut self, target: &'a BuildTarget) -> Result<()> {
        if target.kind == BuildTargetKind::Extension {
            self.inputs.python.require_headers()?;
            self.warn_of_newer_headers();
        }
        let usage = self.usage(target)?;
        let (include_dirs, after) = (
            self.include_dirs(target, &usage),
            self.generated_headers(&usage),
        );
        let mut scope = Scope {
            target,
            usage,
            include_dirs,
            after,
        };
        self.refuse_shadowed_headers(&scope)?;
        let mut sources = Vec::new();
        for source in &target.sources {
            let generated = match source.kind {
                SourceKind::Swig => self.swig(&scope, source)?,
                SourceKind::Cython => self.cython(&mut scope, source)?,
                _ => {
                    sources.push(source.clone());
                    continue;
                }
            };
            // Generated code includes headers as if it stood where its source does.
            scope.include_dirs = unique(
                scope
                    .include_dirs
                    .into_iter()
                    .chain(source.path.parent().map(Into::into)),
            );
            let kind = SourceKind::of(&generated).unwrap_or(SourceKind::C);
            sources.push(Source {
                path: generated,
                kind,
                ..source.clone()
            });
        }
        sources.extend(self.borrowed_sources(&scope.usage));
        let mut shortcuts = self.precompile(&scope, &sources)?;
        let compile = |source: &Source| match source.kind {
            SourceKind::Cuda => self.compile_cuda(&scope, source),
            _ => self.compile(&scope, source, shortcuts.remove(&source.path)),
        };
        let objects = sources.iter().map(compile).collect::<Result<_>>()?;
        self.link(&scope, &sources, objects)
    }

    /// The headers of 3.12 and of early 3.13 take `None` to be immortal, whatever `Py_LIMITED_API` says.
    fn warn_of_newer_headers(&mut self) {
        let (version, Some(oldest)) = (&self.inputs.python.version, &self.inputs.settings.abi3)
        else {
            return;
        };
        if oldest.value < (3, 12) && ((3, 12)..(3, 14)).contains(&version.pair()) {
            self.warn(format!(
                "with the headers of Python {version}, Py_RETURN_NONE may miscount references before 3.12; \
                 build this abi3 wheel with --python {}.{}",
                oldest.0, oldest.1
            ));
        }
    }

    /// Code that comes with what is used, such as protoc's output or nanobind's runtime.
    fn borrowed_sources(&self, usage: &Usage) -> Vec<Source> {
        let source = |path: PathBuf, flags: &[String]| {
            let flags = Flags {
                cflags: flags.to_vec(),
                cxxflags: flags.to_vec(),
                ..Flags::default()
            };
            Source {
                kind: SourceKind::of(&path).unwrap_or(SourceKind::Cxx),
                path,
                flags,
                archs: Vec::new(),
            }
        };
        let of = |used: &Used| match used {
            Used::Proto(proto) if !usage.provided.contains(&proto.name) => self
                .proto_cpp_files(proto, "cc")
                .into_iter()
                .map(|path| source(path, &[]))
                .collect(),
            Used::Outside(found) if !usage.provided.contains(&found.name) => found
                .sources
                .iter()
                .map(|extra| source(extra.path.clone(), &extra.flags))
                .collect(),
            _ => Vec::new(),
        };
        usage.all.iter().flat_map(of).collect()
    }

    /// Each as `NAME=value`. A later table overrides an earlier one, so nothing is defined twice.
    pub(super) fn defines(&self, scope: &Scope, source: &Source) -> Vec<String> {
        let mut defines = IndexMap::new();
        if scope.target.kind == BuildTargetKind::Extension {
            let limit = self
                .inputs
                .settings
                .abi3
                .iter()
                .map(|oldest| format!("0x{:02X}{:02X}0000", oldest.0, oldest.1));
            defines.extend(limit.map(|version| ("Py_LIMITED_API".to_owned(), Some(version))));
            let macros = scope
                .usage
                .outside()
                .filter_map(|found| found.extension_name_macro.clone());
            defines.extend(macros.map(|name| (name, Some(module_name(scope.target)))));
        }
        defines.extend(
            scope
                .target
                .flags
                .defines
                .clone()
                .into_iter()
                .chain(source.flags.defines.clone()),
        );
        defines
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name}={}", value?)))
            .collect()
    }
}

impl Scope<'_> {
    /// The C++ standard as written, raised to what `uses` needs. `None` leaves it to the compiler.
    pub fn cxx_standard(&self) -> Option<String> {
        let of_libraries = self
            .usage
            .libraries()
            .filter_map(|library| year(library.cxx_std.as_ref()?));
        let needed = self
            .usage
            .outside()
            .filter_map(|found| found.min_cxx_std)
            .chain(of_libraries)
            .max();
        let Some(written) = &self.target.cxx_std else {
            // Never below what current compilers default to.
            return needed.map(|needed| format!("gnu++{}", needed.max(17)));
        };
        match (needed, written.split_once("++")) {
            (Some(needed), Some((dialect, _))) if year(written) < Some(needed) => {
                Some(format!("{dialect}++{needed}"))
            }
            _ => Some(written.to_string()),
        }
    }
}

/// 17 for `c++17` and `gnu++1z`. `None` before 2011.
fn year(standard: &str) -> Option<u32> {
    let drafts = [
        ("0x", 11),
        ("1y", 14),
        ("1z", 17),
        ("2a", 20),
        ("2b", 23),
        ("2c", 26),
    ];
    let (_, name) = standard.split_once("++")?;
    let draft = drafts
        .iter()
        .find(|(draft, _)| *draft == name)
        .map(|(_, year)| *year);
    draft
        .or(name.parse().ok())
        .filter(|year| (11..98).contains(year))
}
