//! Text files that people write.

use std::path::Path;

use anyhow::Result;

use super::error::usage;

/// Reads UTF-8, without its byte order mark and with `\n` line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let text = String::from_utf8(fs_err::read(path)?).map_err(|error| {
        usage(
            format!(
                "{} is not UTF-8 text: {}",
                path.display(),
                error.utf8_error()
            ),
            "save it as UTF-8",
        )
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
