//! `libz.so -> libz.so.1 -> libz.so.1.3`. A wheel cannot hold links, so each would become a whole copy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::member::{Content, Member};
use super::members::join_path;
use crate::elf::{self, Elf, Format};

/// Keeps one member of each chain, under the SONAME that the loader will ask for.
/// A library with no SONAME can be asked for by any of its names, so it keeps them all.
pub fn merge_library_chains(members: Vec<Member>) -> Result<Vec<Member>> {
    let mut kept = Vec::new();
    let mut chains: BTreeMap<(String, PathBuf), Vec<Member>> = BTreeMap::new();
    for member in members {
        let (directory, name) = member.path.rsplit_once('/').unwrap_or(("", &member.path));
        match &member.content {
            Content::File { path, .. } if is_library_name(name) => {
                chains.entry((directory.to_owned(), fs_err::canonicalize(path)?)).or_default().push(member);
            }
            _ => kept.push(member),
        }
    }
    for ((directory, library), mut chain) in chains {
        let is_linked = chain.iter().any(|member| Path::new(&member.path).file_name() != library.file_name());
        match is_linked.then(|| soname(&chain[0].content, &library)).transpose()?.flatten() {
            Some(soname) => kept.push(Member { path: join_path(&directory, &soname), ..chain.remove(0) }),
            None => kept.extend(chain),
        }
    }
    kept.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(kept)
}

pub(super) fn is_library_name(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}

fn soname(content: &Content, library: &Path) -> Result<Option<String>> {
    if elf::sniff(&content.magic()?) != Some(Format::Elf) {
        return Ok(None);
    }
    let file = fs_err::File::open(library)?;
    let linking = Elf::parse(&file).and_then(|elf| elf.linking());
    Ok(linking.with_context(|| format!("cannot read {}", library.display()))?.soname.filter(|name| !name.contains('/')))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::super::tree::{Filter, prebuilt_files};

    #[test]
    fn a_chain_ships_once_under_its_soname_and_a_plain_library_keeps_its_name() {
        let dir = tempfile::tempdir().unwrap();
        for (file, soname) in [("libz.so.1.3", "libz.so.1"), ("libplain.so", "libplain.so.2")] {
            let mut cc = std::process::Command::new("cc");
            cc.args(["-shared", "-xc", "/dev/null", &format!("-Wl,-soname,{soname}"), "-o", file]);
            assert!(cc.current_dir(&dir).status().unwrap().success());
        }
        symlink("libz.so.1.3", dir.path().join("libz.so.1")).unwrap();
        symlink("libz.so.1", dir.path().join("libz.so")).unwrap();
        let members = prebuilt_files(dir.path(), "pkg", Filter { is_excluded: &|_| false, own_dirs: &[] }).unwrap();
        let paths: Vec<_> = members.iter().map(|member| member.path.as_str()).collect();
        assert_eq!(paths, ["pkg/libplain.so", "pkg/libz.so.1"]);
    }
}
