//! Reads the `#include` lines that a source starts with.

/// The most includes that are read, which bounds the depth of `grouping`'s recursion.
const MOST_INCLUDES: usize = 256;

const BLANKS: [char; 2] = [' ', '\t'];
const BLANKS_AND_NEWLINE: [char; 3] = [' ', '\t', '\n'];

/// The headers that `text` includes before anything else, each as written, such as `<map>`. The
/// list ends at the first thing that is not plainly a comment or an include.
pub fn leading_includes(mut text: &str) -> Vec<&str> {
    let mut headers = Vec::new();
    while headers.len() < MOST_INCLUDES
        && let Some((header, rest)) = split_include(text)
    {
        headers.push(header);
        text = rest;
    }
    headers
}

/// Whether `name` can stand in an `#include` and mean just what it says. `??` starts a trigraph.
pub fn is_literal_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(['"', '\\', '\n', '\r']) && !name.contains("??")
}

/// If `text` starts with a line that only includes a header: that header, and the text after it.
fn split_include(text: &str) -> Option<(&str, &str)> {
    let directive = skip_comments(text, &BLANKS_AND_NEWLINE).strip_prefix('#')?;
    let argument = directive
        .trim_start_matches(BLANKS)
        .strip_prefix("include")?
        .trim_start_matches(BLANKS);
    let closing = match argument.chars().next()? {
        '<' => '>',
        '"' => '"',
        _ => return None,
    };
    let (name, _) = argument[1..].split_once(closing)?;
    let (header, rest) = argument.split_at(name.len() + 2);

    let rest = skip_comments(rest, &BLANKS);
    (is_literal_name(name) && rest.starts_with('\n')).then_some((header, rest))
}

/// `text` without the `blanks` and comments at its start. A comment whose end is in doubt stays.
fn skip_comments<'a>(mut text: &'a str, blanks: &[char]) -> &'a str {
    loop {
        text = text.trim_start_matches(blanks);
        let Some(length) = comment_length(text) else {
            return text;
        };
        let (comment, rest) = text.split_at(length);
        if comment.split('\n').any(has_unusual_line_end) {
            return text;
        }
        text = rest;
    }
}

/// The length of the comment that `text` starts with, if it does.
fn comment_length(text: &str) -> Option<usize> {
    if text.starts_with("//") {
        return text.find('\n');
    }
    let body_length = text.strip_prefix("/*")?.find("*/")?;
    Some(body_length + "/**/".len())
}

/// Whether `line` is joined to the next, or split by a carriage return. Either can make a comment
/// end elsewhere than it seems to.
fn has_unusual_line_end(line: &str) -> bool {
    let trimmed = line.trim_end();
    line.contains('\r') || trimmed.ends_with('\\') || trimmed.ends_with("??/")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn reads_includes_up_to_anything_else() {
        let read = |text| leading_includes(text).join(" ");
        assert_eq!(
            read("/* © \n*/ // é\n\n#include <a>\n # include\"b/c.h\" /* x */ // y\n"),
            "<a> \"b/c.h\""
        );
        for rest in [
            "#define X\n#include <b>\n",
            "#if 0\n#include <b>\n#endif\n",
            "#include NAME\n",
            "#include_next <b>\n",
            "#include <b> int c;\n",
            "#include <b\n>\n",
            "// joined \\ \n#include <b>\n",
            "// joined ??/\n#include <b>\n",
            "// split\r#define X\n#include <b>\n",
            "/* ends *\\\n/ #define X /* */\n#include <b>\n",
            "/*/ #include <b>\n",
            "é",
        ] {
            assert_eq!(
                leading_includes(&format!("#include <a>\n{rest}")),
                ["<a>"],
                "{rest}"
            );
        }
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn any_text_can_be_read(text in "(#include|[ \n\r<>\"é\\\\]|//|/\\*|\\*/){0,20}") {
            for header in leading_includes(&text) {
                prop_assert!(header.len() > 2 && !header.contains('\n'));
            }
        }
    }
}
