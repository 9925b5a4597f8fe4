//! How a build tells `xbuild cc` about itself, through the environment of the step that runs it.

use anyhow::{Context, Result};

use super::Roots;
use crate::sys::env::Env;

/// Holds the build's [`Roots`], as JSON.
const ROOTS_VARIABLE: &str = "XBUILD_CC_ROOTS";

/// If set, `xbuild cc` neither reads nor writes the cache, and drops what that holds for its command.
pub const NO_CACHE_VARIABLE: &str = "XBUILD_CC_NO_CACHE";

/// Names the directory of a recording, if the build is one of a comparison. CMake's and a backend's
/// commands then go through [`RECORD_COMMAND`], in place of `xbuild cc`.
pub const RECORDING_VARIABLE: &str = "XBUILD_RECORDING";
pub const RECORD_COMMAND: &str = "__record";

/// The variable for a step whose compiles go through `xbuild cc`. It holds real paths, and does not
/// change the step's result, so it belongs in no cache key.
///
/// With it, a prefix map for a root is no part of a compile's key, so builds with different roots
/// share objects. And `xbuild cc` asks the project's directories for single names, where it would
/// otherwise list them, so that an observer of the step sees no more than the compile depends on.
pub fn roots_variable(roots: &Roots) -> Result<(String, String)> {
    Ok((ROOTS_VARIABLE.to_owned(), serde_json::to_string(roots)?))
}

/// The roots that [`roots_variable`] has put in the environment, if it has.
pub fn roots_in(env: &Env) -> Result<Option<Roots>> {
    let roots = env
        .get(ROOTS_VARIABLE)
        .map(serde_json::from_str)
        .transpose();
    roots.with_context(|| format!("{ROOTS_VARIABLE} is not what xbuild sets it to"))
}
