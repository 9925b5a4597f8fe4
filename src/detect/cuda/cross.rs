//! A toolkit for a cross build: this machine's nvcc and headers, with the platform's libraries.
//!
//! nvcc needs only the platform's host compiler, and the runtime's headers are the same for every
//! processor.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Toolkit;
use crate::detect::prefix::{cuda_target_dirs, file_name, real, real_dirs, shared_library};
use crate::detect::{Detector, Python, not_found, system_library_dirs, this_machine};
use crate::spec::nvidia::Component;
use crate::sys::error::usage;
use crate::target::{Arch, Os};

impl Detector {
    /// The toolkit with the platform's runtime in place of this machine's. Outside a cross build
    /// that is the toolkit as it is.
    pub fn with_platform_libraries(&self, toolkit: &Toolkit, python: &Python) -> Result<Toolkit> {
        if self.platform.arch == this_machine().arch {
            return Ok(toolkit.clone());
        }
        let found = self
            .runtime_candidates(toolkit, python)?
            .into_iter()
            .find(|dir| self.holds_runtime(dir, toolkit));
        let Some(dir) = found.map(|dir| real(&dir)) else {
            let (major, minor) = toolkit.version.pair();
            return Err(not_found(
                self.qualified(&format!("the CUDA {major}.{minor} runtime")),
                "pass --fetch, install NVIDIA's cross-compilation package into the toolkit, \
                 or name the directory of that processor's libcudart with -L in LDFLAGS",
            ));
        };

        let archive = |name: &str| Some(dir.join(name)).filter(|path| path.is_file());
        let mut toolkit = Toolkit {
            static_cudart: archive("libcudart_static.a"),
            device_runtime: archive("libcudadevrt.a"),
            stub_dirs: real_dirs([dir.join("stubs")]),
            library_dirs: vec![dir],
            ..toolkit.clone()
        };
        // nvcc looks for its headers and its own parts in the directory below `targets` that is
        // named for the host compiler's processor.
        let own_target = cuda_target_dirs(&toolkit.root, this_machine())
            .into_iter()
            .find(|dir| dir.is_dir());
        if let (Some(nvcc), Some(dir)) = (&mut toolkit.nvcc, own_target) {
            nvcc.args
                .push(format!("--target-directory={}", file_name(&dir)));
        }
        Ok(toolkit)
    }

    /// Fails unless NVIDIA makes CUDA for the platform.
    pub fn check_has_cuda(&self) -> Result<()> {
        let platform = self.platform;
        let has_cuda = matches!(platform.arch, Arch::X86_64 | Arch::Aarch64 | Arch::Ppc64le);
        match platform.os {
            Os::Linux if has_cuda => Ok(()),
            Os::Linux => Err(usage(
                format!("there is no CUDA for {platform}"),
                "pass --cpu",
            )),
            Os::Macos => Err(usage("there is no CUDA for macOS", "pass --cpu")),
        }
    }

    /// The directories that may hold the platform's runtime, best first.
    fn runtime_candidates(&self, toolkit: &Toolkit, python: &Python) -> Result<Vec<PathBuf>> {
        let mut dirs = self.ldflags_dirs(self.env.cwd())?;
        dirs.extend(
            cuda_target_dirs(&toolkit.root, self.platform)
                .iter()
                .map(|dir| dir.join("lib")),
        );

        let fetched = self.fetched_cuda_libraries(toolkit, "", python);
        let cudart = Component::named("cudart").expect("the runtime is a component");
        for site in python
            .site_dirs
            .paths()
            .chain(fetched.iter().map(PathBuf::as_path))
        {
            dirs.push(
                site.join(cudart.wheel_dir(toolkit.version.major()))
                    .join("lib"),
            );
        }
        dirs.extend(system_library_dirs(self.platform));
        Ok(dirs)
    }

    /// Whether a directory has the platform's runtime for this toolkit. The shared library tells,
    /// and the archives come with it.
    fn holds_runtime(&self, dir: &Path, toolkit: &Toolkit) -> bool {
        let soname = format!("libcudart.so.{}", toolkit.version.major());
        shared_library(dir, "cudart").is_some_and(|library| {
            file_name(&real(&library)).starts_with(&soname) && self.wrong_arch(&library).is_none()
        })
    }
}
