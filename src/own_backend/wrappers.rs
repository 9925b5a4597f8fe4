//! The scripts that stand for the variant's compilers on a backend's `PATH`.
//!
//! `CC="xbuild cc gcc"` would not do: torch takes its first word for the compiler, and scripts run
//! `g++` and `nvcc` by name.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::cuda_view::CudaView;
use super::workspace::Workspace;
use crate::plan::Roots;
use crate::plan::backend_job::{BackendJob, Compilers};
use crate::sys::atomic;
use crate::sys::paths::relative;
use crate::sys::process::shell_line;

pub struct Wrappers {
    pub bin_dir: PathBuf,
    pub cuda: Option<CudaView>,
    /// A directory for a backend that can be told where to build.
    pub build_dir: PathBuf,
    /// The directory of the recording, if the build is one of a comparison.
    pub recording: Option<PathBuf>,
    events_file: PathBuf,
}

/// What every wrapper reads.
#[derive(Serialize, Deserialize)]
pub struct WrapperSettings {
    pub compilers: Compilers,
    /// The directories of the wrappers, which the real compilers must not have on their `PATH`.
    pub wrapper_dirs: Vec<PathBuf>,
    pub cuda_include_dir: Option<PathBuf>,
    pub cuda_library_dirs: Vec<PathBuf>,
    /// As the job's, but of the copy.
    pub roots: Roots,
    /// Each directory with what binaries call it. The last that matches counts.
    pub prefix_maps: Vec<(PathBuf, String)>,
    pub keeps_debug_info: bool,
    pub events_file: PathBuf,
    pub recording: Option<PathBuf>,
}

/// Something that a wrapper has seen, and that bears on the wheel.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Linked {
        is_shared: bool,
        library_dirs: Vec<PathBuf>,
    },
    CompileFailed(PathBuf),
    /// The link of this shared library failed.
    LinkFailed(PathBuf),
}

impl Wrappers {
    pub fn install(
        job: &BackendJob,
        workspace: &Workspace,
        dir: &Path,
        recording: Option<PathBuf>,
    ) -> Result<Self> {
        let compilers = &job.compilers;
        let nvcc = compilers
            .nvcc
            .as_ref()
            .and_then(|it| it.compiler.command.first());
        let cuda = job.cuda.as_ref().zip(nvcc);
        let cuda =
            cuda.map(|(files, nvcc)| CudaView::create(files, Path::new(nvcc), dir.join("cuda")));
        let wrappers = Self {
            bin_dir: dir.join("bin"),
            cuda: cuda.transpose()?,
            build_dir: dir.join("build"),
            recording,
            events_file: dir.join("events.jsonl"),
        };
        let settings_file = dir.join("wrappers.json");
        atomic::write(
            &settings_file,
            serde_json::to_string(&wrappers.settings(job, workspace, dir))?,
        )?;

        let xbuild = std::env::current_exe()?;
        let wrap = |dir: &Path, name: &str| {
            let words = [
                xbuild.as_path(),
                Path::new("__compiler"),
                &settings_file,
                Path::new(name),
                Path::new("--"),
            ];
            write_script(&dir.join(name), &words)
        };
        for name in compilers
            .c
            .iter()
            .chain(&compilers.cxx)
            .flat_map(|it| &it.names)
        {
            wrap(&wrappers.bin_dir, name)?;
        }
        if let Some(view) = &wrappers.cuda {
            wrap(&view.bin_dir(), "nvcc")?;
        }
        for (name, path) in &job.binutils {
            write_script(&wrappers.bin_dir.join(name), &[path])?;
        }
        for name in ["python", "python3"] {
            write_script(&wrappers.bin_dir.join(name), &[&job.python])?;
        }
        if job.keeps_debug_info {
            write_script(&wrappers.bin_dir.join("strip"), &[Path::new("true")])?;
        }
        Ok(wrappers)
    }

    fn settings(&self, job: &BackendJob, workspace: &Workspace, dir: &Path) -> WrapperSettings {
        let mut roots = Roots::new(&workspace.project, dir);
        let mut prefix_maps = vec![(dir.to_owned(), "build".to_owned())];
        for (copy, original) in workspace.levels() {
            roots = roots.with_part_of_checkout(copy);
            let shown = if job.debug {
                original.to_owned()
            } else {
                relative(&workspace.project, copy)
            };
            let shown = Some(shown.display().to_string()).filter(|it| !it.is_empty());
            prefix_maps.push((copy.to_owned(), shown.unwrap_or(".".to_owned())));
        }
        // Those of the checkout are the original's, which no compile names.
        let installed = job
            .setting
            .roots
            .iter()
            .filter(|(name, _)| !name.starts_with("<source>") && *name != "<build>");
        for (name, path) in installed {
            roots = roots.with(name, path);
            if !job.debug {
                prefix_maps.push((path.to_owned(), name.replace(['<', '>'], "")));
            }
        }
        prefix_maps.sort_by_key(|(path, _)| path.components().count());

        let cuda = self.cuda.as_ref();
        WrapperSettings {
            compilers: job.compilers.clone(),
            wrapper_dirs: cuda
                .map(CudaView::bin_dir)
                .into_iter()
                .chain([self.bin_dir.clone()])
                .collect(),
            cuda_include_dir: cuda.map(CudaView::include_dir),
            cuda_library_dirs: cuda.into_iter().flat_map(CudaView::library_dirs).collect(),
            roots,
            prefix_maps,
            keeps_debug_info: job.keeps_debug_info,
            events_file: self.events_file.clone(),
            recording: self.recording.clone(),
        }
    }

    /// What the wrappers have seen so far.
    pub fn events(&self) -> Vec<Event> {
        let text = std::fs::read_to_string(&self.events_file).unwrap_or_default();
        text.lines().flat_map(serde_json::from_str).collect()
    }
}

impl Event {
    pub fn append_to(&self, file: &Path) -> Result<()> {
        // One write to a file in append mode keeps the lines of concurrent commands apart.
        let mut file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(file)?;
        Ok(file.write_all(format!("{}\n", serde_json::to_string(self)?).as_bytes())?)
    }
}

/// Writes a script that becomes `command`, followed by its own arguments.
fn write_script(path: &Path, command: &[&Path]) -> Result<()> {
    let words = shell_line(command.iter().map(|word| word.to_string_lossy()));
    atomic::write(path, format!("#!/bin/sh\nexec {words} \"$@\"\n"))?;
    Ok(fs_err::set_permissions(
        path,
        PermissionsExt::from_mode(0o755),
    )?)
}
