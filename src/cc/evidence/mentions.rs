//! What the text of a source, a header or a flag says that bears on caching. The text is searched,
//! not parsed, so comments count too. A false find costs only a closer look, or a miss.

use memchr::memmem;

/// The macro that gives a file's modification time.
pub const TIMESTAMP_MACRO: &str = "__TIMESTAMP__";
/// That macro, and those that give the time of the compile.
pub const TIME_MACROS: [&str; 3] = [TIMESTAMP_MACRO, "__DATE__", "__TIME__"];
/// The functions that give a file's path after preprocessing.
pub const PATH_BUILTINS: [&str; 2] = ["__builtin_FILE", "__builtin_source_location"];
const PATH_MACROS: [&str; 2] = ["__FILE__", "__BASE_FILE__"];

/// What makes a compile depend on a file that it neither reads nor looks up as a header.
const UNTRACKED: [&str; 2] = ["__has_embed", "GCC dependency"];

#[derive(Default)]
pub struct Mentions {
    /// Whether it may ask for the time.
    pub time: bool,
    /// Whether it may ask for a file's path.
    pub own_path: bool,
    /// Whether it has `#include "..."` or `__has_include("...")`.
    pub quoted_name: bool,
    /// Whether it has `#include MACRO`.
    pub computed_name: bool,
    /// How many `.incbin` and `.include` directives it has.
    pub assembler_includes: usize,
    pub untracked: Option<&'static str>,
}

impl Mentions {
    pub fn in_text(text: &[u8]) -> Self {
        let has = |word: &&str| contains(text, word);
        let mut mentions = Self {
            time: TIME_MACROS.iter().any(has),
            own_path: PATH_MACROS.iter().chain(&PATH_BUILTINS).any(has),
            quoted_name: ["HAS_INCLUDE", "#import", "#embed"].iter().any(has),
            assembler_includes: memmem::find_iter(text, ".incbin").count(),
            untracked: UNTRACKED.into_iter().find(has),
            computed_name: false,
        };
        for at in memmem::find_iter(text, "include") {
            let (before, after) = (&text[..at], &text[at + "include".len()..]);
            let after = after.strip_prefix(b"_next").unwrap_or(after);
            let argument = after.trim_ascii_start();
            let argument = argument
                .strip_prefix(b"(")
                .unwrap_or(argument)
                .trim_ascii_start();

            let is_directive = before.trim_ascii_end().ends_with(b"#");
            mentions.quoted_name |= argument.starts_with(b"\"");
            mentions.computed_name |= is_directive && !matches!(argument, [b'"' | b'<', ..]);
            if before.ends_with(b".") && matches!(argument, [b'"' | b'\\', ..]) {
                mentions.assembler_includes += 1;
            }
        }
        mentions
    }
}

pub fn contains(text: &[u8], word: &str) -> bool {
    memmem::find(text, word.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_kinds_of_include_apart() {
        let kinds = |text: &str| {
            let it = Mentions::in_text(text.as_bytes());
            (it.quoted_name, it.computed_name, it.assembler_includes)
        };
        assert_eq!(kinds("#include <a.h> // include it"), (false, false, 0));
        assert_eq!(kinds("#if __has_include( \"a.h\")"), (true, false, 0));
        assert_eq!(kinds("# include_next CONFIG"), (false, true, 0));
        assert_eq!(kinds(r#"asm(".include \"" NAME "\"")"#), (false, false, 1));
    }
}
