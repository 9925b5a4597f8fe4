//! Makes an unrepaired wheel work on the machine that built it, once the build's directories are gone.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::binary::binaries_among;
use super::companions::is_nvrtc;
use super::layout::{Layout, after_origin};
use super::options::{Host, RepairOptions};
use super::rewrite::Change;
use super::rules::{Reason, never_copied};
use super::search::{FileDirs, Finder, Found, file_name};
use super::search_path::{self, Wanted};
use super::survey::Natives;
use crate::binary::elf::Edits;
use crate::package::{Member, Wheel};
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::sys::paths::normalize;

/// Rewrites search paths so that they reach the wheel's own libraries and other distributions through `$ORIGIN`,
/// and name nothing under `forbidden`. A file that is right already keeps its bytes. Returns warnings.
pub fn relocate(wheel: &mut Wheel, forbidden: &[PathBuf], host: &Host) -> Result<Vec<String>> {
    // Opening every module would be most of the cost of packing an unchanged wheel.
    let members = wheel
        .members
        .iter()
        .filter(|member| !member.path.ends_with(".py"));
    let binaries = binaries_among(members, host.env, &|_| true)?;
    // Binaries for other systems are the project's data.
    let Ok(Some(natives)) = Natives::select(binaries, &wheel.name().tags.platforms, None) else {
        return Ok(Vec::new());
    };
    let layout = Layout::of_wheel(wheel.name().data_dir(), host.site_packages, None);
    // The wheel must work without LD_LIBRARY_PATH, and its bytes must not depend on it.
    let bare = Env::default();
    let relocation = Relocation {
        finder: natives.finder(
            &layout,
            &RepairOptions::default(),
            &Host {
                env: &bare,
                library_dirs: &[],
                ..*host
            },
        ),
        forbidden: forbidden
            .iter()
            .flat_map(|dir| [Some(dir.clone()), dir.canonicalize().ok()])
            .flatten()
            .collect(),
        natives: &natives,
        host,
    };
    let (package, mut changes, mut warnings) =
        (wheel.name().name.escaped(), Vec::new(), Vec::new());
    for (index, (member, binary)) in natives
        .binaries
        .iter()
        .enumerate()
        .filter(|(_, (_, binary))| binary.is_dynamic)
    {
        let (mut edits, wanted) = relocation.wishes(index, &mut warnings)?;
        let settled = wanted.settle(&member.path, &layout, &package)?;
        let as_rpath = binary.linking.needed.iter().any(|name| is_nvrtc(name));
        edits.search_path = search_path::edit(&binary.linking, settled.entries, as_rpath);
        let mut blob = binary.blob.clone();
        blob.apply(binary.with_elf(|elf| elf.patch(&edits))?);
        if blob.is_patched() || settled.launcher.is_some() {
            let (digest, executable) = (
                blob.original_digest(host.fingerprints)?,
                member.executable || settled.launcher.is_some(),
            );
            let moved = Member {
                path: settled.path,
                executable,
                content: blob.into_content(digest),
            };
            changes.extend(Change::placing(moved, &member.path, settled.launcher));
        }
    }
    drop(relocation);
    changes
        .into_iter()
        .try_for_each(|change| change.apply_to(&mut wheel.members))?;
    Ok(warnings)
}

struct Relocation<'a> {
    finder: Finder<'a>,
    forbidden: Vec<PathBuf>,
    natives: &'a Natives<'a>,
    host: &'a Host<'a>,
}

/// How an installed file can name a directory of this machine.
enum Way {
    Relative(PathBuf),
    Absolute,
    Forbidden,
}

