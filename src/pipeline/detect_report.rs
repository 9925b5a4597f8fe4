//! What `xbuild detect` reports: everything that can be found for the platforms that are asked for.
//!
//! Only what a flag or the project names is fetched.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::axes::GpuChoice;
use super::choose::{platform_python, platform_toolbox};
use super::project::read_manifest;
use super::project_files::DiskFiles;
use super::variant_tools::VariantTools;
use super::{Context, Request};
use crate::detect::{
    ChosenArchs, Compiler, CompilerKind, Consumer, CudaRequest, CudaRuntime, Dependency, GpuDevice,
    Program, Python, Tool, Toolkit, built_in_names, is_cuda_library, is_not_found,
};
use crate::fetch::Toolbox;
use crate::manifest::Manifest;
use crate::sys::error::{Problem, usage};
use crate::sys::lists::unique;
use crate::target::{Arch, Platform};

#[derive(Default, Serialize)]
pub struct DetectReport {
    /// `None` if it could not be told.
    pub platform: Option<Platform>,
    pub python: Vec<Arc<Python>>,
    pub compilers: IndexMap<&'static str, Arc<Compiler>>,
    pub cuda: Vec<CudaReport>,
    pub gpus: Vec<GpuDevice>,
    pub programs: IndexMap<&'static str, Arc<Tool>>,
    /// The libraries that the first Python would be built with.
    pub libraries: IndexMap<String, Arc<Dependency>>,
    pub missing: Vec<Finding>,
    pub conflicts: Vec<Finding>,
    pub warnings: Vec<String>,
    /// The reports for each `--arch` after the first.
    pub other_platforms: Vec<DetectReport>,
    /// The first error with something that is `Importance::Required`.
    #[serde(skip)]
    pub failure: Option<anyhow::Error>,
}

#[derive(Serialize)]
pub struct CudaReport {
    #[serde(flatten)]
    pub toolkit: Arc<Toolkit>,
    pub host_compiler: Option<Arc<Compiler>>,
    pub architectures: Option<ChosenArchs>,
    pub libraries: IndexMap<String, Arc<Dependency>>,
}

/// Something that is missing or unusable.
#[derive(Serialize)]
pub struct Finding {
    pub name: String,
    pub message: String,
    pub hint: String,
    /// Whether a flag or the project names it.
    pub is_wanted: bool,
}

/// How much it matters that something is found.
#[derive(Clone, Copy, PartialEq)]
enum Importance {
    /// Nothing names it.
    Optional,
    /// The project names it, though perhaps only under a feature that is off.
    Wanted,
    /// A flag or a variable names it, so the command fails without it.
    Required,
}

pub fn detect_report(context: &Context, request: &Request) -> Result<DetectReport> {
    let manifest = optional_manifest(context, request)?;
    let mut reports = request.axes.arch_choices().into_iter().map(|arch| {
        let reporter = Reporter {
            request,
            manifest: manifest.as_ref(),
            toolbox: context.toolbox.clone(),
            report: DetectReport::default(),
        };
        reporter.run(arch)
    });
    let mut first = reports.next().unwrap_or_default();
    first.other_platforms = reports.collect();
    first.warnings = context.toolbox.detector().take_warnings();
    Ok(first)
}

/// Someone else's pyproject.toml, or a broken one, should not keep the user from the report.
fn optional_manifest(context: &Context, request: &Request) -> Result<Option<Manifest>> {
    let project = &request.project;
    if !project.is_dir() {
        return Err(usage(
            format!("{} is not a directory", project.display()),
            "give a project's directory, or none",
        ));
    }
    if !request.manifest.is_in(project) && request.manifest.second().is_none() {
        return Ok(None);
    }
    let manifest = read_manifest(project, &request.manifest).inspect_err(|error| {
        context
            .progress
            .warn(&format!("the project is left out of the report: {error:#}"));
    });
    Ok(manifest.ok())
}

impl DetectReport {
    /// The first error that should end the command, on any platform.
    pub fn into_failure(self) -> Option<anyhow::Error> {
        self.failure.or_else(|| {
            self.other_platforms
                .into_iter()
                .find_map(Self::into_failure)
        })
    }

