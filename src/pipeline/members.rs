//! Gathers what goes into a wheel. The members come from this build's plan and manifest, never from
//! what the build directory happens to hold.

use std::io::Read;

use anyhow::{Context, Result};

use super::{Grid, Variant};
use crate::detect::Python;
use crate::manifest::{FileMapping, Scheme};
use crate::package::tree::{Exclusions, package_files, prebuilt_files, retain_matching};
use crate::package::{Member, MemberContent, Members, merge_library_chains};
use crate::plan::{Artifact, DATA_DIR, DIST_INFO_DIR, Role};
use crate::repair::BuiltMembers;
use crate::spec::wheel_name::release_stem;
use crate::sys::paths::member_path;

impl Grid<'_> {
    /// The files of the project's packages.
    pub(super) fn package_members(&self, variant: &Variant) -> Result<Members> {
        let exclusions = Exclusions {
            is_excluded: &|path| variant.settings.exclude.matches(path),
            own_dirs: &self.own_dirs(),
        };
        let mut members = Members::default();
        for package in &variant.settings.packages {
            members.extend(package_files(package, exclusions)?)?;
        }
        Ok(members)
    }

    /// Adds what was built, and what the manifest's `files` tables name.
    pub(super) fn add_built_members(&self, variant: &Variant, members: &mut Members) -> Result<()> {
        let settings = &variant.settings;
        let exclusions = Exclusions {
            is_excluded: &|path| settings.exclude.matches(path),
            own_dirs: &self.own_dirs(),
        };
        let stem = release_stem(&settings.metadata.name, &settings.metadata.version);

        let mut generated = Members::default();
        for artifact in &variant.plan.artifacts {
            for member in artifact_members(artifact, exclusions)? {
                let member = with_target_suffix(member, &variant.python);
                let path = with_release_stem(&member.path, &stem);
                generated.insert(Member { path, ..member })?;
            }
        }

        let mut prebuilt = Vec::new();
        for table in &settings.files {
            let mut prebuilt_of_table = Vec::new();
            for entry in &table.entries {
                let found = entry_members(entry, table.scheme, &stem, exclusions)?;
                if entry.from.starts_with(&variant.dirs.build) {
                    generated.extend(found)?;
                } else {
                    prebuilt_of_table.extend(found);
                }
            }
            prebuilt.extend(merge_library_chains(prebuilt_of_table)?);
        }

        refuse_outdated_python_sources(variant, &generated)?;

        // A generated member replaces a package's file, but clashes with a prebuilt one, which the
        // manifest asks for by name.
        for member in generated.iter() {
            members.replace(member.clone())?;
        }
        members.extend(prebuilt)
    }
}

/// Fails if an extension is compiled from a `.py` file that one of the `generated` members replaces.
/// Python would import the extension, and so run the text that was to be replaced.
fn refuse_outdated_python_sources(variant: &Variant, generated: &Members) -> Result<()> {
    for build_target in &variant.settings.targets {
        let name = &build_target.name;
        let Some(member) = generated.get(&format!("{}.py", name.replace('.', "/"))) else {
            continue;
        };
        let roots = &variant.plan.graph.roots;
        for source in build_target.sources.iter().map(|it| &it.path) {
            if source.extension().is_some_and(|suffix| suffix == "py")
                && !source.starts_with(&roots.build)
                && fs_err::read(source)? != member.read_text()?.as_bytes()
            {
                let source = roots.spell(source);
                return Err(name.error(
                    format!(
                        "`{name}` is compiled from {source}, and would hide the {} that the build generates",
                        member.path
                    ),
                    format!("delete {source}, or leave it out with \"!{source}\""),
                ));
            }
        }
    }
    Ok(())
}

/// The paths of those among freshly gathered `members` that the variant's steps made.
pub(super) fn built_members(variant: &Variant, members: &Members) -> BuiltMembers {
    let is_built = |member: &&Member| match &member.content {
        MemberContent::File { path, .. } => path.starts_with(&variant.dirs.build),
        _ => false,
    };
    let artifacts = variant.plan.artifacts.iter();
    let linked = artifacts.filter(|it| matches!(it.role, Role::Linked { .. }));
    BuiltMembers {
        all: members
            .iter()
            .filter(is_built)
            .map(|it| it.path.clone())
            .collect(),
        linked: linked.map(|artifact| artifact.to.clone()).collect(),
    }
}

