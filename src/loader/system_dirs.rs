//! The directories that this machine's loader searches by its own configuration.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::sys::glob;
use crate::target::{Arch, Libc, Platform};

/// The C library of this machine, which need not be the one that xbuild was linked with.
pub fn machine_libc() -> Libc {
    // This is Alpine's name for it, which a glibc system with musl installed beside it lacks.
    if glob::expand("/lib".as_ref(), "libc.musl-*.so.1").is_empty() {
        Libc::Glibc
    } else {
        Libc::Musl
    }
}

/// Whether binaries for `platform` cannot use this machine's own libraries.
pub fn is_foreign(platform: Platform) -> bool {
    platform != Platform::linux(Arch::HOST, machine_libc())
}

/// The directories that the administrator listed under `etc`.
pub fn configured(platform: Platform, etc: &Path) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    if platform.libc == Some(Libc::Musl) {
        for file in glob::expand(etc, "ld-musl-*.path") {
            let text = std::fs::read_to_string(file).unwrap_or_default();
            let listed = text.split([':', '\n']).filter(|dir| !dir.is_empty());
            dirs.extend(listed.map(PathBuf::from));
        }
    } else {
        read_ld_so_conf(&etc.join("ld.so.conf"), &mut HashSet::new(), &mut dirs);
    }
    dirs
}

/// The directories that are built into the loader.
pub fn defaults(platform: Platform) -> Vec<PathBuf> {
    let dirs = if platform.libc == Some(Libc::Musl) {
        "/lib /usr/local/lib /usr/lib".to_owned()
    } else {
        let multiarch = platform.multiarch();
        format!("/lib/{multiarch} /usr/lib/{multiarch} /lib64 /usr/lib64 /lib /usr/lib")
    };
    dirs.split(' ').map(PathBuf::from).collect()
}

/// The directories in which `ld.so.cache` has each library, by name. The cache also knows the
/// directories that `ldconfig` got as arguments.
///
/// Builds for newer processors are left out: a wheel must not depend on this machine's.
pub fn cached_dirs(etc: &Path) -> HashMap<String, Vec<PathBuf>> {
    let cache = std::fs::read(etc.join("ld.so.cache")).unwrap_or_default();
    let paths = cache
        .split(|byte| *byte == 0)
        .filter_map(|string| std::str::from_utf8(string).ok())
        .filter(|path| path.starts_with('/') && !path.contains("/glibc-hwcaps/"));

    let mut dirs = HashMap::<_, Vec<_>>::new();
    for (dir, name) in paths.filter_map(|path| path.rsplit_once('/')) {
        dirs.entry(name.to_owned()).or_default().push(dir.into());
    }
    dirs
}

/// Adds the directories of one file and of those that it includes. `seen` breaks loops.
fn read_ld_so_conf(file: &Path, seen: &mut HashSet<PathBuf>, dirs: &mut Vec<PathBuf>) {
    let Ok(real_path) = file.canonicalize() else {
        return;
    };
    if !seen.insert(real_path) {
        return;
    }

    let text = std::fs::read(file).unwrap_or_default();
    for line in String::from_utf8_lossy(&text).lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if let Some(("include", patterns)) = line.split_once([' ', '\t']) {
            let beside = file.parent().unwrap_or(file);
            for pattern in patterns.split_whitespace() {
                for included in glob::expand(beside, pattern) {
                    read_ld_so_conf(&included, seen, dirs);
                }
            }
        } else if line.starts_with('/') {
            dirs.push(line.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_configuration_has_comments_includes_and_loops() {
        let etc = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            crate::sys::atomic::write(&etc.path().join(name), text).unwrap()
        };
        write(
            "ld.so.conf",
            "/first # why\r\ninclude\tconf.d/*.conf\nhwcap 0 nosegneg\n\n/last dir\n",
        );
        write("conf.d/b.conf", "/b\ninclude ../ld.so.conf\n");
        write("conf.d/a.conf", "# only\n  /a\n");
        let dirs = configured(Platform::linux(Arch::X86_64, Libc::Glibc), etc.path());
        assert_eq!(dirs, ["/first", "/a", "/b", "/last dir"].map(PathBuf::from));
    }
}
