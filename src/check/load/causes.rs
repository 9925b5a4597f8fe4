//! Finds out why a symbol is undefined, by looking for it and for near misses.
//!
//! The search goes outwards: the files that are loaded, the build's objects, the wheel's other
//! binaries, the project's sources, and last the libraries of this machine.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Evidence;
use super::build_facts::BuildFacts;
use super::locate::{FileId, Home};
use super::process::RootKind;
use super::stable_abi::is_python_symbol;
use super::symbols::Unresolved;
use crate::binary::archive;
use crate::binary::demangle::{
    demangle, identifier, is_mangled, qualified_name, spelled_for_any_abi,
};
use crate::loader::Binary;
use crate::sys::glob;

/// How many symbols of one file, and of how many files, are looked into.
const MAX_SYMBOLS: usize = 30;
const MAX_FILES: usize = 8;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// `definer` has it under the other `std::string` ABI.
    OtherStringAbi {
        definer: String,
        has_new_abi: bool,
    },
    DefinedAsC {
        definer: String,
    },
    DefinedAsCxx {
        definer: String,
    },
    OtherSignature {
        definer: String,
        signature: String,
    },
    OtherVersion {
        definer: String,
    },
    Hidden {
        source: String,
        library: String,
    },
    /// A source or a binary of the project has it, and is not linked in.
    NotLinked {
        definer: String,
    },
    LibraryNotLinked {
        library: PathBuf,
    },
    /// Importing that distribution may put the symbol into the process.
    InRequiredDistribution {
        library: PathBuf,
    },
    SourceNotCompiled {
        source: String,
    },
    CudaIsOff {
        source: String,
    },
    NoKeyFunction,
    NotInThisPython,
    Unknown,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherStringAbi { definer, has_new_abi } => write!(
                f,
                "{definer} has it for the other C++ string ABI; compile with -D_GLIBCXX_USE_CXX11_ABI={}",
                u8::from(*has_new_abi)
            ),
            Self::DefinedAsC { definer } => write!(f, "{definer} defines it as a C function; declare it `extern \"C\"` where C++ uses it"),
            Self::DefinedAsCxx { definer } => write!(f, "{definer} defines it as a C++ function; declare it `extern \"C\"` there"),
            Self::OtherSignature { definer, signature } => write!(
                f,
                "{definer} has `{signature}`; make the declaration agree, or build against the headers of that version"
            ),
            Self::OtherVersion { definer } => write!(f, "{definer} has it under another symbol version; link with the library that is loaded"),
            Self::Hidden { source, library } => write!(
                f,
                "{source} defines it, and {library} does not export it; give it `__attribute__((visibility(\"default\")))`"
            ),
            Self::NotLinked { definer } => write!(f, "{definer} defines it, and is not linked in; add it to `sources`, or its target to `libraries`"),
            Self::LibraryNotLinked { library } => write!(
                f,
                "{} has it; add \"{}\" to `libraries`",
                library.display(),
                link_name(library)
            ),
            Self::InRequiredDistribution { library } => write!(
                f,
                "{} has it; link that, or list the symbol in `allow-undefined` if importing that package supplies it",
                library.display()
            ),
            Self::SourceNotCompiled { source } => write!(
                f,
                "{source} seems to define it; add that to `sources`, or see which condition leaves it out"
            ),
            Self::CudaIsOff { source } => write!(
                f,
                "{source} seems to define it, and is left out because CUDA is off; pass --cuda, or guard the use with a define under `if.cuda`"
            ),
            Self::NoKeyFunction => f.write_str(
                "the class's first virtual function is defined nowhere, or in code that was compiled with -fno-rtti",
            ),
            Self::NotInThisPython => f.write_str(
                "this Python has no such symbol; the code is for another version, or was compiled with another's headers",
            ),
            Self::Unknown => f.write_str(
                "link the library or add the source that defines it; if the process supplies it, list it in `allow-undefined`",
            ),
        }
    }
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

/// What `-l` takes for a library: `z` for `libz.so.1`.
fn link_name(library: &Path) -> String {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    let stem = name
        .split_once(".so")
        .map_or(name.trim_end_matches(".a"), |(stem, _)| stem);
    stem.strip_prefix("lib").unwrap_or(stem).to_owned()
}

pub struct Diagnosis<'a> {
    evidence: &'a Evidence<'a>,
    files_left: usize,
}

