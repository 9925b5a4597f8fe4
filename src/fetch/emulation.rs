//! A whole Python for another processor, and the emulator that runs it here.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Toolbox;
use super::installers::{conda_subdir, foreign_glibc_minor};
use super::python::conda_package;
use crate::detect::{CompilerKind, arch_of_file, entries, file_name, not_found};
use crate::sys::error::failure;
use crate::target::{Arch, Libc, PythonAbi};

/// What asks for emulation, in the words that errors need.
#[derive(Clone, Copy)]
pub struct EmulationUse {
    pub subject: &'static str,
    /// How to do without it.
    pub alternative: &'static str,
}

impl EmulationUse {
    pub const TEST: Self = Self {
        subject: "--test",
        alternative: "leave out --test",
    };
    pub const COMMAND: Self = Self {
        subject: "this command",
        alternative: "leave the command out with `when`",
    };
}

#[derive(Debug, Clone)]
pub struct EmulatedPython {
    pub prefix: PathBuf,
    /// What [`Toolbox::emulator`] gives.
    command: Vec<String>,
}

impl EmulatedPython {
    /// qemu-user's program for the processor.
    pub fn emulator(&self) -> &Path {
        Path::new(&self.command[0])
    }

    /// The emulator and its options, to which a program and its arguments are added.
    pub fn emulator_command(&self) -> Vec<String> {
        // A sysroot need not have libstdc++, which wheels take from the system.
        let libraries = format!("LD_LIBRARY_PATH={}", self.prefix.join("lib").display());
        [&self.command[..], &["-E".to_owned(), libraries]].concat()
    }
}

impl Toolbox<'_> {
    /// The platform's Python with this ABI, ready to run.
    pub fn emulated_python(&self, abi: &PythonAbi, user: EmulationUse) -> Result<EmulatedPython> {
        Ok(EmulatedPython {
            command: self.emulator(user)?,
            prefix: self.runnable_python(abi, user)?,
        })
    }

    /// qemu-user with its options. It runs programs on the glibc that they were compiled against,
    /// which puts the manylinux tag to the test as well.
    pub fn emulator(&self, user: EmulationUse) -> Result<Vec<String>> {
        // With qemu's default Arm processor, OpenBLAS takes SME kernels that then compute wrongly.
        let model = match self.platform().arch {
            Arch::Aarch64 => "neoverse-n1",
            _ => "max",
        };
        Ok(vec![
            self.qemu(user)?.display().to_string(),
            "-cpu".to_owned(),
            model.to_owned(),
            "-L".to_owned(),
            self.sysroot(user)?.display().to_string(),
        ])
    }

    fn qemu(&self, user: EmulationUse) -> Result<PathBuf> {
        let arch = self.platform().arch;
        let names = [format!("qemu-{arch}"), format!("qemu-{arch}-static")];
        let found = names
            .iter()
            .find_map(|name| self.detector.env().which(name));
        found.ok_or_else(|| {
            failure(
                format!(
                    "{} needs qemu-{arch} to run code for {arch}, and it is not on PATH",
                    user.subject
                ),
                format!(
                    "install qemu-user (that is the package's name on Debian, Ubuntu and Fedora), \
                     or {}",
                    user.alternative
                ),
            )
        })
    }

    /// The directory above the C compiler's libraries that has the platform's loader.
    fn sysroot(&self, user: EmulationUse) -> Result<PathBuf> {
        let platform = self.platform();
        let compiler = self.compiler(CompilerKind::C)?;
        let has_loader = |root: &&Path| {
            let mut files = ["lib", "lib64"]
                .into_iter()
                .flat_map(|dir| entries(&root.join(dir)));
            files.any(|file| {
                Libc::is_glibc_loader(file_name(&file))
                    && arch_of_file(&file) == Some(platform.arch)
            })
        };
        let roots = compiler.library_dirs.iter().flat_map(|dir| dir.ancestors());
        // This machine's root is above every directory, and may have a newer glibc for the platform.
        let deepest = roots
            .filter(has_loader)
            .max_by_key(|root| root.components().count());
        deepest.map(PathBuf::from).ok_or_else(|| {
            failure(
                format!(
                    "{} needs a glibc for {platform} to run on, and {} comes with none",
                    user.subject,
                    compiler.tool.path.display()
                ),
                format!(
                    "build with --manylinux 2_28 --fetch, or {}",
                    user.alternative
                ),
            )
        })
    }

    /// The prefix of a Python that has its libraries, unlike the one whose headers are read.
    fn runnable_python(&self, abi: &PythonAbi, user: EmulationUse) -> Result<PathBuf> {
        let platform = self.platform();
        let (version, arch) = (abi.as_request(), platform.arch);
        let glibc = format!("2.{}", foreign_glibc_minor(self.manylinux));
        let what = format!("Python {version} for {arch} with its libraries");
        let prefix = self
            .tools_dir
            .join(format!("cpython/{version}-{arch}-glibc{glibc}"));
        if !self.can_provide(&prefix) {
            return Err(not_found(
                what,
                format!(
                    "{} needs it: pass --fetch once, to install it from conda-forge in xbuild's \
                     cache, or {}",
                    user.subject, user.alternative
                ),
            ));
        }
        self.provide(&prefix, &format!("{what} from conda-forge"), |locked| {
            let mut conda = self.conda_create(locked.dir)?;
            conda
                .args([&conda_package(abi), "libstdcxx-ng"])
                .env("CONDA_SUBDIR", conda_subdir(platform, "--arch")?)
                .env("CONDA_OVERRIDE_GLIBC", &glibc)
                // To install pip, the installer would try to run this Python.
                .env("CONDA_ADD_PIP_AS_PYTHON_DEPENDENCY", "false")
                .env("MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY", "false");
            locked.run(&mut conda)
        })?;
        Ok(fs_err::canonicalize(prefix)?)
    }
}
