//! The directories that the loader searches by its own configuration.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::policy::{Libc, Policy};
use crate::sys::glob;

/// Debian's name for an architecture's directory under `lib`.
pub fn multiarch(policy: &Policy) -> String {
    let libc = if policy.libc == Libc::Musl {
        "musl"
    } else {
        "gnu"
    };
    match policy.architecture {
        "armv7l" => format!("arm-linux-{libc}eabihf"),
        "i686" => format!("i386-linux-{libc}"),
        architecture => format!("{}-linux-{libc}", architecture.replace("ppc", "powerpc")),
    }
}

/// Those that the administrator listed.
pub fn configured(policy: &Policy, etc: &Path) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    match policy.libc {
        Libc::Glibc => read_configuration(&etc.join("ld.so.conf"), &mut HashSet::new(), &mut dirs),
        Libc::Musl => {
            for file in glob::expand(etc, "ld-musl-*.path") {
                let text = std::fs::read_to_string(file).unwrap_or_default();
                dirs.extend(
                    text.split([':', '\n'])
                        .filter(|dir| !dir.is_empty())
                        .map(PathBuf::from),
                );
            }
        }
    }
    dirs
}

/// Those that are built into the loader.
pub fn defaults(policy: &Policy) -> Vec<PathBuf> {
    let dirs = match (policy.libc, multiarch(policy)) {
        (Libc::Musl, _) => "/lib /usr/local/lib /usr/lib".to_owned(),
        (Libc::Glibc, name) => {
            format!("/lib/{name} /usr/lib/{name} /lib64 /usr/lib64 /lib /usr/lib")
        }
    };
    dirs.split(' ').map(PathBuf::from).collect()
}

/// Where the loader's cache has each library. It also knows the directories given to `ldconfig` as arguments.
/// Builds for newer processors are left out: a wheel must not depend on this machine's.
pub fn cached_dirs(etc: &Path) -> HashMap<String, Vec<PathBuf>> {
    let cache = std::fs::read(etc.join("ld.so.cache")).unwrap_or_default();
    let strings = cache
        .split(|byte| *byte == 0)
        .filter_map(|string| std::str::from_utf8(string).ok());
    let paths = strings.filter(|path| path.starts_with('/') && !path.contains("/glibc-hwcaps/"));
    let mut dirs = HashMap::<_, Vec<_>>::new();
    for (dir, name) in paths.filter_map(|path| path.rsplit_once('/')) {
        dirs.entry(name.to_owned()).or_default().push(dir.into());
    }
    dirs
}

fn read_configuration(file: &Path, seen: &mut HashSet<PathBuf>, dirs: &mut Vec<PathBuf>) {
    if !file.canonicalize().is_ok_and(|file| seen.insert(file)) {
        return;
    }
    let text = std::fs::read(file).unwrap_or_default();
    for line in String::from_utf8_lossy(&text).lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        match line.split_once([' ', '\t']) {
            Some(("include", patterns)) => {
                let beside = file.parent().unwrap_or(file);
                for included in patterns
                    .split_whitespace()
                    .flat_map(|pattern| glob::expand(beside, pattern))
                {
                    read_configuration(&included, seen, dirs);
                }
            }
            _ if line.starts_with('/') => dirs.push(line.into()),
            _ => {}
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
        let dirs = configured(&Policy::new(Libc::Glibc, "x86_64").unwrap(), etc.path());
        assert_eq!(dirs, ["/first", "/a", "/b", "/last dir"].map(PathBuf::from));
    }
}
