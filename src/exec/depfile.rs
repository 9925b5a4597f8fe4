//! Reads what compilers and linkers say they read.

/// The prerequisites in a dependency file, in the subset of make's syntax that gcc, clang, nvcc, SWIG, protoc
/// and Cython write.
pub fn prerequisites(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for rule in text.replace("\r\n", "\n").replace("\\\n", " ").lines() {
        let words = words(rule);
        let targets = words.iter().position(|word| word.ends_with(':')).map_or(words.len(), |last| last + 1);
        found.extend(words.into_iter().skip(targets));
    }
    found
}

fn words(line: &str) -> Vec<String> {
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

/// The paths that a line of a linker's `-t` output may stand for, most likely first.
pub fn traced_paths(line: &str) -> impl Iterator<Item = &str> {
    // `-lm (/lib/libm.so)` and `(/lib/libc.a)member.o` come from older GNU ld, `/lib/libc.a(member.o)` from the rest.
    let inside = line.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')')).map(|(path, _)| path);
    [Some(line), line.rsplit_once('(').map(|(path, _)| path), inside].into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn reads_each_tools_dialect() {
        assert_eq!(prerequisites("a.o: a.c \\\n b\\ c.h d$$\\#.h\n\nb\\ c.h:\n"), ["a.c", "b c.h", "d$#.h"]);
        assert_eq!(prerequisites("o/k.o : k.cu \\\r\n    /x/é.h\r\n"), ["k.cu", "/x/é.h"]);
        assert_eq!(prerequisites("a.pb.cc \\\na.pb.h: a.proto\\\n b.proto"), ["a.proto", "b.proto"]);
    }

    #[test]
    fn reads_each_linkers_trace() {
        for line in ["/l/libz.a", "/l/libz.a(crc.o)", "(/l/libz.a)crc.o", "-lz (/l/libz.a)"] {
            assert!(traced_paths(line).any(|path| path == "/l/libz.a"), "{line}");
        }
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
