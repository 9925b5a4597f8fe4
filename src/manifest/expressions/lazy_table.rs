//! A Jinja table whose members are looked up only when some code reads them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use minijinja::Value;
use minijinja::value::{Enumerator, Object};

/// A table that records the first member that Jinja asks for and it lacks.
///
/// A Jinja object can neither borrow nor fail, so it cannot do the lookup itself. The evaluator
/// does it after the run, inserts the member, and runs the code again.
#[derive(Debug, Default)]
pub struct LazyTable {
    members: Mutex<BTreeMap<String, Value>>,
    first_miss: Mutex<Option<String>>,
    /// The members that a loop over the table sees.
    listed: Mutex<Vec<Value>>,
}

impl LazyTable {
    pub fn get(&self, key: &str) -> Option<Value> {
        self.members.lock().ok()?.get(key).cloned()
    }

    pub fn insert(&self, key: &str, value: impl Into<Value>) {
        if let Ok(mut members) = self.members.lock() {
            members.insert(key.to_owned(), value.into());
        }
    }

    /// Inserts a member that is always there, and so may be listed.
    pub fn insert_listed(&self, key: &str, value: Value) {
        self.insert(key, value);
        if let Ok(mut listed) = self.listed.lock() {
            listed.push(key.into());
        }
    }

    /// The first missing member that Jinja has asked for since the last call.
    pub fn take_first_miss(&self) -> Option<String> {
        self.first_miss.lock().ok()?.take()
    }
}

impl Object for LazyTable {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        let value = self.get(key);
        if value.is_none() {
            let mut first_miss = self.first_miss.lock().ok()?;
            first_miss.get_or_insert_with(|| key.to_owned());
        }
        value
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.listed.lock().map(|it| it.clone()).unwrap_or_default())
    }
}
