//! Whether binaries are for the target's processor, system and C library.

use std::collections::HashSet;

use anyhow::{Context, Result};

use super::Expectation;
use super::native::{BuiltFor, NativeFile};
use crate::binary::{Format, macho};
use crate::detect::this_machine;
use crate::manifest::Place;
use crate::sys::error::failure;
use crate::target::{Arch, Target};

/// A binary that xbuild linked has to be for the target.
pub fn check_linked(file: &NativeFile, target: &Target, place: &Place) -> Result<()> {
    let built_for = match file.built_for {
        Some(built_for) if built_for.runs_on(target.platform) => return Ok(()),
        None if file.format == Format::Universal => return Ok(()),
        Some(built_for) => built_for.platform().to_string(),
        None => "a platform that has no wheels".to_owned(),
    };
    Err(failure(
        place.annotate(format!(
            "{} is for {built_for}, and the wheel is for {}",
            file.member, target.platform
        )),
        "a flag such as -m32 or --target changes the platform: put it in CC and CXX, \
         not in CFLAGS, LDFLAGS or the manifest",
    ))
}

/// Refuses members that are for another platform, unless they can only be the project's data.
pub fn check_members(files: &[NativeFile], expected: &Expectation) -> Result<()> {
    let platform = expected.target.platform;
    let is_built = |file: &NativeFile| file.path.starts_with(expected.build_dir);
    let fitting = files
        .iter()
        .filter(|file| !is_built(file))
        .filter(|file| file.built_for.is_some_and(|it| it.runs_on(platform)));
    let fitting_names: HashSet<_> = fitting
        .map(|file| name_on_any_platform(file.member))
        .collect();

    for file in files {
        let Some(built_for) = file.built_for.filter(|it| !it.runs_on(platform)) else {
            check_macos_version(file, expected.target)?;
            continue;
        };
        let is_built = is_built(file);
        // Some projects ship a library for each platform, and choose among them when they run.
        let has_counterpart =
            !is_built && fitting_names.contains(&name_on_any_platform(file.member));
        let is_wrong = file.member.ends_with(expected.ext_suffix)
            || (!has_counterpart && replaces_needed_binary(file, built_for));
        if !is_wrong {
            continue;
        }
        let remedy = if expected.is_from_backend {
            "make the project build it with the compilers in CC and CXX, and remove what earlier builds have left in its tree"
        } else if is_built {
            "make the CMake project or command that writes it use the compiler that xbuild chose, \
             or exclude it"
        } else {
            "supply a build for that platform under `if.\"platform.arch == '...'\"`, or exclude it"
        };
        return Err(failure(
            format!(
                "{}, from {}, is for {}, and the wheel is for {platform}",
                file.member,
                file.path.display(),
                built_for.platform()
            ),
            remedy,
        ));
    }
    Ok(())
}

/// Whether a binary for another platform takes the place of one that the wheel needs.
fn replaces_needed_binary(file: &NativeFile, built_for: BuiltFor) -> bool {
    // In a cross build, a binary for this machine is one that missed the cross compiler.
    if built_for.runs_on(this_machine()) {
        return true;
    }
    let would_be_imported =
        file.is_extension_module() && file.module_tag().is_none_or(|tag| tag == "abi3");
    would_be_imported && !names_arch(file.member, built_for.arch)
}

/// Whether a path such as `helpers/arm64/m.so` shows that the project knows what the file is.
pub fn names_arch(member: &str, arch: Arch) -> bool {
    let names = [arch.name(), arch.apple_name()];
    names.iter().any(|name| member.contains(name))
}

/// A member's file name without its directory, its suffixes and any words for a platform. So
/// `x64/libfoo.so.1` and `libfoo-linux-aarch64.so` both give `libfoo`.
pub fn name_on_any_platform(member: &str) -> String {
    const PLATFORM_WORDS: [&str; 11] = [
        "x86", "64", "x64", "amd64", "armv7", "armv8", "armhf", "linux", "gnu", "glibc", "musl",
    ];
    let file_name = member.rsplit('/').next().unwrap_or(member);
    let stem = file_name.split('.').next().unwrap_or(file_name);
    let is_platform_word =
        |word: &&str| PLATFORM_WORDS.contains(word) || Arch::parse(word).is_some();
    stem.split(['-', '_'])
        .filter(|word| !is_platform_word(word))
        .collect()
}

/// A library that was built elsewhere, such as by Homebrew, often needs the newest macOS.
fn check_macos_version(file: &NativeFile, target: &Target) -> Result<()> {
    let (Format::MachO, Some(oldest)) = (file.format, target.macos_deployment_target()) else {
        return Ok(());
    };
    let needed = macho::oldest_macos(&fs_err::File::open(file.path)?)
        .with_context(|| format!("cannot read {}", file.member))?;
    let Some((major, minor)) = needed.filter(|needed| *needed > oldest) else {
        return Ok(());
    };
    Err(failure(
        format!(
            "{} needs macOS {major}.{minor}, and the wheel is for {}.{}",
            file.member, oldest.0, oldest.1
        ),
        format!(
            "set MACOSX_DEPLOYMENT_TARGET={major}.{minor}, \
             or rebuild that file for the older system"
        ),
    ))
}
