//! Whether the target's Python would find and initialise each extension module.

use anyhow::Result;

use super::Expectation;
use super::native::NativeFile;
use crate::manifest::Place;
use crate::sys::error::failure;

/// An extension that xbuild linked has to export the function that its name promises.
pub fn check_linked(file: &NativeFile, place: &Place) -> Result<()> {
    if file.module_tag().is_none() || exports_its_init_function(file) {
        return Ok(());
    }
    let name = module_name(file.member);
    Err(failure(
        place.annotate(format!(
            "{} does not export PyInit_{name}, so Python could not import it",
            file.member
        )),
        format!(
            "define the module as `{name}` in its sources (with PyMODINIT_FUNC), \
             or correct `name`; add `ctypes = true` if ctypes or cffi opens it, \
             and any other binary that is not a module is a [[tool.xbuild.library]]"
        ),
    ))
}

/// A member whose name has a module's tag has to suit the wheel's Python.
pub fn check_member(file: &NativeFile, expected: &Expectation) -> Result<()> {
    let Some(tag) = file.module_tag() else {
        return Ok(());
    };
    let member = file.member;
    let is_imported = !expected.ctypes_modules.contains(member);
    if is_imported && !file.init_functions.is_empty() && !exports_its_init_function(file) {
        return Err(failure(
            format!(
                "{member} exports {}, which does not match its name",
                file.init_functions.join(", ")
            ),
            "rename the file or the module",
        ));
    }
    if tag == "abi3" {
        return Ok(());
    }
    if expected.is_abi3 {
        return Err(failure(
            format!("{member} loads in one Python only, and the wheel is to be abi3"),
            "build it for the stable ABI with the suffix .abi3.so, or drop `abi3`",
        ));
    }

    let target = expected.target;
    if !tag.starts_with(&format!("{}-", target.python.module_tag())) {
        return Err(failure(
            format!(
                "{member}, from {}, is not for Python {}",
                file.path.display(),
                target.python.as_request()
            ),
            "build it for this Python, or exclude it",
        ));
    }
    let is_built = file.path.starts_with(expected.build_dir);
    let is_for_target = file.built_for.is_some_and(|it| it.runs_on(target.platform));
    if is_built && is_for_target && !member.ends_with(expected.ext_suffix) {
        return Err(failure(
            format!("Python for {} would not find {member}", target.platform),
            format!(
                "give it the suffix {}, which is `python.ext_suffix` in the manifest",
                expected.ext_suffix
            ),
        ));
    }
    Ok(())
}

/// The last part of the module's dotted name. `demo/__init__.abi3.so` is the module `demo`.
pub fn module_name(member: &str) -> &str {
    member
        .rsplit('/')
        .filter_map(|part| part.split('.').next())
        .find(|name| *name != "__init__")
        .unwrap_or_default()
}

fn exports_its_init_function(file: &NativeFile) -> bool {
    initialises(&file.init_functions, module_name(file.member))
}

/// Whether one of `init_functions` is the one that Python calls for `module`.
pub fn initialises(init_functions: &[String], module: &str) -> bool {
    let mut exports = init_functions
        .iter()
        .filter_map(|export| export.split_once('_'));
    // A name outside ASCII is exported in Punycode, behind a `U`.
    exports.any(|(prefix, name)| {
        if module.is_ascii() {
            name == module
        } else {
            prefix.ends_with('U')
        }
    })
}
