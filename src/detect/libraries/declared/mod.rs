//! The libraries that a manifest's `dependency` tables describe, which need no `.pc` file.
//!
//! `cmake_package` asks CMake for one, and `header` looks for its header and library files. Both go
//! through the installations in order, and pass over those of another version or processor.

mod cmake_package;
mod header;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::detect::origin::with_passed_over;
use crate::detect::{
    Compiler, CompilerKind, Dependency, Detector, PassedOver, Python, arch_of_library, is_foreign,
    is_not_found, not_found,
};
use crate::manifest::DeclaredLibrary;
use crate::spec::version::Version;
use crate::sys::error::{Problem, usage};
use crate::sys::lists::unique;

/// Gives the compiler that the build uses.
pub type CompilerSource<'a> = &'a dyn Fn(CompilerKind) -> Result<Arc<Compiler>>;

/// The search for one library.
struct Search<'a> {
    detector: &'a Detector,
    library: &'a DeclaredLibrary,
    python: &'a Python,
    compiler: CompilerSource<'a>,
    passed_over: Vec<PassedOver>,
}

impl Detector {
    /// What it takes to build against the library of a `dependency` table.
    pub fn declared_library(
        &self,
        library: &DeclaredLibrary,
        python: &Python,
        compiler: CompilerSource,
    ) -> Result<Arc<Dependency>> {
        self.cached_for_run((library, python.identity()), || {
            let mut search = Search {
                detector: self,
                library,
                python,
                compiler,
                passed_over: Vec::new(),
            };
            let mut found = search.run()?;
            found.name.clone_from(&library.name);
            found.origin.passed_over = search.passed_over;
            found.add_runtime_dirs_of_libraries(self.platform);
            found.normalize_dirs(&python.site_dirs, self.platform);
            Ok(found)
        })
    }
}

impl Search<'_> {
    fn run(&mut self) -> Result<Dependency> {
        let library = self.library;
        if let Some(package) = &library.cmake {
            match self.by_cmake(package) {
                Ok(Some(found)) => return Ok(found),
                Ok(None) => {}
                // CMake itself, or something that the package needs, is missing.
                Err(error) if is_not_found(&error) && library.header.is_some() => {
                    let hint = Problem::of(&error).map_or("", |it| &it.hint);
                    self.pass_over(Path::new("CMake"), format!("{error:#}; {hint}"));
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(header) = &library.header
            && let Some(found) = self.by_header(header)?
        {
            return Ok(found);
        }
        Err(self.no_library())
    }

    /// The installations to search before the system's. With `root`, nothing else is searched.
    fn prefixes(&self) -> Vec<PathBuf> {
        let detector = self.detector;
        let mut prefixes = Vec::from_iter(self.library.root.clone());
        prefixes.extend(detector.env.paths("CMAKE_PREFIX_PATH"));
        prefixes.extend(detector.linkable_conda_prefixes(self.python));
        // Packages from PyPI install into the environment's prefix, or into site-packages.
        if !is_foreign(detector.platform) && !is_system_prefix(&self.python.prefix) {
            prefixes.push(self.python.prefix.clone());
        }
        prefixes.extend(self.python.site_dirs.paths().map(Path::to_owned));
        unique(prefixes)
    }

    /// The C++ compiler, or the C compiler on a machine without one.
    fn main_compiler(&self) -> Result<(CompilerKind, Arc<Compiler>)> {
        match (self.compiler)(CompilerKind::Cxx) {
            Ok(compiler) => Ok((CompilerKind::Cxx, compiler)),
            Err(_) => Ok((CompilerKind::C, (self.compiler)(CompilerKind::C)?)),
        }
    }

    /// Whether the installation at `path`, which gives `found`, is one that the table asks for.
    fn accepts(&mut self, found: &Dependency, path: &Path) -> Result<bool> {
        let platform = self.detector.platform;
        let files = found.link_args.iter().map(PathBuf::from);
        let files = files.filter(|it| it.is_absolute());
        for file in files.chain(found.shared_libraries()) {
            if let Some(arch) = arch_of_library(&file).filter(|it| *it != platform.arch) {
                self.pass_over(path, format!("{} is for {arch}", file.display()));
                return Ok(false);
            }
        }

        let Some(wanted) = &self.library.versions else {
            return Ok(true);
        };
        let numbers = found.version.numbers();
        if numbers.is_empty() {
            return Err(usage(
                format!(
                    "`{}` has to be {wanted}, and {} states no version",
                    self.library.name,
                    path.display()
                ),
                "remove `version`, or find the library by `header` and `version-macros`",
            ));
        }
        let fits = wanted.contains(&Version::new(numbers.into_iter().map(u64::from)));
        if !fits {
            self.pass_over(path, format!("it has version {}", found.version));
        }
        Ok(fits)
    }

    fn pass_over(&mut self, path: &Path, why: String) {
        let path = path.to_owned();
        self.passed_over.push(PassedOver { path, why });
    }

    fn no_library(&self) -> anyhow::Error {
        let library = self.library;
        let by_cmake = library.cmake.as_ref();
        let by_cmake = by_cmake.map(|it| format!("the CMake package {}", it.name));
        let by_header = library.header.as_ref().map(|it| it.path.clone());
        let sought = Vec::from_iter(by_cmake.into_iter().chain(by_header)).join(" or ");

        let remedy = match &library.root {
            Some(root) => format!(
                "install {sought} in {}, which is its `root`",
                root.display()
            ),
            None => format!(
                "install {sought}, or put the directory that it is installed in on {}",
                if is_foreign(self.detector.platform) {
                    self.detector.platform_variable("CMAKE_PREFIX_PATH")
                } else {
                    "CMAKE_PREFIX_PATH".to_owned()
                }
            ),
        };
        let versions = library.versions.as_ref().map(|it| format!(" {it}"));
        let subject = format!(
            "the library `{}{}`",
            library.name,
            versions.unwrap_or_default()
        );
        not_found(
            self.detector.qualified(&subject),
            with_passed_over(&remedy, &self.passed_over),
        )
    }
}

fn is_system_prefix(dir: &Path) -> bool {
    ["/usr", "/usr/local"].iter().any(|it| dir == Path::new(it))
}

/// The installation that holds `path`: what is above its nearest `lib`, `share` or `include`.
fn prefix_holding(path: &Path) -> Option<PathBuf> {
    let is_standard = |dir: &&Path| {
        let names = ["lib", "lib64", "share", "include"];
        names.iter().any(|name| dir.ends_with(name))
    };
    Some(path.ancestors().find(is_standard)?.parent()?.to_owned())
}
