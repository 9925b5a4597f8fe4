//! Calls the `cmake` crate, and keeps its habits from reaching the user.

use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use anyhow::Result;

use super::transcript;
use crate::plan::cmake_job::{CmakeJob, JOBS_VARIABLE};
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::target::Platform;

pub struct Cmake<'a> {
    job: &'a CmakeJob,
    env: &'a Env,
    /// Holds all that was printed, of which the user is shown only a part.
    log: PathBuf,
    printed: String,
}

impl<'a> Cmake<'a> {
    pub fn new(job: &'a CmakeJob, env: &'a Env) -> Result<Self> {
        let jobs = env.get(JOBS_VARIABLE).unwrap_or("1");
        // SAFETY: this process has one thread. The crate takes these settings from nowhere but the environment.
        unsafe {
            std::env::set_var(
                format!("CMAKE_{}", Platform::HOST.rust_triple()),
                &job.cmake,
            );
            std::env::set_var("NUM_JOBS", jobs);
            std::env::set_var("CMAKE_BUILD_PARALLEL_LEVEL", jobs);
            std::env::set_var("NINJA_STATUS", transcript::NINJA_STATUS);
            job.env
                .iter()
                .for_each(|(name, value)| std::env::set_var(name, value));
            ["CARGO_MAKEFLAGS", "DESTDIR", "CMAKE_INSTALL_MODE"]
                .iter()
                .for_each(|name| std::env::remove_var(name));
        }
        let log = job.work_dir.join("cmake.log");
        fs_err::create_dir_all(&job.work_dir)?;
        fs_err::write(&log, "")?;
        Ok(Self {
            job,
            env,
            log,
            printed: String::new(),
        })
    }

    pub fn configure(&mut self) -> Result<()> {
        self.printed.clear();
        // The crate always goes on to build, so it is given a target that has nothing to do.
        let idle = if self.job.ninja.is_some() {
            "build.ninja"
        } else {
            "cmake_check_build_system"
        };
        let mut config = self.config();
        self.stage("configure", || drop(config.build_target(idle).build()))
    }

    pub fn build(&mut self) -> Result<()> {
        let mut config = self.config();
        config.always_configure(false).no_build_target(true);
        if self.job.ninja.is_some() {
            // Its own record of headers is not enough: it misreads names that hold a quote or an ampersand.
            config.build_arg("-d").build_arg("keepdepfile");
        }
        for target in &self.job.targets {
            config.build_arg(target);
        }
        self.stage("build", || drop(config.build()))
    }

    /// CMake strips only what it built. A library that the project merely copies may not survive stripping.
    pub fn install(&mut self) -> Result<()> {
        let job = self.job;
        let mut command = self.env.command(&job.cmake);
        command
            .env_remove("DESTDIR")
            .env_remove("CMAKE_INSTALL_MODE")
            .envs(&job.env);
        command
            .arg("--install")
            .arg(job.build_tree())
            .args((!job.strip.is_empty()).then_some("--strip"));
        self.stage("install", || {
            assert!(command.status().is_ok_and(|status| status.success()))
        })
    }

    pub fn warnings(&self) -> String {
        transcript::warnings(&self.printed)
    }

    fn config(&self) -> cmake::Config {
        let job = self.job;
        let mut config = cmake::Config::new(&job.source);
        // The crate wants a target, but only to tell that it is not cross-compiling.
        let triple = Platform::HOST.rust_triple();
        config
            .target(&triple)
            .host(&triple)
            .profile(&job.profile)
            .out_dir(&job.work_dir);
        config
            .init_c_cfg(quiet_compiler())
            .init_cxx_cfg(quiet_compiler());
        config.generator(if job.ninja.is_some() {
            "Ninja"
        } else {
            "Unix Makefiles"
        });
        config
            .configure_arg("--no-warn-unused-cli")
            .define("CMAKE_INSTALL_PREFIX", &job.install_prefix);
        if let Some(ninja) = &job.ninja {
            config.define("CMAKE_MAKE_PROGRAM", ninja);
        }
        // Where these are not defined the crate puts in flags of its own, among them `-w`.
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

    /// Runs `work`, which fails by panicking, with all its output going to the log.
    fn stage(&mut self, verb: &str, work: impl FnOnce()) -> Result<()> {
        let log = fs_err::OpenOptions::new().append(true).open(&self.log)?;
        let start = log.metadata()?.len() as usize;
        let hook = panic::take_hook();
        panic::set_hook(Box::new(|_| {}));
        let outcome = with_output_to(log.as_fd(), || panic::catch_unwind(AssertUnwindSafe(work)));
        panic::set_hook(hook);
        let printed =
            String::from_utf8_lossy(fs_err::read(&self.log)?.get(start..).unwrap_or_default())
                .into_owned();
        let Err(payload) = outcome? else {
            self.printed.push_str(&printed);
            return Ok(());
        };
        let mut shown = transcript::failure(&printed);
        if shown.is_empty() {
            // The tool did not start, and only the crate knows why.
            let reason = payload
                .downcast_ref::<String>()
                .and_then(|text| text.trim().lines().next());
            shown = reason.unwrap_or_default().to_owned();
        }
        let hint = transcript::hint(&printed, &self.job.source).map_or(
            format!("the whole log is {}", self.log.display()),
            String::from,
        );
        Err(failure(
            format!("CMake could not {verb} `{}`\n{shown}", self.job.name),
            hint,
        ))
    }
}

/// The crate asks `cc` for compilers even when they are all defined.
fn quiet_compiler() -> cc::Build {
    let mut build = cc::Build::new();
    build
        .cargo_warnings(false)
        .emit_rerun_if_env_changed(false)
        .inherit_rustflags(false);
    build
}

fn with_output_to<T>(file: BorrowedFd, work: impl FnOnce() -> T) -> io::Result<T> {
    let redirect = |to: [BorrowedFd; 2]| {
        io::stdout().flush()?;
        for (stream, file) in [libc::STDOUT_FILENO, libc::STDERR_FILENO]
            .into_iter()
            .zip(to)
        {
            // SAFETY: both descriptors are open, and the standard streams stay so.
            if unsafe { libc::dup2(file.as_raw_fd(), stream) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    };
    let (stdout, stderr) = (
        io::stdout().as_fd().try_clone_to_owned()?,
        io::stderr().as_fd().try_clone_to_owned()?,
    );
    redirect([file, file])?;
    let result = work();
    redirect([stdout.as_fd(), stderr.as_fd()])?;
    Ok(result)
}
