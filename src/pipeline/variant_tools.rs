//! Answers the manifest's and the plan's questions about the tools of one variant, and notes what
//! was chosen.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use crate::detect::{
    Compiler, CompilerKind, Consumer, CudaRequest, CudaRuntime, Dependency, Detector, Origin,
    Program, Python, Tool, Toolkit, is_cuda_library, processor_traits,
};
use crate::fetch::{EmulationUse, Toolbox};
use crate::manifest::{
    CudaSettings, DependencyFacts, DependencyLookup, Facts, Invocation, Linkage, Located, Manifest,
    OutputIsAbout, PlatformFacts, ProjectFiles, PythonFacts, WheelArchs,
};
use crate::plan::Toolchain;
use crate::spec::cuda_archs::{ArchList, Spelling};
use crate::spec::library_request::LibraryRequest;
use crate::spec::nvidia::COMPONENTS;
use crate::sys::error::usage;
use crate::target::MinorRelease;

/// A tool or library that a variant uses, and why that one.
#[derive(Debug, Clone, Serialize)]
pub struct Choice {
    pub value: String,
    pub path: Option<PathBuf>,
    pub reason: String,
}

/// What a variant has used so far.
#[derive(Debug, Clone, Default)]
pub struct Choices {
    /// The rows of the summary, by their titles.
    pub rows: IndexMap<String, Choice>,
    /// The wheel's GPU architectures, once something has been compiled or decided by them.
    pub gpu_archs: Option<ArchList>,
}

#[derive(Clone)]
pub struct VariantTools<'a> {
    pub toolbox: Toolbox<'a>,
    pub python: Arc<Python>,
    /// `None` until `choose_toolkit`, and with CUDA off.
    pub toolkit: Option<Arc<Toolkit>>,
    pub torch_stable_abi: Option<MinorRelease>,
    /// `None` under `--cpu`.
    cuda_request: Option<CudaRequest>,
    runtime: CudaRuntime,
    archs_flag: Option<&'a str>,
    manifest_archs: Vec<Located>,
    /// The entries of `uses` that ask for versions of NVIDIA's libraries.
    library_requests: Vec<String>,
    choices: RefCell<Choices>,
}

impl<'a> VariantTools<'a> {
    pub fn new(
        toolbox: Toolbox<'a>,
        python: Arc<Python>,
        cuda_request: Option<CudaRequest>,
        archs_flag: Option<&'a str>,
    ) -> Self {
        let tools = Self {
            toolbox,
            python,
            toolkit: None,
            torch_stable_abi: None,
            cuda_request,
            runtime: CudaRuntime::Either,
            archs_flag,
            manifest_archs: Vec::new(),
            library_requests: Vec::new(),
            choices: RefCell::default(),
        };
        let python = &tools.python;
        tools.note(
            "Python",
            &python.version,
            Some(&python.interpreter.executable),
            &python.origin,
        );
        tools
    }

    /// Takes on the manifest's `dependency` tables. Call this before anything asks for a library.
    pub fn declare_libraries(
        &mut self,
        manifest: &Manifest,
        files: &dyn ProjectFiles,
        editable: bool,
    ) -> Result<()> {
        let libraries = self.with_facts(files, editable, |it| manifest.declared_libraries(it))?;
        self.toolbox.declare(libraries);
        Ok(())
    }

    /// Settles the toolkit, once the features have turned CUDA on.
    pub fn choose_toolkit(&mut self, needs_nvcc: bool) -> Result<()> {
        let toolkit = self.find_toolkit(needs_nvcc)?;
        self.note(
            "cuda",
            &toolkit.version,
            Some(&toolkit.root),
            &toolkit.origin,
        );
        self.toolkit = Some(toolkit);
        Ok(())
    }

    /// Takes on `[tool.xbuild.cuda]`, once the manifest has been resolved.
    pub fn apply_cuda_settings(&mut self, settings: &CudaSettings) {
        self.manifest_archs.clone_from(&settings.archs);
        self.library_requests.clone_from(&settings.library_requests);
        self.runtime = match settings.runtime {
            Linkage::Static => CudaRuntime::Static,
            Linkage::Shared => CudaRuntime::Shared,
        };
    }

    /// Runs `read` with what the manifest's expressions can see of this variant.
    pub fn with_facts<T>(
        &self,
        files: &dyn ProjectFiles,
        editable: bool,
        read: impl FnOnce(&Facts) -> T,
    ) -> T {
        let python = &self.python;
        let platform = self.toolbox.platform();
        read(&Facts {
            env: self.detector().env(),
            python: &PythonFacts {
                executable: python.interpreter.executable.clone(),
                version: python.version.to_string(),
                major: python.version.major(),
                minor: python.version.minor(),
                ext_suffix: python.ext_suffix.clone(),
                include_dir: python.include_dirs.first().cloned().unwrap_or_default(),
            },
            platform: &PlatformFacts {
                os: platform.os.name().to_owned(),
                arch: platform.arch.to_string(),
            },
            editable,
            files,
            dependencies: self,
        })
    }

