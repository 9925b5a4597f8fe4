//! Runs CMake's stages through the `cmake` crate, and turns its panics into errors.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::destdir::{CaughtFile, Destdir};
use super::log::{Captured, CmakeLog};
use super::transcript;
use crate::plan::cmake_job::{CmakeJob, JOBS_VARIABLE};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::target::Platform;

/// The variable with which `cmake --install` would make links in place of copies.
const INSTALL_MODE_VARIABLE: &str = "CMAKE_INSTALL_MODE";

/// CMake, set up for one job.
pub struct CmakeRunner<'a> {
    job: &'a CmakeJob,
    env: &'a Env,
    log: CmakeLog,
    destdir: Destdir,
    /// The output of the stages that have succeeded.
    pub printed: String,
}

impl<'a> CmakeRunner<'a> {
    /// Starts the log, and changes this process's environment to the job's.
    pub fn new(job: &'a CmakeJob, env: &'a Env) -> Result<Self> {
        // Projects build their dependencies into their own tree, and then link them from there.
        let destdir = Destdir::in_dir(&job.work_dir);
        destdir.reset(&[
            job.build_dir.clone(),
            job.source.clone(),
            env.cwd().to_owned(),
        ])?;
        set_process_environment(job, env, &destdir);
        Ok(Self {
            job,
            env,
            log: CmakeLog::create(&job.work_dir)?,
            destdir,
            printed: String::new(),
        })
    }

    pub fn configure(&mut self) -> Result<()> {
        // The crate always goes on to build, so it is given a target that builds nothing.
        let mut config = crate_config(self.job);
        config.build_target("help");
        self.run_stage("configure", || {
            config.build();
        })?;
        // The crate announces each command so, and the last one only listed the targets.
        self.printed
            .truncate(self.printed.rfind("running: ").unwrap_or_default());
        Ok(())
    }

    pub fn build(&mut self) -> Result<()> {
        // The project's own install rules may not write into its sources, as an ExternalProject may.
        if self
            .job
            .targets
            .iter()
            .any(|name| name == "install" || name.starts_with("install/"))
        {
            self.destdir
                .reset(std::slice::from_ref(&self.job.build_dir))?;
        }
        let mut config = crate_config(self.job);
        config.always_configure(false).no_build_target(true);
        if self.job.ninja.is_some() {
            // `cross` reads the depfiles, which ninja would delete.
            config.build_arg("-d").build_arg("keepdepfile");
        }
        for target in &self.job.targets {
            config.build_arg(target);
        }
        self.run_stage("build", || {
            config.build();
        })
    }

    /// [`Self::caught_files`], each with its digest.
    pub fn caught_content(&self) -> Vec<(CaughtFile, Option<Digest>)> {
        let with_digest = |file: CaughtFile| {
            let digest = Digest::of_file(&file.path).ok();
            (file, digest)
        };
        self.caught_files().into_iter().map(with_digest).collect()
    }

    /// Runs `cmake --install`, which the crate has no call for. Only `writable` is installed into
    /// directly.
    pub fn install(&mut self, prefix: &Path, writable: &[PathBuf]) -> Result<()> {
        self.destdir.reset(writable)?;
        let job = self.job;
        let mut components: Vec<_> = job.components.iter().map(Some).collect();
        if components.is_empty() {
            components.push(None);
        }
        for component in components {
            let mut command = self.env.command(&job.cmake);
            command.envs(&job.env);
            command.env("DESTDIR", &self.destdir.path);
            command.env_remove(INSTALL_MODE_VARIABLE);
            command.arg("--install").arg(job.build_tree());
            command.arg("--prefix").arg(prefix);
            if let Some(name) = component {
                command.arg("--component").arg(name);
            }
            if !job.strip.is_empty() {
                // CMake strips only what it built. A library that the project merely copies might
                // not survive stripping.
                command.arg("--strip");
            }
            self.run_stage("install", || {
                assert!(command.status().is_ok_and(|status| status.success()));
            })?;
        }
        Ok(())
    }

    /// The files that the last stages would have installed where they may not.
    pub fn caught_files(&self) -> Vec<CaughtFile> {
        self.destdir.caught()
    }

    pub fn warn_of_caught_files(&mut self, files: &[CaughtFile]) {
        if let Some(file) = files.first() {
            self.warn(&not_installed(file));
        }
    }

