//! Python packages that ship headers.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::detect::python::packages::InstalledPackage;
use crate::detect::{
    Dependency, Detector, ExtraSource, Interpreter, LooseVersion, Python, is_not_found,
};
use crate::sys::error::failure;
use crate::target::Os;

const GET_INCLUDE: &str = "import importlib, json, os
module = importlib.import_module(sys.argv[1])
dirs = module.get_include() if hasattr(module, 'get_include') else None
if isinstance(dirs, (str, os.PathLike)):
    dirs = [dirs]
files = [getattr(loaded, '__file__', None) for name, loaded in list(sys.modules.items())
         if name.split('.')[0] == sys.argv[1].split('.')[0]]
print('\\n' + json.dumps({
    'include_dirs': dirs and [os.path.realpath(dir) for dir in dirs],
    'version': str(getattr(module, '__version__', '')),
    'files': [file for file in files if isinstance(file, str)],
}))";

/// What `GET_INCLUDE` prints.
#[derive(Serialize, Deserialize)]
struct ImportedModule {
    /// `None` if the module has no `get_include()`.
    include_dirs: Option<Vec<PathBuf>>,
    /// `__version__`, or empty.
    version: String,
    /// The files of the module's package that the import loaded.
    files: Vec<PathBuf>,
}

impl Detector {
    /// A package whose headers are in the first of `subdirs` that exists. If none does, the package
    /// is imported and asked.
    pub(super) fn package_headers(
        &self,
        python: &Python,
        name: &str,
        subdirs: &[&str],
    ) -> Result<Dependency> {
        let package = self.package(python, name)?;
        let mut candidates = subdirs.iter().map(|subdir| package.dir.join(subdir));
        let Some(include_dir) = candidates.find(|dir| dir.is_dir()) else {
            return self.module_headers(python, name);
        };
        Ok(Dependency {
            include_dirs: vec![include_dir],
            ..Dependency::of_package(package.dir, package.version)
        })
    }

    /// The headers that a module's `get_include()` names, for `python:<module>`.
    pub(super) fn module_headers(&self, python: &Python, module: &str) -> Result<Dependency> {
        let package = self.top_level_package(python, module)?;
        let imported = self.import_module(&python.interpreter, module)?;
        let Some(include_dirs) = imported.include_dirs else {
            return Err(failure(
                format!("the module {module} has no get_include()"),
                "give its headers' place in `include-dirs`",
            ));
        };

        let include_dirs = include_dirs
            .iter()
            .map(|dir| self.platform_counterpart(python, dir, module))
            .collect::<Result<_>>()?;
        let root = self.platform_counterpart(python, &package.dir, module)?;
        let version = if package.version.is_empty() {
            LooseVersion::new(&imported.version)
        } else {
            package.version
        };
        Ok(Dependency {
            include_dirs,
            ..Dependency::of_package(root, version)
        })
    }

    /// The top-level package above a module. A namespace package has no file of its own, so its
    /// directory and version are empty.
    fn top_level_package(&self, python: &Python, module: &str) -> Result<InstalledPackage> {
        let name = module.split('.').next().unwrap_or_default();
        let has_dir = || python.site_dirs.find(module.replace('.', "/")).is_some();
        match self.importable_package(&python.interpreter, name) {
            Err(error) if is_not_found(&error) && has_dir() => Ok(InstalledPackage::default()),
            found => found,
        }
    }

    /// Imports a module. The answer is cached until one of the files that were loaded changes.
    fn import_module(&self, interpreter: &Interpreter, module: &str) -> Result<ImportedModule> {
        self.cached_for_interpreter(interpreter, (GET_INCLUDE, module), |watched| {
            let imported: ImportedModule = self.ask(interpreter, GET_INCLUDE, &[module])?;
            watched.watch_all(&imported.files);
            Ok(imported)
        })
    }

    /// numpy's headers, and the directories that let `libraries` name npymath and npyrandom.
    pub(super) fn numpy(&self, python: &Python) -> Result<Dependency> {
        let mut numpy =
            self.package_headers(python, "numpy", &["_core/include", "core/include"])?;
        let dirs = ["_core/lib", "core/lib", "random/lib"].map(|dir| numpy.root.join(dir));
        numpy
            .library_dirs
            .extend(dirs.into_iter().filter(|dir| dir.is_dir()));
        Ok(numpy)
    }

    /// pybind11 from this Python, else from the system.
    pub(super) fn pybind11(&self, python: &Python) -> Result<Dependency> {
        let found = match self.package_headers(python, "pybind11", &["include"]) {
            Err(error) if is_not_found(&error) => {
                self.pkg_config("pybind11", python, &[]).map_err(|_| error)
            }
            found => found,
        };
        Ok(Dependency {
            hides_symbols: true,
            ..found?
        })
    }

    /// nanobind has a library of its own, which each extension compiles.
    pub(super) fn nanobind(&self, python: &Python) -> Result<Dependency> {
        let mut nanobind = self.package_headers(python, "nanobind", &["include"])?;
        nanobind
            .include_dirs
            .push(nanobind.root.join("ext/robin_map/include"));
        let mut runtime_flags = vec!["-DNB_BUILD", "-fno-strict-aliasing", "-fvisibility=hidden"];
        // These let the linker drop the parts of the runtime that a module does not call.
        if python.platform.os == Os::Linux {
            runtime_flags.extend(["-ffunction-sections", "-fdata-sections"]);
            nanobind.link_args.push("-Wl,--gc-sections".into());
        }
        nanobind.sources.push(ExtraSource {
            path: nanobind.root.join("src/nb_combined.cpp"),
            flags: runtime_flags.into_iter().map(String::from).collect(),
        });
        nanobind.shared_runtime_flags.push("-DNB_SHARED".into());
        // Since nanobind 3, each binary has a pointer to the runtime's state, which starts as null.
        if nanobind.version.major() >= 3 {
            nanobind.library_setup_function = Some("register_module".into());
        }
        if python.abi.is_free_threaded() {
            nanobind
                .free_threaded_flags
                .push("-DNB_FREE_THREADED".into());
        }
        nanobind.hides_symbols = true;
        nanobind.min_cxx_std = Some(17);
        Ok(nanobind)
    }

    /// Newer releases of jaxlib hold the headers of XLA's foreign function interface.
    pub(super) fn jax(&self, python: &Python) -> Result<Dependency> {
        let package = self.importable_package(&python.interpreter, "jax")?;
        let mut jax = Dependency::of_package(package.dir, package.version);

        let include_dir = self.package(python, "jaxlib")?.dir.join("include");
        if include_dir.is_dir() {
            jax.include_dirs.push(include_dir);
            jax.min_cxx_std = Some(17);
        }
        Ok(jax)
    }
}
