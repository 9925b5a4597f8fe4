//! The programs on this machine that may be a Python, in order of preference.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use super::choose::WantedPython;
use crate::detect::prefix::{entries, file_name};
use crate::detect::search_path::{is_executable, pyenv_root_of};
use crate::detect::{Detector, LooseVersion};

pub(super) struct PythonCandidate {
    pub path: PathBuf,
    /// What led here, such as `VIRTUAL_ENV` or "pyenv".
    pub reason: &'static str,
    /// The major and minor version in its name. It spares running those that cannot match.
    pub claimed_version: Option<(u32, u32)>,
}

impl Detector {
    pub(super) fn python_candidates(&self) -> Vec<PythonCandidate> {
        let mut candidates = Vec::from_iter(self.active_python());
        candidates.extend(installations(Path::new("/opt/python"), "/opt/python"));
        candidates.extend(self.pythons_on_path());
        if let Some(root) = self.pyenv_root() {
            candidates.extend(installations(&root.join("versions"), "pyenv"));
        }
        if let Some(dir) = self.uv_install_dir() {
            candidates.extend(installations(&dir, "uv"));
        }
        candidates
    }

    /// The Python of the active virtual environment, else of the active conda environment.
    pub(super) fn active_python(&self) -> Option<PythonCandidate> {
        for variable in ["VIRTUAL_ENV", "CONDA_PREFIX"] {
            let Some(prefix) = self.env.path(variable) else {
                continue;
            };
            if let Some(path) = interpreter_in(&prefix) {
                return Some(PythonCandidate {
                    path,
                    reason: variable,
                    claimed_version: None,
                });
            }
            // A conda environment need not have a Python.
            if variable == "VIRTUAL_ENV" {
                self.warn(format!(
                    "VIRTUAL_ENV is {}, which holds no Python; it is ignored",
                    prefix.display()
                ));
            }
        }
        None
    }

    /// The programs on `PATH` that are named as `python3` or `python3.13t` are.
    fn pythons_on_path(&self) -> Vec<PythonCandidate> {
        let mut candidates = Vec::new();
        let mut seen = Vec::new();
        for dir in self.env.paths("PATH") {
            // pyenv has shims for all its versions, which are listed from its own directory.
            let python3 = dir.join("python3");
            if dir.is_dir() && pyenv_root_of(&python3).is_some() {
                candidates.extend(self.python_behind_shim(&python3));
                continue;
            }

            for candidate in entries(&dir).into_iter().filter_map(candidate_on_path) {
                // One program in two directories may be the Pythons of two environments.
                let identity = (dir.canonicalize().ok(), candidate.path.canonicalize().ok());
                if !seen.contains(&identity) {
                    seen.push(identity);
                    candidates.push(candidate);
                }
            }
        }
        candidates
    }

    fn python_behind_shim(&self, shim: &Path) -> Option<PythonCandidate> {
        Some(PythonCandidate {
            path: self.locate(shim.to_str()?)?,
            reason: "python3 on PATH",
            claimed_version: None,
        })
    }

    /// The root of the pyenv whose shims are last on `PATH`, else where pyenv itself would look.
    fn pyenv_root(&self) -> Option<PathBuf> {
        for dir in self.env.paths("PATH").iter().rev() {
            if let Some(root) = pyenv_root_of(&dir.join("python3"))
                && dir.is_dir()
            {
                return Some(root.to_owned());
            }
        }
        self.env
            .path("PYENV_ROOT")
            .or_else(|| self.in_home(".pyenv"))
    }

    fn uv_install_dir(&self) -> Option<PathBuf> {
        if let Some(dir) = self.env.path("UV_PYTHON_INSTALL_DIR") {
            return Some(dir);
        }
        let data_dir = self
            .env
            .path("XDG_DATA_HOME")
            .or_else(|| self.in_home(".local/share"))?;
        Some(data_dir.join("uv/python"))
    }

    fn in_home(&self, relative: &str) -> Option<PathBuf> {
        Some(self.env.home()?.join(relative))
    }
}

/// The candidate for a file in a directory on `PATH`, if it is a program named as a Python 3.
fn candidate_on_path(path: PathBuf) -> Option<PythonCandidate> {
    let suffix = file_name(&path).strip_prefix("python")?;
    let version = WantedPython::parse(suffix)?;
    if !suffix.starts_with('3') || !is_executable(&path) {
        return None;
    }
    Some(PythonCandidate {
        path,
        reason: "PATH",
        claimed_version: version.numbers.get(1).map(|minor| (3, *minor)),
    })
}

/// The Python program of an installation or environment.
pub(super) fn interpreter_in(prefix: &Path) -> Option<PathBuf> {
    ["bin/python", "bin/python3"]
        .into_iter()
        .map(|name| prefix.join(name))
        .find(|path| is_executable(path))
}

/// The CPythons in a directory of installations, newest first.
fn installations(dir: &Path, reason: &'static str) -> Vec<PythonCandidate> {
    let mut prefixes = entries(dir);
    prefixes.retain(|prefix| version_in_name(prefix).numbers().len() >= 2);
    prefixes.sort_by_key(|prefix| Reverse(version_in_name(prefix).numbers()));

    let mut candidates = Vec::new();
    for prefix in prefixes {
        if let Some(path) = interpreter_in(&prefix) {
            let claimed_version = Some(version_in_name(&prefix).pair());
            candidates.push(PythonCandidate {
                path,
                reason,
                claimed_version,
            });
        }
    }
    candidates
}

/// The version of an installation named as `3.12.1`, `cpython-3.12.1-linux` or `cp312-cp312` is.
fn version_in_name(prefix: &Path) -> LooseVersion {
    let name = file_name(prefix);
    match name.strip_prefix("cp3") {
        Some(minor) => LooseVersion::new(&format!("3.{minor}")),
        None => LooseVersion::new(name.trim_start_matches("cpython-")),
    }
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
            .map(|found| found.claimed_version.unwrap())
            .collect();
        assert_eq!(claimed, [(3, 13), (3, 9)]);
    }
}
