//! The scripts of a test environment, which start its Python or the emulator.

use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::Result;

use super::environment::Environment;
use crate::detect::{arch_of_file, file_name};
use crate::fetch::EmulatedPython;
use crate::spec::entry_points::scripts_in;
use crate::sys::process::shell_line;

/// The longest first line of a script that every kernel reads whole.
const LONGEST_SHEBANG: usize = 127;

impl Environment<'_> {
    /// Writes the commands that the text of an `entry_points.txt` declares, unless they exist.
    pub fn write_entry_point_scripts(&self, entry_points: &str) -> Result<()> {
        for script in scripts_in(entry_points) {
            let (module, function) = (script.module, script.function);
            let object = function.split('.').next().unwrap_or(function);
            let body = format!(
                "import sys\nfrom {module} import {object}\n\nif __name__ == \"__main__\":\n    sys.exit({function}())\n"
            );
            write_unless_present(&self.bin_dir().join(script.name), self.shebang() + &body)?;
        }
        Ok(())
    }

    /// Makes another distribution's command one of the environment's, unless it has that name already.
    pub fn borrow_script(&self, original: &Path) -> Result<()> {
        let path = self.bin_dir().join(file_name(original));
        if path.symlink_metadata().is_ok() || !original.is_file() {
            return Ok(());
        }
        let mut start = Vec::new();
        fs_err::File::open(original)?
            .take(LONGEST_SHEBANG as u64)
            .read_to_end(&mut start)?;
        let start = String::from_utf8_lossy(&start);
        let first_line = start.lines().next().unwrap_or_default();
        if first_line.starts_with("#!") && first_line.contains("python") {
            return self.write_python_script(&path, &fs_err::read(original)?);
        }
        match &self.tester.emulated {
            Some(emulated) if arch_of_file(original) == Some(self.tester.target.platform.arch) => {
                write_emulating(&path, original, emulated)
            }
            _ => Ok(symlink(original, path)?),
        }
    }

    /// Writes a Python script with its first line replaced, so that it runs in the environment.
    pub fn write_python_script(&self, path: &Path, text: &[u8]) -> Result<()> {
        let body = text.splitn(2, |byte| *byte == b'\n').nth(1);
        let script = [self.shebang().as_bytes(), body.unwrap_or_default()].concat();
        write_unless_present(path, script)
    }

    /// Writes a command that only fails, so that one of this name further along `PATH` cannot answer.
    pub fn write_absent_script(&self, name: &str) -> Result<()> {
        let message = format!("{name}: the wheel has no such command");
        let text = format!(
            "#!/bin/sh\n{} >&2\nexit 127\n",
            shell_line(["echo", &message])
        );
        write_unless_present(&self.bin_dir().join(name), text)
    }

    /// The first lines of a script that runs in the environment's Python.
    fn shebang(&self) -> String {
        let python = self.python().to_string_lossy().into_owned();
        let line = format!("#!{python}\n");
        if line.len() <= LONGEST_SHEBANG && !python.contains(char::is_whitespace) {
            return line;
        }
        // The shell runs the second line, which to Python is the start of a string.
        format!(
            "#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''\n",
            shell_line([python])
        )
    }
}

/// Writes a script at `path` that runs `program` under the emulator. The program takes the script's
/// path for its own.
pub fn write_emulating(path: &Path, program: &Path, emulated: &EmulatedPython) -> Result<()> {
    let emulator = shell_line(emulated.emulator_command());
    let program = shell_line([program.to_string_lossy()]);
    write_executable(
        path,
        format!("#!/bin/sh\nexec {emulator} -0 \"$0\" {program} \"$@\"\n"),
    )
}

fn write_executable(path: &Path, text: impl AsRef<[u8]>) -> Result<()> {
    fs_err::write(path, text)?;
    Ok(fs_err::set_permissions(
        path,
        PermissionsExt::from_mode(0o755),
    )?)
}

/// `bin/python` is a link to the user's interpreter, so nothing there may be written over.
fn write_unless_present(path: &Path, text: impl AsRef<[u8]>) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    write_executable(path, text)
}