/// The symbols of one file, as far as they have been explained.
struct Inquiry<'a> {
    open: Vec<Sought<'a>>,
    causes: HashMap<&'a str, Cause>,
}

struct Sought<'a> {
    symbol: &'a str,
    identifier: String,
    qualified_name: String,
}

/// How a definition relates to a symbol that is sought. The closest comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Same,
    OtherStringAbi { has_new_abi: bool },
    DefinedAsC,
    DefinedAsCxx,
    OtherSignature(String),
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
            if inquiry.open.is_empty() {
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
            if inquiry.open.is_empty() {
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
            inquiry.take_exact(&definitions, || Cause::InRequiredDistribution {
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
    if inquiry.open.is_empty() {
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
            } else {
                Cause::SourceNotCompiled { source: name }
            })
        });
    }
    Ok(())
}

impl<'a> Inquiry<'a> {
    fn new(symbols: impl Iterator<Item = &'a str>) -> Self {
        let open = symbols.map(|symbol| Sought {
            symbol,
            identifier: identifier(symbol),
            qualified_name: qualified_name(symbol),
        });
        Self {
            open: open.collect(),
            causes: HashMap::new(),
        }
    }

    /// The exports of `binary` that could be like an open symbol.
    fn definitions_in(&self, binary: &Binary) -> Result<Vec<String>> {
        binary.with_elf(|elf| {
            let mut mentioned = Vec::new();
            for sought in &self.open {
                if elf.mentions(&sought.identifier)? {
                    mentioned.push(sought.identifier.as_str());
                }
            }
            if mentioned.is_empty() {
                return Ok(Vec::new());
            }
            elf.exports(|name| mentioned.iter().any(|it| name.contains(it)))
        })
    }

    fn explain(&mut self, cause_of: impl Fn(&Sought) -> Option<Cause>) {
        self.open.retain(|sought| match cause_of(sought) {
            Some(cause) => {
                self.causes.insert(sought.symbol, cause);
                false
            }
            None => true,
        });
    }

    /// Explains the symbols that are among `definitions`.
    fn take_exact(&mut self, definitions: &[String], cause: impl Fn() -> Cause) {
        self.explain(|sought| {
            definitions
                .iter()
                .any(|it| it == sought.symbol)
                .then(&cause)
        });
    }

    /// Explains the symbols that are among `definitions`, and those that just miss one.
    fn hold_against(
        &mut self,
        definitions: &[String],
        definer: &str,
        if_same: impl Fn(String) -> Cause,
    ) {
        self.explain(|sought| {
            let closest = definitions
                .iter()
                .filter_map(|it| sought.likeness(it))
                .min()?;
            let definer = definer.to_owned();
            Some(match closest {
                Likeness::Same => if_same(definer),
                Likeness::OtherStringAbi { has_new_abi } => Cause::OtherStringAbi {
                    definer,
                    has_new_abi,
                },
                Likeness::DefinedAsC => Cause::DefinedAsC { definer },
                Likeness::DefinedAsCxx => Cause::DefinedAsCxx { definer },
                Likeness::OtherSignature(signature) => Cause::OtherSignature { definer, signature },
            })
        });
    }

    fn finish(mut self) -> HashMap<&'a str, Cause> {
        let is_of_class = |symbol: &str| ["_ZTV", "_ZTI"].iter().any(|it| symbol.starts_with(it));
        self.explain(|sought| is_of_class(sought.symbol).then_some(Cause::NoKeyFunction));
        self.causes
    }
}

impl Sought<'_> {
    fn likeness(&self, definition: &str) -> Option<Likeness> {
        if definition == self.symbol {
            return Some(Likeness::Same);
        }
        if !definition.contains(&self.identifier) {
            return None;
        }

        match (is_mangled(self.symbol), is_mangled(definition)) {
            (true, false) => (definition == self.qualified_name).then_some(Likeness::DefinedAsC),
            (false, true) => {
                (qualified_name(definition) == self.symbol).then_some(Likeness::DefinedAsCxx)
            }
            (true, true) if qualified_name(definition) == self.qualified_name => Some(
                if spelled_for_any_abi(definition) == spelled_for_any_abi(self.symbol) {
                    Likeness::OtherStringAbi {
                        has_new_abi: definition.contains("cxx11"),
                    }
                } else {
                    Likeness::OtherSignature(demangle(definition))
                },
            ),
            _ => None,
        }
    }
}
