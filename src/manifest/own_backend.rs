//! Decides whether a project is built by its own PEP 517 backend, and not from `[tool.xbuild]`.

use serde::{Deserialize, Serialize};

use super::field::Field;
use super::node::TomlNode;
use super::tables::{BuildSystemTable, NAMED_TABLE_KEYS};
use crate::spec::requirement::Requirement;

const XBUILD_BACKEND: &str = "xbuild_wheel";
/// What PEP 517 has frontends assume where `[build-system]` is silent.
const DEFAULT_BACKEND: &str = "setuptools.build_meta:__legacy__";
const DEFAULT_REQUIREMENT: &str = "setuptools>=40.8.0";
const READS_PROJECT_TABLE: &str = "setuptools>=61";

/// The keys of `[tool.xbuild]` that say nothing of what is built, and so suit any backend.
const KEYS_FOR_ANY_BACKEND: [&str; 6] = [
    "release",
    "test",
    "repair",
    "cuda",
    "torch",
    "allow-undefined",
];
/// The same, of the `version` table.
const VERSION_KEYS_FOR_ANY_BACKEND: [&str; 2] = ["local", "build-number"];

/// The backends that exist to compile something.
const NATIVE_BACKENDS: [&str; 4] = ["scikit_build_core", "mesonpy", "maturin", "py_build_cmake"];
/// The files from which other backends take native parts.
const NATIVE_BUILD_FILES: [&str; 6] = [
    "hatch.toml",
    "CMakeLists.txt",
    "meson.build",
    "Cargo.toml",
    "hatch_build.py",
    "pdm_build.py",
];
/// The keys below `[tool]` from which they do.
const NATIVE_KEYS: [&str; 8] = [
    "pdm.build.custom-hook",
    "pdm.build.run-setuptools",
    "setuptools.ext-modules",
    "setuptools.cmdclass",
    "setuptools-rust",
    "hatch.build.hooks",
    "hatch.build.targets.wheel.hooks",
    "poetry.build",
];

/// A project's own build backend.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnBackend {
    /// As `build-backend` spells it: a module, and perhaps an object after a colon.
    pub name: String,
    /// The directories of an in-tree backend, relative to the project.
    pub path: Vec<String>,
    /// `[build-system].requires`.
    pub requires: Vec<String>,
    /// What shows that the project needs it, such as `setup.py`.
    pub sign: String,
}

/// What lies beside `pyproject.toml`.
#[derive(Default)]
pub struct BuildFiles {
    /// The names in the project's directory.
    pub names: Vec<String>,
    /// The text of `setup.py`.
    pub setup_script: Option<String>,
    /// The project's own backend is to build it, even if xbuild could.
    pub prefers_own_backend: bool,
}

impl OwnBackend {
    /// The backend of a project that xbuild could not build from `[project]` alone. `top` is the
    /// whole of `pyproject.toml`.
    pub(super) fn needed_by(top: &TomlNode, files: &BuildFiles) -> Option<Self> {
        let written = top.get("build-system");
        let table = written.map(BuildSystemTable::read).unwrap_or_default();
        let is_xbuild = |text: &String| {
            Requirement::parse(text).is_ok_and(|it| it.name.escaped() == XBUILD_BACKEND)
        };
        if table.build_backend == XBUILD_BACKEND || table.requires.iter().any(is_xbuild) {
            return None;
        }
        let preferred = || {
            files
                .prefers_own_backend
                .then(|| "`build-system`".to_owned())
        };
        let sign = sign_of_own_build(top, &table, files).or_else(preferred)?;
        let lists_requirements = written.is_some_and(|it| it.get("requires").is_some());
        let mut backend = Self {
            name: Some(table.build_backend)
                .filter(|name| !name.is_empty())
                .unwrap_or(DEFAULT_BACKEND.to_owned()),
            path: table.backend_path,
            requires: table.requires,
            sign,
        };
        if !lists_requirements {
            backend.requires.push(DEFAULT_REQUIREMENT.to_owned());
        }
        // Projects count on frontends installing the newest, and an old one passes over the table.
        if backend.package() == "setuptools" && top.get("project").is_some() {
            backend.requires.push(READS_PROJECT_TABLE.to_owned());
        }
        Some(backend)
    }

