//! A toolkit laid out as NVIDIA's installer does it, made of links.
//!
//! Backends expect `bin/nvcc`, `include` and `lib64/libcudart.so` below one directory. pip's toolkit
//! has `lib` and only versioned names, conda's has its headers elsewhere, and the other libraries may
//! each be in a wheel of their own.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use crate::detect::{entries, file_name};
use crate::plan::backend_job::CudaFiles;

/// The toolkit's programs besides nvcc. Their directory may be a whole environment's.
const PROGRAMS: [&str; 9] = [
    "bin2c",
    "crt",
    "cu++filt",
    "cuobjdump",
    "fatbinary",
    "nvdisasm",
    "nvlink",
    "nvprune",
    "ptxas",
];
/// The other entries of a toolkit's top directory that builds use.
const TOP_ENTRIES: [&str; 4] = ["extras", "nvvm", "version.json", "version.txt"];
/// meson looks below these. Whichever it takes has the variant's files.
const TARGETS: [&str; 3] = ["x86_64-linux", "sbsa-linux", "aarch64-linux"];
/// How the names of NVIDIA's libraries begin. Their directory may be the system's.
const LIBRARY_PREFIXES: [&str; 5] = ["libcu", "libnccl", "libnpp", "libnv", "libOpenCL"];
/// Libraries of others that begin in the same way.
const NOT_NVIDIAS: [&str; 3] = ["libcurl", "libcups", "libcurses"];
const SYSTEM_INCLUDE_DIRS: [&str; 2] = ["/usr/include", "/usr/local/include"];

pub struct CudaView {
    pub root: PathBuf,
}

impl CudaView {
    /// Makes all of the view but `bin/nvcc`. `nvcc` is the real one.
    pub fn create(files: &CudaFiles, nvcc: &Path, root: PathBuf) -> Result<Self> {
        let view = Self { root };
        let [libraries, stubs] = view.library_dirs();
        for dir in [&view.bin_dir(), &view.include_dir(), &stubs] {
            fs_err::create_dir_all(dir)?;
        }
        symlink("lib64", view.root.join("lib"))?;
        for name in TARGETS {
            let target = view.root.join("targets").join(name);
            fs_err::create_dir_all(&target)?;
            symlink("../../include", target.join("include"))?;
            symlink("../../lib64", target.join("lib"))?;
        }

        for name in PROGRAMS {
            link(&nvcc.with_file_name(name), &view.bin_dir().join(name))?;
        }
        for name in TOP_ENTRIES {
            link(&files.root.join(name), &view.root.join(name))?;
        }
        let is_systems =
            |dir: &&PathBuf| SYSTEM_INCLUDE_DIRS.iter().any(|it| *dir == Path::new(it));
        for header in files
            .include_dirs
            .iter()
            .filter(|it| !is_systems(it))
            .flat_map(|dir| entries(dir))
        {
            link(&header, &view.include_dir().join(file_name(&header)))?;
        }
        link_libraries(&files.library_dirs, &libraries)?;
        link_libraries(&files.stub_dirs, &stubs)?;
        Ok(view)
    }

    pub fn bin_dir(&self) -> PathBuf {
        self.root.join("bin")
    }

    pub fn include_dir(&self) -> PathBuf {
        self.root.join("include")
    }

    /// The directory of the libraries, and that of the driver's stub.
    pub fn library_dirs(&self) -> [PathBuf; 2] {
        ["lib64", "lib64/stubs"].map(|dir| self.root.join(dir))
    }
}

/// Links NVIDIA's libraries in `dirs` into `into`, under their own names and the ones that `-l` finds.
fn link_libraries(dirs: &[PathBuf], into: &Path) -> Result<()> {
    let starts_with_any =
        |name: &str, starts: &[&str]| starts.iter().any(|it| name.starts_with(it));
    for dir in dirs {
        let mut libraries = entries(dir);
        libraries.sort();
        for library in libraries {
            let name = file_name(&library).to_string();
            if starts_with_any(&name, &LIBRARY_PREFIXES) && !starts_with_any(&name, &NOT_NVIDIAS) {
                link(&library, &into.join(&name))?;
                if let Some((stem, _)) = name.split_once(".so.") {
                    link(&library, &into.join(format!("{stem}.so")))?;
                }
            }
        }
    }
    Ok(())
}

/// Makes a link to `target` if that exists, unless an earlier directory has supplied the name.
fn link(target: &Path, path: &Path) -> Result<()> {
    if target.exists() && path.symlink_metadata().is_err() {
        symlink(target, path)?;
    }
    Ok(())
}
