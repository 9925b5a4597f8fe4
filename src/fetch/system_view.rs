//! Lets a fetched compiler see the system's libraries, but nothing of the system's glibc.
//!
//! Links to them are put in directories that the compiler searches anyway. Searching /usr/include
//! itself would let libstdc++ find headers such as `sys/single_threaded.h`, and the result would
//! not load on an old system.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::store::LockedDir;
use crate::detect::{entries, file_name, system_include_dirs, system_library_dirs};
use crate::sys::atomic;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Signature;
use crate::target::{Arch, Platform};

/// Parts of a newer glibc and of the system's compiler, which the sysroot has no file to hide.
const NOT_SHOWN: [&str; 8] = [
    "c++",
    "features-time64",
    "finclude",
    "proc_service",
    "stdbit",
    "threads",
    "libmvec",
    "libc_malloc_debug",
];

/// A directory of links into directories of the system.
struct View {
    dir: PathBuf,
    /// Of entries with one name, that of the first source is shown.
    sources: Vec<PathBuf>,
    shows_headers: bool,
}

/// Brings the links up to date. `triple_dir` is the directory of `prefix` that holds the sysroot.
pub(super) fn show_system_libraries(
    prefix: &Path,
    triple_dir: &Path,
    platform: Platform,
) -> Result<()> {
    let views = views(triple_dir, platform);
    let signatures: Vec<_> = views
        .iter()
        .flat_map(|view| &view.sources)
        .map(|dir| Signature::of(dir).ok())
        .collect();
    let state = Digest::of_value(&signatures).to_string();
    let stamp = prefix.join(".system");
    if std::fs::read_to_string(&stamp).is_ok_and(|known| known == state) {
        return Ok(());
    }

    let _lock = LockedDir::lock(prefix, || ())?;
    let sysroot = triple_dir.join("sysroot");
    let own_library_dirs = [
        sysroot.join("lib64"),
        sysroot.join("usr/lib64"),
        triple_dir.join("lib"),
    ];
    let own_libraries: HashSet<_> = own_library_dirs
        .iter()
        .flat_map(|dir| entries(dir))
        .map(|path| stem(&path).to_owned())
        .collect();
    let is_other_header = |path: &Path| !sysroot.join("usr/include").join(file_name(path)).exists();
    let is_other_library = |path: &Path| {
        let name = file_name(path);
        (name.contains(".so") || name.ends_with(".a")) && !own_libraries.contains(stem(path))
    };

    for view in &views {
        let links = view
            .sources
            .iter()
            .rev()
            .flat_map(|dir| entries(dir))
            .filter(|path| !NOT_SHOWN.contains(&stem(path)))
            .filter(|path| {
                if view.shows_headers {
                    is_other_header(path)
                } else {
                    is_other_library(path)
                }
            })
            .map(|path| (view.dir.join(file_name(&path)), path));
        set_links(&view.dir, links.collect())?;
    }
    Ok(atomic::write(&stamp, state)?)
}

fn views(triple_dir: &Path, platform: Platform) -> [View; 3] {
    let [local, multiarch, general] = system_include_dirs(platform);
    let multiarch_libraries = Path::new("/usr/lib").join(platform.multiarch());
    let (headers, libraries) = if platform.arch == Arch::HOST {
        let local_libraries = vec!["/usr/local/lib64".into(), "/usr/local/lib".into()];
        (
            vec![local, general],
            [local_libraries, system_library_dirs(platform)].concat(),
        )
    } else if multiarch_libraries.join("libc.so.6").exists() {
        // With Debian's multiarch in use, /usr/include is meant for the other processor too.
        (vec![general], vec![multiarch_libraries])
    } else {
        (Vec::new(), Vec::new())
    };
    let local_dir = triple_dir.join("sysroot/usr/local");
    [
        View {
            dir: triple_dir.join("include"),
            sources: vec![multiarch],
            shows_headers: true,
        },
        View {
            dir: local_dir.join("include"),
            sources: headers,
            shows_headers: true,
        },
        View {
            dir: local_dir.join("lib64"),
            sources: libraries,
            shows_headers: false,
        },
    ]
}

/// A file's name up to its first dot: `libz` for `libz.so.1`.
fn stem(path: &Path) -> &str {
    file_name(path).split('.').next().unwrap_or_default()
}

/// Makes `dir` hold just these links. Those that are right already are left alone, since another
/// run may be compiling through them.
fn set_links(dir: &Path, mut links: BTreeMap<PathBuf, PathBuf>) -> Result<()> {
    fs_err::create_dir_all(dir)?;
    for entry in entries(dir) {
        if entry
            .read_link()
            .is_ok_and(|destination| links.get(&entry) != Some(&destination))
        {
            fs_err::remove_file(entry)?;
        } else {
            links.remove(&entry);
        }
    }
    for (link, destination) in links {
        fs_err::os::unix::fs::symlink(destination, link)?;
    }
    Ok(())
}