/// The members for a file or a directory that the build made.
fn artifact_members(artifact: &Artifact, exclusions: Exclusions) -> Result<Vec<Member>> {
    match &artifact.role {
        Role::Tree if !artifact.from.exists() => Ok(Vec::new()),
        Role::Tree => prebuilt_files(&artifact.from, &artifact.to, exclusions),
        role => Ok(vec![Member {
            executable: *role != Role::File,
            ..Member::file(&artifact.to, &artifact.from)?
        }]),
    }
}

/// The members for one file or directory of a `files` table.
fn entry_members(
    entry: &FileMapping,
    scheme: Scheme,
    stem: &str,
    mut exclusions: Exclusions,
) -> Result<Vec<Member>> {
    if !entry.from.is_dir() {
        // A file that is named outright ships whatever `exclude` says.
        exclusions.is_excluded = &|_| false;
    }
    let dest = member_path(&scheme_dir(scheme, stem), &entry.dest);
    let mut members = prebuilt_files(&entry.from, &dest, exclusions)
        .with_context(|| entry.from.place.to_string())?;
    if let Some(pattern) = &entry.glob {
        retain_matching(&mut members, &dest, pattern);
        if members.is_empty() {
            return Err(entry.from.error(
                format!("no command wrote a file that matches `{pattern}`"),
                "correct the glob, or the command",
            ));
        }
    }

    if scheme == Scheme::Scripts {
        members.into_iter().map(as_script).collect()
    } else {
        Ok(members)
    }
}

/// The wheel's directory for `scheme`. `stem` is the release's name and version, as `demo-1.0`.
fn scheme_dir(scheme: Scheme, stem: &str) -> String {
    match scheme {
        Scheme::Packages => String::new(),
        Scheme::Scripts => format!("{stem}{DATA_DIR}/scripts"),
        Scheme::Data => format!("{stem}{DATA_DIR}/data"),
        Scheme::Headers => format!("{stem}{DATA_DIR}/headers"),
    }
}

/// Gives the plan's `.data` and `.dist-info` directories their full names, as `demo-1.0.data`.
pub(super) fn with_release_stem(path: &str, stem: &str) -> String {
    match path.split_once('/') {
        Some((DATA_DIR | DIST_INFO_DIR, _)) => format!("{stem}{path}"),
        _ => path.to_owned(),
    }
}

/// Gives an extension module the target's suffix in place of this machine's.
///
/// In a cross build, CMake and the binding libraries take the suffix from the interpreter that they
/// can run. The module itself is for the target, as `check` goes on to confirm.
pub(super) fn with_target_suffix(mut member: Member, python: &Python) -> Member {
    if let Some(module) = member.path.strip_suffix(&python.interpreter.ext_suffix) {
        member.path = format!("{module}{}", python.ext_suffix);
    }
    member
}

/// Makes a member executable, and gives a Python script the first line `#!python`.
///
/// Installers point that line at the environment's interpreter, which `#!/usr/bin/env python` may
/// not find.
fn as_script(mut member: Member) -> Result<Member> {
    if member.content.magic()?.starts_with(b"#!") {
        let mut script = Vec::new();
        member.content.open()?.read_to_end(&mut script)?;

        let line_end = script.iter().position(|&byte| byte == b'\n');
        let (shebang, body) = script.split_at(line_end.unwrap_or(script.len()));
        if runs_python(&String::from_utf8_lossy(shebang)) {
            member = Member::bytes(member.path, [b"#!python", body].concat());
        }
    }
    member.executable = true;
    Ok(member)
}

fn runs_python(shebang: &str) -> bool {
    shebang
        .split([' ', '!'])
        .filter_map(|word| word.rsplit('/').next())
        .any(|program| program.starts_with("python"))
}
