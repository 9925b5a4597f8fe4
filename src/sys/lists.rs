//! Lists whose order matters.

use std::hash::Hash;

use indexmap::IndexSet;

/// Each item at its first place only.
pub fn unique<T: Hash + Eq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    IndexSet::<T>::from_iter(items).into_iter().collect()
}
