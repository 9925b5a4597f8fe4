//! The text of C and C++ as the preprocessor sees it before it reads directives.

/// `text` with continued lines joined, and one blank for each comment and each run of blanks outside
/// literals.
pub fn without_comments(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}');
    let text = text.replace("\\\r\n", "").replace("\\\n", "");
    let mut code = String::with_capacity(text.len());
    let mut rest = text.as_str();
    while let Some(first) = rest.chars().next() {
        let (length, is_blank) = match rest.as_bytes() {
            [b'/', b'*', ..] => (rest[2..].find("*/").map_or(rest.len(), |it| it + 4), true),
            [b'/', b'/', ..] => (rest.find('\n').unwrap_or(rest.len()), true),
            [b'R', b'"', ..] => (raw_string_length(rest).unwrap_or(1), false),
            [b'"', ..] => (string_length(rest.as_bytes()).unwrap_or(1), false),
            // Any other apostrophe separates digits, or is part of a message.
            [b'\'', b'\\', _, b'\'', ..] => (4, false),
            [b'\'', _, b'\'', ..] => (3, false),
            _ => (first.len_utf8(), matches!(first, ' ' | '\t' | '\r')),
        };
        if !is_blank {
            code.push_str(&rest[..length]);
        } else if !code.ends_with(' ') {
            code.push(' ');
        }
        rest = &rest[length..];
    }
    code
}

/// The length of the string that `text` starts with, if it is closed on its line.
fn string_length(text: &[u8]) -> Option<usize> {
    let mut index = 1;
    loop {
        match text.get(index)? {
            b'"' => return Some(index + 1),
            b'\n' => return None,
            b'\\' => index += 2,
            _ => index += 1,
        }
    }
}

/// The length of the raw string that `text` starts with, such as `R"x(a "b" // c)x"`.
fn raw_string_length(text: &str) -> Option<usize> {
    const LONGEST_DELIMITER: usize = 16;
    let mut after_quote = text[2..].bytes().take(LONGEST_DELIMITER + 1);
    let delimiter = &text[2..2 + after_quote.position(|it| it == b'(')?];
    let end = format!("){delimiter}\"");
    Some(text.find(&end)? + end.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_hide_comments_and_a_lone_apostrophe_hides_none() {
        for (text, code) in [
            ("\u{feff}a /* é\n */\t b \\\r\nc // d", "a b c "),
            (r#""\"//  é" '"' // ""#, r#""\"//  é" '"' "#),
            ("R\"x(\n)\" // a)x\" // b", "R\"x(\n)\" // a)x\" "),
            ("1'000 /* a\n*/ 'é' \"b", "1'000 'é' \"b"),
        ] {
            assert_eq!(without_comments(text), code);
        }
    }
}
