//! What each manylinux and musllinux level promises. The facts are in `policy.toml`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use anyhow::Result;
use serde::Deserialize;

use crate::sys::error::{failure, usage};

/// The minor version of the C library: 17 in manylinux_2_17. A lower level serves more systems.
pub type Level = u32;

/// What no level provides.
pub const NEVER: Level = 99;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Libc {
    Glibc,
    Musl,
}

type ByArchitecture = HashMap<String, Level>;

/// Names, with the level that each holds from.
#[derive(Deserialize)]
#[serde(from = "BTreeMap<Level, String>")]
struct Names(HashMap<String, Level>);

#[derive(Deserialize)]
struct Family {
    levels: Vec<Level>,
    architectures: BTreeMap<String, [Level; 2]>,
    libraries: Names,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PolicyData {
    aliases: BTreeMap<String, Level>,
    manylinux: Family,
    musllinux: Family,
    versions: HashMap<String, HashMap<String, ByArchitecture>>,
    named_versions: HashMap<String, ByArchitecture>,
    zlib_symbols: Names,
    glibc_symbols: Names,
}

static POLICY_DATA: LazyLock<PolicyData> = LazyLock::new(|| {
    toml::from_str(include_str!("policy.toml")).expect("the tests read policy.toml")
});

impl From<BTreeMap<Level, String>> for Names {
    fn from(lists: BTreeMap<Level, String>) -> Self {
        let rows = lists
            .iter()
            .flat_map(|(level, names)| names.split_whitespace().map(|name| (name.into(), *level)));
        Self(rows.collect())
    }
}

impl Libc {
    fn family(self) -> &'static Family {
        match self {
            Self::Glibc => &POLICY_DATA.manylinux,
            Self::Musl => &POLICY_DATA.musllinux,
        }
    }

    fn tag_prefix(self) -> &'static str {
        match self {
            Self::Glibc => "manylinux_2_",
            Self::Musl => "musllinux_1_",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Glibc => "glibc",
            Self::Musl => "musl",
        }
    }

    /// The C library that a needed library or an interpreter belongs to.
    pub fn of_library(name: &str) -> Option<Self> {
        let name = name.rsplit('/').next()?;
        let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        if name == "libc.so" || starts(&["libc.musl-", "ld-musl-"]) {
            return Some(Self::Musl);
        }
        (name == "libc.so.6" || is_glibc_loader(name)).then_some(Self::Glibc)
    }
}

pub fn is_glibc_loader(name: &str) -> bool {
    name.starts_with("ld-linux") || name.starts_with("ld64.so.")
}

/// A Linux platform tag, taken apart. `--plat` may leave out the architecture.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PlatformTag {
    /// `None` for plain `linux`.
    pub promise: Option<(Libc, Level)>,
    pub architecture: Option<&'static str>,
}

impl PlatformTag {
    pub fn parse(tag: &str) -> Option<Self> {
        let mut architectures = POLICY_DATA.manylinux.architectures.keys();
        let split = architectures
            .find_map(|name| Some((tag.strip_suffix(name)?.strip_suffix('_')?, name.as_str())));
        let stem = split.map_or(tag, |(stem, _)| stem);
        let numbered =
            |libc: Libc| Some((libc, stem.strip_prefix(libc.tag_prefix())?.parse().ok()?));
        let aliased = || Some((Libc::Glibc, *POLICY_DATA.aliases.get(stem)?));
        let promise = numbered(Libc::Glibc)
            .or_else(|| numbered(Libc::Musl))
            .or_else(aliased);
        (promise.is_some() || stem == "linux").then_some(Self {
            promise,
            architecture: split.map(|(_, name)| name),
        })
    }

    /// The value of `--plat`, where `auto` is `None`.
    pub fn requested(text: &str) -> Result<Option<Self>> {
        let is_known = |found: &Self| {
            found
                .promise
                .is_none_or(|(libc, level)| libc.family().levels.contains(&level))
        };
        match Self::parse(text).filter(is_known) {
            None if text != "auto" => {
                let list = |libc: Libc| {
                    let levels: Vec<_> =
                        libc.family().levels.iter().map(Level::to_string).collect();
                    format!("{}{{{}}}", libc.tag_prefix(), levels.join(","))
                };
                let (glibc, musl) = (list(Libc::Glibc), list(Libc::Musl));
                let hint =
                    format!("give auto, {glibc} or {musl}, with or without the architecture");
                Err(usage(format!("`{text}` is not a known platform"), hint))
            }
            platform => Ok(platform),
        }
    }
}

/// The levels of one C library on one architecture.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub libc: Libc,
    pub architecture: &'static str,
    pub oldest: Level,
    pub newest: Level,
}

impl Policy {
    pub fn new(libc: Libc, architecture: &'static str) -> Result<Self> {
        let Some(&[oldest, newest]) = libc.family().architectures.get(architecture) else {
            return Err(failure(
                format!("no wheel tag covers {} on {architecture}", libc.name()),
                "",
            ));
        };
        Ok(Self {
            libc,
            architecture,
            oldest,
            newest,
        })
    }

