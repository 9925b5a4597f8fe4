//! What `uses` can name, apart from a project's own targets.
//!
//! [`Detector::dependency`] sends a name to the file that knows it, and any name that none knows to
//! `pkg_config`. NVIDIA's libraries are in the `cuda` module. Whatever comes back is checked against
//! the platform and cleared of the system's own directories. Two libraries take a second file:
//! `mpi_wrapper` gets the flags out of `mpicc`, and `torch_build` reads how torch was built.
//! A library that the manifest describes itself is `declared`.

mod declared;
mod mpi;
mod mpi_wrapper;
mod openmp;
mod pkg_config;
mod protobuf;
mod python_headers;
mod tensorflow;
pub(super) mod torch;
mod torch_build;
pub(super) mod torch_request;

use std::sync::Arc;

use anyhow::Result;

use super::{
    Compiler, CudaRuntime, Dependency, Detector, Python, Toolkit, is_foreign, is_not_found,
    not_found,
};
use crate::spec::library_request::LibraryRequest;
use crate::spec::nvidia::{COMPONENTS, Component};
use crate::sys::error::{failure, usage};

/// The names that have code of their own here, apart from NVIDIA's components.
const BUILT_IN: [&str; 11] = [
    "cuda-driver",
    "mpi",
    "openmp",
    "protobuf",
    "numpy",
    "pybind11",
    "nanobind",
    "mpi4py",
    "jax",
    "torch",
    "tensorflow",
];

/// The build that a dependency is wanted for.
#[derive(Debug, Clone, Copy)]
pub struct Consumer<'a> {
    pub python: &'a Python,
    /// `None` with CUDA off.
    pub toolkit: Option<&'a Toolkit>,
    pub runtime: CudaRuntime,
}

/// Whether `uses` needs a toolkit for this name.
pub fn is_cuda_library(name: &str) -> bool {
    LibraryRequest::split(name).is_some()
}

/// The top-level Python packages whose files a name in `uses` builds against.
pub fn packages_behind(name: &str) -> Vec<&str> {
    match name {
        "jax" => vec!["jaxlib"],
        "numpy" | "pybind11" | "nanobind" | "mpi4py" | "torch" | "tensorflow" => vec![name],
        _ => match name.strip_prefix("python:") {
            Some(module) => module.split('.').take(1).collect(),
            None => Vec::new(),
        },
    }
}

/// The names that need no `.pc` file.
pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    COMPONENTS
        .iter()
        .map(|component| component.name)
        .chain(BUILT_IN)
}

impl Detector {
    /// What it takes to build against a name in `uses`. `compiler` gives the C++ compiler, and is
    /// called only for OpenMP, which is part of it.
    pub fn dependency(
        &self,
        name: &str,
        consumer: Consumer,
        compiler: impl FnOnce() -> Result<Arc<Compiler>>,
    ) -> Result<Arc<Dependency>> {
        let python = consumer.python;
        let toolkit_root = consumer.toolkit.map(|toolkit| &toolkit.root);
        let question = (name, python.identity(), toolkit_root, consumer.runtime);
        self.cached_for_run(question, || {
            let mut found = self.find_dependency(name, consumer, compiler)?;
            self.check_libraries(name, &found)?;
            found.name = LibraryRequest::split(name)
                .map_or(name, |it| it.name)
                .to_owned();
            found.normalize_dirs(&python.site_dirs, self.platform);
            Ok(found)
        })
    }

    /// As `dependency`, but without TensorFlow's flags, which cost an import.
    pub fn dependency_without_import(
        &self,
        name: &str,
        consumer: Consumer,
        compiler: impl FnOnce() -> Result<Arc<Compiler>>,
    ) -> Result<Arc<Dependency>> {
        if name == "tensorflow" {
            self.tensorflow_without_import(&consumer.python.interpreter)
                .map(Arc::new)
        } else {
            self.dependency(name, consumer, compiler)
        }
    }

    fn find_dependency(
        &self,
        name: &str,
        consumer: Consumer,
        compiler: impl FnOnce() -> Result<Arc<Compiler>>,
    ) -> Result<Dependency> {
        let python = consumer.python;
        if let Some(request) = LibraryRequest::split(name) {
            return match self.cuda_dependency(request, consumer) {
                // NVIDIA's packages for Linux distributions have `.pc` files, wherever they are put.
                Err(error)
                    if !request.versions.is_empty()
                        && (is_not_found(&error) || consumer.toolkit.is_none()) =>
                {
                    let found = self.pkg_config(request.name, python, &[]).ok();
                    found
                        .filter(|it| request.accepts(&it.version.numbers()))
                        .ok_or(error)
                }
                result => result,
            };
        }
        if let Some(module) = name.strip_prefix("python:") {
            return self.module_headers(python, module);
        }
        match name {
            "mpi" => self.mpi(python),
            "openmp" => self.openmp(&*compiler()?, python),
            "protobuf" => self.protobuf(python),
            "numpy" => self.numpy(python),
            "pybind11" => self.pybind11(python),
            "nanobind" => self.nanobind(python),
            "mpi4py" => self.package_headers(python, "mpi4py", &["include"]),
            "jax" => self.jax(python),
            "torch" => self.torch(consumer),
            "tensorflow" => self.tensorflow(consumer),
            _ => self.pkg_config(name, python, &[]),
        }
    }

    /// Fails if a dependency would link a library of another processor. That happens in a cross
    /// build when a search path was set for this machine.
    fn check_libraries(&self, name: &str, found: &Dependency) -> Result<()> {
        if !is_foreign(self.platform) {
            return Ok(());
        }
        for library in found.shared_libraries() {
            if let Some(arch) = self.wrong_arch(&library) {
                return Err(not_found(
                    self.qualified(&format!("the library `{name}`")),
                    format!(
                        "{} ({}) is for {arch}: install a build for {}, \
                         and name that one instead",
                        library.display(),
                        found.origin.reason,
                        self.platform.arch
                    ),
                ));
            }
        }
        Ok(())
    }

    /// The runtime, a component or the driver.
    fn cuda_dependency(&self, request: LibraryRequest, consumer: Consumer) -> Result<Dependency> {
        let LibraryRequest { name, versions } = request;
        let Some(toolkit) = consumer.toolkit else {
            return Err(usage(
                format!("`{name}` is part of CUDA, which is off"),
                "turn it on with --cuda, or name it only under `if.cuda`",
            ));
        };
        request.range()?;
        let component = Component::named(name);
        let is_numbered_as_toolkit = component.is_none_or(|it| it.version_macros.is_none());
        if is_numbered_as_toolkit && !request.accepts(&toolkit.version.numbers()) {
            return Err(failure(
                format!(
                    "`{name} {versions}` is asked for, and {name} has the version of the toolkit in {}, which is {}",
                    toolkit.root.display(),
                    toolkit.version
                ),
                "choose another toolkit with --cuda=VERSION",
            ));
        }
        match (name, component) {
            ("cuda" | "cudart", _) => toolkit.runtime(consumer.runtime),
            (_, Some(component)) => self.cuda_library(component, versions, toolkit, consumer),
            (_, None) => self.cuda_driver(toolkit, consumer.python),
        }
    }
}
