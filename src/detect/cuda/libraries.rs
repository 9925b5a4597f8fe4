//! The CUDA runtime, the driver, and the libraries that NVIDIA ships with a toolkit or beside it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::describe::site_of;
use super::{CudaRuntime, Toolkit, ToolkitLayout};
use crate::detect::origin::with_passed_over;
use crate::detect::prefix::{
    file_name, include_candidates, library_candidates, link_arg, real, shared_library, text_of,
    version_from_macros,
};
use crate::detect::python::site_dirs::installed_version;
use crate::detect::{
    Consumer, Dependency, Detector, FetchedKind, Origin, PassedOver, RuntimeDir, not_found,
    system_library_dirs,
};
use crate::spec::nvidia::Component;
use crate::sys::error::failure;
use crate::sys::lists::unique;

/// Those whose callers need no runtime.
const SELF_CONTAINED: [&str; 4] = ["nvrtc", "nvtx", "cupti", "nvjitlink"];

impl Toolkit {
    fn headers(&self) -> Dependency {
        Dependency {
            version: self.version.clone(),
            root: self.root.clone(),
            include_dirs: self.include_dirs.clone(),
            origin: self.origin.clone(),
            ..Dependency::default()
        }
    }

    /// The runtime always comes from the toolkit's own root.
    pub(in crate::detect) fn runtime(&self, kind: CudaRuntime) -> Result<Dependency> {
        let shared = || {
            self.library_dirs
                .iter()
                .find_map(|dir| shared_library(dir, "cudart"))
        };
        let is_static = kind == CudaRuntime::Static
            || (kind == CudaRuntime::Either && self.static_cudart.is_some());
        let (library, name, other) = match is_static {
            true => (self.static_cudart.clone(), "libcudart_static.a", "shared"),
            false => (shared(), "libcudart.so", "static"),
        };
        let library = library.ok_or_else(|| {
            not_found(
                format!("{name} in the CUDA toolkit in {}", self.root.display()),
                format!(
                    "set `runtime = \"{other}\"` in [tool.xbuild.cuda], or choose another toolkit with --cuda=PATH"
                ),
            )
        })?;
        let mut runtime = self.headers();
        runtime
            .library_dirs
            .extend(library.parent().map(Path::to_owned));
        match is_static {
            true => {
                runtime.link_args = ["-lcudart_static", "-lrt", "-lpthread", "-ldl"]
                    .map(String::from)
                    .into()
            }
            false => runtime.link_shared(&library),
        }
        Ok(runtime)
    }
}

impl Dependency {
    /// A library from one of NVIDIA's wheels is looked for beside the installed wheel, and then where it is now.
    fn link_shared(&mut self, library: &Path) {
        let dir = library.parent().unwrap_or(library);
        self.link_args.push(link_arg(library));
        if let Some(site) = dir.parent().and_then(site_of) {
            let in_site_packages = dir.strip_prefix(site).ok().map(Path::to_owned);
            self.runtime_dirs.push(RuntimeDir {
                path: dir.to_owned(),
                in_site_packages,
            });
        }
        self.add_runtime_dir(dir);
    }
}

impl Detector {
    pub(in crate::detect) fn cuda_library(
        &self,
        component: &Component,
        toolkit: &Toolkit,
        consumer: Consumer,
    ) -> Result<Dependency> {
        let mut library = self.find_component(component, toolkit, consumer)?;
        // Its headers include theirs, and their libraries may be in wheels of their own.
        for needed in component
            .needs
            .iter()
            .filter_map(|name| Component::named(name))
        {
            if let Ok(found) = self.find_component(needed, toolkit, consumer) {
                library.include_dirs.extend(found.include_dirs);
                library.runtime_dirs.extend(found.runtime_dirs);
            }
        }
        let is_self_contained = SELF_CONTAINED.contains(&component.name);
        library.include(if is_self_contained {
            toolkit.headers()
        } else {
            toolkit.runtime(consumer.runtime)?
        });
        Ok(library)
    }

