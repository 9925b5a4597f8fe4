//! Extensions, libraries and executables: translates and compiles their sources, then links them.

use std::collections::HashMap;
use std::iter;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::languages::{self, GENERATORS, PrecompiledHeaders, Produces};
use super::linked_into::LinkedInto;
use super::usage::{Usage, Used};
use super::{Planner, unique};
use crate::detect::Standard;
use crate::manifest::{BuildTarget, BuildTargetKind, Flags, SourceFile, SourceKind};

/// What all sources of a build target share.
pub struct BuildTargetContext<'a> {
    pub build_target: &'a BuildTarget,
    pub usage: Usage<'a>,
    pub linked_into: LinkedInto,
    /// The include path, in order, without the compiler's and the CUDA toolkit's directories.
    pub include_dirs: Vec<PathBuf>,
    /// Generated files that must be there before anything compiles.
    pub after: Vec<PathBuf>,
    /// The precompiled headers of each source that has some, by the source's path.
    pub precompiled_headers: HashMap<PathBuf, PrecompiledHeaders>,
}

impl<'a> BuildTargetContext<'a> {
    /// The build targets whose objects end up in the binary: this one and its static libraries.
    pub fn linked_in(&self) -> impl Iterator<Item = &'a BuildTarget> {
        iter::once(self.build_target).chain(self.usage.static_libraries())
    }

    /// The value of `-std=` for C++. `None` leaves it to the compiler.
    pub fn cxx_standard(&self) -> Option<String> {
        let oldest = self.oldest_cxx_standard();
        match &self.build_target.cxx_std {
            // A name that only the compiler knows stays as it is.
            Some(written) if Standard::parse(written).is_none() => Some(written.to_string()),
            Some(_) => Some(oldest?.to_string()),
            // Current compilers default to gnu++17, and a library's minimum must not lower that.
            None => Some(format!("gnu++{}", oldest?.year.max(2017) % 100)),
        }
    }

    /// The C++ standard as written, raised to what `uses` needs. `None` if neither has a say.
    pub fn oldest_cxx_standard(&self) -> Option<Standard> {
        let written_for = |it: &BuildTarget| Standard::parse(it.cxx_std.as_ref()?);
        let of_libraries = self.usage.libraries().filter_map(written_for);
        let of_dependencies = self.usage.outside().filter_map(|it| it.min_cxx_std);
        let written = written_for(self.build_target);
        let is_gnu = written.as_ref().is_some_and(|it| it.is_gnu);
        let newest = of_dependencies
            .map(Standard::iso_cxx)
            .chain(of_libraries.filter(|it| it.year >= 2011))
            .chain(written)
            .max_by_key(|it| it.year)?;
        Some(newest.with_gnu(is_gnu))
    }
}

/// The name of an extension's binary: the last part of its own, unless a language changes that.
pub fn module_name(build_target: &BuildTarget) -> String {
    let last = build_target.name.rsplit('.').next().unwrap_or_default();
    languages::among(&build_target.sources)
        .find_map(|language| language.module_name(last))
        .unwrap_or_else(|| last.to_owned())
}

impl<'a> Planner<'a> {
    /// Adds every step of one build target.
    pub(super) fn add_build_target(
        &mut self,
        build_target: &'a BuildTarget,
        linked_into: LinkedInto,
    ) -> Result<()> {
        if build_target.kind == BuildTargetKind::Extension && !build_target.is_for_ctypes {
            self.inputs.python.require_headers()?;
            self.warn_of_immortal_none();
        }
        let usage = self.resolve_uses(build_target)?;
        let mut context = BuildTargetContext {
            build_target,
            include_dirs: self.include_dirs(build_target, &usage),
            after: self.generated_prerequisites(&usage),
            usage,
            linked_into,
            precompiled_headers: HashMap::new(),
        };
        self.refuse_shadowed_headers(&context)?;

        let mut sources = self.translate_sources(&mut context)?;
        sources.extend(sources_from_uses(&context.usage));
        for language in languages::among(&sources) {
            language.prepare(self, &mut context, &sources)?;
        }

        let mut objects = Vec::new();
        for source in &sources {
            objects.push(languages::of(source.kind).add_steps(self, &mut context, source)?);
        }
        self.add_link_step(&context, &sources, objects)
    }

