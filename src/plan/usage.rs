//! Resolves a build target's `uses`, transitively, to what CMake calls its usage requirements.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;

use super::Planner;
use super::languages::{self, Exports, GENERATORS};
use crate::detect::Dependency;
use crate::manifest::{BuildTarget, BuildTargetKind, Linkage, Located};
use crate::spec::library_request::LibraryRequest;

/// What one name in `uses` stands for.
pub enum Used<'a> {
    /// A library that the project builds.
    Library(&'a BuildTarget),
    /// A table of a generator, such as protoc or CMake.
    Generated(Exports),
    /// A library that is installed outside the project.
    Outside(Arc<Dependency>),
}

/// Everything that a build target uses, directly or through its libraries.
pub struct Usage<'a> {
    /// Each thing used comes before those that it needs in turn, as a linker wants it.
    pub all: Vec<Used<'a>>,
}

impl<'a> Usage<'a> {
    /// The project's own libraries that are used.
    pub fn libraries(&self) -> impl Iterator<Item = &'a BuildTarget> {
        self.all.iter().filter_map(|used| match used {
            Used::Library(library) => Some(*library),
            _ => None,
        })
    }

    pub fn static_libraries(&self) -> impl Iterator<Item = &'a BuildTarget> {
        self.libraries()
            .filter(|library| library.kind == BuildTargetKind::Library(Linkage::Static))
    }

    /// The installed libraries that are used.
    pub fn outside(&self) -> impl Iterator<Item = &Dependency> {
        self.all.iter().filter_map(|used| match used {
            Used::Outside(dependency) => Some(&**dependency),
            _ => None,
        })
    }

    /// Whether torch or TensorFlow is used, whose headers dwarf any source.
    pub fn has_framework(&self) -> bool {
        self.outside().any(Dependency::is_framework)
    }

    /// Whether the sources that come with `dependency` are in a shared library of their own.
    pub fn has_shared_runtime(&self, dependency: &Dependency) -> bool {
        self.libraries()
            .any(|library| library.runtime_of.as_ref() == Some(&dependency.name))
    }

    /// Whether one of the project's libraries uses `name` too, and so holds its code already.
    pub fn is_compiled_into_library(&self, name: &str) -> bool {
        self.libraries()
            .flat_map(|library| &library.uses)
            .any(|used| used.as_str() == name)
    }
}

impl<'a> Planner<'a> {
    pub(super) fn resolve_uses(&self, build_target: &'a BuildTarget) -> Result<Usage<'a>> {
        let mut resolver = Resolver::new(self);
        resolver.visit(build_target)?;
        Ok(resolver.finish())
    }

    /// Resolves the `uses` of a table that is no build target.
    pub(super) fn resolve_names(&self, names: &[Located]) -> Result<Usage<'a>> {
        let mut resolver = Resolver::new(self);
        resolver.visit_names(names)?;
        Ok(resolver.finish())
    }

    /// Those of `names` that stand for no table of the project.
    pub(super) fn outside_names(&self, names: &[Located]) -> Vec<Located> {
        let settings = self.inputs.settings;
        let is_outside = |name: &&Located| !settings.table_names().any(|own| own == *name);
        names.iter().filter(is_outside).cloned().collect()
    }
}

/// A depth-first search through `uses`.
struct Resolver<'p, 'a> {
    planner: &'p Planner<'a>,
    /// The names of the build targets that are being visited, outermost first.
    ancestors: Vec<&'a str>,
    /// What each name stands for, in post-order: after all that it needs.
    resolved: IndexMap<String, Used<'a>>,
}

impl<'p, 'a> Resolver<'p, 'a> {
    fn new(planner: &'p Planner<'a>) -> Self {
        Self {
            planner,
            ancestors: Vec::new(),
            resolved: IndexMap::new(),
        }
    }

    fn finish(self) -> Usage<'a> {
        let all = self.resolved.into_values().rev().collect();
        Usage { all }
    }

    fn visit(&mut self, build_target: &'a BuildTarget) -> Result<()> {
        self.ancestors.push(&build_target.name);
        self.visit_names(&direct_uses(build_target))?;
        self.ancestors.pop();
        Ok(())
    }

    fn visit_names(&mut self, names: &[Located]) -> Result<()> {
        // The result is reversed in the end, so going backwards keeps the order as written.
        for name in names.iter().rev() {
            self.refuse_cycle(name)?;
            if self.resolved.contains_key(name.as_str()) {
                continue;
            }
            let used = self.look_up(name)?;
            match &used {
                Used::Library(library) => self.visit(library)?,
                Used::Generated(exports) => self.visit_exports(exports)?,
                Used::Outside(_) => {}
            }
            self.resolved.insert(name.to_string(), used);
        }
        Ok(())
    }

    fn visit_exports(&mut self, exports: &Exports) -> Result<()> {
        for name in exports.uses.iter().rev() {
            if !self.resolved.contains_key(name.as_str()) {
                let used = self.look_up_outside(name)?;
                self.resolved.insert(name.to_string(), used);
            }
        }
        Ok(())
    }

    fn refuse_cycle(&self, name: &Located) -> Result<()> {
        if !self.ancestors.contains(&name.as_str()) {
            return Ok(());
        }
        let chain = self.ancestors.join(" uses ");
        Err(name.error(
            format!("targets use each other: {chain} uses {name}"),
            "move what they share into a third library",
        ))
    }

    /// What `name` stands for. The project's own tables win over installed libraries.
    fn look_up(&self, name: &Located) -> Result<Used<'a>> {
        let build_targets = &self.planner.inputs.settings.targets;
        if let Some(build_target) = build_targets.iter().find(|it| it.name == *name) {
            return match build_target.kind {
                BuildTargetKind::Library(_) => Ok(Used::Library(build_target)),
                _ => Err(name.error(
                    format!("`{name}` is not a library"),
                    "move the shared code into a [[tool.xbuild.library]]",
                )),
            };
        }
        for generator in GENERATORS {
            if let Some(exports) = generator.exports(self.planner, name)? {
                return Ok(Used::Generated(exports));
            }
        }
        self.look_up_outside(name)
    }

    fn look_up_outside(&self, name: &Located) -> Result<Used<'a>> {
        let toolchain = self.planner.inputs.toolchain;
        let is_bare_name = LibraryRequest::split(name).is_some_and(|it| it.versions.is_empty());
        if is_bare_name && toolchain.toolkit().is_none() {
            return Err(name.error(
                format!("`{name}` is a CUDA library, and CUDA is off"),
                format!("pass --cuda, or move it to `if.cuda.uses = [\"{name}\"]`"),
            ));
        }
        match toolchain.dependency(name) {
            Ok(dependency) => Ok(Used::Outside(dependency)),
            Err(error) => Err(name.place.annotate_error(error)),
        }
    }
}

/// The names in a build target's `uses`, and then those that its languages imply.
fn direct_uses(build_target: &BuildTarget) -> Vec<Located> {
    let mut names = build_target.uses.clone();
    for language in languages::among(&build_target.sources) {
        for &name in language.implied_uses() {
            names.push(Located {
                value: name.to_owned(),
                place: build_target.place.clone(),
            });
        }
    }
    names
}
