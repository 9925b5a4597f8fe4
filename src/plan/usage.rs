//! What a target's `uses` comes to: its own tables and outside dependencies, followed to the end.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::languages::{self, Exports, GENERATORS};
use super::{Planner, unique};
use crate::detect::{Dependency, is_cuda_library};
use crate::manifest::{BuildTarget, BuildTargetKind, Linkage, Located};

#[derive(Clone)]
pub enum Used<'a> {
    Library(&'a BuildTarget),
    /// A table of a generator, such as protoc or CMake.
    Generated(Exports),
    Outside(Arc<Dependency>),
}

/// Everything that a target builds against, each before what it needs in turn, as a linker wants it.
pub struct Usage<'a> {
    pub all: Vec<Used<'a>>,
    /// Names whose code a library among them already holds.
    pub provided: Vec<String>,
}

impl<'a> Usage<'a> {
    pub fn libraries(&self) -> impl Iterator<Item = &'a BuildTarget> {
        self.all.iter().filter_map(|used| {
            if let Used::Library(library) = used {
                Some(*library)
            } else {
                None
            }
        })
    }

    pub fn static_libraries(&self) -> impl Iterator<Item = &'a BuildTarget> {
        self.libraries()
            .filter(|library| library.kind == BuildTargetKind::Library(Linkage::Static))
    }

    pub fn outside(&self) -> impl Iterator<Item = &Dependency> {
        self.all.iter().filter_map(|used| {
            if let Used::Outside(found) = used {
                Some(&**found)
            } else {
                None
            }
        })
    }
}

impl<'a> Planner<'a> {
    pub(super) fn usage(&self, build_target: &'a BuildTarget) -> Result<Usage<'a>> {
        let mut visited = Vec::new();
        self.visit_uses(build_target, &mut vec![&build_target.name], &mut visited)?;
        let all: Vec<_> = visited.into_iter().rev().map(|(_, used)| used).collect();
        let mut usage = Usage {
            all,
            provided: Vec::new(),
        };
        usage.provided = usage
            .libraries()
            .flat_map(|library| &library.uses)
            .map(|name| name.to_string())
            .collect();
        Ok(usage)
    }

    /// Appends each name after all that it needs. Going backwards keeps the written order once that is reversed.
    fn visit_uses(
        &self,
        build_target: &'a BuildTarget,
        trail: &mut Vec<&'a str>,
        visited: &mut Vec<(String, Used<'a>)>,
    ) -> Result<()> {
        let implied = |name: &str| Located {
            value: name.to_owned(),
            place: build_target.place.clone(),
        };
        let runtimes: Vec<_> = languages::among(&build_target.sources)
            .flat_map(|language| language.implied_uses())
            .map(|name| implied(name))
            .collect();
        for name in build_target.uses.iter().chain(&runtimes).rev() {
            if trail.contains(&name.as_str()) {
                let message = format!(
                    "targets use each other: {} uses {name}",
                    trail.join(" uses ")
                );
                return Err(name.error(message, "move what they share into a third library"));
            }
            if visited.iter().any(|(known, _)| *known == **name) {
                continue;
            }
            let used = self.look_up(name)?;
            match &used {
                Used::Library(library) => {
                    trail.push(&library.name);
                    self.visit_uses(library, trail, visited)?;
                    trail.pop();
                }
                Used::Generated(exports) => {
                    for library in exports.uses.iter().rev() {
                        if visited.iter().all(|(known, _)| *known != **library) {
                            visited.push((library.to_string(), self.outside(library)?));
                        }
                    }
                }
                Used::Outside(_) => {}
            }
            visited.push((name.to_string(), used));
        }
        Ok(())
    }

    fn look_up(&self, name: &Located) -> Result<Used<'a>> {
        let settings = self.inputs.settings;
        if let Some(build_target) = settings
            .targets
            .iter()
            .find(|build_target| build_target.name == *name)
        {
            return match build_target.kind {
                BuildTargetKind::Library(_) => Ok(Used::Library(build_target)),
                _ => Err(name.error(
                    format!("`{name}` is not a library"),
                    "move the shared code into a [[tool.xbuild.library]]",
                )),
            };
        }
        for generator in GENERATORS {
            if let Some(exports) = generator.exports(self, name)? {
                return Ok(Used::Generated(exports));
            }
        }
        self.outside(name)
    }

    fn outside(&self, name: &Located) -> Result<Used<'a>> {
        if is_cuda_library(name) && self.inputs.toolchain.toolkit().is_none() {
            let hint = format!("pass --cuda, or move it to `if.cuda.uses = [\"{name}\"]`");
            return Err(name.error(format!("`{name}` is a CUDA library, and CUDA is off"), hint));
        }
        self.inputs
            .toolchain
            .dependency(name)
            .map(Used::Outside)
            .map_err(|error| name.place.needed(error))
    }

    /// Generated files first, then the target's own directories, so that the project's headers always win.
    pub(super) fn include_dirs(&self, build_target: &BuildTarget, usage: &Usage) -> Vec<PathBuf> {
        let used = usage.all.iter().flat_map(|used| match used {
            Used::Library(library) => library.include_dirs.clone(),
            Used::Generated(exports) => exports.include_dirs.clone(),
            Used::Outside(found) => found.include_dirs.clone(),
        });
        // A library may include Python.h too. One that does not is compiled once for all Pythons regardless.
        let python = self.inputs.python.include_dirs.iter().cloned();
        unique(
            [self.inputs.dirs.generated.clone()]
                .into_iter()
                .chain(build_target.include_dirs.clone())
                .chain(used)
                .chain(python),
        )
    }

    /// What other steps write that the target's sources may include.
    pub(super) fn generated_headers(&self, usage: &Usage) -> Vec<PathBuf> {
        let used = usage.all.iter().flat_map(|used| match used {
            Used::Generated(exports) => exports.after.clone(),
            _ => Vec::new(),
        });
        GENERATORS
            .iter()
            .flat_map(|generator| generator.outputs_for_all(self))
            .chain(used)
            .collect()
    }
}
