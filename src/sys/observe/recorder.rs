//! Notes how each path was when the work first touched it, and what the work did with it.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use super::{Access, FILE_TIMES_SIGNAL, Unobserved};
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Signature;

/// The kernel gives up on a path after this many links.
const MAX_LINKS: usize = 40;
/// Its links lead elsewhere for each process that follows them.
const PROCESS_VIEWS: &str = "/proc";
/// How many different accesses are recorded. A large CMake project makes about 100,000.
const MAX_ACCESSES: usize = 4 << 20;

/// What is at a path.
#[derive(Debug, Clone, PartialEq)]
pub struct FileState {
    /// The target, if the path itself is a symbolic link. `entry` is then what that leads to.
    pub link: Option<PathBuf>,
    pub entry: Entry,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Entry {
    Absent,
    Dir,
    File {
        executable: bool,
        signature: Signature,
    },
    /// A socket, a pipe or a device.
    Special,
}

impl FileState {
    pub fn of(path: &Path) -> Self {
        let mut link = None;
        let mut metadata = std::fs::symlink_metadata(path);
        if metadata.as_ref().is_ok_and(|it| it.is_symlink()) {
            link = std::fs::read_link(path).ok();
            metadata = std::fs::metadata(path);
        }
        let entry = match metadata {
            Err(_) => Entry::Absent,
            Ok(it) if it.is_dir() => Entry::Dir,
            Ok(it) if it.is_file() => Entry::File {
                executable: it.permissions().mode() & 0o100 != 0,
                signature: Signature::from(&it),
            },
            Ok(_) => Entry::Special,
        };
        Self { link, entry }
    }
}

/// The sorted names in a directory, each with whether it is a directory itself.
pub fn list_dir(dir: &Path) -> Vec<(OsString, bool)> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let is_dir = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|it| it.is_dir());
    let mut names: Vec<_> = entries.map(|it| (it.file_name(), is_dir(&it))).collect();
    names.sort();
    names
}

/// All that the work did with one path.
pub struct Touch {
    /// What was there at the first access.
    pub before: FileState,
    /// The work opened the file, or asked for its size and times, before any write of its own.
    pub used_content: bool,
    was_opened: bool,
    /// The entries of a directory when they were first read.
    pub listing: Option<Vec<(OsString, bool)>>,
    pub was_written: bool,
    pub was_moved_here: bool,
    pub was_appended_to: bool,
    /// What a file held that the work opened and later wrote.
    pub content_before_write: Option<Digest>,
}

impl Touch {
    /// A path that has only been looked up so far.
    pub fn new(before: FileState) -> Self {
        Self {
            before,
            used_content: false,
            was_opened: false,
            listing: None,
            was_written: false,
            was_moved_here: false,
            was_appended_to: false,
            content_before_write: None,
        }
    }
}

/// By absolute path, without `..`. Only the work's own links are resolved, since others may be
/// pointed elsewhere.
pub type Touches = BTreeMap<PathBuf, Touch>;

pub struct Recorder<'a> {
    is_ignored: &'a (dyn Fn(&Path) -> bool + Sync),
    /// The real paths of programs that use a file's `stat` data only to tell its kind.
    looking_up_by_stat: Vec<PathBuf>,
    /// Directories that are reached through a link: the real path of each, and its usual one.
    aliases: Vec<(PathBuf, PathBuf)>,
    seen: HashSet<(PathBuf, Access)>,
    /// The paths, as spelled, that were looked up since the last write, which may have made a link.
    /// CMake can look the same few up a million times.
    looked_up: foldhash::HashSet<OsString>,
    written: HashSet<PathBuf>,
    touches: Touches,
    gap: Option<Unobserved>,
}

impl<'a> Recorder<'a> {
    /// A `stat` by one of `looking_up_by_stat` counts as a mere look-up. What is below one of `dirs`
    /// is recorded under that spelling, also if the work came by the real path.
    pub fn new(
        is_ignored: &'a (dyn Fn(&Path) -> bool + Sync),
        looking_up_by_stat: &[PathBuf],
        dirs: &[&Path],
    ) -> Self {
        let alias = |dir: &&Path| Some((dir.canonicalize().ok()?, dir.to_path_buf()));
        Self {
            is_ignored,
            looking_up_by_stat: looking_up_by_stat
                .iter()
                .flat_map(|it| it.canonicalize())
                .collect(),
            aliases: dirs.iter().filter_map(alias).collect(),
            seen: HashSet::new(),
            looked_up: Default::default(),
            written: HashSet::new(),
            touches: Touches::new(),
            gap: None,
        }
    }

    /// Notes that something went unseen, which makes the whole record worthless.
    pub(super) fn give_up(&mut self, why: impl Into<String>) {
        self.gap.get_or_insert(Unobserved(why.into()));
    }

    pub(super) fn finish(self) -> Result<Touches, Unobserved> {
        self.gap.map_or(Ok(self.touches), Err)
    }

    /// Records an access to an absolute path that the program `caller` is about to make.
    pub(super) fn record(&mut self, path: PathBuf, mut access: Access, caller: Option<&Path>) {
        if path.as_os_str() == FILE_TIMES_SIGNAL {
            return self.give_up("it compiles a source that uses __TIMESTAMP__");
        }
        if access == Access::Stat
            && self
                .looking_up_by_stat
                .iter()
                .any(|it| Some(it.as_path()) == caller)
        {
            access = Access::LookUp;
        }
        match access {
            Access::LookUp if self.looked_up.contains(path.as_os_str()) => return,
            Access::LookUp if self.looked_up.len() < MAX_ACCESSES => {
                self.looked_up.insert(path.clone().into());
            }
            Access::Write | Access::MoveHere => self.looked_up.clear(),
            _ => {}
        }
        let mut next = Some(path).filter(|_| self.gap.is_none());
        for _ in 0..MAX_LINKS {
            let Some(path) = next else { break };
            next = self.record_up_to_own_link(&path, access);
        }
    }