    /// The oldest level that exists and is at least `needed`.
    pub fn level_for(&self, needed: Level) -> Option<Level> {
        self.libc
            .family()
            .levels
            .iter()
            .copied()
            .find(|level| (needed.max(self.oldest)..=self.newest).contains(level))
    }

    pub fn tag(&self, level: Level) -> String {
        format!("{}{level}_{}", self.libc.tag_prefix(), self.architecture)
    }

    /// The tag, and the older spelling if there is one.
    pub fn tags(&self, level: Level) -> Vec<String> {
        let aliases = POLICY_DATA
            .aliases
            .iter()
            .filter(|(_, aliased)| (self.libc, level) == (Libc::Glibc, **aliased));
        aliases
            .map(|(alias, _)| format!("{alias}_{}", self.architecture))
            .chain([self.tag(level)])
            .collect()
    }

    pub fn plain_tag(&self) -> String {
        format!("linux_{}", self.architecture)
    }

    /// The level from which every system has this library.
    pub fn library_level(&self, name: &str) -> Option<Level> {
        let is_libc = Libc::of_library(name) == Some(self.libc);
        if is_libc {
            Some(self.oldest)
        } else {
            self.libc.family().libraries.0.get(name).copied()
        }
    }

    /// The level from which the system's libraries have this symbol version. `None` if it is not one that counts.
    pub fn version_level(&self, version: &str) -> Option<Level> {
        let here =
            |levels: &ByArchitecture| levels.get(self.architecture).or(levels.get("all")).copied();
        let (family, rest) = version
            .split_once('_')
            .filter(|_| self.libc == Libc::Glibc)?;
        if let Some(levels) = POLICY_DATA.named_versions.get(version) {
            return here(levels);
        }
        // The variants for other formats of `long double`, and for ARM, are numbered as the main series is.
        let variants = ["LDBL_", "IEEE128_", "ARM_"];
        let number = numbers(
            variants
                .iter()
                .find_map(|variant| rest.strip_prefix(variant))
                .unwrap_or(rest),
        );
        if family == "GLIBC" {
            return Some(if let Some([2, minor, ..]) = number.as_deref() {
                *minor
            } else {
                NEVER
            });
        }
        let rows = POLICY_DATA
            .versions
            .get(family)?
            .iter()
            .map(|(ceiling, levels)| (numbers(ceiling), levels));
        let row = rows
            .filter(|(ceiling, _)| number.is_some() && number <= *ceiling)
            .min_by(|a, b| a.0.cmp(&b.0));
        row.map_or(Some(NEVER), |(_, levels)| here(levels))
    }

    /// The level from which glibc exports this name, for the names that came after the oldest level.
    pub fn glibc_symbol_level(&self, name: &str) -> Option<Level> {
        POLICY_DATA
            .glibc_symbols
            .0
            .get(name)
            .copied()
            .filter(|_| self.libc == Libc::Glibc)
    }

    /// The level from which every libz.so.1 exports this name, for the names that not all do.
    pub fn zlib_symbol_level(&self, name: &str) -> Option<Level> {
        POLICY_DATA.zlib_symbols.0.get(name).copied()
    }
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version.split('.').map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_rounds_up_to_a_level_that_the_architecture_has() {
        let level = |architecture, version| {
            let policy = Policy::new(Libc::Glibc, architecture).unwrap();
            policy.level_for(policy.version_level(version).unwrap())
        };
        assert_eq!(level("x86_64", "GLIBC_2.2.5"), Some(5));
        assert_eq!(level("x86_64", "GLIBC_2.14"), Some(17));
        assert_eq!(level("x86_64", "GLIBC_2.18"), Some(24));
        assert_eq!(level("aarch64", "GLIBC_2.18"), Some(17));
        assert_eq!(level("x86_64", "GLIBCXX_3.4.9"), Some(12));
        assert_eq!(level("x86_64", "CXXABI_1.3.11"), Some(27));
        assert_eq!(level("s390x", "GLIBCXX_LDBL_3.4.29"), Some(34));
        assert_eq!(level("ppc64", "GLIBC_2.22"), None);
        assert_eq!(level("x86_64", "GLIBC_PRIVATE"), None);
        assert_eq!(level("x86_64", "GLIBCXX_3.4.99"), None);
    }

    #[test]
    fn platforms_parse_in_every_spelling() {
        let parts =
            |tag| PlatformTag::parse(tag).map(|platform| (platform.promise, platform.architecture));
        assert_eq!(
            parts("manylinux2014_ppc64le"),
            Some((Some((Libc::Glibc, 17)), Some("ppc64le")))
        );
        assert_eq!(
            parts("manylinux_2_28"),
            Some((Some((Libc::Glibc, 28)), None))
        );
        assert_eq!(
            parts("musllinux_1_2_x86_64"),
            Some((Some((Libc::Musl, 2)), Some("x86_64")))
        );
        assert_eq!(parts("linux_i686"), Some((None, Some("i686"))));
        assert_eq!(parts("macosx_11_0_x86_64"), None);
        assert!(PlatformTag::requested("manylinux_2_25_x86_64").is_err());
    }
}
