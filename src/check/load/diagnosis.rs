//! Finds out why a symbol is undefined, by looking for it and for near misses.
//!
//! The search goes outwards: the files that are loaded, the build's objects, the wheel's other
//! binaries, the project's sources, and last the libraries of this machine.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Evidence;
use super::build_facts::BuildFacts;
use super::cause::{Cause, link_name};
use super::locate::{FileId, Home};
use super::near_misses::Inquiry;
use super::process::RootKind;
use super::stable_abi::is_python_symbol;
use super::symbols::Unresolved;
use crate::binary::archive;
use crate::loader::Binary;
use crate::sys::glob;

/// How many symbols of one file, and of how many files, are looked into.
const MAX_SYMBOLS: usize = 30;
const MAX_FILES: usize = 8;

pub struct Diagnosis<'a> {
    evidence: &'a Evidence<'a>,
    files_left: usize,
}

impl<'a> Diagnosis<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        Self {
            evidence,
            files_left: MAX_FILES,
        }
    }

    /// The likely causes of the undefined imports of one file, by symbol.
    pub fn causes<'s>(
        &mut self,
        id: FileId,
        imports: &[&Unresolved<'s>],
    ) -> Result<HashMap<&'s str, Cause>> {
        let Some(first) = imports.first().filter(|_| self.files_left > 0) else {
            return Ok(HashMap::new());
        };
        self.files_left -= 1;
        let Evidence { process, build, .. } = self.evidence;
        let scope = &first.load.scope;
        let mut inquiry = Inquiry::new(imports.iter().take(MAX_SYMBOLS).map(|it| it.symbol));

        if let Some(build) = build {
            self.search_objects(&mut inquiry, build, scope);
        }
        let is_of_system =
            |id: &&FileId| matches!(process.files()[**id].home, Home::System | Home::StandIn);
        for &file in scope.iter().filter(|id| !is_of_system(id)) {
            let binary = process.binary(file);
            let definitions = inquiry.definitions_in(binary)?;
            inquiry.hold_against(&definitions, &binary.path, |definer| Cause::OtherVersion {
                definer,
            });
        }
        for member in process
            .files()
            .members()
            .filter(|it| *it != id && !scope.contains(it))
        {
            let binary = process.binary(member);
            let definitions = inquiry.definitions_in(binary)?;
            inquiry.hold_against(&definitions, &binary.path, |definer| Cause::NotLinked {
                definer,
            });
        }
        if let Some(build) = build {
            search_sources(&mut inquiry, build)?;
        }
        if first.load.is_essential() || build.is_some() {
            self.search_machine(&mut inquiry);
        }
        Ok(inquiry.finish())
    }

    /// Objects show what a stripped binary does not: its hidden symbols, and their sources.
    fn search_objects(&self, inquiry: &mut Inquiry, build: &BuildFacts, scope: &[FileId]) {
        let process = self.evidence.process;
        let objects_of = |id: FileId| {
            let path = &process.binary(id).path;
            build
                .objects_of(path)
                .into_iter()
                .map(move |it| (it.path, path))
        };
        let loaded: HashMap<_, _> = scope.iter().copied().flat_map(objects_of).collect();
        // The linker drops a library that exports nothing which is needed.
        let libraries = process
            .loads
            .iter()
            .filter(|it| it.kind == RootKind::OtherLibrary);
        let in_libraries: HashMap<_, _> = libraries.flat_map(|it| objects_of(it.root)).collect();

        for object in build.objects() {
            if inquiry.is_settled() {
                return;
            }
            let symbols = object.symbols();
            let hidden_in = |library: &str| Cause::Hidden {
                source: object.source.clone(),
                library: library.to_owned(),
            };
            if let Some(library) = loaded.get(object.path) {
                inquiry.hold_against(&symbols.defined, &object.source, |_| hidden_in(library));
                continue;
            }
            if let Some(library) = in_libraries.get(object.path) {
                inquiry.take_exact(&symbols.hidden, || hidden_in(library));
            }
            inquiry.hold_against(&symbols.defined, &object.source, |definer| {
                Cause::NotLinked { definer }
            });
        }
    }

    /// A file that cannot be read explains nothing, and is passed over.
    fn search_machine(&self, inquiry: &mut Inquiry) {
        let Evidence { process, build, .. } = self.evidence;
        let definitions_in = |inquiry: &Inquiry, path: &Path| {
            if inquiry.is_settled() {
                return Vec::new();
            }
            if path.extension().is_some_and(|suffix| suffix == "a") {
                return archive::defined_symbols(path).unwrap_or_default();
            }
            let binary = Binary::of_file(path).ok().flatten();
            binary
                .and_then(|it| inquiry.definitions_in(&it).ok())
                .unwrap_or_default()
        };
        for library in build.iter().flat_map(|build| build.linkable_libraries()) {
            let definitions = definitions_in(inquiry, &library);
            let name = library.display().to_string();
            inquiry.hold_against(&definitions, &name, |_| Cause::LibraryNotLinked {
                library: library.clone(),
            });
        }
        for library in process.locator.distributions.required_libraries() {
            let definitions = definitions_in(inquiry, &library);
            inquiry.take_exact(&definitions, || Cause::LibraryNotLinked {
                library: library.clone(),
            });
        }
        inquiry.explain(|sought| is_python_symbol(sought.symbol).then_some(Cause::NotInThisPython));

        // Several libraries may export a copy of one function. Its own has the shortest name.
        let mut libraries = process.locator.system_libraries();
        libraries.sort_by_key(|path| link_name(path).len());
        // The sanitizers' runtimes wrap functions of many libraries.
        for library in libraries
            .iter()
            .filter(|it| !link_name(it).ends_with("san"))
        {
            let definitions = definitions_in(inquiry, library);
            inquiry.take_exact(&definitions, || Cause::LibraryNotLinked {
                library: as_linked(library),
            });
        }
    }
}

fn search_sources(inquiry: &mut Inquiry, build: &BuildFacts) -> Result<()> {
    if inquiry.is_settled() {
        return Ok(());
    }
    for source in build.uncompiled_sources()? {
        inquiry.explain(|sought| {
            if !source.seems_to_define(&sought.identifier) {
                return None;
            }
            let name = source.name.clone();
            Some(if source.needs_cuda_turned_on {
                Cause::CudaIsOff { source: name }
            } else if source.is_for_other_archs {
                Cause::ForOtherArchs { source: name }
            } else {
                Cause::SourceNotCompiled { source: name }
            })
        });
    }
    Ok(())
}

/// The link beside `library` through which the linker finds it: `libyaml.so` for `libyaml-0.so.2`.
fn as_linked(library: &Path) -> PathBuf {
    let real_path = library.canonicalize().ok();
    let links = glob::expand(library.parent().unwrap_or(library), "lib*.so");
    let link = links
        .into_iter()
        .find(|it| it.canonicalize().ok() == real_path);
    link.unwrap_or_else(|| library.to_owned())
}
