//! What each manylinux and musllinux level promises. The facts are in `policy.toml`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use anyhow::Result;
use serde::Deserialize;

use crate::sys::error::{failure, usage};
use crate::target::{Arch, Libc, LinuxTag};

/// The minor version of the C library: 17 in manylinux_2_17. A lower level serves more systems.
pub type Level = u32;

/// The level of what no tag promises.
pub const NEVER: Level = 99;

/// A level for each processor's name, or for `all`.
type LevelsByArch = HashMap<String, Level>;

/// Names of libraries or symbols, each with the level that provides it first.
#[derive(Deserialize)]
#[serde(from = "BTreeMap<Level, String>")]
struct LevelsByName(HashMap<String, Level>);

/// The tags of one C library: manylinux or musllinux.
#[derive(Deserialize)]
struct TagSeries {
    levels: Vec<Level>,
    /// The oldest and the newest level of each processor.
    architectures: HashMap<String, [Level; 2]>,
    libraries: LevelsByName,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PolicyData {
    manylinux: TagSeries,
    musllinux: TagSeries,
    /// Numbered symbol versions: by prefix such as `GLIBCXX`, then by the highest number covered.
    versions: HashMap<String, HashMap<String, LevelsByArch>>,
    named_versions: HashMap<String, LevelsByArch>,
    zlib_symbols: LevelsByName,
    glibc_symbols: LevelsByName,
}

static POLICY_DATA: LazyLock<PolicyData> = LazyLock::new(|| {
    toml::from_str(include_str!("policy.toml")).expect("the tests read policy.toml")
});

impl From<BTreeMap<Level, String>> for LevelsByName {
    fn from(lists: BTreeMap<Level, String>) -> Self {
        let mut levels = HashMap::new();
        for (level, names) in lists {
            for name in names.split_whitespace() {
                levels.insert(name.to_owned(), level);
            }
        }
        Self(levels)
    }
}

impl LevelsByName {
    fn get(&self, name: &str) -> Option<Level> {
        self.0.get(name).copied()
    }
}

fn series_of(libc: Libc) -> &'static TagSeries {
    match libc {
        Libc::Glibc => &POLICY_DATA.manylinux,
        Libc::Musl => &POLICY_DATA.musllinux,
    }
}

/// Reads the value of `--plat`, which must name a level that exists. `auto` gives `None`.
pub fn parse_plat(text: &str) -> Result<Option<LinuxTag>> {
    if text == "auto" {
        return Ok(None);
    }
    let exists = |tag: &LinuxTag| {
        tag.baseline
            .is_none_or(|release| series_of(release.libc).levels.contains(&release.minor))
    };
    if let Some(tag) = LinuxTag::parse(text).filter(exists) {
        return Ok(Some(tag));
    }
    Err(usage(
        format!("`{text}` is not a known platform"),
        format!(
            "give auto, {} or {}, with or without the architecture",
            all_tags(Libc::Glibc),
            all_tags(Libc::Musl)
        ),
    ))
}

/// A series in brief, such as `musllinux_1_{1,2}`.
fn all_tags(libc: Libc) -> String {
    let levels: Vec<_> = series_of(libc).levels.iter().map(u32::to_string).collect();
    format!("{}{{{}}}", libc.tag_prefix(), levels.join(","))
}

/// The levels of one C library on one processor.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub libc: Libc,
    pub arch: Arch,
    pub oldest: Level,
    pub newest: Level,
}

impl Policy {
    pub fn new(libc: Libc, arch: Arch) -> Result<Self> {
        let Some(&[oldest, newest]) = series_of(libc).architectures.get(arch.name()) else {
            let message = format!("no wheel tag covers {} on {arch}", libc.name());
            return Err(failure(message, ""));
        };
        Ok(Self {
            libc,
            arch,
            oldest,
            newest,
        })
    }

    /// The oldest level that exists and is at least `needed`.
    pub fn level_for(&self, needed: Level) -> Option<Level> {
        let fitting = needed.max(self.oldest)..=self.newest;
        let mut levels = series_of(self.libc).levels.iter().copied();
        levels.find(|level| fitting.contains(level))
    }

    pub fn has_level(&self, level: Level) -> bool {
        self.level_for(level) == Some(level)
    }

