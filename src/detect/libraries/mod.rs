//! What `uses` can name, apart from a project's own targets.

mod mpi;
mod openmp;
mod pkg_config;
mod protobuf;
mod python_headers;
mod tensorflow;
mod torch;

use std::sync::Arc;

use anyhow::Result;

use super::{
    Compiler, CudaRuntime, Dependency, Detector, Python, Toolkit, Version, is_foreign, not_found,
};
use crate::spec::nvidia::{COMPONENTS, Component};
use crate::sys::error::usage;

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
    ["cuda", "cuda-driver", "cuda_driver"].contains(&name) || Component::named(name).is_some()
}

/// The top-level Python packages whose files a name in `uses` builds against.
pub fn packages_behind(name: &str) -> Vec<&str> {
    match name {
        "jax" => vec!["jaxlib"],
        "numpy" | "pybind11" | "nanobind" | "mpi4py" | "torch" | "tensorflow" => vec![name],
        _ => name
            .strip_prefix("python:")
            .and_then(|module| module.split('.').next())
            .into_iter()
            .collect(),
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
    /// `compiler` is called only for what is part of the C++ compiler.
    pub fn dependency(
        &self,
        name: &str,
        consumer: Consumer,
        compiler: impl FnOnce() -> Result<Arc<Compiler>>,
    ) -> Result<Arc<Dependency>> {
        let Consumer {
            python,
            toolkit,
            runtime,
        } = consumer;
        self.once(
            (
                name,
                python.identity(),
                toolkit.map(|toolkit| &toolkit.root),
                runtime,
            ),
            || {
                let found = match name {
                    _ if is_cuda_library(name) => self.cuda_dependency(name, consumer),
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
                    _ => match name.strip_prefix("python:") {
                        Some(module) => self.module_headers(python, module),
                        None => self.pkg_config(name, python, &[]),
                    },
                };
                let found = found?;
                self.check_libraries(name, &found)?;
                Ok(Dependency {
                    name: name.to_owned(),
                    ..found.tidy(&python.site_dirs, self.platform)
                })
            },
        )
    }

    /// As `dependency`, but content with TensorFlow's place and version, since its flags cost an import.
    pub fn dependency_without_import(
        &self,
        name: &str,
        consumer: Consumer,
        compiler: impl FnOnce() -> Result<Arc<Compiler>>,
    ) -> Result<Arc<Dependency>> {
        if name != "tensorflow" {
            return self.dependency(name, consumer, compiler);
        }
        let package = self.importable_package(&consumer.python.interpreter, name)?;
        let others = || {
            ["tensorflow-cpu", "tf-nightly"].iter().find_map(|name| {
                consumer
                    .python
                    .interpreter
                    .site_dirs
                    .installed_version(name)
            })
        };
        let version = Some(package.version).filter(|version| !version.as_str().is_empty());
        let version = version
            .or_else(|| others().as_deref().map(Version::new))
            .unwrap_or_default();
        Ok(Arc::new(Dependency {
            name: name.to_owned(),
            ..Dependency::of_package(package.dir, version)
        }))
    }

    /// Fails if a dependency would link a library of another processor, as a search path that was
    /// set for this machine leads to in a cross build.
    fn check_libraries(&self, name: &str, found: &Dependency) -> Result<()> {
        if !is_foreign(self.platform) {
            return Ok(());
        }
        for library in found.shared_libraries() {
            if let Some(arch) = self.wrong_arch(&library) {
                return Err(not_found(
                    self.qualified(&format!("the library `{name}`")),
                    format!(
                        "{} ({}) is for {arch}: install a build for {}, and name that one instead",
                        library.display(),
                        found.origin.reason,
                        self.platform.arch
                    ),
                ));
            }
        }
        Ok(())
    }

    fn cuda_dependency(&self, name: &str, consumer: Consumer) -> Result<Dependency> {
        let Some(toolkit) = consumer.toolkit else {
            return Err(usage(
                format!("`{name}` is part of CUDA, which is off"),
                "turn it on with --cuda, or name it only under `if.cuda`",
            ));
        };
        match (name, Component::named(name)) {
            ("cuda" | "cudart", _) => toolkit.runtime(consumer.runtime),
            (_, Some(component)) => self.cuda_library(component, toolkit, consumer),
            (_, None) => self.cuda_driver(toolkit),
        }
    }
}