    /// The driver is linked through a stub, or through the real one if that is all there is. It gets no run-time path.
    pub(in crate::detect) fn cuda_driver(&self, toolkit: &Toolkit) -> Result<Dependency> {
        let fetched = (self.fetched)(FetchedKind::CudaLibraries {
            cuda: toolkit.version.pair(),
            platform: self.platform,
        });
        let fetched = fetched
            .iter()
            .flat_map(|root| library_candidates(root, self.platform))
            .map(|dir| dir.join("stubs"));
        let dirs = toolkit
            .stub_dirs
            .iter()
            .cloned()
            .chain(self.env.paths("LIBRARY_PATH"))
            .chain(fetched);
        let mut found = dirs
            .chain(system_library_dirs(self.platform))
            .filter_map(|dir| shared_library(&dir, "cuda"));
        let Some(library) = found.find(|library| self.wrong_arch(library).is_none()) else {
            let stub = self.qualified("the driver's stub, libcuda.so,");
            return Err(not_found(
                format!("{stub} for the CUDA toolkit in {}", toolkit.root.display()),
                "pass --fetch, install conda-forge's cuda-driver-dev, \
                 or put a directory that holds it on LIBRARY_PATH",
            ));
        };
        let library_dirs = library.parent().map(Path::to_owned).into_iter().collect();
        Ok(Dependency {
            library_dirs,
            link_args: vec![link_arg(&library)],
            ..toolkit.headers()
        })
    }

    fn find_component(
        &self,
        component: &Component,
        toolkit: &Toolkit,
        consumer: Consumer,
    ) -> Result<Dependency> {
        let variables: &[&str] = match component.name {
            "nccl" => &["NCCL_HOME", "NCCL_ROOT_DIR"],
            "cudnn" => &["CUDNN_ROOT"],
            _ => &[],
        };
        if let Some((variable, root)) = variables
            .iter()
            .find_map(|name| Some((name, self.env.path(name)?)))
        {
            let found = self
                .read_component(component, &root, toolkit)
                .map_err(|why| {
                    let why =
                        why.unwrap_or_else(|| format!("it has no include/{}", component.header));
                    failure(
                        format!("{variable} is {}, but {why}", root.display()),
                        format!("correct {variable}, or unset it"),
                    )
                })?;
            return Ok(Dependency {
                origin: Origin::new(*variable),
                ..found
            });
        }
        let (mut chosen, mut passed_over) = (None::<Dependency>, Vec::new());
        for (root, reason) in self.component_roots(component, toolkit, consumer) {
            let why = match (self.read_component(component, &root, toolkit), &chosen) {
                (Ok(found), None) => {
                    chosen = Some(Dependency {
                        origin: Origin::new(reason),
                        ..found
                    });
                    continue;
                }
                (Ok(found), Some(first)) if found.root != first.root => {
                    format!("{} comes first", first.origin.reason)
                }
                (Err(Some(why)), _) => why,
                _ => continue,
            };
            passed_over.push(PassedOver { path: root, why });
        }
        let Some(mut chosen) = chosen else {
            let set = variables
                .first()
                .map(|variable| format!("set {variable}, "))
                .unwrap_or_default();
            let wheel = component.distribution(toolkit.version.major());
            let remedy = if crate::detect::is_foreign(self.platform) {
                format!("pass --fetch, {set}or put its root on CMAKE_PREFIX_PATH")
            } else {
                format!(
                    "pass --fetch, {set}or install {wheel} for {}",
                    consumer.python.interpreter.executable.display()
                )
            };
            let subject =
                self.qualified(&format!("{} for CUDA {}", component.name, toolkit.version));
            return Err(not_found(subject, with_passed_over(&remedy, &passed_over)));
        };
        chosen.origin.passed_over = passed_over;
        Ok(chosen)
    }

