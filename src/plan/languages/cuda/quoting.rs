//! Gets words through nvcc, which splits values at commas and pastes them into shell commands.

use std::path::Path;

use anyhow::Result;

use crate::plan::starts_with_any;
use crate::sys::error::usage;

/// Whether `text` comes through nvcc unchanged without being escaped.
pub fn survives_nvcc(text: &str) -> bool {
    !text.contains([',', '"', '\'', '\\', '$', '`', '\n'])
}

/// Whether `flag` is a `-D`, `-U` or `-I` with its value, which nvcc and host compilers share.
pub fn is_preprocessor_flag(flag: &str) -> bool {
    flag.len() > 2 && starts_with_any(flag, &["-D", "-U", "-I"])
}

/// A flag of the host compiler as nvcc must be given it: unchanged if nvcc knows it too, and
/// otherwise wrapped in `-Xcompiler`.
pub fn quote_host_flag(flag: &str) -> String {
    if is_preprocessor_flag(flag) && survives_nvcc(flag) {
        flag.to_owned()
    } else {
        for_host_compiler(flag)
    }
}

/// `-Xcompiler=<word>`, escaped first for the shell that nvcc starts and then for nvcc's parser.
pub fn for_host_compiler(word: &str) -> String {
    let mut escaped = String::from("-Xcompiler=");
    for character in word.chars() {
        let backslashes = match character {
            // Special to nvcc alone.
            ',' => r"\",
            // Special to both nvcc and the shell.
            '"' | '\\' => r"\\\",
            _ if is_special_to_shell(character) => r"\\",
            _ => "",
        };
        escaped.push_str(backslashes);
        escaped.push(character);
    }
    escaped
}

fn is_special_to_shell(character: char) -> bool {
    character.is_ascii() && !character.is_alphanumeric() && !"-_=+/.:@%".contains(character)
}

/// Fails if nvcc would mangle `path`. It puts the full paths of its source and its object in shell
/// commands, where nothing can escape them.
pub fn refuse_unquotable(path: &Path) -> Result<()> {
    if !path.to_string_lossy().contains(['"', '`', '$', '\\']) {
        return Ok(());
    }
    let message = format!(
        "nvcc cannot work with {}: it hands paths to a shell",
        path.display()
    );
    Err(usage(message, "use a path without any of \" ` $ \\"))
}
