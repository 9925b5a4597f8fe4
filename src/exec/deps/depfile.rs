//! Reads depfiles: the subset of make's syntax in which tools list the files that they read.

use std::iter::{Peekable, repeat_n};
use std::str::Chars;

/// The prerequisites of all rules in a depfile.
pub fn prerequisites(text: &str) -> Vec<String> {
    prerequisite_lines(text)
        .into_iter()
        .flat_map(words)
        .collect()
}

/// The prerequisites on each line, as they are written. Some tools put one name on a line and
/// escape little, so a caller may have to take a line whole.
pub fn prerequisite_lines(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut continues_prerequisites = false;
    for line in text.lines() {
        let content = line.strip_suffix('\\').unwrap_or(line);
        let names = if continues_prerequisites {
            Some(content)
        } else {
            after_targets(content)
        };
        continues_prerequisites = names.is_some() && line.ends_with('\\');
        found.extend(names);
    }
    found
}

/// What follows the colon that ends a rule's targets. A colon within a name has no blank after it.
fn after_targets(line: &str) -> Option<&str> {
    let mut after_colons = line.match_indices(':').map(|(at, _)| &line[at + 1..]);
    after_colons.find(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))
}

/// The names on one line, without their escapes.
pub fn words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut chars = line.chars().peekable();
    while let Some(next) = chars.next() {
        match next {
            '\\' => unescape_backslashes(&mut chars, &mut word),
            '$' => {
                // `$$` stands for one dollar sign.
                chars.next_if_eq(&'$');
                word.push('$');
            }
            ' ' | '\t' => words.push(std::mem::take(&mut word)),
            _ => word.push(next),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// Takes a run of backslashes, of which the first has been read, and any character that it escapes.
fn unescape_backslashes(chars: &mut Peekable<Chars>, word: &mut String) {
    let mut count = 1;
    while chars.next_if_eq(&'\\').is_some() {
        count += 1;
    }

    // Backslashes are doubled only before a blank, where an odd one out escapes it.
    let (kept, escapes_next) = match chars.peek() {
        Some(' ' | '\t') => (count / 2, count % 2 == 1),
        Some('#' | ':') => (count - 1, true),
        _ => (count, false),
    };
    word.extend(repeat_n('\\', kept));
    if escapes_next {
        word.extend(chars.next());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn reads_each_tools_dialect() {
        assert_eq!(
            prerequisites("a.o: a.c \\\n b\\ c.h d$$\\#.h\n\nb\\ c.h:\n"),
            ["a.c", "b c.h", "d$#.h"]
        );
        assert_eq!(
            prerequisites("o/k.o : k.cu \\\r\n    /x/é.h\r\n"),
            ["k.cu", "/x/é.h"]
        );
        assert_eq!(
            prerequisites("a.pb.cc \\\na.pb.h: a.proto\\\n b.proto"),
            ["a.proto", "b.proto"]
        );
    }

    #[test]
    fn a_line_without_escapes_is_kept_whole() {
        let text = "a b.c \\\nc:d.h: x  $$y.i\\\n  z: 1.h \\\n\nother:\n";
        assert_eq!(prerequisite_lines(text), [" x  $$y.i", "  z: 1.h ", "", ""]);
    }

    fn escape(name: &str) -> String {
        name.replace(' ', "\\ ")
            .replace('#', "\\#")
            .replace('$', "$$")
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn names_survive_escaping(names in prop::collection::vec("[a-zé #$,'\"()]{1,12}", 1..6)) {
            let escaped: Vec<_> = names.iter().map(|name| escape(name)).collect();
            let rule = format!("out.o: {}\n", escaped.join(" \\\n "));
            prop_assert_eq!(prerequisites(&rule), names);
        }
    }
}
