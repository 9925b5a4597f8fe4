//! Finds one of NVIDIA's components, such as cuBLAS or NCCL, in a toolkit or beside it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::describe::site_of;
use super::{Toolkit, ToolkitLayout};
use crate::detect::origin::with_passed_over;
use crate::detect::prefix::{
    file_name, find_file, find_shared_library, include_candidates, library_candidates, real,
    text_of, version_from_macros,
};
use crate::detect::python::site_dirs::installed_version;
use crate::detect::{
    Dependency, Detector, LooseVersion, Origin, PassedOver, Python, is_foreign, not_found,
};
use crate::spec::library_request::LibraryRequest;
use crate::spec::nvidia::{CUDA_MAJORS, Component};
use crate::sys::error::failure;
use crate::sys::lists::unique;

/// Why a directory does not supply a component.
enum NotSupplied {
    /// The component's header is not there.
    Absent,
    /// The component is there, but cannot be used for this reason.
    Unusable(String),
}

impl NotSupplied {
    fn for_other_cuda(major: u32) -> Self {
        Self::Unusable(format!("it is for CUDA {major}"))
    }
}

/// A directory that a component may be installed in.
#[derive(PartialEq, Eq, Hash)]
struct ComponentRoot {
    path: PathBuf,
    /// What led here, such as "the toolkit".
    reason: &'static str,
}

/// The variables that are an error if they lead nowhere. Many machines have the others set for some
/// other program.
const BINDING_VARIABLES: [&str; 3] = ["NCCL_HOME", "NCCL_ROOT_DIR", "CUDNN_ROOT"];

/// Where to look for the files of one installation of a component.
struct ComponentDirs {
    root: PathBuf,
    include_dirs: Vec<PathBuf>,
    library_dirs: Vec<PathBuf>,
}

impl Detector {
    /// The component alone, without the runtime or the other components that it needs. `versions`
    /// is as in a [`LibraryRequest`].
    pub(super) fn find_component(
        &self,
        component: &Component,
        versions: &str,
        toolkit: &Toolkit,
        python: &Python,
    ) -> Result<Dependency> {
        if let Some(found) = self.component_by_variables(component, versions, toolkit)? {
            return Ok(found);
        }

        // The search goes on after the first hit, so that the report can list the other copies.
        let mut chosen: Option<Dependency> = None;
        let mut passed_over = Vec::new();
        for ComponentRoot { path, reason } in
            self.component_roots(component, versions, toolkit, python)
        {
            match self.read_component(component, versions, &self.dirs_below(&path), toolkit) {
                Ok(found) => match &chosen {
                    None => chosen = Some(found.with_origin(Origin::new(reason))),
                    Some(first) if first.root == found.root => {}
                    Some(first) => {
                        let why = format!("{} comes first", first.origin.reason);
                        passed_over.push(PassedOver { path, why });
                    }
                },
                Err(NotSupplied::Unusable(why)) => passed_over.push(PassedOver { path, why }),
                Err(NotSupplied::Absent) => {}
            }
        }

        let Some(mut chosen) = chosen else {
            return Err(self.no_component(component, versions, toolkit, python, &passed_over));
        };
        chosen.origin.passed_over = passed_over;
        Ok(chosen)
    }

    /// The component where the variables say that it is.
    fn component_by_variables(
        &self,
        component: &Component,
        versions: &str,
        toolkit: &Toolkit,
    ) -> Result<Option<Dependency>> {
        let prefix = component.name.to_uppercase();
        let mut named = Vec::new();
        for variable in root_variables(component) {
            let dirs = self.env.path(&variable).map(|root| self.dirs_below(&root));
            named.extend(dirs.map(|dirs| (variable, dirs, "include/")));
        }
        let include_variable = format!("{prefix}_INCLUDE_DIR");
        if let Some(include_dir) = self.env.path(&include_variable)
            && let Some(library_dir) = self.env.path(&format!("{prefix}_LIB_DIR"))
        {
            let dirs = ComponentDirs {
                root: include_dir.parent().unwrap_or(&include_dir).to_owned(),
                include_dirs: vec![include_dir],
                library_dirs: vec![library_dir],
            };
            named.push((include_variable, dirs, ""));
        }

        for (variable, dirs, headers_in) in named {
            let why = match self.read_component(component, versions, &dirs, toolkit) {
                Ok(found) => return Ok(Some(found.with_origin(Origin::new(variable)))),
                Err(NotSupplied::Absent) => format!("it has no {headers_in}{}", component.header),
                Err(NotSupplied::Unusable(why)) => why,
            };
            let value = self.env.path(&variable).unwrap_or_default();
            let message = format!("{variable} is {}, but {why}", value.display());
            if BINDING_VARIABLES.contains(&variable.as_str()) {
                return Err(failure(message, format!("correct {variable}, or unset it")));
            }
            self.warn(format!("{message}, so it is passed over"));
        }
        Ok(None)
    }