    /// Returns what was found, or files the error under `missing` or `conflicts`.
    fn record<T>(&mut self, name: &str, importance: Importance, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(found) => return Some(found),
            Err(error) => error,
        };
        let findings = if is_not_found(&error) {
            &mut self.missing
        } else {
            &mut self.conflicts
        };
        findings.push(Finding {
            name: name.into(),
            message: format!("{error:#}"),
            hint: Problem::of(&error)
                .map(|problem| problem.hint.clone())
                .unwrap_or_default(),
            is_wanted: importance != Importance::Optional,
        });
        if importance == Importance::Required {
            self.failure.get_or_insert(error);
        }
        None
    }
}

/// Fills the report of one platform.
struct Reporter<'a> {
    request: &'a Request,
    manifest: Option<&'a Manifest>,
    /// This machine's toolbox, until `add_pythons` has settled the platform.
    toolbox: Toolbox<'a>,
    report: DetectReport,
}

impl Reporter<'_> {
    fn run(mut self, arch: Option<Arch>) -> DetectReport {
        self.report.gpus = self.toolbox.detector().gpus();
        self.add_pythons(arch);
        self.add_compilers(arch);
        let Some(python) = self.report.python.first().cloned() else {
            return self.report;
        };
        self.declare_libraries(&python);
        for choice in self.request.axes.gpu_choices() {
            match choice {
                GpuChoice::Cuda(request) => self.add_toolkit(&request, &python),
                GpuChoice::Unspecified => self.add_toolkit(&CudaRequest::Any, &python),
                GpuChoice::Off => {}
            }
        }
        for program in Program::ALL {
            let found = self.toolbox.detector().program(program, &python);
            if let Some(tool) = self
                .report
                .record(program.name(), Importance::Optional, found)
            {
                self.report.programs.insert(program.name(), tool);
            }
        }
        let toolkit = self.report.cuda.first().map(|cuda| cuda.toolkit.clone());
        self.report.libraries =
            self.libraries(&python, toolkit.as_deref(), |name| !is_cuda_library(name));
        self.report
    }

    /// Settles the platform as a build would for the first Python, and adds every Python for it.
    fn add_pythons(&mut self, arch: Option<Arch>) {
        let axes = &self.request.axes;
        let found = axes.find_pythons(&self.toolbox);
        let natives = self
            .report
            .record("python", Importance::Required, found)
            .unwrap_or_default();
        let first_gpu = axes.gpu_choices().remove(0);
        let mut cells = axes.cells_of(&natives);
        cells.retain(|cell| cell.choices.arch == arch && cell.choices.gpu == first_gpu);

        match cells
            .first()
            .map(|cell| platform_toolbox(&self.toolbox, cell))
        {
            Some(Ok(toolbox)) => {
                self.report.platform = Some(toolbox.platform());
                self.toolbox = toolbox;
            }
            Some(Err(error)) => {
                self.report
                    .record::<()>("platform", Importance::Required, Err(error));
            }
            None => {
                self.toolbox = self
                    .toolbox
                    .for_platform(self.toolbox.platform(), axes.manylinux)
            }
        }
        for cell in &cells {
            let found = platform_python(&self.toolbox, self.request, cell, self.manifest);
            if let Some((python, _)) = self.report.record("python", Importance::Required, found) {
                self.report
                    .record("Python.h", Importance::Wanted, python.require_headers());
                self.report.python.push(python);
            }
        }
    }

    fn add_compilers(&mut self, arch: Option<Arch>) {
        for kind in [CompilerKind::C, CompilerKind::Cxx] {
            let is_named = self.toolbox.detector().env().get(kind.variable()).is_some();
            let has_flag =
                self.toolbox.manylinux().is_some() || (arch.is_some() && kind == CompilerKind::C);
            let importance = if is_named || has_flag {
                Importance::Required
            } else {
                Importance::Wanted
            };
            if let Some(compiler) =
                self.report
                    .record(kind.name(), importance, self.toolbox.compiler(kind))
            {
                self.report.compilers.insert(kind.name(), compiler);
            }
        }
    }

    /// Lets the toolbox find the libraries of the project's `dependency` tables.
    fn declare_libraries(&mut self, python: &Arc<Python>) {
        let Some(manifest) = self.manifest else {
            return;
        };
        let mut tools = VariantTools::new(self.toolbox.clone(), python.clone(), None, None);
        let files = DiskFiles::new(manifest.root(), self.toolbox.detector().env(), Vec::new());
        let declared = tools.declare_libraries(manifest, &files, false);
        self.report
            .record("dependency", Importance::Wanted, declared);
        self.toolbox = tools.toolbox;
    }

    fn add_toolkit(&mut self, request: &CudaRequest, python: &Arc<Python>) {
        let has_flag = !self.request.axes.cuda.is_empty();
        let importance = if has_flag || self.request.cuda_archs.is_some() {
            Importance::Required
        } else {
            Importance::Optional
        };
        let installed_only = self.toolbox.without_fetching();
        let toolbox = if has_flag {
            &self.toolbox
        } else {
            &installed_only
        };
        // A toolkit without nvcc still serves a project that has no kernels.
        let found = toolbox.toolkit(request, python, true).or_else(|error| {
            installed_only
                .toolkit(request, python, false)
                .map_err(|_| error)
        });
        let Some(toolkit) = self.report.record("cuda", importance, found) else {
            return;
        };

        let mut cuda = CudaReport {
            toolkit: toolkit.clone(),
            host_compiler: None,
            architectures: None,
            libraries: IndexMap::new(),
        };
        if toolkit.nvcc.is_some() {
            let host_compiler = self.toolbox.cuda_host_compiler(&toolkit, &[]);
            cuda.host_compiler = self
                .report
                .record("host compiler", importance, host_compiler);
            let in_manifest = self.manifest_archs(python, &toolkit);
            let in_manifest = self
                .report
                .record("archs", Importance::Wanted, in_manifest)
                .unwrap_or_default();
            let chosen = self.toolbox.detector().cuda_archs(
                &toolkit,
                self.request.cuda_archs.as_deref(),
                &in_manifest,
            );
            cuda.architectures = self.report.record("architectures", importance, chosen);
        }
        cuda.libraries = self.libraries(python, Some(&toolkit), is_cuda_library);
        self.report.cuda.push(cuda);
    }

    /// The project's GPU architectures, which may depend on the Python and the toolkit.
    fn manifest_archs(&self, python: &Arc<Python>, toolkit: &Arc<Toolkit>) -> Result<Vec<String>> {
        let Some(manifest) = self.manifest else {
            return Ok(Vec::new());
        };
        let request = CudaRequest::Path(toolkit.root.clone());
        let mut tools =
            VariantTools::new(self.toolbox.clone(), python.clone(), Some(request), None);
        tools.toolkit = Some(toolkit.clone());
        let files = DiskFiles::new(manifest.root(), self.toolbox.detector().env(), Vec::new());
        let archs = tools.with_facts(&files, false, |facts| {
            manifest.cuda_archs(facts, &self.request.features)
        })?;
        Ok(archs.into_iter().map(|arch| arch.value).collect())
    }

    /// The libraries whose names `is_included` accepts: the project's, then the built-in ones.
    fn libraries(
        &mut self,
        python: &Python,
        toolkit: Option<&Toolkit>,
        is_included: impl Fn(&str) -> bool,
    ) -> IndexMap<String, Arc<Dependency>> {
        let consumer = Consumer {
            python,
            toolkit,
            runtime: CudaRuntime::Either,
        };
        let uses = self
            .manifest
            .map(Manifest::outside_uses)
            .unwrap_or_default();
        let declared = self.toolbox.declared_names().map(str::to_owned);
        let uses = unique(uses.into_iter().chain(declared));
        let wanted = uses.iter().map(|name| (name.as_str(), Importance::Wanted));
        let others = built_in_names().filter(|name| !uses.iter().any(|used| used == name));

        let mut libraries = IndexMap::new();
        for (name, importance) in wanted.chain(others.map(|name| (name, Importance::Optional))) {
            if !is_included(name) {
                continue;
            }
            let toolbox = &self.toolbox;
            let found = match importance {
                Importance::Optional => {
                    toolbox
                        .detector()
                        .dependency_without_import(name, consumer, || {
                            toolbox.compiler(CompilerKind::Cxx)
                        })
                }
                _ => toolbox.dependency(name, consumer),
            };
            if let Some(library) = self.report.record(name, importance, found) {
                libraries.insert(name.to_owned(), library);
            }
        }
        libraries
    }
}
