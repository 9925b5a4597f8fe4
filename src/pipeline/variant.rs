//! One cell of the grid: a Python, CUDA on or off, and all that follows from the two.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::Grid;
use super::configure::{BUILD_DIR, OUT_DIR};
use super::project_files::DiskFiles;
use super::tools::{Choice, Tools};
use crate::detect::{CompilerKind, CudaRequest, CudaRuntime, Python, Toolkit, is_not_found};
use crate::exec::BuildDir;
use crate::manifest::{
    Dirs, Facts, Feature, FeatureFlags, Features, Linkage, Manifest, PlatformFacts, PythonFacts,
    Settings,
};
use crate::package::project_files;
use crate::plan::{self, Plan, PlanInputs};
use crate::sys::error::usage;
use crate::target::{Arch, Gpu, MinimumOs, Os, Target};

/// A variant that has been planned. With its directory locked, it is a `Variant`.
pub struct Planned {
    /// Such as `cp312-cu130`. It names the variant's build directory too.
    pub name: String,
    /// The part of the name that does not depend on the Python.
    pub flavour: String,
    pub python: Arc<Python>,
    pub target: Target,
    pub toolkit: Option<Arc<Toolkit>>,
    pub dirs: Dirs,
    pub features: Features,
    pub settings: Settings,
    pub plan: Plan,
    pub choices: IndexMap<String, Choice>,
}

pub struct Variant {
    pub(super) planned: Planned,
    pub(super) dir: BuildDir,
}

impl std::ops::Deref for Variant {
    type Target = Planned;

    fn deref(&self) -> &Planned {
        &self.planned
    }
}

/// What is on, and why.
#[derive(Serialize)]
pub struct Summary<'a> {
    pub name: &'a str,
    pub project: &'a str,
    pub version: String,
    pub version_origin: &'a str,
    pub debug: bool,
    pub features: &'a [Feature],
    pub tools: &'a IndexMap<String, Choice>,
    pub build_dir: &'a Path,
    pub generated_dir: &'a Path,
}

impl Planned {
    pub fn summary(&self) -> Summary<'_> {
        Summary {
            name: &self.name,
            project: self.settings.metadata.name.as_str(),
            version: self.settings.metadata.version.to_string(),
            version_origin: &self.settings.version_origin,
            debug: self.features.debug,
            features: &self.features.all,
            tools: &self.choices,
            build_dir: &self.dirs.build,
            generated_dir: &self.dirs.generated,
        }
    }
}

/// What the flags say of CUDA for one cell.
#[derive(Clone, Copy)]
pub enum CudaChoice<'a> {
    Unspecified,
    Off,
    On(&'a CudaRequest),
}

impl Grid<'_> {
    pub(super) fn own_dirs(&self) -> Vec<PathBuf> {
        vec![
            self.build_dir.clone(),
            self.out.clone(),
            self.source.join(BUILD_DIR),
            self.source.join(OUT_DIR),
        ]
    }

    pub(super) fn plan_variant(
        &self,
        manifest: &Manifest,
        files: &DiskFiles,
        python: &Arc<Python>,
        cuda: CudaChoice,
    ) -> Result<Planned> {
        let (context, request) = (self.context, self.request);
        let python = context
            .toolbox
            .with_build_requirements(python, manifest.build_requires())?;
        let (cuda_flag, cuda_request) = match cuda {
            CudaChoice::Unspecified => (None, Some(&CudaRequest::Any)),
            CudaChoice::Off => (Some(false), None),
            CudaChoice::On(request) => (Some(true), Some(request)),
        };
        let platform = match context.toolbox.compiler(CompilerKind::C) {
            Ok(compiler) => compiler.platform,
            Err(error) if is_not_found(&error) => python.platform,
            Err(error) => return Err(error),
        };
        let python = if platform == python.platform {
            python
        } else {
            Arc::new(python.standing_in_for(platform))
        };
        let mut tools = Tools {
            context,
            python: &python,
            cuda_request,
            toolkit: None,
            runtime: CudaRuntime::Either,
            archs_flag: request.cuda_archs.as_deref(),
            manifest_archs: Vec::new(),
            choices: Default::default(),
        };
        tools.note(
            "Python",
            &python.version,
            Some(&python.interpreter.executable),
            &python.origin,
        );
        let python_facts = python_facts(&python);
        let platform_facts = PlatformFacts {
            os: platform.os.name().to_owned(),
            arch: platform.arch.to_string(),
        };
        macro_rules! facts {
            () => {
                Facts {
                    env: context.env,
                    python: &python_facts,
                    platform: &platform_facts,
                    editable: request.editable,
                    files,
                    dependencies: &tools,
                }
            };
        }
        let features = manifest.features(
            &facts!(),
            &FeatureFlags {
                cuda: cuda_flag,
                ..request.features.clone()
            },
        )?;
        if let Some(cuda_request) = cuda_request.filter(|_| features.cuda) {
            let toolkit = context
                .toolbox
                .toolkit(cuda_request, &python, features.needs_nvcc)?;
            tools.note(
                "cuda",
                &toolkit.version,
                Some(&toolkit.root),
                &toolkit.origin,
            );
            tools.toolkit = Some(toolkit);
        }
        if tools.toolkit.is_some() && platform.os == Os::Macos {
            return Err(usage("there is no CUDA for macOS", "pass --cpu"));
        }
        let target = Target {
            platform,
            minimum_os: match platform.os {
                Os::Linux => request.manylinux.map(MinimumOs::Manylinux),
                Os::Macos => Some(deployment_target(platform.arch, &python, context.env)?),
            },
            python: python.abi.clone(),
            gpu: tools
                .toolkit
                .as_ref()
                .map(|it| Gpu::Cuda(it.version.major(), it.version.minor())),
            frameworks: Vec::new(),
        };
        let flavour = self.flavour(tools.toolkit.as_deref(), features.debug);
        let name = format!("{}-{flavour}", python.abi.tag());
        let build = self.build_dir.join(&name);
        let dirs = Dirs {
            generated: build.join("generated"),
            build,
        };
        let settings = manifest.resolve(&facts!(), &features, &target, &dirs, &request.version)?;
        tools.manifest_archs.clone_from(&settings.cuda.archs);
        tools.runtime = if settings.cuda.runtime == Linkage::Shared {
            CudaRuntime::Shared
        } else {
            CudaRuntime::Static
        };

        let listed = if settings.cmake.is_empty() {
            Vec::new()
        } else {
            self.cmake_inputs(&settings)?
        };
        let plan = plan::plan(PlanInputs {
            name: &name,
            source: &self.source,
            dirs: &dirs,
            settings: &settings,
            python: &python,
            target: &target,
            toolchain: &tools,
            files,
            project_files: &listed,
            env: context.env,
            debug: features.debug,
            editable: request.editable,
            launcher: &request.launcher,
            xbuild: &std::env::current_exe()?,
        })?;
        let (toolkit, choices) = (tools.toolkit, tools.choices.into_inner());
        Ok(Planned {
            name,
            flavour,
            python,
            target,
            toolkit,
            dirs,
            features,
            settings,
            plan,
            choices,
        })
    }

    fn flavour(&self, toolkit: Option<&Toolkit>, debug: bool) -> String {
        let cuda = toolkit.map_or("cpu".to_owned(), |toolkit| {
            format!("cu{}{}", toolkit.version.major(), toolkit.version.minor())
        });
        let manylinux = self
            .request
            .manylinux
            .map(|level| format!("manylinux_2_{}", level.glibc_minor()));
        let modes = [(debug, "debug"), (self.request.editable, "editable")]
            .into_iter()
            .filter(|(is_on, _)| *is_on);
        [cuda]
            .into_iter()
            .chain(manylinux)
            .chain(modes.map(|(_, name)| name.to_owned()))
            .collect::<Vec<_>>()
            .join("-")
    }

    fn cmake_inputs(&self, settings: &Settings) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for project in &settings.cmake {
            files.extend(
                project_files(&project.source, &self.own_dirs())?
                    .files
                    .iter()
                    .map(|file| project.source.join(file)),
            );
        }
        // Wheels lie about in any directory that was once given to `-o`.
        files.retain(|file| {
            file.extension()
                .is_none_or(|suffix| suffix != "whl" && suffix != "partial")
        });
        files.sort();
        files.dedup();
        Ok(files)
    }
}

