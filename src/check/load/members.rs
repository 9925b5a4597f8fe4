//! Sorts a wheel's ELF files into those that its platform can load, and those that it cannot.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::LoadContext;
use super::finding::{Finding, FindingKind, Severity};
use super::promise::Promise;
use super::python_code::is_python_code;
use crate::check::platform::{name_on_any_platform, names_arch};
use crate::loader::{Binary, ElfMembers, InstallLayout, MemberBinary, file_name, read_binaries};
use crate::package::Wheel;
use crate::target::{Libc, Platform};

/// What `WheelBinaries::unusable` says of a malformed file.
pub const DAMAGED: &str = "is damaged";

pub struct WheelBinaries<'a> {
    pub wheel: &'a Wheel,
    /// The libraries and programs for the wheel's platform.
    pub usable: Vec<MemberBinary<'a>>,
    /// What is wrong with each of the others, by its path: a predicate such as `is for i686 Linux`.
    pub unusable: BTreeMap<&'a str, String>,
}

pub fn read<'a>(wheel: &'a Wheel, context: LoadContext) -> Result<ElfMembers<'a>> {
    let members = wheel.members.iter().filter(|it| !is_python_code(&it.path));
    read_binaries(members, context.env, |_| true)
}

impl<'a> WheelBinaries<'a> {
    /// Adds a finding for each binary that is damaged, or that is for another platform by mistake.
    pub fn sort(
        wheel: &'a Wheel,
        elf: ElfMembers<'a>,
        layout: &InstallLayout,
        promise: &Promise,
        findings: &mut Vec<Finding>,
    ) -> Result<Self> {
        let mut unusable = BTreeMap::new();
        for (path, error) in elf.malformed {
            // Under any other name it may be a test's data.
            let is_loaded = is_named_like_library(path) || layout.is_on_path(path);
            let (severity, hint) = if is_loaded {
                (Severity::Error, "build or download it again")
            } else {
                (Severity::Unknown, "")
            };
            findings.push(Finding::new(
                severity,
                FindingKind::Malformed,
                path,
                format!("{error:#}"),
                hint,
            ));
            unusable.insert(path, DAMAGED.to_owned());
        }

        let is_usable =
            |it: &MemberBinary| platform_of(&it.binary, promise) == Some(promise.platform);
        let (usable, foreign): (Vec<_>, Vec<_>) = elf.binaries.into_iter().partition(is_usable);
        let usable_names = usable
            .iter()
            .map(|it| name_on_any_platform(&it.member.path));
        let usable_names: HashSet<_> = usable_names.collect();
        for MemberBinary { member, binary } in foreign {
            let path = member.path.as_str();
            let Some(platform) = platform_of(&binary, promise) else {
                // A GPU's code is kept in ELF files too.
                unusable.insert(path, "is for a processor that has no wheels".to_owned());
                continue;
            };
            unusable.insert(path, format!("is for {platform}"));

            // Some projects ship a binary for each platform, and choose among them when they run.
            let is_alternative = usable_names.contains(&name_on_any_platform(path))
                || names_arch(path, platform.arch);
            let is_certain = usable.is_empty() || layout.is_on_path(path);
            if !promise.is_for_any_platform && (is_certain || !is_alternative) {
                // In a build, `check::platform` has decided which prebuilt files are only data.
                findings.push(Finding::new(
                    Severity::error_if(is_certain && !promise.is_of_build()),
                    FindingKind::Platform,
                    path,
                    format!(
                        "{path} is for {platform}, and the wheel is for {}",
                        promise.platform
                    ),
                    "build it with a compiler for the wheel's platform, or correct the wheel's tag",
                ));
            }
        }
        Ok(Self {
            wheel,
            usable,
            unusable,
        })
    }

    /// Why the member at `path`, which is not among `usable`, cannot be loaded.
    pub fn why_unusable(&self, path: &str) -> &str {
        let why = self.unusable.get(path);
        why.map_or("is not a shared library", String::as_str)
    }
}

/// `None` for a processor without a wheel tag. A binary that needs no C library suits either.
fn platform_of(binary: &Binary, promise: &Promise) -> Option<Platform> {
    let libc = binary.needed_libc().or(promise.platform.libc);
    Some(Platform::linux(binary.arch?, libc.unwrap_or(Libc::Glibc)))
}

pub fn is_named_like_library(path: &str) -> bool {
    let name = file_name(path).trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
    name.ends_with(".so")
}