    /// Adds the steps of languages such as Cython, which translate. Returns the build target's
    /// sources, with each translated one replaced by its translation.
    fn translate_sources(&mut self, context: &mut BuildTargetContext) -> Result<Vec<SourceFile>> {
        let mut sources = Vec::new();
        for source in &context.build_target.sources {
            let language = languages::of(source.kind);
            if language.produces() == Produces::Object {
                sources.push(source.clone());
                continue;
            }
            let translation = language.add_steps(self, context, source)?;

            // Generated code includes headers as if it stood where its source does.
            if let Some(dir) = source.path.parent()
                && !context.include_dirs.iter().any(|known| known == dir)
            {
                context.include_dirs.push(dir.to_owned());
            }
            sources.push(SourceFile {
                kind: SourceKind::of(&translation).unwrap_or(SourceKind::C),
                path: translation,
                ..source.clone()
            });
        }
        Ok(sources)
    }

    /// The include path of a build target. The project's headers come first, so that they win.
    pub(super) fn include_dirs(&self, build_target: &BuildTarget, usage: &Usage) -> Vec<PathBuf> {
        let mut dirs = vec![self.inputs.dirs.generated.clone()];
        dirs.extend_from_slice(&build_target.include_dirs);
        for used in &usage.all {
            dirs.extend_from_slice(match used {
                Used::Library(library) => &library.include_dirs,
                Used::Generated(exports) => &exports.include_dirs,
                Used::Outside(dependency) => &dependency.include_dirs,
            });
        }
        // A library may include Python.h too. One that does not is compiled once for all Pythons.
        dirs.extend_from_slice(&self.inputs.python.include_dirs);
        unique(dirs)
    }

    /// The outputs of generators that a build target's sources may include.
    fn generated_prerequisites(&self, usage: &Usage) -> Vec<PathBuf> {
        let mut outputs = Vec::new();
        for generator in GENERATORS {
            outputs.extend(generator.outputs_for_all(self));
        }
        for used in &usage.all {
            if let Used::Generated(exports) = used {
                outputs.extend_from_slice(&exports.after);
            }
        }
        outputs
    }

    /// Warns if an abi3 wheel for a Python before 3.12 is built with the headers of 3.12 or 3.13.
    /// Those may take `None` to be immortal, whatever `Py_LIMITED_API` says.
    fn warn_of_immortal_none(&mut self) {
        let Some(oldest) = &self.inputs.settings.abi3 else {
            return;
        };
        let version = &self.inputs.python.version;
        if oldest.value < (3, 12) && ((3, 12)..(3, 14)).contains(&version.pair()) {
            let (major, minor) = oldest.value;
            self.warn(format!(
                "with the headers of Python {version}, Py_RETURN_NONE may miscount references \
                 before 3.12; build this abi3 wheel with --python {major}.{minor}"
            ));
        }
    }
}

/// The sources that come with what is used, such as protoc's output or nanobind's runtime.
fn sources_from_uses(usage: &Usage) -> Vec<SourceFile> {
    let mut sources = Vec::new();
    for used in &usage.all {
        match used {
            Used::Generated(exports) if !usage.is_compiled_into_library(&exports.name) => {
                for path in &exports.sources {
                    sources.push(source_with_flags(path, &[]));
                }
            }
            Used::Outside(dependency) if !usage.is_compiled_into_library(&dependency.name) => {
                for extra in &dependency.sources {
                    sources.push(source_with_flags(&extra.path, &extra.flags));
                }
            }
            _ => {}
        }
    }
    sources
}

fn source_with_flags(path: &Path, flags: &[String]) -> SourceFile {
    SourceFile {
        path: path.to_owned(),
        kind: SourceKind::of(path).unwrap_or(SourceKind::Cxx),
        flags: Flags {
            cflags: flags.to_vec(),
            cxxflags: flags.to_vec(),
            ..Flags::default()
        },
        ..SourceFile::default()
    }
}