    pub fn choices(&self) -> Choices {
        self.choices.borrow().clone()
    }

    fn detector(&self) -> &Detector {
        self.toolbox.detector()
    }

    fn consumer<'c>(&'c self, toolkit: Option<&'c Toolkit>) -> Consumer<'c> {
        Consumer {
            python: &self.python,
            toolkit,
            runtime: self.runtime,
        }
    }

    /// Adds a row to the summary, unless it has one of that title.
    fn note(&self, title: &str, value: impl ToString, path: Option<&Path>, origin: &Origin) {
        let rows = &mut self.choices.borrow_mut().rows;
        rows.entry(title.to_owned()).or_insert_with(|| Choice {
            value: value.to_string(),
            path: path.map(Path::to_owned),
            reason: origin.reason.clone(),
        });
    }

    fn note_compiler(&self, title: &str, compiler: &Compiler) {
        let tool = &compiler.tool;
        let release = format!("{} {}", compiler.family.name(), tool.version);
        self.note(title, release, Some(&tool.path), &tool.origin);
    }

    fn find_toolkit(&self, needs_nvcc: bool) -> Result<Arc<Toolkit>> {
        let request = self
            .cuda_request
            .as_ref()
            .ok_or_else(|| usage("--cpu was given", ""))?;
        self.toolbox.toolkit(request, &self.python, needs_nvcc)
    }

    fn required_toolkit(&self) -> Result<&Toolkit> {
        self.toolkit
            .as_deref()
            .ok_or_else(|| usage("CUDA is off", "pass --cuda, or put this under `if.cuda`"))
    }

    /// Fails unless what an `auto` feature needs can be had.
    fn check_available(&self, name: &str) -> Result<()> {
        match name {
            "cuda" | "nvcc" => self.find_toolkit(name == "nvcc").map(drop),
            _ => self.find_early(name, false).map(drop),
        }
    }

    /// Finds a library for the features. They are settled before the toolkit is chosen, so this looks
    /// for one itself, and adds nothing to the summary.
    fn find_early(&self, name: &str, needs_nvcc: bool) -> Result<Arc<Dependency>> {
        let toolkit = is_cuda_library(name)
            .then(|| self.find_toolkit(needs_nvcc))
            .transpose()?;
        self.toolbox
            .dependency(name, self.consumer(toolkit.as_deref()))
    }

    /// The wheel's architectures: the flag's, the variables', the manifest's or the default.
    fn choose_archs(&self, toolkit: &Toolkit, in_manifest: &[Located]) -> Result<ArchList> {
        let choose = |in_manifest: &[Located]| {
            self.detector()
                .cuda_archs(toolkit, self.archs_flag, &texts(in_manifest))
        };
        let chosen = choose(in_manifest).map_err(|error| match choose(&[]) {
            // Without the manifest's list it works, so that list is at fault.
            Ok(_) => blame_first(in_manifest, error),
            Err(_) => error,
        })?;
        self.note("architectures", &chosen.list, None, &chosen.origin);
        self.choices.borrow_mut().gpu_archs = Some(chosen.list.clone());
        Ok(chosen.list)
    }
}

fn texts(entries: &[Located]) -> Vec<String> {
    entries.iter().map(ToString::to_string).collect()
}

/// Points an error at the start of a list in the manifest.
fn blame_first(entries: &[Located], error: anyhow::Error) -> anyhow::Error {
    match entries.first() {
        Some(first) => first.place.blame(error),
        None => error,
    }
}

