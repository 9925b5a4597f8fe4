//! Answers the manifest's and the plan's questions about tools, for one variant, and notes what was chosen.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::Context;
use crate::detect::{
    Compiler, CompilerKind, Consumer, CudaRequest, CudaRuntime, Dependency, Origin, Program,
    Python, Tool, Toolkit, is_cuda_library,
};
use crate::manifest::{self, Located};
use crate::plan::Toolchain;
use crate::spec::cuda_archs::ArchList;
use crate::sys::error::usage;

/// A tool, library or setting that a variant uses, and why that one.
#[derive(Debug, Clone, Serialize)]
pub struct Choice {
    pub value: String,
    pub path: Option<PathBuf>,
    pub reason: String,
}

pub struct Tools<'a> {
    pub context: &'a Context<'a>,
    pub python: &'a Python,
    /// `None` under `--cpu`.
    pub cuda_request: Option<&'a CudaRequest>,
    pub toolkit: Option<Arc<Toolkit>>,
    pub runtime: CudaRuntime,
    pub archs_flag: Option<&'a str>,
    pub manifest_archs: Vec<Located>,
    pub choices: RefCell<IndexMap<String, Choice>>,
}

impl Tools<'_> {
    pub fn note(&self, name: &str, value: impl ToString, path: Option<&Path>, origin: &Origin) {
        let choice = || Choice {
            value: value.to_string(),
            path: path.map(Into::into),
            reason: origin.reason.clone(),
        };
        self.choices
            .borrow_mut()
            .entry(name.to_owned())
            .or_insert_with(choice);
    }

    fn note_compiler(&self, name: &str, compiler: Arc<Compiler>) -> Arc<Compiler> {
        let tool = &compiler.tool;
        self.note(
            name,
            format_args!("{} {}", compiler.family.name(), tool.version),
            Some(&tool.path),
            &tool.origin,
        );
        compiler
    }

    fn required_toolkit(&self) -> Result<&Toolkit> {
        self.toolkit
            .as_deref()
            .ok_or_else(|| usage("CUDA is off", "pass --cuda, or put this under `if.cuda`"))
    }

    /// Whether it could be had. Features settle before a toolkit is chosen, so this looks for one.
    fn probe(&self, name: &str) -> Result<()> {
        let toolbox = &self.context.toolbox;
        let find_toolkit = || match self.cuda_request {
            Some(request) => toolbox.toolkit(request, self.python, name == "nvcc"),
            None => Err(usage("--cpu was given", "")),
        };
        let toolkit = (name == "nvcc" || is_cuda_library(name))
            .then(find_toolkit)
            .transpose()?;
        if !["cuda", "nvcc"].contains(&name) {
            toolbox.dependency(
                name,
                Consumer {
                    python: self.python,
                    toolkit: toolkit.as_deref(),
                    runtime: self.runtime,
                },
            )?;
        }
        Ok(())
    }
}

impl Toolchain for Tools<'_> {
    fn compiler(&self, language: CompilerKind) -> Result<Arc<Compiler>> {
        let name = if language == CompilerKind::C {
            "C compiler"
        } else {
            "C++ compiler"
        };
        Ok(self.note_compiler(name, self.context.toolbox.compiler(language)?))
    }

    fn toolkit(&self) -> Option<&Toolkit> {
        self.toolkit.as_deref()
    }

    fn cuda_host_compiler(&self, nvcc_flags: &[String]) -> Result<Arc<Compiler>> {
        let compiler = self
            .context
            .toolbox
            .cuda_host_compiler(self.required_toolkit()?, nvcc_flags)?;
        Ok(self.note_compiler("CUDA host compiler", compiler))
    }

    fn cuda_archs(&self, of_file: &[Located]) -> Result<ArchList> {
        let (toolbox, toolkit) = (&self.context.toolbox, self.required_toolkit()?);
        let texts =
            |entries: &[Located]| entries.iter().map(ToString::to_string).collect::<Vec<_>>();
        let point_at = |entries: &[Located], error| match entries.first() {
            Some(first) => first.place.blame(error),
            None => error,
        };
        if !of_file.is_empty() {
            return toolbox
                .exact_cuda_archs(toolkit, &texts(of_file), "`archs`")
                .map_err(|error| point_at(of_file, error));
        }
        let chosen = toolbox
            .cuda_archs(toolkit, self.archs_flag, &texts(&self.manifest_archs))
            .map_err(|error| {
                let is_overridden = toolbox.cuda_archs(toolkit, self.archs_flag, &[]).is_err();
                if is_overridden {
                    error
                } else {
                    point_at(&self.manifest_archs, error)
                }
            })?;
        self.note("architectures", &chosen.list, None, &chosen.origin);
        Ok(chosen.list)
    }

    fn dependency(&self, name: &str) -> Result<Arc<Dependency>> {
        let consumer = Consumer {
            python: self.python,
            toolkit: self.toolkit(),
            runtime: self.runtime,
        };
        let found = self.context.toolbox.dependency(name, consumer)?;
        self.note(name, &found.version, Some(&found.root), &found.origin);
        Ok(found)
    }

    fn program(&self, program: Program) -> Result<Arc<Tool>> {
        let tool = self.context.toolbox.program(program, self.python)?;
        self.note(
            &format!("{program:?}"),
            &tool.version,
            Some(&tool.path),
            &tool.origin,
        );
        Ok(tool)
    }

    fn processor(&self) -> String {
        let listing = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let first = listing.lines().take_while(|line| !line.is_empty());
        let traits = first.filter(|line| {
            ["model", "flags", "Features", "CPU part"]
                .iter()
                .any(|name| line.starts_with(name))
        });
        format!(
            "processor {:.8}",
            crate::sys::digest::Digest::of(traits.collect::<String>()).to_string()
        )
    }

    fn which(&self, name: &str) -> Option<PathBuf> {
        self.context.env.which(name)
    }
}

impl manifest::DependencyLookup for Tools<'_> {
    fn describe(&self, name: &str) -> Result<manifest::DependencyFacts> {
        if is_cuda_library(name) {
            self.required_toolkit()?;
        }
        let found = self.dependency(name)?;
        Ok(manifest::DependencyFacts {
            version: Some(found.version.to_string()).filter(|version| !version.is_empty()),
            root: Some(found.root.clone()),
            include_dirs: found.include_dirs.clone(),
            library_dirs: found.library_dirs.clone(),
            cxxflags: found.cxxflags(),
            ldflags: found.ldflags(),
            cxx11_abi: found.cxx11_abi,
        })
    }

    fn why_missing(&self, name: &str) -> Option<String> {
        self.probe(name).err().map(|error| format!("{error:#}"))
    }
}
