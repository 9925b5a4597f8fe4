//! conda-forge's gcc and glibc, which build manylinux wheels without a container.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::Toolbox;
use super::installers::conda_platform;
use super::store::{Slot, is_finished};
use crate::detect::{
    Compiler, CompilerKind, entries, file_name, system_include_dirs, system_library_dirs,
};
use crate::sys::atomic;
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::fingerprints::Signature;
use crate::target::Manylinux;
use crate::target::Platform;

/// The newest that every CUDA 12 and 13 accepts.
pub(super) const GCC_MAJOR: u32 = 12;

/// conda has no libstdc++ for old systems, so it is linked in and hidden. The unwinder stays shared, because two
/// copies of it cannot pass an exception to each other.
const LINK_FLAGS: [&str; 2] = ["-static-libstdc++", "-Wl,--exclude-libs,libstdc++.a"];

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

impl Toolbox<'_> {
    pub(super) fn manylinux_compiler(
        &self,
        level: Manylinux,
        gcc: u32,
        language: CompilerKind,
    ) -> Result<Arc<Compiler>> {
        self.detector.once(("manylinux", gcc, language), || {
            let (minor, triple) = (
                level.glibc_minor(),
                format!("{}-conda-linux-gnu", Platform::HOST.arch),
            );
            let flag = format!("--manylinux 2_{minor}");
            let prefix = self.tools.join(format!("manylinux/2_{minor}-gcc{gcc}"));
            if !self.options.fetch && !is_finished(&prefix) {
                let remedy = "pass --fetch once, to install it from conda-forge in xbuild's cache";
                return Err(failure(
                    format!("the compiler for {flag} is not installed"),
                    remedy,
                ));
            }
            self.provide(
                &prefix,
                &format!("gcc {gcc} and glibc 2.{minor} from conda-forge"),
                |slot| {
                    let platform = conda_platform(&flag)?;
                    let specs = [
                        format!("gxx_impl_{platform}={gcc}"),
                        format!("sysroot_{platform}=2.{minor}"),
                    ];
                    // libgomp ends up in wheels, so the solver must choose one that loads on that glibc.
                    slot.run(
                        self.conda_create(slot.dir)?
                            .args(specs)
                            .env("CONDA_OVERRIDE_GLIBC", format!("2.{minor}")),
                    )?;
                    make_portable(&prefix, &triple)
                },
            )?;
            show_system_libraries(&prefix, &prefix.join(&triple))?;

            let name = if language == CompilerKind::C {
                "gcc"
            } else {
                "g++"
            };
            let path = prefix.join(format!("bin/{triple}-{name}"));
            let mut compiler = self.detector.compiler_at(&path, &[], language, &flag)?;
            compiler.link_flags.extend(LINK_FLAGS.map(String::from));
            let variable = language.variable();
            compiler.launcher = self.detector.launcher_in(variable)?;
            if self.detector.env().get(variable).is_some() {
                self.detector.warn(format!(
                    "{flag} brings its own compiler, so the one in {variable} is not used"
                ));
            }
            Ok(compiler)
        })
    }
}

/// Undoes two of conda's choices. Its files are hard links into its package cache, so none is edited in place.
fn make_portable(prefix: &Path, triple: &str) -> Result<()> {
    for dir in entries(&prefix.join("lib/gcc").join(triple)) {
        // This differs from gcc's built-in settings only by writing the prefix into every binary.
        if dir.join("specs").exists() {
            fs_err::remove_file(dir.join("specs"))?;
        }
        // Arithmetic helpers come from the archive first, since an old libgcc_s lacks the newer ones.
        atomic::write(&dir.join("libgcc_s.so"), "GROUP ( -lgcc libgcc_s.so.1 )\n")?;
    }
    Ok(())
}

/// Lets the compiler see the system's libraries, but nothing of the system's glibc, through links in directories
/// that it searches anyway. Searching /usr/include itself would let libstdc++ find headers such as
/// `sys/single_threaded.h`, and the result would not load on an old system.
fn show_system_libraries(prefix: &Path, target: &Path) -> Result<()> {
    let [local, per_machine, general] = system_include_dirs();
    let sysroot = target.join("sysroot");
    let libraries = [
        vec!["/usr/local/lib64".into(), "/usr/local/lib".into()],
        system_library_dirs(crate::target::Platform::HOST),
    ]
    .concat();
    let views = [
        (target.join("include"), vec![per_machine]),
        (sysroot.join("usr/local/include"), vec![local, general]),
        (sysroot.join("usr/local/lib64"), libraries),
    ];
    let sources: Vec<_> = views
        .iter()
        .flat_map(|(_, sources)| sources)
        .map(|dir| Signature::of(dir).ok())
        .collect();
    let (stamp, state) = (
        prefix.join(".system"),
        Digest::of_value(&sources).to_string(),
    );
    if std::fs::read_to_string(&stamp).is_ok_and(|known| known == state) {
        return Ok(());
    }
    let _turn = Slot::lock(prefix, || ())?;
    let stem = |path: &Path| {
        file_name(path)
            .split('.')
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    let own_dirs = [
        sysroot.join("lib64"),
        sysroot.join("usr/lib64"),
        target.join("lib"),
    ];
    let own_libraries: HashSet<_> = own_dirs
        .iter()
        .flat_map(|dir| entries(dir))
        .map(|path| stem(&path))
        .collect();
    let is_header = |path: &Path| !sysroot.join("usr/include").join(file_name(path)).exists();
    let is_library = |path: &Path| {
        (file_name(path).contains(".so") || file_name(path).ends_with(".a"))
            && !own_libraries.contains(&stem(path))
    };
    for (view, sources) in &views {
        // The first of the sources wins.
        let mut shown: Vec<_> = sources.iter().rev().flat_map(|dir| entries(dir)).collect();
        shown.retain(|path| !NOT_SHOWN.contains(&stem(path).as_str()));
        shown.retain(|path| {
            if view.ends_with("include") {
                is_header(path)
            } else {
                is_library(path)
            }
        });
        mirror(
            view,
            shown
                .into_iter()
                .map(|path| (view.join(file_name(&path)), path))
                .collect(),
        )?;
    }
    Ok(atomic::write(&stamp, state)?)
}

/// Leaves links that are already right alone, since another run may be compiling through them.
fn mirror(dir: &Path, mut links: BTreeMap<PathBuf, PathBuf>) -> Result<()> {
    fs_err::create_dir_all(dir)?;
    for entry in entries(dir) {
        match entry.read_link() {
            Ok(target) if links.get(&entry) != Some(&target) => fs_err::remove_file(entry)?,
            _ => drop(links.remove(&entry)),
        }
    }
    Ok(links
        .iter()
        .try_for_each(|(link, target)| fs_err::os::unix::fs::symlink(target, link))?)
}
