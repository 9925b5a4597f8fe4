//! How a build tells `xbuild cc` about itself, through the environment of the step that runs it.

use anyhow::{Context, Result};

use super::Roots;
use crate::sys::env::Env;

/// Holds the build's [`Roots`], as JSON.
const ROOTS_VARIABLE: &str = "XBUILD_CC_ROOTS";

/// If set, `xbuild cc` neither reads nor writes the cache, and drops what that holds for its command.
pub const NO_CACHE_VARIABLE: &str = "XBUILD_CC_NO_CACHE";

/// The variables for a step whose compiles go through `xbuild cc`. They hold real paths, and do not
/// change the step's result, so they belong in no cache key.
///
/// With them, a prefix map for a root is no part of a compile's key, so builds with different roots
/// share objects. And `xbuild cc` asks the project's directories for single names, where it would
/// otherwise list them, so that an observer of the step sees no more than the compile depends on.
#[expect(
    dead_code,
    reason = "no step runs its compiles through `xbuild cc` yet"
)]
pub fn variables(roots: &Roots, no_cache: bool) -> Result<Vec<(String, String)>> {
    let mut variables = vec![(ROOTS_VARIABLE.to_owned(), serde_json::to_string(roots)?)];
    variables.extend(no_cache.then(|| (NO_CACHE_VARIABLE.to_owned(), "1".to_owned())));
    Ok(variables)
}

/// The roots that [`variables`] has put in the environment, if it has.
pub fn roots_in(env: &Env) -> Result<Option<Roots>> {
    let roots = env
        .get(ROOTS_VARIABLE)
        .map(serde_json::from_str)
        .transpose();
    roots.with_context(|| format!("{ROOTS_VARIABLE} is not what xbuild sets it to"))
}