impl Relocation<'_> {
    fn way_to(&self, dir: &Path) -> Way {
        let spellings = [Some(normalize(dir)), dir.canonicalize().ok()];
        let is_under = |root: &PathBuf| spellings.iter().flatten().any(|dir| dir.starts_with(root));
        // What `--fetch` installed stays, even with the cache inside the project.
        let is_forbidden =
            self.forbidden.iter().any(is_under) && !is_under(&self.host.cache.tools_dir());
        let layout = self.finder.layout;
        // An environment may lie inside the source tree.
        match layout.as_installed(dir).or_else(|| {
            layout
                .as_in_environment(&normalize(dir))
                .filter(|_| is_forbidden)
        }) {
            Some(installed) => Way::Relative(installed),
            // The driver's stubs are for linking only.
            None if is_forbidden || dir.ends_with("stubs") => Way::Forbidden,
            None => Way::Absolute,
        }
    }

    fn wishes(&self, index: usize, warnings: &mut Vec<String>) -> Result<(Edits, Wanted)> {
        let binary = &self.natives.binaries[index].1;
        let (layout, label) = (self.finder.layout, &binary.label);
        let origin = layout.dir_of(label);
        let (mut edits, mut wanted, mut kept, mut dropped) = (
            Edits::default(),
            Wanted::default(),
            FileDirs::default(),
            Vec::new(),
        );
        for entry in binary.linking.search_path() {
            let way = match entry {
                _ if after_origin(entry).is_some() => Way::Absolute,
                _ if entry.starts_with('/') => self.way_to(entry.as_ref()),
                // This would be taken from the current directory of whoever imports the package.
                _ => continue,
            };
            match way {
                Way::Relative(installed) => wanted.reach(installed),
                Way::Absolute => wanted.keep(entry),
                Way::Forbidden => {
                    dropped.push(PathBuf::from(entry));
                    continue;
                }
            }
            kept.runpath.extend(self.finder.expand(entry, &origin));
        }
        for needed in binary
            .linking
            .needed
            .iter()
            .filter(|it| self.finder.member_by_path(it, &origin).is_none())
        {
            let mut name = file_name(needed);
            // A library without a SONAME is needed by the path that the linker was given.
            let named_dir = Path::new(needed)
                .parent()
                .filter(|_| name != needed && after_origin(needed).is_none());
            let named_dir = named_dir.map(|dir| self.host.env.absolute(dir));
            let member = self.finder.member_in(name, &kept)?;
            let is_system = self.natives.policy.library_level(name).is_some();
            let named = self
                .finder
                .member_named(name, &origin, Some(index))?
                .filter(|_| !is_system);
            if let Some(member) = member.or(named) {
                let path = &self.natives.binaries[member].0.path;
                wanted.reach(layout.dir_of(path));
                name = file_name(path);
            } else if is_system
                || matches!(never_copied(name), Some(Reason::Driver | Reason::Python))
            {
                continue;
            } else if named_dir.is_some() || self.finder.find_in(name, &kept.runpath)?.is_none() {
                let dirs = named_dir
                    .iter()
                    .chain(self.host.library_dirs)
                    .chain(&dropped);
                warnings.extend(self.reach_library(name, label, dirs, &mut wanted)?);
            }
            if name != needed && (after_origin(needed).is_none() || member.is_some()) {
                edits.rename.insert(needed.clone(), name.to_owned());
            }
        }
        Ok((edits, wanted))
    }

    /// Leads to a library that is neither in the wheel nor in the directories that the file keeps.
    fn reach_library<'d>(
        &self,
        name: &str,
        label: &str,
        dirs: impl Iterator<Item = &'d PathBuf>,
        wanted: &mut Wanted,
    ) -> Result<Option<String>> {
        let on_system = match self.finder.find(name, &FileDirs::default())? {
            Some(Found::Library(library)) => Some(library.real_path),
            _ => None,
        };
        let mut out_of_bounds = None;
        for dir in dirs {
            let Some(Found::Library(library)) = self.finder.find_in(name, [dir])? else {
                continue;
            };
            match self.way_to(dir) {
                _ if on_system.as_ref() == Some(&library.real_path) => {}
                Way::Relative(installed) => wanted.reach(installed),
                Way::Absolute => wanted.keep(&normalize(dir).to_string_lossy()),
                Way::Forbidden => {
                    out_of_bounds.get_or_insert(library.path);
                    continue;
                }
            }
            return Ok(None);
        }
        match (on_system, out_of_bounds) {
            (Some(_), _) => Ok(None),
            (None, None) => Ok(Some(format!(
                "{label} needs {name}, which is neither in the wheel nor on its search path"
            ))),
            (None, Some(path)) => Err(failure(
                format!(
                    "{label} needs {name}, which is only at {}, where an installed wheel must not look",
                    path.display()
                ),
                "put it in the wheel with `collect`, an install rule or [[tool.xbuild.files]], or pass --repair",
            )),
        }
    }
}
