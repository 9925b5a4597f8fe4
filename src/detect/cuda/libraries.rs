//! What it takes to link the CUDA runtime, the driver, and NVIDIA's other libraries.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::describe::site_of;
use super::{CudaRuntime, Toolkit};
use crate::detect::prefix::{find_shared_library, library_candidates, link_arg, shared_library};
use crate::detect::{
    Consumer, Dependency, Detector, FetchedKind, Python, RuntimeDir, not_found, system_library_dirs,
};
use crate::spec::nvidia::Component;

/// The components whose callers need not link the CUDA runtime.
const NEED_NO_RUNTIME: [&str; 4] = ["nvrtc", "nvtx", "cupti", "nvjitlink"];

impl Toolkit {
    /// A dependency on the toolkit's headers, which links nothing.
    fn headers(&self) -> Dependency {
        Dependency {
            version: self.version.clone(),
            root: self.root.clone(),
            include_dirs: self.include_dirs.clone(),
            origin: self.origin.clone(),
            ..Dependency::default()
        }
    }

    /// The CUDA runtime. Unlike the other libraries, it is looked for only in the toolkit.
    pub(in crate::detect) fn runtime(&self, kind: CudaRuntime) -> Result<Dependency> {
        match kind {
            CudaRuntime::Static => self.static_runtime(),
            CudaRuntime::Either if self.static_cudart.is_some() => self.static_runtime(),
            CudaRuntime::Either | CudaRuntime::Shared => self.shared_runtime(),
        }
    }

    fn static_runtime(&self) -> Result<Dependency> {
        let Some(archive) = &self.static_cudart else {
            return Err(self.no_runtime("libcudart_static.a", "shared"));
        };
        let mut runtime = self.headers();
        runtime.add_library_dir_of(archive);
        runtime.link_args = ["-lcudart_static", "-lrt", "-lpthread", "-ldl"]
            .map(String::from)
            .into();
        Ok(runtime)
    }

    fn shared_runtime(&self) -> Result<Dependency> {
        let Some(library) = find_shared_library(&self.library_dirs, "cudart") else {
            return Err(self.no_runtime("libcudart.so", "static"));
        };
        let mut runtime = self.headers();
        runtime.link_nvidia_library(&library);
        Ok(runtime)
    }

    fn no_runtime(&self, missing_file: &str, other_kind: &str) -> anyhow::Error {
        not_found(
            format!(
                "{missing_file} in the CUDA toolkit in {}",
                self.root.display()
            ),
            format!(
                "set `runtime = \"{other_kind}\"` in [tool.xbuild.cuda], \
                 or choose another toolkit with --cuda=PATH"
            ),
        )
    }
}

impl Dependency {
    /// Links a shared library. At run time, one from NVIDIA's wheels is looked for beside the
    /// installed wheel first, and then where it is now.
    pub(super) fn link_nvidia_library(&mut self, library: &Path) {
        self.add_library_dir_of(library);
        self.link_args.push(link_arg(library));

        let dir = library.parent().unwrap_or(library);
        if let Some(site) = dir.parent().and_then(site_of) {
            self.runtime_dirs.push(RuntimeDir {
                path: dir.to_owned(),
                in_site_packages: dir.strip_prefix(site).ok().map(Path::to_owned),
            });
        }
        self.add_runtime_dir(dir);
    }

    fn add_library_dir_of(&mut self, library: &Path) {
        if let Some(dir) = library.parent() {
            self.library_dirs.push(dir.to_owned());
        }
    }
}

impl Detector {
    /// One of NVIDIA's libraries, with the runtime and the other components that it needs.
    pub(in crate::detect) fn cuda_library(
        &self,
        component: &Component,
        versions: &str,
        toolkit: &Toolkit,
        consumer: Consumer,
    ) -> Result<Dependency> {
        let mut library = self.find_component(component, versions, toolkit, consumer.python)?;

        // Its headers include those of the components that it needs, which may be in other wheels.
        for needed in component.needs.iter().copied().filter_map(Component::named) {
            if let Ok(found) = self.find_component(needed, "", toolkit, consumer.python) {
                library.include_dirs.extend(found.include_dirs);
                library.runtime_dirs.extend(found.runtime_dirs);
            }
        }

        if NEED_NO_RUNTIME.contains(&component.name) {
            library.merge(toolkit.headers());
        } else {
            library.merge(toolkit.runtime(consumer.runtime)?);
        }
        Ok(library)
    }

    /// The driver, linked through a stub, or through the real one if that is all there is. It gets
    /// no run-time path, so that a stub is never loaded.
    pub(in crate::detect) fn cuda_driver(
        &self,
        toolkit: &Toolkit,
        python: &Python,
    ) -> Result<Dependency> {
        let mut dirs = toolkit.stub_dirs.clone();
        dirs.extend(self.env.paths("LIBRARY_PATH"));
        for root in self.fetched_cuda_libraries(toolkit, "", python) {
            for dir in library_candidates(&root, self.platform) {
                dirs.push(dir.join("stubs"));
            }
        }
        dirs.extend(system_library_dirs(self.platform));

        let Some(library) = self.shared_library_for_platform(&dirs, "cuda") else {
            let stub = self.qualified("the driver's stub, libcuda.so,");
            return Err(not_found(
                format!("{stub} for the CUDA toolkit in {}", toolkit.root.display()),
                "pass --fetch, install conda-forge's cuda-driver-dev, \
                 or put a directory that holds it on LIBRARY_PATH",
            ));
        };
        let mut driver = toolkit.headers();
        driver.add_library_dir_of(&library);
        driver.link_args.push(link_arg(&library));
        Ok(driver)
    }

    /// The directories of the libraries that earlier runs fetched for this toolkit and platform, and
    /// for a request of these `versions`.
    pub(super) fn fetched_cuda_libraries(
        &self,
        toolkit: &Toolkit,
        versions: &str,
        python: &Python,
    ) -> Vec<PathBuf> {
        let kind = FetchedKind::CudaLibraries {
            cuda: toolkit.version.pair(),
            platform: self.platform,
            versions,
        };
        (self.fetched)(kind, &python.interpreter)
    }

    /// The first shared library called `name` in `dirs` that is not for another processor.
    pub(super) fn shared_library_for_platform(
        &self,
        dirs: &[PathBuf],
        name: &str,
    ) -> Option<PathBuf> {
        dirs.iter()
            .filter_map(|dir| shared_library(dir, name))
            .find(|library| self.wrong_arch(library).is_none())
    }
}
