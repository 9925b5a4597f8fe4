//! From the values of `--python` to interpreters.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::Python;
use crate::detect::origin::with_passed_over;
use crate::detect::prefix::{entries, file_name};
use crate::detect::search_path::{is_executable, pyenv_root_of};
use crate::detect::{Detector, PassedOver, Version, not_found};
use crate::sys::error::usage;

struct Candidate {
    path: PathBuf,
    reason: &'static str,
    /// The version that its name claims. It spares running those that cannot match.
    claimed: Option<(u32, u32)>,
}

impl Detector {
    /// The Pythons that `requests` name, each once, or the default one if there are no requests.
    pub fn pythons(&self, requests: &[String]) -> Result<Vec<Arc<Python>>> {
        let mut found = if requests.is_empty() {
            vec![self.default_python()?]
        } else {
            Vec::new()
        };
        for request in requests {
            match (request.as_str(), wanted_version(request)) {
                ("all", _) => found.extend(self.all_pythons()?),
                (_, Some(wanted)) => found.push(self.python_of_version(request, &wanted)?),
                _ => found.push(self.named_python(request)?),
            }
        }
        let mut pythons: Vec<Arc<Python>> = Vec::new();
        for python in found {
            if !pythons.iter().any(|known| {
                (&known.prefix, &known.abi.tag()) == (&python.prefix, &python.abi.tag())
            }) {
                pythons.push(Arc::new(python));
            }
        }
        Ok(pythons)
    }

    fn default_python(&self) -> Result<Python> {
        let on_path = || {
            ["python3", "python"]
                .into_iter()
                .find_map(|name| Some((self.locate(name)?, name)))
        };
        match self.active_python() {
            Some(active) => self.python_at(&active.path, active.reason),
            None => match on_path() {
                Some((path, name)) => self.python_at(&path, &format!("{name} on PATH")),
                None => Err(not_found(
                    "Python",
                    "put python3 on PATH, or choose one with --python",
                )),
            },
        }
    }

    fn active_python(&self) -> Option<Candidate> {
        ["VIRTUAL_ENV", "CONDA_PREFIX"]
            .into_iter()
            .find_map(|variable| {
                let prefix = self.env.path(variable)?;
                let found = interpreter_in(&prefix);
                if found.is_none() && variable == "VIRTUAL_ENV" {
                    self.warn(format!(
                        "VIRTUAL_ENV is {}, which holds no Python; it is ignored",
                        prefix.display()
                    ));
                }
                Some(Candidate {
                    path: found?,
                    reason: variable,
                    claimed: None,
                })
            })
    }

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

    fn python_of_version(
        &self,
        request: &str,
        (numbers, free_threaded): &(Vec<u32>, bool),
    ) -> Result<Python> {
        let candidates = self.python_candidates();
        let may_match =
            |(major, minor): (u32, u32)| numbers.iter().zip([major, minor]).all(|(a, b)| *a == b);
        let mut passed_over = Vec::new();
        for candidate in candidates
            .iter()
            .filter(|candidate| candidate.claimed.is_none_or(may_match))
        {
            match self.python_at(&candidate.path, candidate.reason) {
                Ok(mut python)
                    if python.version.numbers().starts_with(numbers)
                        && python.abi.is_free_threaded() == *free_threaded =>
                {
                    python.origin.passed_over = passed_over;
                    return Ok(python);
                }
                Err(error) if candidate.claimed.is_some() => {
                    passed_over.push(PassedOver {
                        path: candidate.path.clone(),
                        why: error.to_string(),
                    });
                }
                _ => {}
            }
        }
        let known = self.all_pythons().unwrap_or_default();
        let name = |python: &Python| {
            format!(
                "{}{}",
                python.version,
                if python.abi.is_free_threaded() {
                    "t"
                } else {
                    ""
                }
            )
        };
        let known = known.iter().map(name).collect::<Vec<_>>().join(", ");
        let remedy = format!("install it, or give its path with --python. Found: {known}");
        Err(not_found(
            format!("Python {request}"),
            with_passed_over(&remedy, &passed_over),
        ))
    }

    /// One for each ABI, oldest first. Those with headers are preferred.
    fn all_pythons(&self) -> Result<Vec<Python>> {
        let mut candidates = self.python_candidates();
        candidates.retain(|candidate| candidate.claimed.is_none_or(|version| version >= (3, 8)));
        let mut usable: Vec<_> = candidates
            .iter()
            .flat_map(|found| self.python_at(&found.path, found.reason))
            .collect();
        usable.sort_by_key(|python| {
            (
                python.version.pair(),
                python.abi.tag(),
                python.require_headers().is_err(),
            )
        });
        usable.dedup_by(|later, kept| {
            let is_repeat = later.abi.tag() == kept.abi.tag();
            let path = later.interpreter.executable.clone();
            if is_repeat && later.prefix != kept.prefix {
                kept.origin.passed_over.push(PassedOver {
                    path,
                    why: "it has the same ABI".into(),
                });
            }
            is_repeat
        });
        match usable.is_empty() {
            true => Err(not_found(
                "CPython 3.8 or later",
                "put one on PATH, or give its path with --python",
            )),
            false => Ok(usable),
        }
    }

