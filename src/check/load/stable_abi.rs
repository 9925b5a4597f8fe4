//! The symbols of CPython's stable ABI. The facts are in `stable_abi.toml`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

static MINOR_BY_SYMBOL: LazyLock<HashMap<String, u32>> = LazyLock::new(|| {
    let lists: BTreeMap<u32, String> =
        toml::from_str(include_str!("stable_abi.toml")).expect("the tests read stable_abi.toml");
    let mut minors = HashMap::new();
    for (minor, symbols) in lists {
        minors.extend(symbols.split_whitespace().map(|it| (it.to_owned(), minor)));
    }
    minors
});

/// The first Python whose stable ABI has `symbol`.
pub fn added_in(symbol: &str) -> Option<(u32, u32)> {
    MINOR_BY_SYMBOL.get(symbol).map(|minor| (3, *minor))
}

/// Whether `symbol` is named as CPython names its own.
pub fn is_python_symbol(symbol: &str) -> bool {
    ["Py", "_Py", "PY_"].iter().any(|it| symbol.starts_with(it))
}
