//! The oldest level that a set of binaries runs on, and what keeps it from being older.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::link_graph::{LinkGraph, LinkedFile};
use crate::binary::elf::Import;
use crate::loader::file_name;
use crate::loader::outside::OutsideReason;
use crate::loader::policy::{Level, NEVER, Policy};
use crate::manifest::RepairOptions;
use crate::sys::lists::abbreviate;
use crate::target::Libc;

/// How many symbols a requirement keeps as examples of where to look.
const SYMBOLS_KEPT: usize = 32;

/// Something that not every system has.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", content = "name", rename_all = "kebab-case")]
pub enum SystemFeature {
    /// A symbol version, such as `GLIBC_2.25`.
    Version(String),
    Library(String),
    /// Symbols of glibc that carry no version, so that only their names tell when they came.
    Unversioned,
    ZlibInternals,
    PackedRelocations,
    /// Symbols that only some builds of Python have.
    PythonVariant,
    InstructionSet(String),
}

impl SystemFeature {
    /// Whether only the names of symbols point to this feature, so that another file may be what
    /// provides them.
    fn is_inferred_from_names(&self) -> bool {
        matches!(self, Self::Unversioned | Self::ZlibInternals)
    }
}

/// One file's need of a feature of the system.
#[derive(Debug, Clone, Serialize)]
pub struct SystemRequirement {
    pub file: String,
    #[serde(rename = "needs")]
    pub feature: SystemFeature,
    /// The imports that cause it.
    pub symbols: Vec<String>,
    /// The oldest tag that promises the feature, if any does.
    pub tag: Option<String>,
    #[serde(skip)]
    pub level: Level,
}

impl fmt::Display for SystemRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match &self.feature {
            SystemFeature::Version(name) | SystemFeature::Library(name) => name,
            SystemFeature::InstructionSet(name) => &format!("an {name} processor"),
            SystemFeature::Unversioned => "unversioned symbols that older glibc lacks",
            SystemFeature::ZlibInternals => "symbols that not every libz.so.1 exports",
            SystemFeature::PackedRelocations => "a loader that knows DT_RELR relocations",
            SystemFeature::PythonVariant => "symbols that not every Python exports",
        };
        write!(f, "{} needs {what}", self.file)?;
        if !self.symbols.is_empty() {
            write!(f, " ({})", abbreviate(&self.symbols, 5, ", "))?;
        }
        Ok(())
    }
}

/// How old a system the files of a repaired wheel can run on.
pub struct Compatibility {
    /// The oldest level that has all that they need. `None` if no level does.
    pub level: Option<Level>,
    /// All that the oldest level does not promise, the newest first.
    requirements: Vec<SystemRequirement>,
}

impl Compatibility {
    pub fn of(graph: &LinkGraph, policy: &Policy, options: &RepairOptions) -> Result<Self> {
        let of_file = |file| requirements_of(file, policy, options);
        // Collected first, so that the same input always gives the same error.
        let by_file: Vec<_> = graph.files.par_iter().map(of_file).collect();
        let mut requirements = Vec::new();
        for found in by_file {
            requirements.extend(found?);
        }
        drop_provided_symbols(&mut requirements, graph)?;

        // Within one level, the newest version comes first, as the one to tell the user about.
        requirements.sort_by_cached_key(|it| {
            let release = match &it.feature {
                SystemFeature::Version(name) => policy.version_level(name),
                _ => None,
            };
            Reverse((it.level, release))
        });
        let highest = requirements.first().map_or(0, |it| it.level);
        Ok(Self {
            level: policy.level_for(highest),
            requirements,
        })
    }

    /// The requirements that `level` does not meet.
    pub fn above(&self, level: Level) -> impl Iterator<Item = &SystemRequirement> {
        let newest_first = self.requirements.iter();
        newest_first.take_while(move |it| it.level > level)
    }

    /// The requirements that set the level.
    pub fn floor(&self) -> Vec<SystemRequirement> {
        let highest = self.requirements.first().map(|it| it.level);
        self.requirements
            .iter()
            .take_while(|it| Some(it.level) == highest)
            .cloned()
            .collect()
    }
}

fn requirements_of(
    file: &LinkedFile,
    policy: &Policy,
    options: &RepairOptions,
) -> Result<Vec<SystemRequirement>> {
    let binary = &file.binary;
    let (imports, isa_level) = binary.with_elf(|elf| Ok((elf.imports()?, elf.isa_level()?)))?;

    let mut scan = FileScan::new(file, policy);
    scan.add_libraries_and_versions();
    for import in &imports {
        scan.add_import(import);
    }
    if binary.linking.has_packed_relocations && policy.libc == Libc::Glibc {
        let level = policy.version_level("GLIBC_ABI_DT_RELR");
        scan.add(level, SystemFeature::PackedRelocations, None);
    }
    if isa_level > 1 && !options.disable_isa_ext_check {
        let feature = SystemFeature::InstructionSet(format!("x86-64-v{isa_level}"));
        scan.add(Some(NEVER), feature, None);
    }
    Ok(scan.finish())
}

