//! The `abi3` key.

use anyhow::Result;

use crate::manifest::place::Located;
use crate::target::PythonAbi;

/// The oldest Python of the wheel's stable ABI, as (3, minor). `None` if the key is absent or empty.
///
/// It is also `None`, with a line in `notes`, if `python` cannot load such a wheel. That Python gets
/// a wheel of its own, so that the sdist can be installed there.
pub fn read(
    written: Option<Located>,
    python: &PythonAbi,
    notes: &mut Vec<String>,
) -> Result<Option<Located<(u32, u32)>>> {
    let Some(written) = written.filter(|version| !version.is_empty()) else {
        return Ok(None);
    };
    let oldest = parse(&written)?;
    let obstacle = if python.is_free_threaded() {
        "is free-threaded and cannot load abi3 modules".to_owned()
    } else if python.version < oldest {
        format!("is older than abi3 = \"{written}\"")
    } else {
        return Ok(Some(written.place.holding(oldest)));
    };
    let version = python.as_request();
    notes.push(format!(
        "Python {version} {obstacle}, so it gets an ordinary wheel of its own"
    ));
    Ok(None)
}

fn parse(written: &Located) -> Result<(u32, u32)> {
    let minor = written
        .strip_prefix("3.")
        .and_then(|minor| minor.parse().ok());
    match minor {
        // The stable ABI began with Python 3.2, and `Py_LIMITED_API` has one byte for the minor.
        Some(minor @ 2..=255) => Ok((3, minor)),
        _ => Err(written.error(
            format!("`{written}` is not a version of Python 3"),
            "write it like \"3.9\"",
        )),
    }
}
