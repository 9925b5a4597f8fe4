//! Which of the names that a command looked up exist in which of its search directories.
//!
//! This is part of a step's fingerprint, and the search path itself is not. So a new header that hides another
//! causes a rebuild, while a directory that holds nothing the source asks for, such as Python's or CUDA's, does not.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use crate::sys::fingerprints::Signature;
use crate::sys::memo::Memo;

pub type Listing = Arc<HashSet<OsString>>;

/// The entries of directories. One is read again only if it has changed.
#[derive(Default)]
pub struct Listings(Memo<Signature, Listing>);

impl Listings {
    pub fn of(&self, dir: &Path) -> Listing {
        let now = SystemTime::now();
        let Ok(signature) = Signature::of(dir) else {
            return Listing::default();
        };
        let entries = || {
            std::fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name())
        };
        let read = || Arc::new(entries().collect());
        if signature.settled_before(now) {
            self.0.get(&signature, read)
        } else {
            read()
        }
    }
}

/// Names grouped by their first component, which rules out most directories at a glance.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Names(Vec<(String, Vec<String>)>);

impl Names {
    pub fn new(names: BTreeSet<String>) -> Self {
        let mut groups = std::collections::BTreeMap::<String, Vec<String>>::new();
        for name in names {
            groups
                .entry(name.split('/').next().unwrap_or_default().to_owned())
                .or_default()
                .push(name);
        }
        Self(groups.into_iter().collect())
    }

    /// Those that exist below `dir`. `read` holds files that are known to, which spares listing most directories.
    pub fn found_in<'a>(
        &'a self,
        dir: &Path,
        read: &HashSet<&OsStr>,
        list: impl Fn(&Path) -> Listing,
    ) -> Vec<&'a str> {
        let (top, mut below, mut path) = (list(dir), HashMap::default(), OsString::new());
        let prefix = dir.join("");
        let may_exist =
            |first: &str| ["..", ".", ""].contains(&first) || top.contains(OsStr::new(first));
        let mut exists = |name: &'a str| {
            let Some((parent, file)) = name.rsplit_once('/') else {
                return true;
            };
            path.clear();
            path.extend([prefix.as_os_str(), name.as_ref()]);
            read.contains(&*path)
                || below
                    .entry(parent)
                    .or_insert_with(|| list(&dir.join(parent)))
                    .contains(OsStr::new(file))
        };
        let candidates = self
            .0
            .iter()
            .filter(|(first, _)| may_exist(first))
            .flat_map(|(_, group)| group);
        candidates
            .map(String::as_str)
            .filter(|name| exists(name))
            .collect()
    }
}
