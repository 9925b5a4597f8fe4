//! The text of C and C++ as the preprocessor sees it before it reads directives.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// `text` with continued lines joined, and a blank in place of each comment.
pub fn without_comments(text: &str) -> String {
    static COMMENT_OR_LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"/\*(?s:.*?)\*/|//.*|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')"#)
            .expect("the pattern is valid")
    });
    let text = text.trim_start_matches('\u{feff}');
    let text = text.replace("\\\r\n", "").replace("\\\n", "");
    let kept = |found: &Captures| found.get(1).map_or(" ", |it| it.as_str()).to_owned();
    COMMENT_OR_LITERAL.replace_all(&text, kept).into_owned()
}
