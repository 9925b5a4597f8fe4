//! An editable install: a tree in the build directory that is laid out like the wheel, and a hook that leads to it.
//!
//! The tree holds what was built, among links to the sources. So a module finds a library beside its own `__file__`,
//! `$ORIGIN` means what it does in the wheel, and nothing is written into the source tree.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use walkdir::WalkDir;

use super::member::{Content, Member};
use super::members::Members;
use super::tree::{is_build_product, is_cache, text_of};
use crate::binary::elf::Elf;
use crate::binary::{self, Format};
use crate::spec::name::Name;
use crate::sys::atomic::{self, AtomicFile};
use crate::sys::fingerprints::Fingerprints;
use crate::sys::paths::{member_path, normalize};

/// Lists the other distributions that binaries reach through `$ORIGIN`. The hook links them into the tree.
const NEIGHBOURS: &str = ".neighbours";

pub struct Editable<'a> {
    pub tree: &'a Path,
    /// Package directories and single modules.
    pub packages: &'a [PathBuf],
    /// All else that the wheel would put into site-packages.
    pub built: &'a Members,
}

enum Entry<'a> {
    Link(PathBuf),
    Copy(&'a Member),
}

type Layout<'a> = BTreeMap<String, Entry<'a>>;

impl Editable<'_> {
    /// The files that stand for the project in site-packages.
    pub fn hook(&self, name: &Name) -> Result<[Member; 2]> {
        let built = self
            .built
            .iter()
            .filter_map(|member| member.path.split(['/', '.']).next());
        let mut sources: BTreeMap<_, _> = built
            .filter(|top| !top.is_empty())
            .map(|top| (top, ""))
            .collect();
        for package in self.packages {
            sources.insert(
                file_name(package)?.trim_end_matches(".py"),
                text_of(package, package)?,
            );
        }
        let (module, tree) = (
            format!("_{}_editable", name.escaped()),
            text_of(self.tree, self.tree)?,
        );
        // JSON's strings and objects are Python's too.
        let code = format!(
            "{}\n\ninstall({}, {})\n",
            include_str!("hook.py"),
            json!(tree),
            json!(sources)
        );
        let path_file = format!("{tree}\nimport {module}\n");
        Ok([
            Member::bytes(format!("{module}.py"), code),
            Member::bytes(format!("{module}.pth"), path_file),
        ])
    }

    /// Makes the tree hold exactly this build. A source that ships as it is stays live, unless it is a binary.
    pub fn update_tree(
        &self,
        is_source: impl Fn(&Path) -> bool,
        fingerprints: &Fingerprints,
    ) -> Result<()> {
        let mut layout = Layout::new();
        for member in self.built.iter() {
            let entry = match &member.content {
                Content::File { path, .. } if is_source(path) && format_of(member)?.is_none() => {
                    Entry::Link(path.clone())
                }
                _ => Entry::Copy(member),
            };
            layout.insert(member.path.clone(), entry);
        }
        for package in self.packages {
            self.mirror(package, file_name(package)?, &mut layout)?;
        }

        // Never committed: it only makes runs for different variants take turns.
        let _turn = AtomicFile::create(&self.tree.with_extension("lock"))?;
        self.sweep(&layout)?;
        for (path, entry) in &layout {
            let path = self.tree.join(path);
            match entry {
                Entry::Link(_) if path.is_symlink() => {}
                Entry::Link(target) => {
                    fs_err::create_dir_all(path.parent().unwrap_or(self.tree))?;
                    fs_err::os::unix::fs::symlink(target, path)?;
                }
                Entry::Copy(member) => copy_if_changed(member, &path, fingerprints)?,
            }
        }
        self.update_neighbours(&layout)
    }

    /// Comes after the copies, whose search paths tell which are needed.
    fn update_neighbours(&self, layout: &Layout) -> Result<()> {
        let neighbours = self.neighbours(layout)?;
        for entry in fs_err::read_dir(self.tree)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type()?.is_symlink()
                && !layout.contains_key(&name)
                && !neighbours.contains(&name)
            {
                fs_err::remove_file(entry.path())?;
            }
        }
        let lines: String = neighbours.iter().map(|name| format!("{name}\n")).collect();
        Ok(atomic::write_if_changed(
            &self.tree.join(NEIGHBOURS),
            lines,
        )?)
    }

    /// A directory that gets nothing built is linked whole, so that files added to it show too.
    fn mirror(&self, source: &Path, path: &str, layout: &mut Layout) -> Result<()> {
        if self.built.under(path).next().is_none() {
            layout
                .entry(path.to_owned())
                .or_insert_with(|| Entry::Link(source.to_owned()));
            return Ok(());
        }
        for child in fs_err::read_dir(source)? {
            let child = child?.path();
            let name = file_name(&child)?;
            if !is_cache(name) && !is_build_product(name) {
                self.mirror(&child, &member_path(path, name), layout)?;
            }
        }
        Ok(())
    }

    /// Comes before any write, which could otherwise go through an old link into the source tree.
    fn sweep(&self, layout: &Layout) -> Result<()> {
        fs_err::create_dir_all(self.tree)?;
        let entries = WalkDir::new(self.tree)
            .min_depth(1)
            .contents_first(true)
            .into_iter();
        for entry in entries.collect::<Result<Vec<_>, _>>()? {
            let (path, kind) = (entry.relative_path().to_string_lossy(), entry.file_type());
            let stays = match layout.get(&*path) {
                Some(Entry::Link(target)) => {
                    std::fs::read_link(entry.path()).is_ok_and(|found| found == *target)
                }
                Some(Entry::Copy(_)) => kind.is_file(),
                None if kind.is_dir() => self.built.under(&path).next().is_some(),
                None => path == NEIGHBOURS || kind.is_symlink() && self.is_free(&path, layout),
            };
            match (stays, kind.is_dir()) {
                (true, _) => {}
                (false, true) => fs_err::remove_dir_all(entry.path())?,
                (false, false) => fs_err::remove_file(entry.path())?,
            }
        }
        Ok(())
    }

    fn neighbours(&self, layout: &Layout) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for member in self.built.iter() {
            if format_of(member)? != Some(Format::Elf) {
                continue;
            }
            let linking =
                Elf::parse(&fs_err::File::open(self.tree.join(&member.path))?)?.linking()?;
            for way in linking
                .search_path()
                .into_iter()
                .filter_map(|entry| entry.strip_prefix("$ORIGIN/"))
            {
                let directory = normalize(&Path::new(&member.path).with_file_name(way));
                names.extend(
                    directory
                        .iter()
                        .next()
                        .and_then(|top| top.to_str())
                        .map(str::to_owned),
                );
            }
        }
        names.retain(|top| top != ".." && self.is_free(top, layout));
        Ok(names)
    }

    /// Whether a neighbour can have this name.
    fn is_free(&self, name: &str, layout: &Layout) -> bool {
        !name.contains('/') && !layout.contains_key(name) && self.built.under(name).next().is_none()
    }
}

/// A new file takes the old one's place, so that a running process keeps the library that it has loaded.
fn copy_if_changed(member: &Member, path: &Path, fingerprints: &Fingerprints) -> Result<()> {
    let wanted = match &member.content {
        Content::File { path, .. } => fingerprints.digest(path)?,
        content => content.digest()?,
    };
    let has_mode = path
        .metadata()
        .is_ok_and(|found| found.permissions().mode() & 0o777 == member.mode());
    if !has_mode || fingerprints.digest(path)? != wanted {
        let mut pending = AtomicFile::create(path)?;
        io::copy(&mut member.content.open()?, pending.file())?;
        pending
            .file()
            .set_permissions(PermissionsExt::from_mode(member.mode()))?;
        pending.commit()?;
    }
    Ok(())
}

fn format_of(member: &Member) -> io::Result<Option<Format>> {
    Ok(binary::sniff(&member.content.magic()?))
}

fn file_name(path: &Path) -> Result<&str> {
    text_of(Path::new(path.file_name().unwrap_or_default()), path)
}
