//! Ships a shared library once, though links give it several names.
//!
//! A chain is the names of one library in one directory: `libz.so -> libz.so.1 -> libz.so.1.3`. A
//! wheel cannot hold links, so each name would otherwise become a whole copy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Member, MemberContent};
use crate::binary::Format;
use crate::binary::elf::Elf;
use crate::sys::paths::member_path;

/// The members in one directory of the wheel that are all the same file on disk.
struct LibraryChain {
    directory: String,
    /// The library's file, with all links resolved.
    real_file: PathBuf,
    /// One or more members.
    members: Vec<Member>,
}

/// The names by which a library can be asked for.
struct LibraryNames {
    soname: Option<String>,
    /// The `PyInit_` functions that make the library an extension module.
    init_functions: Vec<String>,
}

/// Keeps one member of each chain, under the SONAME that the loader will ask for. The result is
/// sorted by path.
///
/// An extension module keeps the name that Python imports instead. A library with no SONAME can be
/// asked for by any of its names, so it keeps them all.
pub fn merge_library_chains(members: Vec<Member>) -> Result<Vec<Member>> {
    let mut kept = Vec::new();
    let mut libraries: BTreeMap<(String, PathBuf), Vec<Member>> = BTreeMap::new();
    for member in members {
        let (directory, name) = member.path.rsplit_once('/').unwrap_or(("", &member.path));
        match &member.content {
            MemberContent::File { path, .. } if is_library_name(name) => {
                let key = (directory.to_owned(), fs_err::canonicalize(path)?);
                libraries.entry(key).or_default().push(member);
            }
            _ => kept.push(member),
        }
    }

    for ((directory, real_file), members) in libraries {
        let mut chain = LibraryChain {
            directory,
            real_file,
            members,
        };
        if chain.has_several_names()
            && let Some(path) = chain.path_that_serves_all()?
        {
            chain.members.truncate(1);
            chain.members[0].path = path;
        }
        kept.extend(chain.members);
    }
    kept.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(kept)
}

/// Whether `name` is like that of a shared library: `libz.so` or `libz.so.1`.
pub fn is_library_name(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}

impl LibraryChain {
    /// Whether the library has several names in the wheel, or in its directory on disk.
    fn has_several_names(&self) -> bool {
        let first = &self.members[0];
        self.members.iter().any(|member| member.path != first.path)
            || self.is_link_beside_file(first)
    }

    /// Whether `member` is a link to the library from the library's own directory. A lone link from
    /// another directory is no chain: it gives the library the name that the package knows it by.
    fn is_link_beside_file(&self, member: &Member) -> bool {
        let MemberContent::File { path, .. } = &member.content else {
            return false;
        };
        if Path::new(&member.path).file_name() == self.real_file.file_name() {
            return false;
        }
        let link_directory = path.parent().and_then(|dir| dir.canonicalize().ok());
        link_directory.as_deref() == self.real_file.parent()
    }

    /// The one path in the wheel under which the library will be asked for, if that is known.
    fn path_that_serves_all(&self) -> Result<Option<String>> {
        if self.members[0].content.binary_format()? != Some(Format::Elf) {
            return Ok(None);
        }
        let file = fs_err::File::open(&self.real_file)?;
        let names = LibraryNames::read(&file)
            .with_context(|| format!("cannot read {}", self.real_file.display()))?;

        let mut paths = self.members.iter().map(|member| &member.path);
        if let Some(path) = paths.find(|path| names.is_importable_at(path)) {
            return Ok(Some(path.clone()));
        }
        let soname = names.soname.filter(|name| !name.contains('/'));
        Ok(soname.map(|name| member_path(&self.directory, &name)))
    }
}

impl LibraryNames {
    fn read(file: &fs_err::File) -> Result<Self> {
        let elf = Elf::parse(file)?;
        Ok(Self {
            soname: elf.linking()?.soname,
            init_functions: elf.exports(|name| name.starts_with("PyInit_"))?,
        })
    }

    /// Whether Python could import the library as a module if it lay at `path`.
    fn is_importable_at(&self, path: &str) -> bool {
        let file_name = path.rsplit('/').next().unwrap_or_default();
        let module = file_name.split('.').next().unwrap_or_default();
        path.ends_with(".so") && self.init_functions.contains(&format!("PyInit_{module}"))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use crate::package::tree::prebuilt_files;
    use crate::package::tree::tests::KEEP_ALL;

    #[test]
    fn a_chain_ships_once_under_its_soname_and_a_plain_library_keeps_its_name() {
        let dir = tempfile::tempdir().unwrap();
        for (file, soname) in [
            ("libz.so.1.3", "libz.so.1"),
            ("libplain.so", "libplain.so.2"),
        ] {
            let mut cc = std::process::Command::new("cc");
            cc.args(["-shared", "-xc", "/dev/null", "-o", file]);
            cc.arg(format!("-Wl,-soname,{soname}"));
            assert!(cc.current_dir(&dir).status().unwrap().success());
        }
        symlink("libz.so.1.3", dir.path().join("libz.so.1")).unwrap();
        symlink("libz.so.1", dir.path().join("libz.so")).unwrap();

        let members = prebuilt_files(dir.path(), "pkg", KEEP_ALL).unwrap();
        let paths: Vec<_> = members.iter().map(|member| member.path.as_str()).collect();
        assert_eq!(paths, ["pkg/libplain.so", "pkg/libz.so.1"]);
    }
}
