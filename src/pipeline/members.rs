//! Gathers what goes into a wheel: from this build's plan and manifest, never from what a directory happens to hold.

use std::io::Read;

use anyhow::{Context, Result};

use super::{Grid, Variant};
use crate::manifest::Scheme;
use crate::package::tree::{Filter, package_files, prebuilt_files};
use crate::package::{Member, Members, merge_library_chains};
use crate::plan::{DATA_DIR, DIST_INFO_DIR, Role};
use crate::spec::wheel_name::release_stem;
use crate::sys::paths::member_path;

impl Grid<'_> {
    /// The files of the project's packages.
    pub(super) fn package_members(&self, variant: &Variant) -> Result<Members> {
        let (mut members, own_dirs) = (Members::default(), self.own_dirs());
        let filter = Filter {
            is_excluded: &|path| variant.settings.exclude.matches(path),
            own_dirs: &own_dirs,
        };
        variant
            .settings
            .packages
            .iter()
            .try_for_each(|package| members.extend(package_files(package, filter)?))?;
        Ok(members)
    }

    /// Adds what was built and what `files` names.
    pub(super) fn add_built_members(&self, variant: &Variant, members: &mut Members) -> Result<()> {
        let (settings, own_dirs) = (&variant.settings, self.own_dirs());
        let filter = Filter {
            is_excluded: &|path| settings.exclude.matches(path),
            own_dirs: &own_dirs,
        };
        let stem = release_stem(&settings.metadata.name, &settings.metadata.version);
        let data_dir = format!("{stem}{DATA_DIR}");
        let placed = |member: Member| match member.path.split_once('/') {
            Some((DATA_DIR | DIST_INFO_DIR, _)) => Member {
                path: format!("{stem}{}", member.path),
                ..member
            },
            _ => member,
        };
        let mut generated = Members::default();
        for artifact in &variant.plan.artifacts {
            let made = match &artifact.role {
                Role::Tree if !artifact.from.exists() => Vec::new(),
                Role::Tree => prebuilt_files(&artifact.from, &artifact.to, filter)?,
                role => vec![Member {
                    executable: *role != Role::File,
                    ..Member::file(&artifact.to, &artifact.from)?
                }],
            };
            let made = made
                .into_iter()
                .map(|member| with_target_suffix(member, &variant.python));
            generated.extend(made.map(placed))?;
        }
        let mut prebuilt = Vec::new();
        for table in &settings.files {
            let top = match table.scheme {
                Scheme::Packages => String::new(),
                Scheme::Scripts => format!("{data_dir}/scripts"),
                Scheme::Data => format!("{data_dir}/data"),
                Scheme::Headers => format!("{data_dir}/headers"),
            };
            let mut listed = Vec::new();
            for entry in &table.entries {
                let dest = member_path(&top, &entry.dest);
                // A file that is named outright ships whatever `exclude` says.
                let filter = if entry.from.is_dir() {
                    filter
                } else {
                    Filter {
                        is_excluded: &|_| false,
                        ..filter
                    }
                };
                let found = prebuilt_files(&entry.from, &dest, filter)
                    .with_context(|| entry.from.place.to_string())?;
                let is_script = table.scheme == Scheme::Scripts;
                let found = if is_script {
                    found.into_iter().map(as_script).collect::<Result<_>>()?
                } else {
                    found
                };
                match entry.from.starts_with(&variant.dirs.build) {
                    true => generated.extend(found)?,
                    false => listed.extend(found),
                }
            }
            prebuilt.extend(merge_library_chains(listed)?);
        }
        // A generated member replaces a package's file, but not one that the manifest asks for by name.
        generated
            .iter()
            .try_for_each(|member| members.replace(member.clone()))?;
        members.extend(prebuilt)
    }
}

/// Installers point `#!python` at the environment's interpreter, which `#!/usr/bin/env python` may not find.
fn as_script(member: Member) -> Result<Member> {
    let mut script = Vec::new();
    if member.content.magic()?.starts_with(b"#!") {
        member.content.open()?.read_to_end(&mut script)?;
    }
    let (first_line, rest) = script.split_at(
        script
            .iter()
            .position(|&byte| byte == b'\n')
            .unwrap_or(script.len()),
    );
    let program = String::from_utf8_lossy(first_line);
    let is_python = program
        .split([' ', '!'])
        .filter_map(|word| word.rsplit('/').next())
        .any(|it| it.starts_with("python"));
    let member = if is_python {
        Member::bytes(member.path, [b"#!python", rest].concat())
    } else {
        member
    };
    Ok(Member {
        executable: true,
        ..member
    })
}

/// In a cross build, CMake and the binding libraries take a module's suffix from the interpreter,
/// which is this machine's. The module itself is for the target, as `check` goes on to confirm.
fn with_target_suffix(member: Member, python: &crate::detect::Python) -> Member {
    match member.path.strip_suffix(&python.interpreter.ext_suffix) {
        Some(stem) => Member {
            path: format!("{stem}{}", python.ext_suffix),
            ..member
        },
        None => member,
    }
}