/// Collects the requirements of one file.
struct FileScan<'a> {
    file: &'a LinkedFile,
    policy: &'a Policy,
    /// The needed libraries that the tag promises.
    system_libraries: HashSet<&'a str>,
    /// The versions needed from those, with their levels, by `Import::version_index`.
    versions: HashMap<u16, (&'a str, Option<Level>)>,
    /// Each feature with its level, and the symbols that call for it.
    found: BTreeMap<(Level, SystemFeature), BTreeSet<String>>,
}

impl<'a> FileScan<'a> {
    fn new(file: &'a LinkedFile, policy: &'a Policy) -> Self {
        let from_system = file
            .outside()
            .filter(|it| it.reason == OutsideReason::System);
        Self {
            file,
            policy,
            system_libraries: from_system.map(|it| it.name).collect(),
            versions: HashMap::new(),
            found: BTreeMap::new(),
        }
    }

    /// Records a feature that systems have from level `since`, unless all have it. `None` stands
    /// for a feature that the policy does not restrict.
    fn add(&mut self, since: Option<Level>, feature: SystemFeature, symbol: Option<&str>) {
        let Some(since) = since else {
            return;
        };
        let level = self.policy.level_for(since).unwrap_or(NEVER);
        if level <= self.policy.oldest {
            return;
        }

        let keeps_every_symbol = feature.is_inferred_from_names();
        let symbols = self.found.entry((level, feature)).or_default();
        if let Some(symbol) = symbol
            && (keeps_every_symbol || symbols.len() < SYMBOLS_KEPT)
        {
            symbols.insert(symbol.to_owned());
        }
    }

    fn add_libraries_and_versions(&mut self) {
        for library in self.system_libraries.clone() {
            let level = self.policy.library_level(library);
            self.add(level, SystemFeature::Library(library.to_owned()), None);
        }
        for need in &self.file.binary.linking.version_needs {
            // Static thread-local storage and the like cause this one, in every release alike.
            let is_loaders_own =
                Libc::is_glibc_loader(&need.library) && need.version == "GLIBC_PRIVATE";
            if self.system_libraries.contains(file_name(&need.library)) && !is_loaders_own {
                let level = self.policy.version_level(&need.version);
                self.add(level, SystemFeature::Version(need.version.clone()), None);
                self.versions.insert(need.index, (&need.version, level));
            }
        }
    }

    fn add_import(&mut self, import: &Import) {
        let policy = self.policy;
        let name = import.name.as_str();
        let version = import.version_index.and_then(|it| self.versions.get(&it));
        if let Some(&(version, mut level)) = version {
            // Where manylinux2014 has this version, it has only some of its symbols.
            if version == "GLIBC_2.18" && !import.is_weak {
                level = level.max(policy.glibc_symbol_level(name));
            }
            self.add(level, SystemFeature::Version(version.into()), Some(name));
        }
        if import.is_weak {
            return;
        }

        if import.version_index.is_none() {
            let level = policy.glibc_symbol_level(name);
            self.add(level, SystemFeature::Unversioned, Some(name));
        }
        if self.system_libraries.contains("libz.so.1") {
            let level = policy.zlib_symbol_level(name);
            self.add(level, SystemFeature::ZlibInternals, Some(name));
        }
        if name.starts_with("PyUnicodeUCS2_")
            || matches!(name, "PyFPE_jbuf" | "PyFPE_dummy" | "PyFPE_counter")
        {
            self.add(Some(NEVER), SystemFeature::PythonVariant, Some(name));
        }
    }

    fn finish(self) -> Vec<SystemRequirement> {
        let mut requirements = Vec::new();
        for ((level, feature), symbols) in self.found {
            requirements.push(SystemRequirement {
                file: self.file.binary.path.clone(),
                feature,
                symbols: Vec::from_iter(symbols),
                tag: (level != NEVER).then(|| self.policy.tag(level).to_string()),
                level,
            });
        }
        requirements
    }
}

/// Projects bring their own `strlcpy` or `getrandom`. Such a symbol asks nothing of the system.
fn drop_provided_symbols(
    requirements: &mut Vec<SystemRequirement>,
    graph: &LinkGraph,
) -> Result<()> {
    let in_doubt: HashSet<String> = requirements
        .iter()
        .filter(|it| it.feature.is_inferred_from_names())
        .flat_map(|it| it.symbols.clone())
        .collect();
    if in_doubt.is_empty() {
        return Ok(());
    }

    let inside = graph.files.iter().map(|file| &file.binary);
    let outside = graph.outside().filter_map(|it| Some(&*it.found?.binary));
    let by_path: HashMap<_, _> = inside.chain(outside).map(|it| (&it.path, it)).collect();
    let mut provided = HashSet::new();
    for binary in by_path.values() {
        provided.extend(binary.with_elf(|elf| elf.exports(|name| in_doubt.contains(name)))?);
    }

    for requirement in requirements.iter_mut() {
        if requirement.feature.is_inferred_from_names() {
            requirement.symbols.retain(|it| !provided.contains(it));
        }
    }
    requirements.retain(|it| !(it.feature.is_inferred_from_names() && it.symbols.is_empty()));
    Ok(())
}
