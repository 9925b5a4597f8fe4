//! Python packages that ship headers.

use std::path::PathBuf;

use anyhow::Result;

use crate::detect::{Dependency, Detector, ExtraSource, Origin, Python, Version, is_not_found};
use crate::sys::error::failure;

const GET_INCLUDE: &str = "import importlib, json, os
module = importlib.import_module(sys.argv[1])
dirs = module.get_include() if hasattr(module, 'get_include') else None
if isinstance(dirs, (str, os.PathLike)):
    dirs = [dirs]
files = [getattr(loaded, '__file__', None) for name, loaded in list(sys.modules.items())
         if name.split('.')[0] == sys.argv[1].split('.')[0]]
print('\\n' + json.dumps([dirs and [os.path.realpath(dir) for dir in dirs], str(getattr(module, '__version__', '')),
                         [file for file in files if isinstance(file, str)]]))";

impl Detector {
    /// A package whose headers are in the first of `places` that exists.
    pub(super) fn package_headers(
        &self,
        python: &Python,
        name: &str,
        places: &[&str],
    ) -> Result<Dependency> {
        let package = self.package(python, name)?;
        let Some(include) = places
            .iter()
            .map(|place| package.dir.join(place))
            .find(|dir| dir.is_dir())
        else {
            return self.module_headers(python, name);
        };
        Ok(Dependency {
            include_dirs: vec![include],
            ..Dependency::of_package(package.dir, package.version)
        })
    }

    /// `python:<module>`. Only an import can tell, so the answer is kept until one of the module's files changes.
    pub(super) fn module_headers(&self, python: &Python, module: &str) -> Result<Dependency> {
        let package = self.importable_package(
            &python.interpreter,
            module.split('.').next().unwrap_or_default(),
        );
        let package = match package {
            // A namespace package has no file of its own.
            Err(error)
                if is_not_found(&error)
                    && python.site_dirs.find(module.replace('.', "/")).is_some() =>
            {
                None
            }
            found => Some(found?),
        };
        let (dirs, version) =
            self.remembered_of(&python.interpreter, (GET_INCLUDE, module), |watched| {
                let (dirs, version, files): (Option<Vec<PathBuf>>, String, Vec<PathBuf>) =
                    self.ask(&python.interpreter, GET_INCLUDE, &[module])?;
                watched.watch_all(files);
                Ok((dirs, version))
            })?;
        let dirs = dirs.ok_or_else(|| {
            failure(
                format!("the module {module} has no get_include()"),
                "give its headers' place in `include-dirs`",
            )
        })?;
        let include_dirs = dirs
            .iter()
            .map(|dir| self.platform_counterpart(python, dir, module))
            .collect::<Result<_>>()?;
        let (root, installed) = package
            .map(|package| (package.dir, package.version))
            .unwrap_or_default();
        let version = if installed.as_str().is_empty() {
            Version::new(&version)
        } else {
            installed
        };
        Ok(Dependency {
            include_dirs,
            ..Dependency::of_package(self.platform_counterpart(python, &root, module)?, version)
        })
    }

    /// Its static libraries, npymath and npyrandom, can then be named in `libraries`.
    pub(super) fn numpy(&self, python: &Python) -> Result<Dependency> {
        let mut numpy =
            self.package_headers(python, "numpy", &["_core/include", "core/include"])?;
        let dirs = ["_core/lib", "core/lib", "random/lib"].map(|dir| numpy.root.join(dir));
        numpy
            .library_dirs
            .extend(dirs.into_iter().filter(|dir| dir.is_dir()));
        Ok(numpy)
    }

    pub(super) fn pybind11(&self, python: &Python) -> Result<Dependency> {
        match self.package_headers(python, "pybind11", &["include"]) {
            Err(error) if is_not_found(&error) => {
                self.pkg_config("pybind11", python, &[]).map_err(|_| error)
            }
            found => found,
        }
    }

    /// nanobind has a library of its own, which each extension compiles.
    pub(super) fn nanobind(&self, python: &Python) -> Result<Dependency> {
        let mut nanobind = self.package_headers(python, "nanobind", &["include"])?;
        let root = &nanobind.root;
        let flags = ["-DNB_BUILD", "-fno-strict-aliasing", "-fvisibility=hidden"]
            .map(String::from)
            .into();
        nanobind
            .include_dirs
            .push(root.join("ext/robin_map/include"));
        nanobind.sources.push(ExtraSource {
            path: root.join("src/nb_combined.cpp"),
            flags,
        });
        nanobind.compile_flags.extend(
            python
                .abi
                .is_free_threaded()
                .then(|| "-DNB_FREE_THREADED".to_owned()),
        );
        Ok(Dependency {
            min_cxx_std: Some(17),
            ..nanobind
        })
    }

    /// Newer releases of jaxlib hold the headers of XLA's foreign function interface.
    pub(super) fn jax(&self, python: &Python) -> Result<Dependency> {
        let (jax, include) = (
            self.importable_package(&python.interpreter, "jax")?,
            self.package(python, "jaxlib")?.dir.join("include"),
        );
        let found = Dependency::of_package(jax.dir, jax.version);
        match include.is_dir() {
            true => Ok(Dependency {
                include_dirs: vec![include],
                min_cxx_std: Some(17),
                ..found
            }),
            false => Ok(found),
        }
    }
}

impl Dependency {
    pub(super) fn of_package(root: PathBuf, version: Version) -> Self {
        let origin = Origin::new("installed for this Python");
        Self {
            version,
            root,
            origin,
            ..Self::default()
        }
    }
}