pub(super) fn python_facts(python: &Python) -> PythonFacts {
    PythonFacts {
        executable: python.interpreter.executable.clone(),
        version: python.version.to_string(),
        major: python.version.major(),
        minor: python.version.minor(),
        ext_suffix: python.ext_suffix.clone(),
        include_dir: python.include_dirs.first().cloned().unwrap_or_default(),
    }
}

/// Why the project cannot be built for this Python, if it cannot.
pub(super) fn check_abi3(planned: &Planned) -> Result<()> {
    let (python, Some(oldest)) = (&planned.python, &planned.settings.abi3) else {
        return Ok(());
    };
    if python.abi.is_free_threaded() {
        let message = format!(
            "{} is free-threaded, and has no stable ABI",
            python.interpreter.executable.display()
        );
        return Err(oldest.error(
            message,
            "choose another with --python, or drop `abi3` for this build",
        ));
    }
    if python.version.pair() < oldest.value {
        let message = format!("Python {} is older than `abi3`", python.version);
        return Err(oldest.error(message, "choose a later one with --python"));
    }
    Ok(())
}

pub(super) fn check_requires_python(manifest: &Manifest, python: &Python) -> Result<()> {
    let Some(wanted) = manifest.requires_python() else {
        return Ok(());
    };
    let version =
        crate::spec::version::Version::new(python.version.numbers().into_iter().map(u64::from));
    if crate::spec::version::parse_specifiers(wanted)?.contains(&version) {
        return Ok(());
    }
    let message = format!(
        "the project requires Python {wanted}, and {} is {}",
        python.interpreter.executable.display(),
        python.version
    );
    Err(usage(message, "choose another with --python"))
}

/// The oldest macOS that a wheel is for: `MACOSX_DEPLOYMENT_TARGET`, else the Python's own.
fn deployment_target(arch: Arch, python: &Python, env: &crate::sys::env::Env) -> Result<MinimumOs> {
    let pair = |text: &str, separator: char| {
        let mut numbers = text.split(separator).map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next().unwrap_or(Ok(0)).ok()?))
    };
    let wanted = match env.get("MACOSX_DEPLOYMENT_TARGET") {
        Some(text) => pair(text, '.').ok_or_else(|| {
            usage(
                format!("MACOSX_DEPLOYMENT_TARGET is `{text}`"),
                "give a version such as 11.0",
            )
        })?,
        None => python
            .platform_tag
            .strip_prefix("macosx_")
            .and_then(|rest| pair(rest, '_'))
            .unwrap_or((11, 0)),
    };
    let (major, minor) = if arch == Arch::Aarch64 {
        wanted.max((11, 0))
    } else {
        wanted
    };
    Ok(MinimumOs::Macos(major, minor))
}
