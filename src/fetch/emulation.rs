//! A whole Python for another processor, and the emulator that runs it here.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Toolbox;
use super::installers::{conda_subdir, foreign_glibc_minor};
use super::python::conda_package;
use crate::detect::{CompilerKind, arch_of_file, entries, file_name, not_found};
use crate::sys::error::failure;
use crate::target::{Arch, Libc, PythonAbi};

#[derive(Debug, Clone)]
pub struct EmulatedPython {
    pub prefix: PathBuf,
    /// qemu-user's program for the processor.
    pub emulator: PathBuf,
    arch: Arch,
    /// The directory that holds the glibc which the wheel was compiled against. Running on it puts
    /// the manylinux tag to the test as well.
    sysroot: PathBuf,
}

impl EmulatedPython {
    /// The emulator and its options, to which a program and its arguments are added.
    pub fn emulator_command(&self) -> Vec<String> {
        // With qemu's default Arm processor, OpenBLAS takes SME kernels that then compute wrongly.
        let model = match self.arch {
            Arch::Aarch64 => "neoverse-n1",
            _ => "max",
        };
        vec![
            self.emulator.display().to_string(),
            "-cpu".to_owned(),
            model.to_owned(),
            "-L".to_owned(),
            self.sysroot.display().to_string(),
            // A sysroot need not have libstdc++, which wheels take from the system.
            "-E".to_owned(),
            format!("LD_LIBRARY_PATH={}", self.prefix.join("lib").display()),
        ]
    }
}

impl Toolbox<'_> {
    /// The platform's Python with this ABI, ready to run.
    pub fn emulated_python(&self, abi: &PythonAbi) -> Result<EmulatedPython> {
        Ok(EmulatedPython {
            emulator: self.emulator()?,
            arch: self.platform().arch,
            sysroot: self.sysroot()?,
            prefix: self.runnable_python(abi)?,
        })
    }

    fn emulator(&self) -> Result<PathBuf> {
        let arch = self.platform().arch;
        let names = [format!("qemu-{arch}"), format!("qemu-{arch}-static")];
        let found = names
            .iter()
            .find_map(|name| self.detector.env().which(name));
        found.ok_or_else(|| {
            failure(
                format!(
                    "--test needs qemu-{arch} to run a wheel for {arch}, and it is not on PATH"
                ),
                "install qemu-user (that is the package's name on Debian, Ubuntu and Fedora), \
                 or leave out --test",
            )
        })
    }

    /// The directory above the C compiler's libraries that has the platform's loader.
    fn sysroot(&self) -> Result<PathBuf> {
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
                    "--test needs a glibc for {platform} to run on, and {} comes with none",
                    compiler.tool.path.display()
                ),
                "build with --manylinux 2_28 --fetch, or leave out --test",
            )
        })
    }

    /// The prefix of a Python that has its libraries, unlike the one whose headers are read.
    fn runnable_python(&self, abi: &PythonAbi) -> Result<PathBuf> {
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
                "pass --test with --fetch once, to install it from conda-forge in xbuild's cache",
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
