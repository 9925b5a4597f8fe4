//! Text files that people write.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

use super::error::usage;

/// The largest text that is held in memory whole, in bytes.
pub const MAX_TEXT_SIZE: u64 = 64 << 20;

/// Reads a UTF-8 file, without its byte order mark and with `\n` line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    fs_err::File::open(path)?
        .take(MAX_TEXT_SIZE + 1)
        .read_to_end(&mut bytes)?;
    check_text_size(path.display(), bytes.len())?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let cause = error.utf8_error();
        let message = format!("{} is not UTF-8 text: {cause}", path.display());
        usage(message, "save it as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Fails if the text that `what` names is larger than [`MAX_TEXT_SIZE`].
pub fn check_text_size(what: impl Display, size: usize) -> Result<()> {
    if size as u64 > MAX_TEXT_SIZE {
        let limit = MAX_TEXT_SIZE >> 20;
        let message = format!("{what} is larger than the limit of {limit} MiB");
        return Err(usage(message, "shorten it"));
    }
    Ok(())
}

/// Whether some reader ends a line at `c`, as Python's `str.splitlines` does at U+2028, or it is
/// another control character than the tab.
pub fn breaks_lines(c: char) -> bool {
    (c.is_control() && c != '\t') || c == '\u{2028}' || c == '\u{2029}'
}
