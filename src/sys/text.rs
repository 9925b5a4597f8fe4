//! Text files that people write.

use std::path::Path;

use anyhow::Result;

use super::error::usage;

/// Reads a UTF-8 file, without its byte order mark and with `\n` line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let text = String::from_utf8(fs_err::read(path)?).map_err(|error| {
        let cause = error.utf8_error();
        let message = format!("{} is not UTF-8 text: {cause}", path.display());
        usage(message, "save it as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
