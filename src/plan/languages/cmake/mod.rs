//! `[[tool.xbuild.cmake]]`: one step for each project, which runs `xbuild __cmake` on a job file.
//!
//! `job` is that file's format. `hints` holds the defines that make CMake choose the tools that
//! xbuild chose. `cuda`, `platform` and `cross` add those for CUDA, for the target's system and for
//! a cross build, and `uses` those for libraries. `overrides` holds the user's own settings, from
//! which `flags` takes the ones that add to xbuild's.

mod cross;
mod cuda;
mod flags;
mod hints;
pub mod job;
mod overrides;
mod platform;
mod uses;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::hints::Hints;
use self::job::{CmakeJob, Harvest, JOBS_VARIABLE, PACKAGES_DIR};
use super::{Exports, Generator};
use crate::detect::{CompilerKind, Program};
use crate::manifest::{CmakeProject, Located, Scheme};
use crate::plan::platform::strip_tool_flags;
use crate::plan::{
    Cost, DATA_DIR, DIST_INFO_DIR, Discovery, JOBS_DIR, Kind, Planner, Role, Roots, Step, Threads,
};
use crate::sys::lists::unique;
use crate::sys::paths::member_path;

/// The directories of the wheel's `.data` that a CMakeLists can install into.
const DATA_SCHEMES: [&str; 3] = ["scripts", "data", "headers"];
/// The directory of the staging tree that stands for the wheel's `.dist-info`.
const METADATA_DIR: &str = "metadata";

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
            uses: planner.outside_names(&project.uses),
            // Whether its static libraries need the C++ runtime is not known until they are built.
            linker_driver: CompilerKind::Cxx,
        }))
    }
}

