//! Finds the files outside the build tree that a build read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::build_tree::{files_below, is_depfile, read_lossy};
use super::file_api::Model;
use crate::exec::{locate, prerequisites};
use crate::plan::cmake_job::CmakeJob;
use crate::sys::env::Env;
use crate::sys::process::stdout_of;

/// ninja splits a name in a depfile at these, and may then forget every header of the object.
const MISREAD_BY_NINJA: [char; 11] = ['\'', '"', '`', '&', '?', '*', ';', '<', '>', '|', '^'];

/// The files that a build read, by their absolute paths. No file is in both sets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FilesRead {
    /// Sources and headers. The build tool knows exactly what to redo when one changes.
    pub compiled: BTreeSet<PathBuf>,
    /// CMake code, linked libraries, installed files and the inputs of custom commands.
    pub other: BTreeSet<PathBuf>,
    /// Whether ninja was given a depfile that it misreads, and so cannot be trusted to recompile.
    pub has_names_ninja_misreads: bool,
}

impl FilesRead {
    /// Gathers the files from the build tool's records and from CMake's `model`, after a build.
    pub fn collect(job: &CmakeJob, model: &Model, env: &Env) -> Result<Self> {
        let tree = job.build_tree();
        let mut listed = ListedInputs::default();
        if let Some(ninja) = &job.ninja {
            listed.add_from_ninja(ninja, &tree, env)?;
        }
        listed.add_from_make_syntax(&tree)?;

        let locate_outside = |name: &Path| {
            locate(&tree.join(name))
                .filter(|path| !path.starts_with(&job.work_dir) && !path.starts_with(&job.staging))
        };
        // A file that configuring reads too takes more than a recompile, so it belongs in `other`.
        let compiled: BTreeSet<_> = listed
            .compiled
            .iter()
            .filter_map(|name| locate_outside(Path::new(name)))
            .filter(|path| !model.scripts.contains(path))
            .collect();

        let declared = listed.declared.into_iter().map(PathBuf::from);
        let installed = model.copied.iter().flat_map(|path| files_below(path));
        let other = declared
            .chain(installed)
            .chain(model.scripts.iter().cloned())
            .chain(model.libraries.iter().cloned())
            .filter_map(|name| locate_outside(&name))
            .filter(|path| !compiled.contains(path))
            .collect();

        Ok(Self {
            compiled,
            other,
            has_names_ninja_misreads: job.ninja.is_some() && listed.has_names_ninja_misreads,
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.compiled.iter().chain(&self.other)
    }
}

/// The inputs as the build tool names them: absolute, or relative to the build tree.
#[derive(Default)]
struct ListedInputs {
    /// The files that compilers reported reading.
    compiled: BTreeSet<String>,
    /// The files that rules name as their inputs.
    declared: BTreeSet<String>,
    /// Whether a depfile holds a character of `MISREAD_BY_NINJA`.
    has_names_ninja_misreads: bool,
}

impl ListedInputs {
    fn add_from_ninja(&mut self, ninja: &Path, tree: &Path, env: &Env) -> Result<()> {
        let run_tool =
            |tool: &[&str]| stdout_of(env.command(ninja).current_dir(tree).arg("-t").args(tool));

        // Each object's line is followed by an indented line for each file that it depends on.
        let deps = run_tool(&["deps"])?;
        let names = deps.lines().filter_map(|line| line.strip_prefix("    "));
        self.compiled.extend(names.map(String::from));

        // With no rule named, this lists the inputs that nothing builds.
        let sources = run_tool(&["targets", "rule"])?;
        self.declared.extend(sources.lines().map(String::from));
        Ok(())
    }

    /// Adds the prerequisites in the tree's depfiles and Makefiles.
    fn add_from_make_syntax(&mut self, tree: &Path) -> Result<()> {
        for file in files_below(tree) {
            if is_depfile(&file) || file.ends_with("depend.make") {
                let text = read_lossy(&file)?;
                self.has_names_ninja_misreads |= text.contains(MISREAD_BY_NINJA);
                self.compiled.extend(prerequisites(&text));
            } else if file.ends_with("build.make") {
                self.declared.extend(prerequisites(&read_lossy(&file)?));
            }
        }
        Ok(())
    }
}
