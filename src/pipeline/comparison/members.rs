//! Compares the files of two wheels, apart from those that `metadata` reads.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

use super::binaries::BinaryComparer;
use super::builds::Built;
use super::report::{Comparison, first_change};
use crate::detect::file_name;
use crate::init::Severity;
use crate::manifest::SourceKind;
use crate::package::{Member, MemberContent, Wheel};
use crate::plan::{DATA_DIR, DIST_INFO_DIR};
use crate::recording::generator_of;
use crate::sys::env::Env;
use crate::sys::process::stdout_of;
use crate::sys::text::MAX_TEXT_SIZE;

const MODULE_COMPARER: &str = include_str!("compare_modules.py");

/// The files of `.dist-info` that `metadata` compares, or that only tell of the tool that wrote them.
const NOT_COMPARED: [&str; 8] = [
    "METADATA",
    "WHEEL",
    "entry_points.txt",
    "xbuild.json",
    "top_level.txt",
    "namespace_packages.txt",
    "dependency_links.txt",
    "zip-safe",
];

pub fn compare(old: &Built, new: &Built, env: &Env, comparison: &mut Comparison) -> Result<()> {
    let links = [old.recording.links()?, new.recording.links()?];
    let mut binaries = BinaryComparer::new([old, new], &links);
    let old_members = by_installed_path(&old.wheel);
    let mut new_members = by_installed_path(&new.wheel);

    for (path, old_member) in old_members {
        let counterpart = new_members.remove(&path);
        let Some(new_member) = counterpart.or_else(|| take_same_module(&path, &mut new_members))
        else {
            match generator_of_source(old_member)? {
                Some(tool) => {
                    let text = format!("only the old wheel has the source that {tool} wrote");
                    comparison.add(Severity::Check, text, &path);
                }
                None => comparison.add(Severity::Wrong, "only the old wheel has", &path),
            }
            continue;
        };
        let members = [old_member, new_member];
        if old_member.content.binary_format()?.is_some() {
            binaries.compare(members, comparison)?;
            continue;
        }
        // setuptools drops the permission from most files, so gaining it is no difference.
        if old_member.executable && !new_member.executable && !path.starts_with(DIST_INFO_DIR) {
            comparison.add(
                Severity::Wrong,
                "only the old wheel makes executable",
                &path,
            );
        }
        if old_member.content.digest()? != new_member.content.digest()? {
            compare_content(members, &path, new, env, comparison)?;
        }
    }
    // xbuild finds more licence files than some backends do.
    let licences = new.wheel.dist_info("licenses/");
    for (path, member) in new_members {
        if !member.path.starts_with(&licences) {
            comparison.add(Severity::Wrong, "only the new wheel has", &path);
        }
    }
    Ok(())
}

/// The module for one Python that takes the place of `path`, if that is named for the stable ABI, as
/// cffi's are in any wheel. The wheel's tag says which Pythons get either.
fn take_same_module<'w>(
    path: &str,
    members: &mut BTreeMap<String, &'w Member>,
) -> Option<&'w Member> {
    let start = format!("{}.cpython-", path.strip_suffix(".abi3.so")?);
    let other = members
        .keys()
        .find(|it| it.starts_with(&start) && it.ends_with(".so"))?
        .clone();
    members.remove(&other)
}

/// The members by paths that have no version in them, and that are equal if they install alike.
fn by_installed_path(wheel: &Wheel) -> BTreeMap<String, &Member> {
    let dist_info = format!("{}/", wheel.name().dist_info_dir());
    let data = format!("{}/", wheel.name().data_dir());
    let path_of = |member: &Member| {
        if let Some(name) = member.path.strip_prefix(&dist_info) {
            // Before PEP 639, licence files had no directory of their own.
            let name = name.strip_prefix("licenses/").unwrap_or(name);
            return (!NOT_COMPARED.contains(&name)).then(|| format!("{DIST_INFO_DIR}/{name}"));
        }
        Some(match member.path.strip_prefix(&data) {
            Some(below) => match below.split_once('/') {
                Some(("purelib" | "platlib", path)) => path.to_owned(),
                _ => format!("{DATA_DIR}/{below}"),
            },
            None => member.path.clone(),
        })
    };
    let members = wheel.members.iter();
    members.filter_map(|it| Some((path_of(it)?, it))).collect()
}

fn compare_content(
    members: [&Member; 2],
    path: &str,
    new: &Built,
    env: &Env,
    comparison: &mut Comparison,
) -> Result<()> {
    if let Some(values) = generated_module_changes(members, new, env) {
        for (name, old, new) in &values {
            let values = [old.as_deref(), new.as_deref()];
            comparison.compare_values(Severity::Wrong, &format!("`{name}` ="), values, path);
        }
        return Ok(());
    }

    if let [Some(tool), Some(_)] = [
        generator_of_source(members[0])?,
        generator_of_source(members[1])?,
    ] {
        let text = format!("the wheels ship different copies of the source that {tool} wrote");
        comparison.add(Severity::Check, text, path);
        return Ok(());
    }

    let [old_start, new_start] = [start_of(members[0])?, start_of(members[1])?];
    let change = match [str::from_utf8(&old_start), str::from_utf8(&new_start)] {
        [Ok(old), Ok(new)] => {
            let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
            first_change(&old, &new)
        }
        _ => None,
    };
    let subject = change.map_or(path.to_owned(), |change| format!("{path} ({change})"));
    comparison.add(Severity::Wrong, "the content differs", &subject);
    Ok(())
}

/// The tool that wrote a member which is a C or C++ source. setuptools ships those by the way.
fn generator_of_source(member: &Member) -> Result<Option<String>> {
    match SourceKind::of(Path::new(&member.path)) {
        Some(_) => Ok(generator_of(&start_of(member)?)),
        None => Ok(None),
    }
}

fn start_of(member: &Member) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (member.content.open()?.take(MAX_TEXT_SIZE)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A name in a module, with its value in the old build and in the new.
type ChangedValue = (String, Option<String>, Option<String>);

/// What differs between two Python modules, of which the new is generated and so may be laid out
/// otherwise. `None` if only their text can tell.
fn generated_module_changes(
    members: [&Member; 2],
    new: &Built,
    env: &Env,
) -> Option<Vec<ChangedValue>> {
    let [
        MemberContent::File { path: old_file, .. },
        MemberContent::File { path: new_file, .. },
    ] = members.map(|it| &it.content)
    else {
        return None;
    };
    let name = file_name(Path::new(&members[1].path));
    if !name.ends_with(".py") || !new_file.starts_with(&new.build_dir) {
        return None;
    }
    let mut command = env.command(&new.python);
    command.args(["-I", "-B", "-c", MODULE_COMPARER]);
    command
        .args([old_file, new_file])
        .current_dir(&new.build_dir);
    serde_json::from_str(&stdout_of(&mut command).ok()?).ok()
}
