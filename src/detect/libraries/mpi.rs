//! MPI, from the flags in `MPI_CFLAGS` and `MPI_LDFLAGS` or from its compiler wrapper.

use std::path::PathBuf;

use anyhow::Result;

use super::mpi_wrapper::GIVE_FLAGS;
use crate::detect::prefix::{find_file, macro_value, prefix_of, text_of, version_from_macros};
use crate::detect::search_path::is_executable;
use crate::detect::{
    Dependency, Detector, LooseVersion, Origin, Python, Tool, is_foreign, not_found,
    system_include_dirs,
};

const DEBIAN_PACKAGES: &str = "libopenmpi-dev or libmpich-dev on Debian and Ubuntu";

impl Detector {
    pub(super) fn mpi(&self, python: &Python) -> Result<Dependency> {
        let compile_flags = self.env.words(&self.variable_in_effect("MPI_CFLAGS"))?;
        let link_flags = self.env.words(&self.variable_in_effect("MPI_LDFLAGS"))?;
        let mut mpi = if compile_flags.is_empty() && link_flags.is_empty() {
            let wrapper = self.mpi_wrapper(python)?;
            let flags = self.mpi_wrapper_flags(&wrapper)?;
            Dependency {
                root: prefix_of(&wrapper.path),
                origin: wrapper.origin,
                ..flags
            }
        } else {
            Dependency::from_flags(&compile_flags, &link_flags)
                .with_origin(Origin::new("MPI_CFLAGS and MPI_LDFLAGS"))
        };

        let header = self.mpi_header(&mpi)?;
        mpi.version = implementation_version(&text_of(&header)).unwrap_or_default();
        // The C++ bindings left the standard with MPI 3. Their headers would need a library that
        // the C wrapper omits.
        mpi.compile_flags.push("-DOMPI_SKIP_MPICXX=1".into());
        mpi.compile_flags.push("-DMPICH_SKIP_MPICXX=1".into());
        mpi.add_runtime_dirs_of_libraries(self.platform);
        Ok(mpi)
    }

    /// The `mpi.h` that a compiler finds when it is given the flags of `mpi`.
    fn mpi_header(&self, mpi: &Dependency) -> Result<PathBuf> {
        let mut dirs = mpi.include_dirs.clone();
        dirs.extend(self.env.paths("CPATH"));
        dirs.extend(system_include_dirs(self.platform));
        find_file(&dirs, "mpi.h").ok_or_else(|| {
            not_found(
                format!("mpi.h ({})", mpi.origin.reason),
                format!("install MPI's development package ({DEBIAN_PACKAGES})"),
            )
        })
    }

    /// The compiler wrapper that `MPICC` names, else the best one on this machine.
    fn mpi_wrapper(&self, python: &Python) -> Result<Tool> {
        if let Some(tool) = self.command_in(&self.variable_in_effect("MPICC"))? {
            return Ok(Tool {
                origin: Origin::new("MPICC"),
                ..tool
            });
        }
        if is_foreign(self.platform) {
            return Err(not_found(
                self.qualified("MPI"),
                format!(
                    "this machine's mpicc is for its own processor: \
                     give that platform's flags in {} and {}",
                    self.platform_variable("MPI_CFLAGS"),
                    self.platform_variable("MPI_LDFLAGS")
                ),
            ));
        }

        let candidates = [
            (self.wrapper_of_mpi4py(python), "which built mpi4py"),
            (self.locate("mpicc"), "on PATH"),
            (self.wrapper_in_prefix(python), "in a prefix"),
            (self.cray_compiler(), "Cray's compiler"),
        ];
        for (path, reason) in candidates {
            if let Some(path) = path {
                let origin = Origin::new(format!("{}, {reason}", path.display()));
                return Ok(Tool {
                    origin,
                    ..Tool::at(path)
                });
            }
        }
        Err(not_found(
            "MPI",
            format!(
                "install it ({DEBIAN_PACKAGES}), set MPICC to its compiler wrapper, or {GIVE_FLAGS}"
            ),
        ))
    }

    /// The wrapper that mpi4py 3 records as having built it. Another MPI could not share a process
    /// with that one.
    fn wrapper_of_mpi4py(&self, python: &Python) -> Option<PathBuf> {
        let settings = text_of(&python.site_dirs.find("mpi4py/mpi.cfg")?);
        let command = settings
            .lines()
            .find_map(|line| line.strip_prefix("mpicc")?.trim_start().strip_prefix('='))?;
        self.locate(command.trim())
    }

    fn wrapper_in_prefix(&self, python: &Python) -> Option<PathBuf> {
        let mut prefixes = vec![python.prefix.clone()];
        prefixes.extend(self.env.paths("CMAKE_PREFIX_PATH"));
        prefixes
            .iter()
            .map(|prefix| prefix.join("bin/mpicc"))
            .find(|path| is_executable(path))
    }

    /// In Cray's programming environment, `cc` itself is the wrapper.
    fn cray_compiler(&self) -> Option<PathBuf> {
        self.env.get("CRAYPE_VERSION")?;
        self.locate("cc")
    }
}

/// The version of Open MPI, Intel MPI or MPICH that `mpi.h` states, else that of the standard.
fn implementation_version(header: &str) -> Option<LooseVersion> {
    let open_mpi = [
        "OMPI_MAJOR_VERSION",
        "OMPI_MINOR_VERSION",
        "OMPI_RELEASE_VERSION",
    ];
    version_from_macros(header, open_mpi).or_else(|| {
        ["I_MPI_VERSION", "MPICH_VERSION", "MPI_VERSION"]
            .iter()
            .find_map(|name| macro_value(header, name))
            .map(LooseVersion::new)
    })
}
