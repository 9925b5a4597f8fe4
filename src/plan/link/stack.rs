//! Keeps the stack from being executable, which glibc 2.41 and later refuse to load.
//!
//! GNU ld makes it executable if any object says nothing of it, as assembly often does. So the link
//! forbids that, unless an object asks outright: gcc's do if they put trampolines on the stack, and
//! would crash otherwise.

use std::path::PathBuf;

use super::library_files::named_libraries;
use crate::binary::link_inputs::asks_for_executable_stack;
use crate::plan::Step;

pub const NO_EXECUTABLE_STACK: &str = "-Wl,-z,noexecstack";

/// Takes xbuild's flag out of `argv` if one of the link's objects or archives asks for an
/// executable stack. The same flag in the user's `ldflags` comes later, and stays.
pub fn allow_if_asked(step: &Step, argv: &mut Vec<String>) {
    let files: Vec<PathBuf> = [step.inputs.clone(), named_libraries(step)].concat();
    if files.iter().any(|file| asks_for_executable_stack(file))
        && let Some(index) = argv.iter().position(|word| word == NO_EXECUTABLE_STACK)
    {
        argv.remove(index);
    }
}
