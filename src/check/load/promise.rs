//! What a wheel's tags promise: the platform, its oldest C library, and the Pythons.

use std::fmt;

use anyhow::Result;

use super::LoadContext;
use crate::detect::this_machine;
use crate::loader::policy::{Level, Policy};
use crate::loader::{MemberBinary, machine_libc};
use crate::spec::tags::Tags;
use crate::sys::error::failure;
use crate::target::{Libc, LinuxTag, Platform, PythonAbi};

/// The first Python that has a stable ABI for free-threaded builds, and whose stable suffixes may
/// name the platform.
const FIRST_WITH_ABI3T: (u32, u32) = (3, 15);

pub struct Promise {
    pub platform: Platform,
    pub policy: Policy,
    /// The oldest level of a manylinux or musllinux tag. `None` for `linux` and `any`.
    pub baseline: Option<Level>,
    /// The tag is `any`, so binaries can only be optional extras.
    pub is_for_any_platform: bool,
    pub pythons: Pythons,
    /// The suffix that the Python of a build reports, which a vendor may have changed.
    built_suffix: Option<String>,
}

/// The Pythons that may install a wheel.
#[derive(Debug, PartialEq)]
pub enum Pythons {
    One(PythonAbi),
    StableAbi {
        oldest: (u32, u32),
        includes_free_threaded: bool,
    },
    /// The tags name no CPython ABI, or several.
    Any,
}

pub fn may_be_for_linux(tags: &Tags) -> bool {
    let mut platforms = tags.platforms.iter();
    platforms.any(|tag| tag == "any" || LinuxTag::parse(tag).is_some())
}

/// The one Python that a wheel with these tags is for, if it is for one.
pub fn wanted_python(tags: &Tags) -> Option<PythonAbi> {
    match Pythons::of(tags) {
        Pythons::One(abi) => Some(abi),
        _ => None,
    }
}

impl Promise {
    pub fn of(tags: &Tags, binaries: &[MemberBinary], context: LoadContext) -> Result<Self> {
        let linux_tags = tags.platforms.iter().filter_map(|it| LinuxTag::parse(it));
        let linux_tags: Vec<_> = linux_tags.collect();
        let assumed = context.build.map_or(this_machine(), |it| it.platform);
        let arch = linux_tags.iter().find_map(|tag| tag.arch);
        let arch = arch.unwrap_or(assumed.arch);
        let baselines = linux_tags.iter().filter_map(|tag| tag.baseline);
        let baseline = baselines.min_by_key(|release| (release.libc == Libc::Musl, release.minor));
        if linux_tags
            .iter()
            .any(|tag| tag.arch.is_some_and(|it| it != arch))
        {
            return Err(failure(
                "its tags name more than one processor",
                "a Linux wheel is for one; correct the file's name and WHEEL",
            ));
        }

        // A plain `linux` tag leaves the C library to the binaries.
        let of_arch = binaries.iter().filter(|it| it.binary.arch == Some(arch));
        let needed: Vec<_> = of_arch.filter_map(|it| it.binary.needed_libc()).collect();
        let likely = assumed.libc.unwrap_or_else(machine_libc);
        let libc = match (baseline, needed.first()) {
            (Some(release), _) => release.libc,
            (None, Some(first)) if !needed.contains(&likely) => *first,
            (None, _) => likely,
        };
        let built_against = context.build.and(context.python);
        Ok(Self {
            platform: Platform::linux(arch, libc),
            policy: Policy::new(libc, arch)?,
            baseline: baseline.map(|release| release.minor),
            is_for_any_platform: linux_tags.is_empty(),
            pythons: Pythons::of(tags),
            built_suffix: built_against.map(|python| python.ext_suffix.clone()),
        })
    }

    /// Whether xbuild has just built the wheel, for a Python that it knows.
    pub fn is_of_build(&self) -> bool {
        self.built_suffix.is_some()
    }

    /// Whether every system of the platform has a library of this name.
    pub fn is_system_library(&self, name: &str) -> bool {
        self.policy.library_level(name).is_some()
    }

    /// The suffixes under which all of the wheel's Pythons find a module, the preferred one first.
    /// `None` if the wheel is for any Python.
    pub fn module_suffixes(&self) -> Option<Vec<String>> {
        let multiarch = self.platform.multiarch();
        let mut suffixes = Vec::new();
        let (oldest, is_free_threaded) = match &self.pythons {
            Pythons::Any => return None,
            Pythons::One(abi) => {
                suffixes.push(abi.extension_suffix(self.platform));
                // Alpine's Pythons named musl before CPython itself did.
                suffixes.push(format!(".{}-{multiarch}.so", abi.module_tag()));
                suffixes.extend(self.built_suffix.clone());
                (abi.version, abi.is_free_threaded())
            }
            Pythons::StableAbi {
                oldest,
                includes_free_threaded,
            } => (*oldest, *includes_free_threaded),
        };

        if oldest < FIRST_WITH_ABI3T {
            suffixes.push(".abi3.so".into());
        } else {
            let abis = [(!is_free_threaded).then_some("abi3"), Some("abi3t")];
            for abi in abis.into_iter().flatten() {
                suffixes.extend([format!(".{abi}.so"), format!(".{abi}-{multiarch}.so")]);
            }
        }
        suffixes.push(".so".into());
        Some(suffixes)
    }
}

impl Pythons {
    fn of(tags: &Tags) -> Self {
        if tags.abis.contains("abi3") || tags.abis.contains("abi3t") {
            let abis = tags.pythons.iter().filter_map(|tag| cpython_abi(tag));
            return match abis.map(|abi| abi.version).min() {
                Some(oldest) => Self::StableAbi {
                    oldest,
                    includes_free_threaded: tags.abis.contains("abi3t"),
                },
                None => Self::Any,
            };
        }
        match Vec::from_iter(&tags.abis)[..] {
            [only] => cpython_abi(only).map_or(Self::Any, Self::One),
            _ => Self::Any,
        }
    }
}

impl fmt::Display for Pythons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(abi) => write!(f, "Python {}", abi.as_request()),
            Self::StableAbi { oldest, .. } => {
                write!(f, "Python {}.{} and later", oldest.0, oldest.1)
            }
            Self::Any => f.write_str("Python"),
        }
    }
}

/// Reads a tag of CPython 3, such as `cp313t`.
fn cpython_abi(tag: &str) -> Option<PythonAbi> {
    let rest = tag.strip_prefix("cp3")?;
    let minor = rest.trim_end_matches(|c: char| c.is_ascii_lowercase());
    Some(PythonAbi {
        version: (3, minor.parse().ok()?),
        flags: rest[minor.len()..].to_owned(),
    })
}
