//! Recognises, by name, the files that tools leave in a source tree.

const TOOL_FILE_NAMES: [&str; 11] = [
    "__pycache__",
    ".DS_Store",
    ".git",
    ".hg",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".nox",
    ".pytest_cache",
    ".ruff_cache",
    ".svn",
    ".tox",
];
const TOOL_FILE_SUFFIXES: [&str; 3] = [".pyc", ".pyo", ".egg-info"];
const EMACS_LOCK_PREFIX: &str = ".#";
/// How the tag begins in the name of an extension module, such as `_core.abi3.so`.
const ABI_TAG_PREFIXES: [&str; 3] = ["cpython-", "abi3", "pypy"];

/// Whether a file or directory named `name` is a tool's cache or state, which belongs in neither a
/// wheel nor an sdist.
pub fn is_tool_state(name: &str) -> bool {
    TOOL_FILE_NAMES.contains(&name)
        || TOOL_FILE_SUFFIXES.iter().any(|end| name.ends_with(end))
        || name.starts_with(EMACS_LOCK_PREFIX)
}

/// Whether `path` names an object file, or an extension module that another tool built in place.
pub fn is_build_product(path: &str) -> bool {
    path.ends_with(".o") || path.ends_with(".pyd") || is_tagged_extension_module(path)
}

fn is_tagged_extension_module(path: &str) -> bool {
    let Some((_, tag)) = path.strip_suffix(".so").and_then(|it| it.rsplit_once('.')) else {
        return false;
    };
    !tag.contains('/') && ABI_TAG_PREFIXES.iter().any(|start| tag.starts_with(start))
}
