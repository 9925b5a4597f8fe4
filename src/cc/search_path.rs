//! The directories in which a compile looks for headers, as the compiler orders and spells them.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::command::{CommandLine, is_plain_path};
use super::depfile::without_leading_dot;
use super::toolchain::Toolchain;
use crate::detect::CompilerFamily;
use crate::sys::env::Env;

/// The variables that add to the search path. They matter only through what is found there.
pub const SEARCH_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];

/// How a directory came to be searched. The kinds are searched in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DirKind {
    /// `-iquote`.
    Quote,
    /// `-I`.
    User,
    /// `-isystem`.
    System,
    /// The compiler's own.
    BuiltIn,
    /// `-idirafter`.
    After,
}

/// A directory that exists and is searched.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SearchDir {
    pub kind: DirKind,
    /// What the path of each header that is found here starts with, up to the last slash.
    pub prefix: String,
}

impl DirKind {
    fn is_system(self) -> bool {
        self >= Self::System
    }
}

/// The search path of a command.
pub fn of(line: &CommandLine, toolchain: &Toolchain, env: &Env) -> Result<Vec<SearchDir>> {
    let in_variable = |name: &str, kind: DirKind| {
        let entries = env.get(name).into_iter().flat_map(|list| list.split(':'));
        entries.map(move |dir| (kind, if dir.is_empty() { "." } else { dir }))
    };
    let system_variable = if toolchain.is_cxx {
        "CPLUS_INCLUDE_PATH"
    } else {
        "C_INCLUDE_PATH"
    };

    let mut dirs: Vec<_> = (line.include_dirs.iter())
        .chain(&line.nvcc.include_dirs)
        .chain(&toolchain.include_dirs)
        .map(|(kind, dir)| (*kind, dir.as_str()))
        .chain(in_variable("CPATH", DirKind::User))
        .chain(in_variable(system_variable, DirKind::System))
        .collect();
    dirs.sort_by_key(|(kind, _)| *kind);

    let mut existing = Vec::new();
    for (kind, dir) in dirs {
        if let Ok(found) = env.cwd().join(dir).metadata() {
            // gcc warns of that, and clang reads such a file as a map of headers.
            ensure!(found.is_dir(), "{dir} is not a directory");
            existing.push((kind, dir, (found.dev(), found.ino())));
        }
    }
    let system: HashSet<_> = (existing.iter())
        .filter(|(kind, ..)| kind.is_system())
        .map(|(.., inode)| *inode)
        .collect();

    let resolves_links =
        toolchain.family == CompilerFamily::Gcc && !line.has_flag("-fno-canonical-system-headers");

    // A directory is searched once, and one of the system's keeps its place despite an `-I`.
    let mut seen = HashSet::new();
    let mut search = Vec::new();
    for (kind, dir, inode) in existing {
        let yields_to_system = kind == DirKind::User && system.contains(&inode);
        if !yields_to_system && seen.insert((kind == DirKind::Quote, inode)) {
            let prefix = prefix_of(dir, resolves_links && kind.is_system(), env.cwd())?;
            search.push(SearchDir { kind, prefix });
        }
    }
    Ok(search)
}

/// gcc gives a system header its real path if that is shorter.
fn prefix_of(dir: &str, resolves_links: bool, cwd: &Path) -> Result<String> {
    ensure!(is_plain_path(dir), "compilers escape the path {dir:?}");
    ensure!(
        !dir.ends_with("//"),
        "compilers differ in how they spell {dir}"
    );
    let mut dir = dir.strip_suffix('/').unwrap_or(dir).to_owned();
    if resolves_links
        && let Ok(real) = cwd.join(&dir).canonicalize()
        && let Some(real) = real.to_str()
        && real.len() < dir.len()
    {
        real.clone_into(&mut dir);
    }
    Ok(dir + "/")
}

/// What the paths of files beside `file` start with: up to the last slash, or nothing.
pub fn dir_prefix(file: &str) -> &str {
    &file[..file.rfind('/').map_or(0, |slash| slash + 1)]
}

/// The rest of `file` after `prefix`, if it is spelled as a file below that directory is.
pub fn below<'a>(file: &'a str, prefix: &str) -> Option<&'a str> {
    let rest = file.strip_prefix(without_leading_dot(prefix))?;
    (file.starts_with('/') == prefix.starts_with('/')).then_some(rest)
}
