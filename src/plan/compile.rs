//! What the compile steps of all languages have in common.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::build_target::{BuildTargetContext, module_name};
use super::{CompileCommand, Kind, Planner, Step, languages, starts_with_any, unique, with_suffix};
use crate::detect::{Compiler, CompilerKind};
use crate::manifest::{BuildTargetKind, SourceFile};
use crate::sys::watched::is_script;

/// Variables that change what a compiler makes of the same command.
pub const COMPILER_VARIABLES: [&str; 14] = [
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "GCC_ROOT",
    "G++_ROOT",
    "BINUTILS_ROOT",
    "GCC_COMPARE_DEBUG",
    "CCC_OVERRIDE_OPTIONS",
    "CLANG_NO_DEFAULT_CONFIG",
    "RC_DEBUG_OPTIONS",
    "SDKROOT",
    "MACOSX_DEPLOYMENT_TARGET",
];

/// The lists of directories in which a wrapper script finds programs and modules.
const SEARCH_VARIABLES: [&str; 2] = ["PATH", "PYTHONPATH"];
/// How the variables start that pip, uv and build set for a backend.
const OF_FRONTENDS: [&str; 8] = [
    "PIP_",
    "_PIP_",
    "UV",
    "PEP517_",
    "_PYPROJECT_HOOKS_",
    "VIRTUAL_ENV",
    "PYTHONIOENCODING",
    "PYTHONNOUSERSITE",
];

/// Makes gcc report a system header by the path at which it found it. Otherwise it resolves links,
/// and one that is pointed elsewhere would go unseen.
pub const KEEP_HEADER_PATHS: &str = "-fno-canonical-system-headers";

/// The macro that restricts Python's headers to the stable ABI.
pub const LIMITED_API_MACRO: &str = "Py_LIMITED_API";

