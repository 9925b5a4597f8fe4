//! Takes from a workspace what outlasts it: the wheel, the libraries that it needs, and a report.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::workspace::Workspace;
use super::wrappers::{Event, Wrappers};
use crate::binary::elf::Elf;
use crate::detect::file_name;
use crate::exec::Observation;
use crate::manifest::SourceKind;
use crate::package::tree::is_tagged_extension_module;
use crate::package::{Wheel, is_library_name};
use crate::plan::backend_job::{BackendDirs, BackendJob};
use crate::recording::Recording;
use crate::sys::lists::unique;
use crate::sys::paths::relative;

/// The directories whose sources are not expected in a wheel.
const SIDE_DIRS: [&str; 9] = [
    "bench",
    "benchmarks",
    "doc",
    "docs",
    "example",
    "examples",
    "test",
    "testing",
    "tests",
];

/// What is known of how a backend built its wheel. Paths are relative to the project.
#[derive(Default, Serialize, Deserialize)]
pub struct BackendReport {
    pub wheel_name: String,
    /// The portable paths of the lasting directories in which links looked for libraries.
    pub library_dirs: Vec<String>,
    /// The project's sources and libraries that failed to build, without failing the backend.
    pub failures: Vec<PathBuf>,
    /// A library of the wheel that was neither linked by the wrappers nor in the checkout.
    pub unexplained_library: Option<String>,
    /// One of the project's native sources, and one of those for CUDA.
    pub native_source: Option<PathBuf>,
    pub cuda_source: Option<PathBuf>,
    /// The user's files that the backend wrote, through a link or by an absolute path. A
    /// comparison builds from a copy, far from the user's files, so it gets all absolute paths.
    pub written: Vec<PathBuf>,
    /// The objects and libraries of the user's own builds that the backend used.
    pub reused: Vec<PathBuf>,
    /// In a build for a comparison, the files of the copy that the backend wrote anew.
    #[serde(default)]
    pub rewritten: Vec<PathBuf>,
}

impl BackendReport {
    /// The report of the variant whose build directory is `build_dir`.
    pub fn read(build_dir: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&fs_err::read(
            BackendDirs(build_dir).report(),
        )?)?)
    }
}

/// Fills the job's output directory from the wheel at `path`.
pub fn collect(
    path: &Path,
    job: &BackendJob,
    workspace: &Workspace,
    wrappers: &Wrappers,
    observation: Option<&Observation>,
    reused: &[&PathBuf],
) -> Result<()> {
    let roots = &job.setting.roots;
    let dirs = BackendDirs(&roots.build);
    let wheel =
        Wheel::read(path, 1).with_context(|| format!("{} built a bad wheel", job.backend.name))?;
    unpack(&wheel, &dirs.members())?;
    keep_needed_libraries(&dirs)?;

    if let Some(dir) = wrappers.recording.clone() {
        Recording { dir }.note_futile_edits()?;
    }

    let events = wrappers.events();
    let in_project = |path: &Path| relative(&workspace.original, path);

    let report = BackendReport {
        wheel_name: wheel.name().to_string(),
        library_dirs: Vec::from_iter(
            lasting_library_dirs(&events, workspace, &dirs)
                .iter()
                .map(|it| roots.portable(it)),
        ),
        failures: failures(&events, workspace)
            .iter()
            .map(|it| in_project(it))
            .collect(),
        unexplained_library: unexplained_library(&wheel, &events, workspace),
        native_source: first_source(workspace, |_| true),
        cuda_source: first_source(workspace, |kind| kind == SourceKind::Cuda),
        written: match (observation, &wrappers.recording) {
            (None, _) => Vec::new(),
            (Some(observation), None) => workspace.written_by(observation, roots),
            (Some(observation), Some(_)) => {
                let written = observation.paths.written_outside.iter();
                written
                    .filter_map(|(path, _)| roots.resolve(path))
                    .collect()
            }
        },
        reused: reused.iter().map(|it| in_project(it)).collect(),
        rewritten: match wrappers.recording {
            Some(_) => workspace.rewritten_files().map(in_project).collect(),
            None => Vec::new(),
        },
    };
    Ok(fs_err::write(
        dirs.report(),
        serde_json::to_string_pretty(&report)?,
    )?)
}

fn unpack(wheel: &Wheel, dir: &Path) -> Result<()> {
    for member in wheel.members.iter() {
        let path = dir.join(&member.path);
        fs_err::create_dir_all(path.parent().unwrap_or(dir))?;
        let mut file = fs_err::File::create(&path)?;
        io::copy(&mut member.content.open()?, &mut file)?;
        file.set_permissions(PermissionsExt::from_mode(member.mode()))?;
    }
    Ok(())
}

