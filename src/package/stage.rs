//! Lays part of a wheel out in a directory, for a command that imports what has been built.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use super::tree::{Exclusions, package_files, prebuilt_files, retain_matching};
use super::{Member, Members};
use crate::plan::stage_job::{StageJob, StagedPart};
use crate::sys::glob::{Glob, IgnoreList};

/// Fills the job's tree. The files are copies, so that a module's real path is in the tree too.
pub fn stage(job: &StageJob) -> Result<()> {
    let mut exclude = IgnoreList::default();
    for line in &job.exclude {
        exclude.push(line)?;
    }
    let exclusions = Exclusions {
        is_excluded: &|path| exclude.matches(path),
        own_dirs: &job.own_dirs,
    };

    let mut members = Members::default();
    for package in &job.packages {
        members.extend(package_files(package, exclusions)?)?;
    }
    let (of_interpreter, of_wheel) = &job.ext_suffixes;
    for part in &job.parts {
        for mut member in members_of(part, exclusions)? {
            if let Some(module) = member.path.strip_suffix(of_interpreter) {
                member.path = format!("{module}{of_wheel}");
            }
            members.replace(member)?;
        }
    }
    let (path, text) = &job.metadata;
    members.replace(Member::bytes(path, text.as_str()))?;
    members.iter().try_for_each(|it| write(it, &job.tree))
}

fn members_of(part: &StagedPart, mut exclusions: Exclusions) -> Result<Vec<Member>> {
    match part {
        StagedPart::File { from, to } => Ok(vec![Member::file(to, from)?]),
        // A CMake project may install nothing.
        StagedPart::Files { from, .. } if !from.exists() => Ok(Vec::new()),
        StagedPart::Files { from, glob, dest } => {
            if !from.is_dir() {
                exclusions.is_excluded = &|_| false;
            }
            let mut members = prebuilt_files(from, dest, exclusions)?;
            if let Some(glob) = glob {
                retain_matching(&mut members, dest, &Glob::new(glob)?);
            }
            Ok(members)
        }
    }
}

fn write(member: &Member, tree: &Path) -> Result<()> {
    let path = tree.join(&member.path);
    fs_err::create_dir_all(path.parent().unwrap_or(tree))?;
    let mut file = fs_err::File::create(&path)?;
    io::copy(&mut member.content.open()?, &mut file)?;
    Ok(file.set_permissions(PermissionsExt::from_mode(member.mode()))?)
}
