//! Whether a needed library is copied, by the policy and the user's options, and under what name.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::loader::ExternalLibrary;
use crate::loader::outside::{OutsideReason, framework_dir, never_copied};
use crate::loader::policy::{Level, Policy};
use crate::manifest::{NvidiaLibraries, RepairOptions};
use crate::spec::nvidia::Component;
use crate::sys::digest::Digest;
use crate::sys::error::usage;
use crate::sys::glob::{self, Glob, Wildcards};

/// How many hexadecimal digits of its digest a copy has in its name.
const HASH_DIGITS: usize = 8;

/// The globs of `--exclude` or of `--only`.
pub struct LibraryGlobs {
    flag: &'static str,
    globs: Vec<Glob>,
}

impl LibraryGlobs {
    pub fn new(flag: &'static str, patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            Glob::new(pattern).map_err(|error| {
                usage(
                    format!("{flag} `{pattern}` is not a valid pattern: {}", error.msg),
                    "write it like 'libfoo*'",
                )
            })
        };
        let globs = patterns.iter().map(compile).collect::<Result<_>>()?;
        Ok(Self { flag, globs })
    }

    /// Whether any glob matches a library's name or path.
    pub fn matches(&self, name: &str) -> bool {
        self.globs.iter().any(|glob| matches_library(glob, name))
    }

    fn matches_file(&self, library: &ExternalLibrary) -> bool {
        spellings(library).iter().any(|name| self.matches(name))
    }

    /// A warning for each glob that matches none of `names`.
    fn unmatched<'n>(&self, names: impl Iterator<Item = &'n String> + Clone) -> Vec<String> {
        let flag = self.flag;
        self.globs
            .iter()
            .filter(|glob| !names.clone().any(|name| matches_library(glob, name)))
            .map(|glob| format!("{flag} `{glob}` matches no library that is needed"))
            .collect()
    }
}

/// Tries `name` with each shorter version too, so that `libfoo.so` and `libfoo.so.5` both match
/// `libfoo.so.5.1`.
fn matches_library(glob: &Glob, name: &str) -> bool {
    let version_start = name.rfind(".so.").map_or(name.len(), |at| at + ".so".len());
    let shorter = name[version_start..]
        .match_indices('.')
        .map(|(dot, _)| &name[..version_start + dot]);
    shorter
        .chain([name])
        .any(|name| glob::matches(glob, name, Wildcards::AcrossDirectories))
}

/// What a glob may call a library that was found, besides the name that it is needed by.
pub fn spellings(library: &ExternalLibrary) -> [String; 3] {
    [
        library.path.to_string_lossy().into_owned(),
        library.real_path.to_string_lossy().into_owned(),
        library.real_name(),
    ]
}

/// What becomes of a library that was found on this machine.
#[derive(PartialEq)]
pub enum CopyDecision {
    Copy,
    Leave(OutsideReason),
}

pub struct CopyRules {
    policy: Policy,
    /// The newest level whose libraries may be relied on.
    level: Level,
    exclude: LibraryGlobs,
    only: LibraryGlobs,
    nvidia: NvidiaLibraries,
    prefix: Option<PathBuf>,
}

impl CopyRules {
    pub fn new(policy: Policy, exclude: LibraryGlobs, options: &RepairOptions) -> Result<Self> {
        let baseline = options.requested_tag()?.and_then(|tag| tag.baseline);
        Ok(Self {
            policy,
            level: baseline.map_or(policy.newest, |release| release.minor),
            exclude,
            only: LibraryGlobs::new("--only", &options.only)?,
            nvidia: options.nvidia,
            prefix: options.prefix.clone(),
        })
    }

    /// Whether the tag promises this library.
    pub fn is_system(&self, name: &str) -> bool {
        let since = self.policy.library_level(name);
        since.is_some_and(|level| level <= self.level)
    }

    pub fn is_excluded(&self, name: &str) -> bool {
        // cuDNN's parts work only with their own front library, so they stay outside when it does.
        self.exclude.matches(name) || cudnn_front(name).is_some_and(|it| self.exclude.matches(&it))
    }