    /// Records the access, unless it passes through a link of the work's own. Returns the path that
    /// it then goes on to. Such a link may be ignored or gone later, while what it leads to counts.
    fn record_up_to_own_link(&mut self, path: &Path, access: Access) -> Option<PathBuf> {
        let plain = self.without_parent_components(path);
        let path = self.usual_spelling(plain);
        let Some((link, target)) = self.first_own_link(&path) else {
            self.record_plain(path, access);
            return None;
        };
        let mut beyond = link.parent()?.join(target);
        beyond.extend(path.strip_prefix(link).ok()?);
        if link != path {
            self.record_plain(link.to_owned(), Access::LookUp);
            return Some(beyond);
        }
        self.record_plain(path, access);
        // Most calls that write act on the link itself.
        use Access::{Append, List, LookUp, Read, Stat};
        matches!(access, LookUp | Stat | Read | List | Append).then_some(beyond)
    }

    fn usual_spelling(&self, path: PathBuf) -> PathBuf {
        let respelled = self.aliases.iter().find_map(|(real, usual)| {
            let below = path.strip_prefix(real).ok()?;
            Some(usual.iter().chain(below).collect())
        });
        respelled.unwrap_or(path)
    }

    /// The first link on the way to `path` that the work may have made, and its target.
    fn first_own_link<'p>(&self, path: &'p Path) -> Option<(&'p Path, PathBuf)> {
        if path.starts_with(PROCESS_VIEWS) {
            return None;
        }
        let ancestors = Vec::from_iter(path.ancestors());
        let is_ignored = (self.is_ignored)(path);
        let is_own = |it: &Path| self.written.contains(it) || (is_ignored && (self.is_ignored)(it));
        let mut own = ancestors.into_iter().rev().skip_while(|it| !is_own(it));
        // Resolving the link to one of `aliases` would lead back here.
        let is_above_alias = |it: &Path| self.aliases.iter().any(|dir| dir.1.starts_with(it));
        own.find_map(|it| {
            Some((
                it,
                std::fs::read_link(it)
                    .ok()
                    .filter(|_| !is_above_alias(it))?,
            ))
        })
    }

    fn record_plain(&mut self, path: PathBuf, access: Access) {
        if !self.seen.insert((path.clone(), access)) {
            return;
        }
        if self.seen.len() > MAX_ACCESSES {
            return self.give_up(format!("it touches more than {MAX_ACCESSES} paths"));
        }
        let Some(touch) = self.touch(&path) else {
            return;
        };
        match (access, touch.before.entry) {
            (Access::Write | Access::MoveHere, _) | (Access::MakeDir, Entry::Absent) => {
                if touch.was_opened && !touch.was_written {
                    touch.content_before_write = Digest::of_file(&path).ok();
                }
                touch.was_written = true;
                touch.was_moved_here |= access == Access::MoveHere;
                self.written.insert(path);
            }
            (Access::Append, _) => touch.was_appended_to = true,
            _ if touch.was_written => {}
            (Access::Read | Access::Stat, Entry::File { .. }) => {
                touch.used_content = true;
                touch.was_opened |= access == Access::Read;
            }
            // What is later reached through this directory comes with its real path.
            (Access::Read, Entry::Dir) => {
                self.follow_links(&path);
            }
            (Access::List, Entry::Dir) => {
                touch.listing.get_or_insert_with(|| list_dir(&path));
            }
            (Access::Connect, Entry::Special) => {
                self.give_up(format!("it uses the server at {}", path.display()));
            }
            _ => {}
        }
    }

    fn touch(&mut self, path: &Path) -> Option<&mut Touch> {
        if (self.is_ignored)(path) {
            return None;
        }
        Some(
            self.touches
                .entry(path.to_owned())
                .or_insert_with(|| Touch::new(FileState::of(path))),
        )
    }

    /// `path` without `..`. Behind a link, `..` leads to the parent of the link's target. Behind
    /// what is no directory the call fails, and that part is all that it depends on.
    fn without_parent_components(&mut self, path: &Path) -> PathBuf {
        let mut plain = PathBuf::new();
        for component in path.components() {
            if component != Component::ParentDir {
                plain.push(component);
                continue;
            }
            let state = FileState::of(&plain);
            if state.entry != Entry::Dir {
                break;
            }
            if state.link.is_some() {
                plain = self.follow_links(&plain);
            }
            plain.pop();
        }
        plain
    }

    /// The real path of a directory. Each link on the way is recorded.
    fn follow_links(&mut self, path: &Path) -> PathBuf {
        let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let mut pending = parts(path);
        let mut real = PathBuf::new();
        let mut links = 0;
        while let Some(part) = pending.pop() {
            if part == ".." {
                real.pop();
            } else if part != "." {
                real.push(part);
                if let Some(target) = std::fs::read_link(&real).ok().filter(|_| links < MAX_LINKS) {
                    links += 1;
                    self.touch(&real);
                    real.pop();
                    pending.extend(parts(&target));
                }
            }
        }
        real
    }
}
