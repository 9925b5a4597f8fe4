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

impl Detector {
    /// The component alone, without the runtime or the other components that it needs.
    pub(super) fn find_component(
        &self,
        component: &Component,
        toolkit: &Toolkit,
        python: &Python,
    ) -> Result<Dependency> {
        for variable in root_variables(component) {
            if let Some(root) = self.env.path(variable) {
                return self.component_named_by(variable, &root, component, toolkit);
            }
        }

        // The search goes on after the first hit, so that the report can list the other copies.
        let mut chosen: Option<Dependency> = None;
        let mut passed_over = Vec::new();
        for ComponentRoot { path, reason } in self.component_roots(component, toolkit, python) {
            match self.read_component(component, &path, toolkit) {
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
            return Err(self.no_component(component, toolkit, python, &passed_over));
        };
        chosen.origin.passed_over = passed_over;
        Ok(chosen)
    }

    /// The component in the `root` that a variable names. No other place is tried.
    fn component_named_by(
        &self,
        variable: &str,
        root: &Path,
        component: &Component,
        toolkit: &Toolkit,
    ) -> Result<Dependency> {
        let why = match self.read_component(component, root, toolkit) {
            Ok(found) => return Ok(found.with_origin(Origin::new(variable))),
            Err(NotSupplied::Absent) => format!("it has no include/{}", component.header),
            Err(NotSupplied::Unusable(why)) => why,
        };
        Err(failure(
            format!("{variable} is {}, but {why}", root.display()),
            format!("correct {variable}, or unset it"),
        ))
    }

    fn no_component(
        &self,
        component: &Component,
        toolkit: &Toolkit,
        python: &Python,
        passed_over: &[PassedOver],
    ) -> anyhow::Error {
        let mut remedy = String::from("pass --fetch, ");
        if let Some(variable) = root_variables(component).first() {
            remedy += &format!("set {variable}, ");
        }
        if is_foreign(self.platform) {
            remedy += "or put its root on CMAKE_PREFIX_PATH";
        } else {
            let wheel = component.distribution(toolkit.version.major());
            let executable = python.interpreter.executable.display();
            remedy += &format!("or install {wheel} for {executable}");
        }
        let subject = self.qualified(&format!("{} for CUDA {}", component.name, toolkit.version));
        not_found(subject, with_passed_over(&remedy, passed_over))
    }

    /// The directories to look for a component in, in order of preference.
    fn component_roots(
        &self,
        component: &Component,
        toolkit: &Toolkit,
        python: &Python,
    ) -> Vec<ComponentRoot> {
        let wheel_dir = component.wheel_dir(toolkit.version.major());
        let installed = python.site_dirs.paths().map(|site| site.join(&wheel_dir));
        let fetched_sites = self.fetched_cuda_libraries(toolkit);
        let fetched = fetched_sites.iter().map(|site| site.join(&wheel_dir));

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

    /// The component that is installed in `root`, if it suits the toolkit and the platform.
    fn read_component(
        &self,
        component: &Component,
        root: &Path,
        toolkit: &Toolkit,
    ) -> Result<Dependency, NotSupplied> {
        let include_dir = include_candidates(root, self.platform)
            .into_iter()
            .find(|dir| dir.join(component.header).is_file())
            .ok_or(NotSupplied::Absent)?;
        let include_dir = real(&include_dir);
        let root = real(root);
        if let Some(site) = site_of(&root) {
            check_wheel_matches(component, site, toolkit)?;
        }

        let version = stated_version(component, &include_dir);
        let mut found = Dependency {
            version: version.unwrap_or_else(|| toolkit.version.clone()),
            root,
            include_dirs: vec![include_dir],
            ..Dependency::default()
        };
        self.link_component(&mut found, component, toolkit)?;
        Ok(found)
    }

    /// Adds the component's libraries in `found.root` to `found`. Only the first is required.
    fn link_component(
        &self,
        found: &mut Dependency,
        component: &Component,
        toolkit: &Toolkit,
    ) -> Result<(), NotSupplied> {
        let dirs = library_candidates(&found.root, self.platform);
        for (index, name) in component.links.iter().enumerate() {
            if let Some(library) = find_shared_library(&dirs, name) {
                if let Some(arch) = self.wrong_arch(&library) {
                    return Err(NotSupplied::Unusable(format!("it is for {arch}")));
                }
                if !component.is_separate && found.root != toolkit.root {
                    check_soname_matches(component, &library, toolkit)?;
                }
                let dir = real(library.parent().unwrap_or(&found.root));
                found.link_nvidia_library(&dir.join(file_name(&library)));
            } else if component.name == "nccl"
                && let Some(archive) = find_file(&dirs, &format!("lib{name}_static.a"))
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
            if let Some(library) = self.shared_library_for_platform(&dirs, "nvToolsExt") {
                found.link_nvidia_library(&library);
            }
        }
        Ok(())
    }
}

/// The variables by which other build systems are told a component's root.
fn root_variables(component: &Component) -> &'static [&'static str] {
    match component.name {
        "nccl" => &["NCCL_HOME", "NCCL_ROOT_DIR"],
        "cudnn" => &["CUDNN_ROOT"],
        _ => &[],
    }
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
