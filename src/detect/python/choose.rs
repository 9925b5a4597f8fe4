//! From the values of `--python` to interpreters.

use std::sync::Arc;

use anyhow::Result;

use super::Python;
use super::candidates::{PythonCandidate, interpreter_in};
use crate::detect::origin::with_passed_over;
use crate::detect::{Detector, PassedOver, not_found};
use crate::sys::error::usage;

/// A Python version as `--python` and the names of programs spell it: `3`, `3.12.1` or `3.13t`.
pub(super) struct WantedPython {
    /// The leading numbers of the version.
    pub numbers: Vec<u32>,
    is_free_threaded: bool,
}

impl WantedPython {
    pub fn parse(text: &str) -> Option<Self> {
        let dotted = text.strip_suffix('t').unwrap_or(text);
        Some(Self {
            numbers: dotted
                .split('.')
                .map(|part| part.parse().ok())
                .collect::<Option<_>>()?,
            is_free_threaded: text.ends_with('t'),
        })
    }

    fn accepts(&self, python: &Python) -> bool {
        python.version.numbers().starts_with(&self.numbers)
            && python.abi.is_free_threaded() == self.is_free_threaded
    }

    /// Whether a candidate is worth running, going by the version in its name.
    fn may_accept(&self, candidate: &PythonCandidate) -> bool {
        let Some((major, minor)) = candidate.claimed_version else {
            return true;
        };
        self.numbers
            .iter()
            .zip([major, minor])
            .all(|(wanted, claimed)| *wanted == claimed)
    }
}

impl Detector {
    /// The Pythons that `requests` name, each once, or the default one if there are no requests.
    pub fn pythons(&self, requests: &[String]) -> Result<Vec<Arc<Python>>> {
        if requests.is_empty() {
            return Ok(vec![Arc::new(self.default_python()?)]);
        }

        let mut pythons: Vec<Arc<Python>> = Vec::new();
        for request in requests {
            for python in self.requested_pythons(request)? {
                if !pythons
                    .iter()
                    .any(|known| is_same_installation(known, &python))
                {
                    pythons.push(Arc::new(python));
                }
            }
        }
        Ok(pythons)
    }

    /// The Pythons for one value of `--python`.
    fn requested_pythons(&self, request: &str) -> Result<Vec<Python>> {
        if request == "all" {
            return self.all_pythons();
        }
        let python = match WantedPython::parse(request) {
            Some(wanted) => self.python_of_version(request, &wanted)?,
            None => self.named_python(request)?,
        };
        Ok(vec![python])
    }

    fn default_python(&self) -> Result<Python> {
        if let Some(active) = self.active_python() {
            return self.python_at(&active.path, active.reason);
        }
        for name in ["python3", "python"] {
            if let Some(path) = self.locate(name) {
                return self.python_at(&path, &format!("{name} on PATH"));
            }
        }
        Err(not_found(
            "Python",
            "put python3 on PATH, or choose one with --python",
        ))
    }

    /// The Python that `request` names as a path, a command or an environment.
    fn named_python(&self, request: &str) -> Result<Python> {
        let found = self
            .locate(request)
            .or_else(|| interpreter_in(&self.env.absolute(request)));
        let path = found.ok_or_else(|| {
            usage(
                format!("--python {request}: there is no such program or environment"),
                "give a path, a command on PATH, a version such as 3.12 or 3.13t, or `all`",
            )
        })?;
        self.python_at(&path, "--python")
    }

    fn python_of_version(&self, request: &str, wanted: &WantedPython) -> Result<Python> {
        let mut passed_over = Vec::new();
        for candidate in self.python_candidates() {
            if !wanted.may_accept(&candidate) {
                continue;
            }
            match self.python_at(&candidate.path, candidate.reason) {
                Ok(mut python) if wanted.accepts(&python) => {
                    python.origin.passed_over = passed_over;
                    return Ok(python);
                }
                // A broken Python is worth a mention only if its name promised this version.
                Err(error) if candidate.claimed_version.is_some() => {
                    passed_over.push(PassedOver {
                        path: candidate.path,
                        why: error.to_string(),
                    });
                }
                _ => {}
            }
        }

        let installed = self.all_pythons().unwrap_or_default();
        let versions: Vec<_> = installed.iter().map(full_version).collect();
        let remedy = format!(
            "install it, or give its path with --python. Found: {}",
            versions.join(", ")
        );
        Err(not_found(
            format!("Python {request}"),
            with_passed_over(&remedy, &passed_over),
        ))
    }

    /// One Python for each ABI, oldest first. Those with headers are preferred.
    fn all_pythons(&self) -> Result<Vec<Python>> {
        let mut usable: Vec<_> = self
            .python_candidates()
            .iter()
            .filter(|candidate| {
                candidate
                    .claimed_version
                    .is_none_or(|version| version >= (3, 8))
            })
            .filter_map(|candidate| self.python_at(&candidate.path, candidate.reason).ok())
            .collect();
        if usable.is_empty() {
            return Err(not_found(
                "CPython 3.8 or later",
                "put one on PATH, or give its path with --python",
            ));
        }

        usable.sort_by_key(|python| {
            let lacks_headers = python.require_headers().is_err();
            (python.version.pair(), python.abi.tag(), lacks_headers)
        });
        Ok(first_of_each_abi(usable))
    }
}

fn is_same_installation(one: &Python, other: &Python) -> bool {
    one.prefix == other.prefix && one.abi.tag() == other.abi.tag()
}

/// Keeps the first of each run of Pythons with one ABI, and notes the others as passed over.
fn first_of_each_abi(sorted: Vec<Python>) -> Vec<Python> {
    let mut kept: Vec<Python> = Vec::new();
    for python in sorted {
        match kept.last_mut() {
            Some(first) if is_same_installation(first, &python) => {}
            Some(first) if first.abi.tag() == python.abi.tag() => {
                first.origin.passed_over.push(PassedOver {
                    path: python.interpreter.executable,
                    why: "it has the same ABI".into(),
                });
            }
            _ => kept.push(python),
        }
    }
    kept
}

/// A Python's version for a message, such as `3.13.1t`.
fn full_version(python: &Python) -> String {
    let suffix = if python.abi.is_free_threaded() {
        "t"
    } else {
        ""
    };
    format!("{}{suffix}", python.version)
}
