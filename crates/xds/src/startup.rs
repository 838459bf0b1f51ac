use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use orlop_reconcile::{Unready, lock};
use tokio::time::Instant;

/// The kubelet takes up to 10 s to see that we are ready, and Envoy waits up to 30 s between tries.
const RECONNECTING: Duration = Duration::from_secs(45);

/// Keeps a new server unready until it serves each node that there was at its start.
#[derive(Default)]
pub(crate) struct Startup {
    waiting: Mutex<Option<(BTreeSet<String>, Unready)>>,
    ended: OnceLock<Instant>,
}

impl Startup {
    pub(crate) fn holding(unready: Unready) -> Self {
        Self { waiting: Mutex::new(Some((BTreeSet::new(), unready))), ended: OnceLock::new() }
    }

    pub(crate) fn await_node(&self, node: &str) {
        if let Some((unserved, _)) = &mut *lock(&self.waiting) {
            unserved.insert(node.into());
        }
    }

    /// All nodes have been named.
    pub(crate) fn listed(&self) {
        self.end_if(|unserved| unserved.is_empty());
    }

    pub(crate) fn served(&self, node: &str) {
        self.end_if(|unserved| unserved.remove(node) && unserved.is_empty());
    }

    pub(crate) fn give_up(&self) {
        self.end_if(|_| true);
    }

    /// For how much longer the Envoys of the server before this one may be on their way back.
    pub(crate) fn reconnecting(&self) -> Option<Duration> {
        RECONNECTING.checked_sub(self.ended.get().map(Instant::elapsed).unwrap_or_default())
    }

    fn end_if(&self, is_done: impl FnOnce(&mut BTreeSet<String>) -> bool) {
        if lock(&self.waiting).take_if(|(unserved, _)| is_done(unserved)).is_some() {
            self.ended.get_or_init(Instant::now);
        }
    }
}
