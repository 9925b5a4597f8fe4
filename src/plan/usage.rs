//! What a target's `uses` comes to: its own tables and outside dependencies, followed to the end.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::{Planner, unique};
use crate::detect::{Dependency, is_cuda_library};
use crate::manifest::{
    BuildTarget, BuildTargetKind, CmakeProject, Linkage, Located, Proto, SourceKind,
};

#[derive(Clone)]
pub enum Used<'a> {
    Library(&'a BuildTarget),
    Proto(&'a Proto),
    Cmake(&'a CmakeProject),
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

pub fn has_cuda_sources(target: &BuildTarget) -> bool {
    target
        .sources
        .iter()
        .any(|source| source.kind == SourceKind::Cuda)
}

impl<'a> Planner<'a> {
    pub(super) fn usage(&self, target: &'a BuildTarget) -> Result<Usage<'a>> {
        let mut visited = Vec::new();
        self.visit_uses(target, &mut vec![&target.name], &mut visited)?;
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
        target: &'a BuildTarget,
        trail: &mut Vec<&'a str>,
        visited: &mut Vec<(String, Used<'a>)>,
    ) -> Result<()> {
        let implied = |name: &str| Located {
            value: name.to_owned(),
            place: target.place.clone(),
        };
        let runtime = has_cuda_sources(target).then(|| implied("cudart"));
        for name in target.uses.iter().chain(&runtime).rev() {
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
                Used::Proto(proto) if visited.iter().all(|(known, _)| known != "protobuf") => {
                    let library = Located {
                        value: "protobuf".to_owned(),
                        place: proto.place.clone(),
                    };
                    visited.push((library.to_string(), self.outside(&library)?));
                }
                _ => {}
            }
            visited.push((name.to_string(), used));
        }
        Ok(())
    }

    fn look_up(&self, name: &Located) -> Result<Used<'a>> {
        let settings = self.inputs.settings;
        if let Some(target) = settings.targets.iter().find(|target| target.name == *name) {
            return match target.kind {
                BuildTargetKind::Library(_) => Ok(Used::Library(target)),
                _ => Err(name.error(
                    format!("`{name}` is not a library"),
                    "move the shared code into a [[tool.xbuild.library]]",
                )),
            };
        }
        if let Some(proto) = settings.protos.iter().find(|proto| proto.name == *name) {
            let hint = "add `cpp = \"\"`, or an include prefix, to that table";
            return proto
                .cpp
                .as_ref()
                .map(|_| Used::Proto(proto))
                .ok_or_else(|| name.error(format!("`{name}` generates no C++"), hint));
        }
        settings
            .cmake
            .iter()
            .find(|project| project.name == *name)
            .map_or_else(|| self.outside(name), |project| Ok(Used::Cmake(project)))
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
    pub(super) fn include_dirs(&self, target: &BuildTarget, usage: &Usage) -> Vec<PathBuf> {
        let used = usage.all.iter().flat_map(|used| match used {
            Used::Library(library) => library.include_dirs.clone(),
            Used::Proto(proto) => vec![self.proto_cpp_dir(proto)],
            Used::Cmake(project) => vec![self.cmake_prefix(project).join("include")],
            Used::Outside(found) => found.include_dirs.clone(),
        });
        // A library may include Python.h too. One that does not is compiled once for all Pythons regardless.
        let python = self.inputs.python.include_dirs.iter().cloned();
        unique(
            [self.inputs.dirs.generated.clone()]
                .into_iter()
                .chain(target.include_dirs.clone())
                .chain(used)
                .chain(python),
        )
    }

    /// What other steps write that the target's sources may include.
    pub(super) fn generated_headers(&self, usage: &Usage) -> Vec<PathBuf> {
        let used = usage.all.iter().flat_map(|used| match used {
            Used::Proto(proto) => self.proto_cpp_files(proto, "h"),
            Used::Cmake(project) => vec![self.cmake_prefix(project)],
            _ => Vec::new(),
        });
        self.inputs
            .settings
            .commands
            .iter()
            .flat_map(|command| command.outputs.clone())
            .chain(used)
            .collect()
    }
}
