//! `libz.so -> libz.so.1 -> libz.so.1.3`. A wheel cannot hold links, so each would become a whole copy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::member::{Content, Member};
use crate::binary::elf::Elf;
use crate::binary::{self, Format};
use crate::sys::paths::member_path;

/// Keeps one member of each chain, under the SONAME that the loader will ask for.
/// A library with no SONAME can be asked for by any of its names, so it keeps them all.
/// An extension module keeps the name that Python imports.
pub fn merge_library_chains(members: Vec<Member>) -> Result<Vec<Member>> {
    let mut kept = Vec::new();
    let mut chains: BTreeMap<(String, PathBuf), Vec<Member>> = BTreeMap::new();
    for member in members {
        let (directory, name) = member.path.rsplit_once('/').unwrap_or(("", &member.path));
        match &member.content {
            Content::File { path, .. } if is_library_name(name) => {
                chains
                    .entry((directory.to_owned(), fs_err::canonicalize(path)?))
                    .or_default()
                    .push(member);
            }
            _ => kept.push(member),
        }
    }
    for ((directory, library), mut chain) in chains {
        let is_chain = chain.iter().any(|member| member.path != chain[0].path)
            || is_link_beside(&chain[0], &library);
        match is_chain
            .then(|| one_path(&chain, &directory, &library))
            .transpose()?
            .flatten()
        {
            Some(path) => kept.push(Member {
                path,
                ..chain.remove(0)
            }),
            None => kept.extend(chain),
        }
    }
    kept.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(kept)
}

pub fn is_library_name(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}

/// A lone link into another directory is no chain: it gives the library the name that the package knows it by.
fn is_link_beside(member: &Member, library: &Path) -> bool {
    let name = Path::new(&member.path).file_name();
    let Content::File { path, .. } = &member.content else {
        return false;
    };
    name != library.file_name()
        && path
            .parent()
            .and_then(|dir| dir.canonicalize().ok())
            .as_deref()
            == library.parent()
}

fn one_path(chain: &[Member], directory: &str, library: &Path) -> Result<Option<String>> {
    if binary::sniff(&chain[0].content.magic()?) != Some(Format::Elf) {
        return Ok(None);
    }
    let file = fs_err::File::open(library)?;
    let read = |elf: Elf| {
        Ok((
            elf.linking()?.soname,
            elf.exports(|name| name.starts_with("PyInit_"))?,
        ))
    };
    let (soname, init_functions) = Elf::parse(&file)
        .and_then(read)
        .with_context(|| format!("cannot read {}", library.display()))?;
    let is_imported = |member: &&Member| {
        let module = member
            .path
            .rsplit('/')
            .next()
            .and_then(|name| name.split('.').next())
            .unwrap_or_default();
        member.path.ends_with(".so") && init_functions.contains(&format!("PyInit_{module}"))
    };
    let by_soname = soname
        .filter(|name| !name.contains('/'))
        .map(|name| member_path(directory, &name));
    Ok(chain
        .iter()
        .find(is_imported)
        .map(|member| member.path.clone())
        .or(by_soname))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::super::tree::{Filter, prebuilt_files};

    #[test]
    fn a_chain_ships_once_under_its_soname_and_a_plain_library_keeps_its_name() {
        let dir = tempfile::tempdir().unwrap();
        for (file, soname) in [
            ("libz.so.1.3", "libz.so.1"),
            ("libplain.so", "libplain.so.2"),
        ] {
            let mut cc = std::process::Command::new("cc");
            cc.args([
                "-shared",
                "-xc",
                "/dev/null",
                &format!("-Wl,-soname,{soname}"),
                "-o",
                file,
            ]);
            assert!(cc.current_dir(&dir).status().unwrap().success());
        }
        symlink("libz.so.1.3", dir.path().join("libz.so.1")).unwrap();
        symlink("libz.so.1", dir.path().join("libz.so")).unwrap();
        let members = prebuilt_files(
            dir.path(),
            "pkg",
            Filter {
                is_excluded: &|_| false,
                own_dirs: &[],
            },
        )
        .unwrap();
        let paths: Vec<_> = members.iter().map(|member| member.path.as_str()).collect();
        assert_eq!(paths, ["pkg/libplain.so", "pkg/libz.so.1"]);
    }
}
