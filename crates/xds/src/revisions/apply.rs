use std::sync::Arc;

use kube::ResourceExt;
use orlop_reconcile::{Change, Error, Step, Writer, async_trait};

use super::plan::Target;
use crate::ads::StreamReport;
use crate::serving::Serving;
use crate::snapshot::Snapshot;

/// Hands a node's streams their snapshot.
pub(crate) struct Serve {
    pub(super) serving: Arc<Serving>,
    pub(super) node: String,
    pub(super) target: Target,
}

/// What a node is served, and what its streams make of it.
pub(crate) struct Delivery {
    pub(super) snapshot: Option<Arc<Snapshot>>,
    /// A sentence for each Secret that could not be used.
    pub(super) missing_sources: Vec<String>,
    pub(super) streams: Vec<StreamReport>,
}

#[async_trait]
impl Step for Serve {
    type Effect = Delivery;

    fn change(&self) -> Option<Change> {
        None
    }

    async fn apply(&self, writer: &Writer<'_>) -> Result<Delivery, Error> {
        let (Self { serving, node, target }, mut missing_sources) = (self, Vec::new());
        match target {
            Target::Nothing => serving.withdraw(node),
            Target::Unchanged => {}
            Target::Revision(revision, compiled) => {
                // One that this pass has created had no UID when it was planned.
                let uid = writer.latest(&**revision).and_then(|revision| revision.uid());
                missing_sources = serving
                    .serve(writer.client(), node, &uid.unwrap_or_default(), compiled)
                    .await?;
            }
        }
        Ok(Delivery {
            snapshot: serving.hub.snapshot(node),
            missing_sources,
            streams: serving.hub.clients(node),
        })
    }
}
