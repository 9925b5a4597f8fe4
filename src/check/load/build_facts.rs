//! What xbuild knows of a wheel that it has just built: which sources went into each binary, and
//! which did not.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use regex_lite::Regex;

use super::members::is_named_like_library;
use crate::binary::objects::ObjectSymbols;
use crate::manifest::SourceKind;
use crate::plan::{Artifact, DATA_DIR, Graph, Kind, Step};
use crate::sys::glob;
use crate::sys::lists::unique;
use crate::target::Platform;

/// How much of a source is searched for a definition.
const MAX_READ: u64 = 4 << 20;

pub struct BuildFacts<'a> {
    pub platform: Platform,
    pub graph: &'a Graph,
    pub artifacts: &'a [Artifact],
    /// Where the linker looked for libraries, besides the system's directories.
    pub library_dirs: Vec<PathBuf>,
    pub has_cuda: bool,
    /// The sources that `only-archs` leaves out.
    pub left_out_by_archs: Vec<PathBuf>,
    /// Lists the project's files. It is called only to explain a missing symbol.
    pub list_project_files: &'a dyn Fn() -> Result<Vec<PathBuf>>,
}

/// An object file that the build compiled.
pub(super) struct Object<'a> {
    pub path: &'a Path,
    /// Its source, as messages spell it.
    pub source: String,
}

impl Object<'_> {
    /// Nothing for an object that is not on disk, as when its link came from the cache.
    pub fn symbols(&self) -> ObjectSymbols {
        ObjectSymbols::of_file(self.path).unwrap_or_default()
    }
}

/// A source in the project that no step of the plan compiles.
pub(super) struct UncompiledSource {
    pub name: String,
    pub needs_cuda_turned_on: bool,
    pub is_for_other_archs: bool,
    text: String,
}

impl UncompiledSource {
    /// Whether a line begins the definition of a function or variable of this name.
    pub fn seems_to_define(&self, identifier: &str) -> bool {
        if !self.text.contains(identifier) {
            return false;
        }
        let name = regex_lite::escape(identifier);
        let function = format!(r"^[^\n(=;/]*\b{name}\s*\([^;{{}}]*\{{");
        let variable = format!(r"^\w[^\n(=;/]*\b{name}\b[^\n(;]*=");
        let label = format!(r"^{name}:");
        Regex::new(&format!("(?m){function}|{variable}|{label}"))
            .is_ok_and(|it| it.is_match(&self.text))
    }
}

impl BuildFacts<'_> {
    /// What the findings depend on, as part of a cache key. Causes are never cached.
    pub(super) fn identity(&self) -> impl Hash + '_ {
        (
            self.platform,
            &self.library_dirs,
            self.asks_for_executable_stack(),
        )
    }

    pub(super) fn asks_for_executable_stack(&self) -> bool {
        let asks = |word: &String| word.ends_with("execstack") && !word.ends_with("noexecstack");
        self.steps(Kind::Link)
            .any(|step| step.command.iter().any(asks))
    }

    fn steps(&self, kind: Kind) -> impl Iterator<Item = &Step> {
        self.graph
            .steps
            .iter()
            .filter(move |step| step.kind == kind)
    }

    fn object_of<'s>(&self, step: &'s Step) -> Option<Object<'s>> {
        Some(Object {
            path: step.outputs.first()?,
            source: self.graph.roots.spell(step.inputs.first()?),
        })
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        self.steps(Kind::Compile)
            .filter_map(|step| self.object_of(step))
    }

    /// The objects that are linked into a member, those of its static libraries too.
    pub(super) fn objects_of(&self, member: &str) -> Vec<Object<'_>> {
        let mut producers = HashMap::new();
        for step in &self.graph.steps {
            producers.extend(step.outputs.iter().map(|output| (output, step)));
        }
        let is_member = |it: &&Artifact| {
            it.to == member || (it.to.starts_with(DATA_DIR) && member.ends_with(&it.to))
        };
        let mut pending: Vec<_> = self
            .artifacts
            .iter()
            .filter(is_member)
            .map(|it| &it.from)
            .collect();
        let mut objects = Vec::new();
        while let Some(path) = pending.pop() {
            let Some(step) = producers.remove(path) else {
                continue;
            };
            if step.kind == Kind::Compile {
                objects.extend(self.object_of(step));
            } else if step.kind == Kind::Link {
                let is_another_library = |input: &PathBuf| {
                    is_named_like_library(&input.to_string_lossy())
                        && producers
                            .get(input)
                            .is_some_and(|it| it.owner != step.owner)
                };
                pending.extend(
                    step.inputs
                        .iter()
                        .filter(|input| !is_another_library(input)),
                );
            }
        }
        objects
    }

    /// The sources of `member` that use any of `symbols`.
    pub(super) fn sources_that_want(&self, member: &str, symbols: &[&str]) -> Vec<String> {
        let wants = |object: &Object| {
            let undefined = object.symbols().undefined;
            undefined.iter().any(|it| symbols.contains(&it.as_str()))
        };
        let mut sources: Vec<_> = self
            .objects_of(member)
            .into_iter()
            .filter(wants)
            .map(|it| it.source)
            .collect();
        sources.sort();
        sources
    }

    /// The shared and static libraries in the directories that the linker was given.
    pub(super) fn linkable_libraries(&self) -> Vec<PathBuf> {
        let in_dir =
            |dir: &PathBuf| ["lib*.so", "lib*.a"].map(|pattern| glob::expand(dir, pattern));
        unique(self.library_dirs.iter().flat_map(in_dir).flatten())
    }

    /// The sources that the plan leaves out, each read when it is its turn. What a CMake project
    /// compiles is not in the plan, so its sources are among them.
    pub(super) fn uncompiled_sources(&self) -> Result<impl Iterator<Item = UncompiledSource>> {
        let compiled: HashSet<_> = self
            .graph
            .steps
            .iter()
            .filter_map(|step| step.inputs.first())
            .collect();
        // Those that are known to be left out come first, and may be generated or ignored.
        let files = [self.left_out_by_archs.clone(), (self.list_project_files)()?];
        let files = unique(files.concat()).into_iter();
        Ok(files.filter_map(move |path| {
            let kind = SourceKind::of(&path).filter(|_| !compiled.contains(&path))?;
            let mut bytes = Vec::new();
            std::fs::File::open(&path)
                .ok()?
                .take(MAX_READ)
                .read_to_end(&mut bytes)
                .ok()?;
            let is_for_other_archs = self.left_out_by_archs.contains(&path);
            Some(UncompiledSource {
                is_for_other_archs,
                name: self.graph.roots.spell(&path),
                needs_cuda_turned_on: (kind == SourceKind::Cuda || is_for_other_archs)
                    && !self.has_cuda,
                text: String::from_utf8_lossy(&bytes).into_owned(),
            })
        }))
    }
}
