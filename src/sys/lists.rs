//! Lists whose order matters.

use std::hash::Hash;

use indexmap::IndexSet;

/// `items` without repeats. Each stays where it first occurs.
pub fn unique<T: Hash + Eq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    IndexSet::<T>::from_iter(items).into_iter().collect()
}

/// Joins the first `most` items, and says how many more there are.
pub fn abbreviate<S: AsRef<str>>(items: &[S], most: usize, separator: &str) -> String {
    let shown: Vec<_> = items.iter().take(most).map(AsRef::as_ref).collect();
    let shown = shown.join(separator);
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}
