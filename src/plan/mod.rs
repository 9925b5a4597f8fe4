//! Settings and a toolchain to a graph of steps. Touches nothing: tools and files are asked for through traits.
//!
//! Each language or generator is in `languages`, and none of them knows how steps are run.

mod build_target;
mod command_builder;
mod compile;
mod generated;
mod graph;
mod hooks;
mod languages;
mod launcher;
mod link;
mod link_trace;
mod platform;
mod roots;
mod run_path;
mod usage;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

pub use compile::COMPILER_VARIABLES;
pub use graph::{Cost, Discovery, Graph, Kind, Lookup, Step, Threads};
pub use hooks::{
    FileQueries, ImplicitInputs, InputScanner, OptionalInput, OptionalStep, ScanRequest,
};
pub use languages::PRECOMPILED_DIR;
pub use languages::cmake::job as cmake_job;
pub use roots::Roots;

use crate::detect::{Compiler, CompilerKind, Dependency, Program, Python, Tool, Toolkit};
use crate::manifest::{Dirs, Located, Place, ProjectFiles, Settings};
use crate::spec::cuda_archs::ArchList;
use crate::sys::env::Env;
use crate::sys::lists::unique;
use crate::target::Target;

/// Stands for the wheel's `<name>-<version>.data` in the path of an artifact.
pub const DATA_DIR: &str = ".data";
/// The same for `<name>-<version>.dist-info`.
pub const DIST_INFO_DIR: &str = ".dist-info";

/// The tools of one wheel. Only those that the plan asks for have to exist.
pub trait Toolchain {
    fn compiler(&self, language: CompilerKind) -> Result<Arc<Compiler>>;
    /// `None` with CUDA off.
    fn toolkit(&self) -> Option<&Toolkit>;
    fn cuda_host_compiler(&self, nvcc_flags: &[String]) -> Result<Arc<Compiler>>;
    /// Those of a `files` table, or the wheel's if there are none.
    fn cuda_archs(&self, of_file: &[Located]) -> Result<ArchList>;
    fn dependency(&self, name: &str) -> Result<Arc<Dependency>>;
    fn program(&self, program: Program) -> Result<Arc<Tool>>;
    /// Text that differs between processors with different instructions.
    fn processor(&self) -> String;
    /// A command on `PATH`.
    fn which(&self, name: &str) -> Option<PathBuf>;
}

/// Everything that decides the plan of one wheel.
#[derive(Clone, Copy)]
pub struct PlanInputs<'a> {
    pub name: &'a str,
    pub source: &'a Path,
    pub dirs: &'a Dirs,
    pub settings: &'a Settings,
    pub python: &'a Python,
    pub target: &'a Target,
    pub toolchain: &'a dyn Toolchain,
    pub files: &'a dyn ProjectFiles,
    /// Every file of the project that is not ignored. Only CMake, which does not declare its inputs, needs them.
    pub project_files: &'a [PathBuf],
    pub env: &'a Env,
    pub debug: bool,
    pub editable: bool,
    pub launcher: &'a [String],
    /// This program, which runs CMake in a child.
    pub xbuild: &'a Path,
}

#[derive(Default)]
pub struct Plan {
    pub graph: Graph,
    /// Files that `configure` writes.
    pub texts: Vec<(PathBuf, String)>,
    pub artifacts: Vec<Artifact>,
    pub compile_commands: Vec<CompileCommand>,
    /// Where the libraries that were linked are, for repair.
    pub library_dirs: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// Something that the build makes for the wheel.
#[derive(Debug, Clone)]
pub struct Artifact {
    pub from: PathBuf,
    /// The file's path in the wheel or, for a tree, that of its top.
    pub to: String,
    pub role: Role,
    pub place: Place,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    /// A binary, with the architectures that it must hold machine code for, as `sm_90a`.
    Linked {
        gpu_code: Vec<String>,
    },
    File,
    Script,
    Tree,
}

#[derive(Debug, Serialize)]
pub struct CompileCommand {
    pub directory: PathBuf,
    pub file: PathBuf,
    pub output: PathBuf,
    pub arguments: Vec<String>,
}

struct Planner<'a> {
    inputs: PlanInputs<'a>,
    roots: Roots,
    plan: Plan,
}

pub fn plan(inputs: PlanInputs) -> Result<Plan> {
    let mut planner = Planner {
        inputs,
        roots: roots_of(&inputs),
        plan: Plan::default(),
    };
    let settings = inputs.settings;

    planner.generated_files();
    for generator in languages::GENERATORS {
        generator.add_steps(&mut planner)?;
    }
    for build_target in &settings.targets {
        planner.build_target(build_target)?;
    }
    let Planner {
        roots, mut plan, ..
    } = planner;
    (plan.graph.name, plan.graph.roots) = (inputs.name.to_owned(), roots);
    Ok(plan)
}

fn roots_of(inputs: &PlanInputs) -> Roots {
    let python = inputs.python;
    let mut roots = Roots::new(inputs.source, &inputs.dirs.build);
    if let Some(toolkit) = inputs.toolchain.toolkit() {
        roots = roots.with("<cuda>", &toolkit.root);
    }
    for (index, dir) in python.include_dirs.iter().enumerate() {
        roots = roots.with(&format!("<python-include{index}>"), dir);
    }
    // The interpreter's directories keep their names in a cross build, so that the processors of a
    // grid share what Cython and other generators make.
    for (index, dir) in python.interpreter.site_dirs.paths().enumerate() {
        roots = roots.with(&format!("<site{index}>"), dir);
    }
    for (index, dir) in python.site_dirs.paths().enumerate() {
        roots = roots.with(&format!("<cross-site{index}>"), dir);
    }
    roots.with("<python>", &python.prefix)
}

impl Planner<'_> {
    fn add(&mut self, mut step: Step) {
        // `-march=native` means something else on each machine that shares the cache.
        if step.key.iter().any(|word| word.contains("=native")) {
            step.key.push(self.inputs.toolchain.processor());
        }
        self.plan.graph.steps.push(step);
    }

    fn ship(&mut self, from: &Path, to: String, role: Role, place: &Place) {
        self.plan.artifacts.push(Artifact {
            from: from.into(),
            to,
            role,
            place: place.clone(),
        });
    }

    fn warn(&mut self, message: String) {
        if !self.plan.warnings.contains(&message) {
            self.plan.warnings.push(message);
        }
    }

    /// Those of the variables that are set, to be part of a step's key.
    fn variables(&self, names: &[&str]) -> Vec<(String, String)> {
        names
            .iter()
            .filter_map(|&name| Some((name.to_owned(), self.inputs.env.get(name)?.to_owned())))
            .collect()
    }

    /// A tool that `place` needs. If it is missing, the error points there.
    fn program(&self, program: Program, place: &Place) -> Result<Arc<Tool>> {
        self.inputs
            .toolchain
            .program(program)
            .map_err(|error| place.needed(error))
    }

    /// A place in the build directory for what `source` becomes. Two sources never share one.
    fn intermediate(&self, group: &str, owner: &str, source: &Path) -> PathBuf {
        let portable = self.roots.portable(source);
        let below = portable.strip_prefix("<source>/").map_or_else(
            || format!("_/{}", portable.replace(['<', '>'], "")),
            Into::into,
        );
        self.roots.build.join(group).join(owner).join(below)
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
