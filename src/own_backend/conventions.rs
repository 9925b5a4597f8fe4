//! Tells a backend of the variant's tools and job limit, in each of the ways that backends read them.

use std::path::Path;

use anyhow::Result;

use super::cuda_view::CudaView;
use super::hooks::Hooks;
use super::wrappers::Wrappers;
use crate::plan::backend_job::{BackendJob, CrossBuild};
use crate::plan::cmake_job::JOBS_VARIABLE;
use crate::sys::atomic;

/// The job limit of torch, CMake, numpy's distutils and cargo.
const JOB_LIMITS: [&str; 4] = [
    "MAX_JOBS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "NPY_NUM_BUILD_JOBS",
    "CARGO_BUILD_JOBS",
];
/// The toolkit's directory for torch, meson and CuPy, PyCUDA, and CMake.
const TOOLKIT_ROOTS: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT"];

/// meson names sources by the way from its build directory, so that has to be in the project's.
pub const MESON_BUILD_DIR: &str = ".mesonpy-build";

/// `dir` is for the files that the settings name.
pub fn apply(hooks: &mut Hooks, job: &BackendJob, wrappers: &Wrappers, dir: &Path) -> Result<()> {
    if let Some(cross) = &job.cross {
        for_cross_build(hooks, job, cross, dir)?;
    }
    for (name, value) in &job.env {
        match value {
            Some(value) => hooks.env.set(name, value),
            None => hooks.env.unset(name),
        }
    }

    hooks.program_dirs.push(wrappers.bin_dir.clone());
    // A comparison is to see only what the project asks for, and its kernels on any machine.
    hooks.links_plainly = wrappers.recording.is_some();
    hooks.pretends_gpu = wrappers.recording.is_some() && wrappers.cuda.is_some();
    for (variable, compiler) in [("CC", &job.compilers.c), ("CXX", &job.compilers.cxx)] {
        if let Some(name) = compiler.as_ref().and_then(|it| it.names.first()) {
            // A bare name has no blank to split at, and is the same in every wheel that records it.
            hooks.env.set(variable, name);
            hooks.compilers.insert(variable, name.clone());
        }
    }
    // Projects put ccache in front of the wrappers, of which it knows only the script.
    hooks.env.set("CCACHE_DISABLE", "1");
    if let Some(view) = &wrappers.cuda {
        for_cuda(hooks, view)?;
    }

    let jobs = hooks.env.get(JOBS_VARIABLE).unwrap_or("1").to_owned();
    for name in JOB_LIMITS {
        hooks.env.set(name, &jobs);
    }
    // These two would build in a directory with a random name, which then reaches the binaries.
    let build_dir = wrappers.build_dir.display().to_string();
    let has_build_dir = ["build-dir", "builddir", "skbuild.build-dir"]
        .iter()
        .any(|key| has_setting(hooks, key));
    if !has_build_dir && hooks.env.get("SKBUILD_BUILD_DIR").is_none() {
        // scikit-build-core takes this for a template.
        hooks.env.set(
            "SKBUILD_BUILD_DIR",
            build_dir.replace('{', "{{").replace('}', "}}"),
        );
    }
    if is_meson(hooks) {
        add_setting(hooks, "compile-args", format!("-j{jobs}"));
        if !has_build_dir {
            add_setting(hooks, "build-dir", MESON_BUILD_DIR.to_owned());
        }
    }
    Ok(())
}

fn for_cuda(hooks: &mut Hooks, view: &CudaView) -> Result<()> {
    for name in TOOLKIT_ROOTS {
        hooks.env.set(name, &view.root);
    }
    // CMake and meson take the toolkit to be where nvcc is.
    hooks.program_dirs.insert(0, view.bin_dir());
    hooks.env.set("CUDACXX", "nvcc");
    for (name, dirs) in [
        ("CMAKE_LIBRARY_PATH", view.library_dirs().to_vec()),
        ("CMAKE_INCLUDE_PATH", vec![view.include_dir()]),
    ] {
        let list = std::env::join_paths([dirs, hooks.env.paths(name)].concat())?;
        hooks.env.set(name, list);
    }
    Ok(())
}

fn for_cross_build(
    hooks: &mut Hooks,
    job: &BackendJob,
    cross: &CrossBuild,
    dir: &Path,
) -> Result<()> {
    hooks.machine = Some(cross.machine.clone());
    for (name, command) in [("CC_FOR_BUILD", "cc"), ("CXX_FOR_BUILD", "c++")] {
        if let Some(path) = hooks
            .env
            .which(command)
            .filter(|_| hooks.env.get(name).is_none())
        {
            hooks.env.set(name, path);
        }
    }

    let toolchain_file = dir.join("toolchain.cmake");
    let reaches_own_files = "list(APPEND CMAKE_FIND_ROOT_PATH \"${CMAKE_CURRENT_LIST_DIR}/..\")\n";
    atomic::write(
        &toolchain_file,
        format!("{}{reaches_own_files}", cross.cmake_toolchain),
    )?;
    hooks.env.set("CMAKE_TOOLCHAIN_FILE", toolchain_file);

    if is_meson(hooks) {
        let cross_file = dir.join("cross.ini");
        atomic::write(&cross_file, meson_cross_file(job, cross))?;
        add_setting(
            hooks,
            "setup-args",
            format!("--cross-file={}", cross_file.display()),
        );
    }
    Ok(())
}

fn meson_cross_file(job: &BackendJob, cross: &CrossBuild) -> String {
    let python = job
        .python
        .to_string_lossy()
        .replace('\\', r"\\")
        .replace('\'', r"\'");
    let machine = &cross.machine;
    let family = if machine == "i686" { "x86" } else { machine };
    format!(
        "[binaries]\nar = 'ar'\nstrip = 'strip'\npkg-config = 'pkg-config'\npython = '{python}'\n\n\
         [host_machine]\nsystem = 'linux'\ncpu_family = '{family}'\ncpu = '{machine}'\nendian = 'little'\n"
    )
}

/// Whether the backend takes meson-python's settings. Other backends refuse those.
fn is_meson(hooks: &Hooks) -> bool {
    hooks.backend.package() == "mesonpy"
}

fn has_setting(hooks: &Hooks, key: &str) -> bool {
    hooks.config_settings.iter().any(|(known, _)| known == key)
}

/// The user's values of the same key come later, and so win.
fn add_setting(hooks: &mut Hooks, key: &str, value: String) {
    hooks.config_settings.insert(0, (key.to_owned(), value));
}
