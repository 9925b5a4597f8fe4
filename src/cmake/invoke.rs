//! Runs CMake's stages through the `cmake` crate, and turns its panics into errors.

use anyhow::Result;

use super::log::{Captured, CmakeLog};
use super::transcript;
use crate::plan::cmake_job::{CmakeJob, JOBS_VARIABLE};
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::target::Platform;

/// Variables with which `cmake --install` would write elsewhere, or make links in place of copies.
const INSTALL_VARIABLES: [&str; 2] = ["DESTDIR", "CMAKE_INSTALL_MODE"];

/// CMake, set up for one job.
pub struct CmakeRunner<'a> {
    job: &'a CmakeJob,
    env: &'a Env,
    log: CmakeLog,
    /// The output of the last configure stage, and of the stages that succeeded after it.
    printed: String,
}

impl<'a> CmakeRunner<'a> {
    /// Starts the log, and changes this process's environment to the job's.
    pub fn new(job: &'a CmakeJob, env: &'a Env) -> Result<Self> {
        set_process_environment(job, env);
        Ok(Self {
            job,
            env,
            log: CmakeLog::create(&job.work_dir)?,
            printed: String::new(),
        })
    }

    pub fn configure(&mut self) -> Result<()> {
        // A project that is configured twice should show its warnings once.
        self.printed.clear();

        // The crate always goes on to build, so it is given a target that has nothing to do.
        let idle_target = if self.job.ninja.is_some() {
            "build.ninja"
        } else {
            "cmake_check_build_system"
        };
        let mut config = crate_config(self.job);
        config.build_target(idle_target);
        self.run_stage("configure", || {
            config.build();
        })
    }

    pub fn build(&mut self) -> Result<()> {
        let mut config = crate_config(self.job);
        config.always_configure(false).no_build_target(true);
        if self.job.ninja.is_some() {
            // ninja's own log of headers is not enough: it misreads names that hold a quote or an
            // ampersand.
            config.build_arg("-d").build_arg("keepdepfile");
        }
        for target in &self.job.targets {
            config.build_arg(target);
        }
        self.run_stage("build", || {
            config.build();
        })
    }

    /// Runs `cmake --install`, which the crate has no call for.
    pub fn install(&mut self) -> Result<()> {
        let job = self.job;
        let mut command = self.env.command(&job.cmake);
        for name in INSTALL_VARIABLES {
            command.env_remove(name);
        }
        command.envs(&job.env);
        command.arg("--install").arg(job.build_tree());
        if !job.strip.is_empty() {
            // CMake strips only what it built. A library that the project merely copies might not
            // survive stripping.
            command.arg("--strip");
        }
        self.run_stage("install", || {
            assert!(command.status().is_ok_and(|status| status.success()));
        })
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
        let hint = match transcript::hint(printed, &self.job.source) {
            Some(hint) => hint.to_owned(),
            None => format!("the whole log is {}", self.log.path.display()),
        };
        let message = format!("CMake could not {verb} `{}`\n{details}", self.job.name);
        failure(message, hint)
    }
}

/// Sets what the crate takes from nowhere but the environment, and what CMake has to inherit.
fn set_process_environment(job: &CmakeJob, env: &Env) {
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
        for name in INSTALL_VARIABLES {
            std::env::remove_var(name);
        }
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