    fn dirs_below(&self, root: &Path) -> ComponentDirs {
        let root = real(root);
        ComponentDirs {
            include_dirs: include_candidates(&root, self.platform),
            library_dirs: library_candidates(&root, self.platform),
            root,
        }
    }

    fn no_component(
        &self,
        component: &Component,
        versions: &str,
        toolkit: &Toolkit,
        python: &Python,
        passed_over: &[PassedOver],
    ) -> anyhow::Error {
        let mut remedy = format!("pass --fetch, set {}_HOME, ", component.name.to_uppercase());
        if is_foreign(self.platform) {
            remedy += "or put its root on CMAKE_PREFIX_PATH";
        } else {
            let wheel = component.distribution(toolkit.version.major());
            let executable = python.interpreter.executable.display();
            remedy += &format!("or install {wheel} for {executable}");
        }
        let wanted = format!("{} {versions}", component.name);
        let subject = self.qualified(&format!(
            "{} for CUDA {}",
            wanted.trim_end(),
            toolkit.version
        ));
        not_found(subject, with_passed_over(&remedy, passed_over))
    }

    /// The directories to look for a component in, in order of preference.
    fn component_roots(
        &self,
        component: &Component,
        versions: &str,
        toolkit: &Toolkit,
        python: &Python,
    ) -> Vec<ComponentRoot> {
        let wheel_dir = component.wheel_dir(toolkit.version.major());
        let installed = python.site_dirs.paths().map(|site| site.join(&wheel_dir));
        let fetched_sites = unique(["", versions]).into_iter();
        let fetched_sites =
            fetched_sites.flat_map(|it| self.fetched_cuda_libraries(toolkit, it, python));
        let fetched = fetched_sites.map(|site| site.join(&wheel_dir));

        let mut roots = Vec::new();
        let mut add = |reason, paths: Vec<PathBuf>| {
            roots.extend(paths.into_iter().map(|path| ComponentRoot { path, reason }));
        };
        add("the toolkit", roots_in_toolkit(component, toolkit));
        add("NVIDIA's wheels in this Python", installed.collect());
        add("CMAKE_PREFIX_PATH", self.env.paths("CMAKE_PREFIX_PATH"));
        add("the conda prefix", self.linkable_conda_prefixes(python));
        if component.is_separate {
            add("the system", vec!["/usr/local".into(), "/usr".into()]);
        }
        add("fetched", fetched.collect());
        unique(roots)
    }

    /// The component that is installed in `dirs`, if it suits the request, the toolkit and the
    /// platform.
    fn read_component(
        &self,
        component: &Component,
        versions: &str,
        dirs: &ComponentDirs,
        toolkit: &Toolkit,
    ) -> Result<Dependency, NotSupplied> {
        let mut include_dirs = dirs.include_dirs.iter();
        let include_dir = include_dirs.find(|dir| dir.join(component.header).is_file());
        let include_dir = real(include_dir.ok_or(NotSupplied::Absent)?);
        let root = real(&dirs.root);
        if let Some(site) = site_of(&root) {
            check_wheel_matches(component, site, toolkit)?;
        }

        let version = stated_version(component, &include_dir);
        let name = component.name;
        if component.version_macros.is_some() && !versions.is_empty() {
            let request = LibraryRequest { name, versions };
            let stated = version.as_ref();
            if !stated.is_some_and(|it| request.accepts(&it.numbers())) {
                let stated = stated.map_or("of no known version".to_owned(), ToString::to_string);
                return Err(NotSupplied::Unusable(format!(
                    "its {name} is {stated}, not {versions}"
                )));
            }
        }
        let mut found = Dependency {
            version: version.unwrap_or_else(|| toolkit.version.clone()),
            root,
            include_dirs: vec![include_dir],
            ..Dependency::default()
        };
        self.link_component(&mut found, component, &dirs.library_dirs, toolkit)?;
        Ok(found)
    }

