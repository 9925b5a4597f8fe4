//! The oldest level that a set of binaries runs on, and what keeps it from being older.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::graph::{Graph, Node, Provider};
use super::policy::{Level, Libc, NEVER, Policy, is_glibc_loader};
use super::report::some_of;
use super::rules::Reason;
use super::search::file_name;

/// A demand keeps this many of its symbols, to show where to look, unless it rests on their names.
const SYMBOLS_KEPT: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", content = "name", rename_all = "kebab-case")]
pub enum Need {
    Version(String),
    Library(String),
    /// Symbols of glibc that carry no version, so that only their names tell when they came.
    Unversioned,
    ZlibInternals,
    PackedRelocations,
    /// What only some builds of Python have.
    PythonVariant,
    InstructionSet(String),
}

impl Need {
    fn goes_by_name(&self) -> bool {
        matches!(self, Self::Unversioned | Self::ZlibInternals)
    }
}

/// Something that one file needs of the system.
#[derive(Debug, Clone, Serialize)]
pub struct Demand {
    pub file: String,
    pub needs: Need,
    pub symbols: Vec<String>,
    /// The oldest tag that promises it, if any does.
    pub tag: Option<String>,
    #[serde(skip)]
    pub level: Level,
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match &self.needs {
            Need::Version(name) | Need::Library(name) => name,
            Need::InstructionSet(name) => &format!("an {name} processor"),
            Need::Unversioned => "unversioned symbols that older glibc lacks",
            Need::ZlibInternals => "symbols that not every libz.so.1 exports",
            Need::PackedRelocations => "a loader that knows DT_RELR relocations",
            Need::PythonVariant => "symbols that not every Python exports",
        };
        write!(f, "{} needs {what}", self.file)?;
        if self.symbols.is_empty() {
            Ok(())
        } else {
            write!(f, " ({})", some_of(&self.symbols, 5, ", "))
        }
    }
}

pub struct Grade {
    /// `None` if no level will do.
    pub level: Option<Level>,
    /// All that the oldest level does not promise, the newest first.
    pub demands: Vec<Demand>,
}

impl Grade {
    pub fn of(graph: &Graph, policy: &Policy, checks_isa: bool) -> Result<Self> {
        let demands = graph
            .nodes
            .par_iter()
            .map(|node| demands_of(node, policy, checks_isa))
            .collect::<Vec<_>>();
        let mut demands: Vec<_> = demands
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect();
        drop_provided_symbols(&mut demands, graph)?;
        let release = |demand: &Demand| {
            if let Need::Version(name) = &demand.needs {
                policy.version_level(name)
            } else {
                None
            }
        };
        demands.sort_by_cached_key(|demand| std::cmp::Reverse((demand.level, release(demand))));
        Ok(Self {
            level: policy.level_for(demands.first().map_or(0, |demand| demand.level)),
            demands,
        })
    }

    pub fn above(&self, level: Level) -> impl Iterator<Item = &Demand> {
        self.demands
            .iter()
            .take_while(move |demand| demand.level > level)
    }

    /// The demands that set the level.
    pub fn floor(&self) -> Vec<Demand> {
        let highest = self.demands.first().map(|demand| demand.level);
        self.demands
            .iter()
            .take_while(|demand| Some(demand.level) == highest)
            .cloned()
            .collect()
    }
}

