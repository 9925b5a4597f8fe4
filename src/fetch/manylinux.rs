//! conda-forge's gcc and glibc, which build manylinux wheels without a container, for this
//! machine's processor or another.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::Toolbox;
use super::cxx_runtime::Gcc;
use super::installers::conda_subdir;
use super::system_view::show_system_libraries;
use crate::detect::{Compiler, CompilerKind, entries};
use crate::sys::atomic;
use crate::sys::error::failure;
use crate::target::{Arch, Manylinux};

/// The newest gcc that every CUDA 12 and 13 accepts.
const NATIVE_GCC: u32 = 12;

/// The newest gcc that CUDA 12.8 and later accept. An older toolkit asks for an older one.
const CROSS_GCC: u32 = 14;

/// The glibc of another processor's wheels, unless `--manylinux` names one.
const CROSS_DEFAULT: Manylinux = Manylinux::Glibc2_28;

/// An old system's libstdc++ lacks much, so a binary that is alone gets a hidden copy. Others get
/// the one of `cxx_runtime`. The unwinder stays shared, because two copies of it cannot pass an
/// exception to each other.
const LINK_FLAGS: [&str; 2] = ["-static-libstdc++", "-Wl,--exclude-libs,libstdc++.a"];

impl Toolbox<'_> {
    /// The level that another processor is built for without `--manylinux`. `None` if the user has
    /// named a compiler for it, or if none has been or may be fetched.
    pub(super) fn implied_manylinux(&self) -> Option<Manylinux> {
        let is_implied = self.platform().arch != Arch::HOST
            && self.can_provide(&self.compiler_prefix(CROSS_DEFAULT, CROSS_GCC))
            && !self.detector.user_names_compiler();
        is_implied.then_some(CROSS_DEFAULT)
    }

    /// The major version of the gcc that is fetched for the platform.
    pub(super) fn manylinux_gcc(&self) -> u32 {
        if self.platform().arch == Arch::HOST {
            NATIVE_GCC
        } else {
            CROSS_GCC
        }
    }

    pub(super) fn manylinux_compiler(
        &self,
        level: Manylinux,
        gcc: u32,
        kind: CompilerKind,
    ) -> Result<Arc<Compiler>> {
        self.detector
            .cached_for_run(("manylinux", level, gcc, kind), || {
                let platform = self.platform();
                let mut flags = format!("--manylinux 2_{}", level.glibc_minor());
                if platform.arch != Arch::HOST {
                    flags = format!("--arch {} {flags}", platform.arch);
                }
                let triple = format!("{}-conda-linux-gnu", platform.arch);
                let prefix = self.provide_compiler(level, gcc, &triple, &flags)?;
                show_system_libraries(&prefix, &prefix.join(&triple), platform)?;

                let driver = match kind {
                    CompilerKind::C => "gcc",
                    CompilerKind::Cxx => "g++",
                };
                let path = prefix.join(format!("bin/{triple}-{driver}"));
                let mut compiler = self.detector.compiler_at(&path, &[], kind, &flags)?;
                compiler.link_flags.extend(LINK_FLAGS.map(String::from));
                let fetched = Gcc {
                    prefix: &prefix,
                    triple: &triple,
                    level,
                    env: self.detector.env(),
                };
                compiler.shared_cxx_runtime = Some(fetched.shared_cxx_runtime()?);
                compiler.launcher = self.detector.launcher_in(kind.variable())?;
                self.warn_of_unused_variable(kind.variable(), &flags);
                Ok(compiler)
            })
    }

    /// Says that the compiler in a variable is passed over because of `flags`, if it is set.
    pub(super) fn warn_of_unused_variable(&self, variable: &str, flags: &str) {
        let variable = self.detector.variable_in_effect(variable);
        if self.detector.env().get(&variable).is_some() {
            self.detector.warn(format!(
                "{flags} brings its own compiler, so the one in {variable} is not used"
            ));
        }
    }

    fn compiler_prefix(&self, level: Manylinux, gcc: u32) -> PathBuf {
        let mut name = format!("2_{}-gcc{gcc}", level.glibc_minor());
        if self.platform().arch != Arch::HOST {
            name = format!("{name}-{}", self.platform().arch);
        }
        self.tools_dir.join("manylinux").join(name)
    }

    /// Installs the compiler unless it is there, and returns its prefix.
    fn provide_compiler(
        &self,
        level: Manylinux,
        gcc: u32,
        triple: &str,
        flags: &str,
    ) -> Result<PathBuf> {
        let prefix = self.compiler_prefix(level, gcc);
        if !self.can_provide(&prefix) {
            return Err(failure(
                format!("the compiler for {flags} is not installed"),
                "pass --fetch once, to install it from conda-forge in xbuild's cache",
            ));
        }
        let platform = self.platform();
        let glibc = format!("2.{}", level.glibc_minor());
        let what = format!(
            "gcc {gcc} and glibc {glibc} for {} from conda-forge",
            platform.arch
        );
        self.provide(&prefix, &what, |locked| {
            let subdir = conda_subdir(platform, flags)?;
            let mut conda = self.conda_create(locked.dir)?;
            conda.args([
                format!("gxx_impl_{subdir}={gcc}"),
                format!("sysroot_{subdir}={glibc}"),
            ]);
            // libgomp ends up in wheels, so the solver must choose one that loads on that glibc.
            locked.run(conda.env("CONDA_OVERRIDE_GLIBC", &glibc))?;
            make_portable(&prefix, triple)
        })?;
        Ok(prefix)
    }
}

/// Undoes two of conda's choices. Its files are hard links into its package cache, so none is
/// edited in place.
fn make_portable(prefix: &Path, triple: &str) -> Result<()> {
    for dir in entries(&prefix.join("lib/gcc").join(triple)) {
        // `specs` differs from gcc's built-in settings only by writing the prefix into binaries.
        if dir.join("specs").exists() {
            fs_err::remove_file(dir.join("specs"))?;
        }
        // Arithmetic helpers come from the archive first, since an old libgcc_s lacks newer ones.
        atomic::write(&dir.join("libgcc_s.so"), "GROUP ( -lgcc libgcc_s.so.1 )\n")?;
    }
    Ok(())
}
