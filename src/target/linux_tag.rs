//! Linux platform tags.
//!
//! This file knows only spellings. Which tags exist, and what each promises, is repair's policy.

use std::fmt;

use super::{Arch, Libc, Manylinux};

/// The names that three manylinux tags had before PEP 600, each with its minor version of glibc.
const LEGACY_NAMES: [(&str, u32); 3] = [
    ("manylinux1", 5),
    ("manylinux2010", 12),
    ("manylinux2014", 17),
];

/// A Linux platform tag such as `manylinux_2_28_x86_64`, `musllinux_1_2_aarch64` or `linux_i686`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LinuxTag {
    /// The oldest C library that the wheel loads with. `None` for plain `linux`.
    pub baseline: Option<LibcRelease>,
    /// `None` where the tag leaves the processor out, as `--plat` may.
    pub arch: Option<Arch>,
}

/// glibc 2.`minor` or musl 1.`minor`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LibcRelease {
    pub libc: Libc,
    pub minor: u32,
}

impl LinuxTag {
    /// The tag of wheels for `arch` that load with that release of `libc` and all later ones.
    pub fn portable(libc: Libc, minor: u32, arch: Arch) -> Self {
        Self {
            baseline: Some(LibcRelease { libc, minor }),
            arch: Some(arch),
        }
    }

    /// Reads any spelling. `None` for another system's tag, or an unknown processor.
    pub fn parse(tag: &str) -> Option<Self> {
        let stem_before = |arch: Arch| tag.strip_suffix(arch.name())?.strip_suffix('_');
        let arch = Arch::ALL.into_iter().find(|it| stem_before(*it).is_some());
        let baseline = match arch.and_then(stem_before).unwrap_or(tag) {
            "linux" => None,
            stem => Some(LibcRelease::parse(stem)?),
        };
        Some(Self { baseline, arch })
    }

    /// The spelling that installers from before PEP 600 need, such as `manylinux2014_x86_64`.
    pub fn legacy_alias(self) -> Option<String> {
        let release = self.baseline.filter(|it| it.libc == Libc::Glibc)?;
        let (name, _) = LEGACY_NAMES.iter().find(|it| it.1 == release.minor)?;
        Some(format!("{name}_{}", self.arch?))
    }
}

impl fmt::Display for LinuxTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.baseline {
            Some(release) => write!(f, "{}{}", release.libc.tag_prefix(), release.minor)?,
            None => f.write_str("linux")?,
        }
        match self.arch {
            Some(arch) => write!(f, "_{arch}"),
            None => Ok(()),
        }
    }
}

impl LibcRelease {
    /// Reads a tag without its processor.
    fn parse(stem: &str) -> Option<Self> {
        for libc in [Libc::Glibc, Libc::Musl] {
            if let Some(minor) = stem.strip_prefix(libc.tag_prefix()) {
                let minor = minor.parse().ok()?;
                return Some(Self { libc, minor });
            }
        }
        let &(_, minor) = LEGACY_NAMES.iter().find(|(name, _)| *name == stem)?;
        Some(Self {
            libc: Libc::Glibc,
            minor,
        })
    }
}

impl Libc {
    /// What comes before the minor version in this C library's tags.
    pub fn tag_prefix(self) -> &'static str {
        match self {
            Self::Glibc => "manylinux_2_",
            Self::Musl => "musllinux_1_",
        }
    }
}

impl Arch {
    /// The platform tag that promises nothing of the system's libraries, such as `linux_x86_64`.
    pub fn linux_tag(self) -> String {
        LinuxTag {
            baseline: None,
            arch: Some(self),
        }
        .to_string()
    }
}

impl Manylinux {
    /// The platform tag without its processor, such as `manylinux_2_28`.
    pub fn policy_name(self) -> String {
        let baseline = LibcRelease {
            libc: Libc::Glibc,
            minor: self.glibc_minor(),
        };
        LinuxTag {
            baseline: Some(baseline),
            arch: None,
        }
        .to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_parse_in_every_spelling() {
        for tag in ["manylinux_2_28", "musllinux_1_2_x86_64", "linux_i686"] {
            assert_eq!(LinuxTag::parse(tag).unwrap().to_string(), tag);
        }
        let legacy = LinuxTag::parse("manylinux2014_ppc64le").unwrap();
        assert_eq!(legacy, LinuxTag::portable(Libc::Glibc, 17, Arch::Ppc64le));
        assert_eq!(legacy.legacy_alias().unwrap(), "manylinux2014_ppc64le");
        for tag in ["macosx_11_0_x86_64", "linux_arm64", "manylinux_2_x", "any"] {
            assert_eq!(LinuxTag::parse(tag), None, "{tag}");
        }
    }
}
