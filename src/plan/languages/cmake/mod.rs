//! `[[tool.xbuild.cmake]]`: one step, with hints that make CMake choose what xbuild chose.

pub mod job;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::job::{CmakeJob, Harvest, JOBS_VARIABLE, PACKAGES_DIR, is_cmake_variable};
use super::cuda::for_host_compiler;
use super::{Exports, Generator};
use crate::detect::{CompilerKind, Program, Tool, ToolkitLayout, is_not_found};
use crate::manifest::{CmakeProject, Located};
use crate::plan::compile::COMPILER_VARIABLES;
use crate::plan::{
    Cost, DATA_DIR, DIST_INFO_DIR, Discovery, Kind, Planner, Role, Step, Threads, platform, unique,
};
use crate::sys::paths::member_path;
use crate::sys::process::shell_line;

/// The directories of the wheel's `.data` that a CMakeLists can install into.
const DATA_SCHEMES: [&str; 3] = ["scripts", "data", "headers"];

pub struct Cmake;

impl Generator for Cmake {
    fn add_steps(&self, planner: &mut Planner) -> Result<()> {
        for project in &planner.inputs.settings.cmake {
            planner.cmake(project)?;
        }
        Ok(())
    }

    fn exports(&self, planner: &Planner, name: &Located) -> Result<Option<Exports>> {
        let projects = &planner.inputs.settings.cmake;
        let Some(project) = projects.iter().find(|project| project.name == *name) else {
            return Ok(None);
        };
        let prefix = planner.cmake_prefix(project);
        Ok(Some(Exports {
            name: project.name.to_string(),
            include_dirs: vec![prefix.join("include")],
            after: vec![prefix],
            sources: Vec::new(),
            library_dirs: planner.cmake_library_dirs(project),
            uses: Vec::new(),
            // Whether its static libraries need the C++ runtime is not known until they are built.
            linker_driver: CompilerKind::Cxx,
        }))
    }
}

#[derive(Default)]
struct Hints {
    defines: Vec<(String, String)>,
    tools: Vec<PathBuf>,
}

impl Hints {
    fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        self.defines.push((name.into(), value.to_string()));
    }
}

