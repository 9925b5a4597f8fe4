//! Which of the names that a command looked up exist in which of its search directories.
//!
//! This is part of a step's fingerprint, and the search path itself is not. So a new header that hides another
//! causes a rebuild, while a directory that holds nothing the source asks for, such as Python's or CUDA's, does not.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use regex_lite::Regex;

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

/// What a source or header depends on that no dependency file tells.
#[derive(Default, Debug, PartialEq)]
pub struct Hidden {
    /// Names that it tests for, or includes from a parent directory.
    pub probes: Vec<String>,
    /// Files that it has the assembler read.
    pub embeds: Vec<String>,
    pub reads_the_date: bool,
    /// The names in its `#include` lines, whether or not they were followed.
    pub includes: Vec<String>,
    pub is_read_once: bool,
}

impl Hidden {
    pub fn in_text(bytes: &[u8]) -> Self {
        static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^(?:_next|_NEXT)?\s*\(?\s*\\?["<]([^">\\\n]+)"#)
                .expect("the pattern is valid")
        });
        let arguments_of = |marker: &str| -> Vec<String> {
            let rests =
                memchr::memmem::find_iter(bytes, marker).map(|at| &bytes[at + marker.len()..]);
            let rests = rests.map(|rest| String::from_utf8_lossy(&rest[..rest.len().min(512)]));
            rests
                .filter_map(|rest| Some(ARGUMENT.captures(&rest)?[1].to_owned()))
                .collect()
        };
        let positions = |marker| memchr::memmem::find_iter(bytes, marker);
        let upward = positions("../")
            .filter_map(|at| name_in(&bytes[at.checked_sub(1)?..]))
            .collect();
        let after_pragma = |at: usize| {
            [&b"pragma"[..], b"Pragma(\""]
                .iter()
                .any(|it| bytes[..at].trim_ascii_end().ends_with(it))
        };
        Self {
            probes: [
                arguments_of("has_include"),
                arguments_of("HAS_INCLUDE"),
                upward,
            ]
            .concat(),
            embeds: [arguments_of(".incbin"), arguments_of(".include")].concat(),
            includes: positions("include")
                .filter_map(|at| name_in(bytes[at + "include".len()..].trim_ascii_start()))
                .collect(),
            is_read_once: positions("once").any(after_pragma),
            reads_the_date: ["__DATE__", "__TIME__"]
                .iter()
                .any(|name| memchr::memmem::find(bytes, name.as_bytes()).is_some()),
        }
    }
}

/// The name in `"x.h"` or `<x.h>`, if `text` starts with one.
fn name_in(text: &[u8]) -> Option<String> {
    let (_, rest) = text
        .split_first()
        .filter(|(opening, _)| b"\"<".contains(opening))?;
    let length = rest
        .iter()
        .take(512)
        .position(|byte| b"\">\n".contains(byte))?;
    Some(String::from_utf8_lossy(&rest[..length]).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_dependency_files_leave_out() {
        let text =
            br#"#if __has_include( <a/b.h>) || _CCCL_HAS_INCLUDE("c.h") || defined(__has_include)
            #  pragma  once
            #include "../up.h"
            asm(".incbin \"table.bin\""); const char* built = __DATE__;"#;
        let names = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        let expected = Hidden {
            probes: names(&["a/b.h", "c.h", "../up.h"]),
            embeds: names(&["table.bin"]),
            reads_the_date: true,
            includes: names(&["../up.h"]),
            is_read_once: true,
        };
        assert_eq!(Hidden::in_text(text), expected);
    }
}
