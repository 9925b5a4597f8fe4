//! Memoisation that threads share.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{PoisonError, RwLock};

use foldhash::HashMap;

/// A map whose values are computed when first asked for.
pub struct Memo<K, V>(RwLock<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    /// The value of `key`, from `compute` if it has none yet. `compute` runs outside the lock, so
    /// two threads may both run it; both then get the value that was stored first.
    pub fn get<Q>(&self, key: &Q, compute: impl FnOnce() -> V) -> V
    where
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        {
            let values = self.0.read().unwrap_or_else(PoisonError::into_inner);
            if let Some(value) = values.get(key) {
                return value.clone();
            }
        }

        let computed = compute();
        let mut values = self.0.write().unwrap_or_else(PoisonError::into_inner);
        values.entry(key.to_owned()).or_insert(computed).clone()
    }
}
