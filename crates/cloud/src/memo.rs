//! Keeps what cannot change about an instance, and costs a call to learn.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// By group, and then by instance.
#[derive(Debug)]
pub(crate) struct Memo<T>(Mutex<BTreeMap<String, BTreeMap<String, T>>>);

impl<T: Clone> Memo<T> {
    pub(crate) fn of(&self, group: &str) -> BTreeMap<String, T> {
        let groups = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        groups.get(group).cloned().unwrap_or_default()
    }

    /// Replaces all that is kept for the group, so that instances that have gone are forgotten.
    pub(crate) fn keep(&self, group: &str, known: BTreeMap<String, T>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(group.into(), known);
    }
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