    pub fn tag(&self, level: Level) -> LinuxTag {
        LinuxTag::portable(self.libc, level, self.arch)
    }

    /// The tag of `level`, or the plain `linux` one if there is no level.
    pub fn tag_or_plain(&self, level: Option<Level>) -> String {
        match level {
            Some(level) => self.tag(level).to_string(),
            None => self.arch.linux_tag(),
        }
    }

    /// The level from which every system has this library.
    pub fn library_level(&self, name: &str) -> Option<Level> {
        if Libc::of_library(name) == Some(self.libc) {
            return Some(self.oldest);
        }
        series_of(self.libc).libraries.get(name)
    }

    /// The level from which the system's libraries have a symbol version such as `GLIBCXX_3.4.21`.
    /// `None` for a version that the policy does not restrict.
    pub fn version_level(&self, version: &str) -> Option<Level> {
        if self.libc != Libc::Glibc {
            return None;
        }
        let (prefix, rest) = version.split_once('_')?;
        if let Some(levels) = POLICY_DATA.named_versions.get(version) {
            return self.level_among(levels);
        }

        // The versions for other formats of `long double`, and for ARM, have the usual numbers.
        let variants = ["LDBL_", "IEEE128_", "ARM_"];
        let without_variant = variants.iter().find_map(|it| rest.strip_prefix(it));
        let number = parse_dotted(without_variant.unwrap_or(rest));
        if prefix == "GLIBC" {
            return match number.as_deref() {
                Some([2, minor, ..]) => Some(*minor),
                _ => Some(NEVER),
            };
        }

        let rows = POLICY_DATA.versions.get(prefix)?;
        let covering = rows
            .iter()
            .map(|(highest, levels)| (parse_dotted(highest), levels))
            .filter(|(highest, _)| number.is_some() && number <= *highest)
            .min_by(|a, b| a.0.cmp(&b.0));
        match covering {
            Some((_, levels)) => self.level_among(levels),
            None => Some(NEVER),
        }
    }

    fn level_among(&self, levels: &LevelsByArch) -> Option<Level> {
        levels.get(self.arch.name()).or(levels.get("all")).copied()
    }

    /// The level from which glibc exports a symbol, for those that came after the oldest level.
    pub fn glibc_symbol_level(&self, name: &str) -> Option<Level> {
        match self.libc {
            Libc::Glibc => POLICY_DATA.glibc_symbols.get(name),
            Libc::Musl => None,
        }
    }

    /// The level from which every libz.so.1 exports a symbol, for those that not all export.
    pub fn zlib_symbol_level(&self, name: &str) -> Option<Level> {
        POLICY_DATA.zlib_symbols.get(name)
    }
}

fn parse_dotted(version: &str) -> Option<Vec<u32>> {
    version.split('.').map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_rounds_up_to_a_level_that_the_architecture_has() {
        let level = |arch, version| {
            let policy = Policy::new(Libc::Glibc, arch).unwrap();
            policy.level_for(policy.version_level(version).unwrap())
        };
        assert_eq!(level(Arch::X86_64, "GLIBC_2.2.5"), Some(5));
        assert_eq!(level(Arch::X86_64, "GLIBC_2.14"), Some(17));
        assert_eq!(level(Arch::X86_64, "GLIBC_2.18"), Some(24));
        assert_eq!(level(Arch::Aarch64, "GLIBC_2.18"), Some(17));
        assert_eq!(level(Arch::X86_64, "GLIBCXX_3.4.9"), Some(12));
        assert_eq!(level(Arch::X86_64, "CXXABI_1.3.11"), Some(27));
        assert_eq!(level(Arch::S390x, "GLIBCXX_LDBL_3.4.29"), Some(34));
        assert_eq!(level(Arch::Ppc64, "GLIBC_2.22"), None);
        assert_eq!(level(Arch::X86_64, "GLIBC_PRIVATE"), None);
        assert_eq!(level(Arch::X86_64, "GLIBCXX_3.4.99"), None);
    }

    #[test]
    fn plat_must_name_a_level_that_exists() {
        assert_eq!(parse_plat("auto").unwrap(), None);
        assert!(parse_plat("manylinux_2_28").unwrap().is_some());
        assert!(parse_plat("manylinux_2_25_x86_64").is_err());
    }
}