    fn component_roots(
        &self,
        component: &Component,
        toolkit: &Toolkit,
        consumer: Consumer,
    ) -> Vec<(PathBuf, &str)> {
        let (major, minor) = toolkit.version.pair();
        let in_wheels = |site: &Path| site.join(component.wheel_dir(major));
        let mut own = vec![toolkit.root.clone(), toolkit.root.join("extras/CUPTI")];
        own.extend(site_of(&toolkit.root).map(in_wheels));
        // NVIDIA's HPC SDK keeps them beside its `cuda` directory.
        if let (ToolkitLayout::Installer, Some(sdk)) =
            (toolkit.layout, toolkit.root.ancestors().nth(2))
        {
            own.extend(
                [
                    format!("math_libs/{major}.{minor}"),
                    format!("comm_libs/{major}.{minor}/nccl"),
                ]
                .map(|dir| sdk.join(dir)),
            );
        }
        let fetched = (self.fetched)(FetchedKind::CudaLibraries {
            cuda: (major, minor),
            platform: self.platform,
        });
        let groups = [
            ("the toolkit", own),
            (
                "NVIDIA's wheels in this Python",
                consumer
                    .python
                    .site_dirs
                    .iter()
                    .map(|site| in_wheels(&site.path))
                    .collect(),
            ),
            ("CMAKE_PREFIX_PATH", self.env.paths("CMAKE_PREFIX_PATH")),
            ("the conda prefix", self.library_prefixes(consumer.python)),
            (
                "the system",
                if component.is_separate {
                    vec!["/usr/local".into(), "/usr".into()]
                } else {
                    Vec::new()
                },
            ),
            (
                "fetched",
                fetched.iter().map(|site| in_wheels(site)).collect(),
            ),
        ];
        unique(
            groups
                .into_iter()
                .flat_map(|(reason, roots)| roots.into_iter().map(move |root| (root, reason))),
        )
    }

    /// An error is `None` if the component is simply not there, and otherwise says what is wrong with it.
    fn read_component(
        &self,
        component: &Component,
        root: &Path,
        toolkit: &Toolkit,
    ) -> Result<Dependency, Option<String>> {
        let include = include_candidates(root, self.platform)
            .into_iter()
            .find(|dir| dir.join(component.header).is_file())
            .ok_or(None)?;
        let (root, include, major) = (real(root), real(&include), toolkit.version.major());
        if let Some(other) = site_of(&root).and_then(|site| wheel_major(component, site, major)) {
            return Err(Some(format!("it is for CUDA {other}")));
        }
        let version = component.version_macros.and_then(|(header, macros)| {
            // cuDNN 7 has no separate header for its version.
            [header, component.header]
                .iter()
                .find_map(|name| version_from_macros(&text_of(&include.join(name)), macros))
        });
        let mut found = Dependency {
            version: version.unwrap_or_else(|| toolkit.version.clone()),
            include_dirs: vec![include],
            ..Dependency::default()
        };
        let dirs = library_candidates(&root, self.platform);
        for (index, name) in component.links.iter().enumerate() {
            let archive = || {
                dirs.iter()
                    .map(|dir| dir.join(format!("lib{name}_static.a")))
                    .find(|path| path.is_file())
            };
            if let Some(library) = dirs.iter().find_map(|dir| shared_library(dir, name)) {
                if let Some(arch) = self.wrong_arch(&library) {
                    return Err(Some(format!("it is for {arch}")));
                }
                let dir = real(library.parent().unwrap_or(&root));
                let majors = component.cuda_majors_of(file_name(&real(&library)));
                if !component.is_separate
                    && !majors.is_empty()
                    && !majors.contains(&major)
                    && root != toolkit.root
                {
                    return Err(Some(format!("it is for CUDA {}", majors[0])));
                }
                found.link_shared(&dir.join(file_name(&library)));
                found.library_dirs.push(dir);
            } else if let (Some(archive), "nccl") = (archive(), component.name) {
                found.link_args.push(archive.to_string_lossy().into_owned());
            } else if index == 0 {
                return Err(Some(format!(
                    "it has {} but no lib{name}.so",
                    component.header
                )));
            }
        }
        if component.name == "nvtx" {
            found.link_args.push("-ldl".into());
            // Code written for NVTX 2 includes the top-level header, which needs the library.
            if let Some(library) = dirs
                .iter()
                .filter_map(|dir| shared_library(dir, "nvToolsExt"))
                .find(|library| self.wrong_arch(library).is_none())
            {
                found
                    .library_dirs
                    .extend(library.parent().map(Path::to_owned));
                found.link_shared(&library);
            }
        }
        Ok(Dependency { root, ..found })
    }
}

/// Wheels for different CUDA versions share directories. This is the other major version that one is for, if any.
fn wheel_major(component: &Component, site: &Path, wanted: u32) -> Option<u32> {
    let is_installed =
        |major: &u32| installed_version(site, &component.distribution(*major)).is_some();
    if is_installed(&wanted) {
        None
    } else {
        crate::spec::nvidia::CUDA_MAJORS
            .into_iter()
            .find(is_installed)
    }
}
