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
const OBJECT_SUFFIXES: [&str; 2] = [".o", ".pyd"];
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
    OBJECT_SUFFIXES.iter().any(|end| path.ends_with(end)) || is_tagged_extension_module(path)
}

/// Patterns for Python's `fnmatch` that cover [`is_tool_state`] and [`is_build_product`].
pub fn leftover_patterns() -> Vec<String> {
    let mut patterns = Vec::from(TOOL_FILE_NAMES.map(str::to_owned));
    let suffixes = TOOL_FILE_SUFFIXES.iter().chain(&OBJECT_SUFFIXES);
    patterns.extend(suffixes.map(|end| format!("*{end}")));
    patterns.push(format!("{EMACS_LOCK_PREFIX}*"));
    patterns.extend(ABI_TAG_PREFIXES.map(|start| format!("*.{start}*.so")));
    patterns
}

pub fn is_tagged_extension_module(path: &str) -> bool {
    let Some((_, tag)) = path.strip_suffix(".so").and_then(|it| it.rsplit_once('.')) else {
        return false;
    };
    !tag.contains('/') && ABI_TAG_PREFIXES.iter().any(|start| tag.starts_with(start))
}
