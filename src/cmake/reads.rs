//! The files outside the build tree that a build read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::file_api::Model;
use super::{files_below, is_depfile};
use crate::exec::{locate, prerequisites};
use crate::plan::cmake_job::CmakeJob;
use crate::sys::env::Env;
use crate::sys::process::stdout_of;

/// ninja splits a name at these, and may then forget every header of the object.
const ODD_TO_NINJA: [char; 11] = ['\'', '"', '`', '&', '?', '*', ';', '<', '>', '|', '^'];

#[derive(Default, Serialize, Deserialize)]
pub struct Reads {
    /// Sources and headers. The build tool knows exactly what to redo when one changes.
    pub compiled: BTreeSet<PathBuf>,
    /// CMake code, linked libraries, installed files and the inputs of custom commands.
    pub other: BTreeSet<PathBuf>,
    /// ninja misread a dependency file, so it cannot be trusted to recompile.
    pub confuse_ninja: bool,
}

impl Reads {
    pub fn of(job: &CmakeJob, model: &Model, env: &Env) -> Result<Self> {
        let tree = job.build_tree();
        let (mut compiled, mut declared) = (BTreeSet::new(), BTreeSet::new());
        if let Some(ninja) = &job.ninja {
            let ask = |tool: &[&str]| {
                stdout_of(env.command(ninja).current_dir(&tree).arg("-t").args(tool))
            };
            compiled.extend(
                ask(&["deps"])?
                    .lines()
                    .filter_map(|line| line.strip_prefix("    "))
                    .map(String::from),
            );
            // With no rule named, these are the inputs that nothing builds.
            declared.extend(ask(&["targets", "rule"])?.lines().map(String::from));
        }
        let mut confuse_ninja = false;
        for file in files_below(&tree) {
            let text = || anyhow::Ok(String::from_utf8_lossy(&fs_err::read(&file)?).into_owned());
            if is_depfile(&file) || file.ends_with("depend.make") {
                let text = text()?;
                confuse_ninja |= job.ninja.is_some() && text.contains(ODD_TO_NINJA);
                compiled.extend(prerequisites(&text));
            } else if file.ends_with("build.make") {
                declared.extend(prerequisites(&text()?));
            }
        }
        let outside = |path: &Path| {
            locate(&tree.join(path))
                .filter(|path| !path.starts_with(&job.work_dir) && !path.starts_with(&job.staging))
        };
        let mut compiled: BTreeSet<_> = compiled
            .iter()
            .filter_map(|name| outside(Path::new(name)))
            .collect();
        compiled.retain(|path| !model.scripts.contains(path));
        let copied = model.copied.iter().flat_map(|path| files_below(path));
        let other = declared.into_iter().map(PathBuf::from).chain(copied);
        let other = other
            .chain(model.scripts.iter().chain(&model.libraries).cloned())
            .filter_map(|path| outside(&path));
        Ok(Self {
            other: other.filter(|path| !compiled.contains(path)).collect(),
            compiled,
            confuse_ninja,
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.compiled.iter().chain(&self.other)
    }
}
