//! A C++ runtime that several binaries can share on a system older than their compiler.
//!
//! Every manylinux system has a `libstdc++.so.6`, which torch uses too, but it lacks what gcc has
//! added since. So a link is offered only the symbols that the system promises, and takes the rest
//! from a copy of `libstdc++.a` that imports those in turn. Red Hat's compilers for the manylinux
//! images work the same way.
//!
//! The library of `2_17` is from before the present string ABI, so locales, streams and error
//! categories cannot come from it. It supplies only exceptions, type information and allocation.
//! The rest has state of its own, and so is a shared library, which repair copies into the wheel.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::store::{LockedDir, is_finished};
use crate::binary::link_inputs::{archive_symbols, import_instead, offer_only};
use crate::detect::{LooseVersion, SharedCxxRuntime};
use crate::sys::env::Env;
use crate::sys::process::{output_of, stdout_of};
use crate::target::Manylinux;

/// The directory in the compiler's prefix. Its number changes whenever its content does.
const DIR: &str = "shared-c++-runtime-1";
/// The compiler's `libstdc++.so.6` with only the promised symbols on offer. It is never loaded.
const PROMISED: &str = "libstdc++_promised.so";
const SUPPLEMENT_ARCHIVE: &str = "libstdc++_supplement.a";
const SUPPLEMENT_LIBRARY: &str = "libstdc++_supplement.so";

/// The empty string of the older ABI is told from others by its address, so there must be one.
const EMPTY_STRING: &str = "_S_empty_rep_storage";

/// A fetched compiler.
pub struct Gcc<'a> {
    pub prefix: &'a Path,
    pub triple: &'a str,
    pub level: Manylinux,
    pub env: &'a Env,
}

impl Gcc<'_> {
    /// Makes the runtime's files unless they are there. That takes no network.
    pub fn shared_cxx_runtime(&self) -> Result<SharedCxxRuntime> {
        let dir = self.prefix.join(DIR);
        if !is_finished(&dir) {
            LockedDir::lock(&dir, || ())?
                .fill(|locked| self.write_runtime(locked.dir))
                .with_context(|| format!("cannot make the C++ runtime in {}", dir.display()))?;
        }
        Ok(SharedCxxRuntime {
            link_flags: vec![
                format!("-L{}", dir.display()),
                format!("-Wl,--exclude-libs,{SUPPLEMENT_ARCHIVE}"),
            ],
            library_dir: (self.level == Manylinux::Glibc2_17).then_some(dir),
        })
    }

    fn write_runtime(&self, dir: &Path) -> Result<()> {
        fs_err::create_dir_all(dir)?;
        let language_support = archive_symbols(&fs_err::read(self.file("libsupc++.a")?)?)?;
        let may_come_from_system = |name: &str| match self.level {
            Manylinux::Glibc2_17 => language_support.contains(name) || name.contains(EMPTY_STRING),
            Manylinux::Glibc2_28 => true,
        };

        let mut library = fs_err::read(self.file("libstdc++.so")?)?;
        let promised = offer_only(&mut library, |name, version| {
            is_promised(version, self.level) && may_come_from_system(name)
        })?;
        fs_err::write(dir.join(PROMISED), library)?;

        let mut archive = fs_err::read(self.file("libstdc++.a")?)?;
        import_instead(&mut archive, &promised)?;
        fs_err::write(dir.join(SUPPLEMENT_ARCHIVE), archive)?;
        output_of(self.tool("ranlib").arg(dir.join(SUPPLEMENT_ARCHIVE)))?;

        let supplement = match self.level {
            Manylinux::Glibc2_17 => {
                self.link_supplement(dir)?;
                format!("AS_NEEDED ( {SUPPLEMENT_LIBRARY} )")
            }
            Manylinux::Glibc2_28 => SUPPLEMENT_ARCHIVE.to_owned(),
        };
        // This linker script is what the compiler's `-lstdc++` finds.
        let script = format!("GROUP ( {PROMISED} {supplement} )\n");
        Ok(fs_err::write(dir.join("libstdc++.so"), script)?)
    }

    fn link_supplement(&self, dir: &Path) -> Result<()> {
        // With a version of their own, its symbols and a newer system's never bind to each other.
        let versions = "LIBSTDCXX_SUPPLEMENT { global: *; };\n";
        fs_err::write(dir.join("versions.map"), versions)?;

        let mut link = self.tool("gcc");
        link.current_dir(dir).env_remove("LD_RUN_PATH");
        link.args(["-shared", "-s", "-pthread", "-o", SUPPLEMENT_LIBRARY]);
        link.arg(format!("-Wl,-soname,{SUPPLEMENT_LIBRARY}"));
        link.args(["-Wl,--version-script=versions.map", "-Wl,--no-undefined"]);
        link.args(["-Wl,--whole-archive", SUPPLEMENT_ARCHIVE]);
        link.args([
            "-Wl,--no-whole-archive",
            PROMISED,
            "-lm",
            "-ldl",
            "-shared-libgcc",
        ]);
        output_of(&mut link).map(drop)
    }

    fn tool(&self, name: &str) -> Command {
        let path = self.prefix.join(format!("bin/{}-{name}", self.triple));
        let mut command = self.env.command(path);
        command.env_remove("LIBRARY_PATH");
        command
    }

    /// The path of one of the compiler's libraries.
    fn file(&self, name: &str) -> Result<PathBuf> {
        let path = stdout_of(self.tool("gcc").arg(format!("-print-file-name={name}")))?;
        Ok(path.trim().into())
    }
}

/// Whether the libstdc++ of every system of `level` has a symbol version such as `GLIBCXX_3.4.21`.
fn is_promised(version: &str, level: Manylinux) -> bool {
    let (newest_glibcxx, newest_cxxabi) = match level {
        Manylinux::Glibc2_17 => ([3, 4, 19], [1, 3, 7]),
        Manylinux::Glibc2_28 => ([3, 4, 24], [1, 3, 11]),
    };
    let (newest, number) = match version.split_once('_') {
        Some(("GLIBCXX", number)) => (newest_glibcxx, number),
        Some(("CXXABI", number)) => (newest_cxxabi, number),
        _ => return false,
    };
    number.starts_with(|c: char| c.is_ascii_digit())
        && LooseVersion::new(number).numbers()[..] <= newest[..]
}