    /// Adds the component's libraries in `dirs` to `found`. Only the first is required.
    fn link_component(
        &self,
        found: &mut Dependency,
        component: &Component,
        dirs: &[PathBuf],
        toolkit: &Toolkit,
    ) -> Result<(), NotSupplied> {
        for (index, name) in component.links.iter().enumerate() {
            if let Some(library) = find_shared_library(dirs, name) {
                if let Some(arch) = self.wrong_arch(&library) {
                    return Err(NotSupplied::Unusable(format!("it is for {arch}")));
                }
                if component.is_separate {
                    check_header_matches(component, &library, found)?;
                } else if found.root != toolkit.root {
                    check_soname_matches(component, &library, toolkit)?;
                }
                let dir = real(library.parent().unwrap_or(&found.root));
                found.link_nvidia_library(&dir.join(file_name(&library)));
            } else if component.name == "nccl"
                && let Some(archive) = find_file(dirs, &format!("lib{name}_static.a"))
            {
                found.link_args.push(archive.to_string_lossy().into_owned());
            } else if index == 0 {
                let why = format!("it has {} but no lib{name}.so", component.header);
                return Err(NotSupplied::Unusable(why));
            }
        }

        if component.name == "nvtx" {
            found.link_args.push("-ldl".into());
            // Code written for NVTX 2 includes the top-level header, which needs the library.
            if let Some(library) = self.shared_library_for_platform(dirs, "nvToolsExt") {
                found.link_nvidia_library(&library);
            }
        }
        Ok(())
    }
}

/// The variables by which other build systems are told a component's root.
fn root_variables(component: &Component) -> [String; 4] {
    let endings = match component.name {
        "cudnn" => ["ROOT", "HOME", "ROOT_DIR", "PATH"],
        _ => ["HOME", "ROOT_DIR", "ROOT", "PATH"],
    };
    endings.map(|ending| format!("{}_{ending}", component.name.to_uppercase()))
}

/// Where a component is if it was installed along with the toolkit.
fn roots_in_toolkit(component: &Component, toolkit: &Toolkit) -> Vec<PathBuf> {
    let (major, minor) = toolkit.version.pair();
    let mut roots = vec![toolkit.root.clone(), toolkit.root.join("extras/CUPTI")];
    if let Some(site) = site_of(&toolkit.root) {
        roots.push(site.join(component.wheel_dir(major)));
    }
    // NVIDIA's HPC SDK keeps the libraries beside its `cuda` directory.
    if toolkit.layout == ToolkitLayout::Installer
        && let Some(sdk) = toolkit.root.ancestors().nth(2)
    {
        roots.push(sdk.join(format!("math_libs/{major}.{minor}")));
        roots.push(sdk.join(format!("comm_libs/{major}.{minor}/nccl")));
    }
    roots
}

/// The version that a component's headers state, if it is numbered apart from the toolkit.
fn stated_version(component: &Component, include_dir: &Path) -> Option<LooseVersion> {
    let (version_header, macros) = component.version_macros?;
    // cuDNN 7 has no separate header for its version.
    [version_header, component.header]
        .iter()
        .find_map(|name| version_from_macros(&text_of(&include_dir.join(name)), macros))
}

/// Fails if the component's wheel in `site` is for another major version of CUDA. Those share
/// directories, so only the distribution's name tells.
fn check_wheel_matches(
    component: &Component,
    site: &Path,
    toolkit: &Toolkit,
) -> Result<(), NotSupplied> {
    let is_installed =
        |major: u32| installed_version(site, &component.distribution(major)).is_some();
    if is_installed(toolkit.version.major()) {
        return Ok(());
    }
    match CUDA_MAJORS.into_iter().find(|major| is_installed(*major)) {
        Some(other) => Err(NotSupplied::for_other_cuda(other)),
        None => Ok(()),
    }
}

/// Fails if the version in a library's file name belongs to another major version of CUDA.
fn check_soname_matches(
    component: &Component,
    library: &Path,
    toolkit: &Toolkit,
) -> Result<(), NotSupplied> {
    let majors = component.cuda_majors_of(file_name(&real(library)));
    match majors.first() {
        Some(other) if !majors.contains(&toolkit.version.major()) => {
            Err(NotSupplied::for_other_cuda(*other))
        }
        _ => Ok(()),
    }
}

/// Fails if a library's file name has another major version than the header that was `found`.
fn check_header_matches(
    component: &Component,
    library: &Path,
    found: &Dependency,
) -> Result<(), NotSupplied> {
    let library = real(library);
    let of_library = file_name(&library)
        .split_once(".so.")
        .map(|(_, version)| LooseVersion::new(version));
    let of_header = found
        .include_dirs
        .iter()
        .find_map(|dir| stated_version(component, dir));
    match of_library.zip(of_header) {
        Some((of_library, of_header)) if of_library.major() != of_header.major() => {
            Err(NotSupplied::Unusable(format!(
                "its header is of {} {of_header}, and its library is {}",
                component.name,
                library.display()
            )))
        }
        _ => Ok(()),
    }
}