impl Planner<'_> {
    fn cmake(&mut self, project: &CmakeProject) -> Result<()> {
        let (inputs, tree) = (self.inputs, self.cmake_tree(project));
        // The maps are left out of the key: they exist so that the result is the same wherever the roots are.
        let keyed = CmakeJob {
            tools: Vec::new(),
            ..self.cmake_job(project, &[])?
        };
        let steering = inputs
            .env
            .iter()
            .filter(|(name, _)| is_cmake_variable(name));
        let key = serde_json::to_string_pretty(&keyed)?
            .lines()
            .map(|line| line.trim().to_owned())
            .collect::<Vec<_>>();
        let key = key
            .into_iter()
            .chain(steering.map(|(name, value)| format!("{name}={value}")));

        let job = CmakeJob {
            inputs: self.cmake_inputs(project),
            ..self.cmake_job(project, &self.cmake_prefix_maps())?
        };
        let job_file = job.deps_file.with_extension("json");
        self.plan
            .texts
            .push((job_file.clone(), serde_json::to_string_pretty(&job)?));
        self.add(Step {
            kind: Kind::Cmake,
            description: job.name.clone(),
            owner: job.name,
            command: vec![
                inputs.xbuild.display().to_string(),
                "__cmake".to_owned(),
                self.roots.spell(&job_file),
            ],
            key: key.map(|word| self.roots.portable_text(&word)).collect(),
            env: self.variables(&COMPILER_VARIABLES),
            tools: job.tools,
            inputs: job.inputs,
            trees: vec![tree.clone()],
            discovery: Discovery::JsonList(job.deps_file),
            // Some projects write the same text into their sources whenever they are configured.
            may_rewrite_inputs: true,
            prints_failing_command: true,
            threads: Threads::Variable(JOBS_VARIABLE),
            cost: Cost::guess(120.0, 800),
            ..Step::default()
        });
        self.ship(
            &tree.join(PACKAGES_DIR),
            String::new(),
            Role::Tree,
            &project.place,
        );
        self.ship(
            &tree.join("metadata"),
            DIST_INFO_DIR.to_owned(),
            Role::Tree,
            &project.place,
        );
        for dir in DATA_SCHEMES {
            self.ship(
                &tree.join(dir),
                member_path(DATA_DIR, dir),
                Role::Tree,
                &project.place,
            );
        }
        Ok(())
    }

    fn cmake_job(&self, project: &CmakeProject, prefix_maps: &[String]) -> Result<CmakeJob> {
        let (inputs, tree) = (self.inputs, self.cmake_tree(project));
        let cmake = self.program(Program::CMake, &project.place)?;
        let mut hints = Hints {
            tools: cmake.files.clone(),
            ..Hints::default()
        };
        self.hint_compilers(&mut hints, prefix_maps)?;
        self.hint_cuda_libraries(&mut hints)?;
        self.hint_nvcc(&mut hints, &cmake, prefix_maps)?;
        self.hint_python(&mut hints);
        for (name, value) in platform::cmake_defines(inputs.target, project.collect.is_empty()) {
            hints.set(name, value);
        }
        self.hint_project(&mut hints, &tree);
        hints.defines.extend(project.defines.clone());
        let strip = inputs
            .toolchain
            .compiler(CompilerKind::C)?
            .strip
            .clone()
            .filter(|_| !inputs.debug);
        let strip_flags = platform::strip_tool_flags(inputs.target.platform.os)
            .iter()
            .map(ToString::to_string);
        let collect = project
            .collect
            .iter()
            .map(|(glob, dir)| (glob.as_str().to_owned(), PathBuf::from(dir)));
        Ok(CmakeJob {
            name: project.name.to_string(),
            source: project.source.clone(),
            work_dir: project
                .build_dir
                .parent()
                .unwrap_or(&project.build_dir)
                .to_owned(),
            staging: tree,
            install_prefix: self.cmake_prefix(project),
            profile: if inputs.debug { "Debug" } else { "Release" }.to_owned(),
            defines: hints.defines,
            args: project.args.clone(),
            env: inputs
                .python
                .interpreter
                .env
                .iter()
                .chain(&cmake.env)
                .cloned()
                .chain(project.env.clone())
                .collect(),
            targets: project.targets.clone(),
            cmake: cmake.path.clone(),
            ninja: inputs
                .toolchain
                .program(Program::Ninja)
                .ok()
                .map(|ninja| ninja.path.clone()),
            strip: strip
                .map(|strip| strip.argv().into_iter().chain(strip_flags).collect())
                .unwrap_or_default(),
            harvest: if project.collect.is_empty() {
                Harvest::Install
            } else {
                Harvest::Collect(collect.collect())
            },
            tools: unique(hints.tools),
            site_dirs: inputs
                .python
                .site_dirs
                .iter()
                .map(|site| site.path.clone())
                .collect(),
            inputs: Vec::new(),
            deps_file: self
                .roots
                .build
                .join("jobs")
                .join(format!("{}.read", project.name)),
        })
    }

    /// CMake declares none beforehand, so they are all of its sources and all that has been generated.
    fn cmake_inputs(&self, project: &CmakeProject) -> Vec<PathBuf> {
        let written = self.plan.texts.iter().map(|(path, _)| path);
        let made = self.plan.graph.steps.iter().flat_map(|step| &step.outputs);
        let generated = written
            .chain(made)
            .filter(|path| path.starts_with(&self.inputs.dirs.generated));
        let own = self
            .inputs
            .project_files
            .iter()
            .filter(|path| path.starts_with(&project.source));
        own.chain(generated).cloned().collect()
    }

    fn cmake_tree(&self, project: &CmakeProject) -> PathBuf {
        self.roots
            .build
            .join("installed")
            .join(project.name.as_str())
    }

    fn cmake_prefix(&self, project: &CmakeProject) -> PathBuf {
        self.cmake_tree(project)
            .join(member_path(PACKAGES_DIR, project.dest_dir()))
    }

    /// Where its libraries may be: on disk, and in the wheel.
    fn cmake_library_dirs(&self, project: &CmakeProject) -> Vec<(PathBuf, String)> {
        let dest = project.dest_dir();
        let dirs = match project.collect.is_empty() {
            true => vec![member_path(dest, "lib"), dest.to_owned()],
            false => unique(project.collect.iter().map(|(_, dir)| dir.clone())),
        };
        dirs.into_iter()
            .map(|dir| {
                (
                    self.cmake_tree(project)
                        .join(member_path(PACKAGES_DIR, &dir)),
                    dir,
                )
            })
            .collect()
    }

    /// CMake gives compilers absolute paths, so every root needs its map.
    fn cmake_prefix_maps(&self) -> Vec<String> {
        let map = |(name, root): (&str, &Path)| {
            format!(
                "-ffile-prefix-map={}={}",
                root.display(),
                name.trim_matches(['<', '>'])
            )
        };
        self.roots
            .iter()
            .rev()
            .filter(|_| !self.inputs.debug)
            .map(map)
            .collect()
    }

    fn hint_compilers(&self, hints: &mut Hints, prefix_maps: &[String]) -> Result<()> {
        let (inputs, env) = (self.inputs, self.inputs.env);
        let mut link_flags = Vec::new();
        for (language, name, variable) in [
            (CompilerKind::C, "C", "CFLAGS"),
            (CompilerKind::Cxx, "CXX", "CXXFLAGS"),
        ] {
            let compiler = match inputs.toolchain.compiler(language) {
                // CMake says so if the project needs one.
                Err(error) if language == CompilerKind::Cxx && is_not_found(&error) => continue,
                found => found?,
            };
            let target_flags = platform::target_flags(&compiler, inputs.target);
            let own = [env.words("CPPFLAGS")?, env.words(variable)?].concat();
            let flags = [
                &compiler.compile_flags[..],
                &target_flags,
                prefix_maps,
                &own,
            ]
            .concat();
            hints.set(
                format!("CMAKE_{name}_COMPILER"),
                compiler.tool.argv().join(";"),
            );
            hints.set(
                format!("CMAKE_{name}_COMPILER_LAUNCHER"),
                self.launcher(&compiler).as_cmake_list(),
            );
            hints.set(format!("CMAKE_{name}_FLAGS"), shell_line(flags));
            hints.tools.extend(compiler.tool.files.iter().cloned());
            link_flags.clone_from(&compiler.link_flags);
        }
        link_flags.extend(env.words("LDFLAGS")?);
        for kind in ["EXE", "SHARED", "MODULE"] {
            hints.set(
                format!("CMAKE_{kind}_LINKER_FLAGS"),
                shell_line(&link_flags),
            );
        }
        hints.set("CMAKE_POSITION_INDEPENDENT_CODE", "ON");
        hints.set("CMAKE_INSTALL_LIBDIR", "lib");
        Ok(())
    }

    fn hint_cuda_libraries(&self, hints: &mut Hints) -> Result<()> {
        let Some(toolkit) = self.inputs.toolchain.toolkit() else {
            return Ok(());
        };
        hints.set("CUDAToolkit_ROOT", toolkit.root.display());
        hints.set("CUDA_TOOLKIT_ROOT_DIR", toolkit.root.display());
        // NVIDIA's wheels hold no unversioned names, which are all that FindCUDAToolkit looks for.
        for dir in toolkit
            .library_dirs
            .iter()
            .filter(|_| toolkit.layout == ToolkitLayout::Pip)
        {
            let mut files = self
                .inputs
                .files
                .glob(dir, &glob::Pattern::new("lib*.so.*")?)?;
            files.sort();
            for file in files {
                let file_name = file.file_name().unwrap_or_default().to_string_lossy();
                let Some((name, _)) = file_name["lib".len()..].split_once(".so.") else {
                    continue;
                };
                hints.set(format!("CUDA_{name}_LIBRARY"), file.display());
                if name == "cudart" {
                    hints.set("CUDA_CUDART", file.display());
                }
            }
        }
        Ok(())
    }

    fn hint_nvcc(&self, hints: &mut Hints, cmake: &Tool, prefix_maps: &[String]) -> Result<()> {
        let (toolchain, env) = (self.inputs.toolchain, self.inputs.env);
        let Some(toolkit) = toolchain.toolkit() else {
            return Ok(());
        };
        let Some(nvcc) = &toolkit.nvcc else {
            return Ok(());
        };
        let archs = toolchain.cuda_archs(&[])?;
        // Older releases of CMake refuse `90a` or `100f`, so there nvcc is told directly.
        let has_variants = archs
            .iter()
            .any(|(arch, _)| arch.nvcc_name().ends_with(char::is_alphabetic));
        let gencodes =
            (has_variants && cmake.version.pair() < (4, 1)).then(|| archs.gencode_flags());
        let own = [env.words("CUDAFLAGS")?, env.words("TORCH_NVCC_FLAGS")?].concat();
        let host = toolchain.cuda_host_compiler(&own)?;
        let for_host = host
            .compile_flags
            .iter()
            .map(|flag| for_host_compiler(flag));
        // NVIDIA's wheels have `lib` where nvcc looks for `lib64`.
        let library_dirs = toolkit
            .library_dirs
            .iter()
            .map(|dir| format!("-L{}", dir.display()));
        hints.set("CMAKE_CUDA_COMPILER", nvcc.path.display());
        hints.set("CMAKE_CUDA_HOST_COMPILER", host.tool.path.display());
        hints.set(
            "CMAKE_CUDA_COMPILER_LAUNCHER",
            self.nvcc_launcher(&host).as_cmake_list(),
        );
        hints.set(
            "CMAKE_CUDA_ARCHITECTURES",
            if gencodes.is_some() {
                "OFF".to_owned()
            } else {
                archs.cmake()
            },
        );
        hints.set("TORCH_CUDA_ARCH_LIST", &archs);
        hints.set(
            "CMAKE_CUDA_FLAGS",
            shell_line(
                for_host
                    .chain(library_dirs)
                    .chain(gencodes.into_iter().flatten())
                    .chain(own),
            ),
        );
        // To identify nvcc, CMake splits the general flags at every blank, even one in a quoted path.
        for profile in ["RELEASE", "RELWITHDEBINFO", "MINSIZEREL"] {
            let maps = prefix_maps.iter().map(|map| for_host_compiler(map));
            hints.set(format!("CMAKE_CUDA_FLAGS_{profile}_INIT"), shell_line(maps));
        }
        hints
            .tools
            .extend(nvcc.files.iter().chain(&host.tool.files).cloned());
        Ok(())
    }

    fn hint_python(&self, hints: &mut Hints) {
        let python = self.inputs.python;
        for module in ["Python", "Python3", "PYTHON"] {
            hints.set(
                format!("{module}_EXECUTABLE"),
                python.interpreter.executable.display(),
            );
            hints.defines.extend(
                python
                    .include_dirs
                    .first()
                    .map(|dir| (format!("{module}_INCLUDE_DIR"), dir.display().to_string())),
            );
        }
        let sites = python
            .site_dirs
            .iter()
            .map(|site| site.path.display().to_string());
        hints.set("CMAKE_PREFIX_PATH", sites.collect::<Vec<_>>().join(";"));
    }

    /// The variables that a CMakeLists written for scikit-build-core reads.
    fn hint_project(&self, hints: &mut Hints, tree: &Path) {
        let (inputs, metadata) = (self.inputs, &self.inputs.settings.metadata);
        let abi3 = inputs.settings.abi3.as_ref();
        let suffix = platform::extension_suffix(inputs.python, abi3.is_some());
        let release: Vec<_> = metadata
            .version
            .release()
            .iter()
            .take(4)
            .map(ToString::to_string)
            .collect();
        hints.set("SKBUILD", 2);
        hints.set(
            "SKBUILD_STATE",
            if inputs.editable { "editable" } else { "wheel" },
        );
        hints.set("SKBUILD_PROJECT_NAME", metadata.name.escaped());
        hints.set("SKBUILD_PROJECT_VERSION", release.join("."));
        hints.set("SKBUILD_PROJECT_VERSION_FULL", &metadata.version);
        hints.set(
            "SKBUILD_SOABI",
            suffix.trim_start_matches('.').trim_end_matches(".so"),
        );
        hints.set(
            "SKBUILD_SABI_COMPONENT",
            abi3.map_or("", |_| "Development.SABIModule"),
        );
        hints.set(
            "SKBUILD_SABI_VERSION",
            abi3.map(|oldest| format!("{}.{}", oldest.0, oldest.1))
                .unwrap_or_default(),
        );
        for dir in DATA_SCHEMES {
            hints.set(
                format!("SKBUILD_{}_DIR", dir.to_uppercase()),
                tree.join(dir).display(),
            );
        }
        hints.set("SKBUILD_PLATLIB_DIR", tree.join(PACKAGES_DIR).display());
        hints.set("SKBUILD_METADATA_DIR", tree.join("metadata").display());
        hints.set(
            "SKBUILD_NULL_DIR",
            self.roots.build.join("discarded").display(),
        );
    }
}
