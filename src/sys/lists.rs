//! Lists whose order matters.

use std::hash::Hash;

use indexmap::IndexSet;

/// `items` without repeats. Each stays where it first occurs.
pub fn unique<T: Hash + Eq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    IndexSet::<T>::from_iter(items).into_iter().collect()
}
