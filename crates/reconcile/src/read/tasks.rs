use std::collections::{BTreeMap, BTreeSet};

use futures::future::abortable;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Keeps one future running for each key of a set that changes, such as a watch for each kind that
/// users have named.
#[derive(Debug)]
pub struct KeyedTasks<K>(watch::Sender<BTreeSet<K>>);

impl<K> Default for KeyedTasks<K> {
    fn default() -> Self {
        Self(watch::Sender::default())
    }
}

impl<K: Clone + Ord> KeyedTasks<K> {
    /// Puts `wanted` in the place of the keys that are `replaced`. A key in both runs on undisturbed.
    pub fn replace(&self, replaced: impl Fn(&K) -> bool, wanted: Option<K>) {
        self.0.send_if_modified(|keys| {
            let before = keys.len();
            keys.retain(|key| !replaced(key) || Some(key) == wanted.as_ref());
            let removed = keys.len() < before;
            wanted.is_some_and(|key| keys.insert(key)) || removed
        });
    }

    /// Starts a future for each new key and drops that of each removed one, until `stop`.
    pub async fn run<F>(&self, stop: &CancellationToken, start: impl Fn(K) -> F)
    where
        F: Future<Output = ()>,
    {
        let mut wanted = self.0.subscribe();
        let (mut handles, mut running) = (BTreeMap::new(), FuturesUnordered::new());
        while !stop.is_cancelled() {
            let keys = wanted.borrow_and_update().clone();
            for key in &keys {
                handles.entry(key.clone()).or_insert_with(|| {
                    let (future, handle) = abortable(start(key.clone()));
                    running.push(future);
                    handle
                });
            }
            handles
                .extract_if(.., |key, _| !keys.contains(key))
                .for_each(|(_, handle)| handle.abort());
            tokio::select! {
                () = stop.cancelled() => {}
                _ = wanted.changed() => {}
                Some(_) = running.next() => {}
            }
        }
    }
}