fn demands_of(node: &Node, policy: &Policy, checks_isa: bool) -> Result<Vec<Demand>> {
    let linking = &node.binary.linking;
    let (imports, isa_level) = node
        .binary
        .with_elf(|elf| Ok((elf.imports()?, elf.isa_level()?)))?;
    let from_system = node
        .links
        .iter()
        .filter(|link| matches!(link.to, Provider::Outside(Reason::System, _)));
    let from_system: HashSet<_> = from_system.map(|link| file_name(&link.name)).collect();

    let mut found = BTreeMap::<(Level, Need), BTreeSet<String>>::new();
    let mut add = |level: Option<Level>, need: Need, symbol: Option<&str>| {
        let level = level.map_or(policy.oldest, |level| {
            policy.level_for(level).unwrap_or(NEVER)
        });
        if level > policy.oldest {
            let keeps_all = need.goes_by_name();
            let symbols = found.entry((level, need)).or_default();
            symbols.extend(
                symbol
                    .filter(|_| keeps_all || symbols.len() < SYMBOLS_KEPT)
                    .map(String::from),
            );
        }
    };
    for library in &from_system {
        add(
            policy.library_level(library),
            Need::Library((*library).to_owned()),
            None,
        );
    }
    let mut versions = HashMap::new();
    for need in linking
        .version_needs
        .iter()
        .filter(|need| from_system.contains(file_name(&need.library)))
    {
        // Static thread-local storage and the like tie a file to these, in every release alike.
        if !(is_glibc_loader(&need.library) && need.version == "GLIBC_PRIVATE") {
            let level = policy.version_level(&need.version);
            add(level, Need::Version(need.version.clone()), None);
            versions.insert(need.index, (&need.version, level));
        }
    }
    for import in &imports {
        let name = import.name.as_str();
        if let Some(&(version, level)) = import.version_index.and_then(|index| versions.get(&index))
        {
            // Where manylinux2014 has this version, it has only some of its symbols.
            let of_symbol = policy
                .glibc_symbol_level(name)
                .filter(|_| version == "GLIBC_2.18" && !import.is_weak);
            add(
                level.max(of_symbol),
                Need::Version(version.clone()),
                Some(name),
            );
        }
        if import.is_weak {
            continue;
        }
        if import.version_index.is_none() {
            add(
                policy.glibc_symbol_level(name),
                Need::Unversioned,
                Some(name),
            );
        }
        if from_system.contains("libz.so.1") {
            add(
                policy.zlib_symbol_level(name),
                Need::ZlibInternals,
                Some(name),
            );
        }
        if name.starts_with("PyUnicodeUCS2_")
            || matches!(name, "PyFPE_jbuf" | "PyFPE_dummy" | "PyFPE_counter")
        {
            add(Some(NEVER), Need::PythonVariant, Some(name));
        }
    }
    if linking.has_packed_relocations && policy.libc == Libc::Glibc {
        add(
            policy.version_level("GLIBC_ABI_DT_RELR"),
            Need::PackedRelocations,
            None,
        );
    }
    if checks_isa && isa_level > 1 {
        add(
            Some(NEVER),
            Need::InstructionSet(format!("x86-64-v{isa_level}")),
            None,
        );
    }
    let demand = |((level, needs), symbols): ((Level, Need), BTreeSet<String>)| {
        let tag = (level != NEVER).then(|| policy.tag(level));
        Demand {
            file: node.binary.label.clone(),
            needs,
            symbols: Vec::from_iter(symbols),
            tag,
            level,
        }
    };
    Ok(found.into_iter().map(demand).collect())
}

/// Projects bring their own `strlcpy` or `getrandom`. Such a name asks nothing of the system.
fn drop_provided_symbols(demands: &mut Vec<Demand>, graph: &Graph) -> Result<()> {
    let goes_by_name = |demand: &Demand| demand.needs.goes_by_name();
    let in_doubt: HashSet<_> = demands
        .iter()
        .filter(|it| goes_by_name(it))
        .flat_map(|it| it.symbols.clone())
        .collect();
    if in_doubt.is_empty() {
        return Ok(());
    }
    let outside = graph
        .outside()
        .filter_map(|(.., library)| Some(&*library?.binary));
    let providers: HashMap<_, _> = graph
        .nodes
        .iter()
        .map(|node| &node.binary)
        .chain(outside)
        .map(|it| (&it.label, it))
        .collect();
    let mut provided = HashSet::new();
    for binary in providers.values() {
        provided.extend(binary.with_elf(|elf| elf.exports(|name| in_doubt.contains(name)))?);
    }
    demands.retain_mut(|demand| {
        if goes_by_name(demand) {
            demand.symbols.retain(|symbol| !provided.contains(symbol));
        }
        !(goes_by_name(demand) && demand.symbols.is_empty())
    });
    Ok(())
}