    fn python_candidates(&self) -> Vec<Candidate> {
        let mut found: Vec<_> = self.active_python().into_iter().collect();
        found.extend(installations(Path::new("/opt/python"), "/opt/python"));
        let mut pyenv = self
            .env
            .path("PYENV_ROOT")
            .or_else(|| Some(self.env.path("HOME")?.join(".pyenv")));
        let mut seen = Vec::new();
        for dir in self
            .env
            .paths("PATH")
            .into_iter()
            .filter(|dir| dir.is_dir())
        {
            if let Some(root) = pyenv_root_of(&dir.join("python3")) {
                pyenv = Some(root.to_owned());
                let chosen = dir
                    .join("python3")
                    .to_str()
                    .and_then(|shim| self.locate(shim));
                found.extend(chosen.map(|path| Candidate {
                    path,
                    reason: "python3 on PATH",
                    claimed: None,
                }));
                continue;
            }
            for path in entries(&dir) {
                let version = file_name(&path)
                    .strip_prefix("python")
                    .filter(|rest| rest.starts_with('3'));
                let Some((numbers, _)) = version.and_then(wanted_version) else {
                    continue;
                };
                let identity = (dir.canonicalize().ok(), path.canonicalize().ok());
                if is_executable(&path) && !seen.contains(&identity) {
                    seen.push(identity);
                    found.push(Candidate {
                        path,
                        reason: "PATH",
                        claimed: numbers.get(1).map(|minor| (3, *minor)),
                    });
                }
            }
        }
        found.extend(
            pyenv
                .iter()
                .flat_map(|root| installations(&root.join("versions"), "pyenv")),
        );
        let data = self
            .env
            .path("XDG_DATA_HOME")
            .or_else(|| Some(self.env.path("HOME")?.join(".local/share")));
        let uv = self
            .env
            .path("UV_PYTHON_INSTALL_DIR")
            .or_else(|| Some(data?.join("uv/python")));
        found.extend(uv.iter().flat_map(|dir| installations(dir, "uv")));
        found
    }
}

/// The numbers of `3.13t`, and whether it is free-threaded.
fn wanted_version(text: &str) -> Option<(Vec<u32>, bool)> {
    let numbers: Option<_> = text
        .strip_suffix('t')
        .unwrap_or(text)
        .split('.')
        .map(|part| part.parse().ok())
        .collect();
    Some((numbers?, text.ends_with('t')))
}

fn interpreter_in(prefix: &Path) -> Option<PathBuf> {
    ["bin/python", "bin/python3"]
        .into_iter()
        .map(|name| prefix.join(name))
        .find(|path| is_executable(path))
}

/// The CPythons in a directory of installations named as `3.12.1`, `cpython-3.12.1-linux` or `cp312-cp312`.
/// Newer ones come first.
fn installations(dir: &Path, reason: &'static str) -> Vec<Candidate> {
    let version = |prefix: &Path| {
        let name = file_name(prefix);
        let dotted = name.strip_prefix("cp3").map(|rest| format!("3.{rest}"));
        Version::new(&dotted.unwrap_or_else(|| name.trim_start_matches("cpython-").to_owned()))
    };
    let mut prefixes = entries(dir);
    prefixes.retain(|prefix| version(prefix).numbers().len() >= 2);
    prefixes.sort_by_key(|prefix| Reverse(version(prefix).numbers()));
    let candidate = |prefix: &PathBuf| {
        Some(Candidate {
            path: interpreter_in(prefix)?,
            reason,
            claimed: Some(version(prefix).pair()),
        })
    };
    prefixes.iter().filter_map(candidate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manylinux_image_offers_its_cpythons_alone() {
        let dir = tempfile::tempdir().unwrap();
        for name in [
            "cp39-cp39",
            "cp313-cp313t",
            "pp310-pypy310_pp73",
            "graalpy311-graalpy242_311_native",
        ] {
            std::fs::create_dir_all(dir.path().join(name).join("bin")).unwrap();
            std::os::unix::fs::symlink("/bin/sh", dir.path().join(name).join("bin/python"))
                .unwrap();
        }
        let claimed: Vec<_> = installations(dir.path(), "")
            .iter()
            .map(|found| found.claimed.unwrap())
            .collect();
        assert_eq!(claimed, [(3, 13), (3, 9)]);
    }
}
