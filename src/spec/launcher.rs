//! The script that stands on `PATH` for an executable inside a package.

/// The text of a script that runs the executable whose path in the wheel is `member`. Installers
/// replace its `#!python` with the right interpreter.
pub fn launcher_script(member: &str) -> String {
    // A JSON string is a Python string too.
    let member = serde_json::Value::from(member);
    format!(
        r#"#!python
import os
import signal
import sys

MEMBER = {member}

for directory in sys.path:
    program = os.path.join(directory, MEMBER)
    if os.path.isfile(program) and not os.path.samefile(program, __file__):
        # Python ignores these, and the program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execv(program, [program] + sys.argv[1:])
sys.exit(MEMBER + " is not installed; reinstall its package")
"#
    )
}
