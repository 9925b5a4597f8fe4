//! Extensions, libraries and executables: from their sources to what is linked.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;

use super::languages::{self, PrecompiledHeaders, Produces};
use super::usage::{Usage, Used};
use super::{Planner, unique};
use crate::manifest::{BuildTarget, BuildTargetKind, Flags, Source, SourceKind};

/// What all sources of a target share.
pub struct BuildTargetContext<'a> {
    pub build_target: &'a BuildTarget,
    pub usage: Usage<'a>,
    pub include_dirs: Vec<PathBuf>,
    /// Generated files that must be there before anything compiles.
    pub after: Vec<PathBuf>,
    /// By the path of each source that has some.
    pub precompiled_headers: HashMap<PathBuf, PrecompiledHeaders>,
}

/// The name of an extension's binary: the last part of its own, unless a language changes that.
pub fn module_name(build_target: &BuildTarget) -> String {
    let last = build_target.name.rsplit('.').next().unwrap_or_default();
    languages::among(&build_target.sources)
        .find_map(|language| language.module_name(last))
        .unwrap_or_else(|| last.to_owned())
}

impl<'a> Planner<'a> {
    pub(super) fn build_target(&mut self, build_target: &'a BuildTarget) -> Result<()> {
        if build_target.kind == BuildTargetKind::Extension {
            self.inputs.python.require_headers()?;
            self.warn_of_newer_headers();
        }
        let usage = self.usage(build_target)?;
        let (include_dirs, after) = (
            self.include_dirs(build_target, &usage),
            self.generated_headers(&usage),
        );
        let mut context = BuildTargetContext {
            build_target,
            usage,
            include_dirs,
            after,
            precompiled_headers: HashMap::new(),
        };
        self.refuse_shadowed_headers(&context)?;
        let mut sources = Vec::new();
        for source in &build_target.sources {
            let language = languages::of(source.kind);
            if language.produces() == Produces::Object {
                sources.push(source.clone());
                continue;
            }
            let generated = language.add_steps(self, &mut context, source)?;
            // Generated code includes headers as if it stood where its source does.
            context.include_dirs = unique(
                context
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
        sources.extend(self.borrowed_sources(&context.usage));
        for language in languages::among(&sources) {
            language.prepare(self, &mut context, &sources)?;
        }
        let mut objects = Vec::new();
        for source in &sources {
            objects.push(languages::of(source.kind).add_steps(self, &mut context, source)?);
        }
        self.link(&context, &sources, objects)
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
            Used::Generated(exports) if !usage.provided.contains(&exports.name) => exports
                .sources
                .iter()
                .map(|path| source(path.clone(), &[]))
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
    pub(super) fn defines(&self, context: &BuildTargetContext, source: &Source) -> Vec<String> {
        let mut defines = IndexMap::new();
        if context.build_target.kind == BuildTargetKind::Extension {
            let limit = self
                .inputs
                .settings
                .abi3
                .iter()
                .map(|oldest| format!("0x{:02X}{:02X}0000", oldest.0, oldest.1));
            defines.extend(limit.map(|version| ("Py_LIMITED_API".to_owned(), Some(version))));
            let macros = context
                .usage
                .outside()
                .filter_map(|found| found.extension_name_macro.clone());
            defines.extend(macros.map(|name| (name, Some(module_name(context.build_target)))));
        }
        defines.extend(
            context
                .build_target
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

impl BuildTargetContext<'_> {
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
        let Some(written) = &self.build_target.cxx_std else {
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
