//! Reads what compilers and linkers say they read.

/// The prerequisites in a dependency file, in the subset of make's syntax that compilers write.
pub fn prerequisites(text: &str) -> Vec<String> {
    prerequisite_lines(text)
        .into_iter()
        .flat_map(words)
        .collect()
}

/// What each line holds besides targets, as it is written. SWIG and protoc put one name on a line, and escape little.
pub fn prerequisite_lines(text: &str) -> Vec<&str> {
    let (mut found, mut is_past_targets) = (Vec::new(), false);
    for line in text.lines() {
        let content = line.strip_suffix('\\').unwrap_or(line);
        let behind_colons = content.match_indices(':').map(|(at, _)| &content[at + 1..]);
        let mut behind_targets =
            behind_colons.filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']));
        let names = if is_past_targets {
            Some(content)
        } else {
            behind_targets.next()
        };
        is_past_targets = names.is_some() && line.ends_with('\\');
        found.extend(names);
    }
    found
}

/// The names on one line, without their escapes.
pub fn words(line: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut chars = line.chars().peekable();
    while let Some(next) = chars.next() {
        match next {
            '\\' => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&'\\')).count();
                // Backslashes are doubled only before a blank, where an odd one out escapes it.
                let (kept, escapes) = match chars.peek() {
                    Some(' ' | '\t') => (count / 2, count % 2 == 1),
                    Some('#' | ':') => (count - 1, true),
                    _ => (count, false),
                };
                word.extend(std::iter::repeat_n('\\', kept).chain(chars.next_if(|_| escapes)));
            }
            '$' => word.push(chars.next_if_eq(&'$').unwrap_or('$')),
            ' ' | '\t' => words.push(std::mem::take(&mut word)),
            _ => word.push(next),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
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

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn names_survive_escaping(names in prop::collection::vec("[a-zé #$,'\"()]{1,12}", 1..6)) {
            let escape = |name: &String| name.replace(' ', "\\ ").replace('#', "\\#").replace('$', "$$");
            let rule = format!("out.o: {}\n", names.iter().map(escape).collect::<Vec<_>>().join(" \\\n "));
            prop_assert_eq!(prerequisites(&rule), names);
        }
    }
}
