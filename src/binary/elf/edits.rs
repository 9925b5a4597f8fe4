//! The changes that can be made to what a file asks of the loader.

use std::collections::{BTreeMap, BTreeSet};

use super::linking::Linking;

/// Changes to a file's `Linking`. The default changes nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Edits {
    /// The new SONAME.
    pub soname: Option<String>,
    /// Needed libraries to rename, from the old name to the new.
    pub rename: BTreeMap<String, String>,
    /// Needed libraries to drop, along with the versions needed from them.
    pub remove: BTreeSet<String>,
    /// The new search path.
    pub search_path: Option<SearchPath>,
}

/// Directories that replace both a file's RPATH and its RUNPATH. An empty list leaves neither.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum SearchPath {
    /// An RPATH comes before `LD_LIBRARY_PATH`, and also serves the libraries that the file loads.
    Rpath(Vec<String>),
    /// A RUNPATH comes after `LD_LIBRARY_PATH`, and serves only the file itself.
    Runpath(Vec<String>),
}

impl Edits {
    /// What `linking` becomes after these edits.
    pub fn applied_to(&self, linking: &Linking) -> Linking {
        let mut result = linking.clone();
        if self.soname.is_some() {
            result.soname.clone_from(&self.soname);
        }

        result.needed.retain(|name| !self.remove.contains(name));
        for name in &mut result.needed {
            self.rename_library(name);
        }
        let needs = &mut result.version_needs;
        needs.retain(|need| !self.remove.contains(&need.library));
        for need in needs {
            self.rename_library(&mut need.library);
        }

        match &self.search_path {
            Some(SearchPath::Rpath(directories)) => {
                result.rpath = join_search_path(directories);
                result.runpath = None;
            }
            Some(SearchPath::Runpath(directories)) => {
                result.rpath = None;
                result.runpath = join_search_path(directories);
            }
            None => {}
        }
        result
    }

    fn rename_library(&self, name: &mut String) {
        if let Some(new_name) = self.rename.get(name) {
            name.clone_from(new_name);
        }
    }
}

fn join_search_path(directories: &[String]) -> Option<String> {
    if directories.is_empty() {
        return None;
    }
    Some(directories.join(":"))
}
