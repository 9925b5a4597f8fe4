//! From a project to its source distribution. It takes no Python, compiler or toolkit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::configure::{BUILD_DIR, OUT_DIR, read_manifest};
use super::project_files::DiskFiles;
use crate::manifest::SdistSettings;
use crate::package::tree::{Filter, is_build_product, package_files, text_of};
use crate::package::{Content, Member, Members, all_files, project_files, write_sdist};
use crate::spec::name::Name;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::git::Checkout;

#[derive(Debug, Serialize)]
pub struct Sdist {
    pub path: PathBuf,
    pub files: Vec<String>,
    pub warnings: Vec<String>,
}

/// `project` and `out` are absolute.
pub fn make_sdist(
    project: &Path,
    out: Option<PathBuf>,
    threads: usize,
    env: &Env,
) -> Result<Sdist> {
    let manifest = read_manifest(project)?;
    let root = manifest.root();
    let out = out.unwrap_or_else(|| root.join(OUT_DIR));
    let own_dirs = [BUILD_DIR, OUT_DIR, "wheelhouse"]
        .map(|dir| root.join(dir))
        .into_iter()
        .chain([out.clone()]);
    let own_dirs: Vec<_> = own_dirs.collect();
    let disk = DiskFiles::new(root, env, own_dirs.clone());
    let settings = manifest.resolve_sdist(env, &disk)?;

    let listing = project_files(root, &own_dirs)?;
    let mut warnings = [settings.warnings.clone(), listing.warnings].concat();
    let mut files = BTreeSet::from_iter(listing.files);
    match Checkout::at(root, env)
        .map_or(Ok(Vec::new()), |checkout| checkout.tracked_though_ignored())
    {
        Ok(tracked) => files.extend(tracked),
        // As in a worktree that was copied or mounted without its repository.
        Err(error) => warnings.push(format!(
            "ignored files are left out even if git tracks them: {error:#}"
        )),
    }
    files.retain(|file| !is_leftover(file, root, &settings));
    let ignored = ignored_package_files(root, &files, &settings, &own_dirs)?;
    if let Some(first) = ignored.first() {
        warnings.push(format!(
            "the sdist holds {} that git ignores, such as {}, because the wheel does; list in `exclude` what neither should",
            if ignored.len() == 1 { "a file".to_owned() } else { format!("{} files", ignored.len()) },
            first.display()
        ));
    }
    files.extend(ignored);
    if !settings.include.is_empty() {
        files.extend(
            all_files(root, &own_dirs)
                .into_iter()
                .filter(|file| settings.include.matches(file)),
        );
    }
    files.retain(|file| !settings.exclude.matches(file));
    for file in settings
        .required
        .iter()
        .chain([&root.join("pyproject.toml")])
    {
        let outside = || {
            usage(
                format!(
                    "an sdist cannot hold {}, which is outside the project",
                    file.display()
                ),
                "link to it from inside",
            )
        };
        files.insert(file.strip_prefix(root).map_err(|_| outside())?.to_owned());
    }

    let mut members = Members::default();
    files.iter().try_for_each(|file| {
        members.insert(Member::file(text_of(file, file)?, &root.join(file))?)
    })?;
    settings
        .remembered
        .iter()
        .try_for_each(|(path, text)| members.replace(Member::bytes(path, text.as_str())))?;
    let files = members.iter().map(|member| member.path.clone()).collect();
    let path = write_sdist(
        &settings.metadata,
        members,
        &out,
        env.source_date_epoch()?,
        threads,
    )?;
    Ok(Sdist {
        path,
        files,
        warnings,
    })
}

/// What a build left outside the directories that are known to be outputs.
fn is_leftover(file: &Path, root: &Path, settings: &SdistSettings) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let project = name
        .trim_start_matches('.')
        .split_once('-')
        .and_then(|(project, _)| Name::parse(project).ok());
    let is_release = project.as_ref() == Some(&settings.metadata.name)
        && [".whl", ".tar.gz", ".partial"]
            .iter()
            .any(|ending| name.ends_with(ending));
    is_release
        || is_build_product(&name)
            && settings
                .packages
                .iter()
                .any(|package| root.join(file).starts_with(package))
}

/// Without them, a wheel built from the sdist would lack files that the direct one has.
fn ignored_package_files(
    root: &Path,
    listed: &BTreeSet<PathBuf>,
    settings: &SdistSettings,
    own_dirs: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let filter = Filter {
        is_excluded: &|path| settings.wheel_exclude.matches(path),
        own_dirs,
    };
    let mut files = Vec::new();
    for package in &settings.packages {
        for member in package_files(package, filter)? {
            let Content::File { path, .. } = member.content else {
                continue;
            };
            files.extend(path.strip_prefix(root).map(Path::to_owned));
        }
    }
    files.retain(|file| {
        !listed.contains(file) && !settings.exclude.matches(file) && !settings.include.matches(file)
    });
    Ok(files)
}
