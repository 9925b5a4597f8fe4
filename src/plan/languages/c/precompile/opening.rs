//! The `#include` lines that sources begin with, and which sources have them in common.

use std::collections::BTreeMap;

/// Bounds the depth of `gather`'s recursion.
const MOST_HEADERS: usize = 256;

/// Each as written, such as `<map>`. It stops at the first thing that is not plainly a comment or an include.
pub fn headers(mut text: &str) -> impl Iterator<Item = &str> {
    let next = move || {
        let directive = skip_comments(text, &[' ', '\t', '\n'])
            .strip_prefix('#')?
            .trim_start_matches([' ', '\t']);
        let rest = directive
            .strip_prefix("include")?
            .trim_start_matches([' ', '\t']);
        let closing = [('<', '>'), ('"', '"')]
            .into_iter()
            .find(|(opening, _)| rest.starts_with(*opening))?
            .1;
        let (header, rest) = rest.split_at(rest[1..].find(closing)? + 2);
        text = skip_comments(rest, &[' ', '\t']);
        (is_name(&header[1..header.len() - 1]) && text.starts_with('\n')).then_some(header)
    };
    std::iter::from_fn(next).take(MOST_HEADERS)
}

/// Whether this can stand in an `#include` and mean just what it says.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(['"', '\\', '\n', '\r']) && !text.contains("??")
}

fn skip_comments<'a>(mut text: &'a str, blanks: &[char]) -> &'a str {
    loop {
        text = text.trim_start_matches(blanks);
        let length = match text.get(..2) {
            Some("//") => text.find('\n'),
            Some("/*") => text[2..].find("*/").map(|at| at + 4),
            _ => None,
        };
        // A comment ends elsewhere than it seems to if its lines are joined, or split by a lone carriage return.
        let is_odd = |line: &str| {
            line.contains('\r')
                || ["\\", "??/"]
                    .iter()
                    .any(|end| line.trim_end().ends_with(end))
        };
        match length.map(|length| text.split_at(length)) {
            Some((comment, rest)) if !comment.split('\n').any(is_odd) => text = rest,
            _ => return text,
        }
    }
}

/// The longest beginnings that `fewest` lists have in common, each with those lists' indexes.
/// A list that changes leaves the others of its group as they are, while there are enough of them.
pub fn shared<T: Ord>(lists: &[Vec<T>], fewest: usize) -> Vec<(&[T], Vec<usize>)> {
    let mut groups = Vec::new();
    gather(lists, (0..lists.len()).collect(), 0, fewest, &mut groups);
    groups
}

/// Makes groups of `members`, which agree in their first `length` items, and returns those that are left over.
fn gather<'a, T: Ord>(
    lists: &'a [Vec<T>],
    members: Vec<usize>,
    length: usize,
    fewest: usize,
    groups: &mut Vec<(&'a [T], Vec<usize>)>,
) -> Vec<usize> {
    if members.len() < fewest {
        return members;
    }
    let mut by_next = BTreeMap::<_, Vec<_>>::new();
    members.into_iter().for_each(|index| {
        by_next
            .entry(lists[index].get(length))
            .or_default()
            .push(index)
    });
    let mut left = by_next.remove(&None).unwrap_or_default();
    left.extend(
        by_next
            .into_values()
            .flat_map(|alike| gather(lists, alike, length + 1, fewest, groups)),
    );
    if length > 0 && left.len() >= fewest {
        groups.push((&lists[left[0]][..length], std::mem::take(&mut left)));
    }
    left
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn reads_includes_up_to_anything_else() {
        let read = |text| headers(text).collect::<Vec<_>>().join(" ");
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
                headers(&format!("#include <a>\n{rest}")).collect::<Vec<_>>(),
                ["<a>"],
                "{rest}"
            );
        }
    }

    #[test]
    fn the_longest_common_beginning_wins() {
        let lists = ["abc", "abcd", "abce", "abx", "ay", "a", "z", ""]
            .map(|text| text.chars().collect::<Vec<_>>());
        assert_eq!(
            shared(&lists, 3),
            [
                (&['a', 'b', 'c'][..], vec![0, 1, 2]),
                (&['a'], vec![5, 3, 4])
            ]
        );
        assert_eq!(shared(&lists, 7), []);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_list_is_in_one_group_at_most_and_begins_as_that_does(
            lists in prop::collection::vec(prop::collection::vec(0..3u8, 0..4), 0..30),
        ) {
            let mut seen = std::collections::HashSet::new();
            for (beginning, members) in shared(&lists, 3) {
                prop_assert!(!beginning.is_empty() && members.len() >= 3);
                prop_assert!(members.iter().all(|&index| lists[index].starts_with(beginning) && seen.insert(index)));
            }
        }

        #[test]
        fn any_text_can_be_read(text in "(#include|[ \n\r<>\"é\\\\]|//|/\\*|\\*/){0,20}") {
            prop_assert!(headers(&text).all(|header| header.len() > 2 && !header.contains('\n')));
        }
    }
}
