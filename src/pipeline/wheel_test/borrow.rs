//! Links the distributions of other site directories into a test environment.
//!
//! They are linked beside the wheel, and not just put on `sys.path`, because a run path such as
//! `$ORIGIN/../torch/lib` has to lead to them. The first distribution of each name wins, and the
//! wheel is the first of all, so an older install of the project is never seen.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::environment::Environment;
use super::install::{TopLevel, is_regular_package, module_of_file};
use crate::detect::{Distribution, entries, file_name};
use crate::spec::name::Name;

/// The files of one site directory that may be borrowed, by their paths in it.
struct Lender<'a> {
    site: &'a Path,
    /// The files of the distributions that may not.
    withheld: FileSet,
    /// If given, only these may. Otherwise a file of no distribution may as well.
    offered: Option<FileSet>,
}

#[derive(Default)]
struct FileSet(BTreeSet<PathBuf>);

impl FileSet {
    fn add(&mut self, distribution: &Distribution) {
        self.0.extend(distribution.files());
        self.0.insert(file_name(&distribution.metadata_dir).into());
    }

    /// Whether `path` is one of the files, or a directory above one.
    fn touches(&self, path: &Path) -> bool {
        let next = self.0.range(path.to_owned()..).next();
        next.is_some_and(|file| file.starts_with(path))
    }
}

impl Environment<'_> {
    /// Links what is installed in `sites`, apart from `project`, whose wheel has `top_level`.
    pub fn borrow(&self, sites: &[PathBuf], project: &Name, top_level: &TopLevel) -> Result<()> {
        let mut taken_names = HashSet::from([project.normalized()]);
        for site in sites {
            // A directory that `PYTHONPATH` or a `.pth` file names may be anything, even the source
            // tree. And in this machine's, only some distributions suit another processor.
            let lends_everything =
                file_name(site).ends_with("-packages") && self.tester.emulated.is_none();
            let mut withheld = FileSet::default();
            let mut offered = FileSet::default();
            for distribution in Distribution::all_in(site) {
                let name = distribution.normalized_name();
                if name == project.normalized() {
                    for script in distribution.scripts() {
                        self.write_absent_script(file_name(&script))?;
                    }
                }
                if self.suits(&distribution) && taken_names.insert(name) {
                    self.write_entry_point_scripts(&distribution.entry_points())?;
                    for script in distribution.scripts() {
                        self.borrow_script(&script)?;
                    }
                    if !lends_everything {
                        offered.add(&distribution);
                    }
                } else {
                    withheld.add(&distribution);
                }
            }

            let lender = Lender {
                site,
                withheld,
                offered: (!lends_everything).then_some(offered),
            };
            for path in entries(site) {
                let name = file_name(&path);
                if !top_level
                    .packages
                    .contains(module_of_file(name).unwrap_or(name))
                {
                    lender.lend(Path::new(name), &self.site_dir())?;
                }
            }
        }
        Ok(())
    }

    fn suits(&self, distribution: &Distribution) -> bool {
        self.tester.emulated.is_none()
            || distribution.is_pure()
            || distribution.is_for(self.tester.target.platform.arch)
    }
}

impl Lender<'_> {
    /// Links the file or directory `relative` into `borrower`: whole if it can, else part by part.
    fn lend(&self, relative: &Path, borrower: &Path) -> Result<()> {
        let is_offered = self.offered.as_ref().is_none_or(|it| it.touches(relative));
        if !is_offered || self.withheld.0.contains(relative) || relative.ends_with("__pycache__") {
            return Ok(());
        }

        let (from, to) = (self.site.join(relative), borrower.join(relative));
        let is_taken = to.symlink_metadata().is_ok();
        if !is_taken && !self.withheld.touches(relative) {
            fs_err::create_dir_all(to.parent().unwrap_or(borrower))?;
            return Ok(symlink(from, to)?);
        }
        if is_taken {
            if !from.is_dir() || !to.is_dir() || is_regular_package(&to) {
                return Ok(());
            }
            unfold(&to)?;
        }
        for path in entries(&from) {
            self.lend(&relative.join(file_name(&path)), borrower)?;
        }
        Ok(())
    }
}

/// Turns a link to a directory into a directory of links, so that nothing is added to the original.
fn unfold(dir: &Path) -> Result<()> {
    let Ok(original) = dir.read_link() else {
        return Ok(());
    };
    fs_err::remove_file(dir)?;
    fs_err::create_dir(dir)?;
    for path in entries(&original) {
        symlink(&path, dir.join(file_name(&path)))?;
    }
    Ok(())
}
