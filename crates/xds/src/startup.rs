use std::collections::BTreeSet;
use std::sync::Mutex;

use orlop_reconcile::{Unready, lock};

/// Keeps a new server unready until it serves each node that there was at its start.
#[derive(Default)]
pub(crate) struct Startup(Mutex<Option<(BTreeSet<String>, Unready)>>);

impl Startup {
    pub(crate) fn holding(unready: Unready) -> Self {
        Self(Mutex::new(Some((BTreeSet::new(), unready))))
    }

    pub(crate) fn await_node(&self, node: &str) {
        if let Some((unserved, _)) = &mut *lock(&self.0) {
            unserved.insert(node.into());
        }
    }

    /// All nodes have been named.
    pub(crate) fn listed(&self) {
        lock(&self.0).take_if(|(unserved, _)| unserved.is_empty());
    }

    pub(crate) fn served(&self, node: &str) {
        lock(&self.0).take_if(|(unserved, _)| unserved.remove(node) && unserved.is_empty());
    }

    pub(crate) fn give_up(&self) {
        lock(&self.0).take();
    }
}