impl Planner<'_> {
    /// Completes and adds the step that compiles `source`, and returns the object.
    ///
    /// `compiler` is the one whose preprocessor reads the source, which for nvcc is its host
    /// compiler. `editor_command` is the command for `compile_commands.json`.
    pub(super) fn add_compile_step(
        &mut self,
        context: &BuildTargetContext,
        source: &SourceFile,
        compiler: &Compiler,
        mut step: Step,
        editor_command: Vec<String>,
    ) -> PathBuf {
        self.warn_of_unmapped_file_names(compiler);
        let object = self.object_path(context, source);
        if self.inputs.debug {
            // Debug information names real directories, so that debuggers find the sources.
            step.key.clone_from(&step.command);
            step.key.push(self.roots.source.display().to_string());
        }
        if source.is_python_free {
            // The include path is not keyed, and this is a plainer reason than a change in it.
            step.key.push("python-free".to_owned());
            step.check_reads = Some(super::python_free::refuse_tests_of_its_macros);
        }
        if let Some(headers) = context.precompiled_headers.get(&source.path) {
            step.key.push(headers.key.clone());
        }

        let mut step = self.with_common_settings(context, compiler, step);
        self.bypass_caching_launcher(&mut step);

        self.add(Step {
            kind: Kind::Compile,
            description: self.roots.spell(&source.path),
            outputs: vec![object.clone()],
            cost_grows_with_input: true,
            ..step
        });
        self.plan.compile_commands.push(CompileCommand {
            directory: self.roots.source.clone(),
            file: source.path.clone(),
            output: object.clone(),
            arguments: editor_command,
        });
        object
    }

    /// `step`, with what every run of `compiler` for the build target has in common.
    pub(super) fn with_common_settings(
        &self,
        context: &BuildTargetContext,
        compiler: &Compiler,
        step: Step,
    ) -> Step {
        let mut builder = self.extend_command(step);
        builder.implicit_search_dirs(&compiler.include_dirs);
        builder.inherited_env(&COMPILER_VARIABLES);
        let mut step = Step {
            owner: context.build_target.name.to_string(),
            after: context.after.clone(),
            shows_remarks: context.build_target.precompile == Some(true),
            ..builder.finish()
        };

        // A wrapper script may read any file and any variable. For nvcc there are two programs.
        let program = Path::new(&step.command[0]);
        if is_script(program) || (program != compiler.tool.path && is_script(&compiler.tool.path)) {
            self.observe_wrapper(&mut step);
        }
        step
    }

    /// Makes `step` depend on all that its script may use, short of what differs between any two of a
    /// frontend's isolated builds. Search paths count by what is found in them, as `-I` does.
    fn observe_wrapper(&self, step: &mut Step) {
        step.is_also_observed = true;
        step.inherited_env = self.environment_digests();
        step.inherited_env.retain(|(name, _)| {
            !SEARCH_VARIABLES.contains(&name.as_str()) && !starts_with_any(name, &OF_FRONTENDS)
        });
        for (_, list) in self.variables(&SEARCH_VARIABLES) {
            let dirs = std::env::split_paths(&list);
            step.search
                .extend(dirs.map(|dir| self.roots.source.join(dir)));
        }
    }

    /// Runs an observed compile without ccache or sccache. They do not know all that it reads, and
    /// a hit would hide that from the observer.
    fn bypass_caching_launcher(&mut self, step: &mut Step) {
        let is_cache = |word: &&String| word.ends_with("ccache");
        if let Some(cache) = step
            .launcher
            .iter()
            .find(is_cache)
            .filter(|_| step.is_also_observed)
        {
            self.warn(format!(
                "some compiles do not go through {cache}, which could miss a file that they read: \
                 the compiler is a script, or is given a flag that may name files"
            ));
            step.launcher.clear();
        }
    }

    pub(super) fn object_path(&self, context: &BuildTargetContext, source: &SourceFile) -> PathBuf {
        let stem = self.intermediate_path("objects", &context.build_target.name, &source.path);
        with_suffix(&stem, ".o")
    }

    /// The flags that tell a debug build from a release build.
    pub(super) fn profile_flags(&self) -> Vec<&'static str> {
        if self.inputs.debug {
            vec!["-O0", "-g"]
        } else if self.strips() {
            vec!["-O3", "-DNDEBUG"]
        } else {
            vec!["-O3", "-DNDEBUG", "-g"]
        }
    }

    /// The directories to give `compiler` with `-I`. With CUDA on, they include the toolkit's for
    /// every source. The compiler's own directories are left out, so that they keep their place.
    pub(super) fn compiler_include_dirs(
        &self,
        context: &BuildTargetContext,
        source: &SourceFile,
        compiler: &Compiler,
    ) -> Vec<PathBuf> {
        let mut dirs = context.include_dirs.clone();
        if source.is_python_free {
            dirs = self.without_python(dirs);
        }
        if let Some(toolkit) = self.inputs.toolchain.toolkit() {
            dirs.extend_from_slice(&toolkit.include_dirs);
        }
        dirs.retain(|dir| !compiler.include_dirs.contains(dir));
        unique(dirs)
    }

    /// The build target's include path for a tool that translates. It lacks Python's headers, which
    /// only the translation includes.
    pub(super) fn translator_include_dirs<'c>(
        &self,
        context: &'c BuildTargetContext,
    ) -> Vec<&'c Path> {
        let of_python = &self.inputs.python.include_dirs;
        let dirs = context.include_dirs.iter();
        dirs.filter(|dir| !of_python.contains(dir))
            .map(PathBuf::as_path)
            .collect()
    }

    /// The value of `Py_LIMITED_API`. In an abi3 wheel it holds for all code that Python loads,
    /// since a macro of the full API builds one version's layouts into a library too.
    pub(super) fn limited_api(&self, context: &BuildTargetContext) -> Option<String> {
        let (major, minor) = self.inputs.settings.abi3.as_ref()?.value;
        (!context.linked_into.only_executables).then(|| format!("0x{major:02X}{minor:02X}0000"))
    }

    /// The host compiler's flags that come with the installed libraries in `uses`.
    pub(super) fn dependency_flags(
        &self,
        context: &BuildTargetContext,
        source: &SourceFile,
    ) -> Vec<String> {
        let mut flags = Vec::new();
        let compiler = languages::of(source.kind).linker_driver();
        if compiler == CompilerKind::Cxx && context.linked_into.only_hiding_modules {
            flags.push("-fvisibility=hidden".to_owned());
        }
        for dependency in context.usage.outside() {
            flags.extend_from_slice(dependency.flags_for(compiler));
            if self.inputs.settings.free_threaded {
                flags.extend_from_slice(&dependency.free_threaded_flags);
            }
            if context.usage.has_shared_runtime(dependency)
                || context.build_target.runtime_of.as_ref() == Some(&dependency.name)
            {
                flags.extend_from_slice(&dependency.shared_runtime_flags);
            }
        }
        flags
    }

    /// The `-DNAME=value` flags for `source`. A later table overrides an earlier one, so no macro
    /// is defined twice.
    pub(super) fn define_flags(
        &self,
        context: &BuildTargetContext,
        source: &SourceFile,
    ) -> Vec<String> {
        let build_target = context.build_target;
        let mut defines = IndexMap::new();
        if let Some(version) = self.limited_api(context) {
            defines.insert(LIMITED_API_MACRO.to_owned(), Some(version));
        }
        if build_target.kind == BuildTargetKind::Extension {
            for dependency in context.usage.outside() {
                if let Some(name) = &dependency.extension_name_macro {
                    defines.insert(name.clone(), Some(module_name(build_target)));
                }
            }
        }
        defines.extend(build_target.flags.defines.clone());
        defines.extend(source.flags.defines.clone());

        // A source's `None` takes the build target's definition away.
        defines
            .into_iter()
            .filter_map(|(name, value)| Some(format!("-D{name}={}", value?)))
            .collect()
    }
}
