//! Groups lists by their longest common prefixes, as sources are by their leading includes.

use std::collections::BTreeMap;
use std::mem;

/// Lists that start alike.
#[derive(Debug, PartialEq)]
pub struct PrefixGroup<'a, T> {
    /// The items that all of the lists start with. Never empty.
    pub prefix: &'a [T],
    /// The indexes of the lists.
    pub members: Vec<usize>,
}

/// Puts each list into the group of the longest prefix that at least `fewest` lists are left to
/// share, if there is one. A list that changes leaves the rest of its group as it is, as long as
/// enough members remain.
pub fn by_common_prefix<T: Ord>(lists: &[Vec<T>], fewest: usize) -> Vec<PrefixGroup<'_, T>> {
    let mut groups = Vec::new();
    let all = (0..lists.len()).collect();
    form_groups(lists, all, 0, fewest, &mut groups);
    groups
}

/// Adds to `groups` those that can be formed of `members`, which agree in their first `length`
/// items. Returns the members that are left over.
fn form_groups<'a, T: Ord>(
    lists: &'a [Vec<T>],
    members: Vec<usize>,
    length: usize,
    fewest: usize,
    groups: &mut Vec<PrefixGroup<'a, T>>,
) -> Vec<usize> {
    if members.len() < fewest {
        return members;
    }
    let mut left_over = Vec::new();
    let mut by_next_item = BTreeMap::<_, Vec<_>>::new();
    for index in members {
        match lists[index].get(length) {
            Some(item) => by_next_item.entry(item).or_default().push(index),
            None => left_over.push(index),
        }
    }
    for alike in by_next_item.into_values() {
        left_over.extend(form_groups(lists, alike, length + 1, fewest, groups));
    }

    if length > 0 && left_over.len() >= fewest {
        groups.push(PrefixGroup {
            prefix: &lists[left_over[0]][..length],
            members: mem::take(&mut left_over),
        });
    }
    left_over
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn the_longest_common_prefix_wins() {
        let lists = ["abc", "abcd", "abce", "abx", "ay", "a", "z", ""]
            .map(|text| text.chars().collect::<Vec<_>>());
        let group = |prefix, members| PrefixGroup { prefix, members };
        assert_eq!(
            by_common_prefix(&lists, 3),
            [
                group(&['a', 'b', 'c'], vec![0, 1, 2]),
                group(&['a'], vec![5, 3, 4])
            ]
        );
        assert_eq!(by_common_prefix(&lists, 7), []);
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn each_list_is_in_one_group_at_most_and_starts_with_its_prefix(
            lists in prop::collection::vec(prop::collection::vec(0..3u8, 0..4), 0..30),
        ) {
            let mut seen = std::collections::HashSet::new();
            for PrefixGroup { prefix, members } in by_common_prefix(&lists, 3) {
                prop_assert!(!prefix.is_empty() && members.len() >= 3);
                for index in members {
                    prop_assert!(lists[index].starts_with(prefix) && seen.insert(index));
                }
            }
        }
    }
}
