//! The object that stands in for a compiled source.
//!
//! It is a real object, so that archivers, linkers, `strip` and CMake's install rules work as ever.
//! One template is compiled for a recording, and each stub is that with its compile's id filled in.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use memchr::memmem;

use super::{NEEDS_CODE_FILE, Recording};
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::process::output_of;

const TEMPLATE_FILE: &str = "stub.o";
/// As long as a digest's text.
const ID_PLACE: &str = "----------------------the-id-of-the-compile---------------------";

/// The constructor tells of any process that runs or loads a binary with a stub in it.
const SOURCE: &str = r#"
#include <stdio.h>
__attribute__((constructor)) static void tell_of_use(void) {
    FILE *file = fopen(NEEDS_CODE_FILE, "a");
    if (file) {
        fputs(ID_PLACE, file);
        fclose(file);
    }
}
__attribute__((weak, visibility("hidden"))) int main(void) { return 1; }
"#;

pub fn make_template(recording: &Recording, c_compiler: &[String], env: &Env) -> Result<()> {
    let path = recording.dir.join(NEEDS_CODE_FILE);
    let escaped = path.as_os_str().as_bytes().iter();
    let escaped = String::from_iter(escaped.map(|byte| format!("\\{byte:03o}")));
    let macros = format!("#define NEEDS_CODE_FILE \"{escaped}\"\n#define ID_PLACE \"{ID_PLACE}\"");
    fs_err::write(recording.dir.join("stub.c"), macros + SOURCE)?;

    let (program, flags) = c_compiler.split_first().context("there is no C compiler")?;
    let mut command = env.command(program);
    command.args(flags).current_dir(&recording.dir);
    output_of(command.args(["-O0", "-fPIC", "-c", "stub.c", "-o", TEMPLATE_FILE]))?;
    Ok(())
}

/// Writes the stub for the compile `id` to `object`.
pub fn write(recording: &Recording, id: Digest, object: &Path) -> Result<()> {
    let mut bytes = fs_err::read(recording.dir.join(TEMPLATE_FILE))?;
    let start = memmem::find(&bytes, ID_PLACE.as_bytes()).context("the stub has no id")?;
    bytes[start..start + ID_PLACE.len()].copy_from_slice(id.to_string().as_bytes());
    Ok(fs_err::write(object, bytes)?)
}