/// Scripts often build a library beside the extension, and leave it to auditwheel to put it in.
fn keep_needed_libraries(dirs: &BackendDirs) -> Result<()> {
    let members = files_below(&dirs.members());
    let mut known: HashSet<_> = members.iter().map(|it| file_name(it).to_string()).collect();
    let mut pending: Vec<_> = members
        .iter()
        .filter(|it| !file_name(it).ends_with(".py"))
        .flat_map(|it| needed_by(it))
        .collect();

    let mut built = files_below(&dirs.work());
    // The toolkit's view has links to libraries that stay where they are.
    let work = fs_err::canonicalize(dirs.work())?;
    built.retain(|it| {
        is_library_name(file_name(it))
            && it.canonicalize().is_ok_and(|real| real.starts_with(&work))
    });
    while let Some(name) = pending.pop() {
        let library = built.iter().find(|it| *file_name(it) == name);
        if let Some(library) = library.filter(|_| known.insert(name.clone())) {
            fs_err::create_dir_all(dirs.libraries())?;
            fs_err::copy(library, dirs.libraries().join(&name))?;
            pending.extend(needed_by(library));
        }
    }
    Ok(())
}

fn files_below(dir: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    entries
        .filter(|it| !it.file_type().is_dir())
        .map(|it| it.into_path())
        .collect()
}

/// The file names of the libraries that a binary needs. Any other file needs none.
fn needed_by(path: &Path) -> Vec<String> {
    let read = || anyhow::Ok(Elf::parse(&fs_err::File::open(path)?)?.linking()?.needed);
    let needed = read().unwrap_or_default();
    needed
        .iter()
        .map(|name| file_name(Path::new(name)).to_string())
        .collect()
}

fn lasting_library_dirs(
    events: &[Event],
    workspace: &Workspace,
    dirs: &BackendDirs,
) -> Vec<PathBuf> {
    let named = events.iter().flat_map(|event| match event {
        Event::Linked { library_dirs, .. } => &library_dirs[..],
        _ => &[],
    });
    let work = dirs.work();
    let lasting = named.filter_map(|dir| match workspace.original_of(dir) {
        // What the copy only links to is still there afterwards.
        Some(original) => {
            (dir.canonicalize().ok()? == original.canonicalize().ok()?).then_some(original)
        }
        None => Some(dir.clone()),
    });
    let is_stubs = |dir: &Path| dir.ends_with("stubs");
    let mut lasting =
        unique(lasting.filter(|dir| dir.is_dir() && !dir.starts_with(&work) && !is_stubs(dir)));
    lasting.sort();
    lasting
}

/// What failed to compile or link, without the probes that scripts write for themselves.
fn failures(events: &[Event], workspace: &Workspace) -> Vec<PathBuf> {
    let states = &workspace.copied.states;
    let failed = events.iter().filter_map(|event| match event {
        Event::CompileFailed(source) => {
            let source = workspace.original_of(source)?;
            let is_projects =
                states.contains_key(&source) || states.contains_key(&source.with_extension("pyx"));
            is_projects.then_some(source)
        }
        Event::LinkFailed(library) => workspace
            .original_of(library)
            .filter(|it| is_tagged_extension_module(file_name(it))),
        Event::Linked { .. } => None,
    });
    let mut failed = unique(failed);
    failed.sort();
    failed
}

fn unexplained_library(wheel: &Wheel, events: &[Event], workspace: &Workspace) -> Option<String> {
    if events.iter().any(|it| {
        matches!(
            it,
            Event::Linked {
                is_shared: true,
                ..
            }
        )
    }) {
        return None;
    }
    let in_checkout: HashSet<_> = workspace.files().filter_map(Path::file_name).collect();
    let mut paths = wheel.members.iter().map(|member| Path::new(&member.path));
    let unexplained = paths.find(|it| {
        is_library_name(file_name(it))
            && it
                .file_name()
                .is_some_and(|name| !in_checkout.contains(name))
    });
    unexplained.map(|it| it.display().to_string())
}

/// The first of the project's sources whose kind `is_wanted`, apart from tests and examples.
fn first_source(workspace: &Workspace, is_wanted: impl Fn(SourceKind) -> bool) -> Option<PathBuf> {
    let sources = workspace
        .files()
        .filter(|it| SourceKind::of(it).is_some_and(&is_wanted));
    let sources = sources.filter_map(|it| it.strip_prefix(&workspace.original).ok());
    sources.filter(|it| !is_aside(it)).min().map(Path::to_owned)
}

/// Whether a path in the project is among its tests, examples or documentation.
pub fn is_aside(path: &Path) -> bool {
    path.iter()
        .any(|part| SIDE_DIRS.iter().any(|it| part == *it))
}
