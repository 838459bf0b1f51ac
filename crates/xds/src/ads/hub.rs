//! Where the controller's snapshots meet the streams' reports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use orlop_api::marin3r::ResourceType as Type;
use orlop_reconcile::lock;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::session::Session;
use super::subscription::{AckState, Counts};
use crate::snapshot::{Snapshot, list_name};

/// What one live stream says.
#[derive(Clone, Debug, Default)]
pub(crate) struct StreamReport {
    pub(crate) pod: String,
    /// The UID of the revision that its answers are about.
    pub(crate) revision: Option<String>,
    pub(crate) ack_states: BTreeMap<Type, AckState>,
    /// It has accepted all of that revision, whatever it makes of later endpoints and secrets.
    pub(crate) has_accepted: bool,
    /// The UID of the last revision of which it has accepted all.
    pub(crate) running: Option<String>,
    /// The UID of the last one of which it has rejected a part.
    pub(crate) rejected: Option<String>,
    /// It has never accepted all that it needs to serve.
    pub(crate) is_starting: bool,
    /// Since when something has been pending.
    pub(crate) pending_since: Option<Instant>,
    pub(super) counts: BTreeMap<Type, Counts>,
}

#[derive(Default)]
struct Node {
    snapshot: watch::Sender<Option<Arc<Snapshot>>>,
    clients: BTreeMap<u64, StreamReport>,
}

#[derive(Default)]
struct State {
    nodes: BTreeMap<String, Node>,
    streams: u64,
    /// The nodes whose clients have news for the controller.
    changed_nodes: BTreeSet<String>,
}

#[derive(Default)]
pub(crate) struct Hub {
    state: Mutex<State>,
    has_changed_nodes: Notify,
}

impl Hub {
    pub(crate) fn snapshot(&self, node: &str) -> Option<Arc<Snapshot>> {
        lock(&self.state).nodes.get(node)?.snapshot.borrow().clone()
    }

    /// `None` sends nothing, so Envoy keeps what it has.
    pub(crate) fn publish(&self, node: &str, snapshot: Option<Arc<Snapshot>>) {
        let identity =
            |s: &Option<Arc<Snapshot>>| s.as_ref().map(|s| (s.revision.clone(), s.versions()));
        let mut state = lock(&self.state);
        state.nodes.entry(node.into()).or_default().snapshot.send_if_modified(|current| {
            let differs = identity(current) != identity(&snapshot);
            if differs {
                *current = snapshot;
            }
            differs
        });
        state.forget_if_unused(node);
    }

    pub(crate) fn clients(&self, node: &str) -> Vec<StreamReport> {
        lock(&self.state)
            .nodes
            .get(node)
            .map(|node| node.clients.values().cloned().collect())
            .unwrap_or_default()
    }

    pub(super) fn all_clients(&self) -> Vec<(String, StreamReport)> {
        let state = lock(&self.state);
        state
            .nodes
            .iter()
            .flat_map(|(id, node)| node.clients.values().map(|c| (id.clone(), c.clone())))
            .collect()
    }

    /// Waits for nodes whose clients have caught up, given up or left.
    pub(crate) async fn changed_nodes(&self) -> BTreeSet<String> {
        self.has_changed_nodes.notified().await;
        std::mem::take(&mut lock(&self.state).changed_nodes)
    }

    pub(super) fn join(self: &Arc<Self>, node: String, pod: String) -> Member {
        tracing::info!(node, pod, "a client connected");
        let mut state = lock(&self.state);
        state.streams += 1;
        let stream = state.streams;
        let entry = state.nodes.entry(node.clone()).or_default();
        entry.clients.insert(stream, StreamReport { pod, ..StreamReport::default() });
        let mut snapshots = entry.snapshot.subscribe();
        snapshots.mark_changed();
        Member { hub: self.clone(), node, stream, snapshots }
    }

    fn announce(&self, state: &mut State, node: &str) {
        state.changed_nodes.insert(node.into());
        self.has_changed_nodes.notify_one();
    }
}

impl State {
    fn forget_if_unused(&mut self, id: &str) {
        if self
            .nodes
            .get(id)
            .is_some_and(|node| node.clients.is_empty() && node.snapshot.borrow().is_none())
        {
            self.nodes.remove(id);
        }
    }
}

/// A stream's place in the hub. Dropping it drops its report.
pub(super) struct Member {
    hub: Arc<Hub>,
    node: String,
    stream: u64,
    pub(super) snapshots: watch::Receiver<Option<Arc<Snapshot>>>,
}

impl Member {
    pub(super) fn report(&self, session: &Session, now: Instant) {
        let (ack_states, counts) = (session.ack_states(), session.counts());
        let is_pending = session.may_ask_for_more(now)
            || ack_states.values().any(|ack_state| *ack_state == AckState::Pending);
        let is_stuck =
            ack_states.values().any(|s| matches!(s, AckState::Rejected(_) | AckState::Lacks(_)));
        let mut state = lock(&self.hub.state);
        let Some(client) =
            state.nodes.get_mut(&self.node).and_then(|node| node.clients.get_mut(&self.stream))
        else {
            return;
        };
        for (type_, ack_state) in
            ack_states.iter().filter(|(t, s)| client.ack_states.get(t) != Some(s))
        {
            if let AckState::Rejected(reason) = ack_state {
                let (node, pod, resources) = (&self.node, &client.pod, list_name(*type_));
                tracing::warn!(node, pod, resources, reason, "a client rejected what it was sent");
            }
        }
        let is_same_revision = client.revision.as_ref() == session.revision();
        let has_accepted = (is_same_revision && client.has_accepted) || !(is_pending || is_stuck);
        let changed = client.ack_states != ack_states
            || !is_same_revision
            || client.has_accepted != has_accepted;
        // A pass notes how long it takes, in case it never answers.
        let has_fallen_behind = is_pending && client.pending_since.is_none();
        let rejects = ack_states.values().any(|state| matches!(state, AckState::Rejected(_)));
        let current_if = |holds: bool| session.revision().filter(|_| holds).cloned();
        *client = StreamReport {
            pod: std::mem::take(&mut client.pod),
            running: current_if(has_accepted).or(client.running.take()),
            rejected: current_if(rejects).or(client.rejected.take()),
            revision: session.revision().cloned(),
            ack_states,
            has_accepted,
            is_starting: session.is_starting(),
            pending_since: is_pending.then(|| client.pending_since.unwrap_or(now)),
            counts,
        };
        if has_fallen_behind || (changed && (is_stuck || !is_pending)) {
            self.hub.announce(&mut state, &self.node);
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut state = lock(&self.hub.state);
        let client =
            state.nodes.get_mut(&self.node).and_then(|node| node.clients.remove(&self.stream));
        state.forget_if_unused(&self.node);
        self.hub.announce(&mut state, &self.node);
        drop(state);
        let pod = client.map(|client| client.pod);
        tracing::info!(node = self.node, pod, "a client disconnected");
    }
}
