//! Settles the processor and C library of a wheel, and sets aside the binaries for any other.

use anyhow::Result;

use crate::loader::policy::Policy;
use crate::loader::{Binary, MemberBinary, file_name, machine_libc};
use crate::spec::tags::Tags;
use crate::sys::error::{failure, usage};
use crate::sys::lists::abbreviate;
use crate::target::{Arch, Libc, LinuxTag, Platform};

const CHECK_TAGS: &str = "check the wheel's platform tag, --plat and AUDITWHEEL_PLAT";

/// What is said about a wheel's platform, apart from what its binaries show.
#[derive(Clone, Copy)]
pub struct PlatformClaims<'a> {
    /// The wheel's tags. An installed package has none.
    pub tags: Option<&'a Tags>,
    /// `--plat`
    pub requested: Option<LinuxTag>,
    /// The platform that xbuild compiled for, if it built the wheel just now.
    pub built_for: Option<Platform>,
}

/// The binaries of a wheel that are for its platform.
pub struct PlatformBinaries<'a> {
    pub policy: Policy,
    pub binaries: Vec<MemberBinary<'a>>,
    /// Names the binaries that were set aside, if there are any.
    pub warning: Option<String>,
}

impl<'a> PlatformBinaries<'a> {
    /// The platform is the one that is claimed, or else that of most of the binaries. `None` if
    /// there are no binaries, or if nothing names a processor that has a tag.
    pub fn select(
        mut binaries: Vec<MemberBinary<'a>>,
        claims: PlatformClaims,
    ) -> Result<Option<Self>> {
        let tags = claims.linux_tags()?;
        let Some(arch) = choose_arch(&binaries, &tags, claims.built_for)? else {
            return Ok(None);
        };
        let mut foreign = set_aside(&mut binaries, |binary| binary.arch != Some(arch));

        let libc = choose_libc(&binaries, &tags, claims)?;
        let has_other_libc = |binary: &Binary| libc_of(binary).is_some_and(|it| it != libc);
        foreign.extend(set_aside(&mut binaries, has_other_libc));

        let platform = format!("{arch} with {}", libc.name());
        let names = abbreviate(&foreign, 5, ", ");
        if binaries.is_empty() && foreign.is_empty() {
            return Ok(None);
        }
        if binaries.is_empty() {
            let message = format!("none of its binaries is for {platform}: {names}");
            return Err(failure(message, CHECK_TAGS));
        }
        let warning = format!("not for {platform}, and so left alone: {names}");
        Ok(Some(Self {
            policy: Policy::new(libc, arch)?,
            binaries,
            warning: (!foreign.is_empty()).then_some(warning),
        }))
    }

    pub fn platform(&self) -> Platform {
        Platform::linux(self.policy.arch, self.policy.libc)
    }
}

impl PlatformClaims<'_> {
    /// The wheel's platform tags and `--plat`.
    fn linux_tags(&self) -> Result<Vec<LinuxTag>> {
        let mut parsed = Vec::new();
        for tag in self.tags.iter().flat_map(|tags| &tags.platforms) {
            match LinuxTag::parse(tag) {
                Some(tag) => parsed.push(tag),
                None if tag == "any" => {}
                None => {
                    return Err(failure(
                        format!("{tag} is not a Linux platform that wheels have tags for"),
                        "only Linux wheels can be repaired; \
                         use delocate for macOS and delvewheel for Windows",
                    ));
                }
            }
        }
        parsed.extend(self.requested);
        Ok(parsed)
    }

    fn has_extension_modules(&self) -> bool {
        let mut abis = self.tags.iter().flat_map(|tags| &tags.abis);
        abis.any(|abi| abi != "none")
    }
}

fn choose_arch(
    binaries: &[MemberBinary],
    tags: &[LinuxTag],
    built_for: Option<Platform>,
) -> Result<Option<Arch>> {
    let of_tags = agreed(tags.iter().filter_map(|tag| tag.arch), Arch::name)?;
    let of_files = || most_common(binaries.iter().filter_map(|it| it.binary.arch));
    // ELF files for no processor that has a tag, such as GPU code, do not make a wheel native.
    let of_build = || of_files().and(built_for).map(|platform| platform.arch);
    Ok(of_tags.or_else(of_build).or_else(of_files))
}

fn choose_libc(
    binaries: &[MemberBinary],
    tags: &[LinuxTag],
    claims: PlatformClaims,
) -> Result<Libc> {
    let of_files = || binaries.iter().filter_map(|it| libc_of(&it.binary));
    let of_build = claims.built_for.and_then(|platform| platform.libc);
    // Modules are for the build's Python, whatever else the wheel holds. A wheel without them may
    // be made of prebuilt programs for another C library.
    let of_modules = of_build.filter(|_| claims.has_extension_modules());
    let of_tags = tags.iter().filter_map(|tag| Some(tag.baseline?.libc));
    if let Some(libc) = agreed(of_tags.chain(of_modules), Libc::name)? {
        return Ok(libc);
    }

    if let Some(libc) = of_build
        && of_files().any(|it| it == libc)
    {
        return Ok(libc);
    }
    Ok(most_common(of_files())
        .or(of_build)
        .unwrap_or_else(machine_libc))
}

/// The C library that a binary needs, or else the one that its name is for, as in auditwheel.
fn libc_of(binary: &Binary) -> Option<Libc> {
    let by_name = || Libc::of_extension_suffix(file_name(&binary.path));
    binary.needed_libc().or_else(by_name)
}

/// Says what is wrong with a module that no Python can import, because its suffix is for one C
/// library and it needs the other.
pub fn libc_contradiction(binary: &Binary) -> Option<String> {
    let name = file_name(&binary.path);
    let named_for = Libc::of_extension_suffix(name).filter(|_| name.contains(".cpython-"))?;
    let needed = binary.needed_libc().filter(|needed| *needed != named_for)?;
    Some(format!(
        "{} is named for a Python with {}, but needs {}",
        binary.path,
        named_for.name(),
        needed.name()
    ))
}

/// Removes the foreign binaries, and returns their paths.
fn set_aside(
    binaries: &mut Vec<MemberBinary>,
    is_foreign: impl Fn(&Binary) -> bool,
) -> Vec<String> {
    let foreign = binaries.extract_if(.., |it| is_foreign(&it.binary));
    foreign.map(|it| it.binary.path).collect()
}

/// The value that all the claims have, or `None` if there are none.
fn agreed<T: Copy + PartialEq>(
    mut claims: impl Iterator<Item = T>,
    name: fn(T) -> &'static str,
) -> Result<Option<T>> {
    let Some(first) = claims.next() else {
        return Ok(None);
    };
    if let Some(other) = claims.find(|other| *other != first) {
        let both = format!("{} and {}", name(first), name(other));
        let message = format!("one wheel cannot be for both {both}");
        return Err(usage(message, CHECK_TAGS));
    }
    Ok(Some(first))
}

/// The value that occurs most often. The earliest wins a tie.
fn most_common<T: PartialEq>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts: Vec<(T, usize)> = Vec::new();
    for value in values {
        match counts.iter_mut().find(|(known, _)| *known == value) {
            Some((_, count)) => *count += 1,
            None => counts.push((value, 1)),
        }
    }
    let (value, _) = counts.into_iter().rev().max_by_key(|(_, count)| *count)?;
    Some(value)
}
