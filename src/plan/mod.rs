//! Turns a resolved manifest and a toolchain into a graph of steps, and runs none of them.
//!
//! [`plan`] first completes the build targets with what their sources and `shared_runtime` ask for.
//! It then adds the steps of the generators, and then those of each build target. For a
//! build target, `usage` resolves its `uses`, `build_target` hands each source to its language in
//! `languages`, and `link` joins the objects. `command_builder` writes each command together with
//! its cache key, in which `roots` replaces this machine's directories with portable names.
//! `graph` and `hooks` are the interface to `exec`, and `edges` tells which step follows which.
//!
//! Planning writes nothing. It asks for tools through [`Toolchain`], and for files through
//! [`ProjectFiles`]. Only `link` opens files itself, to look at the libraries that a link names.

mod build_target;
mod checkout;
mod command_builder;
mod compile;
pub mod compiler_cache;
mod debug_info;
mod edges;
mod env_flags;
mod generated;
mod graph;
mod hooks;
mod languages;
mod launcher;
mod link;
mod linked_into;
mod platform;
mod prefix_maps;
mod python_free;
mod roots;
mod run_path;
pub mod safe_flags;
mod shared_runtime;
mod unknown_flags;
mod usage;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

pub use compile::COMPILER_VARIABLES;
pub use debug_info::DebugInfo;
pub use edges::Edges;
pub use graph::{Cost, Discovery, Graph, Kind, Phases, Step, Threads};
pub use hooks::{
    FileQueries, ImplicitInputs, InputScanner, OptionalInput, OptionalStep, ScanRequest,
};
pub use languages::cmake::job as cmake_job;
pub use languages::own_backend::{BackendRequest, job as backend_job};
pub use languages::{CythonDirectives, CythonReferences, proto_imports};
pub use languages::{Directives, PRECOMPILED_DIR, PreprocessorScanner, without_comments};
pub use languages::{GENERATED_CODE_HEADERS, for_host_compiler, host_flags_among};
pub use languages::{is_command, stage_job};
pub use launcher::Launcher;
pub use python_free::{TORCH_PYTHON_HEADER, is_of_project, is_pyconfig_macro};
pub use roots::Roots;

use crate::detect::{Compiler, CompilerKind, Dependency, Program, Python, Tool, Toolkit};
use crate::manifest::{Dirs, FileKind, Located, Place, ProjectFiles, Settings};
use crate::spec::cuda_archs::ArchList;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::lists::unique;
use crate::target::Target;

/// Stands for the wheel's `<name>-<version>.data` in the path of an artifact.
pub const DATA_DIR: &str = ".data";
/// Stands for the wheel's `<name>-<version>.dist-info` in the path of an artifact.
pub const DIST_INFO_DIR: &str = ".dist-info";

/// The directory, in the build directory, of the files through which xbuild talks to its children.
pub const JOBS_DIR: &str = "jobs";

/// The tools of one wheel. Only those that the plan asks for have to exist.
pub trait Toolchain {
    fn compiler(&self, kind: CompilerKind) -> Result<Arc<Compiler>>;
    /// The CUDA toolkit, or `None` with CUDA off.
    fn toolkit(&self) -> Option<&Toolkit>;
    /// The compiler that nvcc runs for host code when it is given `nvcc_flags`.
    fn cuda_host_compiler(&self, nvcc_flags: &[String]) -> Result<Arc<Compiler>>;
    /// The GPU architectures that `of_file` lists for one source, or the wheel's if it is empty.
    fn cuda_archs(&self, of_file: &[Located]) -> Result<ArchList>;
    /// The installed library that `name` stands for in `uses`.
    fn dependency(&self, name: &str) -> Result<Arc<Dependency>>;
    /// Those of NVIDIA's libraries that need no fetching, by their names in `uses`.
    fn installed_cuda_libraries(&self) -> Vec<(&'static str, Arc<Dependency>)>;
    /// Whether `--cpu` was given, as opposed to CUDA being off by default.
    fn is_cuda_refused(&self) -> bool;
    fn program(&self, program: Program) -> Result<Arc<Tool>>;
    /// Any other program, by its bare name.
    fn named_program(&self, name: &str) -> Result<Tool>;
    /// The words that make this machine run a program for the wheel's processor.
    fn emulator(&self) -> Result<Vec<String>>;
    /// The prefix of a Python for the wheel's processor, which the emulator can run.
    fn emulated_python(&self) -> Result<PathBuf>;
    /// Text that differs between processors with different instructions.
    fn processor(&self) -> String;
    /// The path of a command on `PATH`.
    fn which(&self, name: &str) -> Option<PathBuf>;
}

/// Everything that decides the plan of one wheel.
#[derive(Clone, Copy)]
pub struct PlanInputs<'a> {
    /// The variant's name, such as `cp312-cu130`.
    pub name: &'a str,
    /// The project's root.
    pub source: &'a Path,
    pub dirs: &'a Dirs,
    pub settings: &'a Settings,
    pub python: &'a Python,
    pub target: &'a Target,
    pub toolchain: &'a dyn Toolchain,
    pub files: &'a dyn ProjectFiles,
    pub env: &'a Env,
    pub debug: bool,
    pub debug_info: Option<DebugInfo>,
    pub editable: bool,
    /// The words of `--launcher`.
    pub launcher: &'a [String],
    pub backend: &'a BackendRequest,
    /// This program, which runs CMake and other backends in a child.
    pub xbuild: &'a Path,
}

