use std::sync::Arc;

use kube::ResourceExt;
use orlop_reconcile::{Change, Error, Step, Writer, async_trait};

use super::plan::Target;
use crate::ads::{Hub, StreamReport};
use crate::snapshot::{Encoded, Snapshot};

/// Hands a node's streams their snapshot.
pub(crate) struct Serve {
    pub(super) hub: Arc<Hub>,
    pub(super) node: String,
    pub(super) target: Target,
    pub(super) gate: Option<Arc<Encoded>>,
}

/// What a node is served, and what its streams make of it.
pub(crate) struct Delivery {
    pub(super) snapshot: Option<Arc<Snapshot>>,
    pub(super) streams: Vec<StreamReport>,
}

#[async_trait]
impl Step for Serve {
    type Effect = Delivery;

    fn change(&self) -> Option<Change> {
        None
    }

    async fn apply(&self, writer: &Writer<'_>) -> Result<Delivery, Error> {
        let Self { hub, node, target, gate } = self;
        match target {
            // Its Envoys keep what they have.
            Target::Nothing => hub.publish(node, None),
            Target::Unchanged => {}
            Target::Revision { revision, snapshot, is_rollback } => {
                let uid = writer
                    .latest(&**revision)
                    .and_then(|revision| revision.uid())
                    .unwrap_or_default();
                let (is_same, revision) = (
                    hub.snapshot(node).is_some_and(|old| old.revision == uid),
                    revision.name_any(),
                );
                hub.publish(
                    node,
                    Some(Arc::new(Snapshot {
                        revision: uid,
                        gate: gate.clone(),
                        ..snapshot.clone()
                    })),
                );
                match (is_same, is_rollback) {
                    (true, _) => {}
                    (false, true) => {
                        tracing::warn!(node, revision, "rolled back to an earlier revision")
                    }
                    (false, false) => tracing::info!(node, revision, "published a revision"),
                }
            }
        }
        Ok(Delivery { snapshot: hub.snapshot(node), streams: hub.clients(node) })
    }
}
