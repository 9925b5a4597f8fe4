//! Everything that can be found on this machine, for `xbuild detect`.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::Toolbox;
use crate::detect::{
    ChosenArchs, Compiler, CompilerKind, Consumer, CudaRequest, CudaRuntime, Dependency, GpuDevice,
    Program, Python, Tool, Toolkit, built_in_names, is_cuda_library, is_not_found,
};
use crate::sys::error::Problem;

/// What the flags and the project ask for. Only these are fetched.
pub struct DetectQuery<'a> {
    pub pythons: &'a [String],
    pub cuda: &'a [CudaRequest],
    pub cpu: bool,
    pub cuda_archs: Option<&'a str>,
    pub build_requires: &'a [String],
    pub uses: Vec<String>,
    pub manifest_archs: ManifestArchs<'a>,
}

/// The project's architectures, which may depend on the Python and the toolkit.
type ManifestArchs<'a> = &'a dyn Fn(&Python, &Arc<Toolkit>) -> Result<Vec<String>>;

#[derive(Default, Serialize)]
pub struct DetectReport {
    pub python: Vec<Arc<Python>>,
    pub compilers: IndexMap<&'static str, Arc<Compiler>>,
    pub cuda: Vec<CudaReport>,
    pub gpus: Vec<GpuDevice>,
    pub programs: IndexMap<&'static str, Arc<Tool>>,
    /// For the first Python.
    pub libraries: IndexMap<String, Arc<Dependency>>,
    pub missing: Vec<Finding>,
    pub conflicts: Vec<Finding>,
    pub warnings: Vec<String>,
    /// The first trouble with something that a flag or a variable asked for.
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

#[derive(Serialize)]
pub struct Finding {
    pub name: String,
    pub message: String,
    pub hint: String,
    /// A flag or the project names it.
    pub is_wanted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Importance {
    Optional,
    /// The project names it, though perhaps only under a feature that is off.
    Wanted,
    Required,
}

impl DetectReport {
    fn record<T>(&mut self, name: &str, need: Importance, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(found) => return Some(found),
            Err(error) => error,
        };
        let hint = Problem::of(&error)
            .map(|problem| problem.hint.clone())
            .unwrap_or_default();
        let list = if is_not_found(&error) {
            &mut self.missing
        } else {
            &mut self.conflicts
        };
        list.push(Finding {
            name: name.into(),
            message: format!("{error:#}"),
            hint,
            is_wanted: need != Importance::Optional,
        });
        if need == Importance::Required {
            self.failure.get_or_insert(error);
        }
        None
    }
}

impl Toolbox<'_> {
    pub fn survey(&self, interest: &DetectQuery) -> DetectReport {
        let mut survey = DetectReport {
            gpus: self.detector.gpus(),
            ..DetectReport::default()
        };
        let pythons = self.pythons(interest.pythons).and_then(|pythons| {
            pythons
                .iter()
                .map(|python| self.with_build_requirements(python, interest.build_requires))
                .collect()
        });
        survey.python = survey
            .record("python", Importance::Required, pythons)
            .unwrap_or_default();
        for python in survey.python.clone() {
            survey.record("Python.h", Importance::Wanted, python.require_headers());
        }
        for language in [CompilerKind::C, CompilerKind::Cxx] {
            let is_asked = self.options.manylinux.is_some()
                || self.detector.env().get(language.variable()).is_some();
            let found = survey.record(
                language.name(),
                if is_asked {
                    Importance::Required
                } else {
                    Importance::Wanted
                },
                self.compiler(language),
            );
            survey
                .compilers
                .extend(found.map(|compiler| (language.name(), compiler)));
        }
        if let Some(python) = survey.python.first().cloned() {
            let unasked =
                Some(CudaRequest::Any).filter(|_| interest.cuda.is_empty() && !interest.cpu);
            for request in interest.cuda.iter().chain(&unasked) {
                let cuda = self.survey_cuda(&mut survey, request, &python, interest);
                survey.cuda.extend(cuda);
            }
            for program in Program::ALL {
                let found = survey.record(
                    program.name(),
                    Importance::Optional,
                    self.program(program, &python),
                );
                survey
                    .programs
                    .extend(found.map(|tool| (program.name(), tool)));
            }
            let toolkit = survey.cuda.first().map(|cuda| cuda.toolkit.clone());
            survey.libraries =
                self.survey_libraries(&mut survey, &python, toolkit.as_deref(), interest, false);
        }
        survey.warnings = self.take_warnings();
        survey
    }

    fn survey_cuda(
        &self,
        survey: &mut DetectReport,
        request: &CudaRequest,
        python: &Python,
        interest: &DetectQuery,
    ) -> Option<CudaReport> {
        let need = if interest.cuda.is_empty() && interest.cuda_archs.is_none() {
            Importance::Optional
        } else {
            Importance::Required
        };
        let whole = match interest.cuda.is_empty() {
            true => self.detector.toolkit(request, python, true),
            false => self.toolkit(request, python, true),
        };
        // One without nvcc still serves a project that has no kernels.
        let found = whole.or_else(|error| {
            self.detector
                .toolkit(request, python, false)
                .map_err(|_| error)
        });
        let toolkit = survey.record("cuda", need, found)?;
        let (mut host_compiler, mut architectures) = (None, None);
        if toolkit.nvcc.is_some() {
            host_compiler = survey.record(
                "host compiler",
                need,
                self.cuda_host_compiler(&toolkit, &[]),
            );
            let listed = survey.record(
                "archs",
                Importance::Wanted,
                (interest.manifest_archs)(python, &toolkit),
            );
            let chosen =
                self.cuda_archs(&toolkit, interest.cuda_archs, &listed.unwrap_or_default());
            architectures = survey.record("architectures", need, chosen);
        }
        let libraries = self.survey_libraries(survey, python, Some(&toolkit), interest, true);
        Some(CudaReport {
            toolkit,
            host_compiler,
            architectures,
            libraries,
        })
    }

    fn survey_libraries(
        &self,
        survey: &mut DetectReport,
        python: &Python,
        toolkit: Option<&Toolkit>,
        interest: &DetectQuery,
        of_cuda: bool,
    ) -> IndexMap<String, Arc<Dependency>> {
        let consumer = Consumer {
            python,
            toolkit,
            runtime: CudaRuntime::Either,
        };
        let others = built_in_names().filter(|name| !interest.uses.iter().any(|used| used == name));
        let wanted = interest
            .uses
            .iter()
            .map(|name| (name.as_str(), Importance::Wanted));
        let mut libraries = IndexMap::new();
        for (name, need) in wanted.chain(others.map(|name| (name, Importance::Optional))) {
            let found = match need {
                _ if is_cuda_library(name) != of_cuda => continue,
                Importance::Optional => self
                    .detector
                    .glance_at(name, consumer, || self.compiler(CompilerKind::Cxx)),
                _ => self.dependency(name, consumer),
            };
            libraries.extend(
                survey
                    .record(name, need, found)
                    .map(|library| (name.to_owned(), library)),
            );
        }
        libraries
    }
}