    /// Adds a message of xbuild's own to [`Self::warnings`].
    pub fn warn(&mut self, message: &str) {
        self.printed.push_str(&format!("warning: {message}\n"));
    }

    /// The part of the output so far that is worth showing after a success.
    pub fn warnings(&self) -> String {
        transcript::warnings(&self.printed)
    }

    /// Runs `work`, which fails by panicking. `verb` names the stage in the error.
    fn run_stage(&mut self, verb: &str, work: impl FnOnce()) -> Result<()> {
        match self.log.capture(work)? {
            Captured::Returned { printed } => {
                self.printed.push_str(&printed);
                Ok(())
            }
            Captured::Panicked { printed, reason } => Err(self.error(verb, &printed, reason)),
        }
    }

    fn error(&self, verb: &str, printed: &str, panic_reason: String) -> anyhow::Error {
        let mut details = transcript::failure(printed);
        if details.is_empty() {
            // The tool did not start, and only the crate knows why.
            details = panic_reason;
        }
        let mut hint = match transcript::hint(printed, &self.job.source) {
            Some(hint) => hint.to_owned(),
            None => format!("the whole log is {}", self.log.path.display()),
        };
        if let Some(file) = self.caught_files().first().filter(|_| verb != "install") {
            hint = format!("{}; {hint}", not_installed(file));
        }
        let message = format!("CMake could not {verb} `{}`\n{details}", self.job.name);
        failure(message, hint)
    }
}

pub fn not_installed(file: &CaughtFile) -> String {
    format!(
        "{} was not installed, because it is outside the project: \
         give the ExternalProject an install prefix in CMake's build tree",
        file.destination.display()
    )
}

/// Sets what the crate takes from nowhere but the environment, and what CMake has to inherit.
fn set_process_environment(job: &CmakeJob, env: &Env, destdir: &Destdir) {
    let jobs = env.get(JOBS_VARIABLE).unwrap_or("1");
    let program_variable = format!("CMAKE_{}", Platform::HOST.rust_triple());

    // SAFETY: this process has one thread.
    unsafe {
        std::env::set_var(program_variable, &job.cmake);
        std::env::set_var("NUM_JOBS", jobs);
        std::env::set_var("CMAKE_BUILD_PARALLEL_LEVEL", jobs);
        std::env::set_var("NINJA_STATUS", transcript::NINJA_STATUS);
        for (name, value) in &job.env {
            std::env::set_var(name, value);
        }
        std::env::remove_var("CARGO_MAKEFLAGS");
        std::env::remove_var(INSTALL_MODE_VARIABLE);
        std::env::set_var("DESTDIR", &destdir.path);
    }
}

/// The crate's settings for `job`, as configuring and building share them.
fn crate_config(job: &CmakeJob) -> cmake::Config {
    // The crate wants a target, but only to tell that it is not cross-compiling.
    let triple = Platform::HOST.rust_triple();
    let generator = if job.ninja.is_some() {
        "Ninja"
    } else {
        "Unix Makefiles"
    };

    let mut config = cmake::Config::new(&job.source);
    config
        .target(&triple)
        .host(&triple)
        .profile(&job.profile)
        .out_dir(&job.work_dir)
        .init_c_cfg(quiet_compiler())
        .init_cxx_cfg(quiet_compiler())
        .generator(generator)
        .configure_arg("--no-warn-unused-cli")
        // The build tool must not configure again by the files' times.
        .define("CMAKE_SUPPRESS_REGENERATION", "ON")
        .define("CMAKE_INSTALL_PREFIX", &job.install_prefix);
    if let Some(ninja) = &job.ninja {
        config.define("CMAKE_MAKE_PROGRAM", ninja);
    }
    // Where these are not defined, the crate puts in flags of its own, among them `-w`.
    for language in ["C", "CXX", "ASM"] {
        config.define(format!("CMAKE_{language}_FLAGS"), "");
    }

    for (name, value) in &job.defines {
        config.define(name, value);
    }
    for arg in &job.args {
        config.configure_arg(arg);
    }
    config
}

/// Settings that keep `cc` silent. The crate asks it for compilers even when they are all defined.
fn quiet_compiler() -> cc::Build {
    let mut build = cc::Build::new();
    build
        .cargo_warnings(false)
        .emit_rerun_if_env_changed(false)
        .inherit_rustflags(false);
    build
}