impl Toolchain for VariantTools<'_> {
    fn compiler(&self, kind: CompilerKind) -> Result<Arc<Compiler>> {
        let compiler = self.toolbox.compiler(kind)?;
        let title = match kind {
            CompilerKind::C => "C compiler",
            CompilerKind::Cxx => "C++ compiler",
        };
        self.note_compiler(title, &compiler);
        Ok(compiler)
    }

    fn toolkit(&self) -> Option<&Toolkit> {
        self.toolkit.as_deref()
    }

    fn cuda_host_compiler(&self, nvcc_flags: &[String]) -> Result<Arc<Compiler>> {
        let compiler = self
            .toolbox
            .cuda_host_compiler(self.required_toolkit()?, nvcc_flags)?;
        self.note_compiler("CUDA host compiler", &compiler);
        Ok(compiler)
    }

    fn cuda_archs(&self, of_file: &[Located]) -> Result<ArchList> {
        let toolkit = self.required_toolkit()?;
        if of_file.is_empty() {
            return self.choose_archs(toolkit, &self.manifest_archs);
        }
        self.detector()
            .parse_archs(
                toolkit,
                &texts(of_file).join(";"),
                Spelling::Torch,
                "`archs`",
            )
            .map_err(|error| blame_first(of_file, error))
    }

    fn dependency(&self, name: &str) -> Result<Arc<Dependency>> {
        let request = LibraryRequest::joined(name, &self.library_requests);
        let found = self
            .toolbox
            .dependency(&request, self.consumer(self.toolkit()))?;
        let name = &found.name;
        if request != *name
            && let Some(earlier) = self.choices.borrow().rows.get(name)
            && earlier.value != found.version.to_string()
        {
            return Err(usage(
                format!(
                    "`deps.{name}` was read as {}, but `{request}` chooses {}",
                    earlier.value, found.version
                ),
                format!(
                    "write the versions in `uses` with no `{{{{ }}}}`, and under no condition that reads `deps.{name}`"
                ),
            ));
        }
        self.note(name, &found.version, Some(&found.root), &found.origin);
        Ok(match self.torch_stable_abi {
            Some(oldest) if name == "torch" => Arc::new(found.with_stable_abi(oldest)),
            _ => found,
        })
    }

    fn installed_cuda_libraries(&self) -> Vec<(&'static str, Arc<Dependency>)> {
        let toolbox = self.toolbox.without_fetching();
        let consumer = Consumer {
            runtime: CudaRuntime::Either,
            ..self.consumer(self.toolkit())
        };
        let names = COMPONENTS.iter().map(|it| it.name).chain(["cuda-driver"]);
        names
            .filter_map(|name| {
                let request = LibraryRequest::joined(name, &self.library_requests);
                Some((name, toolbox.dependency(&request, consumer).ok()?))
            })
            .collect()
    }

    fn is_cuda_refused(&self) -> bool {
        self.cuda_request.is_none()
    }

    fn program(&self, program: Program) -> Result<Arc<Tool>> {
        let tool = self.detector().program(program, &self.python)?;
        self.note(
            &format!("{program:?}"),
            &tool.version,
            Some(&tool.path),
            &tool.origin,
        );
        Ok(tool)
    }

    fn named_program(&self, name: &str) -> Result<Tool> {
        self.detector().named_program(name, &self.python)
    }

    fn emulator(&self) -> Result<Vec<String>> {
        self.toolbox.emulator(EmulationUse::COMMAND)
    }

    fn emulated_python(&self) -> Result<PathBuf> {
        let user = EmulationUse::COMMAND;
        Ok(self.toolbox.emulated_python(&self.python.abi, user)?.prefix)
    }

    fn processor(&self) -> String {
        processor_traits()
    }

    fn which(&self, name: &str) -> Option<PathBuf> {
        self.detector().env().which(name)
    }
}

impl DependencyLookup for VariantTools<'_> {
    fn describe(&self, name: &str) -> Result<DependencyFacts> {
        if is_cuda_library(name) {
            self.required_toolkit()?;
        }
        Ok(facts_of(&*self.dependency(name)?))
    }

    fn describe_early(&self, name: &str, needs_nvcc: bool) -> Result<DependencyFacts> {
        Ok(facts_of(&*self.find_early(name, needs_nvcc)?))
    }

    fn why_missing(&self, name: &str) -> Result<Option<String>> {
        let error = self.check_available(name).err();
        Ok(error.map(|error| format!("{error:#}")))
    }

    fn program(&self, name: &str, about: OutputIsAbout) -> Result<Invocation> {
        let detector = self.detector();
        let tool = match about {
            OutputIsAbout::WheelsPlatform => detector.platform_program(name, &self.python)?,
            OutputIsAbout::AnyPlatform => detector.named_program(name, &self.python)?,
        };
        Ok(Invocation {
            program: tool.path,
            args: tool.args,
            env: tool.env,
        })
    }

    fn wheel_archs(&self, in_manifest: &[Located]) -> Result<WheelArchs> {
        let toolkit = self.required_toolkit()?;
        Ok(WheelArchs {
            list: self.choose_archs(toolkit, in_manifest)?,
            cuda: toolkit.version.pair(),
        })
    }
}

fn facts_of(found: &Dependency) -> DependencyFacts {
    DependencyFacts {
        version: Some(found.version.to_string()).filter(|version| !version.is_empty()),
        root: Some(found.root.clone()),
        include_dirs: found.include_dirs.clone(),
        library_dirs: found.library_dirs.clone(),
        cxxflags: found.cxxflags(),
        ldflags: found.ldflags(),
        cxx11_abi: found.cxx11_abi,
    }
}
