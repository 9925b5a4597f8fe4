//! The discovered dependencies in the build directory's records, as plain paths for other modules.

use std::collections::BTreeSet;
use std::path::PathBuf;

use foldhash::HashSet;

use super::prerequisites;
use crate::exec::db;
use crate::plan::{Discovery, Roots, Step};
use crate::sys::paths::normalize;

/// What some steps turned out to depend on when they last succeeded. Declared inputs may be missing.
#[derive(Default)]
pub struct LastReads {
    /// The files whose content counts.
    pub files: Vec<PathBuf>,
    /// The paths that an observed step touched in any way, if only to find nothing there.
    pub touched: Vec<PathBuf>,
    /// The directories whose list of entries counts.
    pub listed: Vec<PathBuf>,
    /// The directories in which `names` were looked up.
    pub searched: Vec<PathBuf>,
    /// Names such as `sys/types.h`.
    pub names: BTreeSet<String>,
    /// The files that the steps wrote outside the build directory.
    pub written: Vec<PathBuf>,
    /// A step has no record, so nothing is known of it.
    pub lacks_record: bool,
    /// A step could not be observed, so it may have read and written anything.
    pub lacks_observation: bool,
}

impl LastReads {
    pub fn of<'s>(steps: impl IntoIterator<Item = &'s Step>, roots: &Roots) -> Self {
        let mut reads = Self::default();
        // Most steps read the same headers, which are resolved once.
        let [mut files, mut listed, mut searched, mut written] = Default::default();
        for step in steps {
            let Some(record) = db::read(step, roots) else {
                reads.lacks_record = true;
                continue;
            };
            let deps = &record.result.deps;
            add(&mut files, deps.files.iter().map(|it| it.0.as_str()));
            add(&mut written, deps.written_outside().iter().map(|it| &*it.0));
            add(
                &mut searched,
                deps.implicit_search_dirs.iter().map(|it| &**it),
            );
            reads.searched.extend_from_slice(&step.search);
            reads.names.extend(deps.names.iter().map(str::to_owned));
            match &deps.observed {
                Some(Ok(observed)) => {
                    add(&mut files, observed.files_read());
                    add(&mut listed, observed.dirs_listed());
                    reads.touched.extend(observed.all(roots));
                }
                Some(Err(_)) => reads.lacks_observation = true,
                None => {}
            }
        }

        let resolve = |portable: HashSet<String>| -> Vec<PathBuf> {
            let paths = portable.iter().filter_map(|it| roots.resolve(it));
            paths.map(|it| normalize(&it)).collect()
        };
        reads.files = resolve(files);
        reads.listed = resolve(listed);
        reads.searched.extend(resolve(searched));
        reads.written = resolve(written);
        reads
    }
}

/// The files that the step's command read when it last ran here, even if it then failed. There are none
/// if it left no depfile.
pub fn files_in_depfile(step: &Step, roots: &Roots) -> Vec<PathBuf> {
    let Discovery::Depfile(depfile) = &step.discovery else {
        return Vec::new();
    };
    let text = std::fs::read(depfile).unwrap_or_default();
    let names = prerequisites(&String::from_utf8_lossy(&text));
    names.iter().map(|name| roots.source.join(name)).collect()
}

fn add<'p>(known: &mut HashSet<String>, portable_paths: impl Iterator<Item = &'p str>) {
    for path in portable_paths {
        if !known.contains(path) {
            known.insert(path.to_owned());
        }
    }
}
