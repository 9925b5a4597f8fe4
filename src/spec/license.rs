//! SPDX licence expressions (PEP 639).

use anyhow::Result;
use spdx::identifiers::{EXCEPTIONS, LICENSES};
use spdx::{Expression, ParseMode};

use crate::sys::error::usage;

/// What begins the name of a licence that SPDX does not list.
const CUSTOM_PREFIX: &str = "LicenseRef-";

/// `written`, checked to be an SPDX expression, with its spacing and case made standard.
pub fn normalize(written: &str) -> Result<String> {
    let spaced = written.replace('(', " ( ").replace(')', " ) ");
    let words: Vec<String> = spaced.split_whitespace().map(in_standard_case).collect();
    let text = words.join(" ").replace("( ", "(").replace(" )", ")");

    let mode = ParseMode {
        allow_deprecated: true,
        allow_postfix_plus_on_gpl: true,
        ..ParseMode::STRICT
    };
    if let Err(error) = Expression::parse_mode(&text, mode) {
        let reason = error.reason;
        let message = format!("`{written}` is not an SPDX licence expression: {reason}");
        return Err(usage(message, hint_for(written)));
    }
    Ok(text)
}

fn hint_for(written: &str) -> String {
    if let Ok(Some(near)) = Expression::canonicalize(written)
        && Expression::parse(&near).is_ok()
    {
        return format!("did you mean \"{near}\"?");
    }
    "write one such as \"MIT\", \"Apache-2.0 OR BSD-3-Clause\" or \"LicenseRef-Proprietary\""
        .to_owned()
}

/// An SPDX operator or identifier in its standard case. Any other word stays as it is.
fn in_standard_case(word: &str) -> String {
    if let Some((prefix, name)) = word.split_at_checked(CUSTOM_PREFIX.len())
        && prefix.eq_ignore_ascii_case(CUSTOM_PREFIX)
    {
        return format!("{CUSTOM_PREFIX}{name}");
    }
    let name = word.strip_suffix('+').unwrap_or(word);
    let plus = &word[name.len()..];
    let standard = ["AND", "OR", "WITH"]
        .into_iter()
        .chain(LICENSES.iter().map(|license| license.name))
        .chain(EXCEPTIONS.iter().map(|exception| exception.name))
        .find(|known| known.eq_ignore_ascii_case(name));
    format!("{}{plus}", standard.unwrap_or(name))
}
