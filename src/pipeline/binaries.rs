//! What the binaries themselves say: whether they will load, and which tags are true of them.

use std::path::Path;

use anyhow::{Context, Result};

use super::Variant;
use crate::binary::elf::Elf;
use crate::binary::{self, Format};
use crate::package::{Content, Members};
use crate::plan::Role;
use crate::spec::tags::Tags;
use crate::target::NativeCode;

use crate::sys::error::failure;

/// Checks what the manifest's own targets were linked into.
pub fn check_linked(variant: &Variant) -> Result<()> {
    for artifact in &variant.plan.artifacts {
        let Role::Linked { gpu_code } = &artifact.role else {
            continue;
        };
        if abi_tag(&artifact.to).is_some()
            && !can_be_imported(&artifact.to, &init_functions(&artifact.from)?)
        {
            let name = module_of(&artifact.to);
            let message = format!(
                "{} does not export PyInit_{name}, so Python could not import it",
                artifact.to
            );
            let hint = format!(
                "define the module as `{name}` in its sources (with PyMODINIT_FUNC), or correct `name`; \
                 a binary that is not a module is a [[tool.xbuild.library]]"
            );
            return Err(failure(artifact.place.annotate(message), hint));
        }
        if !gpu_code.is_empty() {
            let file = fs_err::File::open(&artifact.from)?;
            let held: Vec<_> = Elf::parse(&file)?
                .gpu_code()?
                .iter()
                .map(ToString::to_string)
                .collect();
            if let Some(missing) = gpu_code
                .iter()
                .find(|wanted| !held.is_empty() && !held.contains(wanted))
            {
                let message = format!(
                    "{} has no code for {missing}, which was asked for",
                    artifact.to
                );
                return Err(failure(
                    artifact.place.annotate(message),
                    "look for flags in `nvccflags` or CUDAFLAGS that override it",
                ));
            }
        }
    }
    Ok(())
}

/// The widest tags that are true of these members.
pub fn tags(variant: &Variant, members: &Members) -> Result<Tags> {
    let (python, abi3) = (&variant.python, &variant.settings.abi3);
    let own_tag = format!("cpython-{}-", python.abi.tag().trim_start_matches("cp"));
    let (mut has_native_code, mut has_extension) = (false, false);
    for member in members
        .iter()
        .filter(|member| !member.path.ends_with(".py"))
    {
        let Content::File { path, .. } = &member.content else {
            continue;
        };
        let Some(format) = binary::sniff(&member.content.magic()?) else {
            continue;
        };
        has_native_code = true;
        if let (Format::MachO, Some(target)) = (format, variant.target.macos_deployment_target()) {
            check_macos_version(&member.path, path, target)?;
        }
        let exports = if matches!(format, Format::Elf | Format::MachO) {
            init_functions(path)?
        } else {
            Vec::new()
        };
        let tag = abi_tag(&member.path);
        has_extension |= tag.is_some() || !exports.is_empty();
        match tag {
            Some(_) if !exports.is_empty() && !can_be_imported(&member.path, &exports) => {
                let message = format!(
                    "{} exports {}, which does not match its name",
                    member.path,
                    exports.join(", ")
                );
                return Err(failure(message, "rename the file or the module"));
            }
            Some(tag) if tag != "abi3" && abi3.is_some() => {
                let message = format!(
                    "{} loads in one Python only, and the wheel is to be abi3",
                    member.path
                );
                return Err(failure(
                    message,
                    "build it for the stable ABI with the suffix .abi3.so, or drop `abi3`",
                ));
            }
            Some(tag) if tag != "abi3" && !tag.starts_with(&own_tag) => {
                let message = format!(
                    "{}, from {}, is not for Python {}",
                    member.path, member.content, python.version
                );
                return Err(failure(message, "build it for this Python, or exclude it"));
            }
            _ => {}
        }
    }
    let code = if has_extension {
        NativeCode::ExtensionModules
    } else if has_native_code {
        NativeCode::Binaries
    } else {
        NativeCode::Absent
    };
    Ok(variant
        .target
        .tags(code, abi3.as_ref().map(|oldest| oldest.value)))
}

/// A library that was built elsewhere, such as by Homebrew, often needs the newest system.
fn check_macos_version(member: &str, path: &Path, target: (u32, u32)) -> Result<()> {
    let needed = binary::macho::oldest_macos(&fs_err::File::open(path)?)
        .with_context(|| format!("cannot read {member}"))?;
    let Some((major, minor)) = needed.filter(|needed| *needed > target) else {
        return Ok(());
    };
    Err(failure(
        format!(
            "{member} needs macOS {major}.{minor}, and the wheel is for {}.{}",
            target.0, target.1
        ),
        format!(
            "set MACOSX_DEPLOYMENT_TARGET={major}.{minor}, or rebuild that file for the older system"
        ),
    ))
}

/// `abi3` or `cpython-312-x86_64-linux-gnu`, if the file's name has such a part.
fn abi_tag(member: &str) -> Option<&str> {
    let (_, tag) = member
        .rsplit('/')
        .next()?
        .strip_suffix(".so")?
        .rsplit_once('.')?;
    (tag == "abi3" || tag.starts_with("cpython-")).then_some(tag)
}

fn module_of(member: &str) -> &str {
    member
        .rsplit('/')
        .filter_map(|part| part.split('.').next())
        .find(|name| *name != "__init__")
        .unwrap_or_default()
}

fn init_functions(path: &Path) -> Result<Vec<String>> {
    let is_init = |name: &str| {
        name.starts_with("PyInit") && name.contains('_') || name.starts_with("PyModExport")
    };
    binary::exported_symbols(&fs_err::File::open(path)?, is_init)
        .with_context(|| format!("cannot read {}", path.display()))
}

fn can_be_imported(member: &str, exports: &[String]) -> bool {
    let module = module_of(member);
    // A name outside ASCII is exported in Punycode, behind a `U`.
    let matches = |(prefix, name): (&str, &str)| {
        if module.is_ascii() {
            name == module
        } else {
            prefix.ends_with('U')
        }
    };
    exports
        .iter()
        .filter_map(|export| export.split_once('_'))
        .any(matches)
}