/// How to build one wheel's native parts, and where they go in it.
#[derive(Default)]
pub struct Plan {
    pub graph: Graph,
    /// The path and text of each file that `configure` writes before any step runs.
    pub texts: Vec<(PathBuf, String)>,
    /// The path and target of each symbolic link that `configure` makes.
    pub symlinks: Vec<(PathBuf, PathBuf)>,
    pub artifacts: Vec<Artifact>,
    pub compile_commands: Vec<CompileCommand>,
    /// The directories in which repair should look for the libraries that were linked.
    pub library_dirs: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// Something that the build makes for the wheel.
#[derive(Debug, Clone)]
pub struct Artifact {
    /// The file or tree in the build directory.
    pub from: PathBuf,
    /// The file's path in the wheel or, for a tree, that of its top.
    pub to: String,
    pub role: Role,
    /// The table of the manifest that asks for the artifact.
    pub place: Place,
}

/// How an [`Artifact`] is packaged.
#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    /// A binary that must hold machine code for each GPU architecture in `gpu_code`, as `sm_90a`.
    Linked {
        gpu_code: Vec<String>,
        /// It is named like a module, but ctypes opens it and Python never imports it.
        is_for_ctypes: bool,
    },
    File,
    /// A file that is installed as executable.
    Script,
    /// A directory, with all that the build leaves in it.
    Tree,
}

/// One entry of `compile_commands.json`.
#[derive(Debug, Serialize)]
pub struct CompileCommand {
    pub directory: PathBuf,
    pub file: PathBuf,
    pub output: PathBuf,
    pub arguments: Vec<String>,
}

/// A plan under construction.
struct Planner<'a> {
    inputs: PlanInputs<'a>,
    roots: Roots,
    plan: Plan,
}

/// Plans the build of one wheel.
pub fn plan(inputs: PlanInputs) -> Result<Plan> {
    let mut as_written = Planner {
        inputs,
        roots: roots_of(&inputs),
        plan: Plan::default(),
    };
    let settings = &as_written.completed_settings()?;
    let mut planner = Planner {
        inputs: PlanInputs { settings, ..inputs },
        ..as_written
    };

    planner.check_debug_info()?;
    planner.add_generated_files();
    planner.add_python_free_headers();
    for generator in languages::GENERATORS {
        generator.add_steps(&mut planner)?;
    }
    let linked_into = planner.linked_into()?;
    for build_target in &settings.targets {
        let linked_into = linked_into.get(build_target.name.as_str());
        planner.add_build_target(build_target, linked_into.copied().unwrap_or_default())?;
    }
    for generator in languages::GENERATORS {
        generator.add_steps_after_targets(&mut planner)?;
    }

    let mut plan = planner.plan;
    plan.graph.name = inputs.name.to_owned();
    plan.graph.roots = planner.roots;
    Ok(plan)
}

