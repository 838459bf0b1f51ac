use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use crate::lock;

/// Remembers what each key's last pass read, so that a change there can trigger it.
///
/// Note a target before reading it: a change after the note triggers, and the read sees one before.
#[derive(Debug)]
pub struct Dependencies<K, T>(Mutex<Index<K, T>>);

#[derive(Debug)]
struct Index<K, T> {
    targets: BTreeMap<K, BTreeSet<T>>,
    readers: BTreeMap<T, BTreeSet<K>>,
}

impl<K, T> Default for Dependencies<K, T> {
    fn default() -> Self {
        Self(Mutex::new(Index { targets: BTreeMap::new(), readers: BTreeMap::new() }))
    }
}

impl<K: Clone + Ord, T: Clone + Ord> Dependencies<K, T> {
    /// Notes that `key` depends on `target`.
    pub fn note(&self, key: &K, target: T) {
        let mut index = lock(&self.0);
        index.readers.entry(target.clone()).or_default().insert(key.clone());
        index.targets.entry(key.clone()).or_default().insert(target);
    }

    /// Forgets all that `key` depends on, at the start of its pass.
    pub fn forget(&self, key: &K) {
        let mut index = lock(&self.0);
        for target in index.targets.remove(key).unwrap_or_default() {
            if index
                .readers
                .get_mut(&target)
                .is_some_and(|keys| keys.remove(key) && keys.is_empty())
            {
                index.readers.remove(&target);
            }
        }
    }

    /// The keys that depend on `target`.
    pub fn readers(&self, target: &T) -> Vec<K> {
        lock(&self.0).readers.get(target).into_iter().flatten().cloned().collect()
    }

    /// The keys that depend on any target of which `matches` holds.
    pub fn readers_of_any(&self, matches: impl Fn(&T) -> bool) -> Vec<K> {
        let index = lock(&self.0);
        index
            .readers
            .iter()
            .filter(|(target, _)| matches(target))
            .flat_map(|(_, keys)| keys)
            .cloned()
            .collect()
    }
}