impl Planner<'_> {
    fn cmake(&mut self, project: &CmakeProject) -> Result<()> {
        for warning in self.cmake_overrides(project)?.warnings {
            self.warn(warning);
        }
        let key = self.cmake_key(project)?;
        let prefix_maps = self.cmake_prefix_maps()?;
        let job = self.cmake_job(project, &prefix_maps)?;
        let compiler = self.inputs.toolchain.compiler(CompilerKind::C)?;
        if let Some(runtime) = &compiler.shared_cxx_runtime {
            self.record_cxx_runtime(runtime);
        }
        let job_file = job.report_file.with_extension("json");
        self.plan
            .texts
            .push((job_file.clone(), serde_json::to_string_pretty(&job)?));
        if self.is_linux_cross_build() {
            let path = self.job_path(project, "cmake");
            self.plan
                .texts
                .push((path, cross::TOOLCHAIN_FILE.to_owned()));
        }

        self.add_opaque(Step {
            kind: Kind::Cmake,
            description: job.name.clone(),
            // Side by side, the variants would only wait for each other's compiles in `xbuild cc`.
            shared_work: Some(job.name.clone()),
            owner: job.name,
            command: vec![
                self.inputs.xbuild.display().to_string(),
                "__cmake".to_owned(),
                self.roots.spell(&job_file),
            ],
            key,
            tools: job.tools,
            after: [self.generated_outputs(), self.cmake_prerequisites(project)?].concat(),
            trees: vec![job.staging],
            discovery: Discovery::ObservesItself(job.report_file),
            prints_failing_command: true,
            threads: Threads::Variable(JOBS_VARIABLE),
            cost: Cost::guess(120.0, 800),
            ..Step::default()
        });

        let staging = self.cmake_staging(project);
        let schemes = DATA_SCHEMES.map(|dir| (dir, member_path(DATA_DIR, dir)));
        let others = [
            (PACKAGES_DIR, String::new()),
            (METADATA_DIR, DIST_INFO_DIR.to_owned()),
        ];
        for (dir, in_wheel) in others.into_iter().chain(schemes) {
            self.ship(&staging.join(dir), in_wheel, Role::Tree, &project.place);
        }
        Ok(())
    }

    /// The step's cache key: the job with portable paths.
    fn cmake_key(&self, project: &CmakeProject) -> Result<Vec<String>> {
        // Prefix maps exist so that the result is the same wherever the roots are, and tools count
        // by their content. So neither is in the key.
        let job = CmakeJob {
            tools: Vec::new(),
            roots: Roots::default(),
            ..self.cmake_job(project, &[])?
        };
        let job = serde_json::to_string_pretty(&job)?;
        let lines = job
            .lines()
            .map(|line| self.roots.portable_text(line.trim()));
        Ok(lines.collect())
    }

    fn cmake_job(&self, project: &CmakeProject, prefix_maps: &[String]) -> Result<CmakeJob> {
        let inputs = self.inputs;
        let cmake = self.program(Program::CMake, &project.place)?;
        let staging = self.cmake_staging(project);
        let mut overrides = self.cmake_overrides(project)?;

        let mut hints = Hints {
            tools: cmake.files.clone(),
            ..Hints::default()
        };
        hints.env.extend(
            inputs
                .python
                .interpreter
                .env
                .iter()
                .chain(&cmake.env)
                .cloned(),
        );
        self.hint_compilers(&mut hints, prefix_maps)?;
        self.hint_cuda_libraries(&mut hints)?;
        let nvcc_flags = &overrides.compile_flags["CUDA"];
        self.hint_nvcc(&mut hints, &cmake, nvcc_flags, prefix_maps)?;
        self.hint_python(&mut hints, &cmake);
        self.hint_platform(&mut hints, project)?;
        self.hint_project(&mut hints, &staging);
        self.hint_uses(&mut hints, project)?;

        // The user has the last word.
        hints.env.extend(project.env.clone());
        flags::add_users_flags(&mut hints, &mut overrides, project)?;
        if let Some(users) = overrides.take("CMAKE_PREFIX_PATH") {
            let ours = hints.get("CMAKE_PREFIX_PATH").to_owned();
            hints.set_parts("CMAKE_PREFIX_PATH", ";", [users, ours]);
        }
        hints.defines.extend(overrides.defines);

        let ninja = inputs.toolchain.program(Program::Ninja).ok();
        let ninja = ninja.filter(|_| !overrides.wants_make);
        Ok(CmakeJob {
            name: project.name.to_string(),
            source: project.source.clone(),
            build_dir: self.roots.build.clone(),
            work_dir: work_dir(project).to_owned(),
            staging,
            install_prefix: self.cmake_prefix(project),
            discarded: self.discarded_dir(),
            packages: inputs.settings.packages.clone(),
            profile: if inputs.debug { "Debug" } else { "Release" }.to_owned(),
            defines: hints.defines,
            generated: self.files_for_build_tree(project)?,
            args: overrides.args,
            env: hints.env,
            targets: project.targets.clone(),
            components: project.components.clone(),
            cmake: cmake.path.clone(),
            ninja: ninja.map(|ninja| ninja.path.clone()),
            strip: self.strip_command()?,
            harvest: harvest(project),
            tools: unique(hints.tools),
            site_dirs: inputs
                .python
                .site_dirs
                .paths()
                .map(Path::to_owned)
                .collect(),
            interpreter_site_dirs: self.interpreter_only_site_dirs(),
            roots: self.roots.clone(),
            report_file: self.job_path(project, "observed"),
        })
    }

    /// The path and text of each rendered file that the table's `generated` names.
    fn files_for_build_tree(&self, project: &CmakeProject) -> Result<Vec<(PathBuf, String)>> {
        let with_text = |path: &Located| {
            let mut rendered = self.inputs.settings.generated.iter();
            let Some(file) = rendered.find(|it| it.path.as_ref() == Some(path)) else {
                let message = format!("no `template` or `header` has the `path` {path}");
                return Err(path.error(message, "name the file as that table does"));
            };
            Ok((path.as_str().into(), file.text.clone()))
        };
        project.generated.iter().map(with_text).collect()
    }

    /// A file through which xbuild and its child talk about a project.
    fn job_path(&self, project: &CmakeProject, suffix: &str) -> PathBuf {
        self.roots
            .build
            .join(JOBS_DIR)
            .join(format!("{}.{suffix}", project.name))
    }

    /// The command that strips the binary named after it. Empty if binaries are to stay whole.
    fn strip_command(&self) -> Result<Vec<String>> {
        let compiler = self.inputs.toolchain.compiler(CompilerKind::C)?;
        let Some(strip) = compiler.strip.as_ref().filter(|_| self.strips()) else {
            return Ok(Vec::new());
        };
        let flags = strip_tool_flags(self.inputs.target.platform.os)
            .iter()
            .map(ToString::to_string);
        Ok(strip.argv().into_iter().chain(flags).collect())
    }

    /// What the steps so far generate, which a CMake project may read.
    fn generated_outputs(&self) -> Vec<PathBuf> {
        let generators = self
            .plan
            .graph
            .steps
            .iter()
            .filter(|it| it.kind == Kind::Generate);
        generators
            .flat_map(|step| step.all_outputs())
            .cloned()
            .collect()
    }

    /// The directory that receives a project's results, with one directory for each scheme.
    fn cmake_staging(&self, project: &CmakeProject) -> PathBuf {
        self.roots
            .build
            .join("installed")
            .join(project.name.as_str())
    }

    /// The directory for what is installed and does not ship.
    fn discarded_dir(&self) -> PathBuf {
        self.roots.build.join("discarded")
    }

    /// The project's `CMAKE_INSTALL_PREFIX`.
    fn cmake_prefix(&self, project: &CmakeProject) -> PathBuf {
        self.cmake_staging(project)
            .join(staged_path(project, project.dest_dir()))
    }

    /// Where a project's libraries may be: on disk, and in the wheel.
    fn cmake_library_dirs(&self, project: &CmakeProject) -> Vec<(PathBuf, String)> {
        let dest = project.dest_dir();
        let in_wheel = if project.collect.is_empty() {
            vec![member_path(dest, "lib"), dest.to_owned()]
        } else {
            unique(project.collect.iter().map(|(_, dir)| dir.clone()))
        };
        let staging = self.cmake_staging(project);
        in_wheel
            .into_iter()
            .map(|dir| (staging.join(staged_path(project, &dir)), dir))
            .collect()
    }

    /// The flags that keep this machine's directories out of `__FILE__`. CMake gives compilers
    /// absolute paths, so every root needs one.
    fn cmake_prefix_maps(&mut self) -> Result<Vec<String>> {
        let toolchain = self.inputs.toolchain;
        let mut compilers = vec![toolchain.compiler(CompilerKind::C)?];
        compilers.extend(toolchain.compiler(CompilerKind::Cxx));
        if toolchain.toolkit().is_some_and(|it| it.nvcc.is_some()) {
            compilers.extend(toolchain.cuda_host_compiler(&self.inputs.env.words("CUDAFLAGS")?));
        }
        for compiler in &compilers {
            self.warn_of_unmapped_file_names(compiler);
        }
        if self.inputs.debug || !compilers.iter().all(|it| it.maps_file_names) {
            return Ok(Vec::new());
        }
        let flag = |(name, root): (&str, &Path)| {
            format!(
                "-ffile-prefix-map={}={}",
                root.display(),
                name.replace(['<', '>'], "")
            )
        };
        Ok(self.roots.iter().rev().map(flag).collect())
    }
}

/// The directory that holds a project's build tree, and what the child keeps between runs.
fn work_dir(project: &CmakeProject) -> &Path {
    project.build_dir.parent().unwrap_or(&project.build_dir)
}

/// The path in the staging directory of `dir`, a directory of the project's scheme.
fn staged_path(project: &CmakeProject, dir: &str) -> String {
    let scheme_dir = match project.scheme {
        Scheme::Packages => PACKAGES_DIR,
        Scheme::Scripts => "scripts",
        Scheme::Data => "data",
        Scheme::Headers => "headers",
    };
    member_path(scheme_dir, dir)
}

fn harvest(project: &CmakeProject) -> Harvest {
    if project.collect.is_empty() {
        return Harvest::Install;
    }
    let patterns = project
        .collect
        .iter()
        .map(|(glob, dir)| (glob.as_str().to_owned(), staged_path(project, dir).into()));
    Harvest::Collect(patterns.collect())
}
