//! Globs in `sources` that search the files which a command writes.
//!
//! Those files are not known until it has run. So a glob matches what the last run left, and the
//! build resolves the manifest again if this run leaves others.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::inputs::ProjectFiles;
use super::path_resolver::PathPattern;
use super::place::Located;
use super::settings::SourceKind;

#[derive(Debug, Clone)]
pub struct OutputGlob {
    written: Located,
    pub pattern: PathPattern,
    /// Every file that matched on disk, whoever wrote it.
    on_disk: BTreeSet<PathBuf>,
    /// The files that it gives its build target, or else its stand-in.
    pub sources: BTreeSet<PathBuf>,
}

impl OutputGlob {
    /// Looks at the disk. The glob has no `sources` yet.
    pub(super) fn search(
        written: &Located,
        pattern: PathPattern,
        files: &dyn ProjectFiles,
    ) -> Result<Self> {
        Ok(Self {
            written: written.clone(),
            on_disk: matches_on_disk(&pattern, files)?,
            pattern,
            sources: BTreeSet::new(),
        })
    }

    pub(super) fn on_disk(&self) -> impl Iterator<Item = &PathBuf> {
        self.on_disk.iter()
    }

    /// What lets a build target be planned while the glob matches nothing. It is named as the glob
    /// is, and is never compiled.
    pub(super) fn stand_in(&self) -> Located<PathBuf> {
        let glob = self.pattern.glob().map_or("", |it| it.as_str());
        let mut path = self.pattern.base().join(glob);
        if SourceKind::of(&path).is_none() {
            path.add_extension("c");
        }
        self.written.place.holding(path)
    }

    /// Whether files have come or gone since the manifest was resolved.
    pub fn is_outdated(&self, files: &dyn ProjectFiles) -> Result<bool> {
        Ok(matches_on_disk(&self.pattern, files)? != self.on_disk)
    }

    /// Fails if the glob matches no source. Call this once its commands have run.
    pub fn require_sources(&self) -> Result<()> {
        if !self.sources.contains(&*self.stand_in()) {
            return Ok(());
        }
        Err(self.written.error(
            format!("no command wrote a source that matches `{}`", self.written),
            "correct the glob, or the command",
        ))
    }
}

fn matches_on_disk(pattern: &PathPattern, files: &dyn ProjectFiles) -> Result<BTreeSet<PathBuf>> {
    let found = pattern
        .glob()
        .map(|it| files.glob_outputs(pattern.base(), it));
    Ok(found.transpose()?.into_iter().flatten().collect())
}