/// The directories that get portable names in cache keys.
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
    roots = roots.with("<python>", &python.prefix);
    for part in checkout::parts_above_project(inputs) {
        roots = roots.with_part_of_checkout(&part);
    }
    python_free::with_torch_roots(roots, inputs)
}

impl Planner<'_> {
    /// The settings, with what the manifest leaves to the sources and the dependencies.
    fn completed_settings(&mut self) -> Result<Settings> {
        let written = self.inputs.settings;
        let mut settings = written.clone();
        for language in languages::among(written.targets.iter().flat_map(|it| &it.sources)) {
            language.complete(self, &mut settings.targets)?;
        }
        self.add_shared_runtimes(&mut settings.targets)?;
        Ok(settings)
    }

    fn add(&mut self, mut step: Step) {
        // `-march=native` means something else on each machine that shares the cache.
        if step.key.iter().any(|word| word.contains("=native")) {
            step.key.push(self.inputs.toolchain.processor());
        }
        self.plan.graph.steps.push(step);
    }

    /// Adds a step that runs other people's logic, which may go by any variable or by the processor.
    fn add_opaque(&mut self, mut step: Step) {
        step.may_write_shared_files = true;
        step.inherited_env = self.environment_digests();
        step.key.push(self.inputs.toolchain.processor());
        self.add(step);
    }

    fn environment_digests(&self) -> Vec<(String, Digest)> {
        let variables = self.inputs.env.significant();
        let digest = |value: &str| Digest::of(self.roots.portable_text(value));
        variables
            .map(|(name, value)| (name.into_owned(), digest(&value)))
            .collect()
    }

    /// Puts the file or tree `from` into the wheel, at the path `to`.
    fn ship(&mut self, from: &Path, to: String, role: Role, place: &Place) {
        self.plan.artifacts.push(Artifact {
            from: from.into(),
            to,
            role,
            place: place.clone(),
        });
    }

    /// Adds a warning, unless the plan has it already.
    fn warn(&mut self, message: String) {
        if !self.plan.warnings.contains(&message) {
            self.plan.warnings.push(message);
        }
    }

    /// The variables among `names` that are set, with their values.
    fn variables(&self, names: &[&str]) -> Vec<(String, String)> {
        names
            .iter()
            .filter_map(|&name| Some((name.to_owned(), self.inputs.env.get(name)?.to_owned())))
            .collect()
    }

    /// A tool that the table at `place` needs. If the tool is missing, the error points there.
    fn program(&self, program: Program, place: &Place) -> Result<Arc<Tool>> {
        let found = self.inputs.toolchain.program(program);
        found.map_err(|error| place.annotate_error(error))
    }

    /// A compiler that the table at `place` needs. If it is missing, the error points there.
    fn compiler(&self, kind: CompilerKind, place: &Place) -> Result<Arc<Compiler>> {
        let found = self.inputs.toolchain.compiler(kind);
        found.map_err(|error| place.annotate_error(error))
    }

    /// Whether there is a file at `path` now, before any step has run.
    fn is_file(&self, path: &Path) -> bool {
        self.inputs.files.kind(path) == Some(FileKind::File)
    }

    /// Whether there is a file or a directory at `path` now, before any step has run.
    fn exists(&self, path: &Path) -> bool {
        self.inputs.files.kind(path).is_some()
    }

    /// Whether `path` is in the build directory, where a step may yet create it.
    fn is_in_build_dir(&self, path: &Path) -> bool {
        path.starts_with(&self.roots.build)
    }

    /// `<build>/<dir>/<owner>/<source>`: a path for what a tool makes of `source`, which no other
    /// source shares. Sources from outside the project go below `_`.
    fn intermediate_path(&self, dir: &str, owner: &str, source: &Path) -> PathBuf {
        let portable = self.roots.portable(source);
        let below = match portable.strip_prefix("<source>/") {
            Some(above) if Roots::is_above_project(&portable) => {
                format!("_/{}", above.replace("../", "__/"))
            }
            Some(in_project) => in_project.to_owned(),
            None => format!("_/{}", portable.replace(['<', '>'], "")),
        };
        self.roots.build.join(dir).join(owner).join(below)
    }
}

/// `path` with `suffix` appended to its file name, whose extension stays.
fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Whether `text` starts with one of `prefixes`.
fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}