    /// The top-level module, such as `setuptools`.
    pub fn package(&self) -> &str {
        self.name.split(['.', ':']).next().unwrap_or_default()
    }
}

fn sign_of_own_build(
    top: &TomlNode,
    table: &BuildSystemTable,
    files: &BuildFiles,
) -> Option<String> {
    let has_file = |name: &&str| files.names.iter().any(|it| it == name);
    let has_key = |dotted: &&str| {
        let mut keys = std::iter::once("tool").chain(dotted.split('.'));
        keys.try_fold(top, |table, key| table.get(key)).is_some()
    };
    let has_project = top.get("project").is_some();
    let backend = &table.build_backend;

    let script = files.setup_script.as_deref();
    if script.is_some_and(|text| !has_project || !only_calls_setup(text)) {
        return Some("setup.py".to_owned());
    }
    if !table.backend_path.is_empty() {
        return Some("`backend-path`".to_owned());
    }
    if let Some(key) = NATIVE_KEYS.into_iter().find(has_key) {
        return Some(format!("`tool.{key}`"));
    }
    if backend.is_empty() {
        return None;
    }
    if !has_project || NATIVE_BACKENDS.iter().any(|it| backend.starts_with(it)) {
        return Some("`build-backend`".to_owned());
    }
    NATIVE_BUILD_FILES
        .into_iter()
        .find(has_file)
        .map(str::to_owned)
}

/// Whether a `setup.py` is the stub that pure projects keep for old tools.
fn only_calls_setup(script: &str) -> bool {
    const STUB_LINES: [&str; 7] = [
        "",
        "importsetuptools",
        "fromsetuptoolsimportsetup",
        "if__name__=='__main__':",
        "setup()",
        "setuptools.setup()",
        "__import__('setuptools').setup()",
    ];
    let outside_docstrings = script.split("\"\"\"").step_by(2);
    outside_docstrings.flat_map(str::lines).all(|line| {
        let code = line.split('#').next().unwrap_or_default();
        let code: String = code.split_whitespace().collect();
        STUB_LINES.contains(&code.replace('"', "'").as_str())
    })
}

/// A key of `[tool.xbuild]`, in any branch, with which it describes the wheel itself.
pub(super) fn describing_key(tool: &TomlNode) -> Option<String> {
    first_key_outside(tool, &|key, value| match key {
        "version" => {
            first_key_outside(value, &|key, _| VERSION_KEYS_FOR_ANY_BACKEND.contains(&key))
                .is_none()
        }
        _ => KEYS_FOR_ANY_BACKEND.contains(&key),
    })
}

fn first_key_outside(
    table: &TomlNode,
    is_inside: &dyn Fn(&str, &TomlNode) -> bool,
) -> Option<String> {
    let mut own = table
        .entries()
        .filter(|(key, _)| !["if", "when"].contains(&key.as_str()));
    let outside = own.find(|(key, entry)| !is_inside(key, &entry.node));
    outside.map(|(key, _)| key.clone()).or_else(|| {
        let mut branches = table.branches();
        branches.find_map(|(_, branch)| first_key_outside(&branch.node, is_inside))
    })
}

/// The warning for a manifest that takes the place of `backend`, and builds nothing itself.
pub(super) fn passed_over(backend: &OwnBackend, tool: &TomlNode, key: &str) -> Option<String> {
    let mut building_keys = NAMED_TABLE_KEYS.into_iter().chain(["files", "command"]);
    building_keys
        .all(|it| tool.in_any_branch(it).is_empty())
        .then(|| {
            format!(
                "{} is not used and nothing is compiled, because [tool.xbuild] has `{key}`; \
             remove that to build with {}, or describe the native parts there too",
                backend.sign,
                backend.package()
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_has_nothing_but_the_call() {
        let stub = "#!/usr/bin/env python\r\n\"\"\"For old\ntools.\"\"\"\nimport setuptools\n\n\
                    if __name__ == \"__main__\":\n    setuptools.setup()  # see pyproject.toml\n";
        assert!(only_calls_setup(stub));
        assert!(!only_calls_setup(
            &stub.replace("setup()", "setup(cffi_modules=['a'])")
        ));
        assert!(!only_calls_setup(&format!("import patches\n{stub}")));
    }
}