    /// Why a library stays outside wherever it is, and whether or not it is there.
    pub fn reason_by_name(&self, name: &str) -> Option<OutsideReason> {
        if self.is_excluded(name) {
            return Some(OutsideReason::Excluded);
        }
        if let Some(reason) = never_copied(name) {
            return Some(reason);
        }
        let has_nvidia_wheel =
            self.nvidia == NvidiaLibraries::Depend && Component::of_library(name).is_some();
        has_nvidia_wheel.then_some(OutsideReason::NvidiaWheel)
    }

    /// Decides about a library that `reason_by_name` left open.
    pub fn decide(&self, name: &str, library: &ExternalLibrary) -> CopyDecision {
        if self.exclude.matches_file(library) {
            CopyDecision::Leave(OutsideReason::Excluded)
        } else if self.only.matches(name) || self.only.matches_file(library) {
            CopyDecision::Copy
        } else if framework_dir(library.dir()).is_some() {
            CopyDecision::Leave(OutsideReason::Framework)
        } else if self.is_in_prefix(library) {
            CopyDecision::Leave(OutsideReason::Prefix)
        } else if self.only.globs.is_empty() {
            CopyDecision::Copy
        } else {
            CopyDecision::Leave(OutsideReason::NotSelected)
        }
    }

    /// Why a library that was not found stays outside. It is no loss if `--only` passes it over.
    pub fn reason_when_absent(&self, name: &str) -> OutsideReason {
        if self.only.globs.is_empty() || self.only.matches(name) {
            OutsideReason::NotFound
        } else {
            OutsideReason::NotSelected
        }
    }

    fn is_in_prefix(&self, library: &ExternalLibrary) -> bool {
        let Some(prefix) = &self.prefix else {
            return false;
        };
        let dir = library.dir().canonicalize();
        dir.is_ok_and(|dir| dir.starts_with(prefix))
    }

    /// A warning for each glob that matches nothing. `libraries` are the names and paths of all
    /// that is needed, and `data` are the members that `--exclude` excused as data.
    pub fn unmatched_globs(&self, libraries: &HashSet<String>, data: &[String]) -> Vec<String> {
        let fronts: Vec<_> = libraries.iter().filter_map(|it| cudnn_front(it)).collect();
        // An earlier repair has renamed what `--only` chose.
        let unhashed: Vec<_> = libraries.iter().filter_map(|it| without_hash(it)).collect();

        let excludable = libraries.iter().chain(&fronts).chain(data);
        let mut warnings = self.exclude.unmatched(excludable);
        warnings.extend(self.only.unmatched(libraries.iter().chain(&unhashed)));
        warnings
    }
}

/// `libcudnn.so.9` for a part of cuDNN such as `libcudnn_ops.so.9`.
fn cudnn_front(name: &str) -> Option<String> {
    let (_, version) = name.strip_prefix("libcudnn_")?.split_once(".so")?;
    Some(format!("libcudnn.so{version}"))
}

/// `libfoo.so.1.2` as `libfoo-1a2b3c4d.so.1.2`, which cannot be mistaken for another wheel's copy.
pub fn with_hash(name: &str, digest: Digest) -> String {
    let (stem, rest) = split_at_first_dot(name);
    format!("{stem}-{}{rest}", &digest.to_string()[..HASH_DIGITS])
}

/// Undoes `with_hash`. `None` if the name has no hash.
fn without_hash(name: &str) -> Option<String> {
    let (stem, rest) = split_at_first_dot(name);
    let (stem, hash) = stem.rsplit_once('-')?;
    let is_hash = hash.len() == HASH_DIGITS && hex::decode(hash).is_ok();
    is_hash.then(|| format!("{stem}{rest}"))
}

fn split_at_first_dot(name: &str) -> (&str, &str) {
    name.split_at(name.find('.').unwrap_or(name.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_later_version_parts_but_no_other_version() {
        let matches = |pattern, name| matches_library(&Glob::new(pattern).unwrap(), name);
        assert!(matches("libfoo.so", "libfoo.so.5"));
        assert!(matches("libfoo.so.5", "libfoo.so.5.1"));
        assert!(matches("libfoo.so.*", "libfoo.so.5"));
        assert!(matches("/opt/*", "/opt/a/libfoo.so"));
        assert!(!matches("libfoo.so.5", "libfoo.so.51"));
        assert!(!matches("libfoo.so", "libfoobar.so.5"));
    }
}
